"""Signs that a table's scores would be read from the wrong end: their name, places and labels."""

import re
from contextlib import suppress
from functools import lru_cache

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.column_names import header_words
from evenrank.data.columns import usual_columns
from evenrank.data.outcome_names import BAD_OUTCOMES
from evenrank.data.parsing.values import numbers
from evenrank.data.rivals import run_against
from evenrank.data.roles import Roles
from evenrank.data.sql.sources import derived_from, saved_sources
from evenrank.errors import InputError, option, public_error
from evenrank.kernels.sorting import dense_ranks

_MISFITS = (
    "riskiness|decile|penalty|distance|dist|dissimilarity|loss|cost|price|error|r?mse|mae|nll"
    "|perplexity|latency"
)
_CHANCE = "(p|pr|prob|proba|probability|pred|predicted|odds|likelihood)"
_NEGATION = re.compile(
    r"\b(neg|negative|minus|inv|inverse|no(?! show)|non|not|low) \w+"
    r"|\b(risk|price|cost|distance) (adjusted|aware|weighted)\b"
)
# These match `header_words`, so that `asterisk` is no `risk`. A bare `default_score` is likelier
# that of the default model than a chance of default.
_LOW_IS_GOOD = re.compile(
    rf"\b{_CHANCE}?(?!default)({BAD_OUTCOMES}|{_MISFITS})(s|es|score|{_CHANCE})?\b"
    rf"|\b{_CHANCE} ?(of )?default\b|\bdefault ?({_CHANCE}|rate)\b|^(pd|pd score|default)$"
    r"|\b(compas|fta|nvca|dti|debt to income)\b"
    "|^((priority|class|merit|wait ?list|queue) )?(rank|position|place)$"
)

# Scores run against labels if the better-labelled rows stand lower in their lists by this share of
# a list, which is an AUC of 0.4, and by so many standard errors.
_PLAIN_GAP, _STANDARD_ERRORS = 0.1, 4
_ROWS_SAMPLED = 20_000
_TRIAL_VALUES = [0.1, 0.9, 2.0, 10.0, 1e3, 1e6]


def is_named_like_risk(column: str) -> bool:
    """Whether its name suggests that low values are good, as `risk_score` and `distance` do."""
    return bool(_LOW_IS_GOOD.search(_NEGATION.sub("", header_words(column))))


def check_score_name(roles: Roles) -> None:
    """Refuse a score that is named like a risk or a distance, unless its direction is given."""
    if roles.lower_is_better is not None or not roles.score:
        return
    if is_named_like_risk(roles.score):
        subject = f"column {roles.score!r}"
    elif source := _risk_behind(roles.only(["derive"]), roles.score):
        subject = f"the derived column {roles.score!r} rises with {source!r}, which"
    else:
        return
    raise public_error(
        f"{subject} is named like a score of which less is better; if it is one, give "
        f"{option('lower_is_better', True)}, and if the highest is best, give "
        f"{option('lower_is_better', False)}"
    )


@lru_cache(maxsize=16)  # A server asks for each request.
def _risk_behind(roles: Roles, score: str) -> str | None:
    """A column named like a risk with which a derived score rises, while its others stay at 1.

    `1 - risk` has turned it round, and `distance / 1000` has not.
    """
    sources = saved_sources(roles, score)
    for source in filter(is_named_like_risk, sources):
        trial = pl.DataFrame(dict.fromkeys(sources, 1.0) | {source: _TRIAL_VALUES})
        with suppress(InputError):  # It reads some column as text or as a time.
            scores = numbers(derived_from(roles, score, trial), allow_missing=True)
            steps = np.diff(scores[np.isfinite(scores)])
            if (steps >= 0).all() and steps.any():
                return source
    return None


