"""Logs of decisions: a row for each person, scores with a cutoff, or counts."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from monitor.logs import simulation

from evenrank import audit, monitor
from evenrank.errors import DataWarning, InputError

Hiring, decision_log = simulation.Hiring, simulation.decision_log
watch_decisions = simulation.watch_decisions
KINDS = {
    "people": Hiring(300),
    "counts": Hiring(300, as_counts=True),
    "large counts": Hiring(3000, as_counts=True),
    "openings": Hiring(400, opening=20),
    "few openings": Hiring(400, opening=50),
    "recurring people": Hiring(600, stay=3),
}
SLIP = [0.95] * 3 + [0.3] * 9


def plain_ratio(rows, selected=pl.col("hired")):  # noqa: B008
    rates = rows.group_by("group").agg(rate=selected.mean())["rate"]
    return rates.min() / rates.max()


@pytest.mark.parametrize("kind", KINDS)
def test_decisions_on_the_bound_seldom_raise_an_alarm(kind):
    logs = (decision_log(KINDS[kind], [0.8] * 25, run) for run in range(8))
    assert sum(watch_decisions(*log).alarm is not None for log in logs) <= 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_slip_in_decisions_is_caught(kind):
    result = watch_decisions(*decision_log(KINDS[kind], SLIP, 0))
    assert result.alarm in range(3, 12)
    assert (result.causes[0].group, result.blind_spots) == ("true", ())
    assert "top" not in repr(result).lower()


def test_rows_and_counts_give_the_plain_ratio_and_much_the_same_evidence():
    rows, keywords = decision_log(Hiring(2000), [0.95, 0.6, 0.6], 0)
    expected = [plain_ratio(part) for part in rows.partition_by("period")]
    by_outcome = rows.group_by("period", "group", "hired").len("applied")
    by_outcome = by_outcome.with_columns(pl.col("hired").cast(pl.String))
    results = [
        watch_decisions(rows, keywords),
        watch_decisions(*decision_log(Hiring(2000, as_counts=True), [0.95, 0.6, 0.6], 0)),
        watch_decisions(by_outcome, keywords | {"count": "applied"}),
    ]
    for result in results:
        assert result.to_frame()["value"].to_list() == pytest.approx(expected)
        assert result.to_frame()["lists"].to_list() == [2000] * 3
        logs = np.log([result.periods[-1].evidence, results[0].periods[-1].evidence])
        assert logs[0] == pytest.approx(logs[1], rel=0.2)


def test_the_order_of_rows_and_later_periods_change_nothing():
    log, keywords = decision_log(Hiring(1500, stay=2), SLIP[:6], 0)
    for table, asked in [(log, keywords), (log.drop("applicant"), {"selected": "hired"})]:
        early = watch_decisions(table.filter(pl.col("period") < 4), asked)
        assert watch_decisions(table.sort("hired", "group"), asked).periods[:4] == early.periods


def scored(seed, shift, periods=4, people=400):
    rng, count = np.random.default_rng(seed), periods * people
    group = rng.random(count) < 0.4
    columns = {
        "period": np.arange(count) // people,
        "group": group,
        "label": rng.random(count) < 0.5,
    }
    return pl.DataFrame(columns | {"score": rng.normal(size=count) - shift * group})


def test_a_cutoff_has_every_check_of_the_audit():
    log = scored(0, 0.8)
    result = monitor(log, period="period", group="group", cutoff=0.5)
    judged = audit(log.filter(period=3), group="group", cutoff=0.5, resamples=50).findings
    worst = {}
    for found in judged:
        if found.verdict:
            worst[found.metric] = min(found.value, worst.get(found.metric, 9))
    readings = {reading.metric: reading.value for reading in result.periods[3].readings}
    assert readings == pytest.approx(worst)
    assert readings["impact_ratio"] == plain_ratio(log.filter(period=3), pl.col("score") >= 0.5)
    alarmed = {cause.metric for cause in result.causes}
    assert {"impact_ratio", "qualified_impact_ratio", "parity_gap"} <= alarmed


def test_pairs_of_people_are_no_independent_evidence():
    asked = {"period": "period", "group": "group", "cutoff": 0, "checks": "parity_gap"}
    on_bound = 2 * simulation.norm.cdf(0.3 / 2**0.5) - 1
    logs = (scored(run, 0.3, periods=40, people=60) for run in range(12))
    assert sum(monitor(log, tolerance=on_bound, **asked).alarm is not None for log in logs) <= 1


def test_decisions_are_watched_within_segments():
    fair, unfair = (decision_log(Hiring(300), ratios, 0)[0] for ratios in ([1.0] * 12, SLIP))
    log = pl.concat([fair.with_columns(job=pl.lit("cook")), unfair.with_columns(job=pl.lit("cto"))])
    result = watch_decisions(log, {"selected": "hired", "by": "job"})
    assert result.causes[0].segment == "cto"
    assert "cook" not in {cause.segment for cause in result.causes}
    in_segment = result.to_frame().filter(segment="cto")["value"].to_list()
    assert in_segment == pytest.approx(
        [plain_ratio(part) for part in unfair.partition_by("period")]
    )


def test_dates_and_rows_of_totals():
    days = [date(2026, 1, 5) + timedelta(day) for day in range(14)]
    rows = [
        (day, *cells) for day in days for cells in [("Total", 60, 24), ("f", 30, 6), ("m", 30, 18)]
    ]
    log = pl.DataFrame(rows, ["day", "sex", "applied", "hired"], orient="row")
    with pytest.warns(DataWarning, match="rows of totals"):
        result = monitor(
            log, period="day", every="1w", group="sex", selected="hired", count="applied"
        )
    assert [record[:2] for record in result.periods] == [(days[0], 420), (days[7], 420)]
    assert result.causes[0].value == pytest.approx(1 / 3)


def test_what_decisions_cannot_show():
    log, keywords = decision_log(Hiring(300), [1.0] * 4, 0)
    assert "too few decisions: 12" in watch_decisions(log.head(12), keywords).summary
    hired = watch_decisions(log.filter("hired"), keywords)
    assert (hired.status, "may lack the rejected" in hired.summary) == ("not watched", True)
    lapsed = watch_decisions(log.filter(pl.col("hired") | (pl.col("period") != 1)), keywords)
    assert "In period 1, a slip in the impact ratio" in lapsed.summary


@pytest.mark.parametrize("keywords", [{"min_share": {"true": 0.2}}, {"capacity": 2}])
def test_a_market_has_no_decisions(keywords):
    log, _ = decision_log(Hiring(30), [1.0], 0)
    with pytest.raises(InputError, match="cannot go with selected="):
        monitor(log, period="period", group="group", selected="hired", **keywords)


def test_counts_by_score_and_label_give_the_readings_of_their_people():
    people = scored(0, 1).with_columns(pl.col("score").round())
    counts = people.group_by(people.columns).len("applied")
    asked = {"period": "period", "group": "group", "cutoff": 1}
    asked["checks"] = "impact_ratio,scoring_impact_ratio,qualified_impact_ratio"
    counted = monitor(counts, count="applied", **asked)
    assert counted.to_frame()["value"].to_list() == pytest.approx(
        monitor(people, **asked).to_frame()["value"].to_list()
    )
    assert len(counted.causes) == 3
