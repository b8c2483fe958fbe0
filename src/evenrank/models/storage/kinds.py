"""Saves and restores a model of any kind, through that kind's record."""

from importlib import import_module
from typing import NamedTuple

from evenrank.data.files import PathLike
from evenrank.errors import InputError
from evenrank.models.base import FittedState, Model
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.models.storage.schema import ModelRecord
from evenrank.storage.file import ModelFile, damaged, save_model


class _Classes(NamedTuple):
    """A kind's model class in `evenrank.models.<module>`, and its record in this package."""

    model_module: str
    model: str
    record_module: str
    record: str


# They are imported by name, so that opening a recommender does not import scikit-learn.
_CLASSES = {
    "recommender": _Classes("slim", "BalancedSLIM", "recommender", "RecommenderRecord"),
    "ranker": _Classes("ranker", "FairRanker", "ranker", "RankerRecord"),
    "regressor": _Classes("ranker", "FairRegressor", "ranker", "RankerRecord"),
    "reranker": _Classes("reranker", "Reranker", "reranker", "RerankerRecord"),
    "live reranker": _Classes("live", "LiveReranker", "live", "LiveRecord"),
}


def write_model(path: PathLike, kind: str, state: FittedState) -> None:
    """Write the fitted `state` of a model of this kind."""
    arrays = ArrayWriter()
    record = _record_class(kind).of(state, arrays)
    save_model(path, kind, record.model_dump(), arrays.tensors, private=arrays.has_ids)


def restore_model(path: PathLike, stored: ModelFile) -> Model[FittedState]:
    """Build the model that a file holds. Raises ModelFileError, naming `path`, if it cannot."""
    classes = _CLASSES[stored.kind]
    model_class = getattr(import_module(f"evenrank.models.{classes.model_module}"), classes.model)
    try:
        record = _record_class(stored.kind).parse(stored.fields)
        return model_class._from_state(record.restore(ArrayReader(stored.arrays)))
    except InputError as error:
        raise damaged(path, error) from None
    except OverflowError:  # JSON's integers have no limit.
        raise damaged(path, "one of its numbers is too large") from None


def _record_class(kind: str) -> type[ModelRecord]:
    classes = _CLASSES[kind]
    return getattr(import_module(f"{__package__}.{classes.record_module}"), classes.record)
