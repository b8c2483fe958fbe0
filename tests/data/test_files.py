import csv
import errno
import signal
import subprocess
import sys

import polars as pl
import pytest

from evenrank.data.files import write_table
from evenrank.data.readers.tables import read_table
from evenrank.errors import InputError

CELLS = [
    "=1+1",
    "@cmd",
    "-x",
    "+a",
    "'=1",
    "'plain",
    "-5",
    "-1.5e3",
    "007",
    "a,b",
    'q"q',
    "<b>x</b>",
]


def test_csv_holds_no_formula_and_leaves_the_rest_alone(tmp_path):
    write_table(pl.DataFrame({"=name": CELLS, "score": -1.5}), tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["'=name", "score"]
    assert [row[0] for row in rows] == [f"'{cell}" for cell in CELLS[:5]] + CELLS[5:]
    assert {row[1] for row in rows} == {"-1.5"}


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_a_stream_of_frames_reads_back_unchanged(tmp_path, name):
    frame = pl.DataFrame({"item": CELLS, "=name": CELLS[::-1]})
    write_table(frame.iter_slices(5), tmp_path / name)
    assert read_table(tmp_path / name).equals(frame)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / "no" / "out.csv")


WRITER = """
import os, resource, sys
import numpy as np, polars as pl
from evenrank.data.files import write_table
from evenrank.storage.file import save_model

def parts():
    yield pl.DataFrame({"a": range(100_000)})
    os.kill(os.getpid(), 9)

path, fault = sys.argv[1:]
if fault != "kill":
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    if fault == "full-model":
        save_model(path, "ranker", {}, {"a": np.zeros(10_000)})
    else:
        write_table(parts(), path)
except OSError as error:
    sys.exit(error.errno)
"""


@pytest.mark.parametrize(
    ("fault", "status"),
    [("kill", -signal.SIGKILL), ("full", errno.EFBIG), ("full-model", errno.EFBIG)],
)
def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path, fault, status):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    assert subprocess.run([sys.executable, "-c", WRITER, path, fault]).returncode == status
    assert path.read_text() == "earlier"
    assert fault == "kill" or list(tmp_path.iterdir()) == [path]


def test_a_gz_holds_no_name_and_no_time(tmp_path):
    write_table(pl.DataFrame({"a": [1]}), tmp_path / "out.csv.gz")
    flags_and_time = (tmp_path / "out.csv.gz").read_bytes()[3:8]
    assert flags_and_time == bytes(5)


def test_the_longest_name_leaves_room_for_its_scratch_file(tmp_path):
    path = tmp_path / ("表" * 83 + ".csv")
    write_table(pl.DataFrame({"a": [1]}), path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_a_formula_behind_blanks_is_escaped_and_comes_back_as_it_was(tmp_path, name):
    blanks = [" ", "  ", "\t", "\n", "\r\n", "\xa0", "\u3000", "\u200b", "\ufeff", "' ", " '"]
    cells = [f"{blank}{sign}2+2" for blank in blanks for sign in "=+-@"]
    for frame in (
        pl.DataFrame({"item": cells, "user": "u"}),
        pl.DataFrame({"item": ["i"], "user": "u", **dict.fromkeys(cells[::4], "1")}),
    ):
        write_table(frame, tmp_path / name)
        with (tmp_path / name).open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file, delimiter="," if name == "out.csv" else "\t"))
        assert {cell[0] for row in rows for cell in row if "2+2" in cell} == {"'"}
        assert read_table(tmp_path / name).equals(frame)
