"""The recommender on MovieLens: `python benchmarks/recommender.py CASE...`.

commands  train and recommend as two processes: time and peak memory
lists     top 10 for all users, beside SciPy's sparse product and NumPy's partition
latency   one known user's list, and one new user's
defaults  NDCG@10 of the default settings on a random 80/20 split
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from common import data_folder, describe_machine, peak_memory_gb, timed

from evenrank import BalancedSLIM, audit
from evenrank.data.readers.movielens import read_movielens
from evenrank.models.base import fitted_state


def reference_split(name):
    """A random 80% of the ratings for training, the held-out rest, and each user's gender."""
    folder = data_folder() / name
    ratings = read_movielens(folder, "interactions")
    trains = np.random.default_rng(0).random(ratings.height) < 0.8
    genders = read_movielens(folder, "users")["user", "gender"]
    return ratings.filter(trains), ratings.filter(~trains), genders


def commands():
    with tempfile.TemporaryDirectory() as scratch:
        model, lists = Path(scratch, "model"), Path(scratch, "lists.csv")
        data = data_folder() / "ml-1m"
        for arguments in [
            ["train", "recommender", data, "--user-group", "gender", "-o", model],
            ["recommend", model, "-k", "10", "-o", lists],
        ]:
            start = time.perf_counter()
            command = [sys.executable, "-m", "evenrank", *arguments]
            subprocess.run(command, check=True, capture_output=True)
            print(f"{arguments[0]}: {time.perf_counter() - start:.1f} s")
        rows, size = pl.read_csv(lists).height, model.stat().st_size / 1e6
        print(f"peak {peak_memory_gb(children=True):.2f} GB, {rows:,} rows, model {size:.0f} MB")


def lists():
    train, _, genders = reference_split("ml-1m")
    model = BalancedSLIM(n_jobs=1).fit(train, user_group=genders)
    matrix = fitted_state(model).fitted.problem.liked

    def with_scipy():
        scores = (model.weights_ @ matrix).toarray()
        scores[matrix.nonzero()] = -1
        return np.argpartition(-scores, 10)[:, :10]

    model.recommend(model.users_[:1])
    ours, theirs = timed(model.recommend, 2)[0], timed(with_scipy, 2)[0]
    print(f"one thread: {ours:.2f} s, SciPy {theirs:.2f} s, {theirs / ours:.1f} times as fast")


def latency():
    warnings.simplefilter("ignore")  # A few films were rated by none but the new users.
    ratings = read_movielens(data_folder() / "ml-1m", "interactions")
    genders = read_movielens(data_folder() / "ml-1m", "users")["user", "gender"]
    strangers = genders.sample(300, seed=0)
    histories = dict(ratings.group_by("user").agg("item").iter_rows())
    requests = [{"history": histories[user], "group": group} for user, group in strangers.rows()]
    others = ratings.join(strangers, on="user", how="anti")
    for side in ("users", "items"):
        groups = {"user_group": genders} if side == "users" else {}
        model = BalancedSLIM().fit(others, **groups)
        for label, method, calls in [
            ("known user, top_items", model.top_items, [{"user": u} for u in model.users_[:300]]),
            ("new user, top_items", model.top_items, requests),
            ("new user, recommend", model.recommend, requests),
        ]:
            method(**calls[0])
            times = [1e3 * timed(lambda m=method, c=call: m(**c))[0] for call in calls]
            median, p99 = np.percentile(times, [50, 99])
            print(f"{side}, {label}: median {median:.2f} ms, p99 {p99:.2f}, most {max(times):.2f}")


def defaults():
    for name in ("ml-1m", "ml-100k"):
        train, test, genders = reference_split(name)
        for label, params, groups in [
            ("BN-SLIM, users", {}, {"user_group": genders}),
            ("SLIM-U", {"balance": 0}, {"user_group": genders}),
            ("SLIM, items", {}, {}),
        ]:
            model = BalancedSLIM(**params).fit(train, **groups)
            ndcg = audit(model.recommend(), test=test["user", "item"]).find("ndcg").value
            balance = (
                f", imbalance {model.neighborhoods()['imbalance'].mean():.4f}" if groups else ""
            )
            print(f"{name}, {label}: NDCG@10 {ndcg:.4f}{balance}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (commands, lists, latency, defaults)}
    print(describe_machine())
    for name in sys.argv[1:] or cases:
        cases[name]()
