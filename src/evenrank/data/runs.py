"""Rows and their owners: expanding run lengths, and finding values that go by owner."""

import numpy as np


def lay_out(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `counts[i]` consecutive rows of each owner i: each row's owner, and its place from 0.

    Counts of [2, 0, 1] give the owners [0, 0, 2] and the places [0, 1, 0].
    """
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def places_in_runs(keys: np.ndarray) -> np.ndarray:
    """For sorted keys, each one's place from 0 among those that equal it."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def is_constant_within(values: np.ndarray, owners: np.ndarray) -> bool:
    """Whether the rows of each owner all have one value. `owners` is int[rows], from 0."""
    of_owner = np.empty(owners.max(initial=-1) + 1, values.dtype)
    of_owner[owners] = values
    return bool((of_owner[owners] == values).all())
