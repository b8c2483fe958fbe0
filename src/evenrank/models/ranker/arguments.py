"""The arguments of `fit` and `score` that go with the rows of X.

Each is either values in the order of X's rows, or the name of one of X's columns. This module
replaces names by their columns, and catches pandas indexes that are not aligned.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, Union

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import ArrayLike

from evenrank.data.columns import lookup_column, named_column, with_fields
from evenrank.data.entity_reader import column_names as names_among
from evenrank.data.frames import Frame, TableLike, is_frame, to_polars, to_series
from evenrank.data.readers.sources import is_path
from evenrank.data.roles import ESTIMATE, NO_PROPENSITY, ROLE_BY_NAME, Roles, as_propensity
from evenrank.errors import InputError, listing, note

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import sparray, spmatrix

FeaturesLike: TypeAlias = Union[TableLike, ArrayLike, "sparray", "spmatrix"]
# A value for each row, or a column's name.
ColumnLike: TypeAlias = ArrayLike | pl.Series | str
# As `ColumnLike`, or several such columns.
ColumnsLike: TypeAlias = ColumnLike | Frame | Sequence[str] | Mapping[str, ColumnLike]
# The roles whose values' own names, as of a Series, are recorded in the fitted model's target.
_RECORDED_ROLES = ("query", "group", "user_group", "attribute")


@dataclass(frozen=True, kw_only=True)
class RowArguments:
    """As `FairRanker.fit` takes them, unchecked. None is an argument that was not given."""

    y: object = None
    query: object = None
    attribute: object = None
    user_group: object = None
    group: object = None
    item: object = None
    position: object = None
    propensity: object = None  # may also be by position, or "estimate"
    impression: object = None
    user: object = None
    watch: object = None

    def by_row(self) -> dict[str, object]:
        """Those that were given, without a propensity that is plainly not one for each row."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        if not (names_a_column(self.propensity) or hasattr(self.propensity, "name")):
            given.pop("propensity", None)
        return given

    def are_all_names(self, X: object) -> bool:
        """Whether none holds values, so that X is a whole table that has every role's column."""
        if is_frame(X) and length_of(self.propensity) == length_of(X):
            return False
        return all(column_names(X, value) for value in self.by_row().values())

    def roles(self, X: object) -> Roles:
        """The columns that they name, and the names that protected values and queries carry."""
        named: dict[str, object] = {}
        by_row = self.by_row()
        for argument, value in by_row.items():
            role = role_of_argument(argument)
            names = column_names(X, value)
            if not names and role in _RECORDED_ROLES:
                names = _carried_names(value)
            if len(names) == 1:
                named[role] = names[0]
            elif names and (ROLE_BY_NAME[role].several or isinstance(value, list | tuple)):
                named[role] = names
        propensity = self.propensity
        is_by_position = isinstance(propensity, str) or length_of(propensity) != length_of(X)
        if is_by_position and "propensity" not in by_row:
            named["propensity"] = propensity
        return Roles().overridden(named)

    @property
    def label_name(self) -> str | None:
        """The name that `y` carries, if it is values with a name, such as a Series."""
        return next(iter(_carried_names(self.y)), None)

    def given_roles(self) -> list[str]:
        """The roles of those that were given."""
        return [role_of_argument(name) for name, value in vars(self).items() if value is not None]

    def filled_from(self, roles: Roles, X: object) -> "RowArguments":
        """With the column that `roles` names in place of each argument that was not given.

        A column that no verdict depends on is taken only if X has it.
        """
        stated, filled = roles.stated(), dict[str, object]()
        has_queries = self.query is not None or roles.query is not None
        optional = {"item", "watch", "user"} if has_queries else {"item", "watch"}
        for argument, value in vars(self).items():
            role = role_of_argument(argument)
            if value is not None or role not in stated:
                continue
            wanted = stated[role]
            names = wanted if isinstance(wanted, list) else [wanted]
            is_column = ROLE_BY_NAME[role].names_column or names_a_column(wanted)
            lacking = [name for name in names if is_column and not has_column(X, str(name))]
            if not lacking:
                filled[argument] = wanted
            elif role not in optional:
                raise InputError(
                    f"the target names the column {lacking[0]!r} for the {role}, but no frame with "
                    f"that column was given; pass its values as {argument}="
                )
        return replace(self, **filled)


def role_of_argument(name: str) -> str:
    """The name of an argument's role. Only scikit-learn's y differs."""
    return "label" if name == "y" else name


def length_of(value: object) -> int | None:
    """The number of rows of a frame, an array or a list. None for text or a single value."""
    if shape := getattr(value, "shape", None):
        return int(shape[0])
    return len(value) if isinstance(value, Sequence) and not isinstance(value, str) else None


def names_a_column(propensity: object) -> bool:
    """Whether `propensity=` is a column's name, and not a keyword or numbers with commas."""
    return (
        isinstance(propensity, str)
        and isinstance(parsed := as_propensity(propensity), str)
        and parsed not in (ESTIMATE, NO_PROPENSITY)
    )


