"""The columns that an update of the catalogue reads, and others that look like slips for them.

A column that is left out keeps what is known, so a misspelt one would change nothing, unnoticed.
"""

from collections.abc import Iterable
from difflib import SequenceMatcher

import polars as pl

from evenrank.data.columns import lookup_column, plain_name
from evenrank.data.sql.tables import feeding
from evenrank.errors import InputError
from evenrank.models.live.settings import LiveSettings

_LEAST_LIKENESS = 0.8


def item_keys(settings: LiveSettings) -> list[str]:
    """The columns that are read of an item, with its id first."""
    roles, item = settings.roles, settings.roles.item or "item"
    cells = [name for name in roles.attributes if name not in roles.user_group]
    sources = [*feeding(roles, [item, *cells]).sql_columns, *settings.source_columns.values()]
    capacity = [] if settings.target.capacity is None else [roles.capacity or "capacity"]
    return list(dict.fromkeys([item, *cells, *sources, *capacity]))


def near_miss(absent: Iterable[str], unused: Iterable[str]) -> tuple[str, str] | None:
    """One of the `absent` columns, and one of the `unused` that is spelled much like it."""
    pairs = ((name, other) for other in unused for name in absent)
    return next((pair for pair in pairs if _are_alike(*map(plain_name, pair))), None)


def refuse_misspelt_columns(settings: LiveSettings, rows: pl.DataFrame) -> None:
    """Refuse rows of items that lack a column in use, and have a `near_miss` of it."""
    found = {name: lookup_column(rows, name) for name in item_keys(settings)}
    absent = [name for name in list(found)[1:] if not found[name]]  # An id has several names.
    if pair := near_miss(absent, [name for name in rows.columns if name not in found.values()]):
        raise InputError(
            f"the items have no column {pair[0]!r}, but have {pair[1]!r}, which is not read; "
            "rename it, or leave it out"
        )


def _are_alike(name: str, other: str) -> bool:
    if len(other) > 2 * len(name):
        return False
    is_shuffled = sorted(name) == sorted(other)
    return is_shuffled or SequenceMatcher(None, name, other).ratio() >= _LEAST_LIKENESS
