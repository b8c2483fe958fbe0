"""A derived id meets the ids of side tables and requests, however those are written."""

import numpy as np
import polars as pl
import pytest
from server.clients import client_of

import evenrank
from evenrank import BalancedSLIM, Reranker, Target, audit
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
RNG, ITEM = np.random.default_rng(0), pl.col("item")
CATALOGUE = pl.DataFrame({"item": range(1, 121), "size": RNG.choice(["big", "small"], 120)})
JOINED = pl.DataFrame({"query": np.arange(600) // 10, "item": np.arange(600) % 120 + 1}).join(
    CATALOGUE, on="item", maintain_order="left"
)
JOINED = JOINED.with_columns(score=RNG.normal(size=600) + (JOINED["size"] == "big").to_numpy())
LISTS = JOINED.drop("size")


def prefixed(prefix):
    return pl.format(prefix + "{}", ITEM)


def ratio(table, **keywords):
    return audit(table, group="size", k=3, **keywords).find("impact_ratio", "small").value


@pytest.mark.parametrize(
    ("in_log", "in_catalogue", "sql"),
    [
        (ITEM - 1, ITEM, "item + 1"),
        (prefixed("job:"), ITEM, "SPLIT_PART(item, ':', 2)"),
        (prefixed("job:"), ITEM, "SUBSTR(item, 5)"),
        (prefixed("job:"), prefixed("job:"), "SUBSTR(item, 5)"),
        (prefixed("job:"), prefixed("sku:"), "CAST(SUBSTR(item, 5) AS INTEGER)"),
        (ITEM, prefixed("i"), "'i' || item"),
        (
            prefixed("Job"),
            pl.when(ITEM < 50).then(prefixed("JOB")).otherwise(prefixed("job")),
            "LOWER(item)",
        ),
    ],
)
@pytest.mark.parametrize("name", ["item", "key"])
def test_the_join_is_right(in_log, in_catalogue, sql, name):
    log, items = LISTS.with_columns(item=in_log), CATALOGUE.with_columns(item=in_catalogue)
    assert ratio(log, items=items, item=name, derive={name: sql}) == ratio(JOINED)


def test_so_is_that_of_users():
    users = pl.DataFrame({"user": range(1, 61), "plan": RNG.choice(["free", "paid"], 60)})
    log = JOINED.rename({"query": "user"})
    shifted = {"users": users, "derive": {"user": "user + 1"}, "where": "plan = 'paid'"}
    paid = users.filter(plan="paid")["user"].to_list()
    assert ratio(log, **shifted) == ratio(log.filter((pl.col("user") + 1).is_in(paid)))


def test_what_reads_the_old_id_is_not_derived_from_the_new():
    derive = {"source": "SPLIT_PART(item, ':', 1)", "item": "SPLIT_PART(item, ':', 2)"}
    log = LISTS.with_columns(item=prefixed("job:"))
    assert ratio(log, items=CATALOGUE, derive=derive, by="source") == ratio(JOINED)


def test_a_merge_that_could_be_meant_for_both_tables_is_refused_and_its_advice_works():
    log, derive = LISTS.with_columns(ITEM * 10 + 3), {"item": "item // 10"}
    with pytest.raises(InputError, match="in a column 'id' in place of 'item'"):
        ratio(log, items=CATALOGUE, derive=derive)
    assert ratio(log, items=CATALOGUE.rename({"item": "id"}), derive=derive) == ratio(JOINED)


def test_a_reranker_fitted_or_live_joins_alike():
    plain = Target(k=3, min_impact=0.9, columns={"group": "size"})
    target, log = plain.replace(derive={"item": "item + 1"}), LISTS.with_columns(ITEM - 1)
    model, expected = Reranker(target=target), Reranker(target=plain)
    chosen = model.fit_transform(log, items=CATALOGUE)
    assert chosen["score"].equals(expected.fit_transform(JOINED)["score"])
    chosen = model.transform(log[:10], items=CATALOGUE)
    assert chosen["score"].equals(expected.transform(JOINED[:10])["score"])
    chosen = Reranker(target=target).live(20, items=CATALOGUE).transform(log)
    assert chosen["score"].equals(Reranker(target=plain).live(20).transform(JOINED)["score"])


def test_live_refuses_a_catalogue_whose_ids_are_not_derived():
    target = Target(k=3, min_impact=0.9, columns={"group": "size"})
    log, items = (table.with_columns(item=prefixed("job:")) for table in (LISTS, CATALOGUE))
    stripping = target.replace(derive={"item": "SUBSTR(item, 5)"})
    with pytest.raises(InputError, match="give it those, or leave the ids out of derive"):
        Reranker(target=stripping).live(20, items=items).transform(log)
    by_advice = Reranker(target=stripping).live(20, items=CATALOGUE).transform(log)
    assert by_advice.equals(Reranker(target=target).live(20, items=items).transform(log))


LOG = pl.DataFrame({"user": RNG.integers(0, 30, 300), "item": RNG.integers(1, 21, 300)}).unique(
    maintain_order=True
)
RAW = LOG.with_columns(user=pl.format("u-{}", "user"), item=prefixed("job-"))
STRIPPED = {"user": "SUBSTR(user, 3)", "item": "REPLACE(item, 'job-', '')"}


def fitted(log=RAW, derive=STRIPPED):
    return BalancedSLIM(l1=0.1, l2=1).fit(log, derive=derive)


def test_a_request_may_write_ids_as_the_log_did_or_as_the_model_does(tmp_path):
    fitted().save(tmp_path / "model")
    model = evenrank.load(tmp_path / "model")
    first, *rest = model.top_items("3", k=4).items
    assert model.top_items("u-3", k=3, barred=[f"job-{first}", "job-99"]).items == rest
    assert model.recommend("u-3", k=3, barred=[f"job-{first}"])["item"].to_list() == rest
    assert model.top_items("3", allowed=[f"job-{first}"]).items == [first]
    assert model.top_items(history=["job-4", "7"]) == model.top_items(history=["4", "7"])
    assert "fallback" not in model.recommend(history=["job-4"], unknown="error").columns
    request = {"user": "u-3", "k": 3, "barred": [f"job-{first}"]}
    assert client_of(model).post("/recommend", json=request).json()["items"] == rest


def test_an_unknown_number_is_not_turned_into_a_known_one():
    model = fitted(LOG, {"item": "item + 1"})
    assert model.top_items(history=[1]).fallback
    assert not model.top_items(history=[2]).fallback


@pytest.mark.parametrize("in_catalogue", [ITEM, prefixed("job-")])
def test_meet_joins_a_catalogue_of_either_form(in_catalogue):
    items = CATALOGUE[:20].with_columns(item=in_catalogue, seller=ITEM % 4)
    model = fitted(derive={"item": "SUBSTR(item, 5)"})
    lists = model.meet(k=2, max_per_provider=1, provider="seller", items=items).recommend()
    assert model.satisfied_
    assert not lists.select("user", ITEM.cast(int) % 4).is_duplicated().any()
    turns = model.live().recommend(["u-3", "u-4", "u-3"], barred=["job-1"])
    assert turns.equals(model.live().recommend(["u-3", "u-4", "u-3"], barred=["1"]))


def test_a_live_recommender_serves_users_in_turn_by_their_ids_in_the_log():
    model = fitted().meet(k=1, capacity=30)
    turns = model.live().recommend(["u-3", "u-4", "u-3"])
    assert turns["user"].to_list() == ["3", "4", "3"]
