"""Handles quote marks in delimited text that are part of a value, as in `12" single`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from evenrank.errors import InputError

_ESCAPED_CELL = r'"[^"\\]*(?:\\.[^"\\]*)*"'


def is_plainly_quoted(content: bytes, separator: str) -> bool:
    """Whether every quoted cell is closed on the same line, at the end of the cell.

    This is the fast test that lets most files skip `with_stray_quotes_escaped`.
    """
    if b'"' not in content:
        return True
    ends = f"{separator}\\r\\n"
    cells = rf'\A(?:(?:"(?:[^"\r\n]|"")*"|[^"{ends}][^{ends}]*|)[{ends}])*\z'
    return _matches(content, cells)


def _matches(content: bytes, pattern: str) -> bool:
    edges = pa.array([0, len(content)]).buffers()[1]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, edges, pa.py_buffer(content)])
    return pc.match_substring_regex(whole, pattern)[0].as_py()


def with_quotes_doubled(text: str, separator: str) -> str:
    r"""Rewrite `"27\" wide"`, as Spark, R and MySQL write it, as the standard `"27"" wide"`.

    Only a file in which every quote mark fits that style is changed, so `"C:\files\"` is not.
    """
    if "\\" not in text or '\\"' not in text:
        return text
    ends = f"{separator}\\r\\n"
    cells = rf'(?s)\A(?:(?:{_ESCAPED_CELL}|[^"{ends}]*)[{ends}])*\z'
    if not _matches(f"{text}\n".encode(), cells):
        return text

    def doubled(cell: re.Match[str]) -> str:
        inner = re.sub(r'\\(["\\])', r"\1", cell[0][1:-1]).replace('"', '""')
        return f'"{inner}"'

    return re.sub(_ESCAPED_CELL, doubled, text, flags=re.DOTALL)


def with_stray_quotes_escaped(text: str, separator: str, width: int, lines_above: int) -> str:
    """Rewrite the text so that every cell that starts with a quote is a well-formed quoted cell.

    A CSV parser would drop a stray mark, and join all rows up to the next mark into one cell.
    Between tabs, a stray mark becomes text. Between other separators, it is an error.

    Args:
        text: The rows, without a header.
        separator: The character between cells.
        width: The number of cells in a row.
        lines_above: How many lines of the file precede `text`, for line numbers in messages.
    """
    inside = rf"[^{re.escape(separator)}\r\n]"
    closed = rf'"(?= *(?!{inside}))' if separator != " " else rf'"(?!{inside})'
    # Matches text up to the next quote that opens a cell and is not closed on its line.
    harmless = re.compile(
        rf'[^"]*+(?:(?:(?<={inside})"|"[^"\r\n]*+(?:""[^"\r\n]*+)*+{closed})[^"]*+)*+'
    )
    quoted, bare = re.compile(rf'"[^"]*+(?:""[^"]*+)*+{closed}'), re.compile(f"{inside}*")
    pieces, copied, at = [], 0, 0

    def line() -> str:
        return format(lines_above + text.count("\n", 0, at) + 1, ",")

    while (at := harmless.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        if cell := quoted.match(text, at):
            if not _spans_rows(text, cell, separator, width):
                at = cell.end()
                continue
            if separator != "\t":
                raise InputError(
                    f"the quoted cell that starts in line {line()} looks like whole rows; remove "
                    "the quote if it is astray, and else save the table as Parquet or xlsx"
                )
        written = bare.match(text, at)[0]  # type: ignore[index]
        if separator != "\t" and written.count('"') == 1:
            raise InputError(f"a quote near line {line()} is never closed at the end of a cell")
        pieces += [text[copied:at], '"', written.replace('"', '""'), '"']
        at = copied = at + len(written)
    return "".join([*pieces, text[copied:]])


def _spans_rows(text: str, cell: re.Match[str], separator: str, width: int) -> bool:
    """Whether each line that a quoted cell touches would be a whole row by itself."""
    if separator not in cell[0]:
        return False
    start, stop = text.rfind("\n", 0, cell.start()) + 1, text.find("\n", cell.end())
    lines = text[start : stop if stop >= 0 else None].split("\n")
    filled = [line for line in lines if line.strip(f"{separator} \r")]
    if len(filled) < 2 or any(line.count(separator) != width - 1 for line in filled):
        return False
    if separator.isspace():
        return True
    # Prose may have as many commas as a row by chance. It has a space after each, and rows do not.
    unspaced = re.compile(f"{re.escape(separator)}(?! )")
    return bool(unspaced.search(cell[0])) or not any(map(unspaced.search, filled))
