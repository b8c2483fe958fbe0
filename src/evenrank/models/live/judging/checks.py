"""From running totals to the target's checks.

This module only reads the totals into `Counts`. Each constraint judges its own, as it does in a
batch. Under a window, the counts are the decayed totals.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from math import isclose
from typing import NamedTuple

import numpy as np

from evenrank import reasons
from evenrank.data.groups import CROSSED
from evenrank.data.names import name_key
from evenrank.data.truncation import Truncation, is_flattered
from evenrank.fairness.check_table import CheckTable
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints import (
    Capacity,
    Equity,
    ExposureRatio,
    GroupShares,
    ImpactRatio,
    ProviderCap,
    ProviderFloor,
    TalliedConstraint,
)
from evenrank.fairness.counts import Counts
from evenrank.fairness.unknown_groups import compares_ranked_groups
from evenrank.kernels.live import totals as cells
from evenrank.kernels.live.multipliers import allowance
from evenrank.kernels.live.stock import PEAK
from evenrank.limits import MAX_CATEGORIES, MAX_GROUPS
from evenrank.metrics.record import METRICS
from evenrank.models.live.judging.strays import with_stray_doubts, without_forgotten
from evenrank.models.live.judging.unknown_rows import (
    guessed_dues,
    lookalike_items,
    unknown_groups,
    unknown_providers,
    unplaced_items,
    with_lookalike_remarks,
)
from evenrank.models.live.judging.verdict import LiveChecks
from evenrank.models.live.judging.within_lists import with_gaps_in_totals
from evenrank.models.live.market.ages import Departed
from evenrank.models.live.market.dues import standing
from evenrank.models.live.short_lists import judge_fill
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.live.totals import TRACE
from evenrank.reasons import Reason

# Among fewer, lists of many lengths too often have a whole number for their mean.
_FEWEST_LISTS_FOR_A_LENGTH = 200
# So small a part of the slots cannot move a ratio by much.
_HARMLESS = 0.02
_sort_key = lru_cache(maxsize=MAX_CATEGORIES + 3 * MAX_GROUPS)(name_key)


class _Tallied(NamedTuple):
    """One constraint's totals. Their first axis is the state's scopes, and not yet segments.

    Attributes:
        counts: `tallies` and `sizes` in every scope. `_in_scopes` fills in the rest.
        strain: For a ratio, [scope, category, name]: how long each group's bound has resisted.
    """

    counts: Counts
    strain: np.ndarray | None = None


def judge_totals(snapshot: Snapshot) -> LiveChecks:
    """Judge each constraint over all traffic, and then in each segment that has had a row."""
    settings = snapshot.settings
    has_rows = snapshot.recent("scopes")[1:, cells.ROWS, 0] > TRACE
    segment_scopes = 1 + _sorted_by_name(snapshot.names["segment"], has_rows)
    tables: list[CheckTable] = []
    are_mild: list[np.ndarray | bool] = []
    for constraint in settings.target.tallied:
        everywhere, strain = _tallied(constraint, snapshot)
        scope_sets = [np.zeros(1, np.int64)]
        if constraint.by_segment and len(segment_scopes):
            scope_sets.append(segment_scopes)
        for scopes in scope_sets:
            checks = constraint.judge(_in_scopes(everywhere, scopes, constraint, snapshot))
            if isinstance(constraint, ProviderFloor):
                checks = with_lookalike_remarks(checks, snapshot)
            tables.append(with_gaps_in_totals(checks, scopes, snapshot))
            are_mild.append(strain is not None and _are_mild(checks, strain[scopes], snapshot))
    for check in _checks_of_each_list(snapshot):
        tables.append(CheckTable.of(check.metric, [check]))
        are_mild.append(False)
    if settings.roles.by and not len(segment_scopes):
        doubt = reasons.no_row_has_segment(CROSSED.join(settings.roles.by))
        tables = [table.with_doubt(doubt) for table in tables]
    return LiveChecks(with_stray_doubts(tables, snapshot), are_mild)


def _are_mild(ratios: CheckTable, strain: np.ndarray, snapshot: Snapshot) -> np.ndarray | bool:
    """Marks the ratios whose `strain` [scope, category, group] has made their offsets mild."""
    if ratios.all_pass or not strain.size:
        return False
    most_strain = allowance(float(snapshot.lists), snapshot.settings.controller_params())
    are_mild = np.zeros(len(ratios), bool)
    are_mild[np.flatnonzero(strain > most_strain) // strain.shape[2]] = True
    return are_mild


def _tallied(constraint: TalliedConstraint, snapshot: Snapshot) -> _Tallied:
    """Read the tables that the kernel keeps for this kind of constraint."""
    match constraint:
        case ImpactRatio() | ExposureRatio():
            return _group_rates(snapshot, constraint.by_position)
        case Equity():
            return _category_rates(snapshot, constraint)
        case GroupShares():
            return _Tallied(_group_shares(snapshot, constraint))
        case ProviderFloor():
            return _Tallied(_provider_slots(snapshot))
        case Capacity():
            return _Tallied(_item_lists(snapshot))
    raise AssertionError("LiveSettings refuses any other kind")


def _in_scopes(
    counts: Counts, scopes: np.ndarray, constraint: TalliedConstraint, snapshot: Snapshot
) -> Counts:
    """The counts of some scopes, with their names, their slots and what could bring a doubt."""
    totals, metric = snapshot.recent("scopes")[scopes, :, 0], METRICS[constraint.metric]
    slots, exposure = _without_traces(totals[:, : cells.EXPOSURE + 1], axis=1).T
    names, sizes, truncation = [None, *snapshot.names["segment"]], counts.sizes, None
    if is_flattered(metric, counts.has_catalogue):
        is_ranked = _is_ranked(snapshot)
        truncation = [_truncation(each, snapshot, is_ranked) for each in totals]
    counts = replace(
        counts,
        tallies=counts.tallies[scopes],
        sizes=sizes[scopes] if isinstance(sizes, np.ndarray) and sizes.ndim == 3 else sizes,
        slots=slots,
        exposure=exposure,
        segments=[names[scope] for scope in scopes.tolist()],
        plain=None if counts.plain is None else counts.plain[scopes],
        departed=None if counts.departed is None else counts.departed[scopes],
        unknown=unknown_groups(snapshot, scopes) if compares_ranked_groups(metric.name) else None,
        truncation=truncation,
    )
    return _with_retest(counts) if metric.needs_pool else counts


def _with_retest(counts: Counts) -> Counts:
    """With an estimate of the groups' tallies in the complete lists, where many lists are suspect.

    The totals do not say whose rows the suspect lists hold, so they get the usual mix.
    """
    shares = np.array(
        [each.suspect_share if each.caveat else 0 for each in counts.truncation or ()]
    )
    if not shares.any():
        return counts
    sizes = np.broadcast_to(counts.sizes, counts.tallies.shape)
    mix = sizes / np.maximum(sizes.sum(axis=2, keepdims=True), TRACE)
    in_suspects = shares[:, None, None] * counts.tallies.sum(axis=2, keepdims=True) * mix
    complete = replace(counts, tallies=np.maximum(counts.tallies - in_suspects, 0))
    return replace(counts, in_complete_lists=complete)


def _mean_length(totals: np.ndarray, k: int) -> float:
    """Of one scope's lists that pass someone over, or 0 if they are too few to tell by."""
    suspect = totals[cells.SUSPECT_PLACES]
    lists = (totals[cells.PLACES] - suspect) / k
    return (totals[cells.ROWS] - suspect) / lists if lists >= _FEWEST_LISTS_FOR_A_LENGTH else 0


