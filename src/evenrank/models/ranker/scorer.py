"""A fitted scoring function, linear or of trees, as plain arrays that need no training library."""

from typing import NamedTuple

import numpy as np

from evenrank.data.features import row_keys
from evenrank.kernels.scoring import add_contributions, add_products, add_trees

_IMPORTANCE_ROWS = 10_000


class Tree(NamedTuple):
    """One regression tree in the layout of `kernels.scoring.add_trees`, with the root first."""

    columns: np.ndarray  # [node]: the term that it splits on, or −1 for a leaf
    values: np.ndarray  # [node]: its threshold, or a leaf's score
    children: np.ndarray  # [node]: its left child; the right one follows that


class Forest(NamedTuple):
    """Many trees' nodes in shared arrays, as in `Tree`. `roots` [tree] has each first node."""

    roots: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    children: np.ndarray

    @classmethod
    def join(cls, trees: list[Tree]) -> "Forest":
        """Concatenate trees, and renumber their children."""
        sizes = np.array([len(tree.columns) for tree in trees], np.int64)
        roots = np.cumsum(sizes) - sizes
        empty = Tree(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))
        columns, values, children = map(np.concatenate, zip(empty, *trees, strict=True))
        return cls(roots, columns, values, children + roots.repeat(sizes))

    def add_scores(self, features: np.ndarray, n_trees: int, scores: np.ndarray) -> None:
        """Add the outputs of the first `n_trees` on `features` [row, term] to `scores` in place."""
        add_trees(features, self.roots[:n_trees], self.columns, self.values, self.children, scores)


class Scorer(NamedTuple):
    """A random mixture of models. A single model is a mixture with one member.

    A member's score is its linear part plus the first `n_trees` trees of the shared `forest`.
    """

    shares: np.ndarray  # [member]
    coefficients: np.ndarray  # [member, term + 1], the intercept last
    n_trees: np.ndarray  # [member]
    forest: Forest

    def scores(self, features: np.ndarray, member: int) -> np.ndarray:
        """One member's scores [row] of the encoded `features` [row, term]."""
        scores = linear_scores(features, self.coefficients[member])
        if self.n_trees[member]:
            self.forest.add_scores(features, self.n_trees[member], scores)
        return scores

    def draw(self, features: np.ndarray, queries: np.ndarray, seed: int) -> np.ndarray:
        """The member that scores each row: [row]. All rows of a query get the same one.

        The draw is a hash of the seed and the query's features, so it does not depend on the order
        of the rows or on what else is in the batch.
        """
        keys = np.zeros(queries.max() + 1, np.uint64)
        np.add.at(keys, queries, row_keys([np.full(len(features), seed), *features.T]))
        return np.searchsorted(np.cumsum(self.shares)[:-1], keys / 2.0**64)[queries]


def importances(scorer: Scorer, features: np.ndarray) -> np.ndarray:
    """Each term's importance [term]: the standard deviation of what it adds to the rows' scores.

    A split credits its term with the change in the tree's mean over the rows that take each
    branch. Credits are summed over the trees first, so a tree that undoes another cancels it.
    Large `features` [row, term] are subsampled.
    """
    rows = np.ascontiguousarray(features[:: -(-len(features) // _IMPORTANCE_ROWS)])
    roots, columns, values, children = scorer.forest
    total = np.zeros(rows.shape[1])
    members = zip(scorer.shares, scorer.coefficients, scorer.n_trees, strict=True)
    for share, weights, n_trees in members:
        contributions = rows * weights[:-1]
        if n_trees:
            add_contributions(rows, roots[:n_trees], columns, values, children, contributions)
        total += share * contributions.std(axis=0)
    return total


def linear_scores(features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """`features` [row, term] times `coefficients` [term + 1], of which the intercept is last."""
    scores = np.full(len(features), coefficients[-1])
    if coefficients[:-1].any():
        add_products(features, coefficients[:-1], scores)
    return scores
