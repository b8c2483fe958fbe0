"""Seeded problems for the neighbour solver, and float64 judges that share no code with it."""

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet

from evenrank.models.neighbors import solve, solve_weights


def random_matrix(seed, rows=70, features=40, values="binary"):
    """Uneven rows and columns, with an empty row and two equal ones."""
    rng = np.random.default_rng(seed)
    chances = np.outer(rng.uniform(0.2, 1, rows), rng.uniform(0.05, 0.7, features))
    dense = (rng.random((rows, features)) < chances).astype(np.float32)
    if values == "stars":
        dense *= rng.integers(1, 6, dense.shape)
    elif values == "real":
        dense *= rng.lognormal(0, 0.7, dense.shape)
    dense[3], dense[5] = 0, dense[6]
    return sparse.csr_matrix(dense)


def random_groups(seed, rows, count, unknown=0.0):
    rng = np.random.default_rng(seed + 1000)
    groups = rng.permutation(np.arange(rows) ** 2 * count // rows**2).astype(np.int32)
    groups[rng.random(rows) < unknown] = -1
    return groups


def solve_on(path, monkeypatch, matrix, **settings):
    """Solve on the given exact path, whatever the planner would choose."""
    with monkeypatch.context() as patch:
        patch.setattr(solve, "choose_path", lambda *_: path)
        return solve_weights(matrix, **settings)


class Judge:
    """The problem as a plain non-negative elastic net, with a column added for each group."""

    def __init__(self, matrix, *, l1, l2, balance=0.0, groups=None, shares=None, balanced=None):
        self.data, self.l1, self.l2 = matrix.toarray().astype(np.float64), l1, l2
        self.present = self.data.any(axis=1)
        self.balanced = np.ones(len(self.data), bool) if balanced is None else balanced
        self.extra = np.zeros((len(self.data), 0))
        if groups is not None:
            count = groups.max() + 1 if shares is None else len(shares)
            shares = np.full(count, 1 / count) if shares is None else shares
            contrasts = (np.eye(count)[groups] - shares) * (groups >= 0)[:, None]
            self.extra = np.sqrt(2 * balance) * contrasts

    def objective(self, weights):
        weights = sparse.csr_matrix(weights).toarray().astype(np.float64)
        errors = np.sum((self.data - weights @ self.data) ** 2)
        imbalance = np.sum((weights @ self.extra)[self.balanced] ** 2)
        return (errors + imbalance + self.l2 * np.sum(weights**2)) / 2 + self.l1 * weights.sum()

    def violation(self, weights):
        """The largest breach of the optimality conditions, in the unit of `tol`."""
        weights = weights.toarray().astype(np.float64)
        gradient = (weights @ self.data - self.data) @ self.data.T + self.l1 + self.l2 * weights
        gradient += (weights @ self.extra @ self.extra.T) * self.balanced[:, None]
        breach = np.where(weights > 0, np.abs(gradient), np.maximum(-gradient, 0))
        np.fill_diagonal(breach, 0)
        squares = np.sum(self.data[self.present] ** 2, axis=1)
        scales = np.sqrt(np.outer(squares, squares + self.l2))
        return np.max(breach[self.present][:, self.present] / scales)

    def solve_row(self, row, allowed, balanced=True):
        """scikit-learn's weights for predicting `row` from the `allowed` rows."""
        allowed = allowed & self.present
        design = np.hstack([self.data, self.extra * balanced])[allowed].T
        penalty = self.l1 + self.l2
        net = ElasticNet(
            alpha=penalty / len(design),
            l1_ratio=self.l1 / penalty,
            fit_intercept=False,
            positive=True,
            tol=1e-9,
            max_iter=200_000,
        )
        weights = np.zeros(len(self.data))
        weights[allowed] = net.fit(design, np.append(row, np.zeros(self.extra.shape[1]))).coef_
        return weights

    def solve(self):
        others = ~np.eye(len(self.data), dtype=bool)
        rows = zip(self.data, others, self.balanced, strict=True)
        return np.array(
            [self.solve_row(*each) if each[0].any() else 0.0 * each[1] for each in rows]
        )

    def solve_exactly(self):
        """By SciPy's active-set method, which a huge balance does not slow. Needs l2 > 0."""
        weights = np.zeros((len(self.data), len(self.data)))
        for predicted in np.flatnonzero(self.present):
            others = self.present & (np.arange(len(weights)) != predicted)
            rows = np.hstack([self.data, self.extra])[others]
            factor = np.linalg.cholesky(rows @ rows.T + self.l2 * np.eye(len(rows)))
            linear = self.data[others] @ self.data[predicted] - self.l1
            weights[predicted, others] = nnls(factor.T, np.linalg.solve(factor, linear))[0]
        return weights
