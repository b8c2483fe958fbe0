"""Re-ranked lists, with what they reached and what that cost."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.data.ids import id_text
from evenrank.data.scores import turned
from evenrank.fairness.certificate import Certificate
from evenrank.fairness.checks import Check, all_pass
from evenrank.fairness.constraints import Capacity, ProviderFloor
from evenrank.fairness.target import Target
from evenrank.models.reranker.cost.figures import Cost
from evenrank.models.reranker.cost.ledger import Ledger
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.outcomes import outcome_record
from evenrank.models.reranker.slots import Cap, Slots, gather, slot_weights
from evenrank.models.reranker.small_groups import set_aside_in
from evenrank.models.reranker.tallies import Aims, Chosen, Tallies
from evenrank.models.reranker.unserved import Unserved
from evenrank.models.set_aside import SetAside


class Change(NamedTuple):
    """A group's figure without and with re-ranking. None if it has none."""

    group: str
    before: float | None
    after: float | None


class _WeightedRows(NamedTuple):
    """Chosen rows, with their scores and the weights of their slots."""

    rows: np.ndarray
    scores: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, chosen: Chosen, target: Target) -> "_WeightedRows":
        rows, ranks = chosen
        return cls(rows, scores[rows], slot_weights(ranks, target))

    @property
    def mean_score(self) -> float:
        mean = _ratio((self.scores * self.weights).sum(), self.weights.sum())
        return math.nan if mean is None else mean

    def mean_scores(self, groups: Groups) -> list[float | None]:
        totals = _sums(groups, self.rows, self.scores * self.weights)
        return list(map(_ratio, totals, _sums(groups, self.rows, self.weights)))


