"""A saved recommender reads later tables under the names that its log had."""

import pathlib
import re

import numpy as np
import polars as pl
import pytest

import evenrank
from evenrank import BalancedSLIM
from evenrank.errors import DataWarning, InputError

RNG = np.random.default_rng(0)
USUAL = pl.DataFrame(
    {
        "user": RNG.integers(0, 20, 200),
        "item": RNG.integers(0, 25, 200),
        "rating": RNG.integers(1, 6, 200),
    }
).unique(["user", "item"], keep="first", maintain_order=True)
NAMES = {"user": "member_no", "item": "posting_no", "rating": "warmth"}
OWN = USUAL.rename(NAMES)


def fitted(log=OWN, **keywords):
    return BalancedSLIM(l1=0.1, l2=1, use_ratings=True).fit(log, **keywords)


def test_its_own_log_is_a_history(cli, tmp_path):
    fitted(**NAMES).save(tmp_path / "model")
    model, expected = evenrank.load(tmp_path / "model"), fitted(USUAL).recommend(history=USUAL)
    assert model.recommend(history=OWN).equals(expected)
    assert model.recommend(history=USUAL).equals(expected)
    OWN.write_csv(log := tmp_path / "log.csv")
    OWN[:1].write_csv(row := tmp_path / "row.csv")
    output = tmp_path / "lists.csv"
    assert (
        cli("recommend", tmp_path / "model", "--history", log, "--bar", row, "-o", output)[0] == 0
    )
    barred = model.recommend(history=OWN, barred=OWN[:1])
    assert pl.read_csv(output)["score"].to_numpy() == pytest.approx(barred["score"].to_numpy())
    assert OWN["posting_no"][0] not in barred["item"]
    assert model.recommend(OWN[:1])["user"].unique().to_list() == [OWN["member_no"][0]]


def test_so_is_a_nested_one():
    log = USUAL.select("rating", actor=pl.struct(id="user"), target=pl.struct(id="item"))
    lists = fitted(log, user="actor.id", item="target.id").recommend(history=log)
    assert lists.equals(fitted(USUAL).recommend(history=USUAL))


@pytest.mark.parametrize("keyword", ["history", "barred"])
def test_the_advice_for_another_name_works(keyword):
    model, table = fitted(**NAMES), OWN[:3].rename({"posting_no": "advert"})
    with pytest.raises(InputError, match=r"call it 'posting_no'$"):
        model.recommend(**{keyword: table})
    assert model.recommend(**{keyword: table.rename({"advert": "posting_no"})}).height


@pytest.mark.parametrize("keyword", ["history", "users", "allowed", "barred"])
def test_a_path_is_not_taken_for_an_id_and_the_advice_works(keyword, tmp_path):
    model = fitted(USUAL)
    USUAL[:9].write_parquet(path := tmp_path / "log.parquet")
    with pytest.raises(InputError, match="is a file") as refusal:
        model.recommend(**{keyword: str(path)})
    advice = eval(
        re.search(r"give (.*) for its table", str(refusal.value))[1], {"pathlib": pathlib}
    )
    assert model.recommend(**{keyword: advice}).equals(model.recommend(**{keyword: USUAL[:9]}))


def test_a_history_that_the_filter_empties_is_told_so():
    model = fitted(USUAL.with_columns(day=1), where="day < 5")
    history = USUAL.filter(user=3).with_columns(day=9)
    with pytest.warns(DataWarning, match="meets the model's filter, day < 5") as warnings:
        model.recommend(history=history)
    assert len(warnings) == 1
    assert "fallback" not in model.recommend(history=history.drop("day")).columns
