"""Ids that come beside a table whose ids are derived: a side table's keys, and a request's ids.

They may be written as that table's were, or as the derived ones already. An id is most often
derived so that it matches them, and deriving them too would undo that, or match the wrong rows.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from evenrank.data.columns import ALIASES, lookup_column, plain_name
from evenrank.data.entities import EntityKind, find_side_key
from evenrank.data.ids import as_text, lookup_ids
from evenrank.data.roles import Roles
from evenrank.data.sql.sources import derived_from, saved_sources
from evenrank.errors import InputError, listing

_WHOLE_NUMBER = r"^(0|-?[1-9]\d*)$"


def is_id_of(kind: EntityKind, name: str, roles: Roles) -> bool:
    """Whether a column of this name could be the one that a side table is joined on."""
    parts = ["item"] if kind == "item" else ["user", "query"]
    named = {part: getattr(roles, part) for part in parts}
    return any(
        plain_name(name) in ([plain_name(column)] if column else ALIASES[part])
        for part, column in named.items()
    )


def ready_key(
    side: pl.DataFrame, kind: EntityKind, name: str, roles: Roles, ids: pl.Series | None
) -> str | None:
    """The side table's column that holds the derived id `name` already, though it is its source.

    Args:
        side: The table as it was saved.
        kind: Whether it lists users or items.
        name: A derived column.
        roles: Has the derivations.
        ids: The main table's derived ids, if they are known yet.

    Returns:
        None if `name` is to be derived on this table as any other column is.
    """
    sources = saved_sources(roles, name) if is_id_of(kind, name, roles) else []
    if len(sources) != 1 or (key := lookup_column(side, sources[0])) is None:
        return None
    if (own_key := find_side_key(side, kind, name)) not in (None, key):
        return None
    saved = side[key].drop_nulls().unique(maintain_order=True)
    try:
        derived = derived_from(roles, name, saved.to_frame())
    except InputError:
        return key
    is_confusable = _any_in(derived, saved)
    if not is_confusable and (own_key is None if ids is None else _any_in(ids, derived)):
        return None
    texts = _texts(derived)
    if (texts == "").any() or texts.equals(_texts(saved)):
        return key
    with suppress(InputError):  # What only tidies, as LOWER does, keeps each match that there is.
        if texts.equals(_texts(derived_from(roles, name, derived.to_frame(key)))):
            return None
    # A one-to-one change of both tables would do nothing for the join. A merging one would.
    if is_confusable and texts.n_unique() < len(texts):
        free_name = kind if plain_name(key) == "id" else "id"
        raise InputError(
            f"the table of {kind}s has ids such as {listing(saved[:3])} in column {key!r}, which "
            f"could be from before or after {name!r} is derived. Give that table the ids as they "
            f"are after it, in a column {free_name!r} in place of {key!r}"
        )
    return key


class RequestIds:
    """Derives those of a request's ids that a model does not know, as it did its log's.

    That takes a derivation which reads one column. Where the model's ids are whole numbers, a whole
    number is one of those: an unknown one must not be turned into another that is known.

    Args:
        known: The model's users or items, under their column's name.
        trained: The model's expressions.
    """

    def __init__(self, known: pl.Series, trained: Roles) -> None:
        self._name, self._roles = known.name, trained
        sources = saved_sources(trained, known.name)
        self._source = sources[0] if len(sources) == 1 else None
        self._are_numbers = bool(self._source) and _texts(known).str.contains(_WHOLE_NUMBER).all()

    def derived(self, unknown: Sequence[str]) -> Sequence[str]:
        """The text of each of these ids, once it is derived."""
        if self._source is None or not unknown:
            return unknown
        ids = pl.Series(self._source, unknown, pl.String)
        rows = (~ids.str.contains(_WHOLE_NUMBER) | (not self._are_numbers)).arg_true()
        if len(rows):
            try:
                derived = derived_from(self._roles, self._name, ids.gather(rows).to_frame())
            except InputError:
                if len(rows) > 1:  # The others would pass for unknown, and so not be barred.
                    raise
                return unknown
            ids = ids.scatter(rows, _texts(derived))
        return ids.to_list()


def request_codes(known: pl.Series, ids: pl.Series, trained: Roles) -> np.ndarray:
    """As `lookup_ids`, with the unknown ids derived as `RequestIds` does."""
    codes = lookup_ids(known, ids)
    if trained.derive and len(rows := np.flatnonzero(codes < 0)):
        derived = RequestIds(known, trained).derived(_texts(ids.gather(rows)).to_list())
        codes[rows] = lookup_ids(known, pl.Series(derived, dtype=pl.String))
    return codes


def _texts(ids: pl.Series) -> pl.Series:
    return pl.Series(as_text(ids)).fill_null("")


def _any_in(ids: pl.Series, others: pl.Series) -> bool:
    return bool((lookup_ids(others, ids) >= 0).any())
