"""A fitted scoring function, held as plain arrays."""

from typing import NamedTuple

import numpy as np

from evenrank.data.features import row_keys
from evenrank.kernels.scoring import add_products, add_trees


class Tree(NamedTuple):
    """Nodes in the layout of `kernels.scoring.add_trees`, the root first."""

    columns: np.ndarray
    values: np.ndarray
    children: np.ndarray


class Forest(NamedTuple):
    """Trees laid end to end."""

    roots: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    children: np.ndarray

    @classmethod
    def join(cls, trees: list[Tree]) -> "Forest":
        sizes = np.array([len(tree.columns) for tree in trees], np.int64)
        roots = np.cumsum(sizes) - sizes
        empty = Tree(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))
        columns, values, children = map(np.concatenate, zip(empty, *trees, strict=True))
        return cls(roots, columns, values, children + roots.repeat(sizes))

    def add_scores(self, features: np.ndarray, n_trees: int, scores: np.ndarray) -> None:
        """Add the first `n_trees` trees to `scores`."""
        add_trees(features, self.roots[:n_trees], self.columns, self.values, self.children, scores)


class Scorer(NamedTuple):
    """One model, or the members of a mixture. Each is linear, or a prefix of one forest."""

    shares: np.ndarray  # [member]
    coefficients: np.ndarray  # [member, features + 1], the intercept last
    n_trees: np.ndarray  # [member]
    forest: Forest

    def scores(self, features: np.ndarray, member: int) -> np.ndarray:
        scores = linear_scores(features, self.coefficients[member])
        if self.n_trees[member]:
            self.forest.add_scores(features, self.n_trees[member], scores)
        return scores

    def draw(self, features: np.ndarray, queries: np.ndarray, seed: int) -> np.ndarray:
        """Each row's member, drawn from the seed and its query's rows, in any order or batch."""
        keys = np.zeros(queries.max() + 1, np.uint64)
        np.add.at(keys, queries, row_keys([np.full(len(features), seed), *features.T]))
        return np.searchsorted(np.cumsum(self.shares)[:-1], keys / 2.0**64)[queries]


def linear_scores(features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    scores = np.full(len(features), coefficients[-1])
    if coefficients[:-1].any():
        add_products(features, coefficients[:-1], scores)
    return scores
