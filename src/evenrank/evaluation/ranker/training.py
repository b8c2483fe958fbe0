"""The result of `evenrank train ranker`: a newly fitted model, with an audit of its scores."""

from dataclasses import dataclass

from evenrank.auditing.result import Audit
from evenrank.data.candidates import Candidates
from evenrank.evaluation.ranker.audits import audit_scores
from evenrank.fairness.checks import PASS
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.base import fitted_state
from evenrank.models.ranker.estimators import FairModel
from evenrank.models.ranker.stated_target import min_impact_of
from evenrank.models.ranker.verdict import MET


@dataclass(frozen=True)
class RankerTraining:
    """A newly fitted `model`, its `tolerance`, and its `audit` beside the unconstrained model."""

    model: FairModel
    tolerance: float
    audit: Audit

    def to_dict(self) -> dict[str, object]:
        """As `evenrank train ranker --json` prints it."""
        model, audit = self.model, self.audit.to_dict()
        if audit["verdict"] == PASS:  # Its rows trained the model or chose it.
            audit["verdict"] = MET
        outcome: dict[str, object] = {
            "verdict": fitted_state(model).verdict,
            "satisfied": model.satisfied_,
            "tolerance": self.tolerance,
            "checks": model.checks_,
            "gaps": model.gaps_,
            "gap_bounds": model.gap_bounds_,
            "min_impact": min_impact_of(model.target_),
            "impact_ratio": model.impact_ratio_,
            "impact_bound": model.impact_bound_,
            "set_aside": model.set_aside_,
            "features": model.feature_names_in_,
            "terms": model.term_changes_,
            "watched": model.watched_,
        }
        if model.confidence is not None:
            outcome["certificate"] = model.certificate_
        return outcome | {
            "shares": model.shares_,
            "results": model.results_,
            "unconstrained": model.baseline_.results_,
            "audit": audit,
        }


def audit_training(model: FairModel, examples: Candidates, tolerance: float) -> RankerTraining:
    """Audit a newly fitted model on `examples`: its validation set, or else its training rows."""
    before = fitted_state(model.baseline_).scores_of(examples, model.n_jobs)
    after = fitted_state(model).scores_of(examples, model.n_jobs)
    settings = MetricSettings(random_state=model.random_state, n_jobs=model.n_jobs)
    audit = audit_scores(examples, before, after, model.target_, tolerance, settings)
    return RankerTraining(model, tolerance, audit)
