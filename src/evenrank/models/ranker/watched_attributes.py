"""The side effects of a fit on the attributes in `watch=`, which it does not constrain.

Each is audited on the training rows under the unconstrained model and under the constrained one,
with paired intervals for the change.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.frames import is_frame, to_polars, to_series
from evenrank.data.groups import UNKNOWN, Groups, encode_groups
from evenrank.data.ids import distinct_text
from evenrank.data.non_answers import note_non_answers
from evenrank.data.parsing.values import looks_numeric, measurements
from evenrank.data.sql.hints import derive_option, sql_among, sql_name
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import InputError, SideEffectWarning, note, option
from evenrank.fairness.checks import FAIL, Check
from evenrank.fairness.judging import check_figures, measure, measurement
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement, MetricSettings
from evenrank.metrics.of_pairs import MOST_GROUPS
from evenrank.metrics.pairwise import CONSTRAINTS
from evenrank.metrics.record import METRICS, subject
from evenrank.models.ranker.stated_target import gap_names

_MOST_VALUES = 10  # a column with more different numbers is a measurement
_USUAL_GAPS = ("marginal", "cross_group")


class WatchedFigure(NamedTuple):
    """An audit's figure under the unconstrained and the constrained model. None if undefined."""

    metric: str
    attribute: str | None
    group: str | None
    k: int
    before: float | None
    after: float | None
    worse: bool  # see `_is_worse`

    @property
    def name(self) -> str:
        """The figure in words, for the middle of a sentence."""
        return subject(self.metric, self.attribute, self.group, None, self.k)


def watched_columns(given: object) -> list[pl.Series]:
    """The columns of `watch=`, which is a frame, a dict, a 2-D array or one column."""
    if given is None:
        return []
    if is_frame(given):
        return to_polars(given).get_columns()
    if isinstance(given, Mapping):
        return [to_series(values, str(name)).alias(str(name)) for name, values in given.items()]
    if getattr(given, "ndim", 1) == 2:
        columns = enumerate(np.asarray(given).T, start=1)
        return [to_series(values, f"watched {number}") for number, values in columns]
    return [to_series(given, str(getattr(given, "name", None) or "watched"))]


def watched_groups(column: pl.Series, unknown: Sequence[str]) -> Groups:
    """A watched column's groups: its values, or two bands if it is a measurement."""
    (rows, texts), values = distinct_text(column), UnknownValues(unknown)
    is_unknown = np.array([text in values for text in texts])[rows]
    stated = (
        column.clone().scatter(np.flatnonzero(is_unknown), None) if is_unknown.any() else column
    )
    return _in_two_bands(stated) or _as_groups(column, unknown)


def _as_groups(column: pl.Series, unknown: Sequence[str]) -> Groups:
    groups = encode_groups(column, unknown=unknown)
    if len(groups.names) > MOST_GROUPS:
        largest = [groups.names[code] for code in np.argsort(-groups.sizes, kind="stable")[:3]]
        merged = (
            f"CASE WHEN {sql_among(column.name, largest, negated=True)} THEN 'other' "
            f"ELSE {sql_name(column.name)} END"
        )
        raise InputError(
            f"column {column.name!r} has {len(groups.names):,} groups, and {option('watch')} takes "
            f"up to {MOST_GROUPS}; merge some, as {derive_option(column.name, merged)} does"
        )
    note_non_answers(groups)
    return groups


def _in_two_bands(column: pl.Series) -> Groups | None:
    """A measurement cut at its median. None for text, categoricals and few distinct numbers."""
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


def compare_watched(
    examples: Candidates,
    before: np.ndarray,
    after: np.ndarray,
    target: Target,
    settings: MetricSettings,
) -> list[WatchedFigure]:
    """Audit each of `examples.watched` under two models' scores [row].

    The figures are the impact ratios in the target's top k, the usual gaps and the target's gaps.
    They are held to an audit's default thresholds.
    """
    constrained = [name for name in gap_names(target) if name in CONSTRAINTS]
    gaps = [f"{name}_gap" for name in dict.fromkeys([*_USUAL_GAPS, *constrained])]
    k, figures, has_rates = target.k, [], True
    defaults = Target(k=k).for_audit()
    for groups in examples.watched:
        rows = replace(examples, groups=groups, user_groups=None, features=(), watched=())
        data = AuditData(rows.with_scores(after), rows.with_scores(before))
        measured = measurement(data, defaults, settings)
        figures += _compare(measured, ["impact_ratio", *gaps], defaults)
        has_rates = measured.truncation.has_rates
    if not has_rates:
        note(f"few lists are longer than {k}; to watch impact ratios, give a smaller {option('k')}")
    return figures


def _compare(after: Measurement, metrics: Sequence[str], target: Target) -> list[WatchedFigure]:
    """The figures of one attribute. The first of `metrics` is the impact ratio."""
    assert after.audit_data.baseline is not None
    before = replace(after, lists=after.audit_data.baseline)
    olds, news = measure(before, metrics), measure(after, metrics)
    changes = [new.change_from(old) for old, new in zip(olds, news, strict=True)]
    lowest_ratio = np.fmin.reduce(olds[0].estimate.value)
    return [
        WatchedFigure(
            metric=new.metric,
            attribute=new.attribute,
            group=new.group,
            k=target.k,
            before=old.finding.value,
            after=new.finding.value,
            worse=_is_worse(old, new, change, lowest_ratio),
        )
        for old, new, change in zip(
            check_figures(before, olds, target),
            check_figures(after, news, target),
            check_figures(after, changes, target),
            strict=True,
        )
    ]


def _is_worse(old: Check, new: Check, change: Check, lowest_ratio: float) -> bool:
    """Whether a figure moved the wrong way, and did so beyond chance or into a new failure.

    A ratio that stays above both its threshold and the `lowest_ratio` from before is not worse:
    that group has only given up some of its lead.
    """
    assert new.bound is not None and change.interval is not None
    if METRICS[new.metric].best == "low":
        is_wrong_way, is_sure = change.value > 0, change.interval[0] > 0
    else:
        is_wrong_way = change.value < 0 and new.value < max(lowest_ratio, new.bound.low)
        is_sure = change.interval[1] < 0
    return bool(is_wrong_way and (is_sure or (new.verdict == FAIL and old.verdict != FAIL)))


def harm_warnings(figures: Sequence[WatchedFigure]) -> Iterator[SideEffectWarning]:
    """A warning for each attribute with a figure that got worse."""
    worse = [figure for figure in figures if figure.worse]
    for attribute in dict.fromkeys(figure.attribute for figure in worse):
        moves = [
            f"the {figure.name} went from {figure.before:.2f} to {figure.after:.2f}"
            for figure in worse
            if figure.attribute == attribute
        ]
        yield SideEffectWarning(f"watched {attribute!r} got worse: {'; '.join(moves)}")
