"""Dictionary encoding for a stream: dense codes for names, where a new one may come at any time."""

import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from evenrank.data.categories import SEPARATOR
from evenrank.data.groups import CROSSED, UNKNOWN
from evenrank.data.ids import NO_BREAK_SPACES
from evenrank.data.names import flags_as_in, name_key, one_as_text
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import public_error
from evenrank.limits import MAX_CATEGORIES, check_limit

_SPACES = str.maketrans(dict.fromkeys(NO_BREAK_SPACES, " "))
_SPARE_SPELLINGS = 10_000


def grown(array: np.ndarray, size: int, fill: float) -> np.ndarray:
    """`array` padded with `fill` to at least `size`. It doubles, so growth is amortised."""
    if size <= len(array):
        return array
    # With some to spare, or the first new name after a whole catalogue would have it all copied.
    # An empty array gets none, as it is to match others that were loaded at just this size.
    size += size // 64 if len(array) else 0
    larger = np.zeros(max(size, 2 * len(array)), array.dtype)  # Zeros take no memory until written.
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger


def id_key(text: str) -> str:
    """The form in which ids are compared. Case counts, but look-alike Unicode spellings merge."""
    if not text.strip():
        return ""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_SPACES)


def name_as_text(value: object, what: str) -> str:
    """A value as a name, which is "" if it is missing.

    A tuple is a crossed group, and is missing if any part is. `what` names the axis in an error.
    """
    if isinstance(value, tuple | list):
        parts = [name_as_text(part, what).strip() for part in value]
        return CROSSED.join(parts) if all(parts) else ""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if not isinstance(value, str | int | float | np.number):
        raise public_error(f"{what} are named by text or numbers, not by a {type(value).__name__}")
    text = one_as_text(value)
    if not text.isascii() and any("\ud800" <= char <= "\udfff" for char in text):
        raise public_error(f"a name among the {what} is not valid Unicode")
    return text


class _Coder:
    """Base class of the encoders. It caches each raw value's code, for one look-up a value.

    Attributes:
        has_met_unknown: Whether any value has been given the code UNKNOWN.
    """

    def __init__(self) -> None:
        self._seen: dict[object, int] = {}
        self.has_met_unknown = False

    def __len__(self) -> int:
        raise NotImplementedError

    def _find(self, value: object) -> int:
        """The code of a value that is not in the cache. A new name gets the next code."""
        raise NotImplementedError

    def code(self, value: object) -> int:
        """The code of one value, or UNKNOWN."""
        value = tuple(value) if isinstance(value, list) else value
        try:
            return self._seen[value]
        except KeyError:
            code = self._find(value)
        except TypeError:
            return self._find(value)
        # Endless spellings of the same few names must not fill the memory.
        if len(self._seen) > 2 * len(self) + _SPARE_SPELLINGS:
            self._seen.clear()
        self._seen[value] = code
        self.has_met_unknown |= code == UNKNOWN
        return code

    def codes(self, values: Sequence[object]) -> np.ndarray:
        """int32[values], the code of each."""
        try:
            return np.fromiter(map(self._seen.__getitem__, values), np.int32, len(values))
        except (KeyError, TypeError):
            return np.fromiter(map(self.code, values), np.int32, len(values))


class Names(_Coder):
    """Codes for the names along one axis, such as groups or items, in order of first appearance.

    Args:
        what: The plural noun for these names, in errors.
        limit: The most names that are accepted.
        key: Normalises a name. Spellings with the same key share a code.
        unknown: For groups, the values that get the code UNKNOWN, as a blank does.
        is_crossed: Whether each name has several parts. It is unknown if any of them is.

    Attributes:
        names: Each code's name, as it was first spelled.
        keys: Each code's normalised name.
        is_closed: If set, a new name is UNKNOWN, and gets no code.
        respells: Whether a new `true` is a known `1` or `yes`, as `flags_as_in` has it.
    """

    def __init__(
        self,
        what: str,
        limit: int,
        key: Callable[[str], str] = name_key,
        unknown: UnknownValues | None = None,
        is_crossed: bool = False,
    ) -> None:
        super().__init__()
        self._unknown, self._is_crossed = unknown, is_crossed
        self.what, self.limit, self.key = what, limit, key
        self.names: list[str] = []
        self.keys: list[str] = []
        self.is_closed = False  # Any other name is then unknown.
        self.respells = key is name_key
        self._codes: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.names)

    def known(self) -> Sequence[str]:
        """The names so far. Later ones are not added to these."""
        return list(self.names)

    def is_unknown(self, name: str) -> bool:
        """Whether a name, or a part of it, is one of the values that name no group."""
        parts = [name, *name.split(CROSSED)] if self._is_crossed else [name]
        return self._unknown is not None and any(part in self._unknown for part in parts)

    def _find(self, value: object) -> int:
        text = name_as_text(value, self.what)
        key = self.key(text)
        if self.is_unknown(text):
            return UNKNOWN
        if self.respells and key not in self._codes:
            key = flags_as_in(key, self.keys)
        if key in self._codes or not key or self.is_closed:
            return self._codes.get(key, UNKNOWN)
        check_limit(self.what, len(self) + 1, self.limit)
        self._codes[key] = len(self)
        if key != self.key(text):  # A new crossing, of which a part was respelt.
            text = flags_as_in(text, self.names)
        self.names.append(text if self.key is id_key else text.strip())
        self.keys.append(key)
        return len(self) - 1

    def truncate(self, count: int) -> None:
        """Forget all but the first `count` names, to undo a call that failed."""
        if count < len(self):
            for key in self.keys[count:]:
                del self._codes[key]
            del self.names[count:], self.keys[count:]
            self._seen.clear()

    def precedence(self) -> np.ndarray:
        """float64[names], highest for the name that sorts first.

        The kernel breaks ties by it, so that lists do not depend on the order in which names
        arrived.
        """
        order = sorted(range(len(self)), key=self.keys.__getitem__)
        return -np.argsort(order).astype(np.float64)


class CategorySets(_Coder):
    """A code for each distinct set of categories, from a cell such as `Drama|War` or a tuple.

    Args:
        only: The only categories that count, or None for all.

    Attributes:
        categories: The codes of the single categories.
        starts, members: The sets in CSR form. Set i has the categories
            `members[starts[i]:starts[i + 1]]`, in the order of their names.
    """

    def __init__(self, only: Sequence[str] | None) -> None:
        super().__init__()
        self.categories = Names("categories", MAX_CATEGORIES)
        self.categories.codes(only or ())
        self.categories.is_closed = only is not None
        self.starts, self.members = np.zeros(1, np.int64), np.zeros(0, np.int64)
        self._codes: dict[tuple[int, ...], int] = {}

    def __len__(self) -> int:
        return len(self._codes)

    def _find(self, value: object) -> int:
        cells, known = value if isinstance(value, tuple) else [value], self.categories
        texts = (name_as_text(cell, known.what) for cell in cells)
        names = SEPARATOR.join(texts).split(SEPARATOR)
        kind = tuple(sorted({*map(known.code, names)} - {UNKNOWN}, key=known.keys.__getitem__))
        if kind not in self._codes:
            code, first = len(self), self.starts[len(self)]
            self.starts = grown(self.starts, code + 2, 0)
            self.members = grown(self.members, first + len(kind), 0)
            self.members[first : first + len(kind)] = kind
            self.starts[code + 1], self._codes[kind] = first + len(kind), code
        return self._codes[kind]

    def truncate(self, count: int) -> None:
        """Forget all but the first `count` sets, to undo a call that failed."""
        while count < len(self):
            self._codes.popitem()
            self._seen.clear()
