"""The declaration of roles, and what derives from it."""

import subprocess
import sys
from typing import get_type_hints

import numpy as np
import pytest

from evenrank.data.names import one_as_text
from evenrank.data.roles import ROLE_BY_NAME, ROLES, AuditColumns, ListColumns, Roles
from evenrank.errors import InputError

# These are keywords of one job only, or come from the target, as a column of capacities does.
OF_OTHER_JOBS = {"rating", "timestamp", "period", "watch", "features", "drop", "attribute"}


def test_the_typed_dicts_follow_the_declaration():
    keywords = get_type_hints(AuditColumns)
    assert {*keywords, *OF_OTHER_JOBS, "capacity", "timezone"} == set(ROLE_BY_NAME)
    assert get_type_hints(ListColumns).items() <= keywords.items()
    declared = get_type_hints(Roles)
    del keywords["derive"], keywords["favorable"]  # These also take a mapping, or numbers.
    for name, kind in keywords.items():
        several = ROLE_BY_NAME[name].several
        assert kind == (str | declared[name] | None if several else declared[name])


def test_the_roles_that_name_no_column():
    settings = {role.name for role in ROLES if not role.names_column}
    meanings = {"favorable", "lower_is_better", "where", "derive", "timezone"}
    assert settings == {"cutoff", "unknown", "propensity", *meanings}


def test_the_declaration_imports_nothing_heavy():
    code = "import sys, evenrank.data.roles; assert not {'numpy', 'polars'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_roles_compare_and_hash_by_value():
    first = Roles(group="sex", unknown=[7.0], propensity="1,0.5")
    second = Roles(group=["sex", "sex"], unknown="7", propensity=np.array([1, 0.5]))
    assert first == second
    assert (first.group, first.by, first.unknown) == (("sex",), (), ("7",))
    assert len({first, second, Roles()}) == 2


def test_stated_roles_give_the_same_roles_back():
    roles = Roles(group="sex", score="s", cutoff=0, propensity=(1, 0.5))
    assert roles.stated() == {"score": "s", "group": ["sex"], "propensity": [1, 0.5], "cutoff": 0}
    assert Roles().overridden(roles.stated()) == roles
    assert Roles().stated() == {}


def test_a_given_role_overrides_and_none_does_not():
    base = Roles(group="sex", item="job", selected="hired")
    given = {"group": ["race"], "item": None, "cutoff": 0.5, "min_impact": 0.8}
    assert base.overridden(given) == Roles(group="race", item="job", cutoff=0.5)
    assert base == Roles(group="sex", item="job", selected="hired")
    assert base.only(["item"]) == base.without("group", "selected") == Roles(item="job")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"selected": "hired", "cutoff": 1}, "not both"),
        ({"provider": ["a", "b"]}, "provider= takes one column's name, not a list"),
        ({"category": ["a"]}, "only_categories="),
        ({"group": 3.5}, "not a float"),
        ({"cutoff": "high"}, "must be a finite number"),
    ],
)
def test_bad_values_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        Roles().overridden(given)


def test_ids_and_attributes_are_the_named_columns():
    roles = Roles(query="q", provider="seller", group=["a", "b"], by="a", score="s", drop="x")
    assert roles.ids == ["q", "seller"]
    assert roles.attributes == ["a", "b", "seller"]


def test_whole_floats_are_written_as_integers():
    values = [7.0, np.float32(7), np.int64(2**62 + 1), 7.5, float("inf"), True, "7.0"]
    expected = ["7", "7", str(2**62 + 1), "7.5", "inf", "True", "7.0"]
    assert [one_as_text(value) for value in values] == expected
