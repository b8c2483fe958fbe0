"""`where` and `derive` on a recommender's log, side tables and histories."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import evenrank
from evenrank import BalancedSLIM, Target, evaluate
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
RNG = np.random.default_rng(0)
LOG = pl.DataFrame(
    {
        "user": RNG.integers(0, 40, 600),
        "item": RNG.integers(0, 30, 600),
        "rating": RNG.integers(1, 6, 600),
        "event": RNG.choice(["buy", "buy", "view"], 600),
    }
).unique(["user", "item"], keep="first", maintain_order=True)
USERS = pl.DataFrame({"user": range(40), "age": [str(8 + user) for user in range(40)]})
ITEMS = pl.DataFrame({"item": range(32), "sku": [f"{'abc'[at % 3]}-{at}" for at in range(32)]})
DERIVED = {"rating": "6 - rating", "band": "IF(age >= 30, 'old', 'young')"}
BOUGHT = "event = 'buy'"
BANDS = USERS.with_columns(band=np.where(np.arange(40) >= 22, "old", "young"))


def cleaned(log):
    return log.filter(event="buy").with_columns(rating=6 - pl.col("rating")).drop("event")


def model():
    return BalancedSLIM(l1=0.1, l2=1, use_ratings=True)


def fitted():
    return model().fit(LOG, users=USERS, user_group="band", where=BOUGHT, derive=DERIVED)


def test_a_saved_model_reads_histories_as_it_read_its_log(tmp_path):
    fitted().save(tmp_path / "model")
    loaded = evenrank.load(tmp_path / "model")
    expected = model().fit(cleaned(LOG), users=BANDS, user_group="band")
    assert loaded.recommend().equals(expected.recommend())
    history = LOG.filter(pl.col("user") < 3)
    assert loaded.recommend(history=history).equals(expected.recommend(history=cleaned(history)))
    assert loaded.top_items(history={1: 5, 2: 1}) == expected.top_items(history={1: 1, 2: 5})
    assert loaded.recommend(history=history.filter(event="view"))["user"].n_unique() == 3


def test_a_later_target_derives_from_side_tables_and_refuses_what_needs_training():
    columns = {"provider": "seller"}
    target = Target(k=2, max_per_provider=1, derive={"seller": "LEFT(sku, 1)"}, columns=columns)
    lists = fitted().meet(target=target, items=ITEMS).recommend()
    assert not lists.select("user", pl.col("item") % 3).is_duplicated().any()
    assert fitted().meet(target=target.replace(where=BOUGHT), items=ITEMS).satisfied_
    for change in [{"where": "event = 'view'"}, {"derive": {"rating": "rating * 2"}}]:
        with pytest.raises(InputError, match="fit it with that"):
            fitted().meet(target=target.replace(**change), items=ITEMS)


def test_an_evaluation_filters_its_test_table_too():
    train, test = LOG[100:], LOG[:100]
    common = {"user_group": "band", "k": 3}
    result = evaluate(
        model(), train, test=test, users=USERS, where=BOUGHT, derive=DERIVED, **common
    ).to_dict()
    expected = evaluate(model(), cleaned(train), test=cleaned(test), users=BANDS, **common)
    assert result["systems"] == expected.to_dict()["systems"]
    left_out = result["expressions"]["left_out"]
    assert sum(group["dropped"] for group in left_out["groups"]) == (train["event"] == "view").sum()


def test_the_command_takes_both_from_a_target_file(cli, tmp_path):
    LOG.write_csv(tmp_path / "log.csv")
    ITEMS.write_csv(tmp_path / "items.csv")
    derive, columns = {"seller": "LEFT(sku, 1)"}, {"provider": "seller"}
    target = Target(k=2, max_per_provider=1, where=BOUGHT, derive=derive, columns=columns)
    target.save(tmp_path / "t.toml")
    code, out, _ = cli(
        *("train", "recommender", tmp_path / "log.csv", "--items", tmp_path / "items.csv"),
        *("--target", tmp_path / "t.toml", "-o", tmp_path / "model", "--json"),
    )
    assert (code, json.loads(out)["interactions"]) == (0, cleaned(LOG).height)
    assert json.loads(out)["expressions"]["derive"] == derive


@pytest.mark.parametrize("keywords", [{"where": "rating > 1"}, {"derive": {"rating": "rating"}}])
def test_a_matrix_refuses_them(keywords):
    with pytest.raises(InputError, match="a matrix has no columns"):
        model().fit(sparse.csr_matrix(np.eye(3)), **keywords)


def test_groups_by_row_are_refused_once_rows_are_left_out():
    with pytest.raises(InputError, match="not as a value for each row"):
        model().fit(LOG, user_group=LOG["user"] % 2, where=BOUGHT)
