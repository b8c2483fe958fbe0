"""Expanding run lengths into rows."""

import numpy as np


def lay_out(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `counts[i]` consecutive rows of each owner i: each row's owner, and its place from 0.

    Counts of [2, 0, 1] give the owners [0, 0, 2] and the places [0, 1, 0].
    """
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
