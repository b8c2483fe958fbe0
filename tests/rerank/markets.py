"""Generated markets as a user's tables, and every target written out in full for SciPy's solver."""

from copy import copy
from itertools import permutations

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

COLUMNS = {"group": "size", "user_group": "sex", "category": "kind", "provider": "seller"}


def market(seed, lists=40, length=12, items=40, sellers=8, nested=False):
    """Candidates and their catalogue. Early items, large sellers and a user's own kind score high.

    If `nested`, all of a seller's items are of one size.
    """
    rng = np.random.default_rng(seed)
    seller = np.append(np.arange(sellers), rng.integers(0, sellers, items - sellers))
    size = (seller if nested else rng.permutation(items)) % 3
    kind = rng.permutation(items) % 3
    catalogue = pl.DataFrame(
        {
            "item": np.arange(items),
            "seller": [f"s{code}" for code in seller],
            "size": np.array(["large", "mid", "small"])[size],
            "kind": np.array(["a", "b", "a|b"])[kind],
            "places": rng.integers(2, 4, items) * max(1, 2 * lists // items),
        }
    )
    lengths = np.where(rng.random(lists) < 0.15, length // 2 + 1, length)
    query = np.repeat(np.arange(lists), lengths)
    item = np.concatenate([rng.choice(items, count, replace=False) for count in lengths])
    appeal = rng.normal(size=sellers)[seller] + 0.5 * rng.normal(size=items) - 0.6 * size
    candidates = pl.DataFrame(
        {
            "query": query,
            "item": item,
            "score": appeal[item] + (kind[item] == (query % 3 == 0)) + rng.normal(size=len(item)),
            "sex": np.where(query % 3 == 0, "f", "m"),
            "region": np.where(query % 2, "north", "south"),
        }
    )
    return candidates, catalogue


def random_target(rng, lists, items, k):
    """One to four targets, which most markets of this size can meet."""
    share = {"share_of": str(rng.choice(["slots", "exposure"]))}
    options = [
        {"min_impact": float(rng.choice([0.6, 0.8, 0.9]))},
        {"min_exposure": float(rng.choice([0.6, 0.8, 0.9]))},
        {"equity": float(rng.choice([0.1, 0.25]))},
        {"min_share": {"small": 0.3}, **share},
        {"max_share": {"large": 0.36}, **share},
        {"provider_floor": float(rng.choice([0.4, 0.7]))},
        {"capacity": "places" if rng.random() < 0.5 else -(-2 * lists * k // items)},
        {"max_per_provider": int(rng.choice([1, 2]))},
    ]
    picked = rng.choice(len(options), rng.integers(1, 5), replace=False)
    return {"k": k} | {name: value for at in picked for name, value in options[at].items()}


class WrittenOut:
    """A 0/1 for each row and each position, or just for each row if positions do not count."""

    def __init__(self, candidates, catalogue, target, by=None):
        self.rows = candidates.join(catalogue, on="item", maintain_order="left")
        self.catalogue, self.target, self.k = catalogue, target, target["k"]
        self.is_weighted = "min_exposure" in target or target.get("share_of") == "exposure"
        self.weights = 1 / np.log2(2 + np.arange(self.k if self.is_weighted else 1))
        self.lists = self._sets("query")
        cap = target.get("max_per_provider", self.k)
        room = self.rows.group_by("query", "seller").agg(pl.len().clip(0, cap))
        self.lengths = np.minimum(
            room.group_by("query").agg(pl.sum("len")).sort("query")["len"], self.k
        )
        self.lengths = self.lengths.to_numpy().astype(int)
        self.constraints = list(self._choosing(cap))
        self.unfair = list(self.constraints)
        for within in [
            np.ones(len(self.rows), bool),
            *(self._sets(by).toarray() > 0 if by else []),
        ]:
            self.constraints += self._fair(within)
        if (capacity := target.get("capacity")) is not None:
            shown = catalogue.join(self.rows, on="item", how="semi").sort("item")
            limits = shown[capacity].to_numpy() if isinstance(capacity, str) else capacity
            self.constraints.append(LinearConstraint(self._slots(self._sets("item")), 0, limits))

    def _sets(self, *columns):
        codes = self.rows.select(pl.struct(columns).rank("dense") - 1).to_series().to_numpy()
        return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))

    def _slots(self, rows, weighted=False):
        by_place = self.weights if weighted else np.ones(len(self.weights))
        return sparse.kron(by_place[None], rows if sparse.issparse(rows) else 1.0 * rows[None])

    def _choosing(self, cap):
        places = len(self.weights)
        filled = (
            (self.lengths > np.arange(places)[:, None]).ravel()
            if self.is_weighted
            else self.lengths
        )
        yield LinearConstraint(sparse.kron(np.eye(places), self.lists), filled, filled)
        yield LinearConstraint(self._slots(sparse.eye_array(len(self.rows))), 0, 1)
        yield LinearConstraint(self._slots(self._sets("query", "seller")), 0, cap)

    def _fair(self, within):
        rows, target = self.rows, self.target
        lengths = self.lengths[self.lists @ within > 0]
        sized = {name: within & (rows["size"] == name).to_numpy() for name in set(rows["size"])}
        for name, weighted in [("min_impact", False), ("min_exposure", True)]:
            for low, high in permutations(sized.values(), 2) if name in target else ():
                gap = low * high.sum() - target[name] * high * low.sum()
                yield LinearConstraint(self._slots(gap, weighted), 0)
        users = [within & (rows["sex"] == sex).to_numpy() for sex in "fm"]
        for kind in "ab" if "equity" in target else ():
            counted = rows["kind"].str.contains(kind).to_numpy()
            for low, high in permutations(users):
                many, few = (np.count_nonzero(self.lists @ marks) for marks in (high, low))
                gap = counted * ((1 + target["equity"]) * many * low - few * high)
                yield LinearConstraint(self._slots(gap), 0)
                yield LinearConstraint(self._slots(counted & low), 1)
        weighted = target.get("share_of") == "exposure"
        total = sum(self.weights[:length].sum() if weighted else length for length in lengths)
        for name in sized:
            low, high = (target.get(end, {}).get(name) for end in ("min_share", "max_share"))
            ends = (low or 0) * total, (high or 1) * total
            yield LinearConstraint(self._slots(sized[name], weighted), *ends)
        for seller, count in self.catalogue["seller"].value_counts().rows():
            floor = target.get("provider_floor", 0) * count / len(self.catalogue) * lengths.sum()
            of_seller = within & (rows["seller"] == seller).to_numpy()
            yield LinearConstraint(self._slots(of_seller), np.ceil(floor - 1e-9))

    @property
    def is_outsider(self):
        """For each row, whether it is beyond its list's top k. Scores must not be tied."""
        places = pl.col("score").rank("ordinal", descending=True).over("query")
        return self.rows.select(places > self.k).to_series().to_numpy()

    def changes(self, chosen):
        """For each list, the outsiders among a vector's chosen rows."""
        return self._slots(self.lists * self.is_outsider) @ chosen

    def forced_by_cap(self):
        """For each list, the outsiders that it needs to fill its slots under the cap."""
        cap, insiders = self.target.get("max_per_provider", self.k), ~self.is_outsider
        usable = self.rows.filter(insiders).group_by("query", "seller").agg(pl.len().clip(0, cap))
        kept = usable.group_by("query").agg(pl.sum("len")).sort("query")["len"]
        return self.lengths - kept.to_numpy()

    def limited(self, most):
        """The same with at most so many changes in each list, or those that its cap forces."""
        limits = np.maximum(most, self.forced_by_cap())
        limited = copy(self)
        limit = LinearConstraint(self._slots(self.lists * self.is_outsider), 0, limits)
        limited.constraints = [*self.constraints, limit]
        return limited

    @property
    def scores(self):
        return np.kron(self.weights, self.rows["score"].to_numpy())

    def best(self, *, whole=True, fair=True, gap=0.0):
        """The greatest total score, or None if the target cannot be met."""
        found = milp(
            -self.scores,
            constraints=self.constraints if fair else self.unfair,
            integrality=whole,
            bounds=Bounds(0, 1),
            options={"mip_rel_gap": gap},
        )
        return None if found.x is None else -found.fun

    def vector(self, fixed):
        ranks = self.rows.join(fixed, on=["query", "item"], how="left", maintain_order="left")[
            "rank"
        ]
        ranks = ranks.fill_null(0).to_numpy()
        return (
            (ranks == np.arange(1, self.k + 1)[:, None]).ravel() if self.is_weighted else ranks > 0
        )

    def holds(self, fixed):
        chosen = 1.0 * self.vector(fixed)
        return all(
            min(side.min() for side in constraint.residual(chosen)) > -1e-7
            for constraint in self.constraints
        )

    def total(self, fixed):
        return self.scores @ self.vector(fixed)
