"""`Groups`: protected groups as integer codes, and how users' columns become them.

Spellings that differ only in case, spacing or a stray full stop are one group. Several columns are
crossed into groups such as `F & 40+`. A row with no group is UNKNOWN: it stays in the data and is
in no group.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, compress

import numpy as np
import polars as pl

from evenrank.data.columns import lookup_column
from evenrank.data.frames import is_column, is_frame, to_polars, to_series
from evenrank.data.ids import distinct_text
from evenrank.data.names import CROSSED, flags_as_in, name_key, one_as_text, text_key
from evenrank.data.sql.hints import bands_option
from evenrank.data.unknown_values import EXCEPT, UnknownValues, is_plain_non_answer
from evenrank.errors import WITHHELD, InputError, listing, note, option
from evenrank.limits import MAX_GROUPS, check_limit

UNKNOWN = -1
_FRACTION = re.compile(r"0?[.,]\d*[1-9]\d*|\d(\.\d+)?e-\d+|\d{1,2}([.,]\d+)? ?%")
_CERTAIN = re.compile(r"[01]([.,]0*)?|100 ?%|")
_OF_PROBABILITIES = (
    "the values look like probabilities, and each would count as a group; give each row its "
    "likeliest group, and leave the doubtful ones empty"
)


@dataclass(frozen=True)
class Groups:
    """The group of each row. Also used for segments, and with a row for each user or item.

    Attributes:
        codes: int32[row], a position in `names`, or UNKNOWN.
        names: The groups. Some may have no rows.
        attribute: The column that they come from, or the crossed columns joined by ` & `.
        parts: For crossed groups, the groups of each column alone, if those were asked for.
        absent: Groups that some table named and that are not in `names`, such as those whose users
            have no interactions.
        unknown: The entries of `unknown=` that have been applied.
        non_answers: The other values that were found, and taken for no group by default.
        aside: (segment, name) for each group that is too small to take part in a ratio in that
            segment. The segment None is all the rows.
        dropped: bool[row], where a group was set aside by making its rows UNKNOWN.
    """

    codes: np.ndarray
    names: tuple[str, ...]
    attribute: str = "group"
    parts: tuple["Groups", ...] = ()
    absent: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    non_answers: tuple[str, ...] = ()
    aside: tuple[tuple[str | None, str], ...] = ()
    dropped: np.ndarray | None = None

    @property
    def attributes(self) -> tuple["Groups", ...]:
        """The groups of each column alone, and then the crossed groups."""
        return (*self.parts, self)

    @property
    def sizes(self) -> np.ndarray:
        """[group], its number of rows."""
        return self.totals()[1:]

    @property
    def is_blank(self) -> np.ndarray:
        """bool[row], whether its group is unknown, and not just set aside."""
        is_unknown = self.codes == UNKNOWN
        return is_unknown if self.dropped is None else is_unknown & ~self.dropped

    @property
    def empty(self) -> list[str]:
        """The names that no row has."""
        return list(compress(self.names, self.sizes == 0))

    def totals(self, amounts: np.ndarray | None = None) -> np.ndarray:
        """[1 + group], the number of rows or the sum of their `amounts`. Entry 0 is UNKNOWN's."""
        return np.bincount(self.codes + 1, amounts, len(self.names) + 1)

    def index(self, name: object) -> int:
        """The code of a group that the user named, in any letter case."""
        code = match_names([one_as_text(name)], self.names)[0]
        if code == UNKNOWN:
            known, advice = f"the groups are {listing(self.names)}", ""
            if is_plain_non_answer(name):
                advice = f". To keep it as one, give {option('unknown', f'{EXCEPT}{name}')}"
            raise InputError(
                f"there is no group {name!r}; {known}{advice}",
                public=f"there is no group {WITHHELD}; /model lists the large ones",
            )
        return int(code)

    def index_or_unknown(self, name: object) -> int:
        """As `index`, but None and the values that name no group give UNKNOWN and no error."""
        if name is None:
            return UNKNOWN
        unknown = UnknownValues(self.unknown)
        is_unknown = any(value in unknown for value in self._values(one_as_text(name)))
        return UNKNOWN if is_unknown else self.index(flags_as_in(one_as_text(name), self.names))

    def spelt_as(self, fitted: Sequence[str]) -> "Groups":
        """The same groups, with yes and no written as in a model's `fitted` names."""
        spelt = [flags_as_in(name, fitted) for name in self.names]
        names = tuple(dict.fromkeys(spelt))
        if names == self.names:
            return self
        return replace(self, codes=translate(self.codes, match_names(spelt, names)), names=names)

    def _values(self, name: str) -> list[str]:
        """A name, and each of its parts if it is crossed."""
        return [name, *name.split(CROSSED)] if CROSSED in self.attribute else [name]

    def without(self, unknown: Sequence[str]) -> "Groups":
        """For groups that are already coded: a copy without those that `unknown=` rules out."""
        entries = tuple(dict.fromkeys([*self.unknown, *unknown]))
        values = UnknownValues(entries)
        found = {
            name: [value for value in self._values(name) if value in values]
            for name in (*self.names, *self.absent)
        }
        if entries == self.unknown and not any(found.values()):
            return self
        return replace(
            self.recode([name for name in self.names if not found[name]]),
            absent=tuple(name for name in self.absent if not found[name]),
            unknown=entries,
            non_answers=tuple(dict.fromkeys(filter(values.by_default, chain(*found.values())))),
        )

    def are_aside(self, segment: str | None) -> np.ndarray:
        """bool[group], whether it takes no part in a ratio in this segment."""
        aside = {name for scope, name in self.aside if scope == segment}
        return np.array([name in aside for name in self.names], bool)

    def take(self, rows: np.ndarray) -> "Groups":
        """The groups of these rows; row -1 is unknown."""
        rows = np.asarray(rows)
        is_plain = rows.dtype == bool or rows.min(initial=0) >= 0
        codes = self.codes[rows] if is_plain else translate(rows, self.codes)
        parts = tuple(part.take(rows) for part in self.parts)
        dropped = None if self.dropped is None else self.dropped[rows]
        return replace(self, codes=codes, parts=parts, dropped=dropped)

    def including(self, names: Sequence[str]) -> "Groups":
        """A copy with those of `names` that it lacks appended, as groups with no rows."""
        new = compress(names, match_names(names, self.names) == UNKNOWN)
        return replace(self, names=(*self.names, *{name_key(name): name for name in new}.values()))

    def with_absent(self, named: Sequence[str]) -> "Groups":
        """A copy whose `absent` has those of `named` that are not among its names."""
        return replace(self, absent=self.including(named).names[len(self.names) :])

    def with_all_named(self) -> "Groups":
        """A copy with the absent groups as groups with no rows, so no check leaves them out."""
        return replace(self.including(self.absent), absent=())

    def without_empty(self) -> "Groups":
        """A copy without the groups that have no rows, renumbered."""
        used = self.sizes > 0
        names = tuple(name for name, keep in zip(self.names, used, strict=True) if keep)
        return replace(self, codes=translate(self.codes, np.cumsum(used) - 1), names=names)

    def check_enough(self, min_groups: int, where: str) -> None:
        """Refuse fewer than `min_groups` groups. `where` names their source in the message."""
        if len(self.names) < min_groups:
            found = f"only the group {listing(self.names)}" if self.names else "no group"
            raise InputError(f"found {found} in {where}; fairness needs two groups to compare")

    def recode(self, names: Sequence[str]) -> "Groups":
        """The same rows under another list of names. A group not on that list becomes unknown."""
        if tuple(names) == self.names:
            return self
        codes = translate(self.codes, match_names(self.names, names))
        return replace(self, codes=codes, names=tuple(names))


