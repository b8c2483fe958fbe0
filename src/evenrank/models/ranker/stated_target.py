"""Merges a ranker's `target=` with the keywords that override it, before any data is read.

Two things have to wait for the data, and `settings.py` fills them in: the constraints that "auto"
stands for, and the default k of a single list.

A ranker must not silently pass what an audit under the same target would not. So each part of a
target that bears on an audit's verdict is either honoured or refused:

    checks           narrows the constraints to those that it names
    min_group_share  sets small groups aside, but never a `reference` group
    whole_pool       vouches for lists that are short, or ranked and of one length
    reference        is met by bounding ratios to the highest group, which is stricter
    favorable        names the good labels, and never passes to another column
    by               is refused, as `Target.for_job` refuses the columns of past decisions
    lower_is_better  is refused, since a ranker's own scores are best where highest
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.labels import read_held_out_labels, read_labels
from evenrank.data.outcomes import GoodOutcome
from evenrank.data.roles import Roles
from evenrank.data.sql.record import EXPRESSIONS
from evenrank.data.truncation import with_cuts
from evenrank.errors import InputError, check_choice, check_number
from evenrank.fairness.constraints import ImpactRatio, Job, PairwiseGaps
from evenrank.fairness.target import Target, resolve_target
from evenrank.models.ranker.parameters import RankerParameters
from evenrank.models.ranker.rates import CONSTRAINT_NAMES, CONTINUOUS, USER_GROUP

DEFAULT_TOLERANCE = 0.01
# For each protected role, the constraint that "auto" puts on it.
DEFAULT_CONSTRAINTS = {"group": "cross_group", "user_group": USER_GROUP, "attribute": CONTINUOUS}
_READ_ROLES = (
    *("query", "user", "item", "label", "favorable", "features", "drop", "watch", "unknown"),
    *("position", "propensity", "impression", "where", "derive", *DEFAULT_CONSTRAINTS),
)
# A column that a target names for one of these is no feature by default, even if it is not read.
_RESERVED_ROLES = (
    *("query", "user", "item", "impression", "person", "period", "label"),
    *("score", "rank", "position", *DEFAULT_CONSTRAINTS),
)


@dataclass(frozen=True, kw_only=True)
class StatedTarget:
    """What the user asked of a fit.

    Attributes:
        given: The `target=` argument, loaded. None if there was none.
        target: That target under the keywords and the named columns.
        is_auto: Whether the data is to choose the pairwise constraints. `target` then has none.
        tolerance: The bound on any pairwise gap.
        k: None if neither a keyword nor a target gives it.
        robust: The constraints of a robust loss.
        read_roles: The columns to read.
        reserved_columns: The given target's ids, outcomes and protected attributes. Read or not,
            they must not become features by default.
        regression: Whether the labels are amounts to predict, which need have no good end.
    """

    given: Target | None
    target: Target
    is_auto: bool
    tolerance: float
    k: int | None
    robust: tuple[str, ...]
    read_roles: Roles
    reserved_columns: tuple[str, ...]
    regression: bool

    def labels(
        self, y: pl.Series, *, is_training: bool = True
    ) -> tuple[pl.Series, tuple[GoodOutcome, ...]]:
        """The labels with higher for better, and how they were read."""
        if is_training:
            return read_labels(y, self.read_roles.favorable, may_be_amounts=self.regression)
        return read_held_out_labels(y, self.read_roles, may_be_amounts=self.regression)

    def refuse_expressions(self, advice: str) -> None:
        """For rows that come as values, to which neither `where` nor `derive` can be applied."""
        for name in EXPRESSIONS:
            if getattr(self.read_roles, name):
                raise InputError(f"{name} reads a table, and these rows came as values; {advice}")

    def with_cuts(self, examples: Candidates, frame: pl.DataFrame | None = None) -> Candidates:
        """The rows, marked where their lists may have been cut, unless the user vouches for them.

        Ranks are sought in `frame`, which has the same rows, or else among the features.
        """
        if self.target.policy.whole_pool or examples.cut_at is not None:
            return examples
        frame = pl.DataFrame(list(examples.features)) if frame is None else frame
        return with_cuts(examples, self.target.k, frame, self.read_roles.attributes)


def state_target(
    parameters: RankerParameters,
    named: Roles,
    replaced: Collection[str] = (),
    *,
    label_name: str | None = None,
    regression: bool = False,
) -> StatedTarget:
    """Resolve the target of one fit, or refuse what a ranker cannot hold.

    Args:
        parameters: The estimator's.
        named: The columns that the call names. They override the target's.
        replaced: The roles that the call gives at all. Values with no name also override a column.
        label_name: The name that labels carry if they come as values, as a Series does.
        regression: Whether the model is a regressor.
    """
    given = None if parameters.target is None else resolve_target(parameters.target, {})
    base = _narrowed_to_checks(given) if given else Target()
    robust = constraint_names("robust", parameters.robust)
    gaps, tolerance = base.find(PairwiseGaps), parameters.tolerance
    if tolerance is None:
        tolerance = gaps.tolerance if gaps else DEFAULT_TOLERANCE
    tolerance = check_number("tolerance", tolerance, 0, 1)
    overrides = {
        "k": parameters.k,
        "min_impact": parameters.min_impact,
        "min_group_share": parameters.min_group_share,
        "whole_pool": parameters.whole_pool,
    }
    target = resolve_target(base, overrides)
    # Labels are usually passed as values, and are then still those of the target's column.
    roles = target.roles.without(*(role for role in replaced if role != "label"))
    target = target.with_roles(_overridden(roles, named, label_name))
    if parameters.is_constraint_given:
        target = with_gaps(target, constraint_names("constraint", parameters.constraint), tolerance)
    elif gaps and gaps.constraint:
        target = with_gaps(target, constraint_names("constraint", gaps.constraint), tolerance)
    elif given and target.constraints and parameters.tolerance is not None:
        # An audit would judge every gap by it, so it cannot be dropped here.
        target = target.replace(tolerance=tolerance)
    is_auto = not (parameters.is_constraint_given or target.constraints or robust)
    # A target that states nothing is refused too, unless a keyword says what to train for.
    if target.constraints or (given and is_auto and parameters.tolerance is None):
        target.for_job(Job.RANKER)
    _refuse_segments(target.roles)
    target.check_direction(Job.RANKER)
    unused = _unused_roles(target, robust, is_auto) - named.stated().keys()
    return StatedTarget(
        given=given,
        target=target,
        is_auto=is_auto,
        tolerance=tolerance,
        k=None if given is None and parameters.k is None else target.k,
        robust=robust,
        read_roles=target.roles.only(_READ_ROLES).without(*unused),
        reserved_columns=_reserved_columns(base.roles),
        regression=regression,
    )


def constraint_names(argument: str, given: object) -> tuple[str, ...]:
    """Check the names in `constraint=` or `robust=`, and put them in their standard order."""
    if given is None:
        return ()
    names: Iterable[object] = str(given).split(",")
    if isinstance(given, Collection) and not isinstance(given, str):
        names = given
    chosen = {check_choice(argument, name, (*CONSTRAINT_NAMES, "none")) for name in names}
    return tuple(name for name in CONSTRAINT_NAMES if name in chosen)


def role_of(constraint: str) -> str:
    """The protected role whose values a pairwise constraint compares."""
    return {USER_GROUP: "user_group", CONTINUOUS: "attribute"}.get(constraint, "group")


def gap_names(target: Target) -> tuple[str, ...]:
    """The target's pairwise constraints, such as "cross_group"."""
    gaps = target.find(PairwiseGaps)
    return tuple(gaps.constraint or ()) if gaps else ()


