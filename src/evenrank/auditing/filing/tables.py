"""An audit's rates and ratios, laid out as the rule's tables: by sex, by race, and by both."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import TypedDict

from evenrank.auditing.description import AttributeCounts, DataDescription
from evenrank.auditing.filing.categories import Column
from evenrank.auditing.filing.request import RATE_METRICS, RATIO_METRICS
from evenrank.data.groups import CROSSED
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import METRICS, MetricResult


class Row(TypedDict):
    """One category. Of `n` applicants, `count` were selected or scored above the median."""

    category: list[str]  # a value for each of the table's `by`
    n: int
    count: float | None  # not whole where applicants are tied for the last places
    rate: float | None
    ratio: float | None
    excluded: bool


class FiledTable(TypedDict):
    """One table, of all the applicants or of those in one `segment`."""

    kind: str  # "selection" or "scoring"
    by: list[str]  # "sex", "race", or both in that order
    segment: str | None
    median: float | None  # of the scores, in a table of scoring rates
    unknown: int  # the applicants who are in no row
    undefined: str | None  # why it has no ratios
    rows: list[Row]


def filed_tables(
    m: Measurement, data: DataDescription, columns: Sequence[Column], kinds: Sequence[str]
) -> Iterator[FiledTable]:
    """For each kind, the tables by sex, by race and crossed. `data` describes the measurement."""
    attributes = {attribute["name"]: attribute for attribute in data["attributes"]}
    groupings = [[column] for column in _sex_first(columns)]
    if len(columns) > 1:
        groupings.append(list(columns))
    for kind, grouping in product(kinds, groupings):
        attribute = attributes.get(CROSSED.join(column.name for column in grouping))
        if attribute is None:  # A column with one value has no table.
            continue
        rates = _figure(m, RATE_METRICS[kind], attribute["name"])
        ratios = _figure(m, RATIO_METRICS[kind], attribute["name"])
        rows = list(_rows(attribute, grouping, _values(rates), _values(ratios)))
        undefined = None
        if all(row["ratio"] is None for row in rows):
            usual_reason = METRICS[RATIO_METRICS[kind]].worded(m.top).undefined
            undefined = str(ratios.undefined) if ratios and ratios.undefined else usual_reason
        yield FiledTable(
            kind=kind,
            by=[column.part for column in _sex_first(grouping)],
            segment=m.segment.name if m.segment else None,
            median=data.get("median_score") if kind == "scoring" else None,
            unknown=attribute["unknown"],
            undefined=undefined,
            rows=rows,
        )


def _sex_first(columns: Sequence[Column]) -> list[Column]:
    return sorted(columns, key=lambda column: column.part != "sex")


def _figure(m: Measurement, metric: str, attribute: str) -> MetricResult | None:
    return next((figure for figure in m.figures(metric) if figure.attribute == attribute), None)


def _values(figure: MetricResult | None) -> dict[str | None, float]:
    """A figure's finite values, by group."""
    if figure is None:
        return {}
    cells = zip(figure.keys, figure.estimate.value.tolist(), strict=True)
    return {group: value for (group, _), value in cells if math.isfinite(value)}


def _rows(
    attribute: AttributeCounts,
    columns: Sequence[Column],
    rates: dict[str | None, float],
    ratios: dict[str | None, float],
) -> Iterator[Row]:
    sizes = {group["name"]: group["n"] for group in attribute["groups"]}
    for name, category in _categories(columns, list(sizes)):
        n, rate = sizes.get(name, 0), rates.get(name)
        excluded = n > 0 and name in attribute["set_aside"]
        count = None if rate is None and n else round(n * (rate or 0), 4)
        yield Row(
            category=category,
            n=n,
            count=count if count is None or count % 1 else int(count),
            rate=rate,
            ratio=None if excluded else ratios.get(name),
            excluded=excluded,
        )


def _categories(columns: Sequence[Column], groups: Sequence[str]) -> list[tuple[str, list[str]]]:
    """For each row: its group's name in the audit, and its values with sex first.

    A combination that no applicant has gets a row too. The rows are ordered by sex.
    """
    if all(column.values for column in columns):
        cells = [list(cell) for cell in product(*(column.rows for column in columns))]
    elif columns[-1].values:  # A column's only value is known only from the crossed names.
        cells = [name.split(CROSSED, 1) for name in groups]
    else:
        cells = [name.rsplit(CROSSED, 1) for name in groups]
    rows = [
        (CROSSED.join(cell), cell if columns[0].part == "sex" else cell[::-1])
        for cell in cells
        if len(cell) == len(columns)
    ]
    sexes = list(dict.fromkeys(category[0] for _, category in rows))
    return sorted(rows, key=lambda row: sexes.index(row[1][0]))
