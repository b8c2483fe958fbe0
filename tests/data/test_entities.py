"""Attributes of users and items: every form that they can be given in reads the same."""

import warnings
from dataclasses import fields

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from evenrank.data.candidate_table import TableReader
from evenrank.data.candidates import Candidates
from evenrank.data.categories import encode_categories
from evenrank.data.entities import Entities
from evenrank.data.entity_reader import EntityReader, side_source
from evenrank.data.groups import encode_groups
from evenrank.data.interaction_table import read_interactions
from evenrank.data.marketplace import Marketplace, read_marketplace
from evenrank.data.roles import ORDER, Roles
from evenrank.errors import InputError

TEAMS = ["b", "a", "a", "b"]
LIKES = pl.DataFrame({"user": [3, 0, 1, 2, 0], "item": [0, 1, 2, 0, 2]})
MATRIX = sparse.csr_array((np.ones(5), LIKES.to_numpy().T))
# User 9 has no interactions, and is alone in a group.
USERS = pl.DataFrame({"user": ["9", "3", "2", "1", "0"], "team": ["c", *reversed(TEAMS)]})
ITEMS = pl.DataFrame({"item": [3, 2, 1, 0], "seller": ["z", "y", "x", "x"], "stock": [1, 2, 3, 4]})


def names_of(groups):
    return [groups.names[code] if code >= 0 else None for code in groups.codes]


@pytest.mark.parametrize("source", [LIKES, MATRIX], ids=["table", "matrix"])
@pytest.mark.parametrize(
    "given",
    [
        {"user_groups": "team", "users": USERS},
        {"user_groups": ["Team"], "users": USERS.to_pandas().rename(columns={"user": "id"})},
        {"user_groups": USERS},
        {"user_groups": dict(USERS.iter_rows())},
    ],
    ids=["column", "list of columns", "frame", "dict"],
)
def test_every_form_by_id_gives_the_same_groups(source, given):
    groups = read_interactions(source, **given).user_groups
    assert (names_of(groups), groups.absent) == (TEAMS, ("c",))


def test_an_array_follows_a_table_by_row_and_a_matrix_by_user():
    by_row = [TEAMS[user] for user in LIKES["user"]]
    for source, given in [(LIKES, by_row), (MATRIX, TEAMS), (MATRIX, pd.Series(TEAMS))]:
        assert names_of(read_interactions(source, user_groups=given).user_groups) == TEAMS
    with pytest.raises(InputError, match="array of 5 values, one for each row of the interactions"):
        read_interactions(LIKES, user_groups=np.array(TEAMS))


def test_an_unnamed_series_is_called_by_its_role():
    reader = EntityReader("user", pl.Series([7, 8]))
    assert reader.groups(pd.Series({7: "a", 8: "b"})).attribute == "group"


@pytest.mark.parametrize(
    ("provider", "capacity"),
    [
        ("seller", "stock"),
        (ITEMS["item", "seller"], dict(ITEMS["item", "stock"].iter_rows())),
        (ITEMS.to_pandas().set_index("item")["seller"], ITEMS["item", "stock"].to_pandas()),
    ],
)
def test_a_market_counts_the_items_that_nobody_has_met(provider, capacity):
    data = read_interactions(LIKES)
    market = read_marketplace(
        data.users,
        Marketplace.of(data),
        items=ITEMS if isinstance(provider, str) else None,
        provider=provider,
        capacity=capacity,
        offers_new=True,
    )
    catalogue = market.catalogue
    assert market.items.to_list() == [0, 1, 2, 3]
    assert catalogue.provider_ids.gather(market.providers).to_list() == ["x", "x", "y", "z"]
    assert (catalogue.provider_sizes.tolist(), catalogue.capacities.tolist()) == (
        [2, 1, 1],
        [4, 3, 2, 1],
    )


def test_the_rows_of_one_entity_must_agree_and_empty_cells_defer():
    def values(cells, **how):
        entities = Entities.from_rows("item", pl.Series([1, 1, 1, 2]), [pl.Series("owner", cells)])
        return entities.values(entities.positions(pl.Series(["2", "5", "1"])), **how)[0].to_list()

    assert values(["a", None, "", "b"], exact=True) == ["b", None, "a"]
    assert values(["a", "A", None, None]) == [None, None, "A"]
    with pytest.raises(InputError, match="item 1 has more than one 'owner': 'a', 'A'"):
        values(["a", "A", None, None], exact=True)
    with pytest.raises(InputError, match="item 1 has more than one 'owner': 'a', 'c'"):
        values(["a", "c", None, None])


def test_an_item_has_the_categories_of_all_its_rows():
    rows = pl.DataFrame({"item": [2, 1, 2, 9], "genre": ["War", "Drama", "Drama|Noir", "Epic"]})
    found = EntityReader("item", pl.Series([1, 2, 3])).categories(rows)
    by_item = [set(np.array(found.names)[row]) for row in found.membership[found.codes]]
    assert by_item == [{"Drama"}, {"War", "Drama", "Noir"}, set()]


def test_a_side_table_that_was_given_comes_before_the_data_sets(tmp_path):
    main = tmp_path / "shop.inter"
    (tmp_path / "shop.user").touch()
    assert side_source(USERS, main, "user") is USERS
    assert side_source(None, main, "user") == tmp_path / "shop.user"
    assert side_source(None, main, "item") is None
    assert side_source(None, LIKES, "user") is None


def test_one_capacity_for_all_gets_a_catalogue_of_the_candidates():
    with warnings.catch_warnings(action="error"):
        table = TableReader(Roles()).read(LIKES.with_columns(score=1.0), ORDER)
    assert table.grouped(table.roles).catalogue is None
    catalogue = table.grouped(table.roles, needs_catalogue=True).catalogue
    assert catalogue.limits(2).tolist() == [2, 2, 2]


def test_taking_rows_and_lists_forgets_no_field():
    """Six rows in three lists become two rows in one list, so no array may keep its length."""
    by_list = {"user_groups", "users", "receivers", "searches", "cut_at", "eligible", "label_reach"}
    values = {}
    for field in fields(Candidates):
        size = 3 if field.name in by_list else 6
        for kind, value in [
            (np.ndarray, np.arange(size)),
            (type(encode_groups(["a", "b"])), encode_groups(list("abcdef")[:size])),
            (type(encode_categories(["a"])), encode_categories(list("abcdef")[:size])),
        ]:
            if field.type == kind | None:
                values[field.name] = value
    lists = Candidates(queries=np.array([0, 0, 1, 1, 2, 2]), n_queries=3, **values)
    taken = lists.take_lists(np.array([False, True, False]))
    assert by_list < values.keys()
    for name in values:
        value = getattr(taken, name)
        assert getattr(value, "codes", value).tolist() == ([1] if name in by_list else [2, 3]), name