def translate(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`table[codes]` as int32, keeping UNKNOWN."""
    return np.append(table, UNKNOWN).astype(np.int32)[codes]


def match_names(wanted: Sequence[object], names: Sequence[str]) -> np.ndarray:
    """The position of each wanted name in `names`, whatever its spelling, or UNKNOWN.

    A saved model's `names` may have both `woman` and `woman.`, so the closer spelling comes first.
    """
    positions = {name_key(name): at for at, name in enumerate(names)}
    positions |= {text_key(name): at for at, name in enumerate(names)}
    found = (
        positions[key] if key in positions else positions.get(name_key(key), UNKNOWN)
        for key in map(text_key, wanted)
    )
    return np.fromiter(found, np.int32, len(wanted))


def merge_spellings(uses: Mapping[str, int], column: str) -> tuple[str, ...]:
    """The distinct names, sorted, each in its commonest spelling, with a warning of any merge.

    `uses` has the number of rows of each spelling in the column. A blank is no name. Whole numbers
    sort by value, before all other names.
    """
    spellings = defaultdict(list)
    for spelling in sorted(uses, key=lambda text: (-uses[text], text)):
        spellings[name_key(spelling)].append(spelling)
    spellings.pop("", None)
    merged = [listing(same) for same in spellings.values() if len(same) > 1]
    if merged:
        more = f"; and {len(merged) - 5:,} more" if merged[5:] else ""
        note(f"in column {column!r}, these count as one: {'; '.join(merged[:5])}{more}")
    keys = sorted(spellings, key=lambda key: (len(key) if key.isdecimal() else np.inf, key))
    return tuple(spellings[key][0].strip() for key in keys)


def encode_groups(
    values: object,
    *,
    min_groups: int = 2,
    with_parts: bool = False,
    unknown: Sequence[str] | None = None,
) -> Groups:
    """Code a column of groups, or cross the columns of a frame, dict, 2-D array or tuples.

    The keywords are those of `cross_columns`. `Groups` are returned as they are.
    """
    if isinstance(values, Groups):
        return values
    columns = group_columns(values)
    return cross_columns(columns, min_groups=min_groups, with_parts=with_parts, unknown=unknown)


def cross_columns(
    columns: Sequence[pl.Series],
    *,
    min_groups: int = 2,
    with_parts: bool = False,
    unknown: Sequence[str] | None = None,
) -> Groups:
    """Code each column as groups, and cross them. A row is unknown if any of its cells is.

    Args:
        columns: One or more columns of equal length.
        min_groups: Fewer groups than this are refused.
        with_parts: Whether to keep each column's groups too, as `Groups.parts`.
        unknown: The entries of `unknown=`. They and plain non-answers count as an empty cell.
            With None every value is a name, as it is for segments.
    """
    parts = tuple(_encode_column(column, unknown) for column in columns)
    groups = reduce(_cross, parts)
    if with_parts and len(parts) > 1:
        groups = replace(groups, parts=parts)
    groups.check_enough(min_groups, f"column {listing(column.name for column in columns)}")
    return groups


def group_columns(values: object) -> list[pl.Series]:
    """The columns of whatever `encode_groups` takes."""
    if is_frame(values):
        columns = to_polars(values).get_columns()
    elif isinstance(values, Mapping):
        columns = _dict_columns(values)
    elif getattr(values, "ndim", 1) == 2:
        columns = [to_series(column, "group") for column in np.asanyarray(values).T]
    elif isinstance(values, list) and (crossed := tuple_columns(values)):
        columns = crossed
    else:
        columns = [to_series(values, getattr(values, "name", None) or "group")]
    if not columns:
        raise InputError("the table of groups has no group column")
    return columns


def groups_named_in(
    tables: Iterable[pl.DataFrame | None], columns: Sequence[str], unknown: Sequence[str] = ()
) -> list[str]:
    """The names of the groups, crossed over `columns`, in each table that has all those columns."""
    names: list[str] = []
    for table in tables:
        found = [None if table is None else lookup_column(table, name) for name in columns]
        if table is not None and found and all(found):
            cells = [table[str(name)] for name in dict.fromkeys(found)]
            names += cross_columns(cells, min_groups=0, unknown=unknown).names
    return names


def tuple_columns(rows: Sequence[object]) -> list[pl.Series]:
    """Split a list of tuples into columns; a row may be None. Other lists give no columns."""
    if not all(row is None or isinstance(row, tuple) for row in rows):
        return []
    tuples = [row if isinstance(row, tuple) else None for row in rows]
    widths = {len(row) for row in tuples if row is not None}
    if len(widths) > 1:
        raise InputError("the tuples of groups to cross differ in length")
    return [
        to_series([row and row[at] for row in tuples], f"group {at + 1}")
        for at in range(max(widths, default=0))
    ]


def _dict_columns(given: Mapping[object, object]) -> list[pl.Series]:
    """The columns of a dict from each column's name to its values."""
    for name, values in given.items():
        if not is_column(values):
            raise InputError(
                "a dict of groups must map each column's name to its values, one for each row, "
                f"but {name!r} maps to a single {type(values).__name__}"
            )
    columns = [to_series(values, str(name)).alias(str(name)) for name, values in given.items()]
    if len({len(column) for column in columns}) > 1:
        lengths = ", ".join(f"{column.name!r} has {len(column):,}" for column in columns)
        raise InputError(f"the columns of groups to cross differ in length: {lengths}")
    return columns


def _encode_column(column: pl.Series, unknown: Sequence[str] | None) -> Groups:
    rows, spellings = distinct_text(column)
    where = f"groups in column {column.name!r}"
    advice = f"Is it an id or a measurement? Cut it into bands, as in {bands_option(column.name)}"
    non_answers: dict[str, str] = {}
    if unknown is not None:
        values = UnknownValues(unknown)
        non_answers = {
            name_key(text): text.strip() for text in spellings if values.by_default(text)
        }
        spellings = ["" if text in values else text for text in spellings]
    if are_probabilities := _are_probabilities(spellings):
        advice = _OF_PROBABILITIES.capitalize() + "."
    check_limit(where, len({name_key(text) for text in spellings} - {""}), MAX_GROUPS, advice)
    if are_probabilities:
        note(f"in column {column.name!r}, {_OF_PROBABILITIES}")
    names = merge_spellings(dict(zip(spellings, np.bincount(rows), strict=True)), column.name)
    return Groups(
        match_names(spellings, names)[rows],
        names,
        column.name,
        unknown=tuple(unknown or ()),
        non_answers=tuple(sorted(non_answers.values())),
    )


def _are_probabilities(spellings: Sequence[str]) -> bool:
    """Whether the values look like probabilities or percentages, and not only 0 and 1."""
    others = [text for text in map(str.strip, spellings) if not _CERTAIN.fullmatch(text)]
    return bool(others) and all(map(could_be_probability, others))


def could_be_probability(text: str) -> bool:
    """Whether a value is written like a fraction or a percentage."""
    return _FRACTION.fullmatch(text.strip()) is not None


def _cross(first: Groups, second: Groups) -> Groups:
    """The combinations of two groupings that occur. A row is unknown if either part is."""
    width = len(second.names)
    known = (first.codes != UNKNOWN) & (second.codes != UNKNOWN)
    cells = np.where(known, first.codes * width + second.codes, UNKNOWN)
    names = [f"{one}{CROSSED}{other}" for one in first.names for other in second.names]
    attribute = f"{first.attribute}{CROSSED}{second.attribute}"
    non_answers = tuple(dict.fromkeys([*first.non_answers, *second.non_answers]))
    crossed = Groups(
        cells, tuple(names), attribute, unknown=first.unknown, non_answers=non_answers
    ).without_empty()
    check_limit("crossed groups", len(crossed.names), MAX_GROUPS, "Cross fewer columns.")
    return crossed


def groups_per_owner(
    groups: Groups, owner_codes: np.ndarray, owner_ids: pl.Series, role: str
) -> Groups:
    """Reduce groups by row to groups by user or item. An owner with two groups is refused.

    `owner_codes` has each row's position in `owner_ids`, and `role` is the noun for the message. A
    row with no group defers to its owner's other rows.
    """
    known = groups.codes != UNKNOWN
    owners, stated = owner_codes[known], groups.codes[known]
    codes = np.full(len(owner_ids), UNKNOWN, np.int32)
    codes[owners] = stated
    conflicting = owners[codes[owners] != stated]
    if len(conflicting):
        owner = int(conflicting.min())
        names = [groups.names[code] for code in np.unique(stated[owners == owner])]
        raise InputError(
            f"{role} {owner_ids[owner]!r} has more than one group: {listing(names)}",
            public=f"{role} {WITHHELD} has more than one group",
        )
    parts = tuple(groups_per_owner(part, owner_codes, owner_ids, role) for part in groups.parts)
    return replace(groups, codes=codes, parts=parts)


def check_named_group(name: str | None, *sides: Groups | None, argument: str = "protected") -> None:
    """Refuse a value of the keyword `argument` that names no group of any of `sides`."""
    if name is None:
        return
    names = tuple(
        group for side in sides if side for part in side.attributes for group in part.names
    )
    if not names:
        raise InputError(f"{option(argument)} names a group: give {option('group')} too")
    Groups(np.empty(0, np.int32), names).index(name)


def check_segments_named(segments: Groups | None) -> None:
    """Refuse columns of segments that are blank throughout."""
    if segments is not None and not segments.names:
        raise InputError(f"column {segments.attribute!r} names no segment")
