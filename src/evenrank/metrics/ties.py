"""How far the order of tied rows could move a figure, for an exact audit.

A metric's value is its mean over all orders of tied rows. An exact audit is about the very lists
that will be shown, in which the ties fall one way, so its checks need the extremes as well.
"""

import numpy as np

from evenrank.data.groups import Groups
from evenrank.kernels.sorting import sort_order
from evenrank.metrics.intervals import Bounds
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.positions import Placement, discounts


def has_open_ties(m: Measurement) -> bool:
    """Whether the audit is exact, and some tie reaches into a top k."""
    return m.settings.exact and m.lists.has_top and bool(_tied(m.placement, m.k).any())


def place_weights(m: Measurement, *, by_position: bool) -> np.ndarray:
    """What each place of the top k is worth: its exposure if `by_position`, and else 1."""
    length = min(m.k, m.placement.longest)
    return discounts(length) if by_position else np.ones(length)


def row_extremes(
    placement: Placement, weights: np.ndarray, owners: np.ndarray, amounts: np.ndarray | None = None
) -> Bounds:
    """The weight of each row's place if its owner's rows lose every tie, and if they win every one.

    Args:
        placement: The rows' places.
        weights: float[places], not rising. Later places weigh 0.
        owners: int[rows], such as each row's group.
        amounts: float[rows]. Among an owner's tied rows, those with more go furthest.

    Returns:
        Two float[rows]. Summed over one owner's rows, times their amounts, they give the least and
        the most that this owner can get. Not all owners can reach the same extreme at once.
    """
    earliest, latest = placement.first.astype(np.intp), placement.last.astype(np.intp) - 1
    tied = np.flatnonzero(_tied(placement, len(weights)))
    rows = placement.order[tied]
    keys = [placement.queries[rows], placement.first[tied], owners[rows].astype(np.int64)]
    order = sort_order(keys if amounts is None else [*keys, -amounts[rows].astype(float)])
    # Number each row among those that share its list, its run of ties and its owner.
    starts_block = np.arange(len(tied)) == 0
    for key in keys:
        starts_block[1:] |= np.diff(key[order]) != 0
    steps = np.arange(len(tied))
    steps -= np.maximum.accumulate(np.where(starts_block, steps, 0))
    earliest[tied[order]] += steps
    latest[tied[order]] -= steps

    padded = np.append(weights, 0)
    least, most = np.zeros((2, len(placement.queries)))
    least[placement.order] = padded.take(latest, mode="clip")
    most[placement.order] = padded.take(earliest, mode="clip")
    return least, most


def rate_range(m: Measurement, groups: Groups, *, by_position: bool) -> Bounds | None:
    """Each group's least and greatest selection rate or mean exposure. None without open ties."""
    if not m.shared(has_open_ties):
        return None
    weights = place_weights(m, by_position=by_position)
    least, most = row_extremes(m.placement, weights, groups.codes, m.people)
    return m.units.people.mean(least, groups).value, m.units.people.mean(most, groups).value


def total_range(m: Measurement, groups: Groups, *, by_position: bool) -> Bounds:
    """Each group's fewest and most slots, or its least and most exposure, in all lists together."""
    weights = place_weights(m, by_position=by_position)
    least, most = row_extremes(m.placement, weights, groups.codes)
    return groups.totals(least)[1:], groups.totals(most)[1:]


def list_range(m: Measurement, amounts: np.ndarray, *, by_position: bool) -> Bounds:
    """Each list's least and greatest sum of amounts[row] times the weight of the row's place."""
    weights, one_owner = place_weights(m, by_position=by_position), np.zeros(len(amounts), int)
    least, most = row_extremes(m.placement, weights, one_owner, amounts)
    return m.placement.per_query(least * amounts), m.placement.per_query(most * amounts)


@np.errstate(divide="ignore", invalid="ignore")
def lowest_ratios(rates: Bounds, rivals: np.ndarray) -> np.ndarray:
    """Each group's least rate over the greatest rate of any other group among `rivals`.

    `rivals` is bool[groups], or bool[group, rival]. The ratio is NaN if both rates are 0.
    """
    least, most = rates
    is_rival = rivals & ~np.eye(len(least), dtype=bool)
    return least / np.fmax.reduce(np.where(is_rival, most, 0), axis=1, initial=0)


def _tied(placement: Placement, places: int) -> np.ndarray:
    """Along `placement.order`: whether the row is in a tie that reaches into the first places."""
    return (placement.first < places) & (placement.last - placement.first > 1)
