"""The monitor's false alarms, its delay, and its statement of what it can reveal.

    python benchmarks/monitoring.py [false-alarms] [delay] [reveals] [--runs N]
    python benchmarks/monitoring.py [floors] [limits] [segments] [decisions] [--runs N]

In the first three parts, lists have 20 candidates with normal scores, and a top 5. One group's
scores are lowered by the amount that gives the stated impact ratio, which is found by integration.
Logs are handed to the code behind `monitor` as arrays, which saves only the reading.

The other parts call `monitor` itself, on the tables of `market_log`, `segment_log` and
`decision_log`.
"""

import argparse
import warnings
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.stats import binom, norm

from evenrank import monitor
from evenrank.auditing.monitor.plan import Plan
from evenrank.auditing.monitor.reading import Log
from evenrank.auditing.monitor.run import watch_log
from evenrank.auditing.monitor.scopes import HORIZON
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.data.truncation import Truncation
from evenrank.errors import DataWarning
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings

LENGTH, K, BOUND, PERIODS, BEFORE = 20, 5, 0.8, 200, 50
IMPACT = ["impact_ratio"]


@dataclass(frozen=True)
class Traffic:
    lists: int = 100  # in a period
    share: float = 0.3  # of the candidates, whose scores are lowered
    lowered_groups: int = 1
    stay: int = 1  # periods for which a user keeps coming
    taste: float = 0.0  # the spread of the lowering between users
    labels: bool = False


def true_ratio(traffic, shift, weights=(1,) * K):
    """The lowered rows' mean weight of place, over the others'."""
    scores, tastes = np.linspace(-8, 8, 801)[:, None], np.linspace(-5, 5, 41)
    shifts = shift + traffic.taste * tastes
    above = traffic.share * norm.sf(scores + shifts) + (1 - traffic.share) * norm.sf(scores)
    gain = sum(weight * binom.pmf(place, LENGTH - 1, above) for place, weight in enumerate(weights))
    gain *= norm.pdf(tastes)
    return (gain * norm.pdf(scores + shifts)).sum() / (gain * norm.pdf(scores)).sum()


@cache
def shift_for(traffic, ratio):
    return brentq(lambda shift: true_ratio(traffic, shift) - ratio, -4, 4)


def simulate(traffic, ratios, seed):
    """A log with one period for each of the `ratios`."""
    rng = np.random.default_rng(seed)
    periods, seats = np.divmod(np.arange(len(ratios) * traffic.lists), traffic.lists)
    owners = (periods + seats % traffic.stay) // traffic.stay * traffic.lists + seats
    if traffic.stay >= len(ratios):
        owners = seats
    shifts = np.array([shift_for(traffic, ratio) for ratio in ratios])[periods]
    shifts += traffic.taste * rng.normal(size=owners.max() + 1)[owners]
    is_lowered = rng.random((len(periods), LENGTH)) < traffic.share
    scores = rng.normal(size=is_lowered.shape) - is_lowered * shifts[:, None]
    codes = is_lowered * rng.integers(1, traffic.lowered_groups + 1, is_lowered.shape)
    order = np.argsort(-scores)
    scores, codes = (np.take_along_axis(values, order, 1).ravel() for values in (scores, codes))
    names = tuple("abcdef"[: traffic.lowered_groups + 1])
    lists = Candidates(
        queries=np.repeat(np.arange(len(periods), dtype=np.int32), LENGTH),
        n_queries=len(periods),
        scores=scores,
        labels=1.0 * (rng.random(len(scores)) < 0.3) if traffic.labels else None,
        groups=Groups(codes.astype(np.int32), names),
    )
    data, names = AuditData(lists, pool=Truncation.of(lists, K)), pl.Series(np.arange(len(periods)))
    return Log(data, list(range(len(ratios))), periods, owners, names)


def watch(log, checks, **thresholds):
    target = Target(k=K, **thresholds).for_audit().replace(checks=checks)
    return watch_log(log, Plan.of(target), MetricSettings(n_jobs=1))


