"""Base classes of the models.

`Estimator` follows scikit-learn's conventions without importing it, as that import is slow.
"""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar

from evenrank import errors
from evenrank.data.files import PathLike
from evenrank.errors import InputError, listing
from evenrank.fairness.checks import Check

if TYPE_CHECKING:
    from sklearn.utils import Tags


class FittedState(Protocol):
    """What every model's state has."""

    @property
    def checks(self) -> Sequence[Check]: ...


State = TypeVar("State", bound=FittedState, covariant=True)


class Model(Generic[State]):
    """A model that keeps all that it has learnt in one state object, which `save` writes.

    A subclass names its `kind`, which has a record in `models.storage`. For `load`, it also has a
    class method `_from_state(state)`, which builds the model around a restored state.
    """

    kind: ClassVar[str]
    _state: State | None = None

    @property
    def checks_(self) -> list[dict[str, Any]]:
        """The checks of the model's target, as plain data.

        Returns:
            A dict for each check. It has the fields of an audit's finding, such as `metric`,
            `group`, `value` and `verdict`, and the end of its bound that was `required`.

        Example:
            >>> import polars as pl
            >>> from evenrank import Reranker
            >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [2, 9, 6, 7]}
            >>> model = Reranker(k=1, min_impact=0.9).fit(pl.DataFrame(rows), group="sex")
            >>> [(check["metric"], check["verdict"]) for check in model.checks_]
            [('impact_ratio', 'pass')]
        """
        return [check.record() for check in fitted_state(self).checks]

    def save(self, path: PathLike) -> None:
        """Write the model to a file, which `evenrank.load` opens in this and every later release.

        The file has the target, the checks, and the settings as they were at the fit. What else
        it holds depends on the model:

        - A recommender's holds each user's history and group, and so is personal data.
        - A ranker's holds the names of its features, and their text values of 20 rows or more.
        - A re-ranker's holds its offsets, and no list's id and no score.
        - A live re-ranker's holds its running totals, and not its side tables.

        A new file that holds ids of users, items or providers is readable by its owner alone.

        Args:
            path: The file to write. An earlier file is replaced only once the new one is complete.

        Returns:
            None.

        Example:
            >>> import polars as pl
            >>> from evenrank import Reranker, load
            >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [2, 9, 6, 7]}
            >>> model = Reranker(k=1, min_impact=0.9).fit(pl.DataFrame(rows), group="sex")
            >>> model.save("offsets.evenrank")
            >>> load("offsets.evenrank").checks_ == model.checks_
            True
        """
        from evenrank.models.storage.kinds import write_model

        write_model(path, self.kind, fitted_state(self))


class Estimator(Model[State]):
    """A model that is fitted. It keeps each constructor argument as given, under the same name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as scikit-learn's `clone` expects them.

        Args:
            deep: Ignored, as no argument is itself an estimator.

        Returns:
            Each argument's value, by name.

        Example:
            >>> from evenrank import BalancedSLIM
            >>> BalancedSLIM(l2=10).get_params()["l2"]
            10
        """
        return {name: getattr(self, name) for name in self._parameter_defaults()}

    def set_params(self, **params: object) -> Self:
        """Change some of the constructor's arguments, for the next `fit`.

        Args:
            **params: The new values, by name. An unknown name is an InputError.

        Returns:
            The estimator itself.

        Example:
            >>> from evenrank import BalancedSLIM
            >>> BalancedSLIM().set_params(l2=10)
            BalancedSLIM(l2=10)
        """
        valid = self.get_params()
        if wrong := sorted(params.keys() - valid.keys()):
            raise InputError(f"no parameter {listing(wrong)}; choose from {listing(valid, 20)}")
        vars(self).update(params)
        return self

    @classmethod
    def _parameter_defaults(cls) -> dict[str, object]:
        """The default of each parameter. A constructor that takes `**keywords` extends this."""
        parameters = inspect.signature(cls).parameters.values()
        return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        defaults = self._parameter_defaults()
        # Compared as text, since an argument may be an array.
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults.get(name))
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


def fitted_state(model: Model[State]) -> State:
    """A model's state, for the other layers. Raises NotFittedError if it has none yet."""
    if model._state is None:
        name = type(model).__name__
        raise errors.NotFittedError(f"this {name} is not fitted yet; call fit first")
    return model._state
