"""Applies a job's `derive` and `where` to its tables.

A derivation is made on every table that has its columns, side tables included, though their keys
may stay (`derived_ids.py`). A condition is split at its outermost ANDs, so that a table which lacks
some of its columns still obeys the other parts.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import polars as pl

from evenrank.data.columns import ALIASES, lookup_column, plain_name, with_fields
from evenrank.data.entities import EntityKind, attach_columns, find_side_key, main_key
from evenrank.data.fields import column_listing
from evenrank.data.forks import check_polars_runs
from evenrank.data.frames import take_rows
from evenrank.data.ids import encode_ids, lookup_ids
from evenrank.data.reread_output import is_recommender_output
from evenrank.data.roles import ORDER, Roles
from evenrank.data.sql.blanks import derived_values, refuse_withheld
from evenrank.data.sql.cells import only_where
from evenrank.data.sql.conditions import Filtered, all_hold, as_in_main
from evenrank.data.sql.derived_ids import is_id_of, ready_key
from evenrank.data.sql.dropped import Dropped, count_dropped, in_words, removed_groups
from evenrank.data.sql.evaluation import evaluate_condition
from evenrank.data.sql.record import Rewriting
from evenrank.data.sql.syntax import about_expression, parse
from evenrank.data.sql.tree import Node
from evenrank.errors import InputError, log, note, option_name

Sides = dict[EntityKind, pl.DataFrame]


class Rewriter:
    """Adds derived columns to a job's tables, and leaves out the rows that fail its condition.

    Args:
        roles: Has the expressions, and the ids that join the tables.
        is_request: Whether the tables are new ones for a fitted model. They may bring a derived
            column ready-made, and lack what only other derivations read.

    Attributes:
        filtered: What `where` did to the main table, once that has been read.
        dropped: The counts of the rows that it left out there.
        filtered_candidates: What it did to each further table that holds candidates.
        made_on_sides: The derived columns that a side table has been given.
        rekeyed: The side tables whose ids were derived only once the main table's were known.
        has_ids: Whether the main table has columns of ids. If not, an id is derived for the sides.
        found_roles: The roles that the job finds by their usual names. It would do without such a
            column in silence, so a derivation of one is never skipped.
    """

    found_roles: Sequence[str] = ("query", "item", *ORDER)
    has_ids = True

    def __init__(self, roles: Roles, *, is_request: bool = False) -> None:
        check_polars_runs()
        self.roles, self._is_request = roles, is_request
        self._derivations = [(name, parse(sql)) for name, sql in roles.derive]
        self._condition = parse(roles.where) if roles.where else None
        self._saved_sides: Sides = {}
        self._sides: Sides = {}
        self._ready_keys: dict[EntityKind, dict[str, str]] = {}
        self._unmade: dict[str, InputError] = {}
        self._derivable: set[str] = set()
        self._made = pl.DataFrame()
        self.filtered: Filtered | None = None
        self.dropped: Dropped | None = None
        self.filtered_candidates: list[Filtered] = []
        self.made_on_sides: set[str] = set()
        self.rekeyed: list[EntityKind] = []

    @classmethod
    def of(cls, roles: Roles, *, is_request: bool = False) -> "Rewriter | None":
        """A rewriter, or None if there is nothing for one to do."""
        return cls(roles, is_request=is_request) if roles.derive or roles.where else None

    @property
    def record(self) -> Rewriting:
        """What it did to the main table."""
        return Rewriting(self.roles, self.dropped)

    def add_side(
        self, kind: EntityKind, side: pl.DataFrame, ids: pl.Series | None = None
    ) -> pl.DataFrame:
        """Take a side table as it was saved, and return it with the columns that derive from it.

        `ids` are those that it will be joined with, if they are known yet.
        """
        side = self._saved_sides[kind] = with_fields(side, self.roles.sql_columns)
        ready = self._ready_keys[kind] = self._keys_in(kind, ids)
        # Such a key is unlike its namesake in the main table, until that has been derived.
        unlike = {*map(plain_name, ready.values())}
        for name, tree in self._derivations:
            if name in ready:
                side = _with_column(side, name, side[ready[name]])
                unlike.discard(plain_name(name))
            elif not unlike.isdisjoint(map(plain_name, tree.columns)):
                continue
            elif tree.columns and _has(side, tree.columns):
                with about_expression(name), _in_table_of(kind):
                    side = _with_column(side, name, self._values(name, tree, side, is_sample=True))
                self.made_on_sides.add(name)
        self._sides[kind] = side
        return side

    def _keys_in(self, kind: EntityKind, ids: pl.Series | None) -> dict[str, str]:
        """By derived id, the side table's column that has it already."""
        side, names = self._saved_sides[kind], dict(self.roles.derive) if self.has_ids else {}
        keys = {name: ready_key(side, kind, name, self.roles, ids) for name in names}
        return {name: key for name, key in keys.items() if key}

    def _rekey_sides(self, name: str, frame: pl.DataFrame) -> None:
        """Derive a side table anew, if the main table's derived ids show how it writes its own."""
        column = lookup_column(frame, name)
        for kind, side in self._saved_sides.items():
            if not (column and is_id_of(kind, name, self.roles)):
                continue
            if self._keys_in(kind, frame[column]) != self._ready_keys[kind]:
                self.add_side(kind, side, frame[column])
                self.rekeyed.append(kind)

    def add_sides(
        self, users: pl.DataFrame | None, items: pl.DataFrame | None
    ) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
        """`add_side` for each of these that there is."""
        return (
            None if users is None else self.add_side("user", users),
            None if items is None else self.add_side("item", items),
        )

    def kept_side(self, kind: EntityKind) -> pl.DataFrame | None:
        """A side table without those whom `where` rules out, who would count as having got nothing.

        They are those for whom a part of the condition is false, and users all of whose rows were
        left out. Whoever still has a row in the main table stays.
        """
        side, filtered = self._sides.get(kind), self.filtered
        if side is None or filtered is None:
            return side
        is_out = self._ruled_out(side)
        with suppress(InputError):  # With no ids to join on, a side table only names groups.
            ids = filtered.frame[main_key(filtered.frame, side, kind, self.roles)]
            if key := find_side_key(side, kind, ids.name):
                if kind == "user":
                    is_out |= _is_in(side[key], ids)
                is_out &= ~_is_in(side[key], ids.filter(filtered.is_kept))
        return take_rows(side, np.flatnonzero(~is_out)) if is_out.any() else side

    def side_without_others(self, kind: EntityKind, known: pl.Series) -> pl.DataFrame:
        """As `kept_side`, when all that is left of the main table is the ids that it kept."""
        side = self._sides[kind]
        is_out = self._ruled_out(side)
        if not is_out.any() or not (key := find_side_key(side, kind, known.name)):
            return side
        return take_rows(side, np.flatnonzero(~is_out | _is_in(side[key], known)))

    def _ruled_out(self, side: pl.DataFrame) -> np.ndarray:
        """bool[row], whether a part of the condition that reads only this table is false."""
        is_out = np.zeros(side.height, bool)
        for part in self._parts():
            if part.columns and _has(side, part.columns):
                with suppress(InputError):  # Its column may only share a name with the main one.
                    [truth] = evaluate_condition([part], side, self.roles, is_sample=True)
                    is_out |= ~truth.fill_null(True).to_numpy()
        return is_out

    def holds_if_known(self, frame: pl.DataFrame) -> np.ndarray:
        """bool[row], whether it meets those parts of the condition whose columns the table has."""
        parts = [part for part in self._parts() if _has(frame, part.columns)]
        with about_expression(None):
            truths = evaluate_condition(parts, frame, self.roles, is_sample=True)
            columns = [name for part in parts for name in part.columns]
            return all_hold(self.roles.where, truths, frame, columns, allow_none=True)

    def holds_for_new(self, frame: pl.DataFrame) -> np.ndarray:
        """bool[row], whether a new row for the main table is known to meet the condition."""
        parts = self._parts()
        columns = [name for part in parts for name in part.columns]
        with about_expression(None):
            joined = self._joined(self.derived(frame, is_main=False), columns)
            truths = evaluate_condition(parts, joined, self.roles, is_sample=True)
        return np.all([truth.fill_null(False).to_numpy() for truth in truths], axis=0)

    def derived(self, frame: pl.DataFrame, *, is_main: bool = True) -> pl.DataFrame:
        """A table of rows with each derived column that it, with the side tables, can give."""
        # Our own output has a new score or rank, and keeps the one that was derived from.
        derived_names = {plain_name(name) for name, _ in self._derivations}
        swaps: dict[str, str] = {}
        for role in derived_names & {*ORDER}:
            if {role, earlier := f"original_{role}"} <= {*frame.columns}:
                swaps |= {role: earlier, earlier: role}
        frame = frame.rename(swaps)
        for at, (name, _) in enumerate(self._derivations):
            with about_expression(name):
                frame = self._with_derived(frame, at, is_main)
            if is_main:
                self._rekey_sides(name, frame)
        if is_main:
            self._made = frame
        return frame.rename(swaps)

    def with_earlier(self, saved: pl.DataFrame, role: str) -> pl.DataFrame:
        """The main table as saved, to be written with a new "score" or "rank".

        If it has none and one was derived, that one is added as the earlier. When the output is
        read, that tells `derived` to leave the new one alone.
        """
        made = lookup_column(self._made, role)
        if made is None or _has(saved, [role]):
            return saved
        return saved.with_columns(self._made[made].alias(f"original_{role}"))

    def own_cells(self, saved: pl.DataFrame, role: str) -> pl.DataFrame:
        """As `with_earlier`, with only the rows that were kept."""
        cells = self.with_earlier(saved, role)
        return cells if self.filtered is None else cells.filter(self.filtered.is_kept)

    def kept_rows(self, rows: np.ndarray) -> np.ndarray:
        """The number in the main table of each of these rows of those that were kept."""
        return rows if self.filtered is None else np.flatnonzero(self.filtered.is_kept)[rows]

    def check_made(self, names: Sequence[str], frame: pl.DataFrame) -> None:
        """Say why, if one of these columns is to be derived and neither table nor sides has it."""
        for name in names:
            error = self._unmade.get(plain_name(name))
            if error and not self._can_give(frame, [name]):
                with about_expression(name):
                    raise error

    def check_derivable(self, names: Sequence[str]) -> None:
        """Once all tables are read, refuse any of these derivations that none could give."""
        for name in names:
            if name not in self._derivable and (error := self._unmade.get(plain_name(name))):
                with about_expression(name):
                    raise error

    def _with_derived(self, frame: pl.DataFrame, at: int, is_main: bool) -> pl.DataFrame:
        name, tree = self._derivations[at]
        is_present = _has(frame, [name])
        if not self._can_give(frame, tree.columns):
            if is_present and _is_among(name, tree.columns):
                # The table's column is the one before the change, and not ready-made.
                raise self._lack(frame, tree.columns)
            if is_main:
                self._give_up(frame, name, tree)
            return frame
        self._derivable.add(name)
        reads_rows = not tree.columns or any(_has(frame, [column]) for column in tree.columns)
        if not reads_rows and any(
            _has(side, [name, *tree.columns]) for side in self._sides.values()
        ):
            # The side table has made it. An attribute is joined later, as any other is.
            if not is_present and _is_among(name, self.roles.attributes):
                return frame
            if is_present and self._is_request:
                return frame
            without = frame.drop(lookup_column(frame, name) or [])
            with suppress(*(() if is_main else (InputError,))):  # It may lack the ids.
                return _with_column(frame, name, self._joined(without, [name]).to_series(-1))
            return frame
        self._check_order(frame, at)
        # Only those that it lacks, since a side table's own may have been recoded already.
        joined = self._joined(frame, [name for name in tree.columns if not _has(frame, [name])])
        return _with_column(frame, name, self._values(name, tree, joined, is_sample=not is_main))

    def _give_up(self, frame: pl.DataFrame, name: str, tree: Node) -> None:
        """Refuse a derivation that lacks a column, unless it may be for another table or job."""
        error = self._lack(frame, tree.columns)
        self._unmade[plain_name(name)] = error
        if self._is_request or is_recommender_output(frame):
            return
        roles = self.roles.only([*self.found_roles, "user", "selected", "count", "period"])
        usual = [alias for role in self.found_roles for alias in ALIASES[role]]
        if _has(frame, [name]) or _is_among(name, [*roles.column_names, *usual]):
            raise error
        note(f"did not derive {name!r} from this table: {error}")

    def _check_order(self, frame: pl.DataFrame, at: int) -> None:
        """The side tables were derived first, so a column that they replace is new too early."""
        joined = [name for name in self._derivations[at][1].columns if not _has(frame, [name])]
        for name, tree in self._derivations[at + 1 :]:
            sides = self._sides.values()
            if _is_among(name, joined) and any(_has(side, tree.columns) for side in sides):
                raise InputError(f"it reads {name!r}, which is replaced later; derive that first")

    def kept(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The main table, already `derived`, without the rows that fail the condition."""
        if self._condition is None:
            return frame
        roles = self.roles
        with about_expression(None):
            if not self._can_give(frame, self._condition.columns):
                raise self._lack(frame, self._condition.columns)
            joined = self._joined(frame, self._condition.columns)
            truths = evaluate_condition(self._parts(), joined, roles)
            is_kept = all_hold(self.roles.where, truths, joined, self._condition.columns)
        names = [
            name for name in (*roles.group, *roles.user_group) if self._can_give(frame, [name])
        ]
        grouped = self._joined(frame, names)
        groups = dict.fromkeys(str(lookup_column(grouped, name)) for name in names)
        count = lookup_column(frame, roles.count) if roles.count else None
        dropped = count_dropped(
            is_kept,
            [grouped[name] for name in groups],
            frame[count] if count else None,
            roles.unknown,
        )
        self.filtered, self.dropped = Filtered.of(frame, self._parts(), truths, is_kept), dropped
        log.info("%s %s", option_name("where"), in_words(dropped))
        if removed := removed_groups(dropped):
            note(f"{option_name('where')} {removed}")
        return frame if is_kept.all() else frame.filter(is_kept)

    def kept_of_other(self, frame: pl.DataFrame, *, holds_candidates: bool) -> pl.DataFrame:
        """A further table, already `derived`, without the rows that fail the condition.

        Where it lacks a part's columns, its rows go with the main table's lists or rows of the same
        ids. Rows that this leaves undecided stay, but in a table that `holds_candidates` they are
        refused, as they would count toward rates.
        """
        if self._condition is None:
            return frame
        parts = self._parts()
        readable_parts = [part for part in parts if self._can_give(frame, part.columns)]
        columns = [name for part in readable_parts for name in part.columns]
        with about_expression(None):
            joined = self._joined(frame, columns)
            truths = evaluate_condition(readable_parts, joined, self.roles, is_sample=True)
            for at, part in enumerate(parts):
                if part in readable_parts:
                    continue
                assert self.filtered is not None
                truth = as_in_main(frame, self.filtered, at, self.roles)
                if holds_candidates and truth.null_count():
                    raise InputError(
                        f"{self._lack(frame, part.columns)}. Add that column to this table too, or "
                        "to a side table"
                    )
                truths.append(truth.fill_null(True))
            is_kept = all_hold(
                self.roles.where, truths, joined, columns, allow_none=not holds_candidates
            )
        if holds_candidates:
            self.filtered_candidates.append(
                Filtered.of(frame, readable_parts, truths[: len(readable_parts)], is_kept)
            )
        return frame if is_kept.all() else frame.filter(is_kept)

    def _parts(self) -> Sequence[Node]:
        if (condition := self._condition) is None:
            return ()
        return condition.parts if condition.kind == "AND" else [condition]

    def _values(self, name: str, tree: Node, frame: pl.DataFrame, *, is_sample: bool) -> pl.Series:
        """A derived column. A request is not refused for a blank, but gets an unknown group."""
        is_sample = is_sample or self._is_request
        values, withheld = derived_values(name, tree, frame, self.roles, is_sample=is_sample)
        if withheld is not None and withheld.count() and not self._is_request:
            withheld = only_where(withheld, pl.Series(~self._ruled_out(frame)))
            if withheld.count():
                refuse_withheld(withheld)
        return values

    def _can_give(self, frame: pl.DataFrame, names: Sequence[str]) -> bool:
        tables = [with_fields(frame, names), *self._sides.values()]
        return all(any(_has(table, [name]) for table in tables) for name in names)

    def _joined(self, frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """The frame with those of these columns that the side tables supply or complete."""
        users, items = self._sides.get("user"), self._sides.get("item")
        return attach_columns(
            frame, names, self.roles, users=users, items=items, must_match=not self._is_request
        )

    def _lack(self, frame: pl.DataFrame, names: Sequence[str]) -> InputError:
        name = next(name for name in names if not self._can_give(frame, [name]))
        if earlier := self._unmade.get(plain_name(name)):
            return earlier
        return InputError(
            f"no column {name!r}; found {column_listing(frame, *self._sides.values())}. Text goes "
            "in 'single quotes', and a name with signs in \"double quotes\""
        )


def feeding(roles: Roles, names: Sequence[str]) -> Roles:
    """The roles with no condition, and only the derivations that these columns depend on."""
    wanted = roles.sources_of(names)
    derivations = [(name, sql) for name, sql in roles.derive if _is_among(name, wanted)]
    return roles.without("where", "derive").overridden({"derive": derivations})


@contextmanager
def _in_table_of(kind: EntityKind) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"in the table of {kind}s, {error}") from None


def _has(frame: pl.DataFrame, names: Collection[str]) -> bool:
    return all(lookup_column(frame, name) for name in names)


def _is_among(name: str, names: Collection[str]) -> bool:
    return plain_name(name) in map(plain_name, names)


def _is_in(ids: pl.Series, others: pl.Series) -> np.ndarray:
    """bool[ids], whether each is one of the `others`."""
    return lookup_ids(encode_ids(others.drop_nulls())[1], ids) >= 0


def _with_column(frame: pl.DataFrame, name: str, values: pl.Series) -> pl.DataFrame:
    """The frame with `values` in the place of the column `name`, or else as a new column.

    A last column called `rank` is how our own output is known, so it has to stay the last.
    """
    if found := lookup_column(frame, name):
        return frame.with_columns(values.alias(found))
    columns = frame.get_columns()
    columns.insert(len(columns) - (frame.columns[-1] == "rank"), values.alias(name))
    return pl.DataFrame(columns)
