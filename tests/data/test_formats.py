"""Files from other tools give the table that they hold, or a message that names the cause."""

import contextlib
import gzip
import io
import json
import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
from data.test_tables import parquet, workbook
from mutations import mutate
from scipy import sparse

from evenrank import audit
from evenrank.data.categories import encode_categories
from evenrank.data.columns import find_column
from evenrank.data.entity_reader import read_side
from evenrank.data.ids import encode_ids, lookup_ids
from evenrank.data.interaction_table import read_interactions
from evenrank.data.readers.sources import companions, read_matrix, with_header
from evenrank.data.readers.tables import read_table
from evenrank.errors import DataWarning, InputError

MATRIX = sparse.csr_matrix([[0, 2.5, 0], [1, 0, 0], [0, 0, 0]])


@pytest.fixture
def read(tmp_path):
    def from_content(content, columns=None):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(with_header(path, columns))

    return from_content


def saved(write, value):
    buffer = io.BytesIO()
    write(buffer, value)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "titles",
    [
        ['"Open (1977', "plain", '12" single'],
        ['"Open (1977', "plain", 'single 12"'],
        ['"Weird Al" Live', "plain", '"never closed'],
    ],
)
def test_stray_quotes_between_tabs_are_text(read, titles):
    text = "item\ttitle\tg\n" + "".join(f"{at}\t{title}\tf\n" for at, title in enumerate(titles))
    assert read(text)["title"].to_list() == titles


def test_quoted_cells_stay_quoted_beside_a_stray_mark(read):
    text = 'item\ttitle\n1\t"two\nlines"\n2\t"Al" Live\n3\t"a ""b"""\n'
    assert read(text)["title"].to_list() == ["two\nlines", '"Al" Live', 'a "b"']


def test_stray_quotes_between_commas_lose_no_row_in_silence(read):
    with pytest.raises(InputError, match="quote near line 3"):
        read('item,title\n0,a\n1,"Open\n2,plain\n3,12" single\n')
    with pytest.raises(InputError, match="line 2 looks like whole rows"):
        read('item,title\n1,"Open\n2,plain\n3,single 12"\n')


@pytest.mark.parametrize("gap", [" ", "   ", "\t", ",", ";"])
def test_a_file_with_no_header_takes_the_names_that_it_is_given(read, gap):
    rows = [("0", "7", "3"), ("1", "007", "4")]
    text = "".join(gap.join(row) + "\r\n" for row in rows)
    with pytest.raises(InputError, match="columns="):
        read(text)
    for above in ("", "# ratings\n\n", gap.join(["User", "Item", "Rating"]) + "\n"):
        assert read(above + text, "user,item,rating").rows() == rows
    with pytest.raises(InputError, match="2 names, but rows have 3 cells"):
        read(text, "user,item")


def test_a_workbook_with_no_header_takes_them_too(read):
    assert read(workbook([[1, "a"], [2, "b"]]), "user,item").rows() == [("1", "a"), ("2", "b")]


def test_spaces_cut_under_a_known_header_but_not_in_a_column_of_names(read):
    assert read(' user  item\n 1 "a  b"\n22 c \n').rows() == [("1", "a  b"), ("22", "c")]
    assert read("user id\nAnn Lee\nBo Li\n").rows() == [("Ann Lee",), ("Bo Li",)]


@pytest.mark.parametrize("columns", [None, "user,item"])
@pytest.mark.parametrize("gap", " ,\t")
def test_adjacency_lists_are_named(read, gap, columns):
    with pytest.raises(InputError, match="adjacency lists"):
        read("0 5 7 9\n1 5\n2 3 4\n3 1 2 8 9\n".replace(" ", gap), columns)


@pytest.mark.parametrize("gap", " \t")
def test_trec_files_give_the_accuracy_worked_out_by_hand(cli, tmp_path, gap):
    run = "q1 Q0 a 1 9 x\nq1 Q0 b 2 8 x\nq2 Q0 c 1 -1.5 x\nq2 Q0 d 2 -2 x\n"
    (tmp_path / "run").write_text(run.replace(" ", gap))
    (tmp_path / "qrels").write_text("q1 0 a 1\nq1 0 b 0\nq2 0 c -2\nq2 0 d 1\n".replace(" ", gap))
    result = cli("audit", tmp_path / "run", "--test", tmp_path / "qrels", "-k", "2", "--json")
    ndcg = next(
        finding for finding in json.loads(result.out)["findings"] if finding["metric"] == "ndcg"
    )
    assert ndcg["value"] == pytest.approx((1 + 1 / np.log2(3)) / 2)


