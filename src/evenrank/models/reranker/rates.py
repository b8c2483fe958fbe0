"""Every target in one form: within a family of rates, the lowest is a given share of the highest.

A tally adds up the weights of chosen rows of one kind, and a rate is a tally over its size. The
groups of what is ranked are one family. Each category is another, with a tally per user group.
"""

import math
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from evenrank.data.groups import UNKNOWN, match_names
from evenrank.errors import InputError, listing
from evenrank.limits import MAX_CONSTRAINTS, check_limit
from evenrank.models.reranker.lists import Lists
from evenrank.models.reranker.target import Target

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Outcome:
    """The lowest group's rate over the highest group's, without and with re-ranking.

    A ratio is NaN when no group has any such row in the top k.
    """

    metric: str
    category: str | None
    required: float
    before: float
    reached: float
    behind: str | None
    ahead: str | None

    @property
    def missed(self) -> bool:
        """An undefined ratio is a miss only if re-ranking made it so."""
        if math.isnan(self.reached):
            return not math.isnan(self.before)
        return self.reached < self.required - _ROUNDING

    @property
    def name(self) -> str:
        """The constraint in words."""
        metric = self.metric.replace("_", " ")
        return metric if self.category is None else f"{metric} of {self.category!r}"

    def to_dict(self) -> dict[str, Any]:
        """The fields and `missed`, with None for an undefined ratio."""
        ratios = {"before": self.before, "reached": self.reached}
        undefined = {name: None for name, ratio in ratios.items() if math.isnan(ratio)}
        return {**asdict(self), **undefined, "missed": self.missed}

    def __str__(self) -> str:
        if self.behind is None:
            return f"{self.name} is undefined, as no group is shown any"
        return (
            f"{self.name} is {self.reached:.6g} ({self.behind!r} against {self.ahead!r}), "
            f"where {self.required:.6g} is required"
        )


@dataclass(frozen=True)
class Family:
    """Tallies that are compared with each other, and the names of their groups."""

    metric: str
    category: str | None
    ratio: float
    tallies: np.ndarray
    names: tuple[str, ...]


@dataclass(frozen=True)
class Constraints:
    """`matrix @ tallies >= floors`, with the family that each row belongs to."""

    matrix: sparse.csr_array
    floors: np.ndarray
    families: np.ndarray

    def of(self, kept: np.ndarray) -> "Constraints":
        """The rows of the families for which `kept` is true."""
        rows = np.flatnonzero(kept[self.families])
        return Constraints(self.matrix[rows], self.floors[rows], self.families[rows])

    def hold(self, tallies: np.ndarray) -> bool:
        """Whether the tallies meet every row, but for rounding."""
        margin = _ROUNDING / 4 * (abs(self.matrix) @ tallies)
        return bool((self.matrix @ tallies + margin >= self.floors).all())


