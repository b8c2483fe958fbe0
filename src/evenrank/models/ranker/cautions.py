"""What a user should be told of a fit even when it meets its target. None changes the verdict."""

from collections.abc import Iterator

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.models.ranker.problem import SolverSettings, TrainingProblem
from evenrank.models.ranker.rates import ERROR
from evenrank.models.ranker.results import judged_set
from evenrank.models.ranker.settings import RankerSettings
from evenrank.models.ranker.top_k import SelectionRates
from evenrank.models.ranker.trainer import Fit

_HEAVY_COST = 0.5  # of the unconstrained model's lead over chance
_NOTABLE_TIES = 0.1  # of the places in the top k


def data_notes(settings: RankerSettings, examples: Candidates) -> Iterator[str]:
    """Notes on rows that have no group, and on parameters that have no effect."""
    set_aside = ", or one that is set aside" if settings.target.policy.min_group_share else ""
    consequence = f"{set_aside}; they count in no group's own rate"
    if examples.groups and (unknown := int((examples.groups.codes < 0).sum())):
        yield f"{unknown:,} rows have no group{consequence}"
    if examples.user_groups and (unknown := int((examples.user_groups.codes < 0).sum())):
        yield f"{unknown:,} queries have no user group{consequence}"
    yield from settings.notes


def fit_cautions(
    problem: TrainingProblem, solver: SolverSettings, fit: Fit, baseline: Fit
) -> Iterator[str]:
    """Cautions on a `fit`, beside the unconstrained `baseline`. None if there is no target."""
    sample = problem.judging_sample
    if problem.min_impact is not None and sample.table.top:
        yield from _top_k_cautions(sample.table.top, fit.scorer.scores(sample.features, 0))
    elif not problem.constraints:
        return
    yield from _heavy_cost(problem, fit, baseline)
    if solver.mixture and not problem.can_mix:
        yield "a mixture draws a model for each query, and there is one list, so this is one model"


def _top_k_cautions(top: SelectionRates, scores: np.ndarray) -> Iterator[str]:
    if (tied := top.tied_places(scores)) > _NOTABLE_TIES:
        yield (
            f"ties decide {tied:.0%} of the places in the top {top.k}, and the impact ratio "
            "holds only if they are broken at random; shuffle each list before you sort it by score"
        )


def _heavy_cost(problem: TrainingProblem, fit: Fit, baseline: Fit) -> Iterator[str]:
    unconstrained = baseline.performances[judged_set(fit.performances)]
    if problem.regression:  # Predicting the mean has a standardised squared error of 1.
        lead_before, lead_after = 1 - unconstrained.loss, 1 - fit.judged.loss
    else:
        lead_before, lead_after = 0.5 - unconstrained.rates[ERROR], 0.5 - fit.judged.rates[ERROR]
    if lead_before > 0 and (cost := 1 - lead_after / lead_before) > _HEAVY_COST:
        remedy = "looser target" if problem.min_impact else "wider tolerance"
        yield (
            f"the target costs {min(cost, 1):.0%} of the unconstrained model's lead over chance; "
            f"consider a {remedy} or better features"
        )