def interval_alarms(log, bound=BOUND):
    """When a 95% interval on the impact ratio first lies below the bound.

    For an interval on each period alone, and for one on all the lists so far.
    """
    is_lowered = log.data.lists.groups.codes.reshape(len(log.periods), -1, LENGTH) > 0
    hits, rows = is_lowered[..., :K].sum(axis=2), is_lowered.sum(axis=2)
    counts = np.stack([hits, rows, K - hits, LENGTH - rows], axis=2).astype(float)
    alone = counts.sum(axis=1), np.einsum("pli,plj->pij", counts, counts)
    found = []
    for totals, products in (alone, [sums.cumsum(axis=0) for sums in alone]):
        with np.errstate(all="ignore"):
            signs = np.array([1, -1, -1, 1])
            error = np.sqrt(np.einsum("pi,pij,pj->p", signs / totals, products, signs / totals))
            logs = np.log(totals) @ signs
            fails = np.abs(logs) - 1.96 * error > -np.log(bound)
        found.append(int(fails.argmax()) if fails.any() else None)
    return found


def false_alarms(runs):
    print(f"\nRuns of {runs} with an alarm in {PERIODS} periods, with the truth on the bound")
    print("| traffic | monitor | an interval each period | an interval on all so far |")
    several = Traffic(labels=True)
    shift = shift_for(several, BOUND)
    # With labels drawn by lot, the cross-group gap is the parity gap.
    on_bound = {
        "min_exposure": true_ratio(several, shift, 1 / np.log2(np.arange(K) + 2)),
        "tolerance": 2 * norm.cdf(shift / 2**0.5) - 1,
    }
    four = [*IMPACT, "exposure_ratio", "parity_gap", "cross_group_gap"]
    cases = {
        "100 lists a period, a 30% group": (Traffic(), BOUND, IMPACT, {}),
        "four checks, each on its bound": (several, BOUND, four, on_bound),
        "three groups on the bound": (Traffic(share=0.6, lowered_groups=3), BOUND, IMPACT, {}),
        "20 lists a period, a 3% group": (Traffic(20, 0.03), BOUND, IMPACT, {}),
        "the same, with the 3% ahead": (Traffic(20, 0.03), 1 / BOUND, IMPACT, {}),
        "5 lists a period": (Traffic(5), BOUND, IMPACT, {}),
        "unlike users who stay 10 periods": (Traffic(stay=10, taste=0.5), BOUND, IMPACT, {}),
        "the same 100 unlike users throughout": (
            Traffic(stay=PERIODS, taste=0.5),
            BOUND,
            IMPACT,
            {},
        ),
    }
    for case, (name, (traffic, ratio, checks, thresholds)) in enumerate(cases.items()):
        alarms = []
        for run in range(runs):
            log = simulate(traffic, [ratio] * PERIODS, [0, case, run])
            alarms.append([watch(log, checks, **thresholds).alarm, *interval_alarms(log)])
        counts = [
            sum(alarm is not None for alarm in column) for column in zip(*alarms, strict=True)
        ]
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)


