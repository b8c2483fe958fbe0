"""Two jobs read one target's policy and columns alike, or the target is refused."""

import numpy as np
import polars as pl
import pytest
from targets.shop import CANDIDATES, ITEMS, USERS

from evenrank import BalancedSLIM, FairRanker, Reranker, Target, audit, load, monitor
from evenrank.errors import InputError

TABLE = CANDIDATES.join(ITEMS, on="item", maintain_order="left")
IMPACT = Target(k=3, min_impact=0.8, columns={"group": "size"})


def exact_verdict(shown, target, pool):
    return audit(shown, target=target, pool=pool, exact=True).verdict


@pytest.mark.parametrize(
    ("group", "reference"), [("size", "rare"), (["size", "region"], ["rare", "north"])], ids=str
)
def test_a_small_reference_is_not_set_aside(group, reference):
    is_rare = (pl.col("item") < 2) & (pl.col("region") == "north")
    table = TABLE.with_columns(
        size=pl.when(is_rare).then(pl.lit("rare")).otherwise("size"),
        score=pl.col("score") + 9 * is_rare,
    )
    target = IMPACT.replace(group=group, reference=reference, min_group_share=0.05)
    model = Reranker(target=target)
    shown = model.fit_transform(table)
    assert model.satisfied_ and not model.set_aside_
    assert exact_verdict(shown, target, table) == "pass"


@pytest.mark.parametrize("is_live", [False, True])
def test_impressions_tell_lists_apart(is_live):
    table = TABLE.with_columns(visit="query", query=pl.col("query") // 2)
    model = Reranker(target=IMPACT.replace(query="query", impression="visit"))
    shown = model.live(200).transform(table) if is_live else model.fit_transform(table)
    assert shown.group_by("visit").len()["len"].to_list() == [3] * len(USERS)


def test_a_loaded_reranker_refits_to_its_whole_target(tmp_path):
    target = IMPACT.replace(by="region", unknown="mid")
    Reranker(target=target).fit(TABLE).save(tmp_path / "model")
    assert load(tmp_path / "model").fit(TABLE).target_ == target


@pytest.mark.parametrize(
    "job",
    [
        lambda target: audit(TABLE, target=target),
        lambda target: monitor(TABLE, target=target, period="region"),
        lambda target: Reranker(target=target),
        lambda target: FairRanker(target=target).fit(TABLE),
    ],
    ids=["audit", "monitor", "reranker", "ranker"],
)
def test_checks_cannot_leave_a_constraint_unjudged(job):
    target = IMPACT.replace(min_exposure=0.8, checks="impact_ratio")
    with pytest.raises(InputError, match=r"leaves min_exposure= unjudged|cannot hold min_exposure"):
        job(target)


def test_checks_cannot_leave_out_a_named_gap_or_a_threshold_given_beside_them():
    gaps = IMPACT.replace(min_impact=None, constraint="marginal,parity", tolerance=0.1)
    with pytest.raises(InputError, match="name parity_gap there too"):
        audit(TABLE, target=gaps, checks="marginal_gap")
    with pytest.raises(InputError, match="leaves min_exposure= unjudged"):
        audit(TABLE, target=IMPACT.replace(checks="impact_ratio"), min_exposure=0.9)


def test_a_ranker_does_not_drop_a_tolerance_given_beside_its_target():
    with pytest.raises(InputError, match=r"cannot hold tolerance=.*choose with constraint="):
        FairRanker(target=IMPACT, tolerance=0.001).fit(TABLE["query", "size", "label", "handicap"])


def test_a_recommenders_target_has_the_unknown_values_of_its_fit(tmp_path):
    liked = CANDIDATES.filter(pl.col("score") > 1).select(user="query", item="item")
    answers = np.where(np.arange(len(USERS)) % 7, USERS["sex"], "Declined")
    users = USERS.with_columns(sex=answers)
    model = BalancedSLIM(l1=0.1, l2=1).fit(liked, users=users, user_group="sex", unknown="Declined")
    model.meet(k=3, equity=0.02, category="kind", items=ITEMS).save(tmp_path / "model")
    assert model.satisfied_ and Target.load(tmp_path / "model").roles.unknown == ("Declined",)
    lists = model.recommend()
    result = audit(lists, target=tmp_path / "model", users=users, items=ITEMS, exact=True)
    assert result.verdict == "pass"


def test_a_reference_that_is_no_group_is_refused_by_both():
    target = IMPACT.replace(reference="huge")
    for job in (Reranker(target=target).fit, lambda table: audit(table, target=target)):
        with pytest.raises(InputError, match="'huge'"):
            job(TABLE)


@pytest.mark.parametrize("has_query", [True, False])
@pytest.mark.parametrize("repeats_items", [True, False])
def test_a_users_visits_are_not_merged_into_one_list(has_query, repeats_items, cli, tmp_path):
    table = TABLE.with_columns(shopper=pl.col("query") // 2)
    if not repeats_items:
        table = table.with_columns(item=pl.int_range(pl.len()))
    target = IMPACT.replace(user="shopper")
    assert audit(table, target=target, query="query").data["queries"] == len(USERS)
    table = table if has_query else table.drop("query")
    if not (has_query or repeats_items):  # Nothing then shows that there were several.
        assert audit(table, target=target).data["queries"] == len(USERS) // 2
        return
    for job in (Reranker(target=target).fit, lambda rows: audit(rows, target=target)):
        with pytest.raises(InputError, match=r"as in several visits.*query="):
            job(table)
    target.save(tmp_path / "target.toml")
    table.write_csv(tmp_path / "log.csv")
    for flags in ([], ["--live"]):
        refused = cli("rerank", tmp_path / "log.csv", "--target", tmp_path / "target.toml", *flags)
        assert refused.status == 2 and "several visits" in refused.err


def test_a_recommender_takes_the_targets_ids_and_its_live_lists_can_be_audited(cli, tmp_path):
    liked = CANDIDATES.filter(pl.col("score") > 1).select(shopper="query", sku="item")
    liked.write_csv(tmp_path / "liked.csv")
    items = ITEMS.rename({"item": "sku"})
    items.write_csv(tmp_path / "items.csv")
    columns = {"user": "shopper", "item": "sku", "provider": "seller"}
    Target(k=3, max_per_provider=1, columns=columns).save(tmp_path / "target.toml")
    files = ["--target", tmp_path / "target.toml", "--items", tmp_path / "items.csv"]
    trained = cli("train", "recommender", tmp_path / "liked.csv", *files, "-o", tmp_path / "model")
    assert trained.status == 0, trained.err
    model = load(tmp_path / "model")
    lists = model.live().recommend(liked["shopper"].head(50).to_list())
    result = audit(lists, target=model.target_, query="query", items=items, exact=True)
    assert result.verdict == "pass" and result.data["queries"] == 50


@pytest.mark.parametrize(
    ("sellers", "verdict"),
    [
        (["a", "b", None], "pass"),
        (["a", "a", None], "inconclusive"),
        (["a", None, None], "inconclusive"),
    ],
)
def test_rows_of_unknown_provider_that_could_break_a_cap_withhold_its_pass(sellers, verdict):
    shown = pl.DataFrame({"query": 1, "item": [1, 2, 3], "rank": [1, 2, 3], "seller": sellers})
    target = Target(k=3, max_per_provider=2, columns={"provider": "seller"})
    assert audit(shown, target=target, exact=True).verdict == verdict
