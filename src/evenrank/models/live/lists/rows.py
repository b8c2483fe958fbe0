"""A list's names and numbers as the arrays of `StreamRows`, and what is refused of those."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenrank.errors import WITHHELD, InputError, listing, option, public_error
from evenrank.kernels.live.offsets import StreamRows
from evenrank.models.live.names import CategorySets, Names

if TYPE_CHECKING:
    from evenrank.models.live.state import LiveState


class Coded(NamedTuple):
    """Names that `LiveState.encode` has turned into `codes`. Only that state accepts them."""

    coder: Names | CategorySets
    codes: np.ndarray

    def take(self, rows: np.ndarray) -> "Coded":
        """The codes of some rows."""
        return Coded(self.coder, self.codes.take(rows))


# A name for each row of a list.
RowNames = Sequence[object] | np.ndarray | Coded


def row_numbers(role: str, values: object, count: int | None = None) -> np.ndarray:
    """float64[count], from a caller's scores or capacities."""
    try:
        numbers = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise public_error(f"each {role} must be a number") from None
    if numbers.ndim != 1 or count not in (None, len(numbers)):
        raise public_error(f"give one {role} for each row")
    return numbers


def row_codes(
    coder: Names | CategorySets, role: str, values: RowNames | None, count: int
) -> np.ndarray:
    """int32[count], the code of each row's name."""
    if isinstance(values, Coded):
        if values.coder is coder and values.codes.shape == (count,):
            return values.codes
    else:
        values = values.tolist() if isinstance(values, np.ndarray) else values
        if isinstance(values, list) and len(values) == count:
            return coder.codes(values)
    raise public_error(f"give one {role} for each of the {count:,} rows")


def segment_codes(state: "LiveState", segment: object, count: int) -> np.ndarray:
    """int32[count], each row's segment, from one name or one for each row."""
    known = state.names["segment"]
    if isinstance(segment, Coded | list | np.ndarray):
        return row_codes(known, "segment", segment, count)
    return np.full(count, known.code(segment), np.int32)


def check_rows(state: "LiveState", rows: StreamRows) -> None:
    """Refuse what the kernel could not count."""
    if state.params.has_capacity and rows.items.min() < 0:
        raise public_error("a capacity is an item's, so every row needs an item id")
    if len(rows.capacities):
        stated = np.flatnonzero(~np.isnan(rows.capacities))
        values = rows.capacities[stated]
        if not (np.isfinite(values) & (values >= 0) & (values == np.floor(values))).all():
            raise public_error("a capacity is a whole number of at least 0")
    if len(rows.segments) and state.needs_whole_lists:
        is_torn = rows.segments[1:] != rows.segments[:-1]
        is_torn[rows.starts[1:-1] - 1] = False
        if is_torn.any():
            names = [*state.names["segment"].names, ""]
            both = listing(names[code] for code in rows.segments[is_torn.argmax() :][:2])
            rule = "for this target, all rows of a list must be in one segment"
            advice = f"{option('by')} can name a column of the queries or users"
            raise InputError(
                f"{rule}, but one list has {both}; {advice}",
                public=f"{rule}, but one list has {WITHHELD}, {WITHHELD}; {advice}",
            )