@pytest.mark.parametrize("suffix", [".query", ".group"])
def test_a_file_of_sizes_tells_svmlight_lists_apart(read, tmp_path, suffix):
    (sizes := tmp_path / f"table{suffix}").write_text("1\n2\n")
    assert read("1 1:5\n0 1:6\n1 1:7\n")["query"].to_list() == [0, 1, 1]
    assert companions(tmp_path / "table") == [sizes]
    with pytest.raises(InputError, match="add up to 3, but there are 2 rows"):
        read("1 1:5\n0 1:6\n")


def test_recbole_files_are_found_by_name(tmp_path):
    (inter := tmp_path / "shop.inter").write_text("user_id:token\titem_id:token\n1\t2\n")
    (tmp_path / "shop.item").write_text("item_id:token\tclass:token_seq\n2\tDrama War\n")
    assert find_column(read_table(inter), "user") == "user_id:token"
    assert read_side(inter, "user") is None
    items = read_side(inter, "item")
    for name in ("class", "class:token_seq"):
        assert encode_categories(items[find_column(items, "", name)]).names == ("Drama", "War")


def test_json_records_keep_keys_that_come_late_and_ids_of_mixed_types(read):
    records = [{"user": 2**64 + 1, "item": "2024-01-31"}] * 200 + [{"user": "007", "g": "f"}]
    for text in (json.dumps(records, indent=1), "\r\r\n".join(map(json.dumps, records))):
        rows = read(text).rows()
        assert (rows[0], rows[-1]) == ((str(2**64 + 1), "2024-01-31", None), ("007", None, "f"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"user": 1}\n{"user": 2\n{"user": 3}\n', "line 2 is not valid JSON"),
        ('{"user": {"0": 1}, "item": {"0": 2}}', "orient='records'"),
        ("[[1, 2], [3, 4]]", "must hold records"),
        ('// export\n{"user": 1}\n', "line 1 is not valid JSON"),
        ("[]", "no rows"),
        ("[" * 100_000, "cannot be read"),
    ],
    ids=["cut", "by column", "arrays", "comment", "empty", "deep"],
)
def test_other_json_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("write", [sparse.save_npz, scipy.io.mmwrite])
def test_a_matrix_file_gives_interactions_from_0(read, tmp_path, write, pack):
    assert read(pack(saved(write, MATRIX))).rows() == [(0, 1, 2.5), (1, 0, 1.0)]
    read(saved(write, MATRIX))
    assert read_matrix(tmp_path / "table").shape == (3, 3)


def test_a_matrix_file_that_is_no_such_thing_is_refused(read):
    banner = "%%MatrixMarket matrix coordinate real general\n"
    outside = {"format": "csr", "shape": (1, 1), "data": [1], "indices": [9], "indptr": [0, 1]}
    for content, message in [
        (saved(np.savez, np.eye(2)), "not a sparse matrix"),
        (saved(lambda file, arrays: np.savez(file, **arrays), outside), "not a sparse matrix"),
        (f"{banner}2 2 99999999999\n1 1 1\n", "too short"),
        (f"{banner}2000000000 2 1\n1 1 1\n", "limit"),
    ]:
        with pytest.raises(InputError, match=message):
            read(content)


def test_a_folder_of_parquet_parts_is_one_table(tmp_path):
    for land, user in [("007", 1), ("a%2Fb", 2), ("__HIVE_DEFAULT_PARTITION__", 3)]:
        (tmp_path / f"land={land}").mkdir()
        pl.DataFrame({"user": [user]}).write_parquet(tmp_path / f"land={land}" / "part-0")
    for marker in ("_SUCCESS", ".part-0.crc"):
        (tmp_path / marker).write_text("x")
    assert sorted(read_table(tmp_path).rows()) == [(1, "007"), (2, "a/b"), (3, None)]
    pl.DataFrame({"other": [4]}).write_parquet(tmp_path / "users.parquet")
    with pytest.raises(InputError, match="different columns"):
        read_table(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta"):
        read_table(tmp_path)


def test_the_pandas_index_in_a_parquet_file_is_no_feature(cli, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=40), "label": rng.integers(0, 2, 40)})
    frame.sort_values("label", ignore_index=True).sample(frac=1, random_state=0).to_parquet(
        table := tmp_path / "t.parquet"
    )
    result = cli("train", "ranker", table, "--constraint", "none", "-o", tmp_path / "model")
    assert "Features (1): x" in result.out


def test_parquet_restores_what_pandas_keeps_in_its_metadata(read):
    frame = pd.DataFrame({"dept": pd.Categorical([3, None, 10])}).rename_axis("user")
    table = read(frame.to_parquet())
    assert table.rows() == [(0, "3"), (1, None), (2, "10")]
    assert table["dept"].dtype == pl.Categorical


def test_a_repeated_column_matters_only_if_it_is_used(read):
    table = read("sex,priors,priors,score,score\nf,1,2,5,5\n")
    assert table.columns == ["sex", "priors (1)", "priors (2)", "score"]
    with pytest.raises(InputError, match=r"could mean 'priors \(1\)', 'priors \(2\)'"):
        find_column(table, "score", "Priors")


