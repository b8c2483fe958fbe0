"""The manners that every model shares, without the cost of importing scikit-learn."""

import inspect
from typing import Any, ClassVar, Generic, Self, TypeVar

from evenrank import errors
from evenrank.errors import InputError, listing

State = TypeVar("State")


class Estimator(Generic[State]):
    """Arguments are kept as given, and all that a fit learns is one `State` that has `checks`."""

    kind: ClassVar[str]
    _state: State | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as scikit-learn's `clone` expects them."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments, for the next `fit`."""
        valid = self.get_params()
        if wrong := sorted(params.keys() - valid.keys()):
            raise InputError(f"no parameter {listing(wrong)}; choose from {listing(valid, 20)}")
        vars(self).update(params)
        return self

    @property
    def checks_(self) -> list[dict[str, Any]]:
        """Each check of the target: a finding's fields, and the bound that it `required`."""
        state: Any = fitted_state(self)
        return [check.record() for check in state.checks]

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        given = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{k}={text}" for k, text in given.items() if text != repr(defaults[k].default)]
        return f"{type(self).__name__}({', '.join(changed)})"


def fitted_state(model: Estimator[State]) -> State:
    """What a model has learnt. The other layers reach it through here alone."""
    if model._state is None:
        name = type(model).__name__
        raise errors.NotFittedError(f"this {name} is not fitted yet; call fit first")
    return model._state


def one_of(**spellings: Any) -> Any:
    """The value of an argument that goes by two names."""
    given = [value for value in spellings.values() if value is not None]
    if len(given) > 1:
        raise InputError(f"give {' or '.join(spellings)}, but not both")
    return given[0] if given else None
