"""Certified offsets, and each way to a false certificate."""

import json

import numpy as np
import polars as pl
import pytest
from certificates.boards import board, copies, reranker

from evenrank import Reranker, load
from evenrank.errors import DataWarning, InputError, TargetMissedWarning

BOARD, FRESH = board(900, seed=2, each=20), board(4000, seed=1, each=20)


def impact(chosen, table):
    counts = [frame["gender"].value_counts().sort("gender")["count"] for frame in (chosen, table)]
    rates = counts[0] / counts[1]
    return rates.min() / rates.max()


def test_the_offsets_keep_a_margin_and_the_fitted_lists_do_not(tmp_path):
    model = Reranker(k=5, min_impact=0.8, confidence=0.95)
    exact = model.fit_transform(BOARD, group="gender")
    assert model.certified_ and model.satisfied_ and model.queries_needed_ is None
    assert 0.8 <= impact(exact, BOARD) < 0.805
    (check,) = model.certificate_["checks"]
    assert 0.8 <= check["low"] < 0.82 and model.checks_[-1] == check
    assert check["value"] == pytest.approx(model.held_out_[0]["reached"])
    model.save(tmp_path / "offsets")
    loaded = load(tmp_path / "offsets")
    assert loaded.certificate_ == model.certificate_ and loaded.get_params() == model.get_params()
    assert 0.8 < impact(loaded.transform(FRESH), FRESH) < 0.92
    with pytest.warns(DataWarning, match="plays no part"):
        assert not hasattr(loaded.live(), "certified_")


def test_lists_that_meet_the_target_do_not_make_the_offsets_certified():
    with pytest.warns(TargetMissedWarning, match=r"about [\d,]+ queries"):
        model = Reranker(k=5, min_impact=0.9, confidence=0.95).fit(board(200), group="gender")
    assert not (model.outcomes_[0]["missed"] or model.certified_ or model.satisfied_)
    assert 1000 < model.queries_needed_ < 5000


@pytest.mark.parametrize(
    ("target", "roles"),
    [
        ({"min_exposure": 0.7, "min_impact": 0.7}, {}),
        ({"min_share": {"Female": 0.3}}, {}),
        ({"max_share": {"male": 0.7}, "share_of": "exposure"}, {}),
        ({"min_share": {"female": 0.3}, "max_share": {"female": 0.4}}, {}),
        ({"equity": 0.5}, {"user_group": "region", "category": "gender"}),
        ({"min_impact": 0.7, "max_per_provider": 2}, {"provider": "agency"}),
        ({"min_impact": 0.6}, {"by": "region"}),
        ({"min_impact": 0.5}, {"by": "half"}),
    ],
    ids=str,
)
def test_each_kind_of_target_is_tested_on_the_figures_that_the_reranker_counts(target, roles):
    table = BOARD.with_columns(
        region=pl.col("query") % 2, agency=pl.col("item").hash() % 9, half=pl.col("item").hash() % 2
    )
    model = reranker(table, roles, **target)
    assert model.certified_, model.said
    counted = [
        outcome["reached"]
        for outcome in model.held_out_
        if outcome["metric"] != "rows_per_provider"
    ]
    tested = [check["value"] for check in model.certificate_["checks"]]
    assert sorted(tested) == pytest.approx(sorted(counted))
    assert len(tested) >= 3 or "by" not in roles


@pytest.mark.parametrize(
    ("table", "roles", "why", "can_grow"),
    [
        (board(6, each=900), {}, "a test needs 20", True),
        (copies(board(20), 30), {}, "10 of them independent", True),
        (BOARD.with_columns(user=pl.col("query") % 10), {}, "5 of them independent", True),
        (BOARD.with_columns(part=pl.col("query") < 9), {"by": "part"}, "in segment", True),
        (board(900, each=5), {}, "may have been cut", False),
        (BOARD.with_columns(score=0.0), {}, "may have been cut", False),
        (
            BOARD.drop("gender"),
            {
                "items": pl.concat(
                    [BOARD["item", "gender"], pl.DataFrame({"item": "z", "gender": "x"})]
                )
            },
            "'x' has no candidates",
            False,
        ),
    ],
    ids=["long lists", "copies", "users", "small segment", "cut", "tied", "got nothing"],
)
def test_weak_evidence_certifies_nothing(table, roles, why, can_grow):
    model = reranker(table, roles, min_impact=0.3)
    assert not model.certified_ and why in model.said.splitlines()[-1]
    assert (model.queries_needed_ is not None) == can_grow


def test_a_category_that_is_seldom_shown_is_not_certified():
    is_rare = np.arange(BOARD.height) % 1499 == 0
    table = BOARD.with_columns(
        region=pl.col("query") % 2,
        kind=np.where(is_rare, "rare", "usual"),
        score=pl.col("score") + pl.Series(9.0 * is_rare),
    )
    roles = {"user_group": "region", "category": "kind"}
    model = reranker(table, roles, equity=0.3)
    assert not model.certified_ and "“rare”" in model.said
    assert reranker(table, roles, equity=0.3, only_categories="usual").certified_


@pytest.mark.parametrize(
    "target", [{"provider_floor": 0.5}, {"capacity": 3, "min_impact": 0.8}, {"max_per_provider": 1}]
)
def test_targets_that_offsets_cannot_carry_are_refused(target):
    with pytest.raises(InputError, match="confidence="):
        Reranker(confidence=0.95, **target)


def test_one_list_is_refused():
    with pytest.raises(InputError, match="one list"):
        reranker(BOARD.drop("query"), min_impact=0.8)


def test_the_command(cli, tmp_path):
    table, saved = tmp_path / "table.csv", tmp_path / "offsets"
    board(300).write_csv(table)
    start = "rerank", table, "--confidence", 0.95, "-o", tmp_path / "out.csv"
    fit = *start, "--group", "gender", "-k", 5, "--save", saved, "--min-impact"
    passed = cli(*fit, 0.6)
    assert passed.status == 0 and passed.out.startswith("PASS") and "nothing drifts" in passed.out
    missed = cli(*fit, 0.95, "--json")
    data = json.loads(missed.out)
    assert missed.status == 3 and not data["satisfied"] and data["certificate"]["queries_needed"]
    assert cli("show", saved).out.startswith("INCONCLUSIVE: The target is not certified")
    assert cli(*start, "--offsets", saved).status == cli(*fit, 0.6, "--live").status == 2
