"""`LiveReranker`, which `Reranker.live` returns: live re-ranking of tables of candidates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from evenrank.data.frames import Frame, TableLike
from evenrank.data.readers.sources import with_header, with_sheet
from evenrank.data.roles import ORDER
from evenrank.fairness.target import Target
from evenrank.models.live.base import LiveModel
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.state import LiveState
from evenrank.models.live.stream import StreamReader, read_stream, take_in_sides
from evenrank.models.live.updates import take_sold_out
from evenrank.models.reranker.fitted import FittedReranker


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
        self._sides = reader.saved_sides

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
        has_new_sides = users is not None or items is not None
        with state.all_or_nothing():
            reader = StreamReader(
                state.settings.roles,
                self._sides.get("user") if users is None else with_sheet(users, sheet),
                self._sides.get("item") if items is None else with_sheet(items, sheet),
            )
            reader.fitted_commas = state.settings.comma_columns
            source = with_header(candidates, self._columns if columns is None else columns)
            table = reader.read(with_sheet(source, sheet, is_main=True), ORDER)
            # A source such as a MovieLens folder brings its own side tables.
            if has_new_sides or reader.saved_sides.get("item") is not self._sides.get("item"):
                take_in_sides(state, reader)
            stream = read_stream(state, table)
            rows, ranks = stream.answered(state, 0, len(stream))
            chosen = table.ranked(rows, ranks)
            self._warn_if_newly_missed()
            if has_new_sides:
                self._sides = reader.saved_sides
            return chosen

    @classmethod
    def _from_state(cls, state: LiveState) -> Self:
        return cls(state)


def start_reranker(
    target: Target,
    *,
    fitted: FittedReranker | None = None,
    settle: int | None = None,
    window: int | None = None,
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
    settings = LiveSettings.of(target, settle, window, seed)
    state = LiveState(replace(settings, comma_columns=fitted.comma_columns if fitted else ()))
    if fitted is not None:
        state.take_in_fit(fitted.offsets, fitted.roles)
        if items is None and target.roles.provider == fitted.roles.provider:
            listed = fitted.offsets.catalogue
            state.start_from(replace(listed.with_sold_out_counted(), capacities=None))
            take_sold_out(state, listed)
    return LiveReranker(state, users, items, columns, sheet)
