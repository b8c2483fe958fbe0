"""The options that say where a command finds its columns: role flags and side tables.

The flags are generated from the declarations in `data/roles.py`, so a role has one spelling and
one help text in every command. A command takes one of these dataclasses as a parameter, and
`app.py` turns its fields into options.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self, TypeGuard, TypeVar

import typer

from evenrank.cli.options import Columns, Encoding, Sheet, option
from evenrank.data.roles import ROLE_BY_NAME, ROLES, AuditColumns, ListColumns, Role, Roles

if TYPE_CHECKING:
    from os import PathLike

    from evenrank.data.candidate_table import TableReader


@dataclass
class RoleFlags:
    """Base of the option classes that `with_role_flags` gives a flag for some roles."""

    @property
    def roles(self) -> Roles:
        """The roles whose flags were given."""
        given = {}
        for role in ROLES:
            value = getattr(self, role.name, None)
            given[role.name] = split_at_commas(value) if role.comma_separated else value
        return Roles().overridden(given)


_Flags = TypeVar("_Flags", bound=RoleFlags)
_Keywords = TypeVar("_Keywords", bound=ListColumns)


def with_role_flags(*names: str) -> Callable[[type[_Flags]], type[_Flags]]:
    """A class decorator that adds a field, and so a flag, for each of these roles.

    It goes below `@dataclass`. Read the values through `.roles`, which mypy can check.
    """

    def decorate(options: type[_Flags]) -> type[_Flags]:
        flags = {name: _annotation(ROLE_BY_NAME[name]) for name in names}
        options.__annotations__ = flags | options.__annotations__
        for name in names:
            setattr(options, name, None)
        return options

    return decorate


def _annotation(role: Role) -> object:
    """The type hint from which Typer builds a role's flag."""
    spellings = f"--{role.name.replace('_', '-')}", *role.other_flags
    if role.opposite_flag:
        both = f"{spellings[0]}/{role.opposite_flag}"
        return Annotated[bool | None, typer.Option(both, help=role.help, show_default=False)]
    flag = typer.Option(*spellings, metavar=role.metavar, help=role.help)
    if role.several:
        return Annotated[list[str] | None, flag]
    return Annotated[str | None, flag]


def split_at_commas(values: list[str] | None) -> list[str]:
    """The names in an option that may be repeated or given as a comma-separated list."""
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


@dataclass
class FileFlags(RoleFlags):
    """How to read a command's files."""

    encoding: Encoding = None
    sheet: Sheet = None
    columns: Columns = None

    def source(self, table: Path) -> "PathLike[str]":
        """The main table, with the header that --columns gives and the sheets of --sheet."""
        from evenrank.data.readers.sources import with_header, with_sheet

        return with_sheet(with_header(table, self.columns), self.sheet, is_main=True)

    def optional_source(self, table: Path | None) -> "PathLike[str] | None":
        """A table that is laid out like the main one, and may not have been given."""
        from evenrank.data.readers.sources import with_header

        return with_header(self.side(table), self.columns)

    def side(self, table: Path | None) -> "PathLike[str] | None":
        """A table that has a header of its own, and may not have been given."""
        from evenrank.data.readers.sources import with_sheet

        return with_sheet(table, self.sheet)


@dataclass
@with_role_flags("user", "item")
class Tables(FileFlags):
    """The side tables, and the id columns that join them."""

    users: Annotated[Path | None, option("A side table of users.", "TABLE")] = None
    items: Annotated[Path | None, option("A side table of items.", "TABLE")] = None

    def with_sides_of(self, table: Path) -> Self:
        """A copy in which the side tables that come with `table` replace those not given."""
        from evenrank.data.entity_reader import side_source

        return replace(
            self,
            users=side_source(self.users, table, "user"),
            items=side_source(self.items, table, "item"),
        )

    def reader(self, roles: Roles | None = None, *, reads_requests: bool = False) -> "TableReader":
        """A reader with these side tables, for `roles` or else for the flags' roles."""
        from evenrank.data.candidate_table import TableReader

        users, items = self.side(self.users), self.side(self.items)
        return TableReader(
            roles or self.roles,
            users,
            items,
            self.encoding,
            reads_requests=reads_requests,
            filters=True,
        )

    def _keywords(self, kind: type[_Keywords]) -> _Keywords:
        given = self.roles.only(kind.__annotations__).stated()
        assert _has_keys_of(given, kind)
        return given


def _has_keys_of(given: object, kind: type[_Keywords]) -> TypeGuard[_Keywords]:
    """`Roles` has checked the values, so the keys decide whether a dict is of this TypedDict."""
    return isinstance(given, dict) and given.keys() <= kind.__annotations__.keys()


@dataclass
@with_role_flags("query")
class ListTables(Tables):
    """For a table of lists, which need have no scores."""


@dataclass
@with_role_flags(*ListColumns.__annotations__, "label", "favorable")
class ScoredTables(ListTables):
    """For scored lists with groups, as the re-ranker reads them."""


@dataclass
@with_role_flags(*AuditColumns.__annotations__)
class AuditTables(ScoredTables):
    """For lists, click logs or decisions, as the audit and the monitor read them."""

    def audit_columns(self) -> AuditColumns:
        """The flags that were given, as the keywords of `audit` or `monitor`."""
        return self._keywords(AuditColumns)
