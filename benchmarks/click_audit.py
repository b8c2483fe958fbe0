"""Audit simulated click logs, and compare the results with the simulation's true relevance.

python benchmarks/click_audit.py synthetic | mq2008 | assumptions | monitor | speed [--runs N]
"""

import argparse
import warnings
from functools import partial

import numpy as np
import polars as pl
from click_logs import PROPENSITIES, click_log, drawn, mq2008_searches, synthetic_searches
from common import data_folder, describe_machine, timed

from evenrank import audit, monitor

SEARCHES, TIMES = 2000, 10
LISTS = {"query": "search", "group": "group", "k": 5}
RAW = {**LISTS, "impression": "time", "label": "click"}
WEIGHTED = {**RAW, "position": "shown_at", "propensity": "estimate"}
ENDS = "low", "propensity", "high"
QUICK = {"resamples": 200, "n_jobs": 1}


def gap(result):
    return result.find("cross_group_gap")


def true_gap(searches, score="biased"):
    return gap(audit(searches, score=score, label="relevant", **LISTS, **QUICK)).value


def true_dcg(rows, score):
    rank = pl.col(score).rank("ordinal", descending=True).over("search", "time")
    gains = rows.select(pl.col("relevant") * (rank <= LISTS["k"]) / (1 + rank).log(2))
    return gains.to_series().sum() / len(rows.unique(["search", "time"]))


def accuracy(population, runs):
    """The error and coverage of the propensity-weighted gap, and of the estimated propensities.

    Each run draws new searches from `population`, whose gap by true relevance is the truth.
    """
    truth, records = true_gap(population), []
    for run in range(runs):
        rng = np.random.default_rng(run)
        searches = drawn(rng, population, SEARCHES)
        log = click_log(rng, searches, TIMES)
        weighted = audit(log, score="biased", **WEIGHTED, **QUICK)
        found, positions = gap(weighted), weighted.data["propensities"]["positions"][1:]
        low, value, high = np.array(
            [[position[end] for position in positions] for end in ENDS], float
        )
        record = {
            "squared error": (found.value - truth) ** 2,
            "squared error against the log's own labels": (found.value - true_gap(searches)) ** 2,
            "gap covered": found.low <= truth <= found.high,
            "propensities covered": np.mean((low <= PROPENSITIES[1:]) & (PROPENSITIES[1:] <= high)),
            "worst propensity's relative error": np.abs(value / PROPENSITIES[1:] - 1).max(),
        }
        if run < 20:
            record |= _comparison(log, truth)
        records.append(record)
    print(f"true gap {truth:.3f}; means of {runs} runs, and of 20 for what compares systems")
    for name, mean in pl.DataFrame(records).mean().row(0, named=True).items():
        print(
            f"  root mean {name}: {mean**0.5:.4f}" if "squared" in name else f"  {name}: {mean:.3f}"
        )


def _comparison(log, truth):
    """Compare the logging system and a fair one by raw clicks, weighted clicks and the truth."""
    log = log.with_columns(logged=-pl.col("shown_at").cast(int))
    raw = [audit(log, score=score, **RAW, **QUICK) for score in ("biased", "logged", "fair")]
    compared = audit(log, score="fair", baseline=log, **WEIGHTED, **QUICK)
    change = next(finding for finding in compared.changes if finding.metric == "dcg")
    return {
        "squared error of raw clicks": (gap(raw[0]).value - truth) ** 2,
        "raw NDCG of the logger": raw[1].find("ndcg").value,
        "raw NDCG of the fair system": raw[2].find("ndcg").value,
        "weighted DCG of the logger": compared.baseline.find("dcg").value,
        "weighted DCG of the fair system": compared.find("dcg").value,
        "true DCG of the logger": true_dcg(log, "logged"),
        "true DCG of the fair system": true_dcg(log, "fair"),
        "fair system shown to be better": change.low > 0,
    }


def synthetic(runs):
    accuracy(synthetic_searches(np.random.default_rng(1), 100_000), runs)


def mq2008(runs):
    accuracy(mq2008_searches(data_folder()), runs)


def assumptions(runs):
    """The true, raw and weighted gaps when users do not follow the position-based click model."""
    cases = {"position alone": {}, "trust bias": {"behaviour": "trust"}}
    cases |= {"cascade": {"behaviour": "cascade"}, "five of ten shown": {"depth": 5}}
    for name, how in cases.items():
        found = []
        for run in range(min(runs, 10)):
            rng = np.random.default_rng(run)
            searches = synthetic_searches(rng, SEARCHES)
            log = click_log(rng, searches, TIMES, **how)
            found.append([true_gap(searches, score) for score in ("biased", "fair")])
            for arguments in (RAW, WEIGHTED):
                results = [
                    audit(log, score=score, **arguments, **QUICK) for score in ("biased", "fair")
                ]
                found[-1] += [gap(result).value for result in results]
        means = np.mean(found, axis=0).reshape(3, 2).round(3).tolist()
        print(name, "(biased, fair):", dict(zip(["true", "raw", "weighted"], means, strict=True)))


def false_alarms(runs):
    """The monitor's rate of alarms with the tolerance at the true gap, and at 0.1 under it.

    The first is the hardest case for false alarms.
    """
    population = synthetic_searches(np.random.default_rng(1), 100_000)
    truth, alarms = true_gap(population), []
    for run in range(runs):
        rng = np.random.default_rng(run)
        log = click_log(rng, drawn(rng, population, 1200), 5).with_columns(
            week=pl.col("search") % 12
        )
        watch = partial(monitor, log, period="week", score="biased", checks="cross_group_gap")
        alarms.append(
            [watch(**WEIGHTED, tolerance=truth - by).alarm is not None for by in (0, 0.1)]
        )
    at_bound, beyond = np.mean(alarms, axis=0)
    print(f"alarms in 12 periods: {at_bound:.1%} at the bound, {beyond:.1%} 0.1 beyond")


def speed(_):
    """The time to audit a million rows of clicks, relative to one with plain labels."""
    rng = np.random.default_rng(0)
    log = click_log(rng, synthetic_searches(rng, 10_000), TIMES).sample(fraction=1, shuffle=True)
    log = log.with_columns(list=pl.col("search") * TIMES + pl.col("time"))
    cases = {
        "plain labels": LISTS | {"query": "list", "label": "relevant"},
        "given propensities": WEIGHTED | {"propensity": PROPENSITIES},
        "estimated propensities": WEIGHTED,
    }
    times = {
        name: timed(partial(audit, log, score="biased", **keywords), 3)[0]
        for name, keywords in cases.items()
    }
    for name, seconds in times.items():
        print(f"{len(log):,} rows, {name}: {seconds:.2f} s, {seconds / times['plain labels']:.2f}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (synthetic, mq2008, assumptions, speed)}
    cases["monitor"] = false_alarms
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine())
    cases[options.case](options.runs)