def tolerance_of(target: Target) -> float:
    """The bound on the target's pairwise gaps. The default one if it has no gaps."""
    gaps = target.find(PairwiseGaps)
    return gaps.tolerance if gaps else DEFAULT_TOLERANCE


def min_impact_of(target: Target) -> float | None:
    """The target's bound on the impact ratio, if it has one."""
    ratio = target.find(ImpactRatio)
    return ratio.min_impact if ratio else None


def with_gaps(target: Target, names: Iterable[str], tolerance: float) -> Target:
    """The target with these pairwise constraints, or none, in place of those that it has."""
    constraints = [found for found in target.constraints if not isinstance(found, PairwiseGaps)]
    if names := tuple(names):
        constraints.append(PairwiseGaps(tolerance=tolerance, constraint=names))
    return target.with_constraints(constraints)


def with_tolerance(target: Target, tolerance: float) -> Target:
    """The target with another bound on its pairwise gaps, if it has any."""
    return with_gaps(target, gap_names(target), tolerance)


def _narrowed_to_checks(target: Target) -> Target:
    """The target with the gaps that its `checks` name as its pairwise constraints."""
    if (checks := target.policy.checks) is None:
        return target
    target.check_all_judged()
    if gaps := target.find(PairwiseGaps):
        names = [metric.removesuffix("_gap") for metric in filter(gaps.applies_to, checks)]
        target = target.replace(constraint=names)
    # This refuses a metric, such as the adjusted impact ratio, that a ranker does not bound.
    return target.for_job(Job.RANKER).replace(checks=None)


def _overridden(roles: Roles, named: Roles, label_name: str | None) -> Roles:
    """The target's roles under the call's, with a `favorable` only if it is about these labels."""
    label = named.label or label_name
    if roles.selected:  # Its good values are those of past decisions, which no fit reads.
        roles = roles.without("favorable")
    elif not named.favorable:
        roles.favorable_under({"label": label or roles.label or "label"})
    roles = roles.overridden(named.stated())
    # Other jobs may take this model as their target, and have to know what `favorable` is about.
    return roles.overridden({"label": label}) if roles.favorable else roles


def _refuse_segments(roles: Roles) -> None:
    """An audit would also judge the target within each segment, which a ranker does not."""
    if roles.by:
        raise InputError(
            f"a ranker cannot hold the target within each segment of {roles.by[0]!r}: its one "
            "scoring function is bounded over all the lists together. Train one for each segment, "
            "or leave 'by' out of the target's columns"
        )


def _reserved_columns(roles: Roles) -> tuple[str, ...]:
    columns: list[str] = []
    for names in roles.only(_RESERVED_ROLES).stated().values():
        columns += map(str, names if isinstance(names, list) else [names])
    return tuple(columns)


def _unused_roles(target: Target, robust: tuple[str, ...], is_auto: bool) -> set[str]:
    """The roles that a ranker can read, and that this fit has no use for."""
    used = {role_of(name) for name in (*gap_names(target), *robust)}
    if target.find(ImpactRatio):
        used.add("group")
    unused = set() if is_auto else DEFAULT_CONSTRAINTS.keys() - used
    if not target.roles.weighs_clicks:
        unused.add("position")
    return unused
