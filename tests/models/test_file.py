"""The model file's container, and the checks on its arrays."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from scipy import sparse

from evenrank import load
from evenrank.errors import InputError, ModelFileError
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.storage import file
from evenrank.storage.file import is_model_file, read_model, save_model

MATRIX = sparse.csr_matrix(np.array([[0, 1.5, 2], [0, 0, 0]], np.float32))


@pytest.fixture
def path(tmp_path):
    arrays = ArrayWriter()
    arrays.add_csr("matrix", MATRIX)
    arrays.add("codes", np.array([0, 3], np.int32))
    save_model(tmp_path / "m", "ranker", {"k": np.int64(3), "names": ("a",)}, arrays.tensors)
    return tmp_path / "m"


def test_fields_and_arrays_come_back(path):
    stored = read_model(path)
    assert (stored.kind, stored.fields) == ("ranker", {"k": 3, "names": ["a"]})
    arrays = ArrayReader(stored.arrays)
    assert arrays.array("codes", np.int32, [None], 0, 4).tolist() == [0, 3]
    assert (arrays.csr("matrix", np.float32, (2, 3)) != MATRIX).nnz == 0


@pytest.mark.parametrize(
    "ids",
    [
        pl.Series(["007", "7", "é\0"]),
        pl.Series([2**64 - 1], dtype=pl.UInt64),
        pl.Series([1.0, 2.5]),
    ],
)
def test_ids_keep_type_and_spelling(tmp_path, ids):
    arrays = ArrayWriter()
    arrays.add_ids("ids", ids)
    save_model(tmp_path / "m", "ranker", {}, arrays.tensors)
    assert ArrayReader(read_model(tmp_path / "m").arrays).ids("ids").equals(ids, check_dtypes=True)


@pytest.mark.parametrize(
    "ask",
    [
        lambda arrays: arrays.array("absent", np.int32, [2]),
        lambda arrays: arrays.array("codes", np.int64, [2]),
        lambda arrays: arrays.array("codes", np.int32, [3]),
        lambda arrays: arrays.array("codes", np.int32, [2], 0, 3),
        lambda arrays: arrays.csr("matrix", np.float32, (2, 2)),
        lambda arrays: arrays.csr("matrix", np.float32, (3, 3)),
        lambda arrays: arrays.csr("matrix", np.float32, (2, 3), 0, 2),
        lambda arrays: arrays.ids("codes"),
    ],
)
def test_the_reader_refuses_what_a_kernel_could_not_use(path, ask):
    with pytest.raises(InputError, match="its array"):
        ask(ArrayReader(read_model(path).arrays))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content, "damaged: its field 'target'"),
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
    save_model(path, "oracle", {}, {})
    with pytest.raises(ModelFileError, match="newer evenrank"):
        load(path)


@pytest.mark.parametrize("text", ["", "k = 3\n", "# evenrank\n", "columns={group='a'}\n"])
def test_a_model_file_is_told_from_text(path, text):
    assert is_model_file(path)
    path.write_text(text)
    assert not is_model_file(path)
    assert not is_model_file(path.parent) and not is_model_file(path.with_name("absent"))
