import numpy as np
import polars as pl
import pytest
from recommender.shop import KINDS, make_shop

from evenrank import BalancedSLIM, load
from evenrank.errors import DataWarning, InputError, ModelFileError, TargetMissedWarning
from evenrank.storage.file import read_model, save_model

RATINGS, PEOPLE, GOODS = make_shop(users=150, items=60)


def trained():
    return BalancedSLIM(l1=0.1, l2=20, shares={"a": 1, "b": 2}, balance_for=["a", "b"]).fit(
        RATINGS, user_group=PEOPLE["user", "team"], group=GOODS["item", "maker"]
    )


@pytest.fixture(scope="module")
def fair():
    return trained().meet(k=5, equity=0.05, category=GOODS["item", "kind"], pool=30)


def equities(lists):
    shown = lists.join(PEOPLE, on="user").join(GOODS, on="item")
    means = {
        team: np.array([len(shown.filter(team=team, kind=kind)) for kind in KINDS]) / size
        for team, size in PEOPLE["team"].value_counts().iter_rows()
    }
    return means["a"] / means["b"]


def test_lists_meet_an_equity_target_exactly(fair):
    assert np.abs(np.log(equities(trained().recommend(k=5)))).max() > 0.2
    lists = fair.recommend()
    assert fair.satisfied_
    assert np.abs(np.log(equities(lists))).max() <= np.log(1.05) + 1e-12
    assert lists.height == 150 * 5
    assert lists.join(trained().recommend(k=30), on=["user", "item", "score"]).height == 150 * 5
    assert fair.top_items("u007").items == lists.filter(user="u007")["item"].to_list()


@pytest.mark.parametrize("target", ["min_impact", "min_exposure"])
def test_lists_meet_a_target_on_item_groups(target):
    pool = trained().recommend(k=20).join(GOODS, on="item")
    lists = trained().meet(k=5, pool=20, **{target: 0.98}).recommend().join(GOODS, on="item")
    worth = 1 / np.log2(1 + lists["rank"].to_numpy()) ** (target == "min_exposure")
    rates = [worth[lists["maker"] == m].sum() / sum(pool["maker"] == m) for m in ("small", "large")]
    assert min(rates) / max(rates) >= 0.98 - 1e-12


def test_offsets_carry_over_to_new_users_and_other_lengths(fair):
    before = np.abs(np.log(equities(trained().recommend(k=6)))).max()
    assert np.abs(np.log(equities(fair.recommend(k=6)))).max() < before / 2
    teams = PEOPLE["user", "team"]
    plain = trained().recommend(history=RATINGS, group=teams, k=5)
    moved = fair.recommend(history=RATINGS, group=teams)
    assert np.abs(np.log(equities(moved))).max() < np.abs(np.log(equities(plain))).max()


def test_barred_items_stay_out_of_fitted_lists(fair):
    favourite = fair.recommend()["item"].mode()[0]
    assert favourite not in fair.recommend(barred=[favourite])["item"]
    with pytest.warns(DataWarning, match="may not hold"):
        assert favourite not in fair.recommend("u001", barred=[favourite])["item"]
    assert fair.top_items("u001", allowed=[]).items == []


def test_a_target_out_of_reach_warns():
    with pytest.warns(TargetMissedWarning):
        model = trained().meet(k=5, pool=5, equity=0.01, category=GOODS["item", "kind"])
    assert model.satisfied_ is False


def test_categories_may_come_one_to_a_row():
    long = pl.concat([GOODS["item", "kind"], GOODS.select("item", kind="maker")])
    wide = GOODS.select("item", kinds=pl.col("kind") + "|" + pl.col("maker"))
    one, other = (trained().meet(k=5, equity=0.1, category=given) for given in (long, wide))
    assert one.recommend().equals(other.recommend())
    assert len(one.fix_.outcomes) == 5


def test_a_target_needs_its_groups():
    plain = BalancedSLIM().fit(RATINGS)
    with pytest.raises(InputError, match="ranked: group="):
        plain.meet(min_impact=0.9)
    with pytest.raises(InputError, match="needs user_group= and category="):
        trained().meet(equity=0.1)
    with pytest.raises(InputError, match="pool"):
        trained().meet(min_impact=0.9, pool=3)


def test_fitting_again_drops_the_target():
    model = trained().meet(min_impact=1 - 0.02, k=3).fit(RATINGS, user_group=PEOPLE["user", "team"])
    assert model.target_ is None
    assert model.recommend().equals(trained().recommend())


def test_a_saved_model_answers_as_before(fair, model, tmp_path):
    for original in (fair, model):
        original.save(tmp_path / "model")
        loaded = load(tmp_path / "model")
        assert loaded.recommend().equals(original.recommend())
        assert loaded.neighborhoods().equals(original.neighborhoods())
        request = {"history": ["i001", "i004"], "group": "a"}
        assert loaded.top_items(**request) == original.top_items(**request)
        assert (loaded.violation_, loaded.satisfied_) == (original.violation_, original.satisfied_)


def test_no_damage_reaches_a_kernel(fair, tmp_path):
    """Each array and field is spoilt in turn, under a valid checksum."""
    path = tmp_path / "model"
    fair.save(path)
    stored = read_model(path)
    spoilt = []
    for name, array in stored.arrays.items():
        if array.size:
            spoilt.append(({}, {name: array[:-1]}))
        if array.dtype == np.int32:
            spoilt.append(({}, {name: array + 10**6}))
        if array.dtype == np.float32:
            spoilt += [({}, {name: -array}), ({}, {name: array * np.nan})]
    spoilt += [({name: [[]]}, {}) for name in stored.fields]
    for fields, arrays in spoilt:
        save_model(path, "recommender", stored.fields | fields, stored.arrays | arrays)
        with pytest.raises(ModelFileError):
            load(path)
