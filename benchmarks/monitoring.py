"""The monitor's false alarms, its delay, and its statement of what it can reveal.

    python benchmarks/monitoring.py [false-alarms] [delay] [reveals] [--runs N]

Lists have 20 candidates with normal scores, and a top 5. One group's scores are lowered by the
amount that gives the stated impact ratio, which is found by integration. Logs are handed to the
code behind `monitor` as arrays, which saves only the reading.
"""

import argparse
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.stats import binom, norm

from evenrank.auditing.monitor.plan import Plan
from evenrank.auditing.monitor.reading import Log
from evenrank.auditing.monitor.run import watch_log
from evenrank.auditing.monitor.scopes import HORIZON
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.data.truncation import Truncation
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings

LENGTH, K, BOUND, LOOKS, BEFORE = 20, 5, 0.8, 200, 50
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
    gain = sum(own * binom.pmf(place, LENGTH - 1, above) for place, own in enumerate(weights))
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
    scores, codes = (np.take_along_axis(own, order, 1).ravel() for own in (scores, codes))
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
    for totals, products in (alone, [own.cumsum(axis=0) for own in alone]):
        with np.errstate(all="ignore"):
            signs = np.array([1, -1, -1, 1])
            error = np.sqrt(np.einsum("pi,pij,pj->p", signs / totals, products, signs / totals))
            logs = np.log(totals) @ signs
            fails = np.abs(logs) - 1.96 * error > -np.log(bound)
        found.append(int(fails.argmax()) if fails.any() else None)
    return found


def false_alarms(runs):
    print(f"\nRuns of {runs} with an alarm in {LOOKS} periods, with the truth on the bound")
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
        "the same 100 unlike users throughout": (Traffic(stay=LOOKS, taste=0.5), BOUND, IMPACT, {}),
    }
    for case, (name, (traffic, ratio, checks, thresholds)) in enumerate(cases.items()):
        alarms = []
        for run in range(runs):
            log = simulate(traffic, [ratio] * LOOKS, [0, case, run])
            alarms.append([watch(log, checks, **thresholds).alarm, *interval_alarms(log)])
        counts = [sum(own is not None for own in column) for column in zip(*alarms, strict=True)]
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
        cells = []
        for column in zip(*alarms, strict=True):
            # An alarm before the fall is no detection.
            delays = [np.inf if own is None or own < BEFORE else own - BEFORE + 1 for own in column]
            ends = np.quantile(delays, [0.5, 0.9], method="higher")
            cells.append(
                "{} ({})".format(*(f"{e:g}" if e <= after else f"over {after}" for e in ends))
            )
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


if __name__ == "__main__":
    parts = {"false-alarms": (false_alarms, 60), "delay": (delay, 41), "reveals": (reveals, 60)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    for part in arguments.parts:
        measure, runs = parts[part]
        measure(arguments.runs or runs)
