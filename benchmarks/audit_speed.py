"""The audit's time and memory: beside Fairlearn, on a small table, and as the rows grow.

python benchmarks/audit_speed.py fairlearn | small | scale [--one-list] | counts | segments
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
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
    """Fairlearn is given the selections and computes one rate. The audit computes every metric."""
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


def counts_of(people, segments, groups=5):
    """A table of applicants and hires by segment and group, for `people` applicants in all."""
    rng = np.random.default_rng(0)
    applied = rng.multinomial(people, np.full(segments * groups, 1 / (segments * groups)))
    segment, race = np.divmod(np.arange(len(applied)), groups)
    hired = rng.binomial(applied, 0.3)
    return pl.DataFrame({"segment": segment, "race": race, "applied": applied, "hired": hired})


def counts():
    """The whole command, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        counts_of(10_000_000, 100).write_csv(path := Path(folder) / "counts.csv")
        command = [sys.executable, "-m", "evenrank", "audit", path, "--group", "race"]
        command += ["--selected", "hired", "--count", "applied"]
        for more in ([], ["--by", "segment"]):
            run = partial(subprocess.run, command + more, check=True, capture_output=True)
            print(f"counts of ten million people {' '.join(more)}: {timed(run, 5)[0]:.2f} s")


def segments():
    """How much longer an audit takes by 100 segments, for counts, decisions and lists."""
    counted = {"group": "race", "selected": "hired", "count": "applied"}
    cases = [("500 rows of counts", counts_of(10_000_000, 100), counted)]
    for rows in (100_000, 1_000_000):
        table = table_of(rows).with_columns(segment=pl.col("query") % 100)
        hired = table.select("gender", "segment", hired=pl.col("score") > 0.5)
        cases.append((f"{rows:,} decisions", hired, {"group": "gender", "selected": "hired"}))
        cases.append((f"{rows:,} rows of lists", table, {"group": "gender"}))
    for name, table, arguments in cases:
        one, many = (
            timed(partial(audit, table, **arguments, by=by), 3)[0] for by in (None, "segment")
        )
        print(
            f"{name}: {one:.3f} s, and {many:.3f} s by 100 segments, {many / one:.1f} times as long"
        )


def write_table(path, rows, one_list):
    table_of(rows, one_list).write_parquet(path)


def audit_file(path):
    """The seconds and peak memory of auditing a file, after a small audit to warm up."""
    audit(table_of(6_000), group="gender")
    return timed(lambda: audit(path, group="gender"))[0], peak_memory_gb()


def in_new_process(function, *arguments):
    """Call `function` in a new process, so that its peak memory counts nothing else."""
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
    parser.add_argument("case", choices=["fairlearn", "small", "scale", "counts", "segments"])
    parser.add_argument("--resamples", type=int, default=100, help="beside Fairlearn")
    parser.add_argument("--one-list", action="store_true", help="no query column")
    options = parser.parse_args()
    print(describe_machine())
    if options.case == "fairlearn":
        beside_fairlearn(options.resamples)
    elif options.case in ("counts", "segments"):
        {"counts": counts, "segments": segments}[options.case]()
    else:
        {"small": small, "scale": scale}[options.case](options.one_list)


if __name__ == "__main__":
    main()
