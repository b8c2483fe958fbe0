"""Opens saved models."""

from typing import Any

from evenrank.data.files import PathLike
from evenrank.errors import InputError
from evenrank.models.base import fitted_state
from evenrank.storage.file import read_model
from evenrank.storage.migrations import KINDS


def load(path: PathLike) -> Any:
    """Open a model that `save` wrote, with this release or any earlier one.

    The file holds only data, so opening it runs no code.

    Args:
        path: The model file.

    Returns:
        A fitted BalancedSLIM, FairRanker, FairRegressor or Reranker. A live re-ranker's file gives
        a live re-ranker that carries on from its totals.

    Raises:
        ModelFileError: The file is damaged, is no model file, or is from a newer release.

    Example:
        >>> import polars as pl
        >>> from evenrank import Reranker, load
        >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [2, 9, 6, 7]}
        >>> model = Reranker(k=1, min_impact=0.9).fit(pl.DataFrame(rows), group="sex")
        >>> model.save("offsets.evenrank")
        >>> load("offsets.evenrank").satisfied_
        True
    """
    return load_kind(path, *KINDS)


def load_kind(path: PathLike, *kinds: str) -> Any:
    """Open a model, or raise InputError if it is of none of these `kinds`."""
    from evenrank.models.storage.kinds import restore_model

    stored = read_model(path)
    if stored.kind not in kinds:
        raise InputError(f"{path} holds a {stored.kind}, but this needs a {' or '.join(kinds)}")
    return restore_model(path, stored)


def load_state(path: PathLike, kind: str) -> Any:
    """The fitted state of a saved model, for a job that needs no estimator around it."""
    return fitted_state(load_kind(path, kind))
