"""Runs a plan's tests on a log, and merges their tracks into one result.

The false-alarm rate is divided by Bonferroni's rule: first among the scopes, and within a scope
equally between the rates and the floor. Capacities and caps raise no false alarm, and get no part.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.auditing.monitor.floors import FairShares, watch_floor
from evenrank.auditing.monitor.hard_limits import watch_cap, watch_capacity
from evenrank.auditing.monitor.plan import Plan
from evenrank.auditing.monitor.rates import watch_rates
from evenrank.auditing.monitor.reading import Log
from evenrank.auditing.monitor.result import (
    NOT_WATCHED,
    Monitoring,
    PeriodRecord,
    Reading,
    check_key,
)
from evenrank.auditing.monitor.scopes import (
    FEWEST_LISTS,
    HORIZON,
    Scope,
    budget_shares,
    split_into_scopes,
)
from evenrank.auditing.monitor.segment_gaps import SegmentGaps
from evenrank.auditing.monitor.slots import SlotCounter
from evenrank.auditing.monitor.track import ErrorBudget, Track
from evenrank.auditing.monitor.windows import WindowCutter
from evenrank.auditing.monitor.wording import FEW_OWNERS, unseen_slip
from evenrank.auditing.outcome_words import outcome_records
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import sold_out_sentence
from evenrank.data.groups import UNKNOWN
from evenrank.data.parsing.periods import period_text
from evenrank.data.roles import ESTIMATE
from evenrank.data.sql.dropped import filter_notes
from evenrank.errors import listing, option, plural
from evenrank.fairness.accuracy_readings import with_rival_labels
from evenrank.fairness.target import Target
from evenrank.metrics.clicks import click_caveats, stand_ins
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.positions import ranks_as_positions, why_gaps
from evenrank.metrics.record import METRICS

_NOTHING_NEW = "This log can reveal no new slip, however large."
_UNDECIDED = (
    "Rows that are no decision, such as withdrawals, count as not selected, which can hide a gap. "
    "Leave them out, or recode them as rejected."
)
_WRONG_END = "The wrong rows may be counted as chosen, as {}."


def watch_log(
    log: Log, plan: Plan, settings: MetricSettings, skip_last: bool = False
) -> Monitoring:
    """Watch every period of the log, or with `skip_last` all but the last.

    Where the log can be read in another way, a check that raises an alarm only then is not watched.
    """
    result = _watch(log, plan, settings, skip_last)
    for data, doubt in _other_readings(log.data, plan, result):
        other = _watch(log._replace(data=data), plan, settings, skip_last)
        result = _without_hidden_alarms(result, other, doubt, plan)
    return result


def _other_readings(
    data: AuditData, plan: Plan, result: Monitoring
) -> Iterator[tuple[AuditData, reasons.Reason]]:
    """With ranks that have gaps as places, and with each other reading of the test table."""
    lists, missed = data.lists, data.missed
    if lists.has_top and (positions := ranks_as_positions(lists, plan.target.k)) is not None:
        yield replace(data, lists=replace(lists, positions=positions)), why_gaps(lists)
    if missed is not None and any(check.metric == "ndcg_ratio" for check in result.checks):
        for column in lists.rival_labels:
            relabelled = replace(
                data,
                lists=with_rival_labels(lists, column),
                missed=with_rival_labels(missed, column),
            )
            yield relabelled, reasons.other_relevance(column)


def _without_hidden_alarms(
    result: Monitoring, other: Monitoring, doubt: reasons.Reason, plan: Plan
) -> Monitoring:
    alarmed = {*map(check_key, other.causes)}
    if not (hidden := alarmed - {*map(check_key, result.causes)}):
        return result
    titles = sorted(
        {METRICS[metric].titled(plan.target.k, mid_sentence=True) for metric, *_ in hidden}
    )
    return replace(
        result,
        checks=tuple(
            check._replace(status=NOT_WATCHED, reveals=None)
            if check_key(check) in hidden
            else check
            for check in result.checks
        ),
        blind_spots=(unseen_slip(titles, doubt), *result.blind_spots),
    )


def _watch(log: Log, plan: Plan, settings: MetricSettings, skip_last: bool) -> Monitoring:
    log = log._replace(data=log.data.in_content_order())
    stated = _stated_settings(plan.target, settings, log.data.lists)
    plan = replace(plan, target=log.evidence.narrowed(plan.target))
    n_periods = len(log.periods) - 1 if skip_last else len(log.periods)
    scopes = split_into_scopes(log, n_periods)
    overall = scopes[0]
    # Small periods are taken together, so the horizon is a whole number of windows.
    horizon = round(max(1, round(HORIZON / overall.periods_a_window)) * overall.periods_a_window)
    gaps = SegmentGaps(overall)
    tracks = [
        (scope.name, gaps.marked(scope, track))
        for scope, track in _tracks(scopes, plan, settings, horizon)
    ]
    watches_segments = any(segment is not None for segment, _ in tracks)
    of_all_traffic = [track for segment, track in tracks if segment is None]
    records = _records(overall, n_periods, [track for _, track in tracks])
    places = {period_text(period): place for place, period in enumerate(log.periods)}
    causes = [cause for _, track in tracks for cause in track.causes]
    is_against_labels = log.data.lists.against_labels
    sensitivities = dict.fromkeys(filter(None, (track.sensitivity for track in of_all_traffic)))
    left_out, removed = filter_notes(log.evidence.dropped)
    return Monitoring(
        periods=records,
        checks=tuple(check for _, track in tracks for check in track.checks),
        causes=tuple(sorted(causes, key=lambda cause: places[period_text(cause.period)])),
        blind_spots=(
            *log.blind_spots,
            *([_WRONG_END.format(reasons.SCORES_AGAINST_LABELS)] if is_against_labels else ()),
            *([] if log.data.lists.undecided is None else [_UNDECIDED]),
            *_hidden_providers(overall, plan),
            *(gaps.unlabelled_sentences() if watches_segments else ()),
            *_by_segment((segment, track.blind_spots) for segment, track in tracks),
        ),
        sensitivity=" ".join(sensitivities) or _NOTHING_NEW,
        horizon=horizon,
        notes=(*removed, *left_out, *_notes(overall, plan, records, tracks, skip_last)),
        where=log.evidence.dropped,
        settings=stated,
        has_segments=len(scopes) > 1,
        has_decisions=not log.data.lists.has_top,
        outcomes=tuple(outcome_records(log.data.lists)),
        hard_metrics=tuple(
            metric for limit in (plan.capacity, plan.cap) if limit for metric in limit.metrics
        ),
    )


def _stated_settings(
    target: Target, settings: MetricSettings, lists: Candidates
) -> dict[str, object]:
    stated = target.thresholds()
    stated.update(protected=settings.protected, gain=settings.gain, confidence=settings.confidence)
    stated.update(target.roles.only(["where", "derive", "favorable"]).stated())
    if target.roles.cutoff is not None:
        stated["cutoff"] = target.roles.cutoff_number
    is_by_score = lists.ranks is None and lists.positions is None and not target.roles.selected
    if lists.scores is not None and (is_by_score or lists.lower_is_better):
        stated["lower_is_better"] = lists.lower_is_better
    if not target.every_metric:
        stated["target"] = target.to_keywords()
    return stated


def _tracks(
    scopes: list[Scope], plan: Plan, settings: MetricSettings, horizon: int
) -> Iterator[tuple[Scope, Track]]:
    """Each test's track, with its scope. Those of all traffic come first."""
    data, target = scopes[0].log.data, plan.target
    metrics, named = list(plan.rate_metrics), plan.named_rate_metrics
    if plan.takes_every_metric:
        metrics += [name for name in stand_ins(data.lists) if name not in metrics]
    has_groups = data.lists.groups is not None or data.lists.user_groups is not None
    watches_rates = bool(named or (metrics and has_groups))
    test_share = 0.5 if watches_rates and plan.floor else 1.0
    cutter = WindowCutter(data, target, settings) if watches_rates else None
    counter = SlotCounter(data.lists, target.k) if plan.counts_slots else None
    fair_shares = FairShares.of(data.lists, plan.floor) if plan.floor else None
    for scope, share in zip(scopes, budget_shares(scopes), strict=True):
        budget = ErrorBudget(1 - settings.confidence, share * test_share)
        if cutter and metrics:
            track = watch_rates(
                scope, cutter, target, metrics=metrics, named=named, budget=budget, horizon=horizon
            )
            yield scope, track
            if scope.segment is None:
                # What all traffic allows, a segment has to allow too, or it is a blind spot.
                measured = {check.metric for check in track.checks}
                metrics = named = [
                    name for name in metrics if name in measured and METRICS[name].by_segment
                ]
        if counter and fair_shares:
            yield scope, watch_floor(scope, counter, plan, fair_shares, budget)
        if counter and plan.capacity and scope.segment is None:
            yield scope, watch_capacity(scope, counter, plan.capacity, target.k)
        if counter and plan.cap and scope.segment is None:
            yield scope, watch_cap(scope, counter, plan.cap, target.k)


