"""A plain list skips the table reader, and nothing that a caller can see shows it."""

import warnings

import numpy as np
import polars as pl
import pytest
from live.odd_lists import ITEMS, TARGETS, USERS, as_table, figures, live_for, odd_list, outcome

from evenrank import Reranker
from evenrank.errors import DataWarning, TargetMissedWarning
from evenrank.models.base import fitted_state
from evenrank.models.live.estimator import LiveReranker

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


@pytest.fixture
def readings(monkeypatch):
    """The models for which the table reader has run, once for each time."""
    models, read = [], LiveReranker._read

    def counted(model, *arguments):
        models.append(model)
        return read(model, *arguments)

    monkeypatch.setattr(LiveReranker, "_read", counted)
    return models


def with_unread_columns(frame, rng):
    """At times with a column that has no role, but at which the reader looks."""
    name = rng.choice(["", "", "", "session_id", "store_id", "shown_at", "prediction", "ranking"])
    cells = np.sort(rng.integers(rng.choice([1, 2, 50]), size=len(frame)))
    return frame.with_columns(pl.Series(name, cells)) if name else frame


def differential(name, seed, turns, readings):
    """Returns the share of the lists that skipped the reader."""
    rng = np.random.default_rng(seed)
    sides = {"users": USERS[1:], "items": ITEMS[1:]} if seed % 3 else {}
    order = [{}, {}, {"score": "score"}, {"rank": "rank"}][seed % 4]
    order = order if "rank" in odd_list(seed, 0)[0] else {}
    left_out = [*USERS.columns[1:], *ITEMS.columns[1:]] if seed % 3 == 1 else []
    planned, read = (live_for(name, **order, **sides) for _ in "ab")
    for turn in range(turns):
        frame = as_table(odd_list(seed, turn, is_plain=turn < 2)).drop(left_out)
        frame = with_unread_columns(frame, rng) if turn > turns / 2 else frame
        source = frame.to_pandas() if seed % 2 else frame
        read._plans.clear()
        (found, notes), (expected, expected_notes) = (
            outcome(model.transform, source) for model in (planned, read)
        )
        assert notes == expected_notes, (turn, frame)
        assert type(found) is type(expected), (turn, frame, found, expected)
        assert found == expected if isinstance(found, str) else found.equals(expected), (
            turn,
            frame,
        )
    assert figures(planned) == figures(read)
    return 1 - readings.count(planned) / turns


@pytest.mark.parametrize("name", TARGETS)
def test_results_notes_warnings_and_refusals_do_not_depend_on_the_path(name, readings):
    first = 3 * list(TARGETS).index(name)
    shares = [differential(name, seed, 24, readings) for seed in range(first, first + 3)]
    assert max(shares) > 0.25


@pytest.mark.parametrize("kind", ["polars", "pandas"])
@pytest.mark.parametrize("name", TARGETS)
def test_ordinary_lists_skip_the_reader_and_the_copy_of_the_state(
    name, kind, readings, monkeypatch
):
    live = live_for(name, users=USERS, items=ITEMS)
    frames = [
        pl.DataFrame({"user": turn % 6, "item": range(30), "score": np.arange(30) // 2.0})
        for turn in range(9)
    ]
    frames = [frame.to_pandas() if kind == "pandas" else frame for frame in frames]
    for frame in frames[:3]:  # These bring each segment.
        live.transform(frame)
    readings.clear()
    monkeypatch.setattr(fitted_state(live), "all_or_nothing", None)
    with warnings.catch_warnings():
        warnings.resetwarnings()
        warnings.simplefilter("ignore")
        assert [len(live.transform(frame)) for frame in frames[3:]] == [3] * 6
    assert not readings


@pytest.mark.parametrize(
    ("team", "category"), [(["a", "b", "b"], TargetMissedWarning), (["a", "b", None], DataWarning)]
)
def test_a_plain_list_whose_warning_is_an_error_counts_for_nothing(team, category, readings):
    live = Reranker(k=1, min_impact=1).live(2, group="team")
    live.transform(pl.DataFrame({"team": ["a", "b", "b"], "score": [3, 2, 1]}))
    before = live.checks_
    with warnings.catch_warnings(action="error"), pytest.raises(category):
        live.transform(pl.DataFrame({"team": team, "score": [3, 2, 1]}))
    assert (live.checks_, len(readings)) == (before, 1)


def test_each_list_draws_anew_for_its_ties():
    live = Reranker(k=1, max_per_provider=1).live(provider="seller")
    rows = pl.DataFrame({"query": "shoes", "item": [1, 2, 3], "seller": list("xyz"), "score": 1.0})
    winners = pl.concat([live.transform(rows) for _ in range(150)])["item"].value_counts()
    assert len(winners) == 3 and winners["count"].min() > 30


@pytest.mark.parametrize("n_lists", [1, 2])
def test_a_change_of_some_items_reaches_later_lists(n_lists):
    live = Reranker(k=1, min_share={"z": 1}).live(1, group="team", items=ITEMS)
    rows = pl.DataFrame({"query": 0, "item": [0, 1, 99], "score": [3.0, 2.0, 1.0]})
    rows = pl.concat(rows.with_columns(query=query) for query in range(n_lists))
    for item in (99, 1):
        for _ in range(2):
            live.transform(rows)
        live.update(pl.DataFrame({"item": [item], "team": ["z"]}))
        assert [live.transform(rows)["item"][-1] for _ in range(4)][-1] == item
