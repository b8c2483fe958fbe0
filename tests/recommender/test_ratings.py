"""Labels as ratings, dislikes, and ratings that were given again."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from evenrank import BalancedSLIM, audit, load
from evenrank.data.interaction_table import read_interactions
from evenrank.models.slim.splits import time_split

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")


def votes(dislike=-1):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((40, 25)) < 0.4)
    ratings = np.where(rng.random(len(users)) < 0.6, 1, dislike)
    return pl.DataFrame({"user": users, "item": items, "rating": ratings})


def model(**params):
    return BalancedSLIM(l1=0.1, l2=1, **params)


def test_a_label_acts_as_the_rating_and_the_output_says_so(cli, tmp_path):
    votes(0).rename({"rating": "label"}).write_csv(tmp_path / "swipes.csv")
    run = cli("train", "recommender", tmp_path / "swipes.csv", "-o", tmp_path / "model")
    assert "took column 'label' for the rating" in run.err
    assert (load(tmp_path / "model").weights_ != BalancedSLIM().fit(votes(0)).weights_).nnz == 0


def test_a_label_that_is_something_else_is_no_rating():
    table = votes(0)
    assert read_interactions(table.with_columns(label=0)).ratings.any()
    labelled = table.rename({"rating": "label"})
    by_item = labelled.with_columns(label=pl.col("item") % 2)
    assert read_interactions(by_item, item_groups="label").ratings is None
    assert read_interactions(labelled.with_columns(label=pl.lit("Decca"))).ratings is None


def test_a_test_label_is_not_held_against_a_minimum_of_stars():
    train = pl.DataFrame({"user": 1, "item": [1, 2], "rating": [5, 2]})
    test = pl.DataFrame({"user": 1, "item": [3, 4], "label": [1, 0]})
    assert read_interactions(train, test=test).liked(4).tolist() == [True, False, True]
    graded = read_interactions(train.rename({"rating": "relevance"}), test=test)
    assert graded.liked(4).tolist() == [True, False, False]


@pytest.mark.parametrize("neighbors", ["users", "items"])
@pytest.mark.parametrize("use_ratings", [False, True])
def test_a_negative_rating_is_seen_but_not_liked(neighbors, use_ratings, tmp_path):
    table = votes()
    users, items, ratings = table.to_numpy().T
    matrix = sparse.coo_matrix((ratings, (users, items)))
    expected, *others = (
        model(neighbors=neighbors, use_ratings=use_ratings).fit(source)
        for source in (votes(0), table, matrix)
    )
    others[0].save(tmp_path / "model")
    for fitted in (*others, load(tmp_path / "model")):
        assert fitted.recommend().equals(expected.recommend())
        assert fitted.top_items(history={1: 1, 2: -1}) == expected.top_items(history={1: 1, 2: 0})
        assert fitted.recommend(history=table).equals(expected.recommend(history=votes(0)))
        labelled = table.rename({"rating": "label"})
        assert fitted.recommend(history=labelled).equals(expected.recommend(history=table))
    assert not np.signbit(read_interactions(table).history(use_ratings, 0).data).any()


def test_a_minimum_of_zero_does_not_make_a_dislike_a_like():
    fitted = model(min_rating=0).fit(votes())
    assert not any(fitted.top_items(history={1: -1}).scores)


def test_an_audited_history_may_hold_dislikes():
    past = votes().with_columns(team=pl.col("user") % 2, kind=pl.lit("any"))
    past = past.with_columns(pl.col("rating") - 1)
    lists = past.rename({"rating": "score"})
    result = audit(lists, user_group="team", category="kind", history=past, resamples=50)
    found = result.find("mean_rating", "0", category="any")
    assert found.value == pytest.approx(past.filter(team=0)["rating"].mean())
    assert -2 < found.low < found.value < found.high < 0


@pytest.mark.parametrize("split", ["time", "user-time"])
def test_no_later_rating_leaks_into_training(cli, tmp_path, split):
    first = votes(1).with_row_index("timestamp").with_columns(pl.col("timestamp") * 7 % 50)
    first = first.with_columns(
        rating=1 + 4 * ((pl.col("item") % 2 == 1) | (pl.col("timestamp") > 9))
    )
    again = first.filter(rating=1).with_columns(rating=pl.col("rating") + 4, timestamp=999)
    results = []
    for table in (first, pl.concat([again, first], how="vertical_relaxed")):
        table.write_csv(path := tmp_path / "ratings.csv")
        run = cli("evaluate", "recommender", path, "--split", split, "--min-rating", 4, "--json")
        results.append(json.loads(run.out)["systems"])
    assert results[0] == results[1]


def test_training_has_the_highest_rating_from_before_the_split():
    rows = [(1, 1, 1), (1, 4, 2), (1, 5, 9), (2, 3, 3), (3, 1, 7), (3, 5, 8)]
    table = pl.DataFrame(rows, ["item", "rating", "timestamp"], orient="row")
    data = read_interactions(table.with_columns(user=1), timed=True)
    split = time_split(data, 0.4, per_user=False)
    assert split.folds[0].tolist() == [False, False, True]
    assert data.rated_until(split.rated_until).ratings.tolist() == [4, 3, 5]
