"""Click logs as sites really write them give the plain log's result in every job, or a refusal."""

import numpy as np
import polars as pl
import pytest

from evenrank import FairObjective, FairRanker, audit, monitor
from evenrank.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

SEEN = (1.0, 0.5, 0.5, 0.25, 0.25, 0.25)
COLUMNS = {"group": "side", "label": "click", "position": "slot", "impression": "visit"}


def plain_log(n_searches=12, times=10):
    rng, size = np.random.default_rng(3), len(SEEN)
    search, visit, item = np.indices((n_searches, times, size)).reshape(3, -1)
    score = rng.normal(size=(n_searches, size))[search, item]
    slot = rng.permuted(item.reshape(-1, size), axis=1).ravel()
    click = (score > 0.3) & (rng.random(len(slot)) < np.array(SEEN)[slot])
    columns = {"query": search, "visit": visit, "item": item + size * search, "score": score}
    columns |= {"side": np.array(["a", "b"])[item % 2], "x": score + item % 2, "week": visit // 5}
    return pl.DataFrame(columns | {"slot": slot + 1, "click": click.astype(int)})


def as_events(log):
    shown = log.with_columns(click=pl.lit(0, pl.Int64), event=pl.lit("impression"))
    clicked = log.filter(click=1).with_columns(event=pl.lit("click"))
    return pl.concat([shown, clicked]).sort("query", "visit", "slot", maintain_order=True)


def audited(log, **how):
    result = audit(log, k=3, resamples=100, **(COLUMNS | how))
    return [(each.metric, each.group, each.value) for each in result.findings]


def monitored(log, **how):
    return monitor(log, k=3, period="week", **(COLUMNS | how)).to_frame().rows()


def trained(log, **how):
    ranker = FairRanker(constraint=None).fit(log.drop("week"), "click", **_for_fit(how))
    return ranker.predict(LOG.with_columns(event=pl.lit("impression"))).round(9).tolist()


def _for_fit(how):
    return {name: value for name, value in (COLUMNS | how).items() if name != "label"}


LOG = plain_log()
JOBS = pytest.mark.parametrize("job", [audited, monitored, trained])
SHAPES = {
    "from 0": LOG.with_columns(pl.col("slot") - 1),
    "blank clicks": LOG.with_columns(pl.col("click").replace(0, None)),
    "events": as_events(LOG),
    "double clicks": pl.concat([as_events(LOG), as_events(LOG).filter(click=1).head(9)]),
    "events with no position": as_events(LOG).with_columns(
        slot=pl.when(pl.col("click") == 0).then("slot")
    ),
}


@JOBS
@pytest.mark.parametrize("shape", SHAPES)
def test_another_shape_of_the_log_changes_nothing(job, shape):
    assert job(SHAPES[shape], propensity="estimate") == job(LOG, propensity="estimate")


@pytest.mark.parametrize("propensity", [None, "none", SEEN])
@pytest.mark.parametrize("shape", SHAPES)
def test_nor_does_it_under_any_other_propensity(shape, propensity):
    assert audited(SHAPES[shape], propensity=propensity) == audited(LOG, propensity=propensity)


def test_precision_from_events_is_the_mean_weighted_click_of_the_top():
    weighted = pl.col("click") / pl.col("slot").replace_strict(
        range(1, 7), SEEN, return_dtype=float
    )
    top = LOG.filter(pl.col("score").rank(descending=True).over("query", "visit") <= 3)
    result = audit(as_events(LOG), k=3, propensity=SEEN, **COLUMNS)
    assert result.find("precision").value == pytest.approx(top.select(weighted.mean()).item())


def test_a_baseline_counts_from_0_as_its_log_does():
    logs = LOG, SHAPES["from 0"]
    old, new = (audit(log, baseline=log, k=3, propensity=SEEN, **COLUMNS) for log in logs)
    assert new.baseline.find("dcg").value == old.baseline.find("dcg").value


def test_a_0_without_clicks_may_mean_not_shown():
    log = LOG.with_columns(
        slot=pl.when((pl.col("slot") == 6) & (pl.col("click") == 0)).then(0).otherwise("slot")
    )
    with pytest.raises(InputError, match=r"slot \+ 1.*NULLIF\(slot, 0\)"):
        audited(log, propensity=SEEN)


@pytest.mark.parametrize("propensity", [None, SEEN])
def test_a_blank_beside_zeros_is_refused(propensity):
    log = LOG.with_columns(click=pl.when(pl.col("item") > 0).then("click"))
    with pytest.raises(InputError, match="no value in row 1: beside cells with 0"):
        audited(log, propensity=propensity)


@pytest.mark.parametrize("job", [audited, trained])
def test_events_of_showings_that_are_not_told_apart_are_refused(job):
    with pytest.raises(InputError, match=r"by column 'event'.*impression="):
        job(as_events(LOG).drop("visit"), impression=None, propensity=SEEN)


def test_two_showings_of_a_list_are_no_events():
    log = LOG.filter(pl.col("visit") < 2).drop("visit", "week")
    log = log.filter(pl.col("click").sum().over("query") > 0)
    top = log.filter(pl.col("score").rank("dense", descending=True).over("query") <= 3)
    result = audit(log, k=3, group="side", label="click", propensity="none")
    assert result.find("precision").value == pytest.approx(top["click"].mean())


@pytest.mark.parametrize("showings", [2, 3, 8])
@pytest.mark.parametrize("how", [{"propensity": "none"}, {"propensity": [1] * 7, "position": "at"}])
def test_nor_are_showings_that_keep_their_first_items_and_vary_the_rest(showings, how):
    query, showing, place = np.indices((60, showings, 7)).reshape(3, -1)
    item = np.where(place < 3, place, place + 7 * showing)
    click = np.random.default_rng(0).random(len(item)) < np.where(place < 3, 0.3, 0.02)
    click[:: 7 * showings] = True  # A list with no click would be left out of the precision.
    columns = {"query": query, "item": item, "score": -item, "side": item % 2, "at": place + 1}
    log = pl.DataFrame(columns | {"click": click.astype(int)})
    result = audit(log, k=3, group="side", label="click", resamples=100, **how)
    assert result.find("precision").value == pytest.approx(click[place < 3].mean())


@pytest.mark.parametrize("logged_twice", [0, 0.05])
def test_events_need_no_column_of_showings_where_each_list_has_its_own_id(logged_twice):
    log = LOG.with_columns(query=pl.col("query") * 100 + pl.col("visit")).drop("visit")
    events = as_events(log.with_columns(visit=0)).drop("visit", "event")
    again = events.filter(click=0).sample(fraction=logged_twice, seed=0)
    how = {"impression": None, "position": None, "propensity": "none"}
    assert audited(pl.concat([events, again]), **how) == audited(log, **how)


@pytest.mark.parametrize("propensity", ["none", SEEN])
def test_events_are_not_also_reported_as_repeated_rows(propensity):
    with pytest.warns(DataWarning, match="rows as the clicks") as notes:
        audited(as_events(LOG), propensity=propensity)
    assert not [each for each in notes if "merged" in str(each.message)]


PAGED = LOG.with_columns(page=(pl.col("slot") - 1) // 3 + 1, slot=(pl.col("slot") - 1) % 3 + 1)


@JOBS
def test_positions_by_page_are_refused(job):
    with pytest.raises(InputError, match=r"values of 'page'.*\(page - 1\) \* 3 \+ slot"):
        job(PAGED, propensity="estimate")
    with pytest.raises(InputError, match="positions of a list start again"):
        job(PAGED.drop("page"), propensity=SEEN)


def test_positions_that_run_on_through_the_pages_are_read():
    log = LOG.with_columns(page=PAGED["page"])
    assert audited(log, propensity=SEEN) == audited(LOG, propensity=SEEN)


def test_an_objective_refuses_positions_by_page():
    rows = {"query": LOG["query"], "impression": LOG["visit"], "group": LOG["side"]}
    with pytest.raises(InputError, match="positions of a list start again"):
        FairObjective(LOG["click"], position=PAGED["slot"], propensity=SEEN, **rows)


@JOBS
def test_the_chance_of_an_action_is_no_propensity(job):
    with pytest.raises(InputError, match=r"'pscore' cannot hold.*about 14 rows were seen"):
        job(LOG.with_columns(pscore=0.02), propensity="pscore")


def test_nor_is_it_where_clicks_are_too_rare_to_contradict_it():
    log = LOG.with_columns(pscore=0.02, click=pl.col("click") * (pl.col("query") == 0))
    with pytest.raises(InputError, match=r"best position is seen only 2\.0%"):
        audited(log, propensity="pscore")


def test_listed_chances_that_the_clicks_of_one_position_contradict_are_refused():
    with pytest.raises(InputError, match="at position 2 were seen"):
        audited(LOG, propensity=(1, 0.005, 0.5, 0.25, 0.25, 0.25))
