"""From a user's table of candidates to the kernel's `StreamRows`.

No list's rows depend on the other lists of the table. So a stream gives the same answers however it
is cut into calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import polars as pl

from evenrank.data.candidate_rows import list_codes
from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import agreed_capacities, stated_capacities
from evenrank.data.categories import Categories
from evenrank.data.columns import lookup_column
from evenrank.data.entities import side_key
from evenrank.data.groups import CROSSED, UNKNOWN, Groups, groups_named_in, match_names, translate
from evenrank.data.ids import as_list_of_text, as_seen, as_text, distinct_text
from evenrank.data.non_answers import note_possible_non_answers
from evenrank.data.parsing.values import refuse_row
from evenrank.data.roles import Roles
from evenrank.data.runs import lay_out
from evenrank.data.truncation import Truncation, with_cuts
from evenrank.errors import WITHHELD, InputError, note, option, public_error
from evenrank.kernels.live.offsets import StreamRows
from evenrank.models.live.lists.list_times import list_moments
from evenrank.models.live.lists.rows import check_rows
from evenrank.models.live.lists.side_tables import id_keys
from evenrank.models.live.lists.ties import tie_draws
from evenrank.models.live.market.ages import TABLE
from evenrank.models.live.market.updates import keep_updates
from evenrank.models.live.market.withheld_stock import note_withheld
from evenrank.models.live.names import Names
from evenrank.models.live.running import run_lists
from evenrank.models.live.state import NO_CODES, NO_NUMBERS, LiveState
from evenrank.models.reranker.effective_score import contradicted_lists, scored, text_hashes

_LISTS_PER_STEP = 2000


@dataclass(frozen=True)
class Stream:
    """A table's lists, in order of first appearance.

    Attributes:
        rows: The rows as the kernel takes them, with each list's rows together.
        order: int64[rows]. Row i of `rows` is candidate `order[i]` of the table.
        items: The item id of each of `rows`, if the state is to count those of unknown group.
    """

    rows: StreamRows
    order: np.ndarray
    items: pl.Series | None = None

    def __len__(self) -> int:
        return len(self.rows.starts) - 1

    def answered(
        self, state: LiveState, first: int, stop: int, k: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Answer lists `first` to `stop`. Returns the chosen candidates, and their ranks from 1."""
        starts, k = self.rows.starts, k or state.settings.target.k
        chosen, lengths = np.empty(starts[-1], np.int64), np.zeros(len(self), np.int64)
        state.make_room(min(k, int(np.diff(starts[first : stop + 1]).max(initial=0))))
        # In steps, since compiled code cannot be interrupted.
        for start in range(first, stop, _LISTS_PER_STEP):
            run_lists(
                state, self.rows, k, start, min(start + _LISTS_PER_STEP, stop), chosen, lengths
            )
        note_withheld(state.catalogue.capacities)
        lists, places = lay_out(lengths[first:stop])
        rows = chosen[starts[first + lists] + places]
        if self.items is not None:
            span = slice(starts[first], starts[stop])
            items, is_blank = self.items[span], self.rows.groups[span] == UNKNOWN
            known = items.filter(~is_blank).unique()
            state.count_blanks(items.filter(is_blank).to_list(), known.to_list())
        return self.order[rows], places + 1


def take_in_sides(state: LiveState, reader: TableReader) -> None:
    """Teach the state the groups that the side tables name, and the catalogue of `items`."""
    roles, items = state.settings.roles, reader.items
    state.sides = state.sides.with_tables(reader)
    for role, side in [("group", items), ("user_group", reader.users)]:
        columns = getattr(roles, role)
        if named := tuple(groups_named_in([side], columns, roles.unknown)):
            groups = Groups(NO_CODES, named, CROSSED.join(columns), unknown=tuple(roles.unknown))
            _note_new_non_answers(state.names[role], groups)
            state.accept_groups(role, named, "table")
        elif reader.reads_requests:  # Each part of a crossing is absent until some crossing has it.
            for column in columns:
                state.names[role].codes(groups_named_in([side], [column], roles.unknown))
    if items is None:
        return
    if roles.group and all(lookup_column(items, name) for name in roles.group):
        state.catalogue.grouped_items += items.height
    providers = lookup_column(items, roles.provider or "")
    limits = lookup_column(items, roles.capacity or "")
    state.catalogue.table_lacks_owners = bool(state.params.floor and not providers)
    if not (providers or limits or state.params.floor):
        keep_updates(state)
        return
    codes, owners = _listed_items(state, items), NO_CODES
    if providers:
        owners = _id_codes(state.names["provider"], items[providers], np.arange(len(codes)))
    state.make_room()
    catalogue = state.catalogue
    catalogue.ages.list_only(codes, TABLE)
    if providers:
        catalogue.has_listed_owners, catalogue.unplaced_in_fit = True, 0
        catalogue.is_listed |= bool((owners >= 0).any())
        catalogue.take_table(codes, owners)
    if limits:
        catalogue.in_table = np.bincount(codes) > 0
        codes, values = stated_capacities(codes, items[limits])
        agreed_capacities(codes, values, state.names["item"].names, limits)
        with catalogue.learning_capacities(codes):
            catalogue.capacities.take_listed(codes, values, is_latest=True)
        catalogue.has_listed_limits = True
    keep_updates(state)


