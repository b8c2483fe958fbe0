"""A result's `data`: the counts, groups, columns and hashes of what was audited."""

import hashlib
from typing import Literal, NotRequired, TypedDict

import numpy as np

from evenrank.auditing.outcome_words import GoodOutcomeRecord, outcome_records
from evenrank.data.candidates import Candidates
from evenrank.data.label_reach import Reach
from evenrank.data.scores import turned
from evenrank.data.small_groups import is_flagged
from evenrank.data.sql.dropped import Dropped
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_groups import middle_scores, score_quantiles
from evenrank.metrics.standing import group_sizes, set_aside


class GroupCount(TypedDict):
    """One group's size. Its `share` is of everyone, the unknown included."""

    name: str
    n: int
    share: float
    small: bool


class AttributeCounts(TypedDict):
    """One column of groups, or a crossing. `side` says if it is of what is ranked or of users."""

    name: str
    side: Literal["ranked", "users"]
    groups: list[GroupCount]
    unknown: int
    set_aside: list[str]


class SegmentCount(TypedDict):
    """One segment's rows, or its people in a table of counts."""

    name: str
    n: int


class SegmentCounts(TypedDict):
    """The column of segments, each segment, and how many rows are in none."""

    name: str
    parts: list[SegmentCount]
    unknown: int


class UsedPropensities(TypedDict):
    """Where the propensities came from, and `Propensities.records`."""

    source: str
    positions: list[dict[str, float | None]]


class FileDigest(TypedDict):
    """A file that was read. Its `role` is the argument that named it."""

    role: str
    name: str
    sha256: str


class DataDescription(TypedDict):
    """The keys that are not required are there only for the kind of table that has them."""

    rows: int
    queries: int
    people: int | None  # None unless a column of people or of counts was named
    queries_without_list: int
    queries_without_relevant: int | None  # the whole pools, which accuracy leaves out
    attributes: list[AttributeCounts]
    resampled: str  # the units of the bootstrap
    sha256: str
    columns: dict[str, str]  # by role
    files: list[FileDigest]
    where: NotRequired[Dropped]  # what it left out of the audited table
    segments: NotRequired[SegmentCounts]
    selected: NotRequired[int]
    applicants: NotRequired[int]  # where rows are applications, and some people made several
    outcomes: NotRequired[list[GoodOutcomeRecord]]
    eligible: NotRequired[int]  # all that a recommender could have shown, over all lists
    median_score: NotRequired[float | None]  # Scoring rates count the scores better than it.
    propensities: NotRequired[UsedPropensities]


def describe_data(m: Measurement) -> DataDescription:
    """Describe the lists. `columns` and `files` are for whoever read the tables to fill in."""
    lists = m.lists
    arrays = {
        "query": lists.queries,
        "item": lists.items,
        "label": lists.labels,
        "score": lists.scores,
        "rank": lists.ranks,
        "position": lists.positions,
    }
    without_list, without_relevant = 0, None
    if lists.has_top:
        without_list = _lists_not_among(lists.queries[lists.order > -np.inf], lists)
        if lists.propensities is None and m.gains is not None:
            relevant = m.with_missed(lambda rows: rows.queries)[m.gains > 0]
            has_relevant = np.bincount(relevant, minlength=lists.n_queries) > 0
            without_relevant = int(np.count_nonzero(~has_relevant & (m.reach < Reach.TOP)))
    data = DataDescription(
        rows=len(lists),
        queries=lists.n_queries,
        people=_count_people(lists),
        queries_without_list=without_list,
        queries_without_relevant=without_relevant,
        attributes=_attributes(m),
        resampled=m.units.name,
        sha256=_digest(m),
        columns={role: role for role, values in arrays.items() if values is not None},
        files=[],
    )
    if (segments := lists.segments) is not None:
        unknown, *sizes = segments.totals(lists.counts).astype(np.int64).tolist()
        parts = [
            SegmentCount(name=name, n=n) for name, n in zip(segments.names, sizes, strict=True)
        ]
        data["segments"] = SegmentCounts(name=segments.attribute, parts=parts, unknown=unknown)
    if lists.eligible is not None:
        data["eligible"] = int(lists.eligible.sum())
    if lists.decisions is not None:
        data["selected"] = round(float((lists.decisions * m.people).sum()))
    if lists.n_reapplications:
        data["applicants"] = len(lists) - lists.n_reapplications
    if lists.outcomes:
        data["outcomes"] = outcome_records(lists)
    if (middle := m.shared(middle_scores)) is not None:
        upper = np.asarray(score_quantiles(m, [0.5], -1))
        median = float(middle[1] / 2 + upper[0] / 2)  # Halved first, so that it cannot overflow.
        data["median_score"] = (
            turned(median, lists.lower_is_better) if np.isfinite(median) else None
        )
    if (propensities := lists.propensities) is not None:
        positions = propensities.records(m.confidence)
        data["propensities"] = UsedPropensities(source=propensities.source, positions=positions)
    return data


