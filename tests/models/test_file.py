import json
import pickle

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from scipy import sparse

from evenrank import load
from evenrank.errors import ModelFileError
from evenrank.models import file
from evenrank.models.file import read_model, save_model

MATRIX = sparse.csr_matrix(np.array([[0, 1.5, 2], [0, 0, 0]], np.float32))


@pytest.fixture
def path(tmp_path):
    arrays = {"matrix": MATRIX, "codes": np.array([0, 3], np.int32)}
    save_model(tmp_path / "m", "ranker", {"k": np.int64(3), "names": ("a",)}, arrays)
    return tmp_path / "m"


def test_fields_and_arrays_come_back(path):
    stored = read_model(path)
    assert (stored.field("k", int), stored.names("names")) == (3, ("a",))
    assert stored.array("codes", np.int32, [None], 0, 4).tolist() == [0, 3]
    assert (stored.csr("matrix", np.float32, (2, 3)) != MATRIX).nnz == 0


@pytest.mark.parametrize(
    "ids",
    [
        pl.Series(["007", "7", "é\0"]),
        pl.Series([2**64 - 1], dtype=pl.UInt64),
        pl.Series([1.0, 2.5]),
    ],
)
def test_ids_keep_type_and_spelling(tmp_path, ids):
    save_model(tmp_path / "m", "ranker", {}, {"ids": ids})
    assert read_model(tmp_path / "m").ids("ids").equals(ids, check_dtypes=True)


@pytest.mark.parametrize(
    "ask",
    [
        lambda stored: stored.field("k", str),
        lambda stored: stored.array("codes", np.int64, [2]),
        lambda stored: stored.array("codes", np.int32, [3]),
        lambda stored: stored.array("codes", np.int32, [2], 0, 3),
        lambda stored: stored.csr("matrix", np.float32, (2, 2)),
        lambda stored: stored.csr("matrix", np.float32, (3, 3)),
        lambda stored: stored.ids("codes"),
    ],
)
def test_getters_refuse_what_a_kernel_could_not_use(path, ask):
    with pytest.raises(ModelFileError, match="damaged"):
        ask(read_model(path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-3], "truncated"),
        (lambda content: content[:30], "truncated"),
        (lambda content: content[:-1] + b"\x55", "checksum"),
        (lambda content: b"", "empty"),
        (lambda content: pickle.dumps([1] * 50), "not an evenrank model"),
        (lambda content: json.dumps({"a": 1}).encode(), "not an evenrank model"),
        (lambda content: safetensors.numpy.save({"w": np.ones(2)}), "not an evenrank model"),
    ],
)
def test_a_bad_file_says_how_it_is_bad(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_a_newer_file_says_so(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT_VERSION", file.FORMAT_VERSION + 1)
        save_model(path, "ranker", {}, {})
    with pytest.raises(ModelFileError, match="newer evenrank"):
        load(path)
