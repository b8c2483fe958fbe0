"""Recognising a column that says whether a user liked an item, by its name or by its words.

A training log, a test table and a click log share these lists, and so read a column alike.
"""

import re

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.column_names import header_words, last_word
from evenrank.data.columns import plain_name
from evenrank.data.ids import as_text, distinct_text
from evenrank.data.parsing.values import TRUTH, looks_numeric, numbers
from evenrank.errors import InputError, listing, option


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each is written as `plain_name` gives it, and serves as a column's name and as a cell's word.
# The first are what people do with a row of a list, and only if they see it.
_ACTIONS = _words(
    "apply applied purchase purchased buy bought convert converted conversion booked booking "
    "viewed watched played listened"
)
_FOR = _ACTIONS | _words(
    "like liked likes love loved favorite favourite thumbsup upvote upvoted positive relevant "
    "click clicked clicks saved accept accepted engaged interacted interested "
    "nclicks numclicks clickcount"
)
_AGAINST = _words(
    "dislike disliked dislikes hate hated thumbsdown downvote downvoted negative irrelevant "
    "skip skipped ignore ignored dismiss dismissed hide hidden reject rejected"
)
# Names that say nothing of which way a column points, and words that mean something only in a cell.
_NEUTRAL_NAMES = _words("feedback reaction response reward outcome target vote thumb thumbs")
_GOOD_CELLS = (
    _FOR
    | _words("up good view play watch save share cart addtocart")
    | {word for word, digit in TRUTH.items() if digit == "1"}
)
_BAD_CELLS = (
    _AGAINST
    | _words("down bad impression shown")
    | {word for word, digit in TRUTH.items() if digit == "0"}
    | {negation + word for negation in ("no", "not", "non") for word in _FOR}
)
_CLICKS = re.compile(r"click|\b(ctr|tap(s|ped)?)\b")
_CLICK_TIME = re.compile(r"click(ed)? ?(at|on|time|date|datetime|timestamp|ts)")
_PREFIX = re.compile(r"^(is|has|was|did|user)")
_MOST_WORDS, _SAMPLED_ROWS = 12, 1000


def is_feedback_name(name: str) -> bool:
    """Whether a header is one such as `clicked`, `is_liked`, `skipped` or `feedback`."""
    return not _stems(name).isdisjoint(_FOR | _AGAINST | _NEUTRAL_NAMES)


def is_click_name(name: str) -> bool:
    """Whether a header speaks of clicks, as `n_clicks` and `ctr` do."""
    return bool(_CLICKS.search(header_words(name)))


def is_click_time(column: pl.Series) -> bool:
    """Whether it tells when a row was clicked, as `clicked_at` does, and is empty in some rows."""
    return bool(_CLICK_TIME.fullmatch(header_words(column.name))) and not _is_stated(column).all()


def is_zero_one_target(column: pl.Series) -> bool:
    """Whether it is a `y` of 0 and 1. With other numbers that may be a coordinate."""
    return plain_name(column.name) == "y" and set(distinct_text(column)[1]) == {"0", "1"}


def is_action_name(name: str) -> bool:
    """Whether a header ends in what people do only with a row that they see, such as `booked`."""
    return not _stems(last_word(name)).isdisjoint(_ACTIONS)


def is_in_words(column: pl.Series) -> bool:
    """Whether its cells are words of feedback, such as like and dislike, whatever its name.

    Yes and no alone are not: they are the values of any flag.
    """
    return not looks_numeric(column) and _by_words(column) is not None


def liked_rows(column: pl.Series) -> np.ndarray | None:
    """bool[row], whether it was liked. None unless the column has both liked rows and others.

    A number is a liking if it is above 0, and a word unless it is one such as `dislike` or `skip`.
    An empty cell is none. Under a name such as `skipped`, numbers are read the other way round.
    """
    if not looks_numeric(column):
        return _by_words(column)
    try:
        liked = numbers(column, allow_missing=True) > 0
    except InputError:
        return None
    if liked.all() or not liked.any():
        return None
    return liked if _stems(column.name).isdisjoint(_AGAINST) else ~liked


def speaks_against(column: pl.Series) -> bool:
    """Whether it holds a few words, of which one tells against an item, such as `dislike`."""
    words = _few_words(column)
    return not _AGAINST.isdisjoint(words) or bool(words and is_in_words(column))


def has_few_words(column: pl.Series) -> bool:
    """Whether it holds words that could be feedback: a few, and not one that says nothing."""
    words = _few_words(column) - {""}
    return len(words) > 1 or not _BAD_CELLS.isdisjoint(words)


def feedback_ratings(column: pl.Series) -> np.ndarray:
    """float[row], the feedback as ratings: above 0 for a liking, and counts as they are.

    Training cannot try two readings, so a word that is neither for nor against is refused.
    """
    if is_click_time(column):
        return 1.0 * _is_stated(column)
    if looks_numeric(column):
        values = np.nan_to_num(numbers(column, allow_missing=True))
        return values if _stems(column.name).isdisjoint(_AGAINST) else 1.0 * (values <= 0)
    rows, texts = distinct_text(column)
    words = [plain_name(text) for text in texts]
    if unclear := [
        text for text in texts if plain_name(text) not in {"", *_GOOD_CELLS, *_BAD_CELLS}
    ]:
        raise InputError(
            f"column {column.name!r} seems to say what was liked, but holds {listing(unclear, 5)}; "
            f"name the likings with {option('favorable')}, or give {option('rating', 'none')} if "
            "every row is one"
        )
    # Where only dislikes are marked, the unmarked rows are the likings.
    is_blank_liked = _GOOD_CELLS.isdisjoint(words)
    return np.array([word in _GOOD_CELLS if word else is_blank_liked for word in words], float)[
        rows
    ]


def _is_stated(column: pl.Series) -> np.ndarray:
    return np.asarray(pc.not_equal(as_text(column).fill_null(""), ""))


def _few_words(column: pl.Series) -> set[str]:
    """The plain words of a column of text. None if they are many, or are dates or numbers."""
    if column.dtype not in TEXT_TYPES:
        return set()
    for cells in (column.head(_SAMPLED_ROWS), column):
        texts = distinct_text(cells)[1]
        if len(texts) > _MOST_WORDS or any(text[:1].isdigit() for text in texts):
            return set()
    return set(map(plain_name, texts))


def _stems(name: str) -> set[str]:
    plain = plain_name(name)
    return {plain, _PREFIX.sub("", plain)}


def _by_words(column: pl.Series) -> np.ndarray | None:
    """None unless some word is for an item and some other against it."""
    if column.dtype not in TEXT_TYPES:
        return None
    rows, texts = distinct_text(column)
    if len(texts) > _MOST_WORDS:
        return None
    words = [plain_name(text) for text in texts]
    if _GOOD_CELLS.isdisjoint(words) or _BAD_CELLS.isdisjoint(words):
        return None
    return np.array([bool(word) and word not in _BAD_CELLS for word in words])[rows]
