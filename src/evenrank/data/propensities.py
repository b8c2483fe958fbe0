"""How often each position is looked at, and its estimate from items that change position."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from evenrank.data.roles import ESTIMATE
from evenrank.errors import InputError, option
from evenrank.limits import MAX_ESTIMATED_POSITIONS, check_limit

LISTED = "list"
BY_POSITION = (ESTIMATE, LISTED)
FEW_CLICKS = 30
_HARMLESS_SHARE = 0.05  # of the clicks, at positions that nothing ties to the others
_STEPS, _LONGEST_STEP = 100, 1.0


@dataclass(frozen=True)
class Propensities:
    """By position, from 1, with NaN where there is none. `source` says where they came from.

    An estimate has the `covariance` of its logarithms.
    """

    source: str
    values: np.ndarray
    shown: np.ndarray
    clicks: np.ndarray
    covariance: np.ndarray | None = None

    def records(self, confidence: float) -> list[dict[str, Any]]:
        """Each position that was shown, as plain values. An interval holds for its own alone."""
        reach = np.full(len(self.values), np.nan)
        if self.covariance is not None:
            reach = np.exp(ndtri((1 + confidence) / 2) * np.sqrt(self.covariance.diagonal()))
        ends = {"propensity": self.values, "low": self.values / reach, "high": self.values * reach}
        return [
            {"position": at + 1, "shown": int(self.shown[at]), "clicks": round(self.clicks[at])}
            | {name: None if np.isnan(own[at]) else float(own[at]) for name, own in ends.items()}
            for at in np.flatnonzero(self.shown).tolist()
        ]

    def errors(self, generator: np.random.Generator, count: int) -> np.ndarray | None:
        """[position, draw]: what the logarithms of an estimate could be off by."""
        if (root := self.spread) is None:
            return None
        return np.einsum("pq,qr->pr", root, generator.normal(size=(root.shape[1], count)))

    @property
    def spread(self) -> np.ndarray | None:
        """[position, source]: one standard deviation of each independent source of that error."""
        if self.covariance is None:
            return None
        free = np.flatnonzero(self.covariance.diagonal())
        root = np.zeros((len(self.values), len(free)))
        root[free] = np.linalg.cholesky(self.covariance[np.ix_(free, free)])
        return root


def estimate_propensities(
    items: np.ndarray, places: np.ndarray, clicks: np.ndarray
) -> Propensities:
    """The best fit of clicks = propensity[place] · relevance[item]. Places count from 0.

    Given an item's total of clicks, how they fall to its positions depends on the propensities
    alone. That likelihood is concave, and Newton's method climbs it in a few steps.
    """
    width = int(places.max()) + 1
    advice = f"Leave out the rows below them, or give {option('propensity')} as a list."
    check_limit("positions to estimate", width, MAX_ESTIMATED_POSITIONS, advice)
    totals = np.bincount(places), np.bincount(places, clicks)
    shown, clicked = (
        sparse.csr_array((own, (items, places))) for own in (np.ones(len(items)), clicks)
    )
    known = _connected(shown, clicked, *totals)
    shown, clicked = shown[:, known], clicked[:, known]
    by_item = clicked.sum(axis=1)
    telling = np.flatnonzero((by_item > 0) & (np.diff(shown.indptr) > 1))
    logs, information = _fit(shown[telling], by_item[telling], clicked[telling].sum(axis=0))
    # Only ratios can be known, and the model has every relevant item clicked where looks are sure.
    free = np.flatnonzero(np.arange(len(known)) != logs.argmax())
    values, covariance = np.full(width, np.nan), np.zeros((width, width))
    values[known] = np.exp(logs - logs.max())
    covariance[np.ix_(known[free], known[free])] = np.linalg.inv(information[np.ix_(free, free)])
    return Propensities(ESTIMATE, values, *totals, covariance)


def _connected(
    shown: sparse.csr_array, clicked: sparse.csr_array, rows: np.ndarray, clicks: np.ndarray
) -> np.ndarray:
    """The positions that have an estimate: from each to each, a chain of clicked items leads."""
    links = clicked.T @ shown
    links.eliminate_zeros()
    parts = connected_components(links, connection="strong")[1]
    is_known = parts == np.bincount(parts, clicks).argmax()
    lost = clicks[~is_known]
    is_alone = is_known.sum() == 1 < np.count_nonzero(rows)
    if is_alone or lost.max(initial=0) >= FEW_CLICKS or lost.sum() > _HARMLESS_SHARE * clicks.sum():
        cause = "no item is shown at two positions, so"
        if np.diff(shown.indptr).max() > 1:
            apart = np.flatnonzero(~is_known & (clicks >= min(lost.max(), 1)) & (rows > 0))[0] + 1
            cause = (
                f"no clicked items move between positions {apart} and {is_known.argmax() + 1}, "
                "even by way of others, so"
            )
        raise InputError(
            f"the propensities cannot be estimated: {cause} being looked at cannot be told from "
            f"being liked. Shuffle some of the lists, or give {option('propensity')} as a list or "
            "a column"
        )
    return np.flatnonzero(is_known)


def _fit(
    shown: sparse.csr_array, by_item: np.ndarray, by_place: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the propensities, less the first's, and their Fisher information."""
    logs = np.zeros(shown.shape[1])
    for _ in range(_STEPS):
        looks = shown @ sparse.diags_array(np.exp(logs))
        shares = sparse.diags_array(1 / looks.sum(axis=1)) @ looks
        expected = sparse.diags_array(by_item) @ shares
        information = np.diag(expected.sum(axis=0)) - (shares.T @ expected).toarray()
        step = np.linalg.solve(information[1:, 1:], (by_place - expected.sum(axis=0))[1:])
        if (length := np.abs(step).max(initial=0)) < 1e-9:
            break
        logs[1:] += step * min(1, _LONGEST_STEP / length)
    return logs, information
