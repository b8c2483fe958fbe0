"""Opening a saved model of any kind."""

from importlib import import_module
from typing import Any

from evenrank.data.files import PathLike
from evenrank.errors import InputError, ModelFileError
from evenrank.models.base import fitted_state
from evenrank.models.file import read_model

# Imported by name, so that opening a recommender does not pay for scikit-learn.
_CLASSES = {
    "recommender": ("slim", "BalancedSLIM"),
    "ranker": ("ranker", "FairRanker"),
    "regressor": ("ranker", "FairRegressor"),
    "reranker": ("reranker", "Reranker"),
    "live reranker": ("live", "LiveReranker"),
}


def load(path: PathLike) -> Any:
    """Open a model that `save` wrote: a BalancedSLIM, FairRanker, FairRegressor or Reranker.

    A live re-ranker's file gives one that carries on from its totals.

    >>> import polars as pl
    >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [0.2, 0.9, 0.6, 0.7]}
    >>> Reranker(k=1, min_impact=0.9).fit(pl.DataFrame(rows), group="sex").save("offsets.evenrank")
    >>> load("offsets.evenrank").satisfied_
    True
    """
    return load_kind(path, *_CLASSES)


def load_kind(path: PathLike, *kinds: str) -> Any:
    """Open a model that has to be of one of these kinds."""
    stored = read_model(path)
    if stored.kind not in _CLASSES:
        raise ModelFileError(f"{path} holds a {stored.kind!r}, which needs a newer evenrank")
    if stored.kind not in kinds:
        raise InputError(f"{path} holds a {stored.kind}, but this needs a {' or '.join(kinds)}")
    module, name = _CLASSES[stored.kind]
    model_class = getattr(import_module(f"evenrank.models.{module}"), name)
    try:
        return model_class._from_stored(stored)
    except ModelFileError:
        raise
    except InputError as error:
        stored.refuse(str(error))


def load_state(path: PathLike, kind: str) -> Any:
    """What a saved model has learnt, for a job that needs no estimator around it."""
    return fitted_state(load_kind(path, kind))