def _is_ranked(snapshot: Snapshot) -> bool:
    """Whether the lists are known to have ranks.

    Lists that have ranks alone show it: the range of their scores is one less than their length.
    """
    count, ranges = snapshot.recent("scales")[0].sum(axis=1)
    length = _mean_length(snapshot.recent("scopes")[0, :, 0], snapshot.settings.target.k)
    has_ranks = bool(snapshot.settings.roles.rank) or snapshot.catalogue.has_ranks
    return has_ranks or isclose(ranges + count, length * count)


def _truncation(totals: np.ndarray, snapshot: Snapshot, is_ranked: bool) -> Truncation:
    """From one scope's row of the table "scopes"."""
    target = snapshot.settings.target
    is_vouched = target.policy.whole_pool or snapshot.settings.is_vouched
    found = Truncation.from_totals(
        suspect_lists=totals[cells.SUSPECT_LISTS],
        suspect_share=totals[cells.SUSPECT_PLACES] / max(totals[cells.PLACES], TRACE),
        full=totals[cells.SUSPECT_FULL],
        beside=max(totals[cells.JUST_OVER], totals[cells.JUST_UNDER]),
        ranked_length=_mean_length(totals, target.k) if is_ranked else 0,
        k=target.k,
        vouched=is_vouched,
    )
    if is_vouched or found.cut_length:
        return found
    return replace(found, cut_length=snapshot.catalogue.cut_length)


