"""SVMlight files, the usual form of learning-to-rank data."""

import io
import re

import polars as pl

from evenrank import limits
from evenrank.errors import InputError

_FIRST_ROW = re.compile(r"(?:\s|#[^\n]*+)*+[-+\d.eE]+[ \t]+(qid|\d+):[-+\d.eE]+\s")


def is_svmlight(text: str) -> bool:
    return _FIRST_ROW.match(text) is not None


def read_svmlight(text: str) -> pl.DataFrame:
    """Columns `label`, `query` if there are qids, and `feature_N` as numbered in the file."""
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
    limits.check_limit("columns", width, limits.MAX_COLUMNS)
    limits.check_limit("bytes of features", 8 * rows * width, limits.MAX_UNPACKED_BYTES)
    first = 0 if (features.indices == 0).any() else 1
    dense = features.toarray(order="F")
    columns = {"label": labels, "query": queries} if len(queries) else {"label": labels}
    return pl.DataFrame(columns | {f"feature_{at}": dense[:, at] for at in range(first, width)})
