"""An audit's rates and ratios, laid out as the rule's tables."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, TypedDict

from evenrank.auditing.filing.categories import Column
from evenrank.auditing.filing.request import KINDS
from evenrank.data.groups import CROSSED
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import METRICS, MetricResult


class Row(TypedDict):
    """Of `n` applicants, `count` were selected or scored above the median."""

    category: list[str]  # a value for each of the table's `by`
    n: int
    count: float | None
    rate: float | None
    ratio: float | None
    excluded: bool


class FiledTable(TypedDict):
    kind: str
    by: list[str]
    segment: str | None
    median: float | None
    unknown: int
    undefined: str | None  # why it has no ratios
    rows: list[Row]


def filed_tables(
    m: Measurement, data: dict[str, Any], columns: Sequence[Column], kinds: Sequence[str]
) -> Iterator[FiledTable]:
    """For each kind: by sex, by race, and crossed. `data` describes the measurement."""
    described = {own["name"]: own for own in data["attributes"]}
    alone = [[own] for own in sorted(columns, key=lambda own: own.part != "sex")]
    for kind, crossed in product(kinds, alone + [list(columns)] * (len(columns) > 1)):
        if (attribute := described.get(CROSSED.join(own.name for own in crossed))) is None:
            continue
        rates, ratios = (
            next((own for own in m.figures(name) if own.attribute == attribute["name"]), None)
            for name in KINDS[kind]
        )
        rows = list(_rows(attribute, crossed, _values(rates), _values(ratios)))
        why = (ratios and ratios.undefined) or METRICS[KINDS[kind][1]].worded(m.top).undefined
        yield FiledTable(
            kind=kind,
            by=sorted((own.part for own in crossed), key=lambda part: part != "sex"),
            segment=m.segment.name if m.segment else None,
            median=data.get("median_score") if kind == "scoring" else None,
            unknown=attribute["unknown"],
            undefined=why if all(row["ratio"] is None for row in rows) else None,
            rows=rows,
        )


def _values(figure: MetricResult | None) -> dict[str | None, float]:
    cells = zip(figure.keys, figure.estimate.value.tolist(), strict=True) if figure else ()
    return {group: value for (group, _), value in cells if math.isfinite(value)}


def _rows(
    attribute: dict[str, Any],
    columns: Sequence[Column],
    rates: dict[str | None, float],
    ratios: dict[str | None, float],
) -> Iterator[Row]:
    sizes = {own["name"]: own["n"] for own in attribute["groups"]}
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


def _categories(columns: Sequence[Column], names: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each row's name in the audit, and its values with sex first. Empty cells are kept."""
    first, last = columns[0], columns[-1]
    if all(own.values for own in columns):
        cells = [list(cell) for cell in product(*(own.rows for own in columns))]
    else:  # A column's only value is not kept apart from the crossed names.
        cells = [own.split(CROSSED, 1) if last.values else own.rsplit(CROSSED, 1) for own in names]
    step = 1 if first.part == "sex" else -1
    rows = [(CROSSED.join(cell), cell[::step]) for cell in cells if len(cell) == len(columns)]
    sexes = list(dict.fromkeys(category[0] for _, category in rows))
    return sorted(rows, key=lambda row: sexes.index(row[1][0]))
