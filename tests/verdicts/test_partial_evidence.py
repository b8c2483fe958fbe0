"""A table vouches only for the lists that it covers, and a user's lists count as one user's."""

import numpy as np
import polars as pl
import pytest
from verdicts.samples import (
    K,
    even_lists,
    people,
    places,
    quiet,
    tilted_lists,
    verdicts,
    with_sellers,
)

import evenrank
from evenrank import Reranker, audit
from evenrank.errors import InputError

pytestmark = quiet
RATES = "impact_ratio", "exposure_ratio"
ASKED = {"group": "seller", "k": K, "resamples": 200}


@pytest.fixture
def lists():
    return with_sellers(even_lists(count=400))


@pytest.mark.parametrize("role", ["pool", "baseline"])
def test_all_candidates_of_a_few_lists_do_not_vouch_for_the_rest(lists, role):
    tops, few = lists.filter(places() <= K), lists.filter(pl.col("user") < 16)
    assert verdicts(audit(tops, **{role: lists}, **ASKED), *RATES) == {"pass"}
    assert "pass" not in verdicts(audit(tops, **{role: few}, **ASKED), *RATES)


def test_a_reranker_does_not_pass_lists_that_are_mostly_cut(lists):
    cut = lists.filter((places() <= K) | (pl.col("user") < 20))
    assert not Reranker(K, min_impact=0.8).fit(cut, group="seller").satisfied_


def test_lists_that_are_said_to_be_whole_can_pass_and_stay_so_in_a_file(tmp_path):
    target = {"k": 12, "min_exposure": 0.9}
    assert not Reranker(**target).fit(tilted_lists(), group="seller").satisfied_
    Reranker(**target, whole_pool=True).fit(tilted_lists(), group="seller").save(tmp_path / "m")
    opened = evenrank.load(tmp_path / "m")
    assert (opened.satisfied_, opened.whole_pool) == (True, True)


def test_rows_that_share_a_position_are_refused_if_the_next_one_is_taken(lists):
    with pytest.raises(InputError, match="4 rows at position 1"):
        audit(lists.with_columns(place=(places() + 3) // 4), position="place", **ASKED)


@pytest.mark.parametrize("rank", [10 * places(), pl.col("score").rank("ordinal", descending=True)])
def test_ranks_that_only_give_an_order_have_no_gaps(lists, rank):
    ranked = lists.with_columns(rank=rank).drop("score")
    assert verdicts(audit(ranked, **ASKED), *RATES) == {"pass"}


def test_positions_and_labels_give_the_accuracy_of_the_same_ranks(lists):
    judged = lists.with_columns(place=places(), label=pl.col("item") % 2).drop("score")
    by_position, by_rank = (
        audit(judged, **{role: "place"}, **ASKED) for role in ("position", "rank")
    )
    assert by_position.find("ndcg").value == pytest.approx(by_rank.find("ndcg").value)


def test_a_crossed_column_of_one_value_changes_no_figure(lists):
    plain = audit(lists, **ASKED)
    crossed = audit(lists.with_columns(land=pl.lit("x")), **ASKED | {"group": ["seller", "land"]})
    assert {f.value for f in crossed.select("impact_ratio") if f.verdict == "pass"} == {
        f.value for f in plain.select("impact_ratio")
    }


def test_a_test_table_of_users_is_joined_on_the_user():
    sessions = even_lists().with_columns(query="user", user=pl.col("user") // 2)
    liked = sessions.filter(pl.col("score") == pl.col("score").max().over("query")).select(
        "user", "item"
    )
    by_query = sessions.select("query", "user").unique().join(liked, on="user").drop("user")
    given = {"query": "query", "user": "user", "users": people(60), "user_group": "sex", "k": K}
    one, other = (audit(sessions, test=test, **given).find("ndcg") for test in (liked, by_query))
    assert 0 < one.value == pytest.approx(other.value)


def test_repeating_each_users_list_does_not_narrow_an_interval():
    once = tilted_lists(lead=0.8, count=60).with_columns(query="user")
    often = pl.concat(once.with_columns(pl.col("query") + 60 * turn) for turn in range(16))
    given = ASKED | {"query": "query", "user": "user", "resamples": 1000}
    found = (audit(rows, **given).find("impact_ratio", "b") for rows in (once, often))
    widths = [finding.high - finding.low for finding in found]
    assert np.divide(*widths) == pytest.approx(1, abs=0.25)