def _records(overall: Scope, n_periods: int, tracks: Sequence[Track]) -> tuple[PeriodRecord, ...]:
    """Each period, with the highest evidence that any test had by its end."""
    evidence, alarms = np.zeros(n_periods), np.zeros(n_periods, bool)
    readings: list[list[Reading]] = [[] for _ in range(n_periods)]
    for track in tracks:
        steps = track.steps
        steps_taken = np.searchsorted([step.period for step in steps], range(n_periods), "right")
        levels = np.array([track.initial_evidence, *(step.evidence for step in steps)])
        evidence = np.maximum(evidence, levels[steps_taken])
        alarms |= np.array([False, *(step.alarm for step in steps)])[steps_taken]
        for step in steps:
            readings[step.period] += step.readings
    sizes = np.bincount(overall.periods, overall.sizes, n_periods)
    return tuple(
        PeriodRecord(
            period=overall.log.periods[period],
            lists=int(sizes[period]),
            evidence=float(evidence[period]),
            alarm=bool(alarms[period]),
            readings=tuple(readings[period]),
        )
        for period in range(n_periods)
    )


def _by_segment(said: Iterable[tuple[str | None, list[str]]]) -> Iterator[str]:
    """Each sentence once, led by the segments that it is about unless it holds of all traffic."""
    segments_of: dict[str, dict[str | None, None]] = defaultdict(dict)
    for segment, sentences in said:
        for sentence in sentences:
            segments_of[sentence][segment] = None
    for sentence, segments in segments_of.items():
        if None in segments:
            yield sentence
        else:
            noun = "segment" if len(segments) == 1 else "segments"
            yield f"In {noun} {listing(segments, 4)}: {sentence[0].lower()}{sentence[1:]}"


