"""Lists that pass stop passing once a group is shut out, or once those passed over are hidden."""

import warnings

import numpy as np
import polars as pl
import pytest
from verdicts.samples import (
    SLIM,
    K,
    catalogue,
    even_lists,
    findings,
    likes,
    places,
    printed,
    quiet,
    tilted_lists,
)

from evenrank import BalancedSLIM, Reranker, audit
from evenrank.errors import TargetMissedWarning

pytestmark = [quiet, pytest.mark.parametrize("seed", range(2))]
TARGETS = {"impact_ratio": "min_impact", "exposure_ratio": "min_exposure"}


def of_one_seller(seed):
    return pl.col("item") % 3 == seed % 3


def ranked(lists):
    return lists.select("user", "item", rank=places())


def remove_a_seller(lists, seed):
    return lists.filter(~of_one_seller(seed))


def unlist_a_seller(lists, seed):
    score = pl.when(~of_one_seller(seed)).then("score")
    return ranked(lists.with_columns(score=score))


def cut(lists, seed):
    return lists.filter(places() <= K)


def cut_with_ties(lists, seed):
    """In about a quarter of the lists, the next row ties with the last and so stays."""
    tied = np.random.default_rng(seed).choice(120, 30).tolist()
    kept = lists.filter(places() <= K + pl.col("user").is_in(tied))
    return kept.with_columns(score=-places().clip(upper_bound=K).cast(float))


def cut_with_ties_everywhere(lists, seed):
    kept = lists.filter(places() <= K + 1)
    return kept.with_columns(score=-places().clip(upper_bound=K).cast(float))


def cut_all_but_a_few(lists, seed):
    whole = np.random.default_rng(seed).choice(120, 1 + seed, replace=False).tolist()
    return lists.filter((places() <= K) | pl.col("user").is_in(whole))


EMPTYINGS = [remove_a_seller, unlist_a_seller]
CUTS = [cut, cut_with_ties, cut_with_ties_everywhere, cut_all_but_a_few]


def passing(data):
    """The ratios whose every finding passes."""
    return {name for name in TARGETS if {f["verdict"] for f in findings(data, name)} == {"pass"}}


@pytest.fixture(params=["python", "command"])
def audited(request, run):
    def in_python(table, **others):
        asked = {"group": "seller", "k": K, "min_exposure": 0.7, "resamples": 100}
        return audit(table, items=catalogue(), **asked, **others).to_dict()

    def by_command(table, **others):
        flags = "".join(f" --{name} {name}.csv" for name in others)
        command = "audit table.csv --items items.csv --group seller -k 3 --resamples 100 --json"
        result = run(
            f"{command} --min-exposure 0.7 --strict{flags}",
            table=table,
            items=catalogue(),
            **others,
        )
        assert result.status == (0 if printed(result)["verdict"] == "pass" else 3)
        return printed(result)

    return in_python if request.param == "python" else by_command


def test_an_audit(audited, seed):
    lists = even_lists(seed)
    assert passing(audited(lists)) == passing(audited(ranked(lists))) == {*TARGETS}
    for damage in EMPTYINGS + CUTS:
        data = audited(damage(lists, seed))
        assert not passing(data), damage.__name__
        assert data["verdict"] != "pass", damage.__name__


def test_an_audit_with_a_pool(audited, seed):
    lists = even_lists(seed)
    assert passing(audited(cut(lists, seed), pool=lists)) == {*TARGETS}
    without = remove_a_seller(lists, seed)
    for table, pool in [
        (without, lists),
        (cut(without, seed), lists),
        (cut(without, seed), without),
    ]:
        assert not passing(audited(table, pool=pool))
    assert not passing(audited(cut(lists, seed), pool=cut(lists, seed)))


def test_an_audit_with_a_baseline(audited, seed):
    lists = even_lists(seed)
    data = audited(lists, baseline=lists)
    assert passing(data) == passing(data["baseline"]) == {*TARGETS}
    for damage in EMPTYINGS:
        assert not passing(audited(damage(lists, seed), baseline=lists)), damage.__name__
        assert not passing(audited(lists, baseline=damage(lists, seed))["baseline"])
    for damage in CUTS:
        data = audited(damage(lists, seed), baseline=damage(lists, seed))
        assert not passing(data) | passing(data["baseline"]), damage.__name__


def test_no_share_of_whole_lists_lets_an_unfair_system_pass(seed):
    lists = tilted_lists(seed=seed)
    assert audit(lists, group="seller", k=K).find("impact_ratio", "b").verdict == "fail"
    for whole in (0, 1, 3, 6, 12, 30, 60, 110):
        kept = lists.filter((places() <= K) | (pl.col("user") < whole))
        assert not passing(audit(kept, group="seller", k=K, resamples=100).to_dict()), whole


@pytest.mark.parametrize("target", TARGETS.values())
@pytest.mark.parametrize("damage", EMPTYINGS + CUTS)
def test_fitting_a_reranker(seed, target, damage):
    lists, model = even_lists(seed), Reranker(K, **{target: 0.8})
    assert model.fit(lists, group="seller", items=catalogue()).satisfied_
    chosen = model.fit_transform(damage(lists, seed), group="seller", items=catalogue())
    if damage is unlist_a_seller:
        # Rows without a rank are still candidates, so the target may be met by choosing them.
        assert not model.satisfied_ or chosen.filter(of_one_seller(seed)).height > 60
    else:
        assert not model.satisfied_
        assert "pass" not in {check["verdict"] for check in model.checks_}


@pytest.mark.parametrize("target", TARGETS.values())
@pytest.mark.parametrize("damage", EMPTYINGS + CUTS)
def test_applying_a_reranker(seed, target, damage):
    def scored(lists):
        return ranked(lists) if damage is unlist_a_seller else lists

    model = Reranker(K, **{target: 0.8})
    model.fit(scored(even_lists(seed)), group="seller", items=catalogue())
    lists = even_lists(seed + 10)
    with warnings.catch_warnings():
        warnings.simplefilter("error", TargetMissedWarning)
        model.transform(scored(lists), items=catalogue())
    with pytest.warns(TargetMissedWarning):
        model.transform(damage(lists, seed), items=catalogue())


@pytest.mark.parametrize("target", TARGETS.values())
def test_meeting_a_target(seed, target):
    def is_met(log):
        model = BalancedSLIM(l1=0.1, l2=1).fit(log, group="seller", items=catalogue())
        return model.meet(k=K, **{target: 0.8}).satisfied_

    assert is_met(likes(seed)) is True
    assert is_met(remove_a_seller(likes(seed), seed)) is False


@pytest.mark.parametrize("flag", ["--min-impact", "--min-exposure"])
def test_evaluating_a_recommender(run, seed, flag):
    command = f"evaluate recommender likes.csv --items items.csv --group seller -k 3 {SLIM}"
    command += f" --folds 2 {flag} 0.3 --strict --json"
    log = likes(seed, 300)
    result = run(command, likes=log, items=catalogue())
    assert (result.status, printed(result)["verdict"]) == (0, "pass")
    # The catalogue is the denominator, however small the pool or unknown the seller.
    for result in [run(f"{command} --pool 3"), run(command, likes=remove_a_seller(log, seed))]:
        rates = findings(printed(result), "selection_rate")
        assert len(rates) == 3
        assert all(0 < rate["value"] < 0.5 for rate in rates)
