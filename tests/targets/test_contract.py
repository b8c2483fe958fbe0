"""Every kind of target, in every job.

A pair either gives the figure and the verdict of a plain count of its lists, or is refused with
the reason that the constraint declares. A new kind needs a case in `plain_count.CASES`.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from live.odd_lists import figures
from server.clients import live_service, service_of
from targets.plain_count import (
    CASES,
    COLUMNS,
    K,
    on_offer,
    worst_served_equally,
    worst_served_seller,
)
from targets.shop import CANDIDATES, ITEMS, USERS, counted, records, served, top_k

from evenrank import BalancedSLIM, FairRanker, Reranker, Target, audit, monitor
from evenrank.errors import InputError
from evenrank.fairness.constraints import KINDS, Job

SETTLE = 200
# Which pairs are refused is part of the product, so a change to it has to show here.
NEED_LABELS = {"accuracy", "gap"}
REFUSED = {
    Job.AUDIT: set(),
    Job.MONITOR: set(),
    Job.BATCH: NEED_LABELS,
    Job.RECOMMENDER: NEED_LABELS,
    Job.LIVE: NEED_LABELS,
    Job.SERVER: NEED_LABELS,
    Job.RANKER: set(CASES) - {"impact", "gap"},
    Job.CERTIFICATE: {"floor", "capacity"} | NEED_LABELS,
}


class Outcome(NamedTuple):
    """What a job says of the rows that were `shown` out of a `pool`, to within `precision`."""

    shown: pl.DataFrame
    checks: list[dict]
    is_met: bool
    pool: pl.DataFrame = CANDIDATES
    precision: float = 1e-9


def in_batch(target, folder):
    model = Reranker(target=target)
    return Outcome(model.fit_transform(CANDIDATES, items=ITEMS), model.checks_, model.satisfied_)


def live(target, folder):
    model = Reranker(target=target).live(SETTLE, items=ITEMS)
    return Outcome(model.transform(CANDIDATES), model.checks_, model.satisfied_)


def on_a_server(target, folder):
    target.save(folder / "target.toml")
    ITEMS.write_csv(folder / "items.csv")
    files = {"target": folder / "target.toml", "items": folder / "items.csv"}
    with service_of(None, live=True, settle=SETTLE, **files) as (_, client):
        shown, answer = served(client), client.get("/checks").json()
    assert answer["requests"] == len(USERS)
    return Outcome(shown, answer["checks"], answer["satisfied"], precision=0.0051)


def by_a_recommender(target, folder):
    liked = CANDIDATES.filter(pl.col("score") > 1).select(user="query", item="item")
    liked = liked.filter(pl.int_range(pl.len()).over("user") < 3)
    # Someone likes each item, so that every user's candidates are all the items they have not seen.
    liked = pl.concat([liked, ITEMS.select(user="item", item="item")]).unique(maintain_order=True)
    model = BalancedSLIM(l1=0.1, l2=1).fit(liked).meet(target=target, users=USERS, items=ITEMS)
    users = USERS.filter(pl.col("user").is_in(liked["user"].implode()))
    unseen = users.join(ITEMS.select("item"), how="cross").join(liked, ["user", "item"], "anti")
    shown = model.recommend().join(users, on="user")
    shown, unseen = (frame.rename({"user": "query"}) for frame in (shown, unseen))
    return Outcome(shown, model.checks_, model.satisfied_, unseen)


def by_a_ranker(target, folder):
    rows = CANDIDATES.join(ITEMS, on="item", maintain_order="left")
    hint = rows["handicap"] + np.random.default_rng(1).normal(size=len(rows)) / 2
    features = pl.DataFrame({"old_score": rows["score"], "hint": hint})
    model = FairRanker(target=target)
    model.fit(features, rows["label"], query=rows["query"], group=rows["size"])
    pool = CANDIDATES.with_columns(score=model.predict(features))
    return Outcome(top_k(pool), model.checks_, model.satisfied_, pool)


def certified(target, folder):
    model = Reranker(target=target, confidence=0.9)
    shown = model.fit_transform(CANDIDATES, items=ITEMS)
    assert model.certificate_ is not None
    fitted = [check for check in model.checks_ if check["low"] is None]
    return Outcome(shown, fitted, all(check["verdict"] == "pass" for check in fitted))


def audited(target, shown):
    """An exact audit of a re-ranker's output, or without one, of the candidates themselves."""
    if shown is None:
        result, shown = audit(CANDIDATES, target=target, items=ITEMS, exact=True), top_k(CANDIDATES)
    else:
        result = audit(shown, target=target, pool=CANDIDATES, items=ITEMS, exact=True)
    assert result.verdict in ("pass", "fail")
    asked = [finding.to_dict() for check in result.asked for finding in check.findings]
    return Outcome(shown, asked, result.verdict == "pass")


