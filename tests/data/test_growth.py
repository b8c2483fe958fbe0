"""Small files that would take gigabytes are refused first, and compressible logs are read."""

import gzip
import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from scipy import sparse

from evenrank import limits
from evenrank.data.interaction_table import read_interactions
from evenrank.data.readers.tables import read_table
from evenrank.errors import InputError


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads bytes, with little room to spare: a check that fails takes no great memory."""
    monkeypatch.setattr(limits, "FREE_UNPACKED_BYTES", 2**18)
    monkeypatch.setattr(limits, "FREE_TABLE_BYTES", 2**18)

    def from_content(content):
        (tmp_path / "table").write_bytes(content)
        return read_table(tmp_path / "table")

    return from_content


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(write, old=b"", new=b""):
    """A table of two rows, then what `write` adds, with `old` replaced in the XML."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item"])
        sheet.write_row(1, 0, ["a", "b"])
        write(sheet, book)
    with zipfile.ZipFile(buffer) as archive:
        return zipped({name: archive.read(name).replace(old, new) for name in archive.namelist()})


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, compression="zstd", store_schema=False)
    return buffer.getvalue()


def lines(records):
    return "\n".join(map(json.dumps, records)).encode()


@pytest.mark.parametrize("shape", [(10**8, 10**8), (3, 6 * 10**6), (6 * 10**6, 3)])
def test_a_vast_matrix_with_few_entries_is_refused(tmp_path, shape):
    sparse.save_npz(tmp_path / "m.npz", sparse.coo_matrix(([1, 1], ([0, 1], [1, 2])), shape))
    banner = "%%MatrixMarket matrix coordinate real general"
    (tmp_path / "m.mtx").write_text(f"{banner}\n{shape[0]} {shape[1]} 2\n1 2 1\n2 3 1\n")
    for name in ("m.npz", "m.mtx"):
        with pytest.raises(InputError, match=r"in a matrix of 2 entries.*Save it as a table"):
            read_interactions(tmp_path / name)
        assert read_table(tmp_path / name).rows() == [(0, 1, 1), (1, 2, 1)]


def test_a_matrix_may_have_gaps_between_its_ids(tmp_path):
    sparse.save_npz(tmp_path / "m.npz", sparse.coo_matrix(([1, 1], ([0, 1], [1, 200_000]))))
    assert read_interactions(tmp_path / "m.npz").item_codes.tolist() == [1, 200_000]


def test_an_archive_may_grow_only_in_proportion(read):
    rows = b"1\t1\t1\t1\n" * 200_000
    for content in (gzip.compress(rows), zipped({"u.data": rows})):
        with pytest.raises(InputError, match=r"in an archive of .*Unpack it yourself"):
            read(content)
    with pytest.raises(InputError, match="Deflate"):
        read(zipped({"u.data": rows[:80]}, zipfile.ZIP_BZIP2))


def test_one_compression_inside_another_gains_no_room(read):
    padding = {f"{at}" + "x" * 20_000: b"" for at in range(2)}
    inner = zipped({"[Content_Types].xml": bytes(2**21), **padding})
    with pytest.raises(InputError, match="workbook cannot be read"):
        read(inner)
    with pytest.raises(InputError, match="in an archive of"):
        read(gzip.compress(inner))
    rows = b"1 qid:1 99:1\n" * 10_000
    assert read(rows).shape == (10_000, 101)
    with pytest.raises(InputError, match="bytes of table"):
        read(gzip.compress(rows))


def test_a_log_that_is_nearly_all_boilerplate_is_read(read):
    items = np.random.default_rng(0).integers(0, 50, 5_000).tolist()
    text = lines(
        {"user": at // 20, "item": item, "agent": "Mozilla/5.0 " * 60}
        for at, item in enumerate(items)
    )
    assert len(text) > 100 * len(gzip.compress(text))
    assert read(gzip.compress(text))["item"].to_list() == items


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"", b""),
        (b'<c r="ALL9000"', b"<c s='0' r='all9000'"),
        (b'<c r="ALL9000"', b"<c/>" * 999 + b"<c"),
    ],
    ids=["as saved", "spelled otherwise", "with no place"],
)
def test_a_far_cell_is_refused(read, old, new):
    with pytest.raises(InputError, match=r"span 9,000 rows and 1,00\d columns"):
        read(workbook(lambda sheet, _: sheet.write("ALL9000", 1), old, new))


def test_a_far_format_takes_no_room(read):
    def write(sheet, book):
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))

    assert read(workbook(write)).rows() == [("a", "b")]


def test_a_long_shared_string_counts_for_each_cell_that_has_it(read):
    def with_copies(count):
        cells = ["x" * 30_000] * count + ["y"] * (2_000 - count)
        return workbook(lambda sheet, _: sheet.write_column(2, 1, cells))

    assert read(with_copies(3)).height == 2_001
    with pytest.raises(InputError, match="repeat a long text"):
        read(with_copies(2_000))