def _group_rates(snapshot: Snapshot, by_position: bool) -> _Tallied:
    """Each group's slots, or its exposure, against its candidates."""
    names, columns = snapshot.names["group"], snapshot.settings.roles.group
    table, kind = snapshot.recent("groups"), cells.EXPOSURE if by_position else cells.SLOTS
    groups = _compared_groups(names, table[0, cells.ROWS], columns)
    groups = without_forgotten(groups, snapshot, "group")
    plain = snapshot.recent("plain")[:, [kind, cells.ROWS]]
    counts = Counts(
        names=[names[code] for code in groups],
        plain=None if snapshot.settings.counts_eligible else plain[..., groups],
        tallies=_without_traces(table[:, kind, None][..., groups], axis=2),
        sizes=_without_traces(table[:, cells.ROWS, None][..., groups]),
        attribute=CROSSED.join(columns),
        doubt=reasons.COUNTED_AMONG_BEST if _lacks_eligible(snapshot) else None,
    )
    return _Tallied(counts, snapshot.tables["group_strain"][:, kind, None])


def _lacks_eligible(snapshot: Snapshot) -> bool:
    """Whether a recommender's totals were resumed from ones that counted only its pools."""
    slots = snapshot.recent("scopes")[0, cells.SLOTS, 0]
    counted = snapshot.recent("eligible")[0, 0, 0]
    return snapshot.settings.counts_eligible and bool(slots - counted > _HARMLESS * slots)


def _category_rates(snapshot: Snapshot, equity: Equity) -> _Tallied:
    """Each user group's slots of each category, against its lists."""
    names, columns = snapshot.names, snapshot.settings.roles.user_group
    lists = snapshot.recent("users")
    is_judged = (snapshot.recent("offered")[0, 0] > TRACE) | (equity.only_categories is not None)
    categories = _sorted_by_name(names["category"], is_judged)
    groups = _compared_groups(names["user_group"], lists[0, 0], columns)
    groups = without_forgotten(groups, snapshot, "user_group")
    # With no category there is still one check, which is undefined.
    shown = snapshot.recent("shown")[:, categories] if len(categories) else np.zeros(lists.shape)
    # The totals count a row once for each category, and only for users of known group.
    slots = snapshot.recent("scopes")[0, cells.SLOTS, 0]
    all_lists = snapshot.recent("scopes")[0, cells.PLACES, 0] / snapshot.settings.target.k
    slots *= min(lists[0].sum() / max(all_lists, TRACE), 1)
    counts = Counts(
        doubt=equity.blanks_doubt(len(categories), shown[0].sum(), slots),
        names=[names["user_group"][code] for code in groups],
        tallies=_without_traces(shown[..., groups], axis=2),
        sizes=_without_traces(lists[..., groups]),
        attribute=CROSSED.join(columns),
        categories=[names["category"][code] for code in categories] or (None,),
    )
    return _Tallied(counts, snapshot.tables["category_strain"][:, categories])


def _group_shares(snapshot: Snapshot, shares: GroupShares) -> Counts:
    """The slots, or the exposure, of the groups that have a share. They have the first codes."""
    table, count = snapshot.recent("groups"), len(shares.bounds)
    kind = cells.EXPOSURE if shares.by_position else cells.SLOTS
    return Counts(
        names=snapshot.names["group"][:count],
        tallies=table[:, kind, None, :count],
        attribute=CROSSED.join(snapshot.settings.roles.group),
        offered=_without_traces(table[0, cells.ROWS, :count]),
    )


def _provider_slots(snapshot: Snapshot) -> Counts:
    """Each provider's slots, against the mean share of the offer that it has had."""
    catalogue, params = snapshot.catalogue, snapshot.settings.controller_params()
    got, fair, has_left, faded = standing(snapshot.recent, catalogue.dues, params)
    departed = catalogue.ages.departed_in(snapshot.names["segment"])
    if params.fading:  # Or what has faded would look like the share of items with no provider.
        departed = np.array([Departed(fair=traces) for traces in faded.sum(axis=1)])
    slots = snapshot.recent("scopes")[:, cells.SLOTS]
    shares = np.divide(fair, slots, out=np.zeros(fair.shape), where=slots > 0)
    return Counts(
        names=snapshot.names["provider"],
        tallies=got[:, None],
        sizes=shares[:, None],
        set_aside=has_left,
        departed=departed,
        attribute=snapshot.settings.roles.provider,
        has_catalogue=catalogue.is_listed,
        doubt=unplaced_items(snapshot) or guessed_dues(snapshot, got, fair),
    )


