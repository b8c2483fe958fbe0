"""A request gets what the same rows get as a table: the same order and totals, or a refusal."""

import json

import numpy as np
import polars as pl
import pytest
from live.odd_lists import (
    ITEMS,
    TARGETS,
    USERS,
    as_table,
    figures,
    fitted_to,
    live_for,
    odd_list,
    outcome,
)
from server.clients import client_of, live_service, order_of, service_of

from evenrank import Reranker, load
from evenrank.models.live.lists import one_list

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def requested(client, rows):
    """The order, or None for a refusal. Strict JSON writers refuse an infinity."""
    body, headers = json.dumps({"candidates": rows}), {"Content-Type": "application/json"}
    answer = client.post("/rerank", content=body, headers=headers)
    assert answer.status_code in (200, 422), answer.text
    return answer.json().get("order")


def tabled(model, rows):
    chosen, _ = outcome(model.transform, as_table(rows).with_row_index("row"))
    return None if isinstance(chosen, str) else chosen["row"].to_list()


def assert_alike(model, client, lists):
    answered = 0
    for rows in lists:
        expected = tabled(model, rows)
        assert requested(client, rows) == expected, rows
        answered += expected is not None
    return answered


def odd_lists(seed, count):
    """With no key that a request would leave unread, as a table would read its `user`."""
    lists = (odd_list(seed, turn) for turn in range(count))
    return [[{key: row[key] for key in row if key != "user"} for row in rows] for rows in lists]


# The lists of 6 have no item ids, and those of 3, 6 and 8 have ranks.
SEEDS = dict(zip(TARGETS, [3, 6, 2, 0, 8, 4, 1, 5, 11], strict=True))


@pytest.mark.parametrize("name", TARGETS)
def test_with_fitted_offsets(name, seed=None, count=20):
    seed = SEEDS[name] if seed is None else seed
    model = fitted_to(name, seed)
    assert assert_alike(model, client_of(model), odd_lists(seed, count)) > count / 3


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("name", TARGETS)
def test_live(name, is_fitted, tmp_path, seed=None, count=20):
    seed = SEEDS[name] if seed is None else seed
    model = fitted_to(name, seed) if is_fitted else live_for(name)
    live = model.live(5) if is_fitted else model
    with live_service(model, tmp_path, settle=5, no_state=True) as (service, client):
        assert assert_alike(live, client, odd_lists(seed, count)) > count / 3
        assert figures(service._live.ledger.state) == figures(live)


def with_ranks(rows, ranks):
    best_first = sorted(rows, key=lambda row: -row["score"])
    return [row | {"rank": rank} for row, rank in zip(best_first, ranks, strict=True)]


COMMON = {
    "tied ranks": lambda rows: with_ranks(rows, [1, 1, 3, 4, 4, 6, 7, 8, 9]),
    "null ranks": lambda rows: with_ranks(rows, [1, 2, 3, 4, 5, 6, None, None, None]),
    "a ranked repeat": lambda rows: with_ranks([*rows, rows[0] | {"score": -9.0}], range(1, 11)),
    "masks": lambda rows: [*rows[:6], *(row | {"score": -np.inf} for row in rows[6:])],
    "blank groups": lambda rows: [*rows[:7], rows[7] | {"team": None}, rows[8] | {"team": ""}],
    "flags": lambda rows: [row | {"team": row["team"] == "a"} for row in rows],
    "decomposed ids": lambda rows: [row | {"item": f"e\u0301{row['item']}"} for row in rows],
}


@pytest.mark.parametrize("kind", COMMON)
def test_common_lists_skip_the_table_reader(kind, tmp_path, monkeypatch):
    lists = [COMMON[kind](odd_list(0, turn, is_plain=True)) for turn in range(8)]
    live = live_for("impact")
    with live_service(live, tmp_path, settle=5, no_state=True) as (service, client):
        assert_alike(live, client, lists[:2])  # These bring the groups.
        monkeypatch.setattr(one_list, "read_stream", None)
        assert assert_alike(live, client, lists[2:]) == 6
        assert figures(service._live.ledger.state) == figures(live)


@pytest.mark.parametrize("name", [name for name in TARGETS if name != "where"])
def test_live_with_side_tables_that_fill_in_blanks(name, tmp_path):
    keywords, roles = TARGETS[name]
    target, rng = Reranker(k=3, **keywords).live(**roles).target_, np.random.default_rng(0)
    files = {kind: tmp_path / f"{kind}.csv" for kind in ("users", "items")}
    USERS[1:].write_csv(files["users"])
    ITEMS.write_csv(files["items"])
    target.save(tmp_path / "target.toml")
    lists = []
    for turn in range(18):
        blank = [{}, {"team": None, "genres": "", "sex": "Declined", "region": None}][turn % 3 // 2]
        items = rng.choice(len(ITEMS), 9).tolist()
        scores = {item: int(rng.integers(4)) for item in items}
        lists.append([{"user": turn % 5, "item": at, "score": scores[at]} | blank for at in items])
    live = Reranker(target=target).live(5, **files)
    options = {"live": True, "settle": 5, "target": tmp_path / "target.toml"} | files
    with service_of(None, no_state=True, **options) as (service, client):
        assert assert_alike(live, client, lists) == len(lists)
        assert figures(service._live.ledger.state) == figures(live)


@pytest.mark.parametrize("pinned", [1e18, 10**18, 10**30])
def test_a_pinned_score_leaves_the_rest_in_order(pinned, tmp_path):
    rest = [0.25, 0.75, 0.5] if isinstance(pinned, float) else [1, 3, 2]
    rows = [{"score": score, "seller": at} for at, score in enumerate([*rest, pinned])]
    live = Reranker(k=4, max_per_provider=1).live(provider="seller")
    with live_service(live, tmp_path) as (_, client):
        assert [order_of(client, rows) for _ in range(3)] == [[3, 1, 2, 0]] * 3


@pytest.mark.parametrize("is_fitted", [False, True])
def test_categories_that_spaces_separated_are_split_so_in_every_later_list(is_fitted, tmp_path):
    lists = [as_table(odd_list(0, turn, is_plain=True)) for turn in range(12)]
    piped = pl.concat(rows.with_columns(query=query) for query, rows in enumerate(lists))
    spaced = piped.with_columns(pl.col("genres").str.replace_all("|", " ", literal=True))
    models = []
    for table in (piped, spaced.rename({"genres": "genres:token_seq"})):
        model, roles = Reranker(k=3, equity=0.1), {"user_group": "sex", "category": "genres"}
        if is_fitted:
            model.fit(table, **roles)
        else:
            (model := model.live(5, **roles)).transform(table)
        model.save(tmp_path / "saved")
        models.append(load(tmp_path / "saved"))
    requests = [rows.to_dicts() for rows in spaced.partition_by("query")]
    if is_fitted:
        expected = [tabled(models[0], rows.to_dicts()) for rows in piped.partition_by("query")]
        assert [tabled(models[1], rows) for rows in requests] == expected
        assert_alike(models[1], client_of(models[1]), requests)
    with live_service(models[1], tmp_path, settle=5, no_state=True) as (service, client):
        reference, live = (model.live(5) if is_fitted else model for model in models)
        reference.transform(piped)
        assert_alike(live, client, requests)
        assert figures(service._live.ledger.state) == figures(live) == figures(reference)
