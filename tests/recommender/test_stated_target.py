"""One `Target`, as an object, a file or a saved model, in `meet` and in the commands."""

import json

import polars as pl
import pytest
from recommender.shop import make_shop

from evenrank import BalancedSLIM, Target, audit, load
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
K = 4
RATINGS, PEOPLE, _GOODS = make_shop(users=90, items=60)
GOODS = _GOODS.with_columns(seller=pl.Series([f"s{at % 11}" for at in range(60)]), stock=9)
SIDES = {"users": PEOPLE, "items": GOODS}
COLUMNS = {"provider": "seller", "category": "kind", "user_group": "team"}
BOUNDS = {"provider_floor": 0.7, "max_per_provider": 1, "equity": 0.1, "only_categories": ["comic"]}
TARGET = Target(k=K, columns=COLUMNS, **BOUNDS)
FLAGS = (
    "-k 4 --provider seller --category kind --user-group team --provider-floor 0.7 "
    "--max-per-provider 1 --equity 0.1 --only-category comic"
)
DATA = "ratings.csv --users people.csv --items goods.csv --neighbors items --l1 1 --l2 20"


def trained(**groups):
    return BalancedSLIM(neighbors="items", l1=1, l2=20).fit(RATINGS, **groups)


def shown(model):
    return model.recommend().join(GOODS, on="item").join(PEOPLE, on="user")


def comic_ratio(lists):
    comics = lists.filter(kind="comic")
    rates = [len(comics.filter(team=team)) / len(PEOPLE.filter(team=team)) for team in "ab"]
    return max(rates) / min(rates)


def assert_holds_the_target(model):
    lists = shown(model)
    assert model.satisfied_ and len(lists) == 90 * K
    assert lists.group_by("user", "seller").len()["len"].max() == 1
    for seller, size in GOODS["seller"].value_counts().iter_rows():
        assert len(lists.filter(seller=seller)) >= 0.7 * size / 60 * len(lists)
    assert comic_ratio(lists) <= 1.1 + 1e-9


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in [("ratings", RATINGS), ("people", PEOPLE), ("goods", GOODS)]:
        table.write_csv(f"{name}.csv")
    TARGET.save("target.toml")


def test_a_target_holds_with_its_own_columns():
    assert comic_ratio(shown(trained())) > 1.1
    model = trained().meet(target=TARGET, **SIDES)
    assert_holds_the_target(model)
    assert model.target_ == TARGET
    result = audit(model.recommend(), target=TARGET, exact=True, **SIDES)
    assert result.verdict == "pass"


def test_keywords_a_file_and_a_saved_model_state_the_same_target(files):
    expected = trained().meet(k=K, **BOUNDS, **COLUMNS, **SIDES)
    expected.save("model")
    assert expected.target_ == load("model").target_ == TARGET
    for target in (TARGET, "target.toml", "model"):
        assert trained().meet(target=target, **SIDES).recommend().equals(expected.recommend())


def test_an_argument_overrides_the_target():
    model = trained().meet(target=TARGET, k=3, max_per_provider=2, user_group="age", **SIDES)
    assert model.target_ == TARGET.replace(k=3, max_per_provider=2, user_group="age")
    assert len(model.recommend()) == 90 * 3
    assert {check["group"] for check in model.checks_} & {"old", "young"}


def test_an_empty_list_drops_the_targets_segments():
    model = trained().meet(target=TARGET.replace(by="region"), by=[], **SIDES)
    assert model.target_ == TARGET


def test_values_by_id_take_the_place_of_the_targets_column():
    owners = {item: at % 5 for at, item in enumerate(GOODS["item"])}
    limits = dict.fromkeys(owners, 8)
    target = Target(k=K, max_per_provider=1, capacity="stock", columns={"provider": "seller"})
    model = trained().meet(target=target, provider=owners, capacity=limits, items=GOODS)
    lists = model.recommend().with_columns(owner=pl.col("item").replace_strict(owners))
    assert lists.group_by("user", "owner").len()["len"].max() == 1
    assert lists["item"].value_counts()["count"].max() == 8
    assert model.target_.roles.provider is None


def test_the_targets_segments_and_unknown_values_apply():
    people = PEOPLE.with_columns(team=pl.Series(["Declined"] * 10 + PEOPLE["team"][10:].to_list()))
    columns = COLUMNS | {"by": "age"}
    target = Target(k=K, equity=0.1, only_categories="comic", columns=columns, unknown="Declined")
    model = trained().meet(target=target, users=people, items=GOODS)
    assert model.satisfied_
    comics = model.recommend().join(GOODS.filter(kind="comic"), on="item").join(people, on="user")
    for age in ("old", "young"):
        rates = [
            len(comics.filter(team=team, age=age)) / len(people.filter(team=team, age=age))
            for team in "ab"
        ]
        assert max(rates) <= 1.1 * min(rates) + 1e-9
    assert "Declined" not in str(model.checks_)


