"""`LiveReranker`, which `Reranker.live` returns: live re-ranking of tables of candidates."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Self

import polars as pl

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.categories import is_spaced
from evenrank.data.columns import lookup_column
from evenrank.data.frames import Frame, TableLike, is_frame
from evenrank.data.one_list import LONGEST_REQUEST
from evenrank.data.readers.sources import with_header, with_sheet
from evenrank.data.roles import ORDER
from evenrank.errors import DataWarning, TargetMissedWarning
from evenrank.fairness.target import Target
from evenrank.models.live.base import LiveModel
from evenrank.models.live.lists.frame_plan import FramePlan, schema_of
from evenrank.models.live.lists.list_order import NotPlain
from evenrank.models.live.lists.reader import StreamReader
from evenrank.models.live.lists.stream import read_stream, take_in_sides
from evenrank.models.live.market.compaction import compact_if_due
from evenrank.models.live.market.updates import take_fitted_items
from evenrank.models.live.market.withheld_stock import note_withheld
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.state import LiveState
from evenrank.models.reranker.fitted import FittedReranker

_MOST_PLANS = 64


class LiveReranker(LiveModel):
    """Re-ranks lists one at a time, and steers each by the running totals of those before it.

    Get one from `Reranker.live`, or from `evenrank.load` to carry on from saved totals. It is safe
    to share between threads.

    Attributes:
        target_: The target.
        satisfied_: Whether the lists so far meet it. A window weighs them by their age.
        checks_: The figures behind that verdict.

    Example:
        >>> import polars as pl
        >>> from evenrank import Reranker
        >>> live = Reranker(k=1, min_impact=0.9).live(settle=2, group="sex")
        >>> rows = pl.DataFrame({"sex": ["f", "m"], "score": [0.2, 0.9]})
        >>> [live.transform(rows)["sex"].item() for _ in range(2)], live.satisfied_
        (['m', 'f'], True)
    """

    _noun = "live re-ranker"

    def __init__(
        self,
        state: LiveState,
        users: TableLike | None = None,
        items: TableLike | None = None,
        columns: str | Sequence[str] | None = None,
        sheet: str | Sequence[str] | None = None,
    ) -> None:
        super().__init__(state)
        self._columns, self._sheet = columns, sheet
        users, items = with_sheet(users, sheet), with_sheet(items, sheet)
        reader = StreamReader(state.settings.roles, users, items)
        with state.all_or_nothing():
            take_in_sides(state, reader)
        _learn_spaces(state, reader.saved_sides.values())
        self._plans: dict[Hashable, FramePlan | None] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_plans": {}}

    def transform(
        self,
        candidates: TableLike,
        *,
        users: TableLike | None = None,
        items: TableLike | None = None,
        columns: str | Sequence[str] | None = None,
        sheet: str | Sequence[str] | None = None,
    ) -> Frame:
        """Answer the table's lists in order of first appearance, and count each in the totals.

        If the call fails, nothing is counted. From list `settle` on, it warns with
        `TargetMissedWarning` when the totals come to miss the target.

        Args:
            candidates: A frame or a file, with a row for each candidate. With no query column, it
                is one list.
            users: A side table of users. It replaces any earlier one, for later calls too.
            items: Likewise a side table of items, which is also the catalogue.
            columns: The names of the columns of a file that has no header.
            sheet: The sheets to read of workbooks. By default those that `Reranker.live` was given.

        Returns:
            At most k rows of each list, with a column `rank`, in the kind of frame that came in.

        Example:
            >>> import polars as pl
            >>> from evenrank import Reranker
            >>> live = Reranker(k=1, min_impact=0.9).live(settle=2, group="sex")
            >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [0.2, 0.9] * 2}
            >>> live.transform(pl.DataFrame(rows))["sex"].to_list()
            ['m', 'f']
        """
        state = self._state
        sheet = self._sheet if sheet is None else sheet
        source = with_header(candidates, self._columns if columns is None else columns)
        source = with_sheet(source, sheet, is_main=True)
        is_small = is_frame(source) and 0 < len(source) <= LONGEST_REQUEST
        with state.lock:
            compact_if_due(state)
            if is_frame(source) and is_small and users is None and items is None:
                with suppress(NotPlain), self._undone_on_warning():
                    chosen = self._planned(source)
                    note_withheld(state.catalogue.capacities)
                    self._warn_if_newly_missed()
                    return chosen
            with self._all_or_nothing(keeps_sides=users is not None or items is not None):
                table = self._read(source, with_sheet(users, sheet), with_sheet(items, sheet))
                stream = read_stream(state, table)
                chosen = table.ranked(*stream.answered(state, 0, len(stream)))
                self._warn_if_newly_missed()
            if is_frame(source) and is_small:
                self._plan(source, table)
            return chosen

    def _planned(self, frame: Frame) -> Frame:
        """Answer a frame by the plan for its columns, or raise `NotPlain`."""
        if (plan := self._plans.get(schema_of(frame, self._state))) is None:
            raise NotPlain
        return plan.answer(self._state, frame)

    def _plan(self, frame: Frame, table: CandidateTable) -> None:
        """Keep a plan for later frames like this one, which was read as `table`."""
        if (schema := schema_of(frame, self._state)) not in self._plans:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[schema] = FramePlan.of(self._state, frame, table)

    def _undone_on_warning(self) -> AbstractContextManager[None]:
        """Once a plain list is counted, only a warning that is made an error can fail the call.

        So the state is copied only under such a filter, as that takes longer than the list does.
        """
        errors = tuple(kind for action, _, kind, *_ in warnings.filters if action == "error")
        may_withhold = self._state.params.has_capacity and issubclass(DataWarning, errors)
        if may_withhold or issubclass(TargetMissedWarning, errors):
            return self._state.all_or_nothing()
        return nullcontext()

    @contextmanager
    def _all_or_nothing(self, *, keeps_sides: bool) -> Iterator[None]:
        """As the state's. Side tables that came with the candidates serve only this call."""
        state = self._state
        sides, settings = state.sides, state.settings
        try:
            with state.all_or_nothing():
                yield
        except BaseException:
            state.sides, state.settings = sides, settings
            raise
        if keeps_sides:
            self._plans.clear()
        else:
            state.sides = sides

    def _read(
        self, source: TableLike, users: TableLike | None, items: TableLike | None
    ) -> CandidateTable:
        """Read any table of lists, and take in the side tables that come with it."""
        state = self._state
        saved = state.sides.saved
        reader = StreamReader(
            state.settings.roles,
            saved.get("user") if users is None else users,
            saved.get("item") if items is None else items,
        )
        reader.fitted_commas = state.settings.comma_columns
        # Updates outrank a new table, so they are laid over it before the lists are joined to it.
        is_updated = items is not None and bool(state.catalogue.updates)
        if is_updated:
            take_in_sides(state, reader)
        table = reader.as_fitted(state.settings).knowing(state.sides).read(source, ORDER)
        # A source such as a MovieLens folder brings its own side tables.
        has_new_items = reader.saved_sides.get("item") is not saved.get("item")
        if not is_updated and (users is not None or items is not None or has_new_items):
            take_in_sides(state, reader)
        _learn_spaces(state, [table.frame, *reader.saved_sides.values()])
        reader.as_fitted(state.settings).knowing(state.sides)
        return table

    @classmethod
    def _from_state(cls, state: LiveState) -> Self:
        return cls(state)


