"""What a user should be told of a fit even when it meets its target. None changes the verdict."""

import math
from collections.abc import Iterator

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.errors import flag_hint, option
from evenrank.models.ranker.folds import sampling_keys
from evenrank.models.ranker.problem import SolverSettings, TrainingProblem
from evenrank.models.ranker.rates import ERROR, RateName
from evenrank.models.ranker.results import judged_set, steering_set
from evenrank.models.ranker.settings import RankerSettings
from evenrank.models.ranker.top_k import SelectionRates
from evenrank.models.ranker.trainer import Fit

_HEAVY_COST = 0.5  # of the unconstrained model's lead over chance
_NOTABLE_TIES = 0.1  # of the places in the top k
_ROWS_PER_LEAF = 5  # with fewer, trees may have memorised the training rows
# A pairwise error this low, on more than this many rows for each term, suggests label leakage.
_LEAKED_ERROR, _LEAK_ROWS = 0.005, 20
_CLICK_BATCHES = 20
_MOST_RATES_NAMED = 4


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
    problem: TrainingProblem, solver: SolverSettings, fit: Fit, baseline: Fit, tolerance: float
) -> Iterator[str]:
    """Cautions on a `fit`, beside the unconstrained `baseline`. None if there is no target."""
    sample = problem.judging_sample
    if problem.min_impact is not None and sample.table.top:
        scores = fit.scorer.scores(sample.features, 0)
        yield from _top_k_cautions(sample.table.top, scores, problem.min_impact)
    elif not problem.constraints:
        return
    yield from _too_few_pairs(problem, tolerance)
    if sample.table.examples.propensities:
        scores = fit.scorer.scores(sample.features, 0)
        yield from click_noise(problem, scores, tolerance)
    yield from _too_good_to_be_true(problem, fit, baseline)
    yield from _heavy_cost(problem, fit, baseline)
    yield from _mixture_cautions(problem, solver, fit, tolerance)


def _top_k_cautions(top: SelectionRates, scores: np.ndarray, min_impact: float) -> Iterator[str]:
    if 0 < top.fewest_places * (1 - min_impact) < 1:
        yield (
            f"too few rows for an impact ratio of {min_impact:g} to mean much: the smallest group "
            f"is due about {top.fewest_places:.0f} places in the top {top.k}"
        )
    if (tied := top.tied_places(scores)) > _NOTABLE_TIES:
        yield (
            f"ties decide {tied:.0%} of the places in the top {top.k}, and the impact ratio "
            "holds only if they are broken at random"
        )


def _too_few_pairs(problem: TrainingProblem, tolerance: float) -> Iterator[str]:
    table = problem.judging_sample.table
    weights = table.examples.pair_weights
    heaviest_pair = 1 if weights is None else np.abs(weights).max(axis=0).prod()
    sparse = [
        name
        for name in table.names
        if name.constraint in problem.constraints
        and name.pairs
        and name.pairs * tolerance < heaviest_pair
    ]
    if sparse:
        named = ", ".join(map(_with_pairs, sparse[:_MOST_RATES_NAMED]))
        if len(sparse) > _MOST_RATES_NAMED:
            named += f" and {len(sparse) - _MOST_RATES_NAMED:,} more"
        yield (
            f"too few pairs for a tolerance of {tolerance:g} to mean anything, since one pair "
            f"moves a rate by more than that: {named}"
        )


def _with_pairs(name: RateName) -> str:
    versus = f" over {name.versus!r}" if name.versus else ""
    return f"{name.constraint} {name.group!r}{versus} ({name.pairs:,} pairs)"


def click_noise(problem: TrainingProblem, scores: np.ndarray, tolerance: float) -> Iterator[str]:
    """A caution if the standard error of a gap that is estimated from clicks exceeds the tolerance.

    The error is estimated by batch means, over random parts of the judging sample. `scores` [row]
    are of that sample. True labels give a gap exactly, and so never call for it.
    """
    table = problem.judging_sample.table
    if table.examples.propensities is None or not problem.gap_families:
        return
    batches, rates = (sampling_keys(table, 0) * _CLICK_BATCHES).astype(int), table.count(scores)[0]
    totals, variances = np.maximum([name.pairs for name in table.names], 1), np.zeros(len(rates))
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        if (part := table.of_parts([rows])).n_pairs:
            shares = [name.pairs for name in part.names] / totals
            variances += (shares * (part.count(scores[rows])[0] - rates)) ** 2
    # A gap is the difference of two rates, so take each constraint's two noisiest.
    error = math.sqrt(max(np.sort(variances[gap])[-2:].sum() for gap in problem.gap_families))
    if error > tolerance:
        yield (
            f"these clicks give a gap only to within about ±{2 * error:.2g}, so the true one may "
            f"be well over the tolerance of {tolerance:g}; a longer log narrows that"
        )


def _too_good_to_be_true(problem: TrainingProblem, fit: Fit, baseline: Fit) -> Iterator[str]:
    """A model that makes no errors has no gaps. It may have overfitted, or a feature may leak."""
    n_rows, n_terms = problem.train.features.shape
    n_leaves = int((fit.scorer.forest.columns < 0).sum())
    if problem.judging_sample is problem.train and n_leaves * _ROWS_PER_LEAF > n_rows:
        yield (
            f"trees with {n_leaves:,} leaves can learn {n_rows:,} rows by heart, so the training "
            f"gaps may not hold on new data; give a validation set ({option('validation')}), or "
            f"grow fewer leaves ({option('max_leaves')}, {option('n_rounds')})"
        )
    elif 0 <= baseline.judged.rates[ERROR] < _LEAKED_ERROR and n_rows > _LEAK_ROWS * n_terms:
        yield (
            "the features order nearly every pair rightly, which closes any gap in errors; "
            f"if one of them is derived from the label, leave it out{flag_hint('drop')}"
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


def _mixture_cautions(
    problem: TrainingProblem, solver: SolverSettings, fit: Fit, tolerance: float
) -> Iterator[str]:
    if solver.mixture and not problem.can_mix:
        yield "a mixture draws a model for each query, and there is one list, so this is one model"
    if len(fit.scorer.shares) == 1:
        return
    sample = problem.judging_sample
    members = fit.scorer.draw(sample.features, sample.queries, solver.seed)
    drawn_scores = np.array(fit.judged_scores)[members, np.arange(len(members))]
    drawn_gap = problem.assess(sample, drawn_scores).worst_gap
    if drawn_gap > tolerance >= fit.judged.worst_gap:
        yield (
            "the mixture meets the tolerance on average over its random draws, but this "
            f"seed's draws leave a gap of {drawn_gap:.4f} on the {steering_set(problem.samples)} "
            "data; more queries bring it nearer the average"
        )
