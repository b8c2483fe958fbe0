"""Reads CSV and other delimited text into columns of text.

The separator and the header are detected from a sample. Arrow then parses the rest strictly: a
row with the wrong number of cells is an error that gives its line.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.csv

from evenrank.data.forks import check_polars_runs
from evenrank.data.parsing.values import COMMA_STYLE, POINT_STYLE, bare_numbers, with_decimal_points
from evenrank.data.readers.footnotes import without_footnotes
from evenrank.data.readers.header import SAMPLE_ROWS, filled, has_header, header_of, usual_width
from evenrank.data.readers.quotes import (
    is_plainly_quoted,
    with_quotes_doubled,
    with_stray_quotes_escaped,
)
from evenrank.data.readers.trec import trec_columns, without_comments
from evenrank.errors import InputError

_SEPARATORS = "\t;,|"
_SAMPLE_CHARACTERS = 2**21


class _SeparatorFit(NamedTuple):
    """Whether a separator splits rows at all, how many have the usual width, and that width."""

    splits: bool
    regular_rows: int
    width: int


def read_delimited(text: str, names: Sequence[str] = ()) -> tuple[list[str], pl.DataFrame, str]:
    """Parse delimited text, skipping any title above the header.

    Args:
        text: The whole file.
        names: Column names to use if the file has no header.

    Returns:
        The header's cells, the rows below it as columns of text named "0", "1", ..., and the
        separator.
    """
    sample = text[:_SAMPLE_CHARACTERS]
    lines = [line.rstrip("\r\n") for line in islice(io.StringIO(sample, newline=""), SAMPLE_ROWS)]
    lines = [line for line in lines if line.strip()]
    separator = max(_SEPARATORS, key=lambda candidate: _fit(sample, candidate))
    trec = None if names else trec_columns(lines)
    if trec:
        text = without_comments(text)
    if trec or _is_cut_by_spaces(lines, names, separator, _fit(sample, separator).width):
        text, separator, names = _single_spaced(text), " ", trec or names
    text = with_quotes_doubled(text, separator)
    sample = text[:_SAMPLE_CHARACTERS]
    records = list(islice(_records(sample, separator), SAMPLE_ROWS))
    at, header = header_of([cells for _, cells in records], names)
    header_line = records[at][0] if at >= 0 else 0
    start = sum(map(len, islice(io.StringIO(sample, newline=""), header_line)))
    if len(header) > 1 and separator != " ":
        text = without_footnotes(text, separator, len(header))
    return header, split_rows(text[start:], separator, len(header), header_line), separator


def _is_cut_by_spaces(
    lines: list[str], names: Sequence[str], separator: str, separated_width: int
) -> bool:
    """Whether spaces separate the cells, rather than the best `separator` of the usual ones.

    A file of one column may hold `Ann Lee`, so spaces count only with evidence: a header of known
    names, the number of `names` given, or lines of nothing but numbers.
    """
    rows = [re.split("[ \t]+", line.strip()) for line in lines]
    width = usual_width(rows)[0]
    is_headed = has_header(rows[:1]) and len(rows[0]) == width
    if separated_width > 1:
        if has_header([line.split(separator) for line in lines], names):
            return False
        return is_headed or separated_width < len(names) == width
    is_numbers = all(re.fullmatch(r"[\d. ]+", line) for line in lines)
    return len(names) > 1 or is_headed or is_numbers


def _single_spaced(text: str) -> str:
    """Remove the blanks that only align columns. Quoted cells keep theirs."""
    if "  " in text or "\t" in text:
        text = re.sub(r'(?<!\S)("[^"\n]*")|[ \t]+', lambda found: found[1] or " ", text)
    return re.sub(r"(?m)^ | (?=\r?$)", "", text)


def split_rows(
    text: str, separator: str, width: int, lines_above: int = 0, *, quoted: bool = True
) -> pl.DataFrame:
    """Parse rows of exactly `width` cells. Blank rows are skipped, and any other row is an error.

    Args:
        text: The rows, without a header.
        separator: The character between cells.
        width: The number of cells in a row.
        lines_above: How many lines of the file precede `text`, for line numbers in messages.
        quoted: Whether quote marks enclose cells. If not, they are ordinary characters.

    Returns:
        Columns of text, named "0", "1", ...
    """
    check_polars_runs()
    names = [str(at) for at in range(width)]
    # A sentinel row at the end shows whether a quote that was never closed swallowed the rest.
    last_row = f"\n{separator.join(names)}\n"
    content = (text + last_row).encode()
    if quoted and not is_plainly_quoted(content, separator):
        text = with_stray_quotes_escaped(text, separator, width, lines_above)
        content = (text + last_row).encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(f'{separator}" \t') else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        table = None
    if table is None or table[-1][-1].as_py() != names[-1]:
        raise InputError(_first_fault(text, separator, width, lines_above, quoted))
    return pl.DataFrame(table.slice(0, len(table) - 1))


def decimal_commas_to_points(columns: list[pl.Series], separator: str) -> list[pl.Series]:
    """The columns to rewrite, with `1234.5` for `1.234,5`, if the table uses decimal commas."""
    if separator == ",":
        return []
    marked = {
        at: bare_numbers(column)
        for at, column in enumerate(columns)
        if column.str.contains(r"\d[.,]\d").any() and _could_be_numbers(column[:SAMPLE_ROWS])
    }
    as_comma = {at for at, text in marked.items() if text.str.contains(COMMA_STYLE).all()}
    as_point = {at for at, text in marked.items() if text.str.contains(POINT_STYLE).all()}
    has_comma = any(marked[at].str.contains(",", literal=True).any() for at in as_comma)
    # Spreadsheets write semicolons where the comma is taken by decimals.
    if not (as_comma - as_point or (separator == ";" and has_comma and as_point <= as_comma)):
        return []
    # Beside a column of plain decimal points, `1.234` is not shown to be thousands.
    rewrite = as_comma - as_point if as_point - as_comma else as_comma
    return [with_decimal_points(marked[at]) for at in rewrite]


def _could_be_numbers(sample: pl.Series) -> bool:
    return bare_numbers(sample).str.contains(r"^[\d.,e+-]+$").all()


def _records(text: str, separator: str, quoted: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each record with the number of its last line, up to the first that cannot be read."""
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error:
        return


def _fit(sample: str, separator: str) -> _SeparatorFit:
    """Score a separator on the first rows. Scores compare as tuples, and higher is better."""
    rows = [cells for _, cells in islice(_records(sample, separator), SAMPLE_ROWS)]
    width, count = usual_width(rows)
    # A comma or bar inside values, as in `0,5` or `Drama|War`, leaves the header uncut.
    return _SeparatorFit(width > 1, count, width)


def _first_fault(text: str, separator: str, width: int, lines_above: int, quoted: bool) -> str:
    """The error message for text that Arrow refused. Arrow's own gives no line number."""
    start = last_start = lines_above + 1
    for line, cells in _records(text, separator, quoted):
        if len(cells) != width and filled(cells):
            hint = " (is a quote left open?)" if lines_above + line > start else ""
            return f"line {start:,} has {len(cells)} cells, but the header has {width}{hint}"
        last_start, start = start, lines_above + line + 1
    return f"a quote near line {last_start:,} is never closed"
