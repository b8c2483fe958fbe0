"""Attributes that a fit does not aim at, audited under the unconstrained model and the fair one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.frames import is_frame, to_polars, to_series
from evenrank.data.groups import UNKNOWN, Groups, encode_groups, match_names
from evenrank.data.ids import distinct_text
from evenrank.data.non_answers import note_non_answers
from evenrank.data.parsing.values import looks_numeric, measurements
from evenrank.errors import InputError, SideEffectWarning, note, option
from evenrank.fairness.checks import FAIL, Check
from evenrank.fairness.judging import check_figures, measure, measurement
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.of_pairs import MOST_GROUPS
from evenrank.metrics.pairwise import CONSTRAINTS
from evenrank.metrics.record import METRICS, subject

_MOST_VALUES = 10  # a column with more different numbers is a measurement
_USUAL_GAPS = ("marginal", "cross_group")


class WatchedFigure(NamedTuple):
    """One of the audit's figures in the top `k`, with None where it is undefined."""

    metric: str
    attribute: str | None
    group: str | None
    k: int
    before: float | None
    after: float | None
    worse: bool

    @property
    def name(self) -> str:
        return subject(self.metric, self.attribute, self.group, None, self.k)


def watched_columns(given: Any) -> list[pl.Series]:
    """Those of a frame, a dict or a 2-D array, or one column."""
    if given is None:
        return []
    if is_frame(given):
        columns = to_polars(given).get_columns()
    elif isinstance(given, Mapping):
        columns = [to_series(own, str(name)).alias(str(name)) for name, own in given.items()]
    elif getattr(given, "ndim", 1) == 2:
        columns = [to_series(own, f"watched {at + 1}") for at, own in enumerate(given.T)]
    else:
        columns = [to_series(given, str(getattr(given, "name", None) or "watched"))]
    return columns


def watched_groups(column: pl.Series, unknown: Sequence[str]) -> Groups:
    if unknown:
        rows, texts = distinct_text(column)
        column = column.clone().scatter(
            np.flatnonzero(match_names(texts, unknown)[rows] >= 0), None
        )
    return _in_two_bands(column) or _as_groups(column)


def _as_groups(column: pl.Series) -> Groups:
    groups = encode_groups(column)
    if len(groups.names) > MOST_GROUPS:
        raise InputError(
            f"column {column.name!r} has {len(groups.names):,} groups, and {option('watch')} takes "
            f"up to {MOST_GROUPS}; merge some"
        )
    note_non_answers(groups)
    return groups


def _in_two_bands(column: pl.Series) -> Groups | None:
    if column.dtype in (pl.Categorical, pl.Enum) or not looks_numeric(column):
        return None
    values = measurements(column)
    known = np.sort(values[~np.isnan(values)])
    if len(distinct := np.unique(known)) <= _MOST_VALUES:
        return None
    cut = min(known[len(known) // 2], distinct[-2])
    note(f"column {column.name!r} is watched in two bands, cut at its median of {cut:g}")
    codes = np.where(np.isnan(values), UNKNOWN, values > cut).astype(np.int32)
    return Groups(codes, (f"up to {cut:g}", f"over {cut:g}"), column.name)


def watch(
    examples: Candidates,
    scores: Sequence[np.ndarray],
    constraints: Sequence[str],
    k: int,
    settings: MetricSettings,
) -> Iterator[WatchedFigure]:
    """Each watched attribute's impact ratios and gaps, under the `scores` before and after."""
    gaps = dict.fromkeys([*_USUAL_GAPS, *(name for name in constraints if name in CONSTRAINTS)])
    metrics, target = ["impact_ratio", *(f"{name}_gap" for name in gaps)], Target(k=k).for_audit()
    for groups in examples.watched:
        rows = replace(examples, groups=groups, user_groups=None, features=(), watched=())
        before, after = (rows.with_scores(own) for own in scores)
        m = measurement(AuditData(after, before), target, settings)
        assert m.evidence.baseline is not None
        earlier = replace(m, lists=m.evidence.baseline)
        olds, news = measure(earlier, metrics), measure(m, metrics)
        changes = [new.change_from(old) for old, new in zip(olds, news, strict=True)]
        checks = [check_figures(*own, target) for own in [(earlier, olds), (m, news), (m, changes)]]
        lowest = np.fmin.reduce(olds[0].estimate.value)
        for old, new, change in zip(*checks, strict=True):
            figures = old.finding.value, new.finding.value
            worse = _is_worse(old, new, change, lowest)
            yield WatchedFigure(new.metric, new.attribute, new.group, k, *figures, worse)
    if examples.watched and not m.pool.has_rates:
        note(f"few lists are longer than {k}; to watch impact ratios, give a smaller {option('k')}")


def _is_worse(old: Check, new: Check, change: Check, lowest_ratio: float) -> bool:
    """It now fails the audit's threshold and did not, or has moved the wrong way beyond chance.

    A group that only gives up some of its lead is no worse off than others were.
    """
    assert new.bound is not None and change.interval is not None
    if METRICS[new.metric].best == "low":
        is_wrong_way, is_sure = change.value > 0, change.interval[0] > 0
    else:
        is_wrong_way = change.value < 0 and new.value < max(lowest_ratio, new.bound.low)
        is_sure = change.interval[1] < 0
    return bool(is_wrong_way and (is_sure or new.verdict == FAIL != old.verdict))


def harm_warnings(figures: Sequence[WatchedFigure]) -> Iterator[SideEffectWarning]:
    """One for each attribute that got worse."""
    for attribute in dict.fromkeys(own.attribute for own in figures if own.worse):
        moves = [
            f"the {own.name} went from {own.before:.2f} to {own.after:.2f}"
            for own in figures
            if own.worse and own.attribute == attribute
        ]
        yield SideEffectWarning(f"watched {attribute!r} got worse: {'; '.join(moves)}")
