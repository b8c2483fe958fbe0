"""Small generated data that the recommender's tests share."""

import numpy as np
import polars as pl

KINDS = ["comic", "drama", "travel"]


def make_shop(seed=0, users=80, items=40):
    """Ratings with timestamps, a table of users and a table of items.

    Group `a` leans to comics and group `b` to drama, so equity starts away from 1.
    """
    random = np.random.default_rng(seed)
    in_a = np.arange(users) % 3 == 0
    kind = np.arange(items) % 3
    taste = random.integers(2, size=(users, 1)) == random.integers(2, size=items)
    leaning = kind == np.where(in_a, 0, 1)[:, None]
    chosen = random.random((users, items)) < 0.08 + 0.3 * taste + 0.15 * leaning
    chosen[np.arange(users), np.arange(users) % items] = True
    rows, columns = np.nonzero(chosen)
    ratings = {
        "user": [f"u{row:03}" for row in rows],
        "item": [f"i{column:03}" for column in columns],
        "rating": random.integers(1, 6, len(rows)),
        "timestamp": random.permutation(len(rows)),
    }
    people = {
        "user": [f"u{row:03}" for row in range(users)],
        "team": np.where(in_a, "a", "b"),
        "age": np.where(np.arange(users) % 2, "old", "young"),
    }
    goods = {
        "item": [f"i{column:03}" for column in range(items)],
        "kind": [KINDS[code] for code in kind],
        "maker": np.where(np.arange(items) % 4 == 0, "small", "large"),
    }
    return pl.DataFrame(ratings), pl.DataFrame(people), pl.DataFrame(goods)


def dense(ratings, *, values=False):
    """Users by items, both in the order of their ids."""
    rows = np.unique(ratings["user"], return_inverse=True)[1]
    columns = np.unique(ratings["item"], return_inverse=True)[1]
    matrix = np.zeros((rows.max() + 1, columns.max() + 1))
    matrix[rows, columns] = ratings["rating"] if values else 1
    return matrix
