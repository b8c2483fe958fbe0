"""The result of evaluating a ranker or a regressor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenrank.auditing.result import Audit
from evenrank.data.sql.record import Rewriting
from evenrank.evaluation.frontier import Axis, Point, Tradeoff
from evenrank.evaluation.headline import Headline
from evenrank.models.ranker.results import SampleResult
from evenrank.models.set_aside import SetAside


@dataclass(frozen=True, kw_only=True)
class ToleranceResult:
    """How the model did at one tolerance.

    Attributes:
        folds_met: In how many folds the target was met in training.
        headline: The verdict on the held-out rows.
        figures: Those of the held-out rows, pooled over the folds.
    """

    tolerance: float
    folds_met: int
    headline: Headline
    figures: SampleResult

    def to_dict(self) -> dict[str, object]:
        """An entry of the JSON's `settings`."""
        return {
            "tolerance": self.tolerance,
            "folds_met": self.folds_met,
            "verdict": self.headline.verdict,
            **self.figures,
        }


@dataclass(frozen=True, kw_only=True)
class RankerEvaluation:
    """Held-out figures of a model at each tolerance, beside the unconstrained model's.

    Attributes:
        kind: "ranker" or "regressor".
        features: The columns that the models were trained on.
        folds: Their number. 1 for a test table.
        k: The top k of each held-out list.
        unconstrained: The figures of the unconstrained model.
        settings: Those at each tolerance, the tightest first.
        audit: Of the held-out rows at the tightest tolerance, with the unconstrained baseline.
        headline: That of the tightest tolerance among those with the best verdict.
        min_impact: The bound on the impact ratio, if there was one.
        set_aside: The groups under `min_group_share`.
        rewriting: What `derive` and `where` did to the table.
    """

    kind: str
    features: list[str]
    folds: int
    k: int
    unconstrained: SampleResult
    settings: list[ToleranceResult]
    audit: Audit
    headline: Headline
    min_impact: float | None
    set_aside: Sequence[SetAside]
    rewriting: Rewriting

    @property
    def satisfied(self) -> bool | None:
        """Whether some tolerance was met in the training of every fold. None with no target."""
        if not self.unconstrained["gaps"] and self.min_impact is None:
            return None
        return any(setting.folds_met == self.folds for setting in self.settings)

    @property
    def tradeoff(self) -> Tradeoff:
        """Error against the worst gap, for the unconstrained model and each tolerance."""
        points = [self._point("unconstrained", self.unconstrained)]
        for setting in self.settings:
            points.append(self._point(f"tolerance {setting.tolerance:g}", setting.figures))
        accuracy = Axis("MSE" if self.kind == "regressor" else "Pairwise error", False)
        return Tradeoff(accuracy=accuracy, fairness=Axis("Worst gap", False), points=points)

    def _point(self, label: str, figures: SampleResult) -> Point:
        mse = figures.get("mse")
        # An undefined gap is None. As NaN, it makes the worst gap undefined too.
        worst_gap = float(np.array([0, *figures["gaps"].values()], float).max())
        return Point(label, figures["error"] if mse is None else mse, worst_gap)

    def to_dict(self) -> dict[str, object]:
        """As `evenrank evaluate ranker --json` prints it."""
        return {
            "kind": self.kind,
            "features": self.features,
            "folds": self.folds,
            "k": self.k,
            "unconstrained": self.unconstrained,
            "settings": [setting.to_dict() for setting in self.settings],
            "audit": self.audit.to_dict(),
            "min_impact": self.min_impact,
            "set_aside": [group._asdict() for group in self.set_aside],
            "verdict": self.headline.verdict,
            "summary": self.headline.summary,
            "satisfied": self.satisfied,
            "tradeoff": self.tradeoff.to_dict(),
            **self.rewriting.to_dict(),
        }
