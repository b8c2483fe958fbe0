import numpy as np
import pandas as pd
import polars as pl
import pytest

from evenrank.data.categories import encode_categories
from evenrank.data.entities import attach_columns
from evenrank.data.entity_reader import EntityReader
from evenrank.data.groups import encode_groups
from evenrank.data.ids import encode_ids, lookup_ids
from evenrank.data.roles import Roles
from evenrank.data.small_groups import drop_set_aside
from evenrank.errors import DataWarning, InputError


def test_ids_are_distinct_as_written_and_ordered_like_numbers():
    codes, ids = encode_ids(pl.Series(["10", "007", "7", "10", "9007199254740993"]))
    assert ids.to_list() == ["7", "10", "007", "9007199254740993"]
    assert codes.tolist() == [1, 2, 0, 1, 3]
    assert lookup_ids(ids, pl.Series([7, 2**53 + 1, 2**53, None])).tolist() == [0, 3, -1, -1]
    assert lookup_ids(ids, pl.Series([10.0, np.nan])).tolist() == [1, -1]


def test_a_missing_id_is_refused():
    with pytest.raises(InputError, match="'user' has no id in row 2"):
        encode_ids(pl.Series("user", [1.0, np.nan]))


@pytest.mark.parametrize(
    "values",
    [
        ["1", "", "2"],
        [1, None, 2],
        np.array([1, np.nan, 2]),
        np.array(["1", " ", "2"]),
        pd.Series([1, pd.NA, 2], dtype="Int64"),
        pd.Series(["1", None, "2"], dtype="category"),
        pd.Series(["1", np.nan, 2], dtype=object),
        pl.Series(["1", None, "2"], dtype=pl.Categorical),
    ],
)
def test_an_empty_cell_is_unknown_in_any_container(values):
    groups = encode_groups(values)
    assert (groups.codes.tolist(), groups.names) == ([0, -1, 1], ("1", "2"))


def test_spellings_are_one_group_with_a_note():
    with pytest.warns(DataWarning, match="count as one"):
        groups = encode_groups(["F", "f", "F ", "F", "NA"])
    assert (groups.names, groups.sizes.tolist()) == (("F", "NA"), [4, 1])


def test_crossed_groups():
    groups = encode_groups(pd.DataFrame({"a": ["x", "y", "y", None], "b": [1, 2, 1, 1]}))
    assert groups.names == ("x & 1", "y & 1", "y & 2")
    assert groups.codes.tolist() == [0, 2, 1, -1]


def test_bands_from_pandas_cut_are_groups():
    assert encode_groups(pd.cut(pd.Series([1, 9]), [0, 5, 10])).names == ("(0, 5]", "(5, 10]")


@pytest.mark.parametrize(
    ("values", "message"), [(["F", "F"], "only the group 'F'"), (range(3000), "3,000 groups")]
)
def test_too_few_or_too_many_groups(values, message):
    with pytest.raises(InputError, match=message):
        encode_groups(values)


@pytest.mark.parametrize(
    "source",
    [
        {2: "M", 1: "F", 9: "X"},
        pd.Series(["M", "F"], index=["2", "1"]),
        pd.DataFrame({"UserID": [2, 1, 1], "gender": ["M", "F", None]}),
        pd.DataFrame({"user": [2, 1], "gender": ["M", "F"]}).set_index("user"),
    ],
)
def test_groups_by_id_leave_the_unlisted_unknown(source):
    with pytest.warns(DataWarning, match="1 of 3 users have no group"):
        groups = EntityReader("user", pl.Series([1, 2, 3])).groups(source)
    assert (groups.codes.tolist(), groups.names) == ([0, 1, -1], ("F", "M"))


def test_a_user_with_two_groups_is_named():
    users = pl.DataFrame({"user": ["a", "b", "b"], "gender": ["F", "M", "F"]})
    with pytest.raises(InputError, match="user 'b'"):
        EntityReader("user", users["user"]).groups(users)
    with pytest.raises(InputError, match="user 'b'"):
        attach_columns(users.select("user"), ["gender"], Roles(), users=users)


def test_side_columns_follow_the_rows():
    frame = pl.DataFrame({"user": ["b", "c", "a"], "item": [1, 1, 2]})
    users = pl.DataFrame({"User ID": ["a", "b"], "Gender": ["F", "M"]})
    items = pl.DataFrame({"id": ["2", "1"], "band": ["low", "high"]})
    joined = attach_columns(frame, ["gender", "band"], Roles(), users=users, items=items)
    assert joined["Gender"].to_list() == ["M", None, "F"]
    assert joined["band"].to_list() == ["high", "high", "low"]
    with pytest.raises(InputError, match="no column 'age'"):
        attach_columns(frame, ["age"], Roles(), users=users)


@pytest.mark.parametrize(
    "values", [["War | Drama", None, "War"], [["War", "Drama"], [], ["War"]]], ids=["text", "lists"]
)
def test_categories(values):
    categories = encode_categories(values)
    assert categories.names == ("Drama", "War")
    assert categories.membership[categories.codes].tolist() == [[1, 1], [0, 0], [0, 1]]


def test_a_group_with_a_stray_full_stop_is_merged():
    with pytest.warns(DataWarning, match=r"count as one: 'woman', 'woman\.'"):
        assert len(encode_groups(["woman", "woman.", "man"]).names) == 2


def test_small_groups_are_set_aside_unless_kept_or_without_rows():
    values = ["a"] + ["b"] * 2 + ["c"] * 96 + ["d"] + [None] * 50
    groups = encode_groups(values).including(["lost"])
    rest, aside = drop_set_aside(groups, 0.02, kept=["D"])
    assert (rest.names, aside) == (("b", "c", "d", "lost"), ("a",))
    assert rest.codes.tolist() == [-1] + [0] * 2 + [1] * 96 + [2] + [-1] * 50
    assert drop_set_aside(groups, None) == (groups, ())
