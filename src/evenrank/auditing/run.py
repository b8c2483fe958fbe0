"""The audit of a table of rankings or recommendations."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from evenrank.auditing.context import caveats, describe_data, hints
from evenrank.auditing.evidence import Columns, Evidence, System, gather_evidence
from evenrank.auditing.figures import Figure, Finding
from evenrank.auditing.history import history_figures
from evenrank.auditing.leveling import leveled_down
from evenrank.auditing.matching import Overlay
from evenrank.auditing.pairs import pair_figures
from evenrank.auditing.ranked import Ranked
from evenrank.auditing.receivers import accuracy_figures, category_figures
from evenrank.auditing.result import AuditResult
from evenrank.auditing.settings import Settings
from evenrank.auditing.tables import TableReader
from evenrank.auditing.units import Units, choose_units
from evenrank.data.candidates import column_names
from evenrank.data.frames import frame_kind
from evenrank.data.groups import Groups
from evenrank.errors import InputError
from evenrank.kernels.blocks import thread_count
from evenrank.metrics.positions import Placement


def audit(
    table: Any,
    *,
    group: str | Sequence[str] | None = None,
    user_group: str | Sequence[str] | None = None,
    category: str | None = None,
    k: int = 10,
    baseline: Any = None,
    pool: Any = None,
    test: Any = None,
    history: Any = None,
    users: Any = None,
    items: Any = None,
    person: str | None = None,
    protected: str | None = None,
    query: str | None = None,
    item: str | None = None,
    score: str | None = None,
    rank: str | None = None,
    label: str | None = None,
    min_impact: float = 0.8,
    min_exposure: float = 0.8,
    min_accuracy: float = 0.8,
    equity: float = 0.25,
    tolerance: float = 0.05,
    gain: str = "linear",
    confidence: float = 0.95,
    resamples: int = 1000,
    random_state: int = 0,
    n_jobs: int | None = None,
    encoding: str | None = None,
) -> AuditResult:
    """Measure how a system's lists treat each group, with intervals and verdicts.

    `table` has a row for each candidate of each query, with a score or a rank. It and the other
    tables are pandas or Polars frames, or paths. `group` names the protected column of what is
    ranked and `user_group` that of who gets the lists; several are audited alone and crossed.

    `baseline` is another system's table to compare with, `pool` all the candidates behind a table
    of top-k lists, `test` held-out interactions, and `history` past ones. `users` and `items` are
    side tables that hold group or category columns. People named by `person` count once.

    A finding passes if its whole interval meets the threshold, and fails if none of it does.
    Impact, exposure and NDCG ratios must reach `min_impact`, `min_exposure` and `min_accuracy`,
    E@k must lie from 1 / (1 + equity) to 1 + equity, and pairwise gaps within `tolerance`.
    """
    settings = Settings(
        k=k,
        min_impact=min_impact,
        min_exposure=min_exposure,
        min_accuracy=min_accuracy,
        equity=equity,
        tolerance=tolerance,
        protected=protected,
        gain=gain,
        confidence=confidence,
        resamples=resamples,
        random_state=random_state,
    )
    threads = thread_count(n_jobs)
    columns = Columns(column_names(group), column_names(user_group), category, person)
    if category is not None and not columns.user_groups:
        raise InputError("categories are compared between groups of users: give --user-group too")
    if history is not None and category is None:
        raise InputError("the history is summed up by category: give --category too")

    roles = {"query": query, "item": item, "score": score, "rank": rank, "label": label}
    single = [name for name in (category, person) if name is not None]
    wanted = column_names([*columns.groups, *columns.user_groups, *single])
    reader = TableReader(roles, wanted, encoding)
    reader.add_side("user", users)
    reader.add_side("item", items)
    others = {"baseline": baseline, "pool": pool, "test": test}
    tables = {"table": reader.read("table", table)}
    tables |= {
        name: reader.read(name, other) for name, other in others.items() if other is not None
    }
    reader.require(list(tables.values()))
    overlay = Overlay(tables)
    evidence = gather_evidence(overlay, columns, settings.k, settings.gain)
    _check_protected(
        settings.protected, [*evidence.user_groups.values(), *evidence.groups.values()]
    )
    tastes = []
    if history is not None:
        past = reader.read("history", history)
        tastes = list(history_figures(past, overlay, evidence, columns, settings))
    sources = {"columns": tables["table"].columns, "files": reader.files}
    del tables, overlay  # Ten million rows leave no room to keep them.

    result = _judge(evidence, settings, tastes, threads)
    result.data.update(sources)
    return replace(result, _frame_kind=frame_kind(table))


def _check_protected(protected: str | None, attributes: list[Groups]) -> None:
    if protected is not None:
        names = tuple(name for groups in attributes for name in groups.names)
        if not attributes:
            raise InputError("--protected names a group: give --group or --user-group too")
        replace(attributes[0], names=names).index(protected)


def _figures(
    evidence: Evidence, system: System, units: Units, settings: Settings, threads: int
) -> Iterator[Figure]:
    placement = Placement(evidence.queries, system.order, evidence.n_queries)
    yield from Ranked(evidence, system, placement, units, settings).figures()
    yield from category_figures(evidence, placement, units.lists, settings)
    yield from accuracy_figures(evidence, system, placement, units, settings)
    del placement
    yield from pair_figures(evidence, system, units, settings, threads)


def _judge(
    evidence: Evidence, settings: Settings, tastes: list[Figure], threads: int
) -> AuditResult:
    units = choose_units(evidence, settings)
    data = describe_data(evidence, units)
    small: dict[str | None, set[str]] = {}
    for attribute in data["attributes"]:
        marked = small.setdefault(attribute["name"], set())
        marked.update(group["name"] for group in attribute["groups"] if group["small"])

    def findings(figures: list[Figure]) -> tuple[Finding, ...]:
        return tuple(
            finding
            for figure in figures
            for finding in figure.findings(settings.confidence, small.get(figure.attribute, ()))
        )

    after, *baselines = (
        list(_figures(evidence, system, units, settings, threads)) for system in evidence.systems
    )
    result = AuditResult(
        findings(after + tastes),
        data,
        asdict(settings),
        tuple(caveats(evidence, data, settings.k)),
        tuple(hints(evidence, bool(tastes))),
        _bands={figure.metric: figure.band for figure in after if figure.band},
    )
    if not baselines:
        return result
    # A baseline with only ranks, or only the top of each list, lacks some of the figures.
    before = {figure.identity: figure for figure in baselines[0]}
    paired = [(new, before[new.identity]) for new in after if new.identity in before]
    sentences = (leveled_down(new, old, settings.k, settings.confidence) for new, old in paired)
    return replace(
        result,
        baseline=replace(result, findings=findings(baselines[0] + tastes)),
        changes=findings([new.change_from(old) for new, old in paired]),
        leveled_down=tuple(filter(None, sentences)),
    )
