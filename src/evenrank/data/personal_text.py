"""Tells from a column's header or values that it identifies people."""

import re
from collections.abc import Iterable

from evenrank.data.column_names import is_identifier, is_persons_name

_EMAIL = r"[^\s@]+@[^\s@]+\.[^\W\d]{2,}"
# Only forms that no date, range or code has. Other numbers are known by their header or rarity.
_PHONE = r"^\+\d[\d ().-]{7,}\d$|^\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}$"
_CONTACT = re.compile(f"{_EMAIL}|{_PHONE}")
# With no more values than this, `phone` may be a make and `student` a yes or a no.
_FEW_VALUES = 10


def identifies_people(header: str, values: Iterable[str], n_distinct: int) -> bool:
    """Whether a text column holds people's names, contact details or ids.

    `values` are those that are looked at, of the `n_distinct` that it has.
    """
    if is_persons_name(header) or any(map(_CONTACT.search, values)):
        return True
    return n_distinct > _FEW_VALUES and is_identifier(header)