def _hidden_providers(overall: Scope, plan: Plan) -> Iterator[str]:
    """Those that a table of items lacks or, without one, that truncated lists have lost."""
    if plan.floor is None:
        return
    log, lists, rows = overall.log, overall.log.data.lists, overall.rows
    catalogue, truncation = lists.catalogue, log.data.pool
    assert catalogue is not None and truncation is not None and lists.providers is not None
    metric = METRICS[plan.floor.metric]
    titles = [metric.titled(plan.target.k, mid_sentence=True)]
    if not plan.target.policy.whole_pool and (
        why := truncation.doubt(metric, "monitor", has_catalogue=catalogue.is_listed)
    ):
        yield unseen_slip(titles, why)
    if "provider" in log.unlisted and lists.items is not None:
        unowned = lists.items[rows[lists.providers[rows] == UNKNOWN]]
        if count := len(np.unique(unowned[log.unlisted["provider"][unowned]])):
            yield unseen_slip(
                titles,
                f"the table of items lacks {plural(count, 'item')} of the log, so providers' "
                f"shares and slots may be wrong: bring {option('items')} up to date",
            )


def _notes(
    overall: Scope,
    plan: Plan,
    records: Sequence[PeriodRecord],
    tracks: list[tuple[str | None, Track]],
    skip_last: bool,
) -> tuple[str, ...]:
    log = overall.log
    notes = list(_last_period_note(log, records, skip_last))
    of_tests = list(_by_segment((segment, track.notes) for segment, track in tracks))
    if overall.windows:
        notes += _traffic_notes(overall, plan, records)
        notes += [note for note in of_tests if note == FEW_OWNERS]
        notes += _dependence_notes(log)
    notes += _market_notes(log, plan)
    if unjudged := plan.target.policy.unjudged_limit():
        notes.append(f"{unjudged}.")
    return tuple(dict.fromkeys([*notes, *of_tests]))


