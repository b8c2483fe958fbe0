"""Generated lists, and the same problem written out in full for SciPy's solver."""

from itertools import permutations

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from evenrank.data.candidates import Candidates
from evenrank.data.categories import Categories
from evenrank.data.groups import Groups


def skewed_lists(seed, count=200, longest=30, shares=(0.48, 0.48, 0.04), categories=3):
    """A fifth of the lists are short. Later groups score lower, and so do some categories."""
    rng = np.random.default_rng(seed)
    lengths = np.where(rng.random(count) < 0.2, rng.integers(1, longest // 3 + 2, count), longest)
    codes = np.repeat(np.arange(count, dtype=np.int32), lengths)
    groups = rng.choice(len(shares), len(codes), p=shares).astype(np.int32)
    receivers = (np.arange(count) % 3 == 0).astype(np.int32)
    membership = (np.arange(2**categories)[:, None] >> np.arange(categories)) % 2 == 1
    kinds = rng.integers(0, len(membership), len(codes), dtype=np.int32)
    taste = membership @ np.linspace(-0.8, 0.4, categories)
    return Candidates(
        queries=codes,
        n_queries=count,
        scores=rng.normal(size=len(codes)) - 0.4 * groups + taste[kinds] * receivers[codes],
        tie_keys=np.arange(len(codes)),
        groups=Groups(groups, tuple("abcdefgh"[: len(shares)])),
        user_groups=Groups(receivers, ("men", "women")),
        categories=Categories(kinds, membership, tuple(f"c{n}" for n in range(categories))),
    )


def families(lists, target):
    """For each ratio: its bound, and for each group the rows that count and the denominator."""
    stated = target.to_keywords()
    if (ratio := stated.get("min_exposure", stated.get("min_impact"))) is not None:
        members = [lists.groups.codes == code for code in range(len(lists.groups.names))]
        yield ratio, [(rows, rows.sum()) for rows in members if rows.any()]
    if "equity" in stated:
        receivers = lists.user_groups.codes
        for column in lists.categories.membership.T:
            within = column[lists.categories.codes]
            yield (
                1 / (1 + stated["equity"]),
                [
                    (within & (receivers[lists.queries] == code), (receivers == code).sum())
                    for code in range(len(lists.user_groups.names))
                ],
            )


def row_weights(lists, target, rows, ranks):
    weights = np.zeros(len(lists.queries))
    weights[rows] = 1 / np.log2(1 + ranks) if target.by_position else 1
    return weights


def plain_top(lists, target):
    order = np.lexsort((-lists.scores, lists.queries))
    ranks = np.arange(len(order)) - np.searchsorted(lists.queries[order], lists.queries[order]) + 1
    return order[ranks <= target.k], ranks[ranks <= target.k]


def loss(lists, target, rows, ranks):
    best = row_weights(lists, target, *plain_top(lists, target))
    return (best - row_weights(lists, target, rows, ranks)) @ lists.scores


def margin(lists, target, rows, ranks):
    """The least of each ratio less its bound; not negative when the target is met."""
    weights = row_weights(lists, target, rows, ranks)
    margins = []
    for bound, groups in families(lists, target):
        rates = [weights[members].sum() / size for members, size in groups]
        if max(rates) > 0:
            margins.append(min(rates) / max(rates) - bound)
    return min(margins)


def least_loss(lists, target, *, whole):
    """The optimum over fractional or `whole` choices of rows, or None if there is none."""
    lengths = np.bincount(lists.queries, minlength=lists.n_queries)
    size = len(lists.queries)
    in_list = sparse.csr_array(
        (np.ones(size), (lists.queries, np.arange(size))), (lists.n_queries, size)
    )
    if target.by_position:
        weights = 1 / np.log2(2 + np.arange(target.k))
        filled = (lengths > np.arange(target.k)[:, None]).ravel()
    else:
        weights, filled = np.ones(1), np.minimum(lengths, target.k)
    constraints = [
        LinearConstraint(sparse.kron(np.eye(len(weights)), in_list), filled, filled),
        LinearConstraint(sparse.hstack([sparse.eye(size)] * len(weights)), 0, 1),
    ]
    best = row_weights(lists, target, *plain_top(lists, target))
    for bound, groups in families(lists, target):
        for (low, low_size), (high, high_size) in permutations(groups, 2):
            gap = low * high_size - bound * high * low_size
            constraints.append(LinearConstraint(np.kron(weights, gap), 0))
        shown = sum(members for members, _ in groups)
        if best @ shown > 0:
            constraints.append(LinearConstraint(np.kron(weights, shown), weights[-1]))
    found = milp(
        -np.kron(weights, lists.scores),
        constraints=constraints,
        integrality=whole,
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0},
    )
    return None if found.x is None else best @ lists.scores + found.fun
