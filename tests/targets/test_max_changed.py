"""The keyword `max_changed`, in each form that states a target."""

import numpy as np
import polars as pl
import pytest

from evenrank import FairRanker, Reranker, Target, audit, monitor
from evenrank.errors import EvenrankWarning, InputError
from evenrank.fairness.target import resolve_target


@pytest.mark.parametrize(
    ("keywords", "limit"),
    [
        ({"provider_floor": 0.5}, 5),
        ({"provider_floor": 0.5, "k": 5}, 3),
        ({"provider_floor": 0.5, "k": 1}, None),
        ({"max_share": {"a": 0.5}}, 5),
        ({"provider_floor": 0.5, "max_changed": None}, None),
        ({"provider_floor": 0.5, "max_changed": "None"}, None),
        ({"provider_floor": 0.5, "max_changed": 0}, 0),
        ({"provider_floor": 0.5, "max_changed": 10}, None),
        ({"min_impact": 0.8}, None),
        ({"capacity": 3}, None),
        ({"min_impact": 0.8, "max_changed": "half"}, 5),
        ({"min_impact": 0.8, "max_changed": 2}, 2),
    ],
)
def test_the_limit_and_its_file(keywords, limit, tmp_path):
    target = Target(**keywords)
    target.save(tmp_path / "target.toml")
    assert target.change_limit == Target.load(tmp_path / "target.toml").change_limit == limit


def test_none_overrides_a_stated_limit_and_a_default_does_not():
    target = Target(provider_floor=0.5, max_changed=2)
    assert resolve_target(target, {"max_changed": None}).change_limit is None
    assert resolve_target(target, {"max_changed": "half"}).change_limit == 5
    assert resolve_target(target, Reranker(target=target).get_params()).change_limit == 2
    assert target.replace(max_changed=None).change_limit is None
    assert target.replace(max_changed="auto") == Target(provider_floor=0.5)


@pytest.mark.parametrize("value", [-1, 0.5, "third", True, [2]])
def test_a_bad_limit_is_refused(value):
    with pytest.raises(InputError, match="max_changed"):
        Target(provider_floor=0.5, max_changed=value)


def hires():
    rng = np.random.default_rng(0)
    rows = np.arange(1_200)
    columns = {"query": rows // 12, "day": rows // 300, "team": rng.choice(["a", "b"], len(rows))}
    return pl.DataFrame(columns | {"score": rng.normal(size=len(rows))})


@pytest.mark.parametrize(("limit", "is_told"), [(0, True), ("half", True), (None, False)])
def test_an_audit_and_a_monitor_say_that_they_do_not_judge_it(limit, is_told):
    target = Target(k=4, min_impact=0.5, max_changed=limit, columns={"group": "team"})
    for result in (audit(hires(), target=target), monitor(hires(), target=target, period="day")):
        assert ("only steers re-ranking" in str(result.to_dict()["notes"])) == is_told


@pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
def test_a_ranker_says_so_too():
    table = hires().with_columns(label=(pl.col("score") > 0).cast(int)).rename({"score": "skill"})
    ranker = FairRanker(target=Target(k=4, min_impact=0.5, max_changed=1))
    with pytest.warns(EvenrankWarning, match="max_changed=1 only steers re-ranking"):
        ranker.fit(table.drop("day"), group="team")
