"""Recognises the notes below a table, such as `Source: payroll`, in a text file or a workbook."""

import re
from collections.abc import Sequence

from evenrank.data.readers.header import Row, filled
from evenrank.errors import listing, note

MOST_FOOTNOTES = 30
_FOOTNOTE = re.compile(
    r"(data )?(sources?|notes?|n\.?b\.?|filters?( applied)?|key|legend) ?:"
    r"|(report )?(generated|exported|printed|prepared|downloaded)( (on|at|by|from)\b|:)"
    r"|((data|figures) )?as (of|at) |(confidential|copyright) |©|([*†‡¹²³]+|\(\d\)|\[\d\]) ?\w+ \w",
    re.I,
)


def count_footnotes(last_rows: Sequence[Row]) -> int:
    """How many of a table's last rows are footnotes, or the empty rows among them. Tells the user.

    A footnote has only its first cell. It starts like one, or is several words below an empty row
    or another footnote. A row that only names a group, with its numbers left out, does neither.
    """
    start = len(last_rows)
    while start and not filled(last_rows[start - 1][1:]):
        start -= 1
    texts = ["".join(filled(row)) for row in last_rows[start:]]
    is_double_spaced = start > 1 and not filled(last_rows[start - 2])
    for at, text in enumerate(texts):
        stands_apart = at > 0 and not texts[at - 1] and not is_double_spaced
        if _FOOTNOTE.match(text) or (stands_apart and len(text.split()) > 2):
            note(f"left out the notes below the table: {listing(filter(None, texts[at:]), 3)}")
            return len(texts) - at
    return 0


def without_footnotes(text: str, separator: str, width: int) -> str:
    """Delimited text without the footnotes at its end that have fewer than `width` cells."""
    tail = text[-(2**14) :].splitlines(keepends=True)[1:][-MOST_FOOTNOTES:]
    rows: list[Row] = []
    for line in tail:
        # An odd quote mark closes a cell that began on an earlier line.
        is_short = line.count(separator) + 1 < width and line.count('"') % 2 == 0
        is_blank = not line.strip(f"{separator} \r\n")
        rows.append([] if is_blank else [line.strip().strip('"')] if is_short else [line, line])
    count = count_footnotes(rows)
    return text[: -sum(map(len, tail[-count:]))] if count else text
