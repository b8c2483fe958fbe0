"""Every target in one form: within a family of rates, the lowest is a given share of the highest.

A tally adds up the weights of chosen rows of one kind, and a rate is a tally over its size. The
groups of what is ranked are one family. Each category is another, with a tally per user group.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, Groups, match_names
from evenrank.data.pool import Pool
from evenrank.errors import InputError, listing, option
from evenrank.fairness.checks import got_nothing
from evenrank.fairness.target import Bound, Target
from evenrank.metrics.record import METRICS
from evenrank.models.reranker.ratios import RatioCheck

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Family:
    """Tallies that are compared with each other: those of the `groups` that have any size."""

    bound: Bound
    category: str | None
    groups: Groups
    first: int
    tallies: np.ndarray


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


class Tallies:
    """The tallies of a target on given lists.

    Rows that count toward the same tallies share a cell: `cells` is int32[rows], and
    `membership` is 0/1[cells, tallies]. The groups' tallies come first, then each category's.
    """

    def __init__(self, lists: Candidates, target: Target) -> None:
        self.families: list[Family] = []
        self._lists, self._k, self._whole_pool = lists, target.k, target.whole_pool
        self.sizes = np.zeros(0)
        self.group_names: tuple[str, ...] = ()
        self.user_group_names: tuple[str, ...] = ()
        self.category_names: tuple[str, ...] = ()
        group: Any = 0
        receiver: Any = 0
        kind: Any = 0
        kinds = np.zeros((1, 0), bool)
        target.check_given(
            user_group=lists.user_groups, group=lists.groups, category=lists.categories
        )
        if target.group_ratio is not None and lists.groups:
            group, self.group_names = lists.groups.codes + 1, lists.groups.names
            bound = target.bound("exposure_ratio" if target.by_position else "impact_ratio")
            self._add(bound, [None], lists.groups)
        if target.equity is not None and lists.user_groups and lists.categories:
            users, categories = lists.user_groups, lists.categories
            self.user_group_names = users.names
            columns = _chosen_columns(target, categories.names)
            self.category_names = tuple(categories.names[column] for column in columns)
            kinds = categories.membership[:, columns]
            receiver, kind = users.codes[lists.queries] + 1, categories.codes
            self._add(target.bound("equity"), self.category_names, users)
        shape = (len(self.group_names) + 1, len(self.user_group_names) + 1, max(len(kinds), 1))
        used, self.cells = _distinct(
            (group * np.int64(shape[1]) + receiver) * shape[2] + kind, shape
        )
        group, receiver, kind = np.unravel_index(used, shape)
        self.membership = self._membership(group, receiver, kind, kinds)
        offered = self.cells if lists.masked is None else self.cells[~lists.masked]
        self.available = self.membership.T @ np.bincount(offered, minlength=len(used))

    def _add(self, bound: Bound | None, categories: Sequence[str | None], groups: Groups) -> None:
        assert bound is not None
        sizes = groups.sizes
        for category in categories:
            first = len(self.sizes)
            self.families.append(
                Family(bound, category, groups, first, first + np.flatnonzero(sizes))
            )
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

    def of_rows(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.membership.T @ np.bincount(self.cells[rows], weights, self.membership.shape[0])

    def ratios(self, tallies: np.ndarray) -> np.ndarray:
        """Each family's lowest rate over its highest; NaN where there is nothing to compare."""
        return np.array([self._compare(family, tallies)[0] for family in self.families])

    def checks(self, before: np.ndarray, after: np.ndarray) -> tuple[RatioCheck, ...]:
        """Each family's ratio, from the tallies without and with re-ranking."""
        return tuple(self._check(family, before, after) for family in self.families)

    def _check(self, family: Family, before: np.ndarray, after: np.ndarray) -> RatioCheck:
        value, behind, ahead = self._compare(family, after)
        check = RatioCheck(
            metric=family.bound.metric,
            bound=family.bound,
            value=value,
            before=self._compare(family, before)[0],
            group=behind,
            versus=ahead,
            category=family.category,
            attribute=family.groups.attribute,
            n=int(self.sizes[family.tallies].sum()),
            undefined="no group is shown any",
        )
        sizes = self.sizes[family.first : family.first + len(family.groups.names)]
        if absent := list(compress(family.groups.names, sizes == 0)):
            why = got_nothing(absent, family.category is None)
            if not math.isnan(value):
                why += f"; among the other groups it is {value:.6g}"
            return replace(check, value=math.nan, before=math.nan, group=absent[0], undefined=why)
        if not METRICS[check.metric].needs_pool or self._whole_pool:
            return check
        pool = Pool.of(self._lists, self._k)
        doubt = (
            f"in {pool.doubted_lists:,} lists every candidate is in the top k or tied with it, so "
            f"they may have been cut; if they are whole, say {option('whole_pool', True)}"
        )
        return replace(check, doubt=doubt) if pool.looks_cut else check

    def _compare(self, family: Family, tallies: np.ndarray) -> tuple[float, str | None, str | None]:
        rates = tallies[family.tallies] / self.sizes[family.tallies]
        if len(rates) < 2 or not rates.any():
            return math.nan, None, None
        ends = family.tallies[np.argsort(rates, kind="stable")[[0, -1]]] - family.first
        behind, ahead = (family.groups.names[code] for code in ends)
        return float(rates.min() / rates.max()), behind, ahead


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