class Rates:
    """The tallies of a target on given lists.

    Rows that count toward the same tallies share a cell: `cells` is int32[rows], and
    `membership` is 0/1[cells, tallies]. The groups' tallies come first, then each category's.
    """

    def __init__(self, lists: Lists, target: Target) -> None:
        self.families: list[Family] = []
        self.sizes = np.zeros(0)
        self.group_names: tuple[str, ...] = ()
        self.user_group_names: tuple[str, ...] = ()
        self.category_names: tuple[str, ...] = ()
        group = receiver = kind = np.zeros(len(lists.codes), np.int64)
        kinds = np.zeros((1, 0), bool)
        if target.group_ratio is not None:
            if lists.groups is None:
                raise InputError("this target needs the group of what is ranked: group= (--group)")
            group, self.group_names = lists.groups.codes + 1, lists.groups.names
            metric = "exposure_ratio" if target.by_position else "impact_ratio"
            self._add(metric, None, target.group_ratio, self.group_names, lists.groups.sizes)
        if target.equity is not None:
            if lists.user_groups is None or lists.categories is None:
                raise InputError(
                    "an equity target needs user_group= (--user-group) and category= (--category)"
                )
            users, categories = lists.user_groups, lists.categories
            self.user_group_names = users.names
            columns = _chosen_columns(target, categories.names)
            self.category_names = tuple(categories.names[column] for column in columns)
            kinds = categories.membership[:, columns]
            receiver, kind = users.codes[lists.codes] + 1, categories.codes
            sizes = users.sizes
            for name in self.category_names:
                self._add("equity", name, 1 / (1 + target.equity), users.names, sizes)
        check_limit(
            "constraints (one for each ordered pair of groups, in each category)",
            sum(len(family.names) * (len(family.names) - 1) for family in self.families),
            MAX_CONSTRAINTS,
            "Merge groups, or choose fewer categories.",
        )
        shape = (len(self.group_names) + 1, len(self.user_group_names) + 1, max(len(kinds), 1))
        used, self.cells = _distinct(np.ravel_multi_index((group, receiver, kind), shape), shape)
        group, receiver, kind = np.unravel_index(used, shape)
        self.membership = self._membership(group, receiver, kind, kinds)
        self.available = self.membership.T @ np.bincount(self.cells, minlength=len(used))

    def _add(
        self,
        metric: str,
        category: str | None,
        ratio: float,
        names: tuple[str, ...],
        sizes: np.ndarray,
    ) -> None:
        present = np.flatnonzero(sizes)
        kept = tuple(names[code] for code in present)
        self.families.append(Family(metric, category, ratio, len(self.sizes) + present, kept))
        self.sizes = np.concatenate([self.sizes, sizes])

    def _membership(
        self, group: np.ndarray, receiver: np.ndarray, kind: np.ndarray, kinds: np.ndarray
    ) -> sparse.csr_array:
        grouped = np.flatnonzero(group)
        cell, category = np.nonzero(kinds[kind] & (receiver > 0)[:, None])
        tally = len(self.group_names) + category * len(self.user_group_names) + receiver[cell] - 1
        entries = np.concatenate([grouped, cell]), np.concatenate([group[grouped] - 1, tally])
        return sparse.csr_array((np.ones(len(entries[0])), entries), (len(group), len(self.sizes)))

    def constraints(self, ratios: np.ndarray, before: np.ndarray, least: float) -> Constraints:
        """rate_a >= ratio × rate_b for each ordered pair, in rows of the family's smallest group.

        Showing a category to nobody would satisfy these, so each tally of a family that was shown
        `before` must also be at least `least`. A family of which some group has no candidates is
        beyond help, and is left out.
        """
        columns, values, floors, owners = [], [], [], []
        for index, (family, ratio) in enumerate(zip(self.families, ratios, strict=True)):
            tallies = family.tallies
            if ratio == 0 or len(tallies) < 2 or not self.available[tallies].all():
                continue
            units = self.sizes[tallies].min() / self.sizes[tallies]
            for low, high in np.ndindex(len(tallies), len(tallies)):
                if low != high:
                    values.append((units[low], -ratio * units[high]))
                    floors.append(0.0)
                elif before[tallies].any():
                    values.append((1.0, 0.0))
                    floors.append(least)
                else:
                    continue
                columns.append((tallies[low], tallies[high]))
                owners.append(index)
        entries = np.repeat(np.arange(len(owners)), 2), np.array(columns, np.int64).ravel()
        matrix = sparse.csr_array((np.ravel(values), entries), (len(owners), len(self.sizes)))
        return Constraints(matrix, np.array(floors), np.array(owners, np.int64))

    def outcomes(self, before: np.ndarray, after: np.ndarray) -> tuple[Outcome, ...]:
        """Each family's ratio, from its tallies without and with re-ranking."""
        return tuple(
            Outcome(
                family.metric,
                family.category,
                family.ratio,
                self._compare(family, before)[0],
                *self._compare(family, after),
            )
            for family in self.families
        )

    def _compare(self, family: Family, tallies: np.ndarray) -> tuple[float, str | None, str | None]:
        rates = tallies[family.tallies] / self.sizes[family.tallies]
        if len(rates) < 2 or not rates.any():
            return math.nan, None, None
        order = np.argsort(rates, kind="stable")
        return float(rates.min() / rates.max()), family.names[order[0]], family.names[order[-1]]


def _chosen_columns(target: Target, names: tuple[str, ...]) -> np.ndarray:
    if not names:
        raise InputError("no candidate has a category, so there is no E@k to even out")
    wanted = target.categories or names
    columns = match_names(wanted, names)
    if unknown := list(compress(wanted, columns == UNKNOWN)):
        raise InputError(f"no candidate is in {listing(unknown)}; found {listing(names, 30)}")
    return np.unique(columns)


def _distinct(codes: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with the inverse, but in linear time when the codes span a small range."""
    if math.prod(shape) > len(codes):
        used, inverse = np.unique(codes, return_inverse=True)
        return used, inverse.astype(np.int32)
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - np.int32(1))[codes]
