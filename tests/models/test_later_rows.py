"""A saved model reads a later row or request as it read its table, or refuses the unclear cell."""

import numpy as np
import polars as pl
import pytest
from server.clients import client_of, live_service, order_of

from evenrank import BalancedSLIM, FairRanker, Reranker, load
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

RNG = np.random.default_rng(5)
ROWS = np.arange(400)
IS_NEW = RNG.random(len(ROWS)) < 0.5
LISTS = pl.DataFrame({"query": ROWS // 8, "item": ROWS, "score": RNG.normal(size=400) - IS_NEW})
RENTS = RNG.integers(300, 4000, len(ROWS)) + 0.5 * (ROWS % 4 == 0)
GERMAN = [f"{each:,.2f}".translate(str.maketrans(",.", ".,")).removesuffix(",00") for each in RENTS]
FITTED_TO_COMMAS = "fitted to decimal commas here"
FLAGS = {"numbers": (0, 1), "booleans": (False, True), "words": ("No", "Yes")}


def ranker_of(rents, folder):
    FairRanker(constraint=None).fit(rents, RENTS < 2000).save(folder / "model")
    return load(folder / "model")


def rent(*cells):
    return pl.DataFrame({"rent": cells})


@pytest.mark.parametrize("sign", ["", " €"])
def test_a_point_that_marked_thousands_is_no_decimal_point_later(sign, tmp_path):
    model = ranker_of(rent(*(cell + sign for cell in GERMAN)), tmp_path)
    with pytest.raises(InputError, match=r"write 1\.250 as 1250 or as 1\.2500"):
        model.predict(rent(f"1.250{sign}"))
    answer = client_of(model).post("/score", json={"candidates": [{"rent": f"1.250{sign}"}]})
    assert answer.status_code == 422 and "could mark thousands" in answer.text
    assert model.predict(rent(f"1250{sign}")) == model.predict(rent(1250))
    assert model.predict(rent(f"1.2500{sign}")) == model.predict(rent(1.25))
    for cells, values in [(("1.250", "700,5"), (1250.0, 700.5)), (("1.250", "0.5"), (1.25, 0.5))]:
        assert model.predict(rent(*cells)).tolist() == model.predict(rent(*values)).tolist()


@pytest.mark.parametrize("values", [RENTS + 0.125, (RENTS / 1000).round(1)])
def test_a_point_stays_a_decimal_point_where_training_allows_no_other(values, tmp_path):
    model = ranker_of(rent(*values), tmp_path)
    assert model.predict(rent("1.250")) == model.predict(rent(1.25))


def saved_as(form, table, folder):
    """The table itself, or a file of it with this separator."""
    if form == "frame":
        return table
    table.write_csv(folder / "table.csv", separator=form)
    return folder / "table.csv"


def reloaded(model, folder):
    model.save(folder / "model")
    return load(folder / "model")


def assert_refused(client, route, *rows):
    answer = client.post(route, json={"candidates": rows})
    assert answer.status_code == 422 and FITTED_TO_COMMAS in answer.text
    assert "1.082" not in answer.text


@pytest.mark.parametrize("form", ["frame", ",", ";"])
def test_a_ranker_refuses_a_lone_point_in_a_source_with_decimal_commas(form, tmp_path):
    table = saved_as(form, rent(*GERMAN).with_columns(label=RENTS < 2000), tmp_path)
    model = FairRanker(constraint=None).fit(table, "label", derive={"rent": "rent / 30"})
    model = reloaded(model, tmp_path)
    with pytest.raises(InputError, match=FITTED_TO_COMMAS):
        model.predict(rent("850", "1.082"))
    high, low = model.predict(rent(1082.0, 1.082))
    assert high < low
    assert model.predict(rent("1.082", "2.310,50"))[0] == high
    assert model.predict(rent("1.082", "0.5"))[0] == low
    client = client_of(model)
    assert_refused(client, "/score", {"rent": "1.082"})
    answer = client.post("/score", json={"candidates": [{"rent": 1.082}, {"rent": "1082"}]})
    assert answer.json()["scores"] == pytest.approx([low, high])
    answer = client.post("/score", json={"candidates": [{"rent": 1.082}, {"rent": "2,5"}]})
    assert answer.status_code == 422 and "both numbers and text" in answer.text


def test_a_feature_with_decimal_commas_may_have_had_three_decimals(tmp_path):
    model = ranker_of(rent("0,125", *GERMAN[1:]), tmp_path)
    with pytest.raises(InputError, match=FITTED_TO_COMMAS):
        model.predict(rent("1.082"))


@pytest.mark.parametrize("form", ["frame", ",", ";"])
def test_a_reranker_refuses_a_lone_point_in_scores_with_decimal_commas(form, tmp_path):
    table = saved_as(form, LISTS.with_columns(score=pl.Series(GERMAN), shop=IS_NEW), tmp_path)
    model = reloaded(Reranker(k=1, min_impact=0.8).fit(table, group="shop"), tmp_path)

    def best(model, *scores):
        later = pl.DataFrame({"item": ["a", "b"], "shop": True, "score": scores})
        return model.transform(saved_as(form, later, tmp_path))["item"].item()

    for each in model, reloaded(model.live(), tmp_path):
        with pytest.raises(InputError, match=FITTED_TO_COMMAS):
            best(each, "1.082", "2.310")
        with pytest.raises(InputError, match=FITTED_TO_COMMAS):
            best(each, "1.082", "-inf")
        assert best(each, "1.082", "2,5") == "a"
        assert best(each, 1.082, 2.5) == "b"
        if form == ";":  # The file's reader makes these 1.082 and 2.310, which are then clear.
            assert best(each, "1,082", "2,310") == "b"


def test_a_served_reranker_refuses_a_lone_point_in_a_source(tmp_path):
    derive = {"tier": "CASE WHEN rent > 1000 THEN 'high' ELSE 'low' END"}
    table = LISTS.with_columns(rent=pl.Series(GERMAN))
    model = Reranker(k=1, min_impact=0.9).fit(table, group="tier", derive=derive)
    with live_service(model, tmp_path) as (_, live):
        for client in client_of(model), live:
            assert_refused(client, "/rerank", {"rent": "1.082", "score": 1})
            assert order_of(client, [{"rent": 1.082, "score": 1}]) == [0]
    plain = model.fit(LISTS.with_columns(rent=RENTS), group="tier", derive=derive)
    assert order_of(client_of(plain), [{"rent": "1.082", "score": 1}]) == [0]


@pytest.mark.parametrize("job", ["ranker", "reranker"])
def test_commands_refuse_a_lone_point_in_a_side_table_with_decimal_commas(job, cli, tmp_path):
    lists, items, model = (tmp_path / name for name in ("lists.csv", "items.csv", "model"))
    LISTS.with_columns(label=RENTS < 2000, shop=IS_NEW).write_csv(lists)
    rent(*GERMAN).with_columns(item=ROWS).write_csv(items, separator=";")
    fit = ["--items", items, "--derive", "dear=rent > 1000"]
    if job == "ranker":
        cli("train", "ranker", lists, *fit, "--group", "shop", "--features", "dear", "-o", model)
        later = ["score", model, lists, "--items", items]
    else:
        cli("rerank", lists, *fit, "--group", "dear", "--min-impact", "0.8", "--save", model)
        later = ["rerank", lists, "--offsets", model, "--items", items]
    assert cli(*later).status in (0, 3)
    pl.DataFrame({"item": ROWS, "rent": ["1.082", "1"] * 200}).write_csv(items, separator=";")
    assert FITTED_TO_COMMAS in cli(*later).err


def test_dollars_are_read_alike_in_a_table_and_alone(tmp_path):
    model = ranker_of(rent(*(f"${int(each):,}" for each in RENTS)), tmp_path)
    plain = ranker_of(rent(*RENTS.astype(int)), tmp_path)
    assert model.predict(rent("$2,400")) == plain.predict(rent(2400))


@pytest.mark.parametrize(
    ("condition", "unclear", "clear"),
    [
        ("cell >= '2026-03-01'", ["04/03/2026", "05/02/2026"], ["2026-03-04", "2026-02-05"]),
        ("cell > 1000", ["1.250 €", "2 €"], ["1250 €", "2 €"]),
    ],
)
def test_a_request_is_told_why_a_source_of_a_derived_column_is_unclear(condition, unclear, clear):
    derive = {"shop": f"CASE WHEN {condition} THEN 'new' ELSE 'old' END"}
    table = LISTS.with_columns(cell=np.where(IS_NEW, *clear))
    client = client_of(Reranker(k=1, min_impact=0.9).fit(table, group="shop", derive=derive))

    def rows(cells):
        return [{"cell": cell, "score": at / 100} for at, cell in enumerate(cells)]

    answer = client.post("/rerank", json={"candidates": rows(unclear)})
    assert answer.status_code == 422 and "could" in answer.text and "; write" in answer.text
    assert order_of(client, rows(clear)) == [0]


def flagged(form):
    return LISTS.with_columns(
        is_new=np.array(FLAGS[form])[IS_NEW.astype(int)],
        is_near=np.array(FLAGS[form])[ROWS % 2],
        is_paid=np.array(FLAGS[form])[ROWS // 8 % 2],
    )


@pytest.mark.parametrize(
    ("fitted", "later"), [("numbers", "booleans"), ("booleans", "words"), ("words", "numbers")]
)
@pytest.mark.parametrize(
    "roles", [{"group": "is_new", "by": "is_paid"}, {"group": ["is_new", "is_near"]}]
)
def test_a_yes_or_no_is_the_same_group_in_any_form(fitted, later, roles, tmp_path):
    model = Reranker(k=2, min_impact=0.9).fit(flagged(fitted), **roles)

    def answers(form):
        table = flagged(form)
        requests = [rows.to_dicts() for rows in table.head(80).partition_by("query")]
        client = client_of(model)
        found = [model.transform(table)["item"].to_list()]
        found += [order_of(client, rows) for rows in requests]
        (folder := tmp_path / form).mkdir()
        with live_service(model, folder) as (_, client):
            return found + [order_of(client, rows) for rows in requests]

    assert answers(later) == answers(fitted)
    live = model.live()
    live.transform(flagged(fitted))
    live.transform(flagged(later))
    assert len(live.checks_) == len(model.checks_) and live.satisfied_ is not None


def test_true_is_not_taken_for_one_of_several_codes():
    model = Reranker(k=2, min_impact=0.9).fit(LISTS.with_columns(tier=ROWS % 3), group="tier")
    with pytest.warns(match="not seen in fitting get no offset: 'false', 'true'"):
        model.transform(LISTS.with_columns(tier=IS_NEW))


def test_live_totals_with_both_forms_open_whole(tmp_path):
    live = Reranker(k=2, min_impact=0.9).live(group="tier")
    live.transform(LISTS.with_columns(tier=ROWS % 3))
    live.transform(LISTS.with_columns(tier=IS_NEW))
    live.save(tmp_path / "live")
    assert load(tmp_path / "live").checks_ == live.checks_


def test_a_recommender_takes_a_users_group_in_any_form():
    log = pl.DataFrame({"user": ROWS // 8, "item": ROWS * 7 % 31, "is_new": ROWS // 8 % 2})
    model = BalancedSLIM().fit(log, user_group="is_new")
    as_fitted, as_boolean = (model.recommend(history=[3, 10], group=flag) for flag in (1, True))
    assert as_boolean.equals(as_fitted)