def _last_period_note(log: Log, records: Sequence[PeriodRecord], skip_last: bool) -> Iterator[str]:
    last = period_text(log.periods[-1])
    if skip_last:
        yield f"The last period, {last}, is left out as unfinished."
    elif records[-1].readings:
        yield (
            f"The last period, {last}, is taken as complete. If it is still running, what is said "
            f"of it can change: leave it out with {option('skip_last', True)}."
        )


def _traffic_notes(overall: Scope, plan: Plan, records: Sequence[PeriodRecord]) -> Iterator[str]:
    lists, windows = overall.log.data.lists, overall.windows
    if len(windows) < len(records) and (plan.rate_metrics or plan.floor):
        noun = "decisions" if windows[-1].by_people else "lists"
        enough = f"{FEWEST_LISTS} {noun}"
        yield f"A period is measured together with later ones until they hold {enough}."
    row_noun = "rows" if lists.counts is None else "people"
    for side, noun in [(lists.groups, row_noun), (lists.user_groups, "lists")]:
        if side and (unknown := round(side.totals(lists.counts)[0])):
            yield f"The {side.attribute} of {unknown:,} of the {noun} is unknown."
    if lists.segments and (unknown := round(lists.segments.totals(lists.counts)[0])):
        yield (
            f"The {lists.segments.attribute} of {unknown:,} of the {row_noun} is unknown: they "
            "count in all traffic, and in no segment."
        )


def _dependence_notes(log: Log) -> Iterator[str]:
    lists = log.data.lists
    if lists.persons is not None and (lists.has_top or log.owners.any()):
        yield "People recur among those ranked, so an alarm speaks of these people only."
    yield from click_caveats(lists)
    if lists.propensities is not None:
        yield "Each click counts as one over the chance that its row was seen."
        if lists.propensities.source == ESTIMATE:
            yield (
                "Those chances are estimated from the whole log, so earlier periods' figures move "
                f"as it grows. To fix them, give {option('propensity')} as a list."
            )


def _market_notes(log: Log, plan: Plan) -> Iterator[str]:
    lists, catalogue = log.data.lists, log.data.lists.catalogue
    if catalogue is None or lists.providers is None or not (plan.floor or plan.cap):
        return
    if plan.floor and not catalogue.is_listed:
        yield (
            "The whole log's candidates are taken for the catalogue, so a provider with none is "
            f"not watched: give every item and its provider with {option('items')}."
        )
    if plan.floor and catalogue.n_sold_out_providers:
        yield f"{sold_out_sentence(catalogue.n_sold_out_providers)}."
    if unowned := np.count_nonzero(lists.providers == UNKNOWN):
        yield (
            f"The {catalogue.attribute} of {unowned:,} of the rows is unknown, so they count "
            "toward no provider’s slots or cap."
        )
