"""Counting chosen rows for a target: which tallies each row adds to, and the checks that follow.

The checks count the chosen rows afresh, so that no solver can claim a pass.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.ids import id_text
from evenrank.data.small_groups import sizes_by_segment
from evenrank.data.truncation import Truncation, is_flattered
from evenrank.errors import InputError, listing, option
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints import (
    GroupShares,
    ProviderCap,
    RatioConstraint,
    TalliedConstraint,
)
from evenrank.fairness.constraints.base import Contributions
from evenrank.fairness.constraints.ratios import tally_by_group
from evenrank.fairness.counts import Counts
from evenrank.fairness.hidden_gaps import with_gaps_in_chosen
from evenrank.fairness.target import Target
from evenrank.limits import check_tallies
from evenrank.metrics.market import rows_of_providers
from evenrank.metrics.positions import position_weights
from evenrank.metrics.record import METRICS
from evenrank.models.reranker.tally_blocks import TallyBlock, TallyTotals
from evenrank.models.reranker.unknown_rows import UnknownCounter

# Rows of the candidates, by list and then by rank, and their ranks from 1.
Chosen = tuple[np.ndarray, np.ndarray]
# By metric and segment, a ratio to hold among the known rows in place of the target's.
Aims = Mapping[tuple[str, str | None], float]


class Tallies:
    """The tallies of a target on given lists.

    Rows that count toward the same tallies share a *cell*, such as (group, provider, segment).
    There are far fewer cells than rows, so adding up by cell first makes counting quick.

    Args:
        lists: The candidates.
        target: What is counted.
        retests: Whether a ratio that has to hold among the complete lists too gets blocks for
            those, so that the solvers meet it there. The checks ask for it either way.

    Attributes:
        blocks: For each constraint, its tallies over all the lists, and then within each segment.
        count: The number of tallies.
        cells: int32[rows], each row's cell.
        membership: 0/1[cells, tallies], sparse: what each cell counts toward.
        weighted: bool[tallies], whether a row adds its position's weight, and not 1.
    """

    def __init__(self, lists: Candidates, target: Target, *, retests: bool = False) -> None:
        target.check_roles(
            user_group=lists.user_groups,
            group=lists.groups,
            category=lists.categories,
            provider=lists.providers,
            item=lists.items,
        )
        self.lists, self.target, self.count = lists, target, 0
        self.blocks: list[TallyBlock] = []
        complete = self._complete_lists if retests else None
        self.cells, example_rows = _cells(lists, target, complete)
        segments = lists.segments if lists.segments and lists.segments.names else None
        self._segments = segments
        self._has_whole_lists = not segments or _has_whole_lists(lists, segments, target)
        member_cells, member_tallies = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        holding = [each for each in target.tallied if _holds_unknown(each, lists)]
        blanks = _blanks_as_group(lists) if holding else None
        counted_in = [(constraint, lists) for constraint in target.tallied]
        if blanks is not None:
            counted_in += [(constraint, blanks) for constraint in holding]
        if complete is not None:
            counted_in += [(constraint, complete) for constraint in self._pool_ratios]
        for constraint, part in counted_in:
            tally = tally_by_group(part) if part is blanks else constraint.tally(part)
            counted = tally.contributions(example_rows)
            block = TallyBlock(
                constraint=constraint,
                first=self.count,
                names=tally.names,
                sizes=tally.sizes,
                attribute=tally.attribute,
                segments=(None,),
                categories=tally.categories,
                set_aside=tally.set_aside,
                is_retest=part is complete,
                is_of_unknown=part is blanks,
            )
            member_cells.append(counted.rows)
            member_tallies.append(self._add(block, 0, counted))
            if segments and constraint.by_segment:
                codes = segments.codes[example_rows[counted.rows]]
                tallies = self._add(self._by_segment(block, segments, part), codes, counted)
                member_cells.append(counted.rows[codes != UNKNOWN])
                member_tallies.append(tallies[codes != UNKNOWN])
        entries = np.concatenate(member_cells), np.concatenate(member_tallies)
        shape = len(example_rows), self.count
        self.membership = sparse.csr_array((np.ones(len(entries[0])), entries), shape)
        self.membership.sort_indices()
        self.weighted = self.of_table("exposure")

    def _add(
        self, block: TallyBlock, segments: np.ndarray | int, counted: Contributions
    ) -> np.ndarray:
        """Append a block, and return the tally of each contribution in the flat vector."""
        self.blocks.append(block)
        self.count = block.span.stop
        check_tallies(self.count)
        _, n_categories, n_names = block.shape
        families = np.asarray(segments, np.int64) * n_categories + counted.categories
        return block.first + families * n_names + counted.names

    def _by_segment(self, overall: TallyBlock, segments: Groups, lists: Candidates) -> TallyBlock:
        """A ratio has other denominators in each segment. Other sizes are the same in all."""
        block = replace(overall, first=self.count, segments=segments.names)
        if not isinstance(block.constraint, RatioConstraint):
            return block
        role = block.constraint.compares
        groups = lists.groups if role == "group" else lists.user_groups
        assert groups is not None
        set_aside = np.array([groups.are_aside(segment) for segment in segments.names])
        sizes = sizes_by_segment(lists, role)
        return replace(block, sizes=sizes[:, None], set_aside=set_aside[:, None])

    def of_table(self, *tables: str) -> np.ndarray:
        """bool[tallies]: whether each is steered by one of these tables of offsets."""
        marks = np.zeros(self.count, bool)
        for block in self.blocks:
            marks[block.span] = block.table in tables
        return marks

    def unknown_beside(self, other: TallyBlock) -> TallyBlock | None:
        """The block that counts the rows of unknown group beside another, if there is one."""
        alike = (
            block
            for block in self.blocks
            if block.is_of_unknown and (block.metric, block.scope) == (other.metric, other.scope)
        )
        return next(alike, None)

    def rows_in(self, block: TallyBlock) -> np.ndarray | None:
        """The candidates in each of a block's segments; None if those cut through lists."""
        lists, segments = self.lists, self._segments
        if block.segments[0] is None or segments is None:
            return np.array([len(lists) if lists.eligible is None else lists.eligible.sum()])
        if lists.eligible is not None:
            of_list = np.full(lists.n_queries, UNKNOWN)
            of_list[lists.queries] = segments.codes
            return np.bincount(of_list + 1, lists.eligible.sum(1), len(segments.names) + 1)[1:]
        return segments.sizes if self._has_whole_lists else None

    def of_cells(self, slots: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """The tallies, from each cell's chosen rows and the sum of their positions' weights."""
        if not self.weighted.any():
            return slots @ self.membership
        if self.weighted.all():
            return exposure @ self.membership
        return np.where(self.weighted, exposure @ self.membership, slots @ self.membership)

    def totals(self, rows: np.ndarray, ranks: np.ndarray) -> TallyTotals:
        """What these rows add up to at these ranks."""
        ones, weights = np.ones(len(rows)), position_weights(ranks)
        cells, n_cells = self.cells[rows], self.membership.shape[0]
        tallies = self.of_cells(
            np.bincount(cells, ones, n_cells), np.bincount(cells, weights, n_cells)
        )
        return TallyTotals(tallies, self._by_scope(rows, ones), self._by_scope(rows, weights))

    def _by_scope(self, rows: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """The sum of the rows' amounts: overall, and then in each segment."""
        if self._segments is None:
            return np.array([amounts.sum()])
        codes, n_codes = self._segments.codes[rows] + 1, len(self._segments.names) + 1
        return np.append(amounts.sum(), np.bincount(codes, amounts, n_codes)[1:])

    def checks(self, before: Chosen, after: Chosen) -> tuple[Check, ...]:
        """The target's checks of the rows `after` re-ranking, each with its figure `before`."""
        new = list(with_gaps_in_chosen(self._judge(after), self.lists, *after))
        old = new if before is after else self._judge(before)
        return tuple(
            replace(check, before=earlier.value) for earlier, check in zip(old, new, strict=True)
        )

    def _judge(self, chosen: Chosen) -> Iterator[Check]:
        totals, catalogue = self.totals(*chosen), self.lists.catalogue
        has_catalogue = bool(catalogue and catalogue.is_listed)
        retests = self._count_retests(chosen)
        unknown = self.unknown.count(*chosen) if self._judges_unknown else None
        for block in self.blocks:
            if block.is_retest or block.is_of_unknown:
                continue
            counts = replace(block.counts(totals), has_catalogue=has_catalogue)
            is_vouched = self.target.policy.whole_pool
            if is_flattered(METRICS[block.metric], has_catalogue) and not is_vouched:
                counts = replace(
                    counts,
                    truncation=[self._truncation[segment] for segment in block.segments],
                    in_complete_lists=retests.get((block.metric, block.segments[0])),
                )
            if unknown:
                counts = replace(counts, unknown=[unknown[segment] for segment in block.segments])
                counts = replace(counts, plain=self._plain(block))
            doubt = block.constraint.doubt(self.lists, chosen[0], self.target.k)
            yield from block.constraint.judge(replace(counts, doubt=doubt))
        if cap := self.target.find(ProviderCap):
            yield from cap.judge(self._crowding(chosen[0], cap))

    def needed_ratios(self, chosen: Chosen) -> Aims:
        """Each ratio that has to exceed its bound among the known, to hold for the true groups."""
        if not self.unknown.has_unknown:
            return {}
        totals, unknown, needed = self.totals(*chosen), self.unknown.count(*chosen), {}
        for block in self.blocks:
            if block.is_retest or (plain := self._plain(block)) is None:
                continue
            tallies, sizes = block.of(totals.tallies)[:, 0], block.compared_sizes[:, 0]
            bound = block.bounds[0]
            for at, segment in enumerate(block.segments):
                ratio = unknown[segment].needed_ratio(bound, tallies[at], plain[at], sizes[at])
                if ratio > bound.low:
                    needed[block.metric, segment] = ratio
        return needed

    def _plain(self, block: TallyBlock) -> np.ndarray | None:
        """As `Counts.plain`, for a ratio of groups beside which the unknown get no offset."""
        if not METRICS[block.metric].needs_pool or self.lists.eligible is not None:
            return None
        by_segment = block.segments[0] is not None
        return self.unknown.plain_tallies(block.constraint.by_position, by_segment)

    @cached_property
    def unknown(self) -> UnknownCounter:
        """Counts the rows of unknown group."""
        return UnknownCounter(self.lists, self.target.k)

    @property
    def _judges_unknown(self) -> bool:
        return self.target.needs("group") and self.unknown.has_unknown

    @cached_property
    def _truncation(self) -> dict[str | None, Truncation]:
        return Truncation.by_segment(self.lists, self.target.k)

    @property
    def _pool_ratios(self) -> list[TalliedConstraint]:
        return [each for each in self.target.tallied if METRICS[each.metric].needs_pool]

    @cached_property
    def _complete_lists(self) -> Candidates | None:
        """The same rows, with groups only in the complete lists. None if no retest is needed."""
        lists, groups = self.lists, self.lists.groups
        if groups is None or not self._pool_ratios or self.target.policy.whole_pool:
            return None
        scopes = self._truncation.values()
        if not any(scope.needs_retest and not scope.looks_truncated for scope in scopes):
            return None
        codes = np.where(self._truncation[None].complete[lists.queries], groups.codes, UNKNOWN)
        return replace(lists, groups=replace(groups, codes=codes, parts=()))

    @property
    def has_retests(self) -> bool:
        """Whether some blocks count only the complete lists."""
        return any(block.is_retest for block in self.blocks)

    @cached_property
    def _with_retests(self) -> "Tallies":
        return Tallies(self.lists, self.target, retests=True)

    def _count_retests(self, chosen: Chosen) -> dict[tuple[str, str | None], Counts]:
        """The ratios' counts in the complete lists, by their block's metric and first segment."""
        if self._complete_lists is None:
            return {}
        tallies = self if self.has_retests else self._with_retests
        totals = tallies.totals(*chosen)
        return {
            (block.metric, block.segments[0]): block.counts(totals)
            for block in tallies.blocks
            if block.is_retest
        }

    def _crowding(self, rows: np.ndarray, cap: ProviderCap) -> Counts:
        """The provider with most of these rows in one list, and the lists that are over the cap."""
        lists = self.lists
        assert lists.catalogue is not None and lists.providers is not None
        queries, providers, n_rows = rows_of_providers(lists.queries[rows], lists.providers[rows])
        worst = [n_rows.argmax()] if len(n_rows) else []
        return Counts(
            names=[id_text(lists.catalogue.provider_ids, providers[pair]) for pair in worst],
            tallies=n_rows[worst].reshape(1, 1, -1),
            attribute=lists.catalogue.attribute,
            doubt=cap.doubt(lists, rows, self.target.k),
            lists=lists.n_queries,
            lists_outside=len(np.unique(queries[n_rows > cap.max_per_provider])),
        )


def _holds_unknown(constraint: TalliedConstraint, lists: Candidates) -> bool:
    """Whether the solvers bound the rows of unknown group beside this constraint.

    A re-ranker's ratio does not. They may be people who declined to answer, so the known make
    up for them: see `needed_ratios`.
    """
    if isinstance(constraint, GroupShares):
        is_held = any(bound.high < 1 for bound in constraint.bounds)
    else:
        is_held = METRICS[constraint.metric].needs_pool and lists.eligible is not None
    return is_held and bool(lists.group_totals[0])


def _blanks_as_group(lists: Candidates) -> Candidates:
    """The same rows, with those of unknown group as the one group."""
    groups, eligible = lists.groups_or_unknown, lists.eligible
    codes = np.where(groups.codes == UNKNOWN, 0, UNKNOWN)
    if eligible is not None:
        eligible = np.column_stack([eligible[:, 1:].sum(axis=1), eligible[:, 0]])
    return replace(lists, groups=Groups(codes, ("",), groups.attribute), eligible=eligible)


def _cells(
    lists: Candidates, target: Target, complete: Candidates | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cell, and one row of each cell. `complete` is as `Tallies._complete_lists`."""
    cells, n_cells = np.zeros(len(lists), np.int32), 1
    retested = [] if complete is None else [complete.groups_or_unknown.codes]
    for codes in (*_traits(lists, target), *retested):
        n_values = int(codes.max(initial=0)) + 2  # UNKNOWN is a value too.
        crossed = cells * np.int64(n_values) + (codes + 1)
        # Both number the combinations that occur. Counting is quicker where few are possible.
        if n_cells * n_values > 4 * len(cells):
            cells = np.unique(crossed, return_inverse=True)[1].astype(np.int32)
        else:
            cells = (np.cumsum(np.bincount(crossed) > 0, dtype=np.int32) - np.int32(1))[crossed]
        n_cells = int(cells.max(initial=-1)) + 1
    example_rows = np.zeros(n_cells if len(cells) else 0, np.int64)
    example_rows[cells] = np.arange(len(cells))
    return cells, example_rows


def _traits(lists: Candidates, target: Target) -> Iterator[np.ndarray]:
    """Each row's code in the segments, and in every role that the target needs."""
    if lists.segments is not None:
        yield lists.segments.codes
    if target.needs("group") and lists.groups is not None:
        yield lists.groups.codes
    if target.needs("user_group") and lists.user_groups is not None:
        yield lists.user_groups.codes[lists.queries]
    if target.needs("category") and lists.categories is not None:
        yield lists.categories.codes
    if target.needs("provider") and lists.providers is not None:
        yield lists.providers
    if target.needs("item") and lists.items is not None:
        yield lists.items


def _has_whole_lists(lists: Candidates, segments: Groups, target: Target) -> bool:
    """Whether each list lies in one segment. If the target needs that, it has to be so."""
    segment_of_list = np.full(lists.n_queries, UNKNOWN)
    segment_of_list[lists.queries] = segments.codes
    is_stray = segment_of_list[lists.queries] != segments.codes
    if is_stray.any() and target.needs_whole_lists:
        row = int(is_stray.argmax())
        codes = segments.codes[row], segment_of_list[lists.queries[row]]
        both = listing((*segments.names, "")[code] for code in codes)
        raise InputError(
            f"for this target, all rows of a list must be in one segment, but one list has {both} "
            f"in {segments.attribute!r}; {option('by')} can name a column of the queries or users"
        )
    return not is_stray.any()
