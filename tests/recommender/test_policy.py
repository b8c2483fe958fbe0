"""Values that name no group, and groups too small to compare, in a recommender's target."""

import polars as pl
import pytest
from recommender.shop import make_shop

from evenrank import BalancedSLIM, load
from evenrank.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
RATINGS, _PEOPLE, GOODS = make_shop(users=90, items=60)
PEOPLE = _PEOPLE.with_columns(team=pl.Series(["Declined"] * 9 + ["few"] + ["a", "b"] * 40))
EQUITY = {"k": 4, "equity": 0.1, "category": "kind", "items": GOODS, "min_group_share": 0.02}
TEAMS = {"user_group": "team", "users": PEOPLE}


def trained(**given):
    return BalancedSLIM(neighbors="items", l1=1, l2=20).fit(RATINGS, **given)


@pytest.mark.parametrize(
    ("to_fit", "to_meet"),
    [
        (TEAMS, {"unknown": "declined"}),
        ({}, TEAMS | {"unknown": "declined"}),
        (TEAMS | {"unknown": "declined"}, {"users": PEOPLE}),
    ],
)
def test_the_unknown_and_the_few_count_in_no_ratio_and_get_no_offset(to_fit, to_meet, tmp_path):
    trained(**to_fit).meet(**EQUITY, **to_meet).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.satisfied_ and {check["n"] for check in model.checks_} == {80}
    assert model.set_aside_ == [{"role": "user_group", "group": "few", "segment": None}]
    shown = model.recommend().join(PEOPLE, on="user").join(GOODS, on="item")
    for kind in {check["category"] for check in model.checks_}:
        in_kind = shown.filter(pl.col("kind").str.contains(kind))
        counts = [in_kind.filter(team=team).height for team in "ab"]
        assert max(counts) <= 1.1 * min(counts)
    history = RATINGS["item"][:3].to_list()
    for group in ("Declined", "few"):
        assert model.top_items(history=history, group=group) == model.top_items(history=history)


def test_a_non_answer_is_pointed_out():
    with pytest.warns(DataWarning, match="'Declined' is a non-answer and counts as unknown"):
        trained(**TEAMS).meet(**EQUITY | {"equity": 9})


@pytest.mark.parametrize("command", [["train", "-o", "m"], ["evaluate", "--folds", "2"]])
def test_the_commands_take_the_policy(command, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in [("r", RATINGS), ("p", PEOPLE), ("g", GOODS)]:
        table.write_csv(f"{name}.csv")
    flags = "r.csv --users p.csv --items g.csv --user-group team --category kind -k 4 --equity 0.2"
    flags += " --unknown Declined --min-group-share 0.02"
    code, out, err = cli(command[0], "recommender", *command[1:], *flags.split())
    assert code == 0 and "as under 2%: 'few'." in " ".join(out.split())
    assert "Declined" not in out + err
