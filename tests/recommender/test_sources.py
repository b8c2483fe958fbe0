"""Matrices in files, files with no header, and sources that bring their users and items."""

import numpy as np
import polars as pl
import pytest
from scipy import io, sparse

from evenrank import BalancedSLIM, Reranker, audit
from evenrank.data.interaction_table import read_interactions
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
MATRIX = sparse.csr_matrix(np.pad(np.random.default_rng(0).random((19, 11)) < 0.4, (0, 1)) * 1.0)
PEOPLE = pl.DataFrame({"user": np.arange(20), "team": ["a", "b"] * 10}).reverse()
ROWS = np.arange(120)
LISTS = pl.DataFrame({"user": ROWS // 6, "item": ROWS % 6, "score": ROWS * 7 % 11})


@pytest.fixture(params=["npz", "mtx"])
def matrix_file(request, tmp_path):
    path = tmp_path / f"plays.{request.param}"
    (sparse.save_npz if request.param == "npz" else io.mmwrite)(path, MATRIX)
    return path


def test_a_matrix_file_is_read_as_the_matrix(matrix_file):
    expected = BalancedSLIM(l1=0.1).fit(MATRIX, user_group=["a", "b"] * 10)
    for source in (matrix_file, MATRIX):
        fitted = BalancedSLIM(l1=0.1).fit(source, users=PEOPLE, user_group="team")
        assert (len(fitted.users_), len(fitted.items_)) == (20, 12)
        assert (fitted.weights_ != expected.weights_).nnz == 0


def test_a_matrix_file_goes_with_a_test_table_and_remembers_absent_groups(matrix_file):
    people = pl.concat([PEOPLE, pl.DataFrame({"user": [50], "team": ["c"]})])
    for test in (None, pl.DataFrame({"user": ["3"], "item": ["11"]})):
        data = read_interactions(matrix_file, test=test, users=people, user_groups="team")
        assert len(data) == MATRIX.nnz + (test is not None)
        assert data.user_groups.absent == ("c",)


def test_what_a_matrix_cannot_give_is_named(matrix_file):
    from_one = PEOPLE.with_columns(pl.col("user") + 1)
    for arguments, message in [
        ({"user_groups": ["team"]}, "give a table of users"),
        ({"user_groups": "team", "users": from_one}, "number it from 0"),
        ({"timed": True}, "no times"),
    ]:
        with pytest.raises(InputError, match=message):
            read_interactions(matrix_file, **arguments)


def test_columns_name_a_file_with_no_header(tmp_path):
    LISTS.write_csv(path := tmp_path / "lists.txt", include_header=False)
    PEOPLE.write_csv(people := tmp_path / "people.csv")
    names = LISTS.columns
    bare, named = (
        audit(
            source,
            test=source,
            baseline=source,
            users=people,
            user_group="team",
            columns=names,
            k=2,
        )
        for source in (path, LISTS)
    )
    assert bare.findings == named.findings
    assert len(BalancedSLIM().fit(path, columns="user,item,rating").users_) == 20
    sellers = {"items": pl.DataFrame({"item": range(6), "size": list("sslsll")})}
    reranker = Reranker(k=2, min_impact=0.8).fit(path, group="size", columns=names, **sellers)
    assert reranker.transform(path, columns=names, **sellers).height == 40
    assert reranker.fit_transform(path, group="size", columns=names, **sellers).height == 40


def test_a_source_brings_its_own_users(tmp_path):
    header = {"user": "user_id:token", "item": "item_id:token", "score": "score:float"}
    header["team"] = "team:token"
    LISTS.rename(header, strict=False).write_csv(path := tmp_path / "shop.inter", separator="\t")
    PEOPLE.rename(header, strict=False).write_csv(tmp_path / "shop.user", separator="\t")
    assert read_interactions(path, user_groups="team").user_groups.names == ("a", "b")
    assert audit(path, user_group="team", resamples=50).find("coverage", "a").value == 1
