"""An alarm's cause, and what a monitor can reveal, as sentences."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from evenrank.auditing.monitor.result import NO_ALARM, Cause, WatchedCheck
from evenrank.auditing.monitor.watch import Breach, CheckName
from evenrank.data.parsing.periods import period_text
from evenrank.fairness.target import Target
from evenrank.metrics.record import METRICS, Key, group_name, subject


def check_title(check: CheckName | WatchedCheck, k: int) -> str:
    return subject(check.metric, check.attribute, None, None, k)


def cause(breach: Breach, target: Target, since: Any, period: Any) -> Cause:
    tested, (rate, rival_rate) = breach.tested, breach.rates
    (metric, attribute), side = tested.check, tested.side
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(side.value(np.float64(rate), rival_rate))

    def whose(key: Key) -> str:
        return " against ".join(group_name(name, attribute) for name in key if name is not None)

    title = subject(metric, attribute, None, tested.category, target.k)
    group, versus = side.cell
    if tested.rival is None:
        who = f"for {whose(side.cell)}"
    elif side.own > 0:
        of = METRICS[breach.rates_metric].titled(target.k, mid_sentence=True)
        ends = f"{rate:.1%} for {whose(side.cell)}", f"{rival_rate:.1%} for {whose(tested.rival)}"
        who = f"({of} {', and '.join(ends)})"
        versus = versus or tested.rival[0]
    else:
        who, versus = f"for {whose(side.cell)} against {whose(tested.rival)}", tested.rival[0]
    when = "in that period" if since == period else f"from period {period_text(since)} on"
    is_known = math.isfinite(value)
    sentence = (
        f"{when}, the {title} was {f'{value:.3f}' if is_known else 'beyond its bound'} {who}, and "
        f"needs to be {target.bound(metric, group)}"
    )
    whom = metric, attribute, group, versus, tested.category
    return Cause(period, since, *whom, value if is_known else None, sentence)


def sensitivity(checks: Sequence[WatchedCheck], horizon: int, k: int) -> str:
    """Of the first check that is still quiet, or else of the first that can reveal anything."""
    quiet = [own for own in checks if own.status == NO_ALARM]
    check = next(iter(quiet or (own for own in checks if own.reveals is not None)), None)
    if check is None:
        return "This log can reveal no new slip, however large."
    title, within = check_title(check, k), f"within {horizon:,} periods"
    if check.reveals is None:
        return (
            f"At this traffic, even the largest slip in the {title} may raise no alarm {within}, "
            "if it befalls the group that is hardest to measure."
        )
    move = {"low": "a rise"}.get(METRICS[check.metric].best, "a fall")
    if METRICS[check.metric].threshold == "min_share":
        move = "a move"
    return (
        f"At this traffic, {move} of the {title} to {check.reveals:.2f} would raise an alarm "
        f"{within} at least 4 times in 5. A smaller slip takes longer."
    )