def _listed_items(state: LiveState, items: pl.DataFrame) -> np.ndarray:
    """The code of each row's item in a table of items."""
    key = items[side_key(items, "item", state.settings.roles.item or "item")]
    if (table := state.sides.items) and table.frame is items and not key.has_nulls():
        ids, rows = table.index(key.name)  # Lists need that index too, and a copy of it is quick.
        codes = translate(rows, state.items.codes(ids.known()))
    else:
        codes = state.items.column_codes(key)
    if codes.min(initial=0) < 0:
        refuse_row(key, int(codes.argmin()), "an item needs an id")
    return codes


def read_stream(state: LiveState, table: CandidateTable, *, is_timed: bool = True) -> Stream:
    """Encode and check a table's lists, and make room for them. Nothing is counted yet.

    Unless it `is_timed`, the lists come now, whatever times the table has.
    """
    settings, names = state.settings, state.names
    roles, target = settings.roles, settings.target
    lists = table.grouped(replace(roles, provider=None, capacity=None), min_groups=0)
    _note_new_non_answers(names["group"], lists.groups)
    _note_new_non_answers(names["user_group"], lists.user_groups)
    turns = _turns(table)
    order = np.argsort(turns[lists.queries], kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(turns[lists.queries], minlength=lists.n_queries)))
    kinds = items = providers = NO_CODES
    capacities = NO_NUMBERS
    if lists.categories is not None:
        kinds = state.kinds.codes(category_sets(lists.categories))[lists.categories.codes[order]]
    target.check_roles(item=table.item_ids)
    if state.catalogue.offer.n_removed:
        _refuse_missing_ids(table, roles.item or "item")
    if table.roles.item and (target.capacity is not None or roles.provider):
        items = _id_codes(names["item"], table.frame[table.roles.item], order)
    elif table.roles.item and state.catalogue.offer.n_removed:
        items = state.items.find(as_list_of_text(table.frame[table.roles.item]))[order]
    if roles.provider:
        column = _column(table, roles.provider, state.catalogue.knows_owners and bool(len(items)))
        providers = _id_codes(names["provider"], column, order)
    if roles.capacity:
        column = _column(table, roles.capacity, state.catalogue.knows_limits(items))
        stated, values = stated_capacities(np.arange(len(column)), column)
        capacities = np.full(len(column), np.nan)
        capacities[stated] = values
        capacities = capacities[order]
    rows = StreamRows(
        starts=starts.astype(np.int64),
        scores=_effective_scores(table, settings.by_rank)[order],
        draws=_draws(state, table, order, starts),
        users=_group_codes(names["user_group"], lists.user_groups, np.argsort(turns)),
        groups=_group_codes(names["group"], lists.groups, order),
        kinds=kinds,
        segments=_group_codes(names["segment"], lists.segments, order),
        providers=providers,
        items=items,
        capacities=capacities,
        given=NO_CODES,
        moments=list_moments(state, table, order, starts) if is_timed else np.zeros((0, 2)),
    )
    check_rows(state, rows)
    state.make_room()
    if roles.capacity and table.reader.items is not None:
        _refuse_other_capacities(state, rows, table.reader.items, roles.capacity)
    note_unknown(state, rows, roles)
    _take_in_cuts(state, table)
    names["group"].has_met_unknown |= bool((rows.groups == UNKNOWN).any())
    if table.item_ids is None or not (state.counts_blanks and names["group"].has_met_unknown):
        return Stream(rows, order)
    assert lists.items is not None
    return Stream(rows, order, table.item_ids.gather(lists.items[order]))


def _refuse_missing_ids(table: CandidateTable, column: str) -> None:
    """Refuse rows that cannot be told from a removed item."""
    if table.item_ids is None or not all(id_keys(table.item_ids)):
        raise public_error(
            "items have been removed from the catalogue, and a row with no item id could be one "
            f"of them; give each row its id as {column!r}, or bring those items back"
        )