def test_a_huge_feature_number_is_refused(read):
    with pytest.raises(InputError, match="up to number 9,999"):
        read(b"1 qid:1 9999:1\n" * 100)


@pytest.mark.parametrize(
    "nest", [lambda keys: keys, lambda keys: {"a": {"b": keys}}, lambda keys: {"a": [keys]}]
)
def test_records_that_share_no_keys_are_refused(read, nest):
    with pytest.raises(InputError, match="Each key is a column"):
        read(lines({"user": 1, **nest({f"k{at}": 1})} for at in range(6_000)))
    assert read(lines({"user": 1, **nest({f"k{at % 50}": 1})} for at in range(600))).height == 600


def test_parquet_rows_that_take_no_room_on_disk_are_refused(read):
    with pytest.raises(InputError, match="bytes of table"):
        read(parquet(user=np.zeros(10**6, np.int8)))
    coin = np.random.default_rng(0).random(10**5) < 0.1
    constants = {f"c{at}": np.zeros(10**5) for at in range(5)}
    assert read(parquet(sex=np.where(coin, "F", "M"), **constants)).shape == (10**5, 6)


def test_the_parts_of_a_folder_share_one_allowance(read, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_TABLE_BYTES", 2**23)
    part = parquet(user=np.zeros(10**6, np.int8))
    assert read(part).height == 10**6
    (tmp_path / "parts").mkdir()
    for name in "abcdef":
        (tmp_path / "parts" / name).write_bytes(part)
    with pytest.raises(InputError, match="bytes of table"):
        read_table(tmp_path / "parts")


@pytest.mark.parametrize(
    "nest",
    [
        lambda cells: cells,
        lambda cells: pa.StructArray.from_arrays([cells], ["text"]),
        lambda cells: pa.ListArray.from_arrays(np.arange(len(cells) + 1), cells),
        lambda cells: pa.MapArray.from_arrays(np.arange(len(cells) + 1), ["k"] * len(cells), cells),
    ],
    ids=["plain", "record", "list", "map"],
)
def test_a_long_text_in_a_dictionary_counts_for_each_cell_that_has_it(read, nest):
    def with_copies(count):
        codes = pa.array([None, *[0] * count, *[1] * (2_000 - count)], pa.int32())
        return parquet(text=nest(pa.array(["x" * 10_000, "y"]).take(codes)))

    assert read(with_copies(3)).height == 2_001
    with pytest.raises(InputError, match="a long text"):
        read(with_copies(2_000))


def test_a_shared_prefix_counts_for_each_cell_that_has_it(read):
    def with_prefix(length):
        buffer = io.BytesIO()
        table = pa.table({"text": [f"{'x' * length}{at // 100}" for at in range(2_000)]})
        pq.write_table(table, buffer, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
        return buffer.getvalue()

    assert read(with_prefix(50)).height == 2_000
    with pytest.raises(InputError, match="a long text"):
        read(with_prefix(10_000))


@pytest.mark.parametrize(
    "row", [b"1,1\n", b"1;1\r", b"1  1\n", b"1\t1\t1\t1\n", b"1::1::1::1\n", b'{"a":1}\n', b"[],"]
)
def test_short_cells_count_for_more_than_their_text(read, row):
    rows = row * (2**18 // len(row))
    for content in (gzip.compress(rows), zipped({"u.data": rows})):
        with pytest.raises(InputError, match=r"bytes of table.*Unpack it yourself"):
            read(content)


def test_an_export_that_is_mostly_zeros_or_indentation_is_read(read):
    items = np.random.default_rng(0).integers(0, 50, 5_000).tolist()
    header = "user,item" + "".join(f",flag{at}" for at in range(40))
    table = "\n".join([header, *(f"{at},{item}{',0' * 40}" for at, item in enumerate(items))])
    records = [{"user": at // 20, "item": item, "page": 1} for at, item in enumerate(items)]
    for text in (table, json.dumps(records, indent=8)):
        assert read(gzip.compress(text.encode())).height == 5_000


def test_a_matrix_of_constant_diagonals_is_refused(read):
    buffer, side = io.BytesIO(), 20_000
    sparse.save_npz(buffer, sparse.dia_matrix((np.ones((10, side), bool), range(10)), (side, side)))
    with pytest.raises(InputError, match=r"bytes of table.*without compression"):
        read(buffer.getvalue())


def test_a_loose_bound_on_one_part_leaves_room_for_the_others(read, tmp_path):
    rows = 1_500
    part = parquet(user=np.random.default_rng(0).integers(0, 200, rows).astype(str))
    (tmp_path / "parts").mkdir()
    for at in range(40):
        (tmp_path / "parts" / f"part.{at}").write_bytes(part)
    assert read_table(tmp_path / "parts").height == 40 * rows