@dataclass(frozen=True, kw_only=True)
class Reranking:
    """The outcome of fitting to some lists, or of applying saved offsets to them.

    Attributes:
        offered: The candidates.
        rows: The chosen ones, by list and then by rank.
        ranks: Their ranks, from 1.
        offsets: The offsets that were fitted or applied, with their target.
        outcomes: The target's checks of the chosen rows, each with its figure before.
        score_before: The mean score of the plain top k, weighted by position if the target is.
        score_after: The same for the chosen rows.
        lists: The number of lists.
        lists_changed: How many differ from their plain top k, in rows or in order.
        lists_shortened: How many have fewer rows than that.
        lists_sold_out: How many of those hold all that they can of their rows on offer, and
            would hold more but for capacities of 0.
        candidates: The number of rows that were offered.
        providers_sold_out: Under a floor, the providers that have nothing on offer.
        has_eligible: Whether rates divide by all that a recommender could show, and not by those.
        slot_shares: Each group's part of the slots.
        user_group_scores: Each user group's mean score.
        unserved: Who is left outside a target that is out of reach.
        set_aside: The groups that are too small to take part in a ratio.
        fitted: Whether the offsets were fitted to these lists.
        missed: For saved offsets, those of the `outcomes` that are missed beyond chance.
        has_retests: Whether that fit also held the ratios among the complete lists alone.
        aims: The tighter ratios that it held, to make up for the rows of unknown group.
        held_out: If fitted, the checks of half of the lists under offsets fitted to the other half.
        held_out_intervals: The same with confidence intervals, if they were asked for.
        from_ranks: Whether the scores are minus the ranks.
        is_relative: Whether the offsets are added to relative scores, as a recommender's are.
        lower_is_better: Whether the scores are minus the user's. None if the user gave none.
        certificate: The test of these very offsets on that half, if one was asked for.
        pairs_scored: The pairs that `score_more` was asked for. None if the fit had no such model.
        ledger: What each list gave up, once `with_cost` has measured it.
        by_score: Until then, for a fit: the rows on offer, by list and then by score.
    """

    offered: Candidates = field(repr=False)
    rows: np.ndarray
    ranks: np.ndarray
    offsets: Offsets
    outcomes: tuple[Check, ...]
    score_before: float
    score_after: float
    lists: int
    lists_changed: int
    lists_shortened: int
    candidates: int
    lists_sold_out: int = 0
    providers_sold_out: int = 0
    has_eligible: bool = False
    slot_shares: tuple[Change, ...] = ()
    user_group_scores: tuple[Change, ...] = ()
    unserved: tuple[Unserved, ...] = ()
    set_aside: tuple[SetAside, ...] = ()
    fitted: bool = False
    missed: tuple[Check, ...] = ()
    has_retests: bool = False
    aims: Aims = field(default_factory=dict)
    held_out: tuple[Check, ...] = ()
    held_out_intervals: tuple[Check, ...] = ()
    from_ranks: bool = False
    is_relative: bool = False
    lower_is_better: bool | None = None
    certificate: Certificate | None = None
    pairs_scored: int | None = None
    ledger: Ledger | None = field(default=None, repr=False)
    by_score: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def of(cls, tallies: Tallies, offsets: Offsets, before: Chosen, after: Chosen) -> "Reranking":
        """Measure the rows that were chosen `after` re-ranking against those `before`."""
        lists = tallies.lists
        old, new = (_WeightedRows.of(lists.order, each, tallies.target) for each in (before, after))
        old_ranks = np.zeros(len(lists))
        old_ranks[old.rows] = before[1]
        is_moved = old_ranks[new.rows] != after[1]
        has_moved_row = np.bincount(lists.queries[new.rows], is_moved, lists.n_queries) > 0
        is_shorter = _lengths(lists, new.rows) < _lengths(lists, old.rows)
        catalogue = lists.catalogue if tallies.target.find(ProviderFloor) else None
        return cls(
            offered=lists,
            rows=new.rows,
            ranks=after[1],
            offsets=offsets,
            outcomes=tallies.checks(before, after),
            score_before=old.mean_score,
            score_after=new.mean_score,
            lists=lists.n_queries,
            candidates=len(lists),
            providers_sold_out=catalogue.n_sold_out_providers if catalogue else 0,
            has_eligible=lists.eligible is not None,
            lists_changed=int(np.count_nonzero(has_moved_row | is_shorter)),
            lists_shortened=int(np.count_nonzero(is_shorter)),
            slot_shares=_slot_shares(lists.groups, old.rows, new.rows),
            user_group_scores=_user_group_scores(lists, old, new),
            set_aside=set_aside_in(lists),
        )

    @property
    def cost(self) -> Cost:
        """What the lists gave up, and who pays."""
        assert self.ledger is not None, "an inner fit has no cost"
        cost, limit = self.ledger.cost, self.offsets.change_limit_at(self.offsets.target.k)
        return cost if limit == cost.max_changed else replace(cost, new_list_limit=limit)

    @property
    def checks(self) -> tuple[Check, ...]:
        """The `outcomes`, and then those of any certificate."""
        return (*self.outcomes, *(self.certificate.checks if self.certificate else ()))

    @property
    def satisfied(self) -> bool:
        """Whether all the `checks` pass."""
        return all_pass(self.checks)

    def in_own_scores(self, scores: np.ndarray, before: Chosen) -> "Reranking":
        """A fit to relative scores, with its means in the candidates' own `scores`."""
        target, after = self.offsets.target, (self.rows, self.ranks)
        old, new = (_WeightedRows.of(scores, each, target) for each in (before, after))
        return replace(
            self,
            score_before=old.mean_score,
            score_after=new.mean_score,
            user_group_scores=_user_group_scores(self.offered, old, new),
            is_relative=True,
        )

    def with_fill_check(self, lists: Candidates, list_ids: pl.Series | None) -> "Reranking":
        """Under a capacity, with a check that it left no list short, and those that it did."""
        target = self.offsets.target
        if (capacity := target.find(Capacity)) is None:
            return self
        wanted, got = _room(lists, target, with_sold_out=False), _lengths(lists, self.rows)
        lists_sold_out = 0
        if lists.is_sold_out.any():
            is_narrowed = wanted < _room(lists, target, with_sold_out=True)
            lists_sold_out = int(np.count_nonzero(is_narrowed & (got == wanted)))
        short = np.flatnonzero(got < wanted).tolist()
        check = capacity.judge_fill(int(got.sum()), max(int(wanted.sum()), 1), len(got), len(short))
        unserved = [
            Unserved(
                metric=check.metric,
                name=str(query) if list_ids is None else id_text(list_ids, query),
                category=None,
                segment=None,
                got=float(got[query]),
                needed=float(wanted[query]),
                cause="no capacity",
            )
            for query in short
        ]
        outcomes = (*self.outcomes, replace(check, before=1.0))
        return replace(
            self,
            outcomes=outcomes,
            unserved=(*self.unserved, *unserved),
            lists_sold_out=lists_sold_out,
        )

    def to_dict(self) -> dict[str, object]:
        """Everything but the rows, as `evenrank rerank --json` prints it."""
        means = self.score_before, self.score_after
        has_floor = self.offsets.target.find(ProviderFloor) is not None
        return {
            "target": self.offsets.target.to_dict(),
            "satisfied": self.satisfied,
            **({} if self.fitted else {"missed_beyond_chance": bool(self.missed)}),
            "checks": [check.record() for check in self.checks],
            **({"certificate": self.certificate.to_dict()} if self.certificate else {}),
            "outcomes": [outcome_record(check) for check in self.outcomes],
            "held_out": [outcome_record(check) for check in self.held_out],
            **({} if self.lower_is_better is None else {"lower_is_better": self.lower_is_better}),
            **{f"score_{when}": score for when, score in self._scores(*means).items()},
            **({"cost": self.cost.to_dict()} if self.ledger else {}),
            "lists": self.lists,
            "lists_changed": self.lists_changed,
            "lists_shortened": self.lists_shortened,
            **({"providers_sold_out": self.providers_sold_out} if has_floor else {}),
            "offsets": self.offsets.to_records(),
            "slot_shares": [change._asdict() for change in self.slot_shares],
            "user_group_scores": [
                {"group": group, **self._scores(before, after)}
                for group, before, after in self.user_group_scores
            ],
            "unserved": [entry.finding() for entry in self.unserved],
            "set_aside": [entry._asdict() for entry in self.set_aside],
        }

    def _scores(self, before: float | None, after: float | None) -> dict[str, float | None]:
        """Two mean scores, with the sign that the user's scores have."""
        return {
            when: None if score is None else turned(score, self.lower_is_better)
            for when, score in (("before", before), ("after", after))
        }


