"""`monitor`, whose result can show itself, and so stands above both the monitor and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evenrank.api.auditing import check_shared_groups
from evenrank.auditing.monitor.reading import read_log
from evenrank.auditing.monitor.result import Monitoring
from evenrank.auditing.monitor.run import chosen_metrics, watch_log
from evenrank.data.candidate_table import TableReader
from evenrank.data.frames import frame_kind
from evenrank.data.groups import check_named_group
from evenrank.data.parsing.periods import Span
from evenrank.data.readers.sources import with_header
from evenrank.data.roles import Roles
from evenrank.errors import InputError, option
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.report.display import Displayed
from evenrank.report.document import Document
from evenrank.report.monitor import monitor_document


class MonitorResult(Displayed, Monitoring):
    """A log's figures and alarm, as text at a prompt and as HTML in a notebook."""

    def _document(self) -> Document:
        return monitor_document(self)


def monitor(
    log: Any,
    *,
    period: str,
    every: str | None = None,
    skip_last: bool = False,
    checks: str | Sequence[str] | None = None,
    group: str | Sequence[str] | None = None,
    user_group: str | Sequence[str] | None = None,
    category: str | None = None,
    k: int = 10,
    pool: Any = None,
    test: Any = None,
    users: Any = None,
    items: Any = None,
    person: str | None = None,
    protected: str | None = None,
    unknown: str | Sequence[str] | None = None,
    query: str | None = None,
    user: str | None = None,
    item: str | None = None,
    score: str | None = None,
    rank: str | None = None,
    position: str | None = None,
    label: str | None = None,
    propensity: str | Sequence[float] | None = None,
    impression: str | None = None,
    min_impact: float = 0.8,
    min_exposure: float = 0.8,
    min_accuracy: float = 0.8,
    equity: float = 0.25,
    tolerance: float = 0.05,
    min_share: Mapping[str, float] | None = None,
    max_share: Mapping[str, float] | None = None,
    share_of: str = "slots",
    gain: str = "linear",
    confidence: float = 0.95,
    n_jobs: int | None = None,
    encoding: str | None = None,
    columns: str | Sequence[str] | None = None,
) -> MonitorResult:
    """Watch a system's log period by period, and raise an alarm when a threshold is broken.

    `log` is a table as `audit` takes it, with a `period` column that sorts, or with a column of
    times and a span such as `every="1w"`. `skip_last` leaves out a last period that is still
    running. `checks` names the metrics to watch, by default all that `audit` would judge. The
    other arguments are those of `audit`.

    If every threshold holds throughout, the chance of ever raising an alarm is at most about
    1 − `confidence`, however often this is run. No alarm is not a pass: `sensitivity` says how
    large a slip the traffic can reveal, and `blind_spots` what cannot be watched at all.

    The result also has `alarm`, `causes`, `summary`, `to_frame`, `to_dict` and `save_report`.

    >>> import polars as pl
    >>> rows = [
    ...     (week, query, sex, int((sex == "f") == (week < 3 and query % 2 == 0)))
    ...     for week in (1, 2, 3, 4) for query in range(100) for sex in "fm"
    ... ]
    >>> log = pl.DataFrame(rows, ["week", "query", "sex", "score"], orient="row")
    >>> monitor(log, period="week", group="sex", k=1).alarm  # men always win from week 3
    3
    """
    target = (
        Target()
        .for_audit()
        .replace(
            k=k,
            min_impact=min_impact,
            min_exposure=min_exposure,
            min_accuracy=min_accuracy,
            equity=equity,
            tolerance=tolerance,
            min_share=min_share,
            max_share=max_share,
            share_of=share_of,
            checks=checks,
        )
    )
    settings = MetricSettings(protected, gain, confidence, n_jobs=n_jobs)
    named: dict[str, Any] = {"group": group, "user_group": user_group, "category": category}
    named |= {"query": query, "user": user, "item": item, "person": person, "unknown": unknown}
    named |= {"propensity": propensity, "impression": impression}
    roles = Roles(score=score, rank=rank, position=position, label=label, **named)
    if not isinstance(period, str):
        raise InputError(
            f"{option('period')} takes one column's name, not a {type(period).__name__}"
        )
    if not (roles.group or roles.user_group):
        raise InputError(
            f"name the groups to watch, with {option('group')} or {option('user_group')}"
        )
    chosen_metrics(target)  # Refuses before a long read.
    span = None if every is None else Span.of(every)
    source, pool, test = (with_header(own, columns) for own in (log, pool, test))
    reader = TableReader(roles, users, items, encoding)
    read = read_log(reader, source, period, span, target.k, pool=pool, test=test)
    lists = read.evidence.lists
    check_named_group(settings.protected, lists.user_groups, lists.groups)
    check_shared_groups(target, lists.groups)
    result = watch_log(read, target, settings, bool(skip_last))
    return MonitorResult(**vars(replace(result, frame_kind=frame_kind(log))))
