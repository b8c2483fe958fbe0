"""What the name of a column says of the ids in it, for columns that were given no role."""

import re

from evenrank.data.columns import plain_name

_ID = re.compile(r"(?i:(^|[\s_.-])id)$|[a-z]I[Dd]$")
_NUMBERED = "(id|uuid|key|no|number|code)"


def _named_for(*nouns: str) -> re.Pattern[str]:
    """Matches a plain name that is one of the nouns, or that ends in one and a word for an id."""
    either = "|".join(nouns)
    return re.compile(f"({either})|.*({either}){_NUMBERED}")


_VISIT = _named_for("query", "search", "session", "visit", "request", "impression", "slate")
_LIST = re.compile(f"qid|list{_NUMBERED}?")
# A bare "job" is likelier an occupation.
_OPENING = _named_for("posting", "req", "requisition", "opening", "vacancy", "job(?=.)")
# A bare "student" or "employee" is likelier a yes or no.
_PERSON = _named_for("applicant", "candidate", "person", "(employee|student|patient)(?=.)")
_APPLICATION = _named_for("application")
_ITEM_TRAIT = _named_for(
    *("seller", "vendor", "provider", "supplier", "manufacturer", "brand", "shop", "employer"),
    *("author", "artist", "creator", "publisher", "genre"),
)
_TIME = re.compile(".*(time|timestamp|date|hour|day|week|month)(id)?|ts|(shown|served|logged)at")


def is_id(column: str) -> bool:
    """Whether it is named like ids of any kind, as `store_id` and `StoreID` are."""
    return bool(_ID.search(column))


def is_visit(column: str) -> bool:
    """Whether it is named like the id of one request for a list, such as `session_id`."""
    return bool(_VISIT.fullmatch(plain_name(column)) or _LIST.fullmatch(plain_name(column)))


def is_list(column: str) -> bool:
    """Whether it is named like the id of a list: a visit, or an opening that people apply to."""
    return is_visit(column) or bool(_OPENING.fullmatch(plain_name(column)))


def is_person(column: str) -> bool:
    """Whether it is named like the id of someone who is decided on."""
    return bool(_PERSON.fullmatch(plain_name(column)))


def is_application(column: str) -> bool:
    """Whether it is named like the id of one person's one application."""
    return bool(_APPLICATION.fullmatch(plain_name(column)))


def is_item_trait(column: str) -> bool:
    """Whether it is named like something that items share, such as `seller_id`."""
    return bool(_ITEM_TRAIT.fullmatch(plain_name(column)))


def is_time(column: str) -> bool:
    """Whether it is named like a time."""
    return bool(_TIME.fullmatch(plain_name(column)))
