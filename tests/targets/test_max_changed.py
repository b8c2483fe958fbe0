"""The keyword `max_changed`, in each form that states a target."""

import pytest

from evenrank import Reranker, Target
from evenrank.errors import InputError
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
