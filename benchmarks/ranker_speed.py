"""FairRanker's time beside TFCO's, and its time and memory on one long query.

Run: python benchmarks/ranker_speed.py tfco QUERIES PYTHON   (an interpreter that has TFCO)
     python benchmarks/ranker_speed.py long ROWS [ROWS ...]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from common import describe_machine, peak_memory_gb, timed

from evenrank import FairRanker, FairRegressor
from evenrank.examples.pairwise_fairness.gaussian import gaussian_ranking
from evenrank.metrics.pair_index import PairIndex
from evenrank.metrics.pairwise import constraint_rates, error_rate, gap


def beside_tfco(n_queries, python):
    (table,) = gaussian_ranking(n_queries)
    X = table["x0", "x1"].to_numpy()
    query, y, groups = (table[name].to_numpy() for name in ("query", "label", "group"))
    ranker = FairRanker(constraint="cross_group", tolerance=0.01)
    ranker.fit(X[:5000], y[:5000], query=query[:5000], group=groups[:5000])  # Compiles.
    seconds, _ = timed(lambda: ranker.fit(X, y, query=query, group=groups), repeat=3)

    better, worse = np.flatnonzero(y == 1).repeat(9), np.flatnonzero(y == 0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pairs.npz"
        np.savez(
            path,
            differences=X[better] - X[worse],
            better_groups=groups[better],
            worse_groups=groups[worse],
        )
        command = [python, Path(__file__).with_name("ranker_tfco.py"), path]
        peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    index = PairIndex(query, y, groups, 2)
    for name, scores in [("evenrank", ranker.predict(X)), ("TFCO", X @ peer["weights"])]:
        counts = index.count(scores)
        reached = gap(constraint_rates("cross_group", counts))
        print(f"{name}: error {error_rate(counts):.4f}, gap {reached:.4f}")
    print(f"evenrank: {seconds:.3f} s, target met: {ranker.satisfied_}")
    for name in ("with_tracing", "without_tracing"):
        print(f"TFCO {name}: {peer[name]:.2f} s, {peer[name] / seconds:.1f} times as long")


def long_query(n_rows):
    """Five features and a real-valued label. One feature understates the smaller group."""
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(n_rows, 5)), rng.random(n_rows) < 0.3
    y = X @ [1.0, 0.8, 0.5, 0.3, 0.1] + rng.normal(size=n_rows)
    X[:, 0] -= groups
    X[:, 4] += groups
    return X, y, groups


def one_long_query(sizes, model):
    def fit(X, y, groups):
        return model.fit(X, y, group=groups)

    fit(*long_query(1000))  # Compiles.
    first = None
    for n_rows in sizes:
        data = long_query(n_rows)
        seconds, _ = timed(lambda data=data: fit(*data))
        first = first or seconds
        print(
            f"{n_rows:,} rows: {seconds:.2f} s ({seconds / first:.1f} times the first), "
            f"peak {peak_memory_gb():.2f} GB, gap {model.baseline_.gaps_['cross_group']:.3f} to "
            f"{model.gaps_['cross_group']:.4f}, target met: {model.satisfied_}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    cases = parser.add_subparsers(dest="case", required=True)
    tfco = cases.add_parser("tfco")
    tfco.add_argument("queries", type=int)
    tfco.add_argument("python")
    long = cases.add_parser("long")
    long.add_argument("rows", type=int, nargs="+")
    long.add_argument("--regressor", action="store_true")
    arguments = parser.parse_args()
    print(describe_machine())
    if arguments.case == "tfco":
        beside_tfco(arguments.queries, arguments.python)
    else:
        one_long_query(arguments.rows, FairRegressor() if arguments.regressor else FairRanker())