def delay(runs):
    after = 24
    print(f"\nPeriods until an alarm, after {BEFORE} at 0.95 and then 0.7: median (9 in 10)")
    print("| checks | monitor | an interval each period | an interval on all so far |")
    cases = {
        "impact alone": (Traffic(), IMPACT, {}),
        "the default 3, without labels": (Traffic(), None, {}),
        "the default 8, with labels": (Traffic(labels=True), None, {}),
        "those 8, with gaps that stay in bounds": (Traffic(labels=True), None, {"tolerance": 0.5}),
    }
    for name, (traffic, checks, thresholds) in cases.items():
        alarms = []
        for run in range(runs):
            log = simulate(traffic, [0.95] * BEFORE + [0.7] * after, [1, run])
            alarms.append([watch(log, checks, **thresholds).alarm, *interval_alarms(log)])
        cells = [delays_text(column, BEFORE, after) for column in zip(*alarms, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def reveals(runs):
    print(
        f"\nThe fall that is stated after 20 periods, and runs of {runs} that then saw it in time"
    )
    cases = {
        "100 lists a period, impact alone": (Traffic(), IMPACT),
        "the default 3 checks": (Traffic(), None),
        "20 lists a period": (Traffic(20), IMPACT),
        "a 5% group": (Traffic(share=0.05), IMPACT),
        "unlike users who stay 10 periods": (Traffic(stay=10, taste=0.5), IMPACT),
    }
    for name, (traffic, checks) in cases.items():
        quiet = (watch(simulate(traffic, [0.95] * 20, [2, run]), checks) for run in range(5))
        stated = float(np.median([result.checks[0].reveals for result in quiet]))
        ratios = [0.95] * 20 + [stated] * HORIZON
        seen = sum(
            (watch(simulate(traffic, ratios, [3, run]), checks).alarm or 0) >= 20
            for run in range(runs)
        )
        print(f"| {name} | {stated:.2f} | {seen} |", flush=True)


@dataclass(frozen=True)
class Market:
    """Top-K lists in which each provider expects exactly its share of the catalogue."""

    providers: int = 2000
    lists: int = 200  # in a period
    periods: int = 50
    bundled: float = 0.0  # the part of the providers that fill a whole list whenever they appear
    users: int | None = None  # the same ones throughout; by default each list has a new user
    skew: float = 0.0  # the spread of the logarithms of the users' activity
    loyalty: float = 0.0  # the chance that a slot goes to its user's favourite for that place


def market_log(market, seed, served=1.0):
    """A log and its catalogue. Provider 0 has the median share, and gets `served` times that."""
    rng = np.random.default_rng(seed)
    sizes = K * np.ceil(np.random.default_rng(0).lognormal(1, 1, market.providers)).astype(int)
    sizes[0] = K * (np.median(sizes) // K)
    chances = sizes * np.append(served, np.ones(market.providers - 1))
    chances /= chances.sum()
    is_bundled = np.arange(market.providers) >= (1 - market.bundled) * market.providers

    def draw(count):
        chosen = rng.choice(market.providers, (count, K), p=chances)
        if market.bundled:
            others = chances * ~is_bundled
            is_whole = is_bundled[chosen[:, 0]]
            chosen[is_whole] = chosen[is_whole, :1]
            if others.any():
                shape = np.count_nonzero(~is_whole), K
                chosen[~is_whole] = rng.choice(market.providers, shape, p=others / others.sum())
        return chosen

    n_lists = market.lists * market.periods
    users, providers = np.arange(n_lists), draw(n_lists)
    if market.users:
        activity = rng.lognormal(0, market.skew, market.users)
        users = rng.choice(market.users, n_lists, p=activity / activity.sum())
        is_loyal = rng.random(providers.shape) < market.loyalty
        providers = np.where(is_loyal, draw(market.users)[users], providers)
    lists, places = np.divmod(np.arange(n_lists * K), K)
    log = {
        "period": lists // market.lists,
        "query": lists,
        "user": users[lists],
        "item": (np.cumsum(sizes) - sizes)[providers.ravel()] + places,
        "rank": places + 1,
    }
    owners = np.repeat(np.arange(market.providers), sizes)
    return pl.DataFrame(log), pl.DataFrame({"item": np.arange(len(owners)), "provider": owners})


def watch_market(log, items, **target):
    target = Target(k=K, columns={"period": "period", "provider": "provider"}, **target)
    return monitor(log, target=target, items=items, query="query", user="user", n_jobs=1)


def segment_log(ratios, seed, segments=8, lists=50, by_row=False):
    """Lists whose impact ratio in each period is `ratios` in segment 0, and BOUND in the others."""
    rng, traffic = np.random.default_rng(seed), Traffic()
    queries = np.repeat(np.arange(len(ratios) * segments * lists), LENGTH)
    periods = queries // (segments * lists)
    segment = rng.integers(segments, size=len(queries)) if by_row else queries % segments
    shifts = np.array([shift_for(traffic, ratio) for ratio in ratios])[periods]
    is_lowered = rng.random(len(queries)) < traffic.share
    shifts = np.where(segment == 0, shifts, shift_for(traffic, BOUND))
    scores = rng.normal(size=len(queries)) - is_lowered * shifts
    columns = {"period": periods, "query": queries, "segment": segment, "group": is_lowered}
    return pl.DataFrame(columns | {"score": scores})


def watch_segments(log):
    target = Target(k=K, min_impact=BOUND)
    return monitor(log, target=target, period="period", group="group", by="segment", n_jobs=1)


@dataclass(frozen=True)
class Hiring:
    """Applicants of whom 40% are selected, but for a lowered group."""

    people: int = 500  # in a period
    share: float = 0.3  # of the lowered group
    opening: int | None = None  # the applicants of each opening, if the log names openings
    stay: int = 1  # the periods for which one person keeps applying, with the same outcome
    as_counts: bool = False


def decision_log(hiring, ratios, seed):
    """A table of decisions with a period for each of the `ratios`, and the keywords to read it."""
    rng = np.random.default_rng(seed)
    rows = np.arange(len(ratios) * hiring.people)
    periods, seats = np.divmod(rows, hiring.people)
    persons = (periods + seats % hiring.stay) // hiring.stay * hiring.people + seats
    is_lowered = (rng.random(persons.max() + 1) < hiring.share)[persons]
    ratio, keywords = np.array(ratios)[periods], {"selected": "hired"}
    columns = {"period": periods, "group": is_lowered}
    if hiring.opening:
        # Each opening favours one group or the other, which evens out over the openings.
        columns["query"] = rows // hiring.opening
        ratio = ratio * rng.uniform(0.2, 1.8, len(rows))[columns["query"]]
    if hiring.stay > 1:
        columns["applicant"], keywords["person"] = persons, "applicant"
    luck = rng.random(persons.max() + 1)[persons]
    log = pl.DataFrame(columns | {"hired": luck < 0.4 * np.where(is_lowered, ratio, 1)})
    if hiring.as_counts:
        log = log.group_by("period", "group").agg(pl.col("hired").sum(), applied=pl.len())
        keywords["count"] = "applied"
    return log, keywords


def watch_decisions(log, keywords):
    target = Target(min_impact=BOUND)
    return monitor(log, target=target, period="period", group="group", n_jobs=1, **keywords)


def ever_alarmed(result):
    """Also if the alarm was withdrawn, as it would have been seen by whoever ran it then."""
    return any(period.alarm for period in result.periods)


def delays_text(alarms, start, horizon):
    """The median periods from `start` until an alarm, and the 9th decile. An early one is none."""
    delays = [np.inf if at is None or at < start else at - start + 1 for at in alarms]
    median, most = (
        f"{delay:g}" if delay <= horizon else f"over {horizon}"
        for delay in np.quantile(delays, [0.5, 0.9], method="higher")
    )
    return f"{median} ({most})"


def floors(runs):
    print(f"\nRuns of {runs} that ever raise an alarm, with every provider exactly on its floor")
    cases = {
        "2,000 providers": Market(),
        "20 providers": Market(20),
        "each list is one provider's": Market(bundled=1),
        "1% of the providers fill whole lists": Market(bundled=0.01),
        "one provider of 200 does": Market(200, 50, bundled=0.006),
        "500 users, half of whose slots repeat": Market(200, users=500, loyalty=0.5),
        "2,000 users of unequal activity, whose lists repeat": Market(
            200, users=2000, skew=1.5, loyalty=1
        ),
    }
    for case, (name, market) in enumerate(cases.items()):
        logs = (market_log(market, [4, case, run]) for run in range(runs))
        alarms = sum(ever_alarmed(watch_market(*tables, provider_floor=1)) for tables in logs)
        print(f"| {name} | {alarms} |", flush=True)
    runs = runs // 4 * 2 + 1
    print(f"\nThe slots that a provider under a floor of 0.5 is due by its alarm, in {runs} runs")
    print("| traffic | it gets | median (9 in 10) |")
    few = Market(200, lists=400)
    short = {
        "200 providers": (few, 0),
        "200 providers, at half of its floor": (replace(few, lists=2000), 0.25),
        "2,000 providers": (Market(lists=1500), 0),
        "each list is one provider's": (replace(few, bundled=1), 0),
        "5,000 users, half of whose slots repeat": (replace(few, users=5000, loyalty=0.5), 0),
    }
    for case, (name, (market, served)) in enumerate(short.items()):
        dues = []
        for run in range(runs):
            log, items = market_log(market, [5, case, run], served)
            result = watch_market(log, items, provider_floor=0.5)
            due = 0.5 * (items["provider"] == 0).mean() * K * market.lists
            is_caught = result.causes and result.causes[0].group == "0"
            dues.append(due * (result.alarm + 1) if is_caught else np.inf)
        median, most = np.quantile(dues, [0.5, 0.9], method="higher")
        print(f"| {name} | {served} | {median:.0f} ({most:.0f}) |", flush=True)


def limits(runs):
    print(f"\nRuns of {runs} with an alarm at the log's own highest count, and at one less")
    print("| limit | at the highest | at one less, in the period of the first breach |")
    market = Market(50, lists=7, periods=30)
    counted = {
        "capacity": pl.col("period").cum_count().over("item"),
        "max_per_provider": pl.len().over("query", "provider"),
    }
    for keyword, count in counted.items():
        false = prompt = 0
        for run in range(runs):
            log, items = market_log(market, [6, run])
            counts = log.join(items, on="item", maintain_order="left").with_columns(count=count)
            most = counts["count"].max()
            false += ever_alarmed(watch_market(log, items, **{keyword: most}))
            first = counts.filter(count=most)["period"].min()
            prompt += watch_market(log, items, **{keyword: most - 1}).alarm == first
        print(f"| {keyword} | {false} | {prompt} |", flush=True)


def segments(runs):
    print(f"\nRuns of {runs} with an alarm in 40 periods, with 8 segments on the bound")
    for case, (name, by_row) in enumerate({"whole lists": False, "parts of lists": True}.items()):
        logs = (segment_log([BOUND] * 40, [7, case, run], 8, 25, by_row) for run in range(runs))
        print(f"| {name} | {sum(ever_alarmed(watch_segments(log)) for log in logs)} |", flush=True)
    ratios, runs = [0.95] * 10 + [0.5] * 14, runs // 4 * 2 + 1
    results = [watch_segments(segment_log(ratios, [8, run], lists=25)) for run in range(runs)]
    named = sum(bool(result.causes) and result.causes[0].segment == "0" for result in results)
    delay = delays_text([result.alarm for result in results], 10, 14)
    print(f"One segment falls to 0.5: an alarm after {delay}, which names it in {named} of {runs}")


def decisions(runs):
    print(f"\nRuns of {runs} with an alarm in 100 periods on the bound, and the periods until one")
    print("when the ratio falls to 0.5 after 10 periods at 0.95: median (9 in 10)")
    cases = {
        "500 people a period": Hiring(),
        "the same as counts": Hiring(as_counts=True),
        "25 people a period": Hiring(25),
        "a 3% group": Hiring(share=0.03),
        "25 unlike openings of 20 people": Hiring(opening=20),
        "5 unlike openings of 100 people": Hiring(opening=100),
        "people who apply in 10 periods": Hiring(stay=10),
    }
    for case, (name, hiring) in enumerate(cases.items()):
        quiet = (decision_log(hiring, [BOUND] * 100, [9, case, run]) for run in range(runs))
        false = sum(ever_alarmed(watch_decisions(*tables)) for tables in quiet)
        ratios = [0.95] * 10 + [0.5] * 40
        slipping = (decision_log(hiring, ratios, [10, case, run]) for run in range(runs // 2 + 1))
        delay = delays_text([watch_decisions(*tables).alarm for tables in slipping], 10, 40)
        print(f"| {name} | {false} | {delay} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    parts = {"false-alarms": (false_alarms, 60), "delay": (delay, 41), "reveals": (reveals, 60)}
    parts |= {"floors": (floors, 40), "limits": (limits, 40), "segments": (segments, 20)}
    parts |= {"decisions": (decisions, 40)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    for part in arguments.parts:
        measure, runs = parts[part]
        measure(arguments.runs or runs)
