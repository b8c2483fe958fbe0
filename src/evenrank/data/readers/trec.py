"""Recognises TREC's runs and relevance judgements, which have no header."""

import re

# A run's second field is Q0 and a judgement's is 0, which no real column is throughout.
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+|inf)(?:[eE][-+]?\d+)?"
_LAYOUTS = {
    ("query", "iteration", "item", "rank", "score", "run"): rf"\S+ Q?0 \S+ \d+ {_NUMBER} \S+",
    ("query", "iteration", "item", "label"): r"\S+ Q?0 \S+ -?\d+",
}


def trec_columns(lines: list[str]) -> tuple[str, ...] | None:
    """The column names, if these first lines of a file are in a TREC layout. Else None."""
    for names, layout in _LAYOUTS.items():
        pattern = re.compile(layout.replace(" ", "[ \t]+"), re.ASCII)
        if lines and all(pattern.fullmatch(line.strip(" \t")) for line in lines):
            return names
    return None