def with_direction(frame: pl.DataFrame, stated: Roles, found: Roles) -> Roles:
    """`found`, with the direction that holds for this frame's scores. Refuses one in doubt.

    Args:
        frame: A table that is read for its order or its decisions.
        stated: The roles as the user gave them, for all of a job's tables.
        found: The frame's own columns.
    """
    check_score_name(found)
    if found.lower_is_better and found.score and not stated.is_direction_of(found.score):
        # A baseline or a model's output need not have the named column, and its own is another.
        if found.rank or found.position or found.selected:
            return found.without("lower_is_better")
        raise public_error(
            f"{option('lower_is_better', True)} is about column {stated.score!r}, and this table "
            f"has {found.score!r} instead; if that runs the same way, give it the same name, and "
            "if not, add a column of ranks"
        )
    if found.score or stated.score:
        return found
    if found.lower_is_better and found.selected:
        raise public_error(
            f"{option('lower_is_better', True)} is about scores, and none are read; name their "
            f"column with {option('score')}, or the good outcome with {option('favorable')}"
        )
    has_scores = any(usual_columns(frame, "score"))
    if found.lower_is_better is False and stated.rank not in (None, "rank") and not has_scores:
        raise public_error(
            f"{option('lower_is_better', False)} is about scores, and the lowest rank is always "
            f"first; if the highest {found.rank!r} is best, name it with {option('score')}"
        )
    return found


def check_against_positions(lists: Candidates, found: Roles) -> None:
    """Refuse scores of no stated direction that rise down the positions, as distances would.

    The positions order the lists, but scoring rates would still be read from the wrong end.
    """
    if lists.scores is None or lists.positions is None or found.lower_is_better is not None:
        return
    if run_against(lists.positions, lists.scores, lists.queries):
        raise public_error(
            f"the scores in column {found.score!r} rise down the positions in {found.position!r}; "
            f"if the lowest is best, give {option('lower_is_better', True)}, and if the highest "
            f"is, give {option('lower_is_better', False)}"
        )


def runs_against_labels(lists: Candidates, found: Roles) -> bool:
    """Whether the scores decide, and plainly put the rows with the better labels last.

    Then either the other end of the scores is the good one, or the labels mark a bad outcome. A
    user who says that the highest is best is taken at their word.
    """
    if lists.scores is None or lists.labels is None or found.lower_is_better is False:
        return False
    if found.selected or (lists.has_top and lists.order is not lists.scores):
        return False
    rows = _sample(lists)
    rows = rows[np.isfinite(lists.scores[rows])]
    if lists.counts is not None:
        rows = rows[lists.counts[rows] > 0]
    if not len(rows):
        return False
    # A cutoff or a median compares the scores of all lists.
    queries = dense_ranks([lists.queries[rows]]) if lists.has_top else np.zeros(len(rows), int)
    people = np.ones(len(rows)) if lists.counts is None else lists.counts[rows]
    standing = _standing(lists.scores[rows], queries, people)
    merit = _standing(lists.labels[rows], queries, people)
    better, worse = people * (merit > 0), people * (merit < 0)
    if not (better.any() and worse.any()):
        return False
    gap = np.average(standing, weights=worse) - np.average(standing, weights=better)
    error = np.sqrt((1 / better.sum() + 1 / worse.sum()) / 12)  # A standing is about uniform.
    return bool(gap > max(_PLAIN_GAP, _STANDARD_ERRORS * error))


def _sample(lists: Candidates) -> np.ndarray:
    """The rows of evenly spaced lists, thinned if those are long."""
    is_taken = np.zeros(lists.n_queries, bool)
    is_taken[:: len(lists) // _ROWS_SAMPLED + 1] = True
    rows = np.flatnonzero(is_taken[lists.queries])
    if len(rows) <= 2 * _ROWS_SAMPLED:
        return rows
    return np.random.default_rng(0).choice(rows, _ROWS_SAMPLED, replace=False, shuffle=False)


def _standing(values: np.ndarray, queries: np.ndarray, people: np.ndarray) -> np.ndarray:
    """[row], the share of its list's people who are below it, with half of any ties, less 0.5."""
    ties = dense_ranks([queries, values])
    tied, sizes = np.bincount(ties, people), np.bincount(queries, people)
    in_earlier_lists = np.cumsum(sizes) - sizes
    below = (np.cumsum(tied) - tied / 2)[ties] - in_earlier_lists[queries]
    return below / sizes[queries] - 0.5
