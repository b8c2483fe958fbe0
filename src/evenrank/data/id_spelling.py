"""Refuses two tables that write the same ids differently, such as `7` and `000007`.

Ids are compared as text, so such rows would not be matched: a listed row would count twice in its
pool, a hit would be lost, and an item would lose its group.
"""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.ids import as_text, lookup_ids
from evenrank.data.names import TYPED_MARKS
from evenrank.errors import InputError

# What exports and spreadsheets add or drop: spaces, leading zeros, and the `.0` of a float.
_PADDING = r"^\s*0*(.*?)(?:\.0+)?\s*$"
_HAS_PADDING = r"^[\s0]|\s$|\.0+$"
# Where no id matches at all, a prefix such as `item_` is left out too.
_PREFIX = r"^\D*0*(\d)"
# Of the unmatched ids. Fewer look-alikes than this arise by chance among short random ids.
_FEWEST_LOOKALIKES = 0.01


def check_spelt_alike(ids: pl.Series, others: pl.Series, other_table: str) -> None:
    """Raise an InputError if some of `ids` are among `others` only under another spelling.

    A table that itself has two spellings of one id shows that they are different ids.

    Args:
        ids: The ids of the main table. They may repeat.
        others: Those of the other table.
        other_table: Its name in a message, such as "the pool table".
    """
    if ids.dtype.is_integer() and others.dtype.is_integer():
        return
    ours = pc.unique(as_text(ids).drop_null())
    places = lookup_ids(pl.Series(ours), others)
    is_matched = np.bincount(places + 1, minlength=len(ours) + 1)[1:] > 0
    if is_matched.all() or (places >= 0).all():
        return
    theirs, any_match = as_text(others), bool(is_matched.any())
    unmatched, strays = ours.filter(~is_matched), pc.unique(theirs.filter(places < 0).drop_null())
    twins = pc.index_in(plain_spellings(unmatched, any_match), plain_spellings(strays, any_match))
    rows = np.flatnonzero(twins.is_valid().to_numpy(zero_copy_only=False))
    if len(rows) <= _FEWEST_LOOKALIKES * min(len(unmatched), len(strays)):
        return
    if _has_two_spellings(ours) or _has_two_spellings(pc.unique(theirs.drop_null())):
        return
    first = int(rows[0])
    raise InputError(
        f"{other_table} writes {len(rows):,} of the ids differently, such as "
        f"{strays[twins[first].as_py()].as_py()!r} for {unmatched[first].as_py()!r}; write them "
        "the same way in both tables"
    )


def lookalike_codes(ids: pl.Series) -> np.ndarray | None:
    """[id], the place of the first of the distinct `ids` that could be another spelling of it.

    None if no two differ only in letter case, in curly marks or in what `_PADDING` describes.
    """
    if ids.dtype.is_integer():
        return None
    encoded = pc.dictionary_encode(plain_spellings(as_text(ids)))
    if len(encoded.dictionary) == len(ids):
        return None
    codes = encoded.indices.to_numpy()
    return np.unique(codes, return_index=True)[1][codes]


def plain_spellings(texts: pa.Array, keeps_prefix: bool = True) -> pa.Array:
    """The ids in lower case as typed, without what `_PADDING` and perhaps `_PREFIX` describe."""
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        for mark, typed in TYPED_MARKS.items():
            texts = pc.replace_substring(texts, mark, typed)
    plain = pc.utf8_lower(texts)
    is_padded = pc.match_substring_regex(plain, _HAS_PADDING)  # Far quicker than to replace.
    if is_padded.true_count:
        bare = pc.replace_substring_regex(
            plain.filter(is_padded), _PADDING, r"\1", max_replacements=1
        )
        plain = pc.replace_with_mask(plain, is_padded, bare)
    if keeps_prefix:
        return plain
    return pc.replace_substring_regex(plain, _PREFIX, r"\1", max_replacements=1)


def _has_two_spellings(distinct: pa.Array) -> bool:
    return len(pc.unique(plain_spellings(distinct))) < len(distinct)
