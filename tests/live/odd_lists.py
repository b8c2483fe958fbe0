"""Seeded lists whose cells are odd in all the ways that tables and requests can be."""

import random
import warnings

import polars as pl

from evenrank import Reranker
from evenrank.data.frames import to_series
from evenrank.errors import InputError
from evenrank.models.base import fitted_state

N_ITEMS = 30
ITEMS = pl.DataFrame(
    {
        "item": range(N_ITEMS),
        "team": ["a", "b", "c"] * 10,
        "age": ["young", "old"] * 15,
        "genres": ["Drama|War", "Drama", "Jazz", "Jazz|War", "War"] * 6,
        "seller": [str(item % 7) for item in range(N_ITEMS)],
        "places": [15] * N_ITEMS,
    }
)
USERS = pl.DataFrame({"user": range(6), "sex": ["f", "m"] * 3, "region": ["N", "N", "S"] * 2})
_BAND = "CASE WHEN team = 'a' THEN 'first' WHEN team <> 'a' THEN 'later' END"
TARGETS = {
    "impact": ({"min_impact": 0.9}, {"group": "team"}),
    "crossed": ({"min_exposure": 0.8}, {"group": ["team", "age"], "by": "region"}),
    "equity": ({"equity": 0.1}, {"user_group": "sex", "category": "genres", "by": "region"}),
    "share": ({"min_share": {"b": 0.4}}, {"group": "team", "lower_is_better": True}),
    "market": ({"provider_floor": 0.7, "max_per_provider": 2}, {"provider": "seller"}),
    "capacity": ({"capacity": "places"}, {}),
    "derived": ({"min_impact": 0.9}, {"group": "band", "derive": {"band": _BAND}}),
    "recoded": ({"min_impact": 0.9}, {"group": "team", "derive": {"team": "upper(team)"}}),
    "where": ({"min_impact": 0.9}, {"group": "team", "where": "age = 'old'"}),
}
_ODD_CELLS = {
    "team": [None, "", " ", "A", " a", "b.", "NA", "Prefer not to say", 1, True, 1.0, "0.5", "é"],
    "age": [None, "Old", "unknown", 40, 40.0, False],
    "sex": [None, "F", "m", "declined"],
    "region": [None, "n", "S", 1.0],
    "genres": [None, "", "War|Drama", "drama", " Jazz | War", "Drama War", "Folk", 7, "|"],
    "seller": [None, "", 7, "7", 7.0, "007", True, 1, "é", "e\u0301", 0.5],
    "places": [None, 15.0, "15", 0, 3, -1, 1.5, "many"],
    "item": [7, "7", 7.0, "007", None, "", "é", "e\u0301", 2**70, "[7, 8]"],
    "score": [-float("inf"), float("inf"), 1e18, 10**18, -1e9, 2**70, "0.5", "0,5", "x", None, 0],
}