def _take_in_cuts(state: LiveState, table: CandidateTable) -> None:
    """A table shows where its ranked lists end, which the running totals show only in part.

    A cut is remembered for good, or under a window until a table of a window's lists has none.
    """
    catalogue, lists, window = state.catalogue, table.candidates, state.settings.window
    k = state.settings.target.k
    catalogue.has_ranks |= lists.ranks is not None or lists.positions is not None
    if window and lists.n_queries >= window:
        catalogue.cut_length = 0
    lists = with_cuts(lists, k, table.frame, table.roles.attributes)
    if lists.cut_at is not None and lists.cut_at.any():
        catalogue.cut_length = Truncation.of(lists, k).cut_length or catalogue.cut_length


def category_sets(categories: Categories) -> list[tuple[str, ...]]:
    """The names in each distinct set of categories, in the order of the sets' codes."""
    names = np.array(categories.names, object)
    return [tuple(names[is_member]) for is_member in categories.membership]


def _turns(table: CandidateTable) -> np.ndarray:
    """int64[lists], each list's place in the stream, by its first row in the user's table.

    That row counts even if it was a repeat that was merged into a later one.
    """
    queries = table.candidates.queries
    if table.also_naming and table.roles.query:
        queries = list_codes(table.also_naming[0], table.roles).queries
    return np.argsort(_by_first_appearance(queries))


