"""A test table whose column of feedback has no usual name is judged in every reading."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

from evenrank import audit, monitor

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")

USERS, K = 400, 3
ASKED = {"user_group": "land", "k": K, "resamples": 100}
_USER, _ITEM = np.divmod(np.arange(USERS * 6), 6)
ROWS = pl.DataFrame({"user": _USER, "item": _ITEM})
LISTS = ROWS.filter(pl.col("item") < K).with_columns(
    rank=pl.col("item") + 1, land=pl.format("land {}", pl.col("user") % 2)
)
# Land 0 likes what it is shown, and land 1 mostly the rest.
LIKED = np.random.default_rng(0).random(len(ROWS)) < np.where((_ITEM < K) == _USER % 2, 0.2, 0.8)
NOISE = np.random.default_rng(1).random(len(ROWS)) < 0.5


def true_ratio():
    liked = LIKED.reshape(USERS, 6).astype(int)
    means = [
        ndcg_score(rows, np.tile(-np.arange(6), (len(rows), 1)), k=K)
        for rows in (liked[land::2][liked[land::2].any(axis=1)] for land in (0, 1))
    ]
    return means[1] / means[0]


@pytest.mark.parametrize(
    "column",
    [
        pl.Series("is_booked", LIKED),
        pl.Series("skipped", (~LIKED).astype(int)),
        pl.Series("said", np.where(LIKED, "Thumbs up", "thumbs_down")),
        pl.Series("label", np.where(LIKED, "like", "dislike")),
    ],
    ids=lambda column: column.name,
)
def test_a_column_of_feedback_gives_the_figure(column):
    test = ROWS.with_columns(column)
    for given in ({}, {"label": column.name} if column.dtype == pl.String else {}):
        result = audit(LISTS, **ASKED, test=test, **given)
        assert result.find("ndcg_ratio", "land 1").value == pytest.approx(true_ratio())
        assert result.verdict == "fail"


@pytest.mark.parametrize("exact", [False, True])
def test_a_flag_of_unknown_meaning_withholds_the_pass_that_it_would_change(exact):
    result = audit(LISTS, **ASKED, test=ROWS.with_columns(a=NOISE, b=LIKED), exact=exact)
    assert result.verdict == "inconclusive" and "column 'b'" in result.summary
    assert audit(LISTS, **ASKED, test=ROWS.with_columns(a=NOISE), exact=exact).verdict == "pass"


def test_a_rare_flag_is_no_doubt_for_its_few_rows_unless_it_is_named_like_feedback():
    is_rare = pl.Series(_USER % 40 < 2) & pl.Series(NOISE | (_ITEM == 0))
    assert audit(LISTS, **ASKED, test=ROWS.with_columns(gift=is_rare)).verdict == "pass"
    assert audit(LISTS, **ASKED, test=ROWS.with_columns(bought=is_rare)).verdict == "inconclusive"


def test_a_repeated_row_is_relevant_if_any_copy_is():
    test = pl.concat([ROWS.with_columns(b=False), ROWS.with_columns(b=LIKED)])
    assert audit(LISTS, **ASKED, test=test).verdict == "inconclusive"
    test = pl.concat([ROWS.with_columns(b=LIKED), ROWS.with_columns(b=~LIKED)])
    assert audit(LISTS, **ASKED, test=test).verdict == "pass"


def test_each_segment_has_to_pass_in_both_readings():
    test = ROWS.with_columns(b=np.where(_USER < 60, LIKED, NOISE))
    lists = LISTS.with_columns(early=pl.col("user") < 60)
    result = audit(lists, **ASKED, test=test, by="early", exact=True)
    verdicts = [
        result.find("ndcg_ratio", "land 1", segment=name).verdict for name in ("true", "false")
    ]
    assert verdicts == ["inconclusive", "pass"]


def test_a_flag_of_the_user_or_of_the_item_is_no_feedback():
    test = ROWS.with_columns(abroad=pl.col("user") % 2, is_new=pl.col("item") >= K)
    assert audit(LISTS, **ASKED, test=test).verdict == "pass"


def test_a_guessed_column_has_to_pass_beside_every_row_until_it_is_named():
    is_kept = (pl.col("user") % 2 == 0) | (pl.col("item") == 0) | (pl.col("item") >= K)
    test = ROWS.filter(is_kept).with_columns(purchased=pl.col("item") == 0)
    assert "every row of the test table" in audit(LISTS, **ASKED, test=test).summary
    assert audit(LISTS, **ASKED, test=test, label="purchased").verdict == "pass"


def test_the_monitor_does_not_call_a_check_watched_that_a_flag_would_alarm():
    def weekly(rows):
        return rows.with_columns(week=pl.col("user") // 100)

    asked = {"user_group": "land", "k": K, "period": "week"}
    result = monitor(weekly(LISTS), **asked, test=ROWS.with_columns(b=LIKED))
    assert result.status == "not watched" and "column 'b'" in result.summary
    assert monitor(weekly(LISTS), **asked, test=ROWS.with_columns(b=NOISE)).status == "no alarm"
    assert monitor(weekly(LISTS), **asked, test=ROWS.with_columns(clicked=LIKED)).status == "alarm"


def test_a_pool_with_no_labels_does_not_make_all_the_qualified_selected():
    people = pl.DataFrame({"item": range(4000), "sex": ["f", "m"] * 2000})
    hired = people.head(2000).with_columns(hired=1, label=1)
    asked = {"group": "sex", "selected": "hired", "checks": "qualified_impact_ratio"}
    assert "have no label" in audit(hired, **asked, pool=people).summary
    assert audit(hired, **asked, pool=people.with_columns(label=1)).verdict == "pass"
