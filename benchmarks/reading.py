"""Time reading a million rows from each kind of file, beside pandas, which reads CSV as text."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from common import describe_machine, timed

from evenrank.data.readers.tables import read_table

ROWS = 1_000_000


def candidates():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "query": np.arange(ROWS) // 100,
            "item": rng.integers(0, 50_000, ROWS),
            "group": rng.choice(["female", "male"], ROWS),
            "score": rng.normal(size=ROWS),
        }
    )


if __name__ == "__main__":
    print(describe_machine())
    table, as_text = candidates(), partial(pd.read_csv, dtype=str)
    forms = {
        "CSV": (table.write_csv, as_text),
        "CSV, every cell quoted": (partial(table.write_csv, quote_style="always"), as_text),
        "JSON lines": (table.write_ndjson, partial(pd.read_json, lines=True)),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table"
        for name, (write, peer) in forms.items():
            write(path)
            ours, theirs = (timed(partial(read, path), 5)[0] for read in (read_table, peer))
            print(f"{name}: {ours:.2f} s, {ours / theirs:.2f} times pandas' {theirs:.2f} s")
