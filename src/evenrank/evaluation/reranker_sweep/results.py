"""The result of a re-ranker's evaluation: each target's figures, and the one verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from evenrank.auditing.result import Audit
from evenrank.data.sql.record import Rewriting
from evenrank.errors import plural
from evenrank.evaluation.frontier import Axis, Point, Tradeoff
from evenrank.evaluation.headline import Headline
from evenrank.evaluation.sweep import plotted_constraint, plotted_figure, preference
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, Check, all_pass, overall_verdict
from evenrank.fairness.constraints import Constraint
from evenrank.fairness.target import Target
from evenrank.models.reranker.cost.figures import Cost
from evenrank.models.reranker.outcomes import describe_misses, outcome_record
from evenrank.models.reranker.reranking import held_out_target
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.unserved import describe_unserved

NO_TARGET = "no target"
_OF_OFFSETS = {PASS: "hold {}", INCONCLUSIVE: "leave {} in doubt", FAIL: "miss {}"}
_OF_FITTING = {PASS: "meets {}", INCONCLUSIVE: "leaves {} in doubt", FAIL: "misses {}"}
_MOST_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The figures of one target's fit. Its rows are not kept, as a sweep may have many fits.

    Attributes:
        name: What tells it from the others.
        outcomes: The checks of the fitted lists.
        causes: Who is out of reach in them, and why, as clauses.
        held_out: The checks of half of the lists, under offsets fitted to the other half.
        headline: The verdict on that half, by intervals.
        cost: What the fitted lists gave up, and the limit on their changes that the fit ended at.
        pairs_scored: Those that its fit needs from `score_more`, if there is one.
    """

    name: str
    target: Target
    outcomes: tuple[Check, ...]
    causes: list[str]
    held_out: tuple[Check, ...]
    headline: Headline
    cost: Cost
    pairs_scored: int | None

    @classmethod
    def of(cls, fix: Reranking, name: str, target: Target) -> "Setting":
        """The figures of a `fix` to this target."""
        headline = Headline(INCONCLUSIVE, "There are too few lists to hold any out.")
        if fix.held_out_intervals:
            where = f"For {name}, on the half of the lists that its offsets were not fitted to"
            headline = Headline.of_fixes([fix], where)
        return cls(
            name=name,
            target=target,
            outcomes=fix.outcomes,
            causes=describe_unserved(fix.unserved),
            held_out=fix.held_out,
            headline=headline,
            cost=fix.cost,
            pairs_scored=fix.pairs_scored,
        )

    @property
    def satisfied(self) -> bool:
        """Whether the fitted lists meet the target."""
        return all_pass(self.outcomes)

    @property
    def miss(self) -> str:
        """If they do not: a phrase that names the setting, what they miss, and why."""
        return (
            f"not met at {self.name}: {'; '.join([describe_misses(self.outcomes), *self.causes])}"
        )

    @property
    def preference(self) -> tuple[float, ...]:
        """A sort key that is largest for the setting to headline. NDCG, then loss, settle a tie."""
        ndcg, loss = self.cost.ndcg_after or 0, self.cost.loss or 0
        return *preference(self.target, self.satisfied, self.headline.verdict), ndcg, -loss

    def to_dict(self) -> dict[str, object]:
        """An entry of `settings` in the JSON."""
        return {
            "name": self.name,
            "target": self.target.to_dict(),
            "satisfied": self.satisfied,
            "outcomes": [outcome_record(check) for check in self.outcomes],
            "causes": self.causes,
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
        """The tested setting's verdict. Its summary keeps new lists apart from the given ones."""
        verdict, evidence = self.tested.headline
        held_out = [setting.headline.verdict for setting in self.settings]
        fitted = [
            overall_verdict(check.verdict for check in setting.outcomes)
            for setting in self.settings
        ]
        given = plural(self.reranking.lists, "given list")
        sentences = [
            f"On new lists, saved offsets {self._by_verdict(held_out, _OF_OFFSETS)}.",
            f"On the {given}, re-ranking {self._by_verdict(fitted, _OF_FITTING)}.",
        ]
        raised = [setting.cost.raised_from is not None for setting in self.settings]
        if any(raised):
            sentences.append(f"The limit on changes had to rise for {self._named(raised)}.")
        if any(met == PASS != held for met, held in zip(fitted, held_out, strict=True)):
            sentences.append("To hold a target on new lists, refit each batch or re-rank live.")
        return Headline(verdict, " ".join([*sentences, evidence]))

    def _by_verdict(self, verdicts: Sequence[str], wordings: Mapping[str, str]) -> str:
        """A predicate that says which settings have which of these `verdicts`, the best first."""
        return ", and ".join(
            wording.format(self._named([its == verdict for its in verdicts]))
            for verdict, wording in wordings.items()
            if verdict in verdicts
        )

    def _named(self, are_meant: Sequence[bool]) -> str:
        """Some of the settings, by name if they are few."""
        names = [f"“{setting.name}”" for setting in compress(self.settings, are_meant)]
        if len(names) == len(self.settings) > 1:
            return "every setting"
        if len(names) > _MOST_NAMED:
            return f"{len(names)} of the {len(self.settings)} settings"
        return " and ".join(names)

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
                held_out_target(setting.target) if held_out else setting.target,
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
        are_met = [True, *(setting.satisfied for setting in self.settings)]
        points = [
            Point(name, math.nan if value is None else value, figure, met)
            for name, value, figure, met in zip(names, values, self.figures(), are_met, strict=True)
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