def monitored(target, shown):
    """Its figures of all the lists as one period, and whether six periods raise an alarm."""

    def watched(day):
        tables = (CANDIDATES, None) if shown is None else (shown, CANDIDATES)
        log, pool = (table if table is None else table.with_columns(day=day) for table in tables)
        return monitor(log, target=target, period="day", pool=pool, items=ITEMS)

    at_once, by_day = watched(1), watched(pl.col("query") // 100)
    assert not at_once.blind_spots and not by_day.blind_spots
    readings = [reading._asdict() for reading in at_once.periods[0].readings]
    return Outcome(top_k(CANDIDATES) if shown is None else shown, readings, by_day.alarm is None)


CHOOSING = {
    Job.BATCH: in_batch,
    Job.LIVE: live,
    Job.SERVER: on_a_server,
    Job.RECOMMENDER: by_a_recommender,
    Job.RANKER: by_a_ranker,
    Job.CERTIFICATE: certified,
}
JUDGING = {Job.AUDIT: audited, Job.MONITOR: monitored}


def target_of(case):
    return Target(k=K, columns=COLUMNS, **case.keywords)


def assert_agrees(case, outcome):
    """The job's worst figure is the counted one, it judged no other, and its verdict follows."""
    figure = counted(case, outcome.shown, outcome.pool)
    assert {check["metric"] for check in outcome.checks} - {"slots_filled"} == {case.metric}
    values = [check["value"] for check in outcome.checks if check["metric"] == case.metric]
    if case.metric == "equity":  # An audit may give it either way up.
        values = [min(value, 1 / value) for value in values]
    worst = min(values) if case.low > 0 else max(values)
    assert worst == pytest.approx(figure, abs=outcome.precision)
    assert outcome.is_met == case.holds(figure)


def test_every_kind_and_every_job_is_here():
    assert {case.kind for case in CASES.values()} == set(KINDS)
    assert set(CHOOSING) | set(JUDGING) == set(REFUSED) == set(Job)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("job", CHOOSING, ids=lambda job: job.name)
def test_a_job_that_chooses_lists_meets_the_target_or_refuses_it(job, name, tmp_path):
    case, run = CASES[name], CHOOSING[job]
    target = target_of(case)
    (constraint,) = target.constraints
    # A certificate is for a re-ranker's offsets, so it also refuses what a re-ranker does.
    reason = constraint.refusal(job) or (job is Job.CERTIFICATE and constraint.refusal(Job.BATCH))
    assert bool(reason) == (name in REFUSED[job])
    if (job, name) == (Job.CERTIFICATE, "cap"):
        reason = "holds in every list"  # It is certified only beside a rate.
    if reason:
        with pytest.raises(InputError, match=re.escape(reason)):
            run(target, tmp_path)
        return
    outcome = run(target, tmp_path)
    assert_agrees(case, outcome)
    assert outcome.is_met


@pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
@pytest.mark.parametrize("name", sorted(set(CASES) - NEED_LABELS))
@pytest.mark.parametrize("is_live", [False, True], ids=["fitted", "live"])
def test_a_request_gets_what_the_same_rows_get_in_a_table(is_live, name, tmp_path):
    """With ties, a masked row and a pinned one in each list."""
    place = pl.int_range(pl.len()).over("query")
    score = pl.when(place == 0).then(-np.inf).when(place == 1).then(1e18).otherwise("score").round()
    rows = pl.DataFrame(records(CANDIDATES.filter(pl.col("query") < 12))).with_columns(score=score)
    model = Reranker(target=target_of(CASES[name]))
    model = model.live(5) if is_live else model.fit(pl.DataFrame(records(CANDIDATES.head(600))))
    # A store adds the totals up in other steps, which can change their last bit.
    flags = {"no_state": True} if is_live else {"live": False, "no_live": True}
    with live_service(model, tmp_path, **flags) as (service, client):
        found = served(client, rows)
        assert found["query", "item"].equals(model.transform(rows)["query", "item"])
        if is_live:
            assert figures(service._live.ledger.state) == figures(model)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("job", JUDGING, ids=lambda job: job.name)
def test_a_job_that_judges_lists_sees_them_break_the_target_and_meet_it(job, name):
    case, judge = CASES[name], JUDGING[job]
    target = target_of(case)
    assert target.constraints[0].refusal(job) is None
    broken = judge(target, None)
    assert_agrees(case, broken)
    assert not broken.is_met
    if name in NEED_LABELS:  # No re-ranker can mend these, so the target is eased instead.
        case = case._replace(low=min(case.low, 0.1), high=max(case.high, 0.9))
        eased = {"min_accuracy": 0.1} if name == "accuracy" else {"tolerance": 0.9}
        mended = judge(target.replace(**eased), None)
    else:
        mended = judge(target, in_batch(target, None).shown)
    assert_agrees(case, mended)
    assert mended.is_met


FLOORS = {"catalogue": worst_served_seller, "equal": worst_served_equally}
HOLDING_FLOORS = [Job.BATCH, Job.LIVE, Job.SERVER, Job.RECOMMENDER]


@pytest.mark.filterwarnings("ignore:1 provider is left out")
@pytest.mark.parametrize("rule", FLOORS)
@pytest.mark.parametrize("job", [*HOLDING_FLOORS, *JUDGING], ids=lambda job: job.name)
def test_a_floor_is_a_share_of_what_is_on_offer(job, rule, tmp_path):
    target = Target(
        k=K, columns=COLUMNS, provider_floor=0.7, provider_shares=rule, capacity="stock"
    )
    if job in JUDGING:
        outcome = JUDGING[job](target, in_batch(target, None).shown)
    else:
        outcome = CHOOSING[job](target, tmp_path)
    figure = FLOORS[rule](records(outcome.shown), None, on_offer(ITEMS.to_dicts()))
    (check,) = [check for check in outcome.checks if check["metric"] == "provider_floor"]
    assert check["value"] == pytest.approx(figure, abs=outcome.precision)
    assert figure >= 0.7 - 1e-12 and outcome.is_met
