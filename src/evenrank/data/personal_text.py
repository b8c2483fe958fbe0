"""Tells from a column's header or values that it identifies people."""

import re
from collections.abc import Iterable

_EMAIL = r"[^\s@]+@[^\s@]+\.[^\W\d]{2,}"
# Only forms that no date, range or code has. Other numbers are known by their header or rarity.
_PHONE = r"^\+\d[\d ().-]{7,}\d$|^\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}$"
_CONTACT = re.compile(f"{_EMAIL}|{_PHONE}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PERSON = (
    "(applicant|candidate|customer|employee|interviewer|manager|member|patient|person|recruiter"
    "|reviewer|seeker|student|user|worker)"
)
_PERSONS_NAME = re.compile(rf"({_PERSON}|first|last|full|given|family|middle|sur) ?name")
_IDENTIFIER = re.compile(
    rf"name|{_PERSON}( ?(id|no|number))?"
    r"|(.* )?(e ?mail|(tele|cell)?phone|mobile|tel|ssn|passport|address)( (no|number))?"
)
_ANY_ID = re.compile(r"(.* )?(id|uuid|guid)")
# With no more values than this, `phone` may be a make and `student` a yes or a no.
_FEW_VALUES = 10


def identifies_people(header: str, values: Iterable[str], n_distinct: int) -> bool:
    """Whether a text column holds people's names, contact details or ids.

    `values` are those that are looked at, of the `n_distinct` that it has.
    """
    words = _words(header)
    if _PERSONS_NAME.fullmatch(words) or any(map(_CONTACT.search, values)):
        return True
    return n_distinct > _FEW_VALUES and bool(_IDENTIFIER.fullmatch(words))


def is_header_of_ids(header: str) -> bool:
    """Whether a header such as `Phone` or `applicationId` says that its numbers measure nothing."""
    words = _words(header)
    return bool(_IDENTIFIER.fullmatch(words) or _ANY_ID.fullmatch(words))


def _words(header: str) -> str:
    """`First_Name` and `firstName` as `first name`."""
    return " ".join(_WORD.findall(header)).lower()