def _by_first_appearance(codes: np.ndarray) -> np.ndarray:
    """The distinct codes 0 to max, in the order in which they first occur."""
    firsts = np.full(codes.max(initial=-1) + 1, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return np.argsort(firsts)


def _group_codes(known: Names, groups: Groups | None, order: np.ndarray) -> np.ndarray:
    """A table's group codes, taken in this `order`, as the state's codes."""
    return NO_CODES if groups is None else translate(groups.codes[order], known.codes(groups.names))


def _note_new_non_answers(known: Names, groups: Groups | None) -> None:
    """Warn of names such as "NA" that are taken for groups, once for each name."""
    if groups is not None:
        is_new = match_names(groups.names, known.names) == UNKNOWN
        if is_new.any():
            note_possible_non_answers(replace(groups, names=tuple(compress(groups.names, is_new))))


def _id_codes(known: Names, column: pl.Series, order: np.ndarray) -> np.ndarray:
    """The state's code for each id, taken in this `order`. New ids are coded in that order too."""
    cells, texts = distinct_text(column)
    codes, met = np.empty(len(texts), np.int32), _by_first_appearance(cells[order])
    codes[met] = known.codes([texts[at] for at in met.tolist()])
    return codes[cells[order]]


def _column(table: CandidateTable, name: str, is_listed: bool) -> pl.Series:
    """A column of providers or capacities. It may be absent if the catalogue has them."""
    if is_listed and not lookup_column(table.frame, name):
        return pl.Series(name, np.full(table.frame.height, np.nan))
    return table.column(name)


def contradicts_listed(
    state: LiveState, rows: StreamRows, listed: np.ndarray | None = None
) -> np.ndarray:
    """bool[rows], whether each states a capacity that a table of items rules out.

    `listed` has that table's capacity for each row, and by default the latest that any has listed.
    A row may state what is left of it. As the lists are yet to be answered, each earlier row of
    its item may or may not be a showing.
    """
    capacities = state.catalogue.capacities
    listed = capacities.listed[rows.items] if listed is None else listed
    differs: np.ndarray = np.isfinite(listed) & (np.abs(rows.capacities - listed) > 0)
    if not differs.any():
        return differs
    order, earlier = np.argsort(rows.items, kind="stable"), np.empty(len(listed), np.int64)
    earlier[order] = np.arange(len(order)) - np.searchsorted(rows.items[order], rows.items[order])
    taken, shown = listed - rows.capacities, capacities.shown(rows.items)
    # After an earlier row the count may also have begun again, by a restock or a new period.
    may_be_left = (taken >= np.where(earlier, 0, shown)) & (taken <= shown + earlier)
    is_known = capacities.stocks["is_updated"][rows.items]
    is_known |= rows.capacities == capacities.limits[rows.items]
    differs &= ~(may_be_left | is_known)
    return differs


def _refuse_other_capacities(
    state: LiveState, rows: StreamRows, items: pl.DataFrame, name: str
) -> None:
    """Refuse candidates that contradict a capacity in the table of items, as a fit does."""
    column = lookup_column(items, name)
    if not (column and contradicts_listed(state, rows).any()):
        return
    # What is listed may come from an earlier table, and only the present one is binding.
    codes, values = stated_capacities(_listed_items(state, items), items[column])
    listed = np.full(len(state.items), np.inf)
    listed[codes] = values
    if (differs := contradicts_listed(state, rows, listed[rows.items])).any():
        item, stated = int(rows.items[differs][0]), rows.capacities[differs][0]
        remedy = "to change it, give `update` what is left, or give a new table"
        raise InputError(
            f"item {state.items.names[item]!r} has more than one {column!r}: {listed[item]:.0f} "
            f"in the table of items, and {stated:.0f} on a candidate; {remedy}",
            public=f"item {WITHHELD} has more than one {column!r}; {remedy}",
        )


def _draws(
    state: LiveState, table: CandidateTable, order: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """The `tie_draws` of the table's rows in this `order`. With none, the kernel draws by place."""
    lists = table.candidates
    if table.item_ids is None and lists.ranks is None:
        return NO_NUMBERS
    turns, keys = lay_out(np.diff(starts))
    if table.item_ids is not None and lists.items is not None:
        keys = text_hashes(as_seen(as_text(table.item_ids)))[lists.items[order]]
    ranks = None if lists.ranks is None or lists.scores is None else lists.ranks[order]
    return tie_draws(state, keys, turns, ranks)


def _effective_scores(table: CandidateTable, by_rank: bool | None) -> np.ndarray:
    """Each row's effective score.

    Where a table has both scores and ranks, `by_rank` chooses. If that is None, the ranks are used
    only in the lists in which the two disagree.
    """
    lists = table.candidates
    if lists.scores is None or lists.ranks is None:
        return _effective_scores_by(lists, table, lists.scores is None)
    scores = _effective_scores_by(lists, table, bool(by_rank))
    if by_rank is None and (is_contradicted := contradicted_lists(lists)).any():
        note_contradicted(int(is_contradicted.sum()))
        rank_scores = _effective_scores_by(lists, table, True)
        scores = np.where(is_contradicted[lists.queries], rank_scores, scores)
    return scores


def note_contradicted(count: int) -> None:
    """Warn if some lists went by their ranks, though they have scores."""
    if count:
        note(
            f"in {count:,} lists the ranks contradict the scores, so the ranks were used; "
            f"{option('score')} overrules"
        )


def _effective_scores_by(given: Candidates, table: CandidateTable, by_rank: bool) -> np.ndarray:
    """Effective scores from the scores alone, or `by_rank` from the ranks alone."""
    lists = scored(given, table, by_rank)
    scores = np.array(lists.order if lists.fine_scores is None else lists.fine_scores, np.float64)
    if by_rank and given.ranks is not None and (unranked := np.isinf(given.ranks)).any():
        # An unranked row goes just below its own list's last, whatever the other lists hold.
        last = np.full(lists.n_queries, np.inf)
        np.minimum.at(last, lists.queries[~unranked], scores[~unranked])
        last[np.isinf(last)] = 0
        scores[unranked] = np.minimum(last - 1, np.nextafter(last, -np.inf))[
            lists.queries[unranked]
        ]
    if given.masked is not None:
        scores[given.masked] = -np.inf
    return scores


def note_unknown(state: LiveState, rows: StreamRows, roles: Roles) -> None:
    """Warn of the rows that lack a group, a segment, a provider or a capacity."""
    unowned = rows.providers == UNKNOWN
    if len(rows.providers) and len(rows.items):
        unowned &= state.catalogue.owners[rows.items] < 0
    unlimited = np.zeros(0, bool)
    if roles.capacity:
        unlimited = np.isinf(state.catalogue.limits[rows.items])
        if len(rows.capacities) and unlimited.any():
            unlimited &= ~np.isin(rows.items, rows.items[~np.isnan(rows.capacities)])
    unknown: Sequence[tuple[np.ndarray, str]] = [
        (rows.groups == UNKNOWN, "rows have no group: they get no offset and count in no rate"),
        (rows.users == UNKNOWN, "users have no group: they get no offset and count in no rate"),
        (rows.segments == UNKNOWN, "rows have no segment, and count only overall"),
        (unowned, f"rows have no {roles.provider!r}, and count toward no provider"),
        (unlimited, f"rows are of items that have no {roles.capacity!r}, and so no limit"),
    ]
    for marks, what in unknown:
        if count := np.count_nonzero(marks):
            note(f"{count:,} {what}")
