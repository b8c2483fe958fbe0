"""Helpers for metrics whose labels are clicks, weighted by the inverse of their propensities.

They cover what a click log cannot show (rows that were never displayed), and how the error of
estimated propensities enters an interval (by the delta method: a figure's *drift* is its slope in
the logarithm of each position's propensity).
"""

from collections.abc import Container, Iterable, Iterator

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.errors import option
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import Key
from evenrank.metrics.standing import set_aside
from evenrank.reasons import Reason

# Unseen rows are harmless up to this share of a group's relevant rows: were they all relevant, an
# error rate could move by about this much.
_HARMLESS_SHARE = 0.01


def stand_ins(lists: Candidates) -> list[str]:
    """Metrics to add for clicks. They give no NDCG, so user groups are judged by pairwise error."""
    return [] if lists.propensities is None else ["user_group_gap"]


def click_caveats(lists: Candidates) -> Iterator[str]:
    """Notes on how a log of clicks was read. None for other tables."""
    if lists.propensities is None or lists.shown_at is None:
        return
    if lists.order is lists.scores:
        yield (
            "The lists are judged in the order of their scores, and a position only weighs a "
            f"click. To judge them as shown, audit them with the positions as {option('rank')} too."
        )
    if np.isfinite(lists.shown_at).all():
        yield "Only the log's rows are judged: candidates that were never shown can hide a gap."


def unseen_doubt(m: Measurement) -> Reason | None:
    """`never_shown` for the groups that take part in a measurement."""
    if m.lists.propensities is None:
        return None
    return never_shown(m.lists, m.groups, m.user_groups, m.shared(set_aside))


def never_shown(
    lists: Candidates,
    of_rows: Iterable[Groups],
    of_users: Iterable[Groups],
    aside: Container[Key] = (),
) -> Reason | None:
    """Why no gap in pairwise errors can pass, if a log never showed too many of a group's rows.

    Args:
        lists: The log's rows.
        of_rows: The groups of the rows, for each attribute.
        of_users: The groups of the lists' users, for each attribute.
        aside: Each (attribute, group) to ignore.

    Returns:
        A reason that names the group with the largest unseen share, or else says that too many rows
        were barely seen, or None.
    """
    if lists.shown_at is None or lists.propensities is None:
        return None
    columns = [np.isinf(lists.shown_at), np.asarray(lists.labels), np.ones(len(lists))]
    totals: dict[reasons.Group | None, np.ndarray] = {None: np.sum(columns, axis=1)}
    for groups in (*of_rows, *(users.take(lists.queries) for users in of_users)):
        by_group = np.transpose([groups.totals(column)[1:] for column in columns])
        for name, sums in zip(groups.names, by_group, strict=True):
            if (groups.attribute, name) not in aside:
                totals[name, groups.attribute] = sums
    unseen_shares = {
        group: unseen / size
        for group, (unseen, relevant, size) in totals.items()
        if unseen > _HARMLESS_SHARE * relevant
    }
    if not unseen_shares:
        share = lists.propensities.barely_seen
        return reasons.barely_seen(share) if share else None
    worst = max(unseen_shares, key=lambda group: unseen_shares[group])
    return reasons.never_shown(unseen_shares[worst], worst)


def estimated_places(m: Measurement) -> tuple[np.ndarray, int] | None:
    """Each row's position from 0, and the number of positions, if propensities were estimated."""
    propensities, shown_at = m.lists.propensities, m.lists.shown_at
    if propensities is None or m.units.rows.errors is None or shown_at is None:
        return None
    places = np.rint(np.where(np.isinf(shown_at), 0, shown_at - 1)).astype(np.intp)
    return places, len(propensities.values)


def drift_of_sum(
    m: Measurement, amounts: np.ndarray, cells: np.ndarray | int, count: int
) -> np.ndarray | None:
    """float[position, cell]: the drift of each cell's Σ amounts. None unless it was estimated.

    `amounts` and `cells` go by row, and there are `count` cells. Each amount is a multiple of its
    row's label, which is a click over a propensity, so its slope is minus itself.
    """
    if (estimated := m.shared(estimated_places)) is None:
        return None
    places, width = estimated
    sums = np.bincount(places * (count + 1) + cells + 1, amounts, width * (count + 1))
    return -sums.reshape(width, -1)[:, 1:]