def test_a_text_cell_costs_a_workbooks_numbers_no_digit(read):
    cells = [0.1234567890123, "NA", 1e-12, "007", "1.10", "9007199254740993"]
    read_back = read(workbook([["item", "x"], *enumerate(cells)]))["x"].to_list()
    assert [type(old)(new) for old, new in zip(cells, read_back, strict=True)] == cells


@pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
@pytest.mark.parametrize(
    "content",
    [
        b'{"user": 1, "items": [1, 2], "more": {"a": null}}\n{"user": "b", "items": []}\n',
        b"q1 Q0 a 1 9 x\nq1 Q0 b 2 8 x\n",
        b'user\titem\n1\t"a\n2\tb" c\n3\t"d""e"\n',
        saved(sparse.save_npz, MATRIX),
        saved(scipy.io.mmwrite, MATRIX),
        pd.DataFrame({"a": pd.Categorical([1, 2])}).rename_axis("user").to_parquet(),
        parquet(pl.DataFrame({"user": [1], "items": [["a"]]})),
    ],
    ids=["json", "trec", "quotes", "npz", "mtx", "pandas", "lists"],
)
def test_a_damaged_file_gives_a_table_or_a_clear_error(read, content):
    for damaged in mutate(content, 100):
        with contextlib.suppress(InputError):
            assert read(damaged).height > 0


@pytest.mark.parametrize("pasted", ["Zoë\xa0Li", "Zoe\u0308 Li"])
def test_spellings_that_look_the_same_are_one_id(read, pasted):
    users = read(f"user,item\nZoë Li,1\n{pasted},2\nBo\xa0Wu,3\n")["user"]
    with pytest.warns(DataWarning, match="count as one"):
        codes, ids = encode_ids(users)
    assert ids.gather(codes).to_list() == ["Zoë Li", "Zoë Li", "Bo\xa0Wu"]
    assert lookup_ids(ids, pl.Series([pasted, "Bo Wu", "Bo", None])).tolist() == [1, 0, -1, -1]
    assert lookup_ids(users, pl.Series([pasted])).tolist() == [1]


def test_empty_rows_hide_no_stray_quote_and_real_tabs_make_none(read):
    assert read('user\ttitle\n1\t"Open\n\n2\tx\n\t\n3\t12"\n')["user"].to_list() == ["1", "2", "3"]
    assert read('user\titem\tt\n1\t2\t"a\tb\nc\td"\n2\t3\tx\n')["t"][0] == "a\tb\nc\td"


def test_only_a_header_on_top_decides_on_spaces(read):
    assert read("user\nAnn Lee\nproduct user\nBo Li\n").height == 3
    assert read("user item genres\n1 2 A|B\n1 3 A|C\n")["genres"].to_list() == ["A|B", "A|C"]
    assert read("user item list\nuser,item\nA B C,1\nD E F,2\n")["item"].to_list() == ["1", "2"]


def test_given_names_take_no_header_for_data_nor_data_for_a_header(read):
    with pytest.raises(InputError, match="looks like a header"):
        read("UserNo,FilmNo\n1,2\n3,4\n", "user,item")
    assert read("a,b,1\nmovie,product,5\n", "user,item,rating").height == 2


def test_parquet_parts_lose_no_digit_and_no_subfolder(tmp_path):
    (day := tmp_path / "day=1").mkdir()
    pl.DataFrame({"user": [2**53 + 1]}).write_parquet(day / "a")
    pl.DataFrame({"user": pl.Series([None], dtype=float)}).write_parquet(day / "b")
    assert read_table(tmp_path)["user"].to_list() == [2**53 + 1, None]
    pl.DataFrame({"user": [0.5]}).write_parquet(day / "b")
    with pytest.raises(InputError, match="'fractions', 'whole numbers'"):
        read_table(tmp_path)
    (day / "batch").mkdir()
    with pytest.raises(InputError, match="'batch' is not a Parquet part"):
        read_table(tmp_path)


def test_lists_numbered_from_1_are_not_paired_with_a_matrix(tmp_path):
    scipy.io.mmwrite(tmp_path / "test.mtx", MATRIX)
    lists = pl.DataFrame({"user": [1, 2, 3], "item": 1, "score": 1})
    with pytest.raises(InputError, match="numbered from 0"):
        audit(lists, test=tmp_path / "test.mtx")


def test_a_table_of_users_may_be_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, b"user,sex\n1,f\n2,m\n3,x\n")
    os.close(writing)
    likes = pl.DataFrame({"user": [1, 2], "item": 1})
    data = read_interactions(likes, user_groups="sex", users=f"/dev/fd/{reading}")
    os.close(reading)
    assert data.user_groups.names == ("f", "m")
