"""Copies of the parts of a live state, which are mostly arrays and sets."""

import copy
from typing import Self


class Copyable:
    """`copy.copy` gives one that shares no attribute with it, nor any value of a dict."""

    def __copy__(self) -> Self:
        twin = self.glimpse()
        vars(twin).update({name: _copied(value) for name, value in vars(self).items()})
        return twin

    def glimpse(self) -> Self:
        """A copy that shares the arrays."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


def _copied(value: object) -> object:
    if isinstance(value, dict):
        return {key: copy.copy(entry) for key, entry in value.items()}
    return copy.copy(value)