def _lengths(lists: Candidates, rows: np.ndarray) -> np.ndarray:
    """[lists], how many of these rows each has."""
    return np.bincount(lists.queries[rows], minlength=lists.n_queries)


def _room(lists: Candidates, target: Target, *, with_sold_out: bool) -> np.ndarray:
    """[lists], the slots that each could fill under any cap, if no capacity ran out."""
    order, _, _, lengths = gather(lists, 0, None if with_sold_out else target)
    return Slots(lengths, target.k, 1, Cap.of(lists, target, order)).lengths


def _ratio(total: float, count: float) -> float | None:
    return float(total / count) if count else None


def _sums(groups: Groups, rows: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
    """[groups], the number of these rows in each, or the sum of their `amounts`."""
    return np.bincount(groups.codes[rows] + 1, amounts, len(groups.names) + 1)[1:]


def _user_group_scores(
    lists: Candidates, old: _WeightedRows, new: _WeightedRows
) -> tuple[Change, ...]:
    if lists.user_groups is None:
        return ()
    by_row = lists.user_groups.take(lists.queries)
    return tuple(map(Change, by_row.names, old.mean_scores(by_row), new.mean_scores(by_row)))


def _slot_shares(
    groups: Groups | None, before: np.ndarray, after: np.ndarray
) -> tuple[Change, ...]:
    if groups is None:
        return ()
    old, new = ([_ratio(n, len(rows)) for n in _sums(groups, rows)] for rows in (before, after))
    return tuple(map(Change, groups.names, old, new))
