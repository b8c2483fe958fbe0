"""What its name says of a column that was given no role: that it holds ids, people or times.

`feedback.py` has the names of columns that say what people did with an item.
"""

import re

from evenrank.data.columns import plain_name

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = "id", "uuid", "guid"
_NUMBER_WORDS = "no", "number", "num", "nbr", "nr", "ref", "reference"
_NUMBERED = f"({'|'.join([*_ID_WORDS, *_NUMBER_WORDS])}|key|code|#)"


def _named_for(nouns: str) -> re.Pattern[str]:
    """Matches a plain name that is one of the nouns, or that ends in one and a word for an id."""
    return re.compile(f"({nouns})|.*({nouns}){_NUMBERED}")


_VISIT = _named_for("query|search|session|visit|request|impression|slate")
_LIST = re.compile(f"qid|list{_NUMBERED}?")
# A bare "job" is likelier an occupation.
_OPENING = _named_for("posting|req|requisition|opening|vacancy|job(?=.)")
_PAGE = re.compile("page(no|num|number|index)?")
# A test's score, or an original one, is no rival to the score that ordered the lists.
_LAST_STAGE = "final|model|(re)?rank(ed|er|ing)?|adjusted|boosted|blended"
_FINAL_SCORE = re.compile(f"({_LAST_STAGE})scores?|scores?({_LAST_STAGE})(?<!rank)(?<!ranking)")
_APPLICATION = _named_for("application|(app|loan)(?=.)")
_ITEM_TRAIT = _named_for(
    "seller|vendor|provider|supplier|manufacturer|brand|shop|employer"
    "|author|artist|creator|publisher|genre"
)

_APPLICANTS, _STATUSES = "applicant|candidate|person", "employee|student|patient"
_USERS = "user|customer|member|seeker"
_STAFF = "interviewer|manager|recruiter|reviewer|supervisor|assignee|approver|assessor"
_PEOPLE = f"{_APPLICANTS}|{_STATUSES}|{_USERS}|{_STAFF}|worker"
# A bare "student" or "employee" is likelier a yes or no.
_DECIDED_ON = _named_for(f"{_APPLICANTS}|({_STATUSES})(?=.)")
_EMAIL = re.compile(f"({_APPLICANTS}|{_STATUSES})?email(address)?")
_FULL_NAME = re.compile(f"({_APPLICANTS}|{_STATUSES})?(full)?name")
_HISTORY_OWNER = re.compile(
    f"({_USERS}|person|student|client|household|account|visitor|session|guest|shopper|buyer|viewer"
    f"|listener|reader|player|subscriber|profile|email|who)({_NUMBERED}|name)?"
)
# These match `header_words`, so that `hotel` is no `tel`.
_NAME_PARTS = "first|last|full|given|family|middle|maiden|sur|fore|nick|vor|nach|familien"
_PERSONS_NAME = re.compile(
    f"(.* )?({_PEOPLE}|contact) ?name|((.* )?({_PEOPLE}|contact|legal) )?({_NAME_PARTS}) ?name"
    "|pr[e ]nom|nom de famille|apellidos?|cognome|sobrenome|(voor|achter)naam|nazwisko"
)
_PERSONS_ID = re.compile(f"({_PEOPLE})( ?(id|no|number))?")
_HANDLER = re.compile(rf"(\w+ )?({_STAFF})|owner|assigned( to)?|(referr|review|creat|approv)ed by")
_IDENTIFIER = re.compile(
    f"name|{_PERSONS_ID.pattern}|(contact|telefon|handy)( ?(no|number|nummer|details|info))?"
    "|(.* )?(e ?mail|(tele|cell)?phone|mobile|tel|ssn|passport|address)( (no|number))?"
)
_REJECTION = re.compile(r"\b(reject|disposition)")
_STAGE = re.compile(
    r"\b(hire|offer|interview|shortlist|screen|select|accept|declin|withdr|click|applied|purchas"
    "|outcome|decision|stage)"
)

_MOMENT = "timestamp|time|(?<!candi)date|epoch"
_PERIOD, _COUNTED = "day|week|month", "(id|no|number|index)?"
_TIME = re.compile(f".*({_MOMENT}|hour|{_PERIOD}){_COUNTED}|(shown|served|logged)at")
_TIME_WORDS = "ts", "dt", "at", "on", "when"
_DURATION = re.compile(".*(dwell|watch|play|read|response|load)time")
_ORDERS_ROWS = re.compile(f"({_PERIOD}|year){_COUNTED}|ts|.*timestamp.*")


