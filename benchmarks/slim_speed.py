"""The neighbour solver on 80% of MovieLens 1M: `python benchmarks/slim_speed.py CASE...`.

users    user neighbours at the paper's settings, beside irspack
items    item neighbours, beside irspack
balance  time and objective as the balance grows
paths    the two exact paths, each forced
warm     a fit from zero and from the weights of the previous balance
nearest  time and accuracy with max_neighbors
"""

import sys
from unittest import mock

import numpy as np
from common import data_folder, describe_machine, timed
from scipy import sparse
from slim_peer import THREADS, race
from synthetic import ndcg_at_10

from evenrank import BalancedSLIM
from evenrank.data.readers.movielens import read_movielens
from evenrank.models.neighbors import solve, solve_weights

PAPER = {"l1": 0.1, "l2": 0.001}


def reference_split():
    """The training and test matrices, and each user's group, which is 1 for women."""
    folder = data_folder() / "ml-1m"
    ratings = read_movielens(folder, "interactions")
    users, items = (ratings[name].cast(int).to_numpy() - 1 for name in ("user", "item"))
    trains = np.random.default_rng(0).random(len(users)) < 0.8
    shape = users.max() + 1, items.max() + 1
    parts = [
        sparse.csr_matrix((np.ones(rows.sum(), np.float32), (users[rows], items[rows])), shape)
        for rows in (trains, ~trains)
    ]
    return *parts, (read_movielens(folder, "users")["gender"] == "F").to_numpy().astype(np.int32)


def users(train, _test, _women):
    race(train, "users", **PAPER)


def items(train, _test, _women):
    race(train, "items", l1=1, l2=100)


def balance(train, _test, women):
    models = [BalancedSLIM(**PAPER, balance=each, n_jobs=THREADS) for each in (0, 25, 1e6)]
    models[0].fit(train, user_group=women)
    # In turn, so that a slow spell of the machine falls on all alike.
    rounds = [[timed(lambda m=m: m.fit(train, user_group=women))[0] for m in models] for _ in "abc"]
    times = np.median(rounds, axis=0)
    for model, seconds in zip(models, times, strict=True):
        print(
            f"balance {model.balance:g}: {seconds:.2f} s, {seconds / times[0]:.2f} times "
            f"balance 0, objective {model.objective_:,.2f}"
        )


def paths(train, _test, women):
    for label, matrix, settings in [
        ("users, 0.1, 0.001", train, {**PAPER, "groups": women, "balance": 25}),
        ("users, 1, 300", train, {"l1": 1, "l2": 300, "groups": women, "balance": 25}),
        ("items, 1, 100", train.T.tocsr(), {"l1": 1, "l2": 100}),
    ]:
        for path in ("gram", "sparse"):
            with mock.patch.object(solve, "choose_path", return_value=path):
                solve_weights(matrix[:50], l1=1, l2=1)
                seconds, solution = _timed_solve(matrix, **settings)
            size = solution.weights.nnz / matrix.shape[0]
            print(f"{label}, {path}: {seconds:.2f} s, {solution.objective:,.2f}, {size:.0f} a row")


def warm(train, _test, women):
    settings = {"l1": 1.5, "l2": 100, "groups": women}
    previous = solve_weights(train, **settings, balance=0).weights
    for each in (25, 100):
        cold, _ = _timed_solve(train, **settings, balance=each)
        seconds, solution = _timed_solve(train, **settings, balance=each, warm_start=previous)
        print(f"balance {each}: {cold:.2f} s from zero, {seconds:.2f} s from the previous weights")
        previous = solution.weights


def nearest(train, test, women):
    BalancedSLIM(max_neighbors=5).fit(train[:50], user_group=women[:50])
    for limit in (None, 200, 400):
        model = BalancedSLIM(max_neighbors=limit, n_jobs=THREADS)
        seconds, _ = timed(lambda m=model: m.fit(train, user_group=women))
        print(
            f"max_neighbors {limit}: {seconds:.1f} s, NDCG@10 {ndcg_at_10(model, test):.4f}, "
            f"objective {model.objective_:,.0f}, estimated gap {model.gap_:.1%}"
        )


def _timed_solve(matrix, **settings):
    return timed(lambda: solve_weights(matrix, **settings, n_jobs=THREADS))


if __name__ == "__main__":
    cases = {case.__name__: case for case in (users, items, balance, paths, warm, nearest)}
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(cases):
        sys.exit(__doc__)
    print(describe_machine())
    data = reference_split()
    for name in sys.argv[1:]:
        cases[name](*data)
