"""Columns that were given no role, and values that mean something else, where they decide."""

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, audit, monitor
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
DECIDED = {"group": "sex", "selected": "offer"}


def ranked(length=16, n_lists=120):
    """Fair lists, with their order under `place`."""
    rng, size = np.random.default_rng(5), length * n_lists
    return pl.DataFrame(
        {
            "query": np.arange(size) // length,
            "item": np.arange(size),
            "sex": rng.choice(["f", "m"], size),
            "score": -np.sort(rng.normal(size=(n_lists, length))).ravel(),
            "place": np.arange(size) % length + 1,
            "week": np.arange(size) // (length * 30),
        }
    )


def applicants(size=3000, rates=(0.3, 0.5)):
    rng = np.random.default_rng(6)
    men = rng.integers(0, 2, size)
    return pl.DataFrame(
        {
            "person_id": np.arange(size),
            "sex": np.array(["f", "m"])[men],
            "offer": rng.random(size) < np.array(rates)[men],
            "week": np.arange(size) * 4 // size,
        }
    )


def ratio(table):
    rates = table.group_by("sex").agg(pl.col("offer").mean())["offer"]
    return rates.min() / rates.max()


def audited_ratio(table):
    return audit(table, **DECIDED).find("impact_ratio", "f").value


@pytest.mark.parametrize("first", [0, 1])
def test_unnamed_positions_show_a_cut(first):
    table = ranked().with_columns(position=pl.col("place") - 1 + first)
    options = {"group": "sex", "k": 8, "checks": ["impact_ratio"], "exact": True}
    assert audit(table.drop("position"), **options).verdict == "pass"
    assert "end at 16" in " ".join(str(audit(table, **options)).split())
    assert Reranker(k=8, min_impact=0.8).fit(table.drop("position"), group="sex").satisfied_
    assert not Reranker(k=8, min_impact=0.8).fit(table, group="sex").satisfied_


def test_positions_against_a_guessed_score_are_refused():
    table = ranked(40).with_columns(position=(pl.col("place") + 6) % 40 + 1)
    with pytest.raises(InputError, match="'position' and 'score'"):
        audit(table, group="sex")
    with pytest.raises(InputError, match="'position' and 'score'"):
        monitor(table, group="sex", period="week")
    by_score = audit(table.drop("position"), group="sex").verdict
    assert audit(table, group="sex", score="score").verdict == by_score
    audit(table, group="sex", position="position")
    audit(Reranker(k=3, min_impact=0.9).fit_transform(table, group="sex"), group="sex", k=3)


@pytest.mark.parametrize("titles", [["cook", "clerk"], list(range(1, 13))])
def test_job_titles_are_no_positions(titles):
    table = ranked()
    table = table.with_columns(position=np.random.default_rng(0).choice(titles, len(table)))
    assert audit(table, group="sex", k=8, checks=["impact_ratio"], exact=True).verdict == "pass"


@pytest.mark.parametrize("mark", [0, -1, -99])
def test_a_rank_for_not_shown_is_refused(mark):
    rank = pl.when(pl.col("place") <= 5).then("place").otherwise(mark)
    table = ranked().with_columns(rank=rank)
    with pytest.raises(InputError, match="leave those cells empty"):
        audit(table, group="sex", k=5)
    with pytest.raises(InputError, match="leave those cells empty"):
        monitor(table, group="sex", k=5, period="week")
    with pytest.raises(InputError, match="leave those cells empty"):
        Reranker(k=3, min_impact=0.9).fit(table.drop("score"), group="sex")


@pytest.mark.parametrize("ranks", [[0, 1, 2, 3, 4, 5], [0, 0, 0, 3, 4, 5], [0, 0, 1, 2, 2, 3]])
def test_ranks_from_zero_may_tie(ranks):
    audit(ranked(6).drop("score").with_columns(rank=np.tile(ranks, 120)), group="sex", k=3)


@pytest.mark.parametrize("column", ["job_id", "Vacancy No"])
@pytest.mark.parametrize("factor", [0.6, 1])
def test_gaps_are_sought_within_unnamed_openings(column, factor):
    rng, table = np.random.default_rng(1), applicants(8000)
    is_woman = (table["sex"] == "f").to_numpy()
    is_easy = rng.random(8000) < np.where(is_woman & (factor < 1), 0.8, 0.4)
    chances = np.where(is_easy, 0.7, 0.1) * np.where(is_woman, factor, 1)
    table = table.with_columns(
        pl.Series(column, rng.integers(0, 6, 8000) + 6 * is_easy), offer=rng.random(8000) < chances
    )
    assert ratio(table) > 0.9
    for layout in (None, "nyc-ll144"):
        verdict = audit(table, layout=layout, **DECIDED).verdict
        assert verdict == ("pass" if factor == 1 else "inconclusive")
    words = " ".join(str(monitor(table, period="week", **DECIDED)).split())
    assert ("within the lists" in words) == (factor < 1)


def test_a_status_history_counts_each_application_once():
    table = applicants()
    steps = table.with_columns(offer=False)
    history = pl.concat(
        [steps, steps.head(500), steps.filter(table["offer"]), table.filter("offer")]
    )
    assert audited_ratio(history) == pytest.approx(ratio(table))
    later = pl.concat([steps, table.filter("offer").with_columns(pl.col("week") + 1)])
    with pytest.raises(InputError, match="status history"):
        monitor(later, period="week", **DECIDED)


@pytest.mark.parametrize("fewest", [1, 6])
def test_separate_applications_are_no_history(fewest):
    table = applicants(rates=(0.05, 0.1))
    people = np.repeat(np.arange(3000), np.random.default_rng(2).integers(fewest, 9, 3000))[:3000]
    table = table.sort("sex").with_columns(person_id=people)
    assert audited_ratio(table) == pytest.approx(ratio(table))


@pytest.mark.parametrize("column", ["E-mail", "Full Name"])
def test_copies_are_found_by_email_or_name(column):
    table = applicants().with_columns(pl.format("p{}", "person_id").alias(column)).drop("person_id")
    joined = pl.concat([table, table.filter("offer", sex="f")])
    assert audited_ratio(joined) == pytest.approx(ratio(table))
    names = np.random.default_rng(3).integers(0, 4000, len(table)).astype(str)
    assert audited_ratio(table.with_columns(pl.Series(column, names))) == pytest.approx(
        ratio(table)
    )


def test_a_final_score_rivals_a_guessed_one():
    table, other = ranked(), pl.col("score").reverse()
    for name in ("final_score", "Model Score", "ranking_score"):
        with pytest.raises(InputError, match="could each be the score"):
            audit(table.with_columns(other.alias(name)), group="sex")
    audit(table.with_columns(final_score=other), group="sex", score="score")
    audit(table.with_columns(final_score=pl.col("score") * 2), group="sex")
    audit(table.with_columns(test_score=other, original_score=other), group="sex")


def test_pages_are_no_impressions():
    place = pl.col("place") - 1
    table = ranked().drop("score").with_columns(page_no=place // 8 + 1, rank=place % 8 + 1)
    for impression in (None, "page_no"):
        with pytest.raises(InputError, match="through the pages"):
            audit(table.drop("place"), group="sex", k=3, impression=impression)
    with pytest.raises(InputError, match="through the pages"):
        monitor(table, group="sex", k=3, period="week", impression="page_no")
