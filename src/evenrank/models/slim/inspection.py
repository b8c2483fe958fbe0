"""Looking inside a recommender: the neighbours behind a score, and each neighbourhood's balance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.frames import Frame, to_kind
from evenrank.data.groups import Groups
from evenrank.models.slim.fitted import FittedSlim


@dataclass(frozen=True)
class Explanation:
    """One score as a sum over neighbours, as `BalancedSLIM.explain` returns it.

    Attributes:
        score: The model's score, without any offsets of a target.
        neighbors: A frame with the columns neighbor, group, weight, rating and contribution, the
            largest first. A contribution is weight × rating, scaled by any recency.
        shares: Each group's part of `score`. The key None is for neighbours of unknown group. It
            is empty if no neighbour contributes.
        trend: The rest of the score, which comes from recent popularity under a half-life.

    Example:
        >>> import polars as pl
        >>> from evenrank import BalancedSLIM
        >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
        >>> why = BalancedSLIM(l1=0.1, l2=1).fit(log).explain("c", "y")
        >>> why.shares, why.trend
        ({None: 1.0}, 0.0)
    """

    score: float
    neighbors: Frame
    shares: dict[str | None, float]
    trend: float = 0.0


class Balance(NamedTuple):
    """How the neighbourhoods' weight falls on the groups, on average.

    The means are over the neighbourhoods that get the balance term and have weight on any group.
    They are NaN if there is none.

    Attributes:
        shares: Each group's mean share of the weight; float[groups].
        imbalance: The mean share of the weight that would have to move to reach the wanted shares.
    """

    shares: np.ndarray
    imbalance: float


def explain(fitted: FittedSlim, user: int, item: int) -> Explanation:
    """The terms of the score of one user code for one item code."""
    problem = fitted.problem
    row = fitted.solution.weights[user if problem.on_users else item]
    rated = problem.liked[:, item] if problem.on_users else problem.liked[user]
    ratings = rated.toarray().ravel()[row.indices]
    scoring, freshness, trend = fitted.scoring, 1.0, 0.0
    if scoring.freshness is not None and scoring.trend is not None:
        links = row if problem.on_users else problem.liked[user]
        freshness = float(scoring.freshness[item])
        trend = float((links @ scoring.totals)[0] * scoring.trend[item])
    contributions = freshness * row.data.astype(np.float64) * ratings
    order = np.argsort(-contributions, kind="stable")[: np.count_nonzero(contributions)]
    neighbors, score = row.indices[order], float(contributions.sum()) + trend
    names = _group_names(problem.groups, neighbors)
    shares: dict[str | None, float] = {}
    if len(order):
        shares = dict.fromkeys(problem.groups.names if problem.groups else (), 0.0)
        for name, contribution in zip(names, contributions[order].tolist(), strict=True):
            shares[name] = shares.get(name, 0.0) + contribution / score
    frame = pl.DataFrame(
        {
            "neighbor": problem.predicted_ids.gather(neighbors),
            "group": names,
            "weight": row.data[order],
            "rating": ratings[order],
            "contribution": contributions[order],
        }
    )
    return Explanation(score, to_kind(frame, problem.kind), shares, trend)


def _weight_shares(fitted: FittedSlim, groups: Groups) -> np.ndarray:
    """Each group's share of each neighbourhood's weight; float[predicted rows, groups].

    A row is NaN if none of its neighbours has a group.
    """
    weights, count = fitted.solution.weights, len(groups.names)
    # Unknown neighbours land in one column more, which is dropped.
    by_group = type(weights)(
        (weights.data, (groups.codes % (count + 1))[weights.indices], weights.indptr),
        shape=(weights.shape[0], count + 1),
    )
    sums = by_group.toarray()[:, :count].astype(np.float64)
    with np.errstate(invalid="ignore"):
        return sums / sums.sum(axis=1, keepdims=True)


def _imbalance(shares: np.ndarray, wanted: np.ndarray | None) -> np.ndarray:
    """The total variation distance of each row of `shares` from the `wanted` ones."""
    assert wanted is not None
    return np.abs(shares - wanted).sum(axis=1) / 2


def measure_balance(fitted: FittedSlim) -> Balance | None:
    """How balanced the neighbourhoods are on average; None without groups."""
    problem = fitted.problem
    if (groups := problem.groups) is None:
        return None
    shares = _weight_shares(fitted, groups)
    asked = problem.settings.balanced_groups(groups)[groups.codes]
    shares = shares[asked & ~np.isnan(shares[:, 0])]
    if not len(shares):
        return Balance(np.full(len(groups.names), np.nan), np.nan)
    return Balance(shares.mean(axis=0), float(_imbalance(shares, problem.shares).mean()))


def neighborhoods(fitted: FittedSlim) -> Frame:
    """A row for each predicted user or item. See `BalancedSLIM.neighborhoods`."""
    problem = fitted.problem
    columns = {
        "user" if problem.on_users else "item": problem.predicted_ids,
        "neighbors": pl.Series(np.diff(fitted.solution.weights.indptr)),
    }
    if (groups := problem.groups) is not None:
        shares = _weight_shares(fitted, groups)
        columns["group"] = _group_names(groups, np.arange(len(shares)))
        columns["imbalance"] = pl.Series(_imbalance(shares, problem.shares), nan_to_null=True)
        for code, name in enumerate(groups.names):
            columns[f"share_{name}"] = pl.Series(shares[:, code], nan_to_null=True)
    return to_kind(pl.DataFrame(columns), problem.kind)


def _group_names(groups: Groups | None, members: np.ndarray) -> pl.Series:
    """The name of each member's group, null where it is unknown."""
    if groups is None:
        return pl.Series([None] * len(members), dtype=pl.String)
    return pl.Series([*groups.names, None]).gather(groups.codes[members] % (len(groups.names) + 1))