def _learn_spaces(state: LiveState, tables: Iterable[pl.DataFrame]) -> None:
    """Once a table has said that spaces separate the categories, they do so in all later lists."""
    if category := state.settings.roles.category:
        names = (lookup_column(table, category) for table in tables)
        if any(map(is_spaced, filter(None, names))):
            state.settings = replace(state.settings, has_spaced_categories=True)


def start_reranker(
    target: Target,
    *,
    fitted: FittedReranker | None = None,
    settle: int | None = None,
    window: int | None = None,
    capacity_every: int | str | None = None,
    seed: int = 0,
    users: TableLike | None = None,
    items: TableLike | None = None,
    columns: str | Sequence[str] | None = None,
    sheet: str | Sequence[str] | None = None,
) -> LiveReranker:
    """A live re-ranker that has counted no list, on the columns in `target.roles`.

    A `fitted` re-ranker supplies its groups, and its providers unless `items` does. The other
    arguments are those of `Reranker.live`.
    """
    settings = LiveSettings.of(target, settle, window, seed, capacity_every)
    if fitted is not None:
        settings = settings.reading_as(fitted).limited_as(fitted.offsets)
    state = LiveState(settings)
    if fitted is not None:
        state.take_in_fit(fitted.offsets, fitted.roles)
        if items is None and target.roles.provider == fitted.roles.provider:
            listed = fitted.offsets.catalogue
            state.start_from(replace(listed.with_sold_out_counted(), capacities=None))
            take_fitted_items(state, listed)
    return LiveReranker(state, users, items, columns, sheet)
