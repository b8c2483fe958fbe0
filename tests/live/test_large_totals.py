"""The verdict on large totals is quick to get, and is still that of all the checks."""

import json
import warnings
from collections import Counter

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker
from evenrank.data.catalogue import other_reading
from evenrank.errors import TargetMissedWarning
from evenrank.models.base import fitted_state
from evenrank.models.live.id_names import IdNames
from evenrank.models.live.judging.checks import judge_totals
from evenrank.server import schemas
from evenrank.server.figures import public_check
from evenrank.server.turns import checks_as_json


@pytest.fixture(scope="module")
def cities():
    """Equity in 9 categories and 20 segments, of which the last has only one user group."""
    rng = np.random.default_rng(0)
    live = Reranker(k=3, equity=0.1).live(user_group="sex", category="genre", by="city", settle=50)
    for turn in range(1500):
        city = turn % 20
        user = "f" if city == 19 else rng.choice(["f", "m"])
        genres = rng.integers(9, size=12).tolist()
        fitted_state(live).answer(rng.random(12), user_group=user, category=genres, segment=city)
    return live


def test_the_counted_verdicts_are_those_of_the_checks(cities):
    judged = judge_totals(fitted_state(cities).snapshot(copies_items=False))
    one_by_one = Counter((check["metric"], check["verdict"]) for check in cities.checks_)
    assert judged.count_verdicts() == one_by_one
    assert len(one_by_one) == 3 and one_by_one.total() == 9 * 21


def test_checks_written_in_turns_are_the_json_of_their_schema(cities):
    checks = list(map(public_check, fitted_state(cities).checks))
    answer = schemas.Checks(
        source="running", about='}"', requests=1, satisfied=False, checks=checks
    )
    assert json.loads(checks_as_json(answer)) == answer.model_dump(mode="json")


def test_a_snapshot_to_judge_copies_no_array_of_the_items():
    items = pl.DataFrame({"item": range(50), "stock": [4] * 50})
    live = Reranker(k=1, capacity="stock").live(items=items)
    state = fitted_state(live)
    state.answer([2, 1], item=[7, 8])
    glimpse = state.snapshot(copies_items=False)
    assert glimpse.catalogue.capacities.ledger is state.catalogue.capacities.ledger
    state.encode("item", list(range(500)))
    used = judge_totals(glimpse).checks[0]
    assert (used.value, used.group, used.n, used.outside) == (0.25, "7", 50, 0)


def test_lookalikes_found_as_ids_come_and_go_are_those_of_all_ids_at_once():
    rng = np.random.default_rng(1)
    spellings = ["7", "007", "7.0", " 7", "0", "00", "Acme", "acme ", "N/A", "b", "B", "70", "c.0"]
    for _ in range(15):
        ids = IdNames("providers", 99)
        for _ in range(4):
            earlier = ids.known()
            ids.codes(rng.choice(spellings, 4).tolist())
            ids.known().lookalikes()
            ids.truncate(max(len(ids) - rng.integers(2), len(earlier)))
            for known in (ids.known(), earlier):
                codes, kinds, placeholders = known.lookalikes()
                meant = np.arange(len(known))
                meant[codes] = [codes[kinds == kind].min() for kind in kinds]
                meant[placeholders] = -1
                expected = other_reading(pl.Series(known[:], dtype=pl.String))
                assert list(meant) == list(range(len(known)) if expected is None else expected)


def test_very_many_providers_are_judged_for_the_warning_every_few_lists():
    items = pl.DataFrame({"item": range(10_000), "seller": range(10_000)})
    live = Reranker(k=1, provider_floor=0.5).live(provider="seller", items=items, settle=1)
    rows = pl.DataFrame({"item": [0, 1], "score": [1.0, 0.0]})
    with pytest.warns(TargetMissedWarning, match="after 1 lists"):
        live.transform(rows)
    live._has_warned = False
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(6):
            live.transform(rows)
            assert not live.satisfied_
    assert [str(each.message)[:13] for each in caught] == ["after 6 lists"]
