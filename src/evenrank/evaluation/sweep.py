"""The targets of an evaluation: one for each combination of the values that were listed.

It also says how they are named, judged and ordered, and which of their figures stands for fairness.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from itertools import product
from typing import TypeVar

import numpy as np

from evenrank.data.names import name_key
from evenrank.errors import InputError, option
from evenrank.fairness.checks import SEVERITY, Check
from evenrank.fairness.constraints import Constraint
from evenrank.fairness.target import Target
from evenrank.keywords import KEYWORDS
from evenrank.limits import check_settings
from evenrank.metrics.measurement import MetricSettings

Key = TypeVar("Key")


def swept_values(name: str, given: object) -> list[object] | None:
    """The values of an argument that lists several to compare, or None if it is one value."""
    if not isinstance(given, list | tuple | range):
        if not isinstance(given, np.ndarray) or given.ndim != 1:
            return None
        given = list(given.tolist())
    check_settings(len(given))
    # Only for `max_changed` is None a value: no limit.
    if not given or (name != "max_changed" and any(value is None for value in given)):
        raise InputError(f"{option(name)} takes a value, or a list of one or more to compare")
    return list(given)


def swept_targets(
    keywords: Mapping[str, object], stated: Callable[[Mapping[str, object]], Target]
) -> list[Target]:
    """The distinct targets that `stated` makes of the `keywords`, with each list in them swept.

    A keyword that takes a list of names, such as `only_categories`, is not swept.
    """
    choices: dict[str, list[object]] = {}
    # Equity varies slowest, as it is the first choice for the trade-off's axis.
    for name in sorted(KEYWORDS, key=lambda name: name != "equity"):
        if name in keywords and KEYWORDS[name].form != "names":
            values = swept_values(name, keywords[name]) or [keywords[name]]
            if KEYWORDS[name].form == "shares":
                values = [shares for value in values for shares in _swept_shares(name, value)]
            choices[name] = values
    targets = [stated({**keywords, **chosen}) for chosen in _combinations(choices)]
    if len({target.roles for target in targets}) > 1:
        raise InputError(f"{option('capacity')} takes several numbers, or one column")
    return list(dict.fromkeys(targets))


def _swept_shares(name: str, given: object) -> Sequence[object]:
    """A mapping of shares for each combination of the values that its groups list."""
    if not isinstance(given, Mapping):
        return [given]
    return _combinations(
        {group: swept_values(name, share) or [share] for group, share in given.items()}
    )


def _combinations(choices: Mapping[Key, Sequence[object]]) -> list[dict[Key, object]]:
    check_settings(math.prod(map(len, choices.values())))
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def target_label(target: Target, targets: Sequence[Target]) -> str:
    """A short name for one of a sweep's `targets`, such as "equity 0.1, floor 0.5".

    It has the thresholds, and any other keyword in which the targets differ.
    """
    parts = [constraint.brief for constraint in target.constraints]
    thresholds = {name for constraint in target.constraints for name in constraint.thresholds}
    others = [other.to_keywords() for other in targets]
    for name, value in target.to_keywords().items():
        differs = any(other.get(name) != value for other in others)
        if differs and name in KEYWORDS and name not in thresholds:
            parts.append(f"{name.replace('_', ' ')} {value}")
    return ", ".join(parts)


def shared_among(measuring: MetricSettings, verdicts: int) -> MetricSettings:
    """With intervals that hold for this many verdicts at once, by Bonferroni's rule.

    The best verdict of a sweep is its headline, so each setting is one more chance of a false pass.
    """
    shared = copy(
        measuring
    )  # `replace` would refuse a level above the highest that a user can ask.
    shared.confidence = 1 - (1 - measuring.confidence) / verdicts
    return shared


def preference(target: Target, satisfied: bool, verdict: str) -> tuple[float, ...]:
    """A sort key that is largest for the setting to headline.

    In turn: its fitted lists meet the target, the better held-out verdict, and the stricter target.
    """
    soft = sum(constraint.strictness for constraint in target.constraints if not constraint.is_hard)
    # These are counts, and so do not add up with the others' shares and ratios.
    hard = [constraint.strictness for constraint in target.constraints if constraint.is_hard]
    return satisfied, SEVERITY[verdict], soft, *hard


def plotted_constraint(targets: Sequence[Target]) -> Constraint:
    """What the sweep varies of the first target, or else a constraint that it holds fixed."""
    stated = targets[0].constraints
    varied = [
        constraint.varied_part([target.find(type(constraint)) for target in targets])
        for constraint in stated
        if any(constraint not in target.constraints for target in targets)
    ]
    return min(varied or stated, key=_plotting_order)


def _plotting_order(constraint: Constraint) -> tuple[bool, ...]:
    """Less comes first, and says more about a system as a whole.

    First is what the held-out audit measures, which has no axis of its own. Then come ratios, then
    figures over all providers, then one group's figure, and last the hard limits. Exposure comes
    before slots.
    """
    axis = constraint.axis
    return (
        axis is not None,
        not constraint.is_ratio,
        constraint.is_hard,
        axis is not None and axis.group is not None,
        not constraint.by_position,
    )


def plotted_figure(
    plotted: Constraint, target: Target, checks: Sequence[Check], *, before: bool = False
) -> float:
    """The figure on the axis of the `plotted` constraint, from the `checks` of one `target`.

    It is the one from `before` re-ranking, or else from after. Equity has a check for each
    category, and gives the lowest. NaN if it is undefined.
    """
    # Its metric and its unit may differ from one target of a sweep to the next.
    constraint = target.find(type(plotted))
    if constraint is None:
        return math.nan
    axis, group = constraint.axis, plotted.axis and plotted.axis.group
    figures = [
        check.before if before else check.value
        for check in checks
        if (check.metric, check.segment) == (axis.metric if axis else constraint.metrics[0], None)
        and (group is None or name_key(check.group) == name_key(group))
    ]
    return (axis.unit if axis else 1) * float(np.min(figures)) if figures else math.nan
