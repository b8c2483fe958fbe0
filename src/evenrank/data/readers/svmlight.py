"""Reads SVMlight files, the usual format of learning-to-rank data."""

import io
import re
from pathlib import Path

import numpy as np
import polars as pl

from evenrank import limits
from evenrank.data.readers.allowance import CELL_BYTES, Allowance
from evenrank.data.readers.text import decode
from evenrank.errors import InputError, about_file

_FIRST_ROW = re.compile(r"(?:\s|#[^\n]*+)*+[-+\d.eE]+[ \t]+(qid|\d+):[-+\d.eE]+\s")


def is_svmlight(text: str) -> bool:
    """Whether the first line that is no comment looks like `1 qid:3 ...` or `1 4:0.5 ...`."""
    return _FIRST_ROW.match(text) is not None


def sizes_file(path: Path) -> Path | None:
    """The `.query` or `.group` file beside `path`, if there is one.

    LightGBM and XGBoost read each query's number of rows from it.
    """
    names = path.name, path.name.removesuffix(".gz")
    beside = (path.parent / f"{name}.{kind}" for name in names for kind in ("query", "group"))
    return next((candidate for candidate in beside if candidate.is_file()), None)


def _queries_of(sizes: Path, rows: int) -> np.ndarray:
    """Each row's query number, of shape [rows], from a file of the queries' sizes."""
    with about_file(sizes.name):
        written = decode(sizes.read_bytes()).split()
        if not all(re.fullmatch("[0-9]{1,12}", size) for size in written):
            raise InputError("each line must hold one query's number of rows")
        counts = np.array(written, np.int64)
        if counts.sum() != rows:
            raise InputError(f"its sizes add up to {counts.sum():,}, but there are {rows:,} rows")
    return np.repeat(np.arange(len(counts)), counts)


def read_svmlight(text: str, allowance: Allowance, sizes: Path | None = None) -> pl.DataFrame:
    """Parse SVMlight text into the columns `label`, `query` and `feature_N`.

    Features are numbered as in the file. Queries come from the `qid` fields, or else from the file
    `sizes`. With neither, there is no `query` column.
    """
    from sklearn.datasets import load_svmlight_file

    try:
        features, labels, queries = load_svmlight_file(
            io.BytesIO(text.encode()), zero_based=True, query_id=True
        )
    except (ValueError, OverflowError) as error:
        raise InputError(f"this is not valid SVMlight: {error}") from None
    if 0 < len(queries) < len(labels):
        raise InputError(f"only {len(queries):,} of {len(labels):,} rows have a qid")
    rows, width = features.shape
    if sizes is not None and not len(queries):
        queries = _queries_of(sizes, rows)
    limits.check_limit("columns", width, limits.MAX_COLUMNS)
    limits.check_limit("bytes of features", CELL_BYTES * rows * width, limits.MAX_UNPACKED_BYTES)
    advice = f"Each row gets all features up to number {width - 1:,}: number them without gaps."
    allowance.spend(CELL_BYTES * rows * width, advice)
    first = 0 if (features.indices == 0).any() else 1
    dense = features.toarray(order="F")
    columns = {"label": labels, "query": queries} if len(queries) else {"label": labels}
    return pl.DataFrame(columns | {f"feature_{at}": dense[:, at] for at in range(first, width)})