def header_words(column: str) -> str:
    """`First_Name` and `firstName` as `first name`."""
    return " ".join(_WORD.findall(column)).lower()


def last_word(column: str) -> str:
    """The last of its `header_words`, or the empty text."""
    return header_words(column).rpartition(" ")[2]


def is_id(column: str) -> bool:
    """Whether it is named like ids of any kind, as `store_id` and `StoreID` are."""
    return last_word(column) in _ID_WORDS


def is_numbered(column: str) -> bool:
    """Whether it is named like an office's ids, as `Loan Number` and `App #` are."""
    return last_word(column) in _NUMBER_WORDS or column.rstrip().endswith("#")


def is_visit(column: str) -> bool:
    """Whether it is named like the id of one request for a list, such as `session_id`."""
    return _fits(_VISIT, column) or _fits(_LIST, column)


def is_list(column: str) -> bool:
    """Whether it is named like the id of a list: a visit, or an opening that people apply to."""
    return is_visit(column) or is_opening(column)


def is_opening(column: str) -> bool:
    """Whether it is named like the id of what people apply to, such as `requisition`."""
    return _fits(_OPENING, column)


def is_page(column: str) -> bool:
    """Whether it is named like the number of a page of results."""
    return _fits(_PAGE, column)


def is_final_score(column: str) -> bool:
    """Whether it is named like the score that ordered the lists, such as `final_score`."""
    return _fits(_FINAL_SCORE, column)


def is_application(column: str) -> bool:
    """Whether it is named like the id of one person's one application."""
    return _fits(_APPLICATION, column)


def is_item_trait(column: str) -> bool:
    """Whether it is named like something that items share, such as `seller_id`."""
    return _fits(_ITEM_TRAIT, column)


def is_person(column: str) -> bool:
    """Whether it is named like the id of someone who is decided on."""
    return _fits(_DECIDED_ON, column)


def is_email(column: str) -> bool:
    """Whether it is named like the email address of someone who is decided on."""
    return _fits(_EMAIL, column)


def is_full_name(column: str) -> bool:
    """Whether it is named like the whole name of someone who is decided on."""
    return _fits(_FULL_NAME, column)


def is_history_owner(column: str) -> bool:
    """Whether it is named like whoever has a history of interactions, such as `household_id`."""
    return _fits(_HISTORY_OWNER, column)


def is_persons_name(column: str) -> bool:
    """Whether it is named like people's names, such as `last_name`."""
    return bool(_PERSONS_NAME.fullmatch(header_words(column)))


def is_identifier(column: str) -> bool:
    """Whether it is named like something that one person has, such as `Phone` or `user_no`."""
    return bool(_IDENTIFIER.fullmatch(header_words(column)))


def is_persons_id(column: str) -> bool:
    """Whether it is named like people or their ids, such as `user` or `employee_no`."""
    return bool(_PERSONS_ID.fullmatch(header_words(column)))


def is_handler(column: str) -> bool:
    """Whether it is named like whoever dealt with a row, such as `hiring_manager`."""
    return bool(_HANDLER.fullmatch(header_words(column)))


def mentions_rejection(column: str) -> bool:
    """Whether it is named like a record of who was turned down, such as `rejection_reason`."""
    return bool(_REJECTION.search(header_words(column)))


def mentions_outcome(column: str) -> bool:
    """Whether it is named like something that follows a ranking, such as `interviewed`."""
    return mentions_rejection(column) or bool(_STAGE.search(header_words(column)))


def is_time(column: str) -> bool:
    """Whether it is named like when a row took place, and not like how long that took."""
    is_timed = _fits(_TIME, column) or last_word(column) in _TIME_WORDS
    return is_timed and not _fits(_DURATION, column)


def mentions_time(column: str) -> bool:
    """Whether any part of its name speaks of time, as in `time_ms`."""
    return is_time(column) or bool(re.search(_MOMENT, plain_name(column)))


def is_period(column: str) -> bool:
    """Whether it is named like numbers that put rows in the order of time, such as `week_no`."""
    return _fits(_ORDERS_ROWS, column)


def _fits(pattern: re.Pattern[str], column: str) -> bool:
    return bool(pattern.fullmatch(plain_name(column)))
