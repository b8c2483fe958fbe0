"""A sweep's accuracy against its fairness: which figure stands for fairness, and its values."""

from collections.abc import Sequence

from evenrank.data.interactions import Interactions
from evenrank.evaluation.frontier import Axis, Point, Tradeoff
from evenrank.evaluation.recommender.results import Measured, mean_or_nan, measure_inequity
from evenrank.evaluation.recommender.systems import ComparisonPlan, System
from evenrank.evaluation.sweep import plotted_constraint, plotted_figure
from evenrank.fairness.constraints import Constraint


def tradeoff_of(data: Interactions, plan: ComparisonPlan, trained: Sequence[Measured]) -> Tradeoff:
    """A point for each of the `trained` systems, with held-out NDCG for its accuracy."""
    axis, values = _fairness(data, plan, trained)
    points = [
        Point(measured.name, measured.ndcg, value, measured.system.satisfied)
        for measured, value in zip(trained, values, strict=True)
    ]
    return Tradeoff(accuracy=Axis(f"NDCG@{plan.k}", True), fairness=axis, points=points)


def _fairness(
    data: Interactions, plan: ComparisonPlan, trained: Sequence[Measured]
) -> tuple[Axis, list[float]]:
    """What the targets bound, or else the nearest to an outcome that the data has."""
    constraint = plotted_constraint(plan.targets) if plan.targets else None
    if constraint is not None and (axis := constraint.axis) is not None:
        label = f"{axis.label}, as fitted" if constraint.is_market else axis.label
        systems = [measured.system for measured in trained]
        values = [_fitted_figure(system, systems, constraint) for system in systems]
        return Axis(label, axis.higher_is_better), values
    of_categories = data.user_groups is not None and data.categories is not None
    if of_categories or data.item_groups is not None:
        means = measure_inequity(trained, of_categories=of_categories).means
        label = f"Mean |ln E@{plan.k}| of {'categories' if of_categories else 'item groups'}"
        return Axis(label, False), [means[measured.name] for measured in trained]
    if any(measured.system.balances for measured in trained):
        return Axis("Neighbourhood imbalance", False), [measured.imbalance for measured in trained]
    return Axis("Share of items shown", True), [measured.item_coverage for measured in trained]


def _fitted_figure(system: System, systems: Sequence[System], plotted: Constraint) -> float:
    """The figure that a constraint bounds in a system's lists, as a mean over the folds.

    For a system without a target, it is the figure from before re-ranking, in one that is built on
    it. It is NaN if none is.
    """
    fixes = system.fixes or next((other.fixes for other in systems if other.model is system), [])
    figures = [
        plotted_figure(plotted, fix.offsets.target, fix.outcomes, before=not system.fixes)
        for fix in fixes
    ]
    return mean_or_nan(figures)
