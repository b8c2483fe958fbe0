"""The targets of an evaluation: one for each combination of the values that were listed."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from evenrank.errors import InputError, option
from evenrank.fairness.target import Target, TargetLike, resolve_target
from evenrank.keywords import KEYWORDS
from evenrank.models.slim.market import MarketColumns, stated_target


def swept_values(name: str, given: object) -> list[object] | None:
    """The values of an argument that lists several to compare, or None if it is one value."""
    if isinstance(given, np.ndarray) and given.ndim == 1:
        given = given.tolist()
    if not isinstance(given, list | tuple | range):
        return None
    if not given or any(value is None for value in given):
        raise InputError(f"{option(name)} takes a value, or a list of one or more to compare")
    return list(given)


def swept_targets(
    target: TargetLike | None, k: int | None, keywords: Mapping[str, object], given: MarketColumns
) -> list[Target]:
    """The distinct targets that `keywords` make of `target`, when each list in them is swept.

    A keyword that takes a list of names, such as `only_categories`, is not swept.
    """
    choices: dict[str, list[object]] = {}
    # Equity varies slowest, as it is the first choice for the trade-off's axis.
    for name in sorted(KEYWORDS, key=lambda name: name != "equity"):
        if name in keywords and KEYWORDS[name].form != "names":
            choices[name] = swept_values(name, keywords[name]) or [keywords[name]]
    base, targets = resolve_target(target, {}), []  # So that a file is read once.
    for values in product(*choices.values()):
        chosen = {**keywords, **dict(zip(choices, values, strict=True))}
        targets.append(stated_target(base, k, chosen, given))
    return list(dict.fromkeys(targets))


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


def strictness(target: Target) -> tuple[float, ...]:
    """A sort key that is larger for the stricter of two targets with the same kinds of constraint.

    Hard constraints are counts, and so do not add up with the others' shares and ratios.
    """
    soft = sum(constraint.strictness for constraint in target.constraints if not constraint.is_hard)
    return soft, *(constraint.strictness for constraint in target.constraints if constraint.is_hard)