def column_names(X: object, given: object) -> list[str]:
    """The columns of X that an argument names. Empty if it holds values."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list | tuple):
        return []
    if is_frame(X):
        return names_among(given, _frame_columns(X), length_of(X) or 0)
    return list(given) if is_path(X) and all(isinstance(name, str) for name in given) else []


def has_column(X: object, name: str) -> bool:
    """Whether X is a frame with this column, however it is capitalised, or with this field."""
    if lookup_column(pl.DataFrame(schema=_frame_columns(X)), name):
        return True
    if "." not in name or not is_frame(X):
        return False
    return lookup_column(with_fields(to_polars(X), [name]), name) is not None


def _frame_columns(X: object) -> list[str]:
    return [str(name) for name in getattr(X, "columns", ())] if is_frame(X) else []


def _carried_names(values: object) -> list[str]:
    """The names of a Series, of a frame's columns or of a dict's."""
    if isinstance(values, Mapping):
        return [str(name) for name in values]
    name = getattr(values, "name", None)
    return _frame_columns(values) or ([name] if name and isinstance(name, str) else [])


def take_named_columns(X: object, arguments: RowArguments) -> tuple[object, RowArguments]:
    """X without the columns that arguments name, and the arguments with those columns' values."""
    by_row = arguments.by_row()
    named = {name: names for name, value in by_row.items() if (names := column_names(X, value))}
    check_aligned({"X": X} | by_row)
    if not named:
        return X, arguments
    if not is_frame(X):
        raise InputError(f"{next(iter(named))} names a column, so X must be a frame")
    frame, taken, values = to_polars(X), set[str](), dict[str, object]()
    for argument, names in named.items():
        frame = with_fields(frame, names)
        columns = [frame[named_column(frame, name)] for name in names]
        values[argument] = columns[0] if len(columns) == 1 else pl.DataFrame(columns)
        taken |= {column.name for column in columns}
    return keep_columns(X, lambda name: name not in taken), replace(arguments, **values)


def keep_columns(frame: Frame, is_kept: Callable[[str], bool]) -> Frame:
    """Some columns of a frame, in a frame of the same library, so that categoricals stay so."""
    if isinstance(frame, pl.DataFrame):
        return pl.DataFrame([column for column in frame if is_kept(column.name)])
    return frame.loc[:, [is_kept(str(name)) for name in frame.columns]]


class RowCount(NamedTuple):
    """The number of rows that every argument must have, and the argument that sets it."""

    n_rows: int
    source: str = "X"

    def check(self, argument: str, found: int) -> None:
        """Raise an InputError unless an argument's length is the number of rows."""
        if found != self.n_rows:
            raise InputError(
                f"{self.source} has {self.n_rows:,} rows but {argument} has {found:,}; give one "
                "for each row"
            )

    def column(self, values: object, argument: str) -> pl.Series:
        """An argument as a Series [row], under its own name if it has one."""
        if hasattr(values, "__array__") and not hasattr(values, "shape"):
            values = np.asarray(values)
        if getattr(values, "shape", ())[1:] == (1,):
            values = np.asarray(values)[:, 0]
        column = to_series(values, str(getattr(values, "name", None) or argument))
        self.check(argument, len(column))
        return column


def check_aligned(given: Mapping[str, object]) -> None:
    """Refuse arguments, given by name, whose pandas indexes differ.

    Rows are paired by position. An index that differs may have been reset after a sort, and
    nothing in it tells. Only X may differ, since a transformer numbers its rows anew.
    """
    indexes = _pandas_indexes(given)
    of_x = indexes.pop("X", None)
    if not indexes:
        return
    (first, reference), *others = indexes.items()
    for name, index in others:
        if len(index) == len(reference) and not index.equals(reference):
            if of_x is None:
                raise _misaligned(name, index, first, reference)
            odd = (first, reference) if index.equals(of_x) else (name, index)
            raise _misaligned(*odd, "X", of_x)
    if of_x is None or len(of_x) != len(reference) or of_x.equals(reference):
        return
    arguments = {name.partition("[")[0] for name in indexes}
    is_renumbered = np.array_equal(of_x, np.arange(len(of_x)))
    are_backed = "y" in arguments or len(arguments) > 1
    if reference.isin(of_x).all():
        is_accepted = is_renumbered and are_backed
    else:
        is_accepted = is_renumbered or "y" in arguments
    # A label that is a column of X shares its index, so X is not alone.
    if not is_accepted or isinstance(given.get("y"), str):
        raise _misaligned(first, reference, "X", of_x)
    note(f"the pandas index of {listing(indexes)} is not X's; rows are paired in order")


def row_index(given: Mapping[str, object]) -> "tuple[str, pd.Index] | None":
    """The name and the pandas index of the first of these aligned arguments that has one."""
    return next(iter(_pandas_indexes(given).items()), None)


def check_scores_aligned(scores: object, rows: "tuple[str, pd.Index] | None") -> None:
    """Refuse scores whose pandas index is not the `row_index`, unless it just numbers them anew."""
    found = row_index({"scores": scores})
    if found is None or rows is None or found[1].equals(rows[1]):
        return
    if not np.array_equal(found[1], np.arange(len(found[1]))):
        raise _misaligned(*found, *rows)
    note(f"the pandas index of scores is not that of {rows[0]}; rows are paired in order")


def _misaligned(name: str, index: "pd.Index", other: str, reference: "pd.Index") -> InputError:
    if index.isin(reference).all():
        return InputError(
            f"the pandas index of {name} has the rows of {other} in another order. If their rows "
            f"already match, pass {name}.to_numpy(); else align them: {name}.loc[{other}.index]"
        )
    return InputError(
        f"the pandas index of {name} is not that of {other}, so their rows may not match. If they "
        f"do, pass {name}.to_numpy(); else take both from the same rows of one frame"
    )


def _pandas_indexes(given: Mapping[str, object]) -> dict[str, "pd.Index"]:
    """The index of each pandas argument, and of each pandas column in a dict, by its spelling."""
    parts: dict[str, object] = {}
    for argument, value in given.items():
        if isinstance(value, Mapping):
            parts |= {f"{argument}[{name!r}]": column for name, column in value.items()}
        else:
            parts[argument] = value
    return {
        name: part.index
        for name, part in parts.items()
        if is_pandas_series(part) or is_pandas_dataframe(part)
    }
