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
FLAGS = {"numbers": (0, 1), "booleans": (False, True), "words": ("No", "Yes")}


def ranker_of(rents, folder):
    FairRanker(constraint=None).fit(rents, RENTS < 2000).save(folder / "model")
    return load(folder / "model")


def rent(*cells):
    return pl.DataFrame({"rent": cells})


@pytest.mark.parametrize("sign", ["", " €"])
def test_a_point_that_marked_thousands_is_no_decimal_point_later(sign, tmp_path):
    german = [f"{each:,.2f}".translate(str.maketrans(",.", ".,")) for each in RENTS]
    model = ranker_of(rent(*(cell.removesuffix(",00") + sign for cell in german)), tmp_path)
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
