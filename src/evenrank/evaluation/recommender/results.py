"""The result of a recommender's evaluation: each system's figures, and the one verdict."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from evenrank.auditing.outcome_words import outcome_record, with_good_outcome
from evenrank.auditing.result import Audit
from evenrank.data.interactions import Interactions
from evenrank.evaluation.frontier import Tradeoff
from evenrank.evaluation.headline import Headline
from evenrank.evaluation.recommender.systems import System
from evenrank.fairness.checks import INCONCLUSIVE, PASS, Finding
from evenrank.models.reranker.cost.figures import Cost

# What an E@k is of: a group, the group that it is compared with, and any category.
Comparison = tuple[str | None, str | None, str | None]


@dataclass(frozen=True)
class Measured:
    """A system with its held-out figures.

    Attributes:
        audit: That of its lists in all folds together, against the held-out interactions.
        item_coverage: The share of items that anyone is shown, as a mean over the folds.
    """

    system: System
    audit: Audit
    item_coverage: float

    @property
    def name(self) -> str:
        """The system's name in tables."""
        return self.system.name

    @property
    def ndcg(self) -> float:
        """NDCG@k over all users, or NaN if it is undefined."""
        value = self.audit.find("ndcg").value
        return math.nan if value is None else value

    @property
    def imbalance(self) -> float:
        """The neighbourhoods' imbalance as a mean over the folds, or NaN without groups."""
        return mean_or_nan([balance.imbalance for balance in self.system.balances])

    @property
    def headline(self) -> Headline:
        """Its verdict: the audit's, or with a target that of the target's checks in every fold.

        Those checks are on the half of the users that the offsets were not fitted to.
        """
        fixes = self.system.fixes
        if not fixes:
            return Headline(self.audit.verdict, f"{self.name}, held out: {self.audit.summary}")
        if not any(fix.held_out_intervals for fix in fixes):
            return Headline(INCONCLUSIVE, "There are too few users to hold any out.")
        where = f"For {self.name}, on the half of the users that its offsets were not fitted to"
        if len(fixes) > 1:
            where += f" (the worst of {len(fixes)} folds)"
        verdict, summary = Headline.of_fixes(fixes, where)
        if verdict != PASS and fixes[0].offsets.target.market_metrics:
            # Offsets seldom hold a floor or a capacity, which says nothing of the known users.
            outcome = "meet" if self.system.satisfied else "miss"
            summary += (
                f" The fitted lists, which a model stores for its known users, {outcome} the "
                "target."
            )
        return Headline(verdict, summary)

    def equities(self, *, of_categories: bool) -> list[Finding]:
        """The findings of E@k: between user groups by category, or else between item groups."""
        findings = self.audit.select("equity")
        return [finding for finding in findings if (finding.category is not None) == of_categories]

    def equity_values(self, *, of_categories: bool) -> dict[Comparison, float | None]:
        """The values of `equities`, by what each compares."""
        findings = self.equities(of_categories=of_categories)
        return {comparison_of(finding): finding.value for finding in findings}

    def to_dict(self) -> dict[str, object]:
        """An entry of `systems` in the JSON."""
        system = self.system
        return {
            "name": self.name,
            "settings": None if system.settings is None else asdict(system.settings),
            "target": None if system.target is None else system.target.to_dict(),
            "satisfied": system.satisfied if system.fixes else None,
            "verdict": self.headline.verdict,
            "ndcg": self.ndcg,
            "item_coverage": self.item_coverage,
            "imbalance": self.imbalance,
            "findings": self.audit.to_dict()["findings"],
            "fixes": [fix.to_dict() for fix in system.fixes],
        }


@dataclass(frozen=True, kw_only=True)
class RecommenderEvaluation:
    """Every system's figures.

    Attributes:
        split: What was held out, in words.
        systems: The popularity baseline first, and then each model and each target on it.
        tested: The best of those that the user asked for. Only its audit has a baseline.
        cost: What its target costs, in held-out NDCG too. None if it has no target.
        pairwise: The pairwise audit of the tested model's scores, if there are groups.
        tradeoff: Accuracy against fairness, if several settings were compared.
    """

    data: Interactions
    split: str
    k: int
    systems: list[Measured]
    tested: Measured
    cost: Cost | None
    pairwise: Audit | None
    tradeoff: Tradeoff | None

    @property
    def baseline(self) -> Measured:
        """The system that the tested one is compared with."""
        baseline = self.tested.system.baseline
        return next(measured for measured in self.systems if measured.system is baseline)

    @property
    def headline(self) -> Headline:
        """The tested system's verdict, and under `favorable` which ratings were likings."""
        verdict, summary = self.tested.headline
        return Headline(verdict, with_good_outcome(summary, self.data.outcome))

    @property
    def satisfied(self) -> bool:
        """Whether the fitted lists met every target in every fold."""
        return all(measured.system.satisfied for measured in self.systems)

    def to_dict(self) -> dict[str, object]:
        """The tested system's audit, with every system's figures under `systems`."""
        return {
            **self.tested.audit.to_dict(),
            **self.headline._asdict(),
            "tested": self.tested.name,
            "split": self.split,
            **({"timezone": self.data.timezone} if self.data.timezone else {}),
            **({"outcomes": [outcome_record(self.data.outcome)]} if self.data.outcome else {}),
            **self.data.rewriting.to_dict(),
            "systems": [measured.to_dict() for measured in self.systems],
            "cost": self.cost and self.cost.to_dict(),
            "pairwise": None if self.pairwise is None else self.pairwise.to_dict(),
            "tradeoff": None if self.tradeoff is None else self.tradeoff.to_dict(),
        }


class Inequity(NamedTuple):
    """Each system's mean |ln E@k| by its name, and the number of figures that each mean is over."""

    means: dict[str, float]
    figures: int


def measure_inequity(systems: Sequence[Measured], *, of_categories: bool) -> Inequity:
    """Average |ln E@k| over the figures that are finite for every trained system.

    With the same figures for all, none gains by showing a group nothing. The popularity baseline
    does not narrow them, and its mean is NaN if it lacks one.
    """
    logs = {
        measured.name: {
            comparison: abs(math.log(value))
            for comparison, value in measured.equity_values(of_categories=of_categories).items()
            if value
        }
        for measured in systems
    }
    trained = [logs[measured.name] for measured in systems if measured.system.params is not None]
    shared = [key for key in trained[0] if all(key in figures for figures in trained)]
    means = {
        name: mean_or_nan([figures.get(key, math.nan) for key in shared])
        for name, figures in logs.items()
    }
    return Inequity(means, len(shared))


def comparison_of(finding: Finding) -> Comparison:
    """What tells one finding of E@k from another."""
    return finding.group, finding.versus, finding.category


def mean_or_nan(values: Sequence[float]) -> float:
    """The mean, or NaN if there are no values."""
    return float(np.mean(values)) if len(values) else math.nan