def who_was_decided_on(data: DataDescription) -> str:
    """As in "900 people", or "1,000 applications from 900 people"."""
    if "applicants" in data:
        return f"{data['rows']:,} applications from {data['applicants']:,} people"
    return f"{data['people'] or data['rows']:,} people"


def _count_people(lists: Candidates) -> int | None:
    if lists.counts is not None:
        return int(lists.counts.sum())
    persons = lists.receivers if lists.counted_once is None else lists.counted_once
    return None if persons is None else int(np.count_nonzero(np.bincount(persons)))


def _attributes(m: Measurement) -> list[AttributeCounts]:
    described = []
    for index, (groups, sizes) in enumerate(m.shared(group_sizes)):
        if not (total := float(sizes.sum())):
            continue
        counts = [
            GroupCount(name=name, n=round(size), share=size / total, small=is_flagged(size, total))
            for name, size in zip(groups.names, sizes[1:].tolist(), strict=True)
        ]
        aside = [name for name in groups.names if (groups.attribute, name) in m.shared(set_aside)]
        described.append(
            AttributeCounts(
                name=groups.attribute,
                side="ranked" if index < len(m.groups) else "users",
                groups=counts,
                unknown=round(sizes[0]),
                set_aside=aside,
            )
        )
    return described


def _lists_not_among(queries: np.ndarray, lists: Candidates) -> int:
    return lists.n_queries - int(np.count_nonzero(np.bincount(queries)))


def _digest(m: Measurement) -> str:
    """SHA-256 of the audited values, whatever the file's format or the order of its rows."""
    lists, missed = m.lists, m.audit_data.missed
    arrays = [lists.queries, lists.labels, lists.persons, lists.receivers]
    if m.gains is not None:
        of_candidates, of_missed = np.split(m.gains, [len(lists)])
        is_lost = of_missed > 0
        arrays += [of_candidates, missed.queries[is_lost] if missed else None, of_missed[is_lost]]
        arrays.append(np.array(missed is not None))
    for system in filter(None, [lists, m.audit_data.baseline]):
        scores = system.scores
        unmasked = None if scores is None else np.where(scores > -np.inf, scores, np.nan)
        arrays += [system.order, unmasked, system.masked, system.decisions, system.counts]
    if (catalogue := lists.catalogue) is not None:
        arrays += [lists.items, lists.providers, catalogue.provider_sizes, catalogue.capacities]
    coded = [
        part
        for part in (*m.groups, *m.user_groups, lists.categories, lists.segments)
        if part is not None
    ]
    digest = hashlib.sha256(repr([part.names for part in coded]).encode())
    for values in [*arrays, *(part.codes for part in coded)]:
        if values is not None:
            kind = "<f8" if values.dtype.kind == "f" else "<i4"
            digest.update(np.add(values, 0).astype(kind).data)  # Adding 0 turns −0 into 0.
    return digest.hexdigest()
