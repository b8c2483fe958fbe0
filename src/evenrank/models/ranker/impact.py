"""The checks of `min_impact`: a ranker's top k as `Counts`, judged by `ImpactRatio`.

The counts are taken from the `impact` entry of `results_`, so that a loaded model, which has no
data, gets its checks in the same way as a newly fitted one.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.data.small_groups import FEWEST_FOR_A_RATE, has_stable_rate
from evenrank.errors import InputError, option
from evenrank.fairness.checks import FAIL, Check
from evenrank.fairness.constraints import ImpactRatio
from evenrank.fairness.counts import Counts
from evenrank.metrics.strata import Strata
from evenrank.metrics.within_lists import has_strata, hidden_gap
from evenrank.models.ranker.rates import RateTable
from evenrank.models.ranker.results import ImpactResult
from evenrank.models.ranker.top_k import SelectionRates
from evenrank.reasons import Reason

IMPACT = "impact_ratio"
_ROUNDING = 1e-9


def refuse_short_lists(top: SelectionRates | None, data_name: str) -> None:
    """Raise an InputError if a top k is measured, and too few rows can miss it."""
    if top and not top.truncation.has_rates:
        raise InputError(
            f"in the {data_name} data, too few lists are longer than {top.k} for an impact ratio "
            f"to mean anything; give all the candidates, or a smaller {option('k')}"
        )


def gap_within_lists(
    table: RateTable, scores: np.ndarray, min_impact: float | None
) -> Reason | None:
    """Why an impact ratio cannot pass, if these `scores` [row] leave a gap that pooling hides."""
    lists, top = table.examples, table.top
    if min_impact is None or top is None or lists.groups is None or not has_strata(lists):
        return None
    groups = lists.groups
    strata = Strata(top.selected(scores), np.ones(len(lists)), groups, lists.queries, 0)
    gap = hidden_gap(strata, groups.sizes > 0, min_impact, is_counted=True)
    return None if gap is None else gap.doubt


def impact_checks(
    constraint: ImpactRatio, impact: ImpactResult, attribute: str | None, doubt: Reason | None
) -> Iterator[Check]:
    """A check for each group, of its selection rate against the highest group's.

    Args:
        constraint: The bound.
        impact: The figures of the sample that is judged.
        attribute: The column that the groups come from.
        doubt: Any other reason why the model cannot pass.
    """
    names = [group["group"] for group in impact["groups"]]
    sizes = np.array([group["rows"] for group in impact["groups"]])
    rates = np.array([group["rate"] or 0.0 for group in impact["groups"]])
    undefined = _why_undefined(impact)
    doubt = undefined or doubt or _why_in_doubt(constraint, impact)
    # A constraint judges the lowest rate of those that it is given, so each group is paired with
    # the highest.
    for code, name in enumerate(names):
        pair = [code, int(rates.argmax())]
        counts = Counts(
            names=[names[member] for member in pair],
            tallies=(rates * sizes)[pair].reshape(1, 1, 2),
            sizes=sizes[pair],
            attribute=attribute,
            caller="ranker",
            doubt=doubt,
        )
        for check in constraint.judge(counts):
            yield replace(check, group=name, versus=None, n=int(sizes[code]), undefined=undefined)


def _why_undefined(impact: ImpactResult) -> Reason | None:
    if impact["ratio"] is None:
        return reasons.NO_POOL_OR_TIED
    absent = [group["group"] for group in impact["groups"] if not group["rows"]]
    return reasons.got_nothing(absent, are_ranked=True) if absent else None


def _why_in_doubt(constraint: ImpactRatio, impact: ImpactResult) -> Reason | None:
    """Why ratios that are within their bound still do not show that the target is met."""
    names = [group["group"] for group in impact["groups"]]
    sizes = np.array([group["rows"] for group in impact["groups"]])
    is_stable = has_stable_rate(sizes)
    if few := [name for name, stable in zip(names, is_stable, strict=True) if not stable]:
        return reasons.too_few_rows(few, FEWEST_FOR_A_RATE)
    if impact.get("stretched"):
        return reasons.too_few_lists_to_hold_out(impact["k"])
    if length := impact.get("cut_length"):
        return reasons.cut_hides_pool(length, takes_pool=False)
    in_complete = impact["ratio_in_whole_lists"] or 0.0
    retest = Check(metric=IMPACT, bound=constraint.bound(IMPACT), value=in_complete)
    if in_complete != impact["ratio"] and retest.verdict == FAIL:
        return reasons.ratio_in_complete_lists(in_complete)
    selected = sum(group["rows"] * (group["rate"] or 0.0) for group in impact["groups"])
    due = selected * sizes.min() / sizes.sum()
    if 0 < due * (1 - constraint.min_impact) < 1 - _ROUNDING:
        return reasons.too_few_places(names[sizes.argmin()], due)
    return None