def odd_list(seed, turn, *, is_plain=False):
    """One list as dicts. Lists of one `seed` have the same keys."""
    rng, digits = random.Random(f"{seed} {turn}"), [0, 1, 9][seed // 3 % 3]
    has_query, has_item, has_rank = seed // 2 % 2, seed % 7 != 6, seed % 5 in (1, 3)
    user = USERS.row(rng.randrange(len(USERS)), named=True)
    rows = [ITEMS.row(item, named=True) | user for item in rng.sample(range(N_ITEMS), 9)]
    for row in rows:
        row["score"] = round(rng.gauss(0, 1) + (row["team"] == "a"), digits)
        row |= {"query": turn % 3} if has_query else {}
    if has_rank:
        noise = rng.choice([0, 0, 1, 9]) * (not is_plain)
        ranked = sorted(rows, key=lambda row: rng.gauss(-row["score"], noise))
        for rank, row in enumerate(ranked, 1):
            row["rank"] = rank
    for _ in range(0 if is_plain else rng.choice([0, 0, 1, 1, 2])):
        rng.choice(_SPOILERS)(rows, rng)
    return [{key: row[key] for key in row if key != "item" or has_item} for row in rows]


def _some_cells(rows, rng):
    column = rng.choice(list(_ODD_CELLS))
    for row in rng.sample(rows, rng.choice([1, 2])):
        row[column] = rng.choice(_ODD_CELLS[column])


def _a_column(rows, rng):
    column = rng.choice(["team", "age", "sex", "region", "seller", "places"])
    cell = rng.choice(_ODD_CELLS[column])
    for row in rows:
        row[column] = cell


def _repeats(rows, rng):
    for row in rows[: rng.choice([1, 2, 4, 8])]:
        if isinstance(row["score"], float):
            rows.append(row | {"score": row["score"] + rng.choice([-1, 0, 1])})


def _retyped(rows, rng):
    column, convert = rng.choice(
        [
            ("item", str),
            ("item", lambda cell: float(cell) if type(cell) is int else cell),
            ("item", lambda cell: f"e\u0301\xa0{cell}"),
            ("team", lambda cell: cell == "a"),
            ("places", str),
            ("genres", lambda cell: str(cell).split("|")),
            ("score", lambda cell: str(cell).replace(".", ",")),
            ("score", lambda _: 1_700_000_000 * 10**9 + rng.randrange(20)),
            ("score", lambda _: rng.randrange(4)),
        ]
    )
    for row in rows:
        row[column] = convert(row[column])


def _odd_ranks(rows, rng):
    for row in rng.sample(rows, rng.choice([1, 1, 2, 4])) if "rank" in rows[0] else ():
        row["rank"] = rng.choice([None, None, 1, 1, 2, 5, 5, 0, 2.5, "3", 10**18])


def _masks(rows, rng):
    for row in rng.sample(rows, rng.choice([1, 3, 8])):
        row["score"] = -float("inf")


def _ranked_repeat(rows, rng):
    row = rng.choice(rows)
    place = {"rank": rng.choice([0.5, 4.5, 20, None])} if "rank" in row else {}
    rows.append(row | place | rng.choice([{}, {"score": -9.0}]))


_SPOILERS = [_some_cells] * 4 + [_a_column, _repeats, _retyped, _retyped, _odd_ranks]
_SPOILERS += [_odd_ranks, _masks, _ranked_repeat]


def as_table(rows):
    """The rows as a frame. Whole scores beside others are floats, and other mixtures are text."""
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    for key in {"score", "rank"} & set(columns):
        if set(map(type, columns[key])) - {type(None)} == {int, float}:
            columns[key] = [cell if cell is None else float(cell) for cell in columns[key]]
    if list in map(type, genres := columns.get("genres", ())):
        columns["genres"] = [cell if type(cell) is list else [str(cell or "")] for cell in genres]
    return pl.DataFrame([to_series(cells, key) for key, cells in columns.items()])


def fitted_to(name, seed):
    """A re-ranker for one of the `TARGETS`, fitted to plain lists."""
    keywords, roles = TARGETS[name]
    lists = [as_table(odd_list(seed, turn, is_plain=True)) for turn in range(12)]
    table = pl.concat(rows.with_columns(query=query) for query, rows in enumerate(lists))
    if "rank" in table.columns and (seed % 2 or roles.get("lower_is_better")):
        table = table.drop("score" if seed % 2 else "rank")
    return Reranker(k=3, **keywords).fit(table, **roles)


def live_for(name, **options):
    """A live re-ranker for one of the `TARGETS`. It can have a `where` only from a fit."""
    keywords, roles = TARGETS[name]
    if "where" in roles:
        return fitted_to(name, 0).live(5, **options)
    return Reranker(k=3, **keywords).live(5, **roles, **options)


def outcome(call, *arguments, **keywords):
    """What a call returns or the words of its refusal, and then those of its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = call(*arguments, **keywords)
        except InputError as error:
            result = str(error)
    return result, [str(warning.message) for warning in caught]


def figures(state):
    """All that a live state's checks say, in an order that does not depend on its codes."""
    state = fitted_state(state) if hasattr(state, "checks_") else state
    return sorted(repr(check.record()) for check in state.checks)
