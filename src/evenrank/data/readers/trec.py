"""Recognises TREC's runs and relevance judgements, which have no header."""

import re

RUN_COLUMNS = "query", "iteration", "item", "rank", "score", "run"
_JUDGEMENTS = "query", "iteration", "item", "label"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+|inf)(?:[eE][-+]?\d+)?"
# A line such as `#1 Q0 a 1 9 x` is a row, whose query starts with that sign.
_COMMENT = re.compile(r"(?m)^[ \t]*#(?!\S+[ \t]+Q?\d[\d.]*[ \t]+\S+[ \t]+-?\d)[^\r\n]*", re.ASCII)
# Judgements that were made in rounds, such as 0.5, 1 and 1.5, have the round in their second field.
_IN_ROUNDS = r"\S+ \d\d?(?:\.\d+)? \S+ -?\d\d?"


def trec_columns(lines: list[str]) -> tuple[str, ...] | None:
    """The column names, if these first lines of a file are in a TREC layout. Else None."""
    rows = [re.sub("[ \t]+", " ", line.strip(" \t")) for line in lines if not _COMMENT.match(line)]

    def are_all(layout: str) -> bool:
        return bool(rows) and all(re.fullmatch(layout, row, re.ASCII) for row in rows)

    # A run's second field is Q0 and a judgement's is 0, which no real column is throughout.
    if are_all(rf"\S+ Q?0 \S+ -?\d+(?:\.0)? {_NUMBER} \S+"):
        return RUN_COLUMNS
    if are_all(r"\S+ Q?0 \S+ -?\d+"):
        return _JUDGEMENTS
    # Four columns of numbers could be anything, such as a user, a rating, an item and a week.
    if are_all(_IN_ROUNDS) and (
        are_all(r"\S+ \d\.5 .*") or not all(re.fullmatch(_NUMBER, row.split()[2]) for row in rows)
    ):
        return _JUDGEMENTS
    return None


def without_comments(text: str) -> str:
    """Blank the lines of comments, so that the others keep their numbers."""
    return _COMMENT.sub("", text) if "#" in text else text
