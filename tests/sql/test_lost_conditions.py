"""A condition that the user wrote is never dropped unseen."""

import pytest
from sql.tables import applications

from evenrank import Target, audit
from evenrank.errors import DataWarning, InputError

HIRED = {"group": "sex", "selected": "hired", "derive": {"hired": "status = 'Hired'"}}


def test_a_second_where_is_refused(cli, tmp_path):
    flags = "--where", "age > 30", "--where=age < 50"
    applications().write_csv(tmp_path / "table.csv")
    status, _, errors = cli("audit", tmp_path / "table.csv", "--group", "sex", *flags)
    assert status == 2
    assert "join the conditions with AND" in errors


@pytest.mark.parametrize("line", ['where = "age > 30"', 'Reference = "Male"', "min-impact = 0.9"])
def test_a_key_below_derive_is_not_taken_for_a_column(tmp_path, line):
    (tmp_path / "target.toml").write_text(f'[derive]\nolder = "age >= 40"\n{line}\n')
    with pytest.raises(InputError, match=r"belongs above \[derive\]"):
        Target.load(tmp_path / "target.toml")


def test_a_capacity_may_be_derived(tmp_path):
    target = Target(capacity="capacity", derive={"capacity": "stock - reserved"})
    target.save(tmp_path / "target.toml")
    assert Target.load(tmp_path / "target.toml") == target


def test_replacing_a_targets_condition_is_said():
    target = Target(min_impact=0.8, where="status <> 'Withdrawn'")
    with pytest.warns(DataWarning) as warnings:
        audit(applications(), target=target, where="TRUE", **HIRED)
    assert any("does not apply: status <> 'Withdrawn'" in str(each.message) for each in warnings)
