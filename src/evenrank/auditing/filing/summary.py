"""Builds a filing under New York City's Local Law 144 as plain data: fields, tables and notes.

"The rule" is the City's rule for those bias audits, 6 RCNY 5-300 to 5-303.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TypedDict

import numpy as np

from evenrank.auditing.description import describe_data
from evenrank.auditing.filing.categories import TITLES, Column, sex_and_race
from evenrank.auditing.filing.request import EXCLUDABLE_SHARE, LAYOUT, FilingRequest
from evenrank.auditing.filing.tables import FiledTable, filed_tables
from evenrank.data.audit_data import AuditData
from evenrank.data.columns import plain_name
from evenrank.data.demographics import category_of
from evenrank.data.groups import CROSSED, Groups
from evenrank.data.small_groups import is_under_share
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import InputError, listing, option, plural
from evenrank.fairness.judging import measurement
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.segments import in_segment

_FEWEST_RESAMPLES = 50  # the least that a measurement takes; the tables show no intervals


class Filing(TypedDict):
    """A result's `filing`. `notes` are published with the tables; `hints` are for the preparer."""

    layout: str
    fields: dict[str, str | None]
    columns: dict[str, str | None]  # the input's column for "sex" and for "race"
    people: int
    unknown: int  # in sex or in race
    tables: list[FiledTable]
    notes: list[str]
    hints: list[str]


def summarise(
    request: FilingRequest, audit_data: AuditData, target: Target, settings: MetricSettings
) -> Filing:
    """The filing, with the tables of all applicants and then those of each segment.

    `audit_data` and `target` are as `FilingRequest.settled` gives them. It is an InputError if
    a category that is not small would be excluded under several spellings.
    """
    m = measurement(audit_data, target, replace(settings, resamples=_FEWEST_RESAMPLES))
    assert m.lists.groups is not None
    columns, kinds = _columns(m.lists.groups, request.columns), request.kinds(audit_data)
    data = describe_data(m)
    tables = list(filed_tables(m, data, columns, kinds))
    for code in range(len(m.lists.segments.names) if m.lists.segments else 0):
        if (part := in_segment(m, code)) is not None:
            tables += filed_tables(part, describe_data(part), columns, kinds)
    for table in tables:
        _check_exclusions(table)
    hints = list(_hints(columns, tables))
    if "selection" not in kinds:
        hints.append(
            f"If the tool also selects, give {option('selected')}, {option('cutoff')} or "
            f"{option('k')} for the tables of selection rates."
        )
    elif m.lists.has_top and not request.has_k:
        hints.append(f"The top {target.k} is a default: give the tool’s own with {option('k')}.")
    unknown = [*UnknownValues(request.unknown).listed, *m.lists.groups.non_answers]
    return Filing(
        layout=LAYOUT,
        fields=request.fields,
        columns=dict.fromkeys(TITLES) | {column.part: column.name for column in columns},
        people=data["people"] or data["rows"],
        unknown=data["attributes"][-1]["unknown"],  # The crossed attribute is the last.
        tables=tables,
        notes=[
            *_unknown_notes(columns, unknown),
            *_repeat_notes(audit_data),
            *_notes(columns, tables),
        ],
        hints=hints,
    )


def _columns(groups: Groups, given: Sequence[str]) -> list[Column]:
    """The columns behind the crossed `groups`, which the user spelt as `given`."""
    if len(given) == 1:
        return sex_and_race({groups.attribute: groups.names})
    # The attribute joins the table's spellings with " & ", which either name may itself contain.
    pieces = groups.attribute.split(CROSSED)
    pairs = [(CROSSED.join(pieces[:at]), CROSSED.join(pieces[at:])) for at in range(1, len(pieces))]
    names = next((pair for pair in pairs if plain_name(pair[0]) == plain_name(given[0])), pairs[0])
    values = {part.attribute: part.names for part in groups.parts}
    return sex_and_race({name: values.get(name, ()) for name in names})


def _check_exclusions(table: FiledTable) -> None:
    """A category that goes by several spellings must not be excluded piece by piece."""
    alike = defaultdict(list)
    for row in table["rows"]:
        values = zip(table["by"], row["category"], strict=True)
        alike[", ".join(category_of(part, value) or value for part, value in values)].append(row)
    sizes = np.array([sum(row["n"] for row in rows) for rows in alike.values()])
    are_small = is_under_share(sizes, EXCLUDABLE_SHARE)
    for (name, rows), is_small in zip(alike.items(), are_small, strict=True):
        if not is_small and any(row["excluded"] for row in rows):
            spellings = listing(", ".join(row["category"]) for row in rows if row["n"])
            raise InputError(
                f"{spellings} all read as {name}, which is not under {EXCLUDABLE_SHARE:.0%} and so "
                "cannot be excluded; give them one spelling"
            )


def _unknown_notes(columns: Sequence[Column], unknown: Sequence[str]) -> Iterator[str]:
    if unknown:
        yield f"Counted as unknown, beside empty cells: {listing(unknown, len(unknown))}."
    for column, value in product(columns, unknown):
        if category := category_of(column.part, value):
            yield f"{value!r} was counted as unknown, though it reads as the category {category}."


def _repeat_notes(audit_data: AuditData) -> Iterator[str]:
    if audit_data.lists.persons is not None:
        yield "Some people applied more than once, and each of their applications is counted."
    if audit_data.merged_rows:
        rows = plural(audit_data.merged_rows, "row")
        yield f"Not counted: {rows} of the data that repeated an application."


def _notes(columns: Sequence[Column], tables: Sequence[FiledTable]) -> Iterator[str]:
    for part in TITLES.keys() - {column.part for column in columns}:
        yield (
            f"This summary is incomplete: no column of {TITLES[part]} was given, so it lacks the "
            f"tables by {TITLES[part]} and the intersectional tables, which the rule asks for."
        )
    for column in columns:
        yield from column.notes()
    rows = [row for table in tables for row in table["rows"]]
    if any(not row["n"] for row in rows):
        yield "A category with no applicants has no rate and no ratio."
    if any((row["count"] or 0) % 1 for row in rows):
        yield (
            "Applicants who are tied for the last places of a list share those places evenly, so "
            "some numbers selected are not whole."
        )


def _hints(columns: Sequence[Column], tables: Sequence[FiledTable]) -> Iterator[str]:
    if columns[0].part != "sex":
        yield f"Column {columns[0].name!r} came first, where sex is expected, and was read as race."
    if unrecognised := [value for column in columns for value in column.unrecognised]:
        yield (
            f"If any of {listing(unrecognised, 4)} is a non-answer, name it with "
            f"{option('unknown')}: the rule counts the unknown apart, and leaves "
            "them out of the ratios."
        )
    small = {
        CROSSED.join(row["category"]): None
        for table in tables
        for row, is_small in zip(table["rows"], _under_the_share(table), strict=True)
        if is_small and row["n"] and not row["excluded"]
    }
    if small:
        yield (
            f"Under {EXCLUDABLE_SHARE:.0%} of their table: {listing(small, 4)}. The auditor may "
            "exclude them from the ratios, with a justification: give "
            f"{option('min_group_share', EXCLUDABLE_SHARE)}."
        )


def _under_the_share(table: FiledTable) -> list[bool]:
    return list(is_under_share(np.array([row["n"] for row in table["rows"]]), EXCLUDABLE_SHARE))
