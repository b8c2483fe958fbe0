"""Tells from a column's header or values that it identifies people."""

import re
from collections.abc import Sequence

from evenrank.data.column_names import is_handler, is_identifier, is_persons_name

_EMAIL = r"[^\s@]+@[^\s@]+\.[^\W\d]{2,}"
# Only forms that no date, range or code has. Other numbers are known by their header or rarity.
_PHONE = r"^\+\d[\d ().-]{7,}\d$|^\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}$"
_PROFILE = r"\b(linkedin\.com/(in|pub)|xing\.com/profile)/\w"
_CONTACT = re.compile(f"{_EMAIL}|{_PHONE}|{_PROFILE}")
_SIGNED_NUMBER = re.compile(r"\+(\d*|\d{1,3}([ .]\d{3})+)(\.\d*)?")
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_IP_ADDRESS = re.compile(rf"({_OCTET}\.){{3}}{_OCTET}|[\da-f]{{4}}(:[\da-f]{{0,4}}){{3,7}}")
_VERSION = re.compile("version|build|release", re.IGNORECASE)  # These look like IP addresses.
_FULL_NAME = re.compile(r"[^\W\d][\w'’.-]*,?( [^\W\d][\w'’.-]*){1,3}")
# With no more values than this, `phone` may be a make and `student` a yes or a no.
_FEW_VALUES = 10


def identifies_people(header: str, values: Sequence[str], n_distinct: int) -> bool:
    """Whether a text column holds people's names, contact details or ids.

    `values` are those that are looked at, of the `n_distinct` that it has.
    """
    if is_persons_name(header) or any(map(_CONTACT.search, values)):
        return True
    if _are_most(_IP_ADDRESS, values) and not _VERSION.search(header):
        return True
    if n_distinct > _FEW_VALUES:
        return is_identifier(header) or is_handler(header)
    return len(values) > 2 and is_handler(header) and _are_most(_FULL_NAME, values)


def is_phone_number(text: str) -> bool:
    """Whether a cell is written as a phone number is, and as no amount is."""
    return bool(re.search(_PHONE, text)) and not _SIGNED_NUMBER.fullmatch(text)


def _are_most(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(value)) for value in values) > len(values)
