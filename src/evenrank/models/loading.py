"""Opening a saved model of any kind."""

from importlib import import_module
from typing import Any

from evenrank.data.files import PathLike
from evenrank.errors import InputError, ModelFileError
from evenrank.models.file import read_model

# Imported by name, so that opening a recommender does not pay for scikit-learn.
_CLASSES = {
    "recommender": ("slim", "BalancedSLIM"),
    "ranker": ("ranker", "FairRanker"),
    "regressor": ("ranker", "FairRegressor"),
    "reranker": ("reranker", "Reranker"),
}


def load(path: PathLike) -> Any:
    """Open a model that `save` wrote: a BalancedSLIM, FairRanker, FairRegressor or Reranker."""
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