def test_columns_that_no_constraint_needs_are_ignored():
    columns = {"provider": "seller", "group": "size", "category": "aisle", "score": "ctr"}
    target = Target(k=K, max_per_provider=1, columns=columns | {"user_group": "income"})
    model = trained(user_group="team", users=PEOPLE).meet(target=target, items=GOODS)
    assert model.satisfied_ and model.target_ == target


@pytest.mark.parametrize(
    "users", [None, PEOPLE, PEOPLE["user", "age"]], ids=["no", "same", "other"]
)
def test_the_user_group_that_fit_had_may_be_stated_again(users):
    model = trained(user_group="team", users=PEOPLE)
    assert_holds_the_target(model.meet(target=TARGET, users=users, items=GOODS))


def test_groups_that_fit_had_by_id_may_be_named_as_a_column():
    model = trained(user_group=dict(PEOPLE["user", "team"].rows()))
    assert_holds_the_target(model.meet(target=TARGET, **SIDES))


@pytest.mark.parametrize(
    ("fitted_on", "users"),
    [("age", PEOPLE), ("age", None), ("team", PEOPLE.with_columns(pl.col("team").reverse()))],
    ids=["another column", "no table", "other values"],
)
def test_other_user_groups_than_those_of_fit_are_refused(fitted_on, users):
    model = trained(user_group=fitted_on, users=PEOPLE)
    with pytest.raises(InputError, match=f"given to fit, as '{fitted_on}'"):
        model.meet(target=TARGET, users=users, items=GOODS)


def test_the_item_group_that_fit_had_needs_no_table():
    target = Target(k=K, min_share={"small": 0.5}, columns={"group": "maker"})
    model = trained(group="maker", items=GOODS).meet(target=target)
    assert (shown(model)["maker"] == "small").mean() >= 0.5


def test_the_resolved_target_names_the_groups_that_only_fit_was_given():
    model = trained(user_group="team", users=PEOPLE).meet(equity=0.1, category="kind", items=GOODS)
    columns = {"user_group": "team", "category": "kind"}
    assert model.target_ == Target(equity=0.1, columns=columns)


def test_what_a_recommender_cannot_hold_is_refused_with_the_reason():
    model = trained()
    with pytest.raises(InputError, match=r"a recommender cannot hold min_accuracy=.*labels"):
        model.meet(target=TARGET.replace(min_accuracy=0.8), **SIDES)
    with pytest.raises(InputError, match="state a target"):
        model.meet(k=3)
    with pytest.raises(InputError, match="takes a Target"):
        model.meet(target={"equity": 0.1})
    assert model.target_ is None


@pytest.mark.parametrize("old", ["categories", "user_groups", "item_groups"])
def test_second_spellings_are_unknown_keywords(old):
    with pytest.raises(TypeError, match=old):
        trained().meet(equity=0.1, **{old: "kind"})
    with pytest.raises(TypeError, match=old):
        trained(**{old: "kind"})


@pytest.mark.parametrize(
    "command", ["train recommender -o model", "evaluate recommender --folds 2"]
)
def test_a_target_file_stands_for_its_flags(cli, files, command):
    by_flags = cli(*f"{command} {DATA} {FLAGS} --json".split())
    by_file = cli(*f"{command} {DATA} --target target.toml --json".split())
    assert by_file.status == 0, by_file.err
    assert by_file == by_flags


def test_the_command_saves_the_target_and_a_flag_overrides_it(cli, files):
    cli(*f"train recommender {DATA} --target target.toml -o model".split())
    assert_holds_the_target(load("model"))
    assert Target.load("model") == TARGET
    cli(*f"train recommender {DATA} --target model -k 3 --equity 0.2 -o other".split())
    assert Target.load("other") == TARGET.replace(k=3, equity=0.2)


def test_a_flag_sweeps_a_threshold_of_the_file(cli, files):
    command = f"evaluate recommender {DATA} --target target.toml --split time --json"
    result = json.loads(cli(*command.split(), "--provider-floor", "0.3,0.6").out)
    names = [system["name"] for system in result["systems"][2:]]
    assert names == [f"SLIM + equity 0.1, floor {floor}, 1 per provider" for floor in (0.3, 0.6)]
    assert result["tradeoff"]["fairness"]["name"].startswith("Fair share")


def test_the_commands_refuse_before_any_training(cli, files, monkeypatch):
    monkeypatch.delattr("evenrank.models.slim.fitted.solve_weights")
    TARGET.replace(tolerance=0.1).save("pairs.toml")
    for command in ("train recommender -o model", "evaluate recommender"):
        run = cli(*f"{command} {DATA} --target pairs.toml".split())
        assert run.status == 2 and "a recommender cannot hold --tolerance" in run.err
