"""The words in which an audit, a filing and a monitor say which outcome counted as the good one."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from evenrank.data.candidates import Candidates
from evenrank.data.outcomes import GoodOutcome
from evenrank.errors import capitalised, in_a_row


class GoodOutcomeRecord(TypedDict):
    """A `GoodOutcome` as plain values."""

    role: str
    column: str
    good: list[str]
    others: list[str]
    counts: str | None


def outcome_record(outcome: GoodOutcome) -> GoodOutcomeRecord:
    """The form in which a result holds it."""
    return GoodOutcomeRecord(
        role=outcome.role,
        column=outcome.column,
        good=list(outcome.good),
        others=list(outcome.others),
        counts=outcome.counts,
    )


def outcome_records(lists: Candidates) -> list[GoodOutcomeRecord]:
    """How the lists' decisions and labels were read."""
    return list(map(outcome_record, lists.outcomes))


def good_outcome_sentence(outcomes: Sequence[GoodOutcomeRecord]) -> str | None:
    """As in: The good outcome is “Approved” in column “decision”. None without a record."""
    clauses = [_good_outcome(outcome) for outcome in outcomes]
    return f"{capitalised(', and '.join(clauses))}." if clauses else None


def with_good_outcome(headline: str, outcome: GoodOutcome | None) -> str:
    """A model's headline, and after it which of its labels or ratings were the good ones."""
    if outcome is None:
        return headline
    return f"{headline} {good_outcome_sentence([outcome_record(outcome)])}"


def selecting_values(outcome: GoodOutcomeRecord) -> str:
    """What it takes to be selected, to follow "An applicant counts as selected"."""
    column = f"column “{outcome['column']}”"
    if outcome["counts"]:
        return f"{'if' if outcome['counts'] == 'good' else 'unless'} {column} counts them"
    if not outcome["good"]:
        return f"according to {column}"
    return f"if they have {_either(outcome['good'])} in {column}{_and_not(outcome)}"


def _good_outcome(outcome: GoodOutcomeRecord) -> str:
    noun, column = outcome["role"].replace("selected", "outcome"), outcome["column"]
    if outcome["counts"] == "good":
        return f"column “{column}” counts the people with the good outcome"
    if outcome["counts"] == "bad":
        return f"column “{column}” counts the bad outcome, so everyone else had the good one"
    if not outcome["good"]:
        return f"no row of column “{column}” has a good {noun}"
    return f"the good {noun} is {_either(outcome['good'])} in column “{column}”{_and_not(outcome)}"


def _and_not(outcome: GoodOutcomeRecord) -> str:
    """The other values, if a reader might not expect that they all count as bad."""
    others = outcome["others"]
    return f" (and not {_either(others)})" if len(others) > 1 or "" in others else ""


def _either(values: Sequence[str]) -> str:
    return in_a_row([f"“{value}”" if value else "an empty cell" for value in values], "or")


def selecting_scores(settings: Mapping[str, Any]) -> str:
    """The scores that a result's cutoff selects, as in "a score of at least 70"."""
    end = "most" if settings.get("lower_is_better") else "least"
    return f"a score of at {end} {settings['cutoff']:,.10g}"
