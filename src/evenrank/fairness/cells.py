"""A check for each cell of a figure, with what is known of the cell's groups."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from evenrank.errors import option
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import FAIL, PASS, Check, got_nothing
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_groups import NO_POOL
from evenrank.metrics.record import METRICS, MetricResult, group_name
from evenrank.metrics.standing import group_sizes, set_aside, taking_part

SMALL_SHARE = 0.02
_OPEN_TIES = "it depends on how the ties at the cut are broken; give each list a strict order"


def cell_checks(m: Measurement, figures: Iterable[MetricResult], target: Target) -> list[Check]:
    small, absent, aside = set(), {}, m.shared(set_aside)
    for place, (groups, sizes) in enumerate(m.shared(group_sizes)):
        least = SMALL_SHARE * sizes.sum()
        for name, size in zip(groups.names, sizes[1:].tolist(), strict=True):
            if size < least:
                small.add((groups.attribute, name))
            if not size and (groups.attribute, name) not in aside:
                absent[groups.attribute, name] = got_nothing([name], place < len(m.groups))
                if m.segment is not None:
                    absent[groups.attribute, name] += " there"

    def cells(figure: MetricResult) -> Iterator[Check]:
        estimate, record = figure.estimate, METRICS[figure.metric].worded(m.top)
        ends = None if estimate.is_exact else np.transpose(estimate.interval(m.confidence)).tolist()
        hides_pool = record.needs_pool and not m.pool.has_rates
        # The column of providers may be a column of groups too.
        attribute = None if record.of_market else figure.attribute
        lacking = {name: why for (of, name), why in absent.items() if of == attribute}
        ahead = _ahead_of_reference(m, figure, target.bound(figure.metric))
        for cell, (group, versus) in enumerate(figure.keys):
            own = lacking.get(group or "") or lacking.get(versus or "")
            bound = target.bound(figure.metric, group) if figure.judged else None
            said = ahead.get(cell, {})
            # The user asked for a share by its group's name, whatever that group's size.
            if bound and not bound.is_share and {(attribute, group), (attribute, versus)} & aside:
                bound, said = None, {"remark": set_aside_remark()}
            doubt = figure.doubt or (NO_POOL if hides_pool else _open_ties(figure, bound))
            yield Check(
                metric=figure.metric,
                bound=bound,
                value=float(estimate.value[cell]),
                interval=ends and tuple(ends[cell]),
                group=group,
                versus=versus,
                category=figure.category,
                attribute=figure.attribute,
                segment=m.segment.name if m.segment else None,
                n=round(estimate.n[cell]),
                small=(attribute, group) in small or (attribute, versus) in small,
                undefined=own or figure.undefined or record.undefined,
                doubt=next(iter(lacking.values()), doubt or said.get("doubt")),
                failure=said.get("failure"),
                remark=said.get("remark"),
                describe=partial(figure.sentence, cell, m.top),
            )

    return [check for figure in figures for check in cells(figure)]


def set_aside_remark() -> str:
    return f"set aside, as under {option('min_group_share')}"


def _open_ties(figure: MetricResult, bound: Bound | None) -> str | None:
    if figure.tie_range is None:
        return None
    low, high = figure.tie_range
    ends = float(low[0]), float(high[0])
    at_worst = Check(metric=figure.metric, bound=bound, value=ends[0], interval=ends)
    return None if at_worst.verdict == PASS else _OPEN_TIES


def _ahead_of_reference(
    m: Measurement, figure: MetricResult, bound: Bound | None
) -> dict[int, dict[str, Any]]:
    """By cell, a `doubt` or a `failure` that comes of a group which is not the reference."""
    if figure.reference is None or bound is None or not figure.judged:
        return {}
    values = np.where(taking_part(m, figure), figure.estimate.value, np.nan)
    names = [group_name(group, figure.attribute) for group, _ in figure.keys]
    best, worst = int(np.nanargmax(values)), int(np.nanargmin(values))
    if figure.leads is None:
        if bound.low * values[best] <= 1 + 1e-12:
            return {}
        at = figure.keys.index((figure.reference, None))
        behind = f"{1 / values[best]:.2f} times the rate of {names[best]}"
        return {at: {"doubt": f"the reference, {names[at]}, is itself at {behind}"}}
    said: dict[int, dict[str, Any]] = {}
    is_sized = figure.bases is not None
    if not len(cells := np.flatnonzero(~np.isnan(figure.leads.value)).tolist()):
        return said
    lows, highs = figure.leads.interval(m.confidence)
    for cell in cells:
        value, who = figure.leads.value[cell], names[cell]
        if is_sized:
            who += f", a group of only {round(figure.estimate.n[cell]):,}"
        lead = Check(
            metric=figure.metric, bound=bound, value=value, interval=(lows[cell], highs[cell])
        )
        if lead.verdict == FAIL:
            rate = f"{value:.2f} times the rate of {who}"
            # Within segments, it need not be the lowest against the reference that trails.
            is_lowest = is_sized or math.isclose(value * values[cell], values[worst])
            trailing = names[worst] if is_lowest else "another group"
            said[cell] = {"failure": f"{trailing} is shown to trail, at {rate}"}
        elif lead.verdict != PASS and math.isfinite(value):
            said[cell] = {"doubt": f"a group could be under {bound.low:g} times the rate of {who}"}
    if is_sized and values[best] > 1:
        count = round(figure.estimate.n[best])
        doubt = (
            f"{names[best]}, a group of only {count:,}, has the highest rate, and {names[worst]} "
            f"is at {values[worst] / values[best]:.2f} times it; to set small groups aside, give "
            f"{option('min_group_share')}"
        )
        said = {cell: said.get(cell, {}) | {"doubt": doubt} for cell in range(len(names))}
    return said
