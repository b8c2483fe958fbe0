"""The audit's time and memory: beside Fairlearn, on a small table, and as the rows grow.

python benchmarks/audit_speed.py fairlearn | small | scale [--one-list]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from audit_coverage import applicants
from common import describe_machine, peak_memory_gb, timed

from evenrank import audit

EACH = 25


def table_of(rows, one_list=False):
    """Shuffled rows with item ids, labels and two groups that are named in text."""
    table = applicants(np.random.default_rng(0), queries=rows // EACH, each=EACH)
    gender = pl.col("group").replace_strict({0: "male", 1: "female"})
    table = table.select("query", "label", "score", item="person", gender=gender)
    return table.drop(["query"] if one_list else []).sample(fraction=1, shuffle=True, seed=0)


def beside_fairlearn(resamples):
    """Fairlearn gets the selections ready-made and computes one rate; the audit does all it can."""
    from fairlearn.metrics import MetricFrame, selection_rate

    table = table_of(100_000)
    chosen = table.select(pl.col("score").rank(descending=True).over("query") <= 10).to_series()

    def theirs():
        frame = MetricFrame(
            metrics=selection_rate,
            y_true=table["label"].to_numpy(),
            y_pred=chosen.to_numpy(),
            sensitive_features=table["gender"].to_numpy(),
            n_boot=resamples,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
        return frame.ratio(), frame.ratio_ci()

    ours, result = timed(lambda: audit(table, group="gender", resamples=resamples), 4)
    peer, (ratio, _) = timed(theirs)
    assert np.isclose(ratio, result.find("impact_ratio", "female").value)
    print(
        f"100,000 rows, {resamples} resamples: Fairlearn {peer:.1f} s, evenrank {ours:.3f} s "
        f"for {len(result.findings)} findings, {peer / ours:.0f} times as fast"
    )


def small(one_list):
    table = table_of(6_000, one_list)
    audit(table, group="gender")
    seconds = [timed(lambda: audit(table, group="gender"))[0] for _ in range(11)]
    print(f"6,000 rows: median {np.median(seconds):.3f} s")


def write_table(path, rows, one_list):
    table_of(rows, one_list).write_parquet(path)


def audit_file(path):
    audit(table_of(6_000), group="gender")
    return timed(lambda: audit(path, group="gender"))[0], peak_memory_gb()


def in_new_process(function, *arguments):
    """So that the peak memory is that of reading the file and auditing it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def scale(one_list):
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for rows in (1_000_000, 10_000_000):
            path = Path(folder) / "table.parquet"
            in_new_process(write_table, path, rows, one_list)
            seconds, memory = in_new_process(audit_file, path)
            times.append(seconds)
            print(f"{rows:,} rows: {seconds:.1f} s, {memory:.2f} GB", flush=True)
    print(f"ten times the rows take {times[1] / times[0]:.1f} times as long")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["fairlearn", "small", "scale"])
    parser.add_argument("--resamples", type=int, default=100, help="beside Fairlearn")
    parser.add_argument("--one-list", action="store_true", help="no query column")
    options = parser.parse_args()
    print(describe_machine())
    if options.case == "fairlearn":
        beside_fairlearn(options.resamples)
    else:
        {"small": small, "scale": scale}[options.case](options.one_list)


if __name__ == "__main__":
    main()
