"""The column flags, which derive from the declaration of roles."""

from dataclasses import dataclass, fields

from typer.testing import CliRunner

from evenrank.cli import app
from evenrank.cli.column_options import AuditTables, RoleFlags, ScoredTables, with_role_flags
from evenrank.data.roles import AuditColumns, ListColumns, Roles


def parsed(kind, *arguments):
    """The options of class `kind` that a command receives for these arguments."""
    received = []
    tree = type(app.app)()

    @tree.command()
    def command(*, options: kind):
        received.append(options)

    result = CliRunner().invoke(tree, arguments)
    assert result.exit_code == 0, result.output
    return received[0]


def test_every_keyword_has_a_flag():
    for kind, keywords in [(ScoredTables, ListColumns), (AuditTables, AuditColumns)]:
        assert keywords.__annotations__.keys() <= {field.name for field in fields(kind)}


def test_flags_become_roles_and_keywords():
    flags = "--item-group sex --group race --cutoff 0 --label y --unknown n/a --propensity 1,0.5"
    tables = parsed(AuditTables, *flags.split())
    shared = {"group": ["sex", "race"], "unknown": ["n/a"]}
    assert tables.audit_columns() == shared | {"cutoff": 0, "label": "y", "propensity": [1, 0.5]}
    assert tables.reader().roles == tables.roles == Roles(**tables.audit_columns())


def test_only_some_flags_are_split_at_commas():
    @dataclass
    @with_role_flags("features", "group")
    class Options(RoleFlags):
        pass

    options = parsed(Options, "--features", "a, b", "--features", "c", "--group", "x,y")
    assert options.roles == Roles(features=["a", "b", "c"], group="x,y")


def test_a_data_set_brings_the_side_tables_that_were_not_given(tmp_path):
    for suffix in ("inter", "user", "item"):
        (tmp_path / f"shop.{suffix}").touch()
    tables = parsed(ScoredTables, "--items", "mine.csv").with_sides_of(tmp_path / "shop.inter")
    assert (tables.users, tables.items.name) == (tmp_path / "shop.user", "mine.csv")