def _item_lists(snapshot: Snapshot) -> Counts:
    """The most of a capacity that each item has used, as it stood then. These never fade.

    Only the worst item and those that are over their capacity are given.
    """
    peaks = snapshot.catalogue.capacities.ledger[: snapshot.extent.item, PEAK]
    notable = peaks.argmax(0, keepdims=True) if len(peaks) else np.zeros(0, np.int64)
    if (highest := peaks[notable].max(initial=0)) > 1:
        notable = np.flatnonzero(peaks > 1)
    return Counts(
        names=[snapshot.names["item"][code] for code in notable.tolist()],
        tallies=np.maximum(peaks[notable], 0)[None, None],
        left_out=len(peaks) - len(notable) - snapshot.catalogue.ages.count_forgotten(),
        doubt=_missing_capacities(snapshot, peaks, any_used=highest > 0),
    )


def _missing_capacities(snapshot: Snapshot, peaks: np.ndarray, *, any_used: bool) -> Reason | None:
    """Why the capacities may have been kept only because they were not known.

    `any_used` tells whether any of the items' `peaks` is above 0.
    """
    catalogue = snapshot.catalogue
    is_lost = catalogue.fit_had_limits and not catalogue.has_listed_limits
    if not any_used or is_lost or catalogue.has_shown_unlisted:
        # A showing uses nothing only of an endless capacity.
        is_unlimited = np.isinf(catalogue.limits[: len(peaks)][peaks == 0])
        if not any_used and is_unlimited.all():
            return reasons.no_chosen_capacity(snapshot.settings.target.capacity)
        if is_unlimited.any() and (is_lost or catalogue.has_shown_unlisted):
            return reasons.CAPACITIES_LOST if is_lost else reasons.CAPACITIES_NOT_GIVEN
    return lookalike_items(snapshot)


def _checks_of_each_list(snapshot: Snapshot) -> Iterator[Check]:
    """The checks that every single list has to meet."""
    target = snapshot.settings.target
    if cap := target.find(ProviderCap):
        histogram = snapshot.tables["crowding"][0, 0]
        most = np.flatnonzero(histogram).max(initial=0)
        yield from cap.judge(
            Counts(
                names=[None],  # The totals do not say which provider it was.
                tallies=np.array([most] if most else []),
                attribute=snapshot.settings.roles.provider,
                doubt=unknown_providers(snapshot, cap, most),
                lists=snapshot.lists,
                lists_outside=int(histogram[cap.max_per_provider + 1 :].sum()),
            )
        )
    if capacity := target.find(Capacity):
        yield judge_fill(capacity, snapshot)


def _sorted_by_name(names: Sequence[str], is_kept: np.ndarray) -> np.ndarray:
    """The codes that are kept, sorted by name, so that the order of arrival does not show."""
    codes = _order_of(tuple(names))
    return codes[is_kept[codes]]


@lru_cache(maxsize=16)
def _order_of(names: tuple[str, ...]) -> np.ndarray:
    """The codes of all the names, sorted by name. The same names are sorted after every call."""
    keys = list(map(_sort_key, names))
    return np.array(sorted(range(len(names)), key=keys.__getitem__), np.int64)


def _without_traces(table: np.ndarray, axis: int | None = None) -> np.ndarray:
    """With 0 for each total that has all but faded, or whose sum along `axis` has."""
    weights = table if axis is None else table.sum(axis, keepdims=True)
    return np.where(weights > TRACE, table, 0.0)


def _compared_groups(names: Sequence[str], sizes: np.ndarray, columns: Sequence[str]) -> np.ndarray:
    """The codes of the groups that a ratio compares, sorted by name.

    If columns are crossed, a side table may have named just one part of a group, such as "female".
    That counts as an absent group only until a crossed group with that part has come.
    """
    if len(columns) < 2:
        return _sorted_by_name(names, np.ones(len(names), bool))
    crossed = name_key(CROSSED.join(["_", *(name for name in names if CROSSED in name), "_"]))
    is_part = [
        CROSSED not in name and CROSSED + name_key(name) + CROSSED in crossed for name in names
    ]
    return _sorted_by_name(names, (sizes > 0) | ~np.array(is_part, bool))
