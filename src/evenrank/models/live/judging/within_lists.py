"""Tests the running totals for a gap within lists that a pooled ratio hides.

The rule is that of `metrics.within_lists`, on the sums that `kernels.live.by_group` keeps.
"""

from collections.abc import Sequence

import numpy as np

from evenrank import reasons
from evenrank.data.groups import CROSSED
from evenrank.fairness.check_table import CheckTable
from evenrank.fairness.checks import Check
from evenrank.fairness.hidden_gaps import bound_for_counts
from evenrank.kernels.live import totals as cells
from evenrank.metrics.strata import StratumSums, combined_ratio
from evenrank.metrics.within_lists import are_hidden, are_suspect
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.live.totals import PAIR_TABLES
from evenrank.reasons import Reason

_KINDS = {"impact_ratio": cells.SLOTS, "exposure_ratio": cells.EXPOSURE}


def with_gaps_in_totals(checks: CheckTable, scopes: np.ndarray, snapshot: Snapshot) -> CheckTable:
    """A constraint's checks in these scopes, with a doubt on a ratio that the lists contradict."""
    if checks.metric not in _KINDS:
        return checks
    # Every term is a sum over lists, so one factor rescales them all under a window.
    fade, tables, segments = snapshot.latest_weight, snapshot.tables, snapshot.names["segment"]
    attribute = CROSSED.join(snapshot.settings.roles.group)

    def doubt_of(check: Check) -> Reason | None:
        if not (check.bound and check.bound.low):
            return None
        scope = 0 if check.segment is None else 1 + segments.index(check.segment)
        kind, least = _KINDS[check.metric], bound_for_counts(check, bool(segments))
        names = [(name, attribute) for name in snapshot.names["group"]]
        tallies, sizes = tables["groups"][scope, [kind, cells.ROWS]]
        pairs = np.array([tables[name][scope] for name in PAIR_TABLES]) / fade
        doubt = _gap_in_pairs(_sums(pairs, kind), tallies, sizes, least, names)
        if doubt or len(names) <= cells.MOST_PAIRED:
            return doubt
        sides = tables["against_rest"][scope].reshape(2, cells.TERMS, -1).swapaxes(0, 1) / fade
        return _gap_against_rest(_sums(sides, kind), tallies, sizes, least, names)

    return checks.withhold_passes(doubt_of, _have_gaps(snapshot, _KINDS[checks.metric])[scopes])


@np.errstate(divide="ignore", invalid="ignore")
def _have_gaps(snapshot: Snapshot, kind: int) -> np.ndarray:
    """bool[scope], False where no ratio within lists is far enough below its pooled one to test."""
    table, hits = snapshot.tables["groups"], snapshot.tables[PAIR_TABLES[cells.HITS + kind]]
    if table.shape[2] > cells.MOST_PAIRED:
        return np.ones(len(table), bool)
    rates = table[:, kind] / table[:, cells.ROWS]
    within, pooled = hits / hits.swapaxes(1, 2), rates[:, :, None] / rates[:, None]
    # A little lower, as the test itself rescales the sums and so rounds otherwise.
    are_low = are_suspect(within * (1 - 1e-9), pooled, np.inf, is_counted=True)
    return np.asarray(are_low.any(axis=(1, 2)))


def _sums(terms: np.ndarray, kind: int) -> StratumSums:
    """Those for slots or for exposure, from an array with the kernel's terms on its first axis."""
    return StratumSums(
        *terms[[cells.HITS + kind, cells.SPREAD + kind, cells.WEIGHT, cells.SQUARES]]
    )


@np.errstate(divide="ignore", invalid="ignore")
def _gap_in_pairs(
    sums: StratumSums,
    tallies: np.ndarray,
    sizes: np.ndarray,
    least: float,
    names: Sequence[reasons.Group],
) -> Reason | None:
    """`sums` are [group, other group], of the first groups. The other arrays are [group]."""
    rates, count = (tallies / sizes)[: len(sums.hits)], int(np.count_nonzero(sizes))
    others = StratumSums(*(each.T for each in sums))
    found = _widest(sums, others, rates[:, None] / rates, least, count * (count - 1) // 2)
    if found is None:
        return None
    ratio, group, base = found
    return reasons.gap_within_lists(names[group], names[base], ratio)


@np.errstate(divide="ignore", invalid="ignore")
def _gap_against_rest(
    sums: StratumSums,
    tallies: np.ndarray,
    sizes: np.ndarray,
    least: float,
    names: Sequence[reasons.Group],
) -> Reason | None:
    """`sums` are [side, group]: each group's, and then those of the rest of its lists."""
    rates = np.array([tallies / sizes, (tallies.sum() - tallies) / (sizes.sum() - sizes)])
    others = StratumSums(*(each[::-1] for each in sums))
    found = _widest(sums, others, rates / rates[::-1], least, int(np.count_nonzero(sizes)))
    if found is None:
        return None
    ratio, rest_trails, group = found
    return reasons.gap_against_rest(names[group], ratio, leads=bool(rest_trails))


def _widest(
    sums: StratumSums, others: StratumSums, pooled: np.ndarray, least: float, tests: int
) -> tuple[float, int, int] | None:
    """The lowest ratio within lists that its `pooled` ratio hides, and its two indices."""
    sums, others = (StratumSums(*map(np.ravel, side)) for side in (sums, others))
    within = sums.hits / others.hits
    is_hidden = are_hidden(
        within,
        pooled.ravel(),
        lambda _: combined_ratio(sums, others),
        least,
        tests,
        is_counted=True,
    )
    if not is_hidden.any():
        return None
    lowest = int(np.where(is_hidden, within, np.inf).argmin())
    row, column = divmod(lowest, pooled.shape[1])
    return float(within[lowest]), row, column
