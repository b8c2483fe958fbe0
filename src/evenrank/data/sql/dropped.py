"""Counts, by group, the rows that `where` leaves out, so that nobody vanishes unseen."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, TypedDict

import numpy as np
import polars as pl

from evenrank.data.ids import distinct_text
from evenrank.data.names import name_key
from evenrank.data.parsing.values import numbers
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import InputError, listing
from evenrank.limits import MAX_GROUPS


class DroppedGroup(TypedDict):
    """One group of one column: how many of its `total` were `dropped`. No name is unknown."""

    attribute: str
    name: str | None
    dropped: int
    total: int


class Dropped(TypedDict):
    """What `where` left out of a table. A table of counts is counted in people."""

    unit: Literal["rows", "people"]
    dropped: int
    total: int
    groups: list[DroppedGroup]


def count_dropped(
    is_kept: np.ndarray,
    groups: Sequence[pl.Series],
    counts: pl.Series | None,
    unknown: Sequence[str],
) -> Dropped:
    """Count the rows that are not kept: in all, and by each of the columns of `groups`."""
    people = None
    if counts is not None:
        with suppress(InputError):  # The rows may be left out because they hold no count.
            people = np.nan_to_num(numbers(counts, allow_missing=True))
    weights = np.ones(len(is_kept)) if people is None else people
    dropped, unknown_values = weights * ~is_kept, UnknownValues(unknown)
    return Dropped(
        unit="rows" if people is None else "people",
        dropped=round(dropped.sum()),
        total=round(weights.sum()),
        groups=[
            group
            for column in groups
            for group in _by_group(column, dropped, weights, unknown_values)
        ],
    )


def _by_group(
    column: pl.Series, dropped: np.ndarray, weights: np.ndarray, unknown: UnknownValues
) -> list[DroppedGroup]:
    """Each group under its commonest spelling, in order of name, and the unknown last."""
    codes, texts = distinct_text(column)
    lost, totals = (np.bincount(codes, each, len(texts)) for each in (dropped, weights))
    groups: dict[str, DroppedGroup] = {}
    for at in np.argsort(-totals, kind="stable")[: 10 * MAX_GROUPS].tolist():
        key = name_key(texts[at])
        name = None if not key or key in unknown else texts[at].strip()
        blank = DroppedGroup(attribute=column.name, name=name, dropped=0, total=0)
        group = groups.setdefault(key if name else "", blank)
        group["dropped"] += round(lost[at])
        group["total"] += round(totals[at])
    return [groups[key] for key in sorted(groups, key=lambda key: (not key, key))]


def in_words(dropped: Dropped) -> str:
    """Such as "left out 30 of 200 rows (sex: 20 of 90 'F', 10 of 110 'M')"."""
    by_attribute: dict[str, list[str]] = {}
    for group in dropped["groups"]:
        name = "unknown" if group["name"] is None else listing([group["name"]])
        count = f"{group['dropped']:,} of {group['total']:,} {name}"
        by_attribute.setdefault(group["attribute"], []).append(count)
    parts = "; ".join(f"{name}: {', '.join(counts)}" for name, counts in by_attribute.items())
    words = f"left out {dropped['dropped']:,} of {dropped['total']:,} {dropped['unit']}"
    return f"{words} ({parts})" if parts and dropped["dropped"] else words


def removed_groups(dropped: Dropped) -> str | None:
    """A clause on the groups of which nothing is left, if there are such."""
    names = [
        group["name"]
        for group in dropped["groups"]
        if group["name"] is not None and 0 < group["total"] == group["dropped"]
    ]
    return f"left out all of {listing(names)}" if names else None


def filter_notes(dropped: Dropped | None) -> tuple[list[str], list[str]]:
    """For a report: the sentence with the counts, and any on groups of which nothing is left."""
    if dropped is None:
        return [], []
    removed = removed_groups(dropped)
    return [f"The filter {in_words(dropped)}."], [f"The filter {removed}."] if removed else []
