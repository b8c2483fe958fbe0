"""`Propensities`, the chance that each position is seen, and their estimate from a click log.

The estimate is the conditional maximum likelihood of the position-based click model. It needs
items that were shown at more than one position.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from evenrank.data.roles import ESTIMATE
from evenrank.errors import InputError, option
from evenrank.limits import MAX_ESTIMATED_POSITIONS, check_limit

LISTED = "list"
BY_POSITION = (ESTIMATE, LISTED)
# Fewer clicks than this say little about a position.
_FEW_CLICKS = 30
# The share of all clicks that may be at positions with no estimate.
_HARMLESS_SHARE = 0.05
_STEPS, _LONGEST_STEP = 100, 1.0


@dataclass(frozen=True)
class Propensities:
    """The chance that a row is seen at each position. Entry 0 is position 1.

    Attributes:
        source: `ESTIMATE`, `LISTED`, or words that name the column they came from.
        values: [position], with NaN where none is known.
        shown: [position], the number of rows shown there.
        clicks: [position], the number of clicks there.
        covariance: [position, position], that of the logarithms of `values`, if they are estimated.
        barely_seen: The share of a log's rows that were seen too rarely to tell their relevance.
    """

    source: str
    values: np.ndarray
    shown: np.ndarray
    clicks: np.ndarray
    covariance: np.ndarray | None = None
    barely_seen: float = 0.0

    def records(self, confidence: float) -> list[dict[str, float | None]]:
        """A JSON record for each position that was shown. Intervals are pointwise."""
        reach = np.full(len(self.values), np.nan)
        if self.covariance is not None:
            reach = np.exp(ndtri((1 + confidence) / 2) * np.sqrt(self.covariance.diagonal()))
        ends = {"propensity": self.values, "low": self.values / reach, "high": self.values * reach}
        return [
            {"position": at + 1, "shown": int(self.shown[at]), "clicks": round(self.clicks[at])}
            | {
                name: None if np.isnan(values[at]) else float(values[at])
                for name, values in ends.items()
            }
            for at in np.flatnonzero(self.shown).tolist()
        ]

    def errors(self, generator: np.random.Generator, count: int) -> np.ndarray | None:
        """[position, draw], `count` random errors of the log propensities, if estimated."""
        if (root := self.spread) is None:
            return None
        return np.einsum("pq,qr->pr", root, generator.normal(size=(root.shape[1], count)))

    @property
    def spread(self) -> np.ndarray | None:
        """[position, factor], the Cholesky factor of `covariance`. None unless estimated.

        Each column is one standard deviation of an independent component of the error.
        """
        if self.covariance is None:
            return None
        free = np.flatnonzero(self.covariance.diagonal())
        root = np.zeros((len(self.values), len(free)))
        root[free] = np.linalg.cholesky(self.covariance[np.ix_(free, free)])
        return root


def estimate_propensities(
    items: np.ndarray, places: np.ndarray, clicks: np.ndarray
) -> Propensities:
    """Fit click rate = propensity[place] × relevance[item], scaled so that the highest is 1.

    The arguments have an entry for each shown row, and places count from 0. Given an item's total
    of clicks, how they fall to its positions depends on the propensities alone. That likelihood is
    concave, and Newton's method maximises it in a few steps.
    """
    width = int(places.max()) + 1
    advice = f"Leave out the rows below them, or give {option('propensity')} as a list."
    check_limit("positions to estimate", width, MAX_ESTIMATED_POSITIONS, advice)
    n_shown, n_clicks = np.bincount(places), np.bincount(places, clicks)
    shown = sparse.csr_array((np.ones(len(items)), (items, places)))
    clicked = sparse.csr_array((clicks, (items, places)))
    known = _connected(shown, clicked, n_shown, n_clicks)
    shown, clicked = shown[:, known], clicked[:, known]
    by_item = clicked.sum(axis=1)
    # Only items that were clicked, and shown at two positions or more, carry information.
    moved = np.flatnonzero((by_item > 0) & (np.diff(shown.indptr) > 1))
    logs, information = _fit(shown[moved], by_item[moved], clicked[moved].sum(axis=0))
    # Only ratios can be estimated, so the best position is taken to be always seen.
    free = np.flatnonzero(np.arange(len(known)) != logs.argmax())
    values, covariance = np.full(width, np.nan), np.zeros((width, width))
    values[known] = np.exp(logs - logs.max())
    covariance[np.ix_(known[free], known[free])] = np.linalg.inv(information[np.ix_(free, free)])
    return Propensities(ESTIMATE, values, n_shown, n_clicks, covariance)


def _connected(
    shown: sparse.csr_array, clicked: sparse.csr_array, rows: np.ndarray, clicks: np.ndarray
) -> np.ndarray:
    """The positions whose propensities can be estimated, or an error if too many clicks are lost.

    Position p links to q if an item clicked at p was also shown at q. The likelihood has a maximum
    only within a strongly connected component, and the one with the most clicks is used. `shown`
    and `clicked` are [item, position], and `rows` and `clicks` are their totals by position.
    """
    links = clicked.T @ shown
    links.eliminate_zeros()
    parts = connected_components(links, connection="strong")[1]
    is_known = parts == np.bincount(parts, clicks).argmax()
    lost = clicks[~is_known]
    is_alone = is_known.sum() == 1 < np.count_nonzero(rows)
    if (
        is_alone
        or lost.max(initial=0) >= _FEW_CLICKS
        or lost.sum() > _HARMLESS_SHARE * clicks.sum()
    ):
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
    """Newton's method. Returns the log propensities, the first being 0, and Fisher's information.

    `shown` is [item, position], and `by_item` and `by_place` are the totals of clicks.
    """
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
