"""The result of a re-ranker's evaluation: each target's figures, and the one verdict."""

import math
from dataclasses import dataclass

from evenrank.auditing.result import Audit
from evenrank.data.sql.record import Rewriting
from evenrank.evaluation.frontier import Axis, Point, Tradeoff
from evenrank.evaluation.headline import Headline
from evenrank.evaluation.sweep import plotted_constraint, plotted_figure, strictness
from evenrank.fairness.checks import SEVERITY, Check, all_pass
from evenrank.fairness.constraints import Constraint
from evenrank.fairness.target import Target
from evenrank.models.reranker.cost.figures import Cost
from evenrank.models.reranker.outcomes import outcome_record
from evenrank.models.reranker.result import Reranking

NO_TARGET = "no target"


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The figures of one target's fit. Its rows are not kept, as a sweep may have many fits.

    Attributes:
        name: What tells it from the others.
        outcomes: The checks of the fitted lists.
        held_out: Those of half of the lists, under offsets fitted to the other half.
        headline: The verdict on that half, by intervals.
        cost: What the fitted lists gave up, and the limit on their changes that the fit ended at.
        pairs_scored: Those that its fit needs from `score_more`, if there is one.
    """

    name: str
    target: Target
    outcomes: tuple[Check, ...]
    held_out: tuple[Check, ...]
    headline: Headline
    cost: Cost
    pairs_scored: int | None

    @property
    def satisfied(self) -> bool:
        """Whether the fitted lists meet the target."""
        return all_pass(self.outcomes)

    @property
    def preference(self) -> tuple[float, ...]:
        """A sort key that is largest for the setting to headline.

        In turn: its fitted lists meet the target, the better held-out verdict, the stricter target,
        the higher NDCG, and the lower loss.
        """
        ndcg, loss = self.cost.ndcg_after or 0, self.cost.loss or 0
        verdict = SEVERITY[self.headline.verdict]
        return self.satisfied, verdict, *strictness(self.target), ndcg, -loss

    def to_dict(self) -> dict[str, object]:
        """An entry of `settings` in the JSON."""
        return {
            "name": self.name,
            "target": self.target.to_dict(),
            "satisfied": self.satisfied,
            "outcomes": [outcome_record(check) for check in self.outcomes],
            "held_out": [outcome_record(check) for check in self.held_out],
            **self.headline._asdict(),
            "cost": self.cost.to_dict(),
            "pairs_scored": self.pairs_scored,
        }


@dataclass(frozen=True, kw_only=True)
class RerankerEvaluation:
    """Every setting's figures.

    Attributes:
        settings: In the order in which their values were given.
        tested: The best of them, which the verdict is about.
        reranking: Its fit.
        audit: Of its lists, with the original ones as baseline. None if `score_more` added rows.
        rewriting: What `derive` and `where` did to the table.
    """

    settings: list[Setting]
    tested: Setting
    reranking: Reranking
    audit: Audit | None
    rewriting: Rewriting

    @property
    def headline(self) -> Headline:
        """The tested setting's verdict, and how many settings the fitted lists meet."""
        verdict, summary = self.tested.headline
        if len(self.settings) > 1:
            met = sum(setting.satisfied for setting in self.settings)
            summary += f" Fitting meets {met} of the {len(self.settings)} settings."
        return Headline(verdict, summary)

    @property
    def satisfied(self) -> bool:
        """Whether the fitted lists meet every target."""
        return all(setting.satisfied for setting in self.settings)

    @property
    def plotted(self) -> Constraint:
        """The constraint whose figure stands for fairness."""
        return plotted_constraint([setting.target for setting in self.settings])

    def figures(self, *, held_out: bool = False) -> list[float]:
        """That figure with no target, and then under each setting. NaN where it is undefined."""
        plotted, first = self.plotted, self.settings[0]
        return [
            plotted_figure(
                plotted,
                setting.target,
                setting.held_out if held_out else setting.outcomes,
                before=place == 0,
            )
            for place, setting in enumerate([first, *self.settings])
        ]

    @property
    def tradeoff(self) -> Tradeoff:
        """NDCG, or without labels the loss, against that figure in the fitted lists."""
        k, axis = self.tested.target.k, self.plotted.axis
        fairness = Axis(f"Lowest E@{k} of a category", True)
        if axis is not None:
            fairness = Axis(axis.label, axis.higher_is_better)
        accuracy = Axis("Loss", False)
        values: list[float | None] = [0.0, *(setting.cost.loss for setting in self.settings)]
        if self.tested.cost.ndcg_before is not None:
            accuracy = Axis(f"NDCG@{k}", True)
            values = [self.tested.cost.ndcg_before]
            values += [setting.cost.ndcg_after for setting in self.settings]
        names = [NO_TARGET, *(setting.name for setting in self.settings)]
        points = [
            Point(name, math.nan if value is None else value, figure)
            for name, value, figure in zip(names, values, self.figures(), strict=True)
        ]
        return Tradeoff(accuracy=accuracy, fairness=fairness, points=points)

    def to_dict(self) -> dict[str, object]:
        """As `evenrank evaluate reranker --json` prints it."""
        return {
            **self.headline._asdict(),
            "satisfied": self.satisfied,
            "tested": self.tested.name,
            "settings": [setting.to_dict() for setting in self.settings],
            "tradeoff": self.tradeoff.to_dict(),
            "fix": self.reranking.to_dict(),
            "audit": self.audit and self.audit.to_dict(),
            **self.rewriting.to_dict(),
        }
