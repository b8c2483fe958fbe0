"""The roles that a table's columns can play, such as `score` or `user_group`.

Each role is declared once, as a field of `Roles`. `ROLES` lists those declarations, and the
command line's flags, the keys of a target file and the search for columns by their usual names
all derive from it. To add a role, declare it in `Roles`, add it to the TypedDict of the jobs that
take it, and write the code that reads the column.

Imports nothing heavy, so that `evenrank --help` stays quick. `role_columns.py` matches roles to
the columns of a frame.
"""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum
from numbers import Integral, Real
from typing import Any, Self, TypedDict

from evenrank.data.names import as_names, text_key
from evenrank.data.sql.syntax import about_expression, parse
from evenrank.data.zone_names import checked_zone
from evenrank.errors import InputError, check_number, option
from evenrank.limits import MAX_DERIVED, check_limit

# The roles that put a list in order, and all the roles that say where a row stands in its list.
ORDER = ("score", "rank")
PLACES = (*ORDER, "position")
# The value of `propensity` that asks for an estimate from the click log itself.
ESTIMATE = "estimate"
# The value of `propensity` by which the user vouches that clicks need no correction.
NO_PROPENSITY = "none"
PROPENSITY_RANGE = "a propensity is a chance: above 0, and at most 1"

RoleValue = str | float | bool | list[str] | list[float] | dict[str, str]
# The argument `favorable`: one value of an outcome's column, or several.
Outcomes = str | float | Sequence[str | float]


class Level(Enum):
    """What a role's values describe: a row, a list, a list's recipient, or a thing ranked."""

    ROW = "row"
    LIST = "list"
    USER = "user"
    ITEM = "item"


@dataclass(frozen=True, kw_only=True)
class Role:
    """The declaration of one role.

    Attributes:
        name: The keyword in Python and in a target file. The flag is the same, with hyphens.
        level: What its values describe.
        help: One or two sentences, as the command line shows them.
        aliases: The usual names of its column, likeliest first, as `columns.plain_name` spells
            them. A role with none is read only when the user names its column.
        several: Whether it takes a list of values.
        names_column: Whether its value is a column's name. Such roles stand under `[columns]` in
            a target file, and the others are top-level keys.
        is_id: Whether its column holds ids, which must never be parsed as numbers.
        is_attribute: Whether its column may come from a side table of users or items.
        opposite_flag: If its value is true or false, the flag that says false.
        comma_separated: Whether its flag also takes several names with commas between them.
        metavar: What stands for its value in the command line's help.
        other_flags: Further spellings of its flag.
    """

    name: str
    level: Level
    help: str
    aliases: tuple[str, ...] = ()
    several: bool = False
    names_column: bool = True
    is_id: bool = False
    is_attribute: bool = False
    opposite_flag: str | None = None
    comma_separated: bool = False
    metavar: str = "COLUMN"
    other_flags: tuple[str, ...] = ()


def _role(level: Level, help: str, *, several: bool = False, **traits: object) -> Any:
    """A field of `Roles` that carries its declaration. `traits` are other fields of `Role`."""
    declaration = {"level": level, "help": help, "several": several, **traits}
    return field(default=() if several else None, metadata=declaration)


def _found_by_name(contents: str) -> str:
    return f"The column of {contents}, if not found by name."


_USER_ALIASES = ("user", "userid", "uid", "customer", "customerid", "seeker", "seekerid")
_ITEM_ALIASES = (
    *("item", "itemid", "iid", "movie", "movieid", "product", "productid"),
    *("docid", "candidateid", "applicantid", "jobid"),
)


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The column that the user named for each role. Compares and hashes by value.

    A role left as None is looked for under its usual names, if it has any. A role that takes
    several values accepts one name or a list, and holds a tuple.

    `query` tells lists apart, and `user` says who receives them: one user may make several
    queries. If `impression` is given, it tells lists apart, and `query` is the search that they
    answer.
    """

    query: str | None = _role(
        Level.LIST,
        _found_by_name("query ids"),
        aliases=("query", "queryid", "qid", *_USER_ALIASES),
        is_id=True,
    )
    user: str | None = _role(
        Level.USER, _found_by_name("user ids"), aliases=_USER_ALIASES, is_id=True
    )
    item: str | None = _role(
        Level.ITEM, _found_by_name("item ids"), aliases=_ITEM_ALIASES, is_id=True
    )
    score: str | None = _role(
        Level.ROW, _found_by_name("scores"), aliases=("score", "scores", "prediction")
    )
    rank: str | None = _role(Level.ROW, _found_by_name("ranks"), aliases=("rank", "ranking"))
    position: str | None = _role(
        Level.ROW, "The column of places where rows were shown, gaps and all."
    )
    label: str | None = _role(
        Level.ROW,
        _found_by_name("relevance labels"),
        aliases=("label", "labels", "relevance", "relevant"),
    )
    rating: str | None = _role(
        Level.ROW, _found_by_name("ratings"), aliases=("rating", "ratings", "stars")
    )
    timestamp: str | None = _role(
        Level.ROW, _found_by_name("times"), aliases=("timestamp", "datetime", "time", "date")
    )
    period: str | None = _role(Level.LIST, "The column of periods, or of times with --every.")
    group: Sequence[str] = _role(
        Level.ITEM,
        "The protected group of what is ranked. Repeat to cross columns.",
        several=True,
        is_attribute=True,
        other_flags=("--item-group",),
    )
    user_group: Sequence[str] = _role(
        Level.USER,
        "The protected group of those who receive the lists. Repeat to cross columns.",
        several=True,
        is_attribute=True,
    )
    watch: Sequence[str] = _role(
        Level.ITEM,
        "Other attributes, to audit before and after.",
        several=True,
        is_attribute=True,
        comma_separated=True,
        metavar="COLUMNS",
    )
    features: Sequence[str] = _role(
        Level.ROW,
        "The model's columns, separated by commas. By default all but the query, item, label, "
        "score, rank, group and attribute.",
        several=True,
        is_attribute=True,
        comma_separated=True,
        metavar="COLUMNS",
    )
    drop: Sequence[str] = _role(
        Level.ROW, "Columns to leave out.", several=True, comma_separated=True, metavar="COLUMNS"
    )
    category: str | None = _role(Level.ITEM, "Item categories, separated by |.", is_attribute=True)
    person: str | None = _role(Level.ITEM, "People in many lists count once.", is_attribute=True)
    attribute: str | None = _role(
        Level.ITEM, "A continuous protected attribute, such as age.", is_attribute=True
    )
    provider: str | None = _role(
        Level.ITEM, "Who owns each item, such as a seller.", is_id=True, is_attribute=True
    )
    capacity: str | None = _role(
        Level.ITEM, "The most lists that each item may be in.", is_attribute=True
    )
    by: Sequence[str] = _role(
        Level.LIST,
        "The target must also hold within each of these segments.",
        several=True,
        is_attribute=True,
    )
    impression: str | None = _role(
        Level.LIST, "Tells apart the times that one query's list was shown.", is_id=True
    )
    selected: str | None = _role(
        Level.ROW, "Who was selected, or with --count how many. Replaces the top k."
    )
    count: str | None = _role(Level.ROW, "How many people each row stands for.")
    propensity: str | Sequence[float] | None = _role(
        Level.ROW,
        "For clicks, the chance of being seen: estimate, a column, 1,0.5,0.3, or none.",
        names_column=False,
        metavar="HOW",
    )
    cutoff: float | str | None = _role(
        Level.ROW,
        "Scores of X or better are selected, such as 0.7 or 70%.",
        names_column=False,
        metavar="X",
    )
    unknown: Sequence[str] = _role(
        Level.ROW,
        "A value that names no group, such as NA. Plain non-answers, such as Declined, already "
        "do not; except:Declined keeps one as a group. Repeatable.",
        several=True,
        names_column=False,
        metavar="VALUE",
    )
    favorable: Sequence[str] = _role(
        Level.ROW,
        "A good value of the decision, or else of the label or rating: Approved, or 0 in a column "
        "of rejections. Repeatable.",
        several=True,
        names_column=False,
        metavar="VALUE",
    )
    lower_is_better: bool | None = _role(
        Level.ROW,
        "Which end of the scores is the good one. For a risk, it is the lower.",
        names_column=False,
        opposite_flag="--higher-is-better",
    )
    where: str | None = _role(
        Level.ROW,
        "Keep only the rows for which this SQL condition is true.",
        names_column=False,
        metavar="SQL",
    )
    derive: tuple[tuple[str, str], ...] = _role(
        Level.ROW,
        "Add or replace a column by an SQL expression. Repeatable.",
        several=True,
        names_column=False,
        metavar="NAME=SQL",
    )
    timezone: str | None = _role(
        Level.ROW,
        "The zone whose days and months count, such as America/New_York.",
        names_column=False,
        metavar="ZONE",
    )

    def __post_init__(self) -> None:
        self._assign({role.name: getattr(self, role.name) for role in ROLES})

    def _assign(self, values: Mapping[str, object]) -> None:
        """Check and set the roles among `values`, on an instance that is still being built."""
        for name, value in values.items():
            if role := ROLE_BY_NAME.get(name):
                object.__setattr__(self, name, _checked(role, value))
        if self.cutoff is not None and self.selected:
            raise InputError(f"give {option('selected')} or {option('cutoff')}, not both")

    def stated(self) -> dict[str, RoleValue]:
        """The roles that have a value, by name, with lists for tuples as JSON and TOML want."""
        stated: dict[str, RoleValue] = {}
        for role in ROLES:
            value = getattr(self, role.name)
            if value in (None, ()):
                continue
            if role.name == "derive":
                stated[role.name] = dict(value)
            else:
                stated[role.name] = list(value) if isinstance(value, tuple) else value
        return stated

    def overridden(self, given: Mapping[str, object]) -> Self:
        """A copy in which each role that `given` has, and not as None, takes that value.

        Keys that name no role are ignored, so a job can pass all its keywords. `selected` and
        `cutoff` are two ways to say who was selected, so either replaces the other. Derived columns
        join those that there are, and replace only their namesakes.
        """
        changes = {name: value for name, value in given.items() if value is not None}
        if self.derive and (added := _derivations(changes.get("derive"))):
            changes["derive"] = dict(self.derive) | dict(added)
        if "selected" in changes or "cutoff" in changes:
            return self.without("selected", "cutoff")._changed(changes)
        return self._changed(changes)

    def favorable_under(self, given: Mapping[str, object]) -> Sequence[str]:
        """Its `favorable`, once a call's roles replace these. It never passes to another column."""
        changed = self.overridden(given)
        before, after = (roles.selected or roles.label or roles.rating for roles in (self, changed))
        if self.selected and not changed.selected:
            return ()
        if self.favorable and before and after and text_key(before) != text_key(after):
            raise InputError(
                f"the target's favorable is about column {before!r}, and the outcome is now "
                f"{after!r}; say which of its values are good with {option('favorable')}"
            )
        return self.favorable

    def without(self, *names: str) -> Self:
        """A copy in which these roles have no value."""
        return self._changed(dict.fromkeys(names))

    def only(self, names: Iterable[str]) -> Self:
        """A copy with just these roles, such as the keys of a job's TypedDict."""
        kept = set(names)
        if ("where" in kept and self.where) or ("derive" in kept and self.derive):
            kept.add("timezone")  # The expressions' dates are in it.
        return self.without(*(role.name for role in ROLES if role.name not in kept))

    def _changed(self, changes: Mapping[str, object]) -> Self:
        changed = copy.copy(self)
        changed._assign(changes)
        return changed

    @property
    def has_top(self) -> bool:
        """Whether each list's top k is what was selected, and not decisions, counts or a cutoff."""
        return not (self.selected or self.count) and self.cutoff is None

    @property
    def cutoff_number(self) -> float | None:
        """The cutoff in the units of the scores as they are read, so 0.7 for 70%."""
        return _cutoff_number(self.cutoff) if isinstance(self.cutoff, str) else self.cutoff

    def is_direction_of(self, column: str) -> bool:
        """Whether `lower_is_better` speaks of this column: the named score, or any if none is."""
        return self.score is None or _letters(self.score) == _letters(column)

    def for_score(self, given: Mapping[str, object]) -> Self:
        """These roles, fit to be overridden by `given`, which may name another column of scores.

        A direction belongs to its column. So it is dropped, or if it was the lower end, asked for.
        """
        score = given.get("score")
        if score is None or given.get("lower_is_better") is not None:
            return self
        if self.is_direction_of(str(score)):
            return self
        if self.lower_is_better:
            raise InputError(
                f"the target says that lower is better in column {self.score!r}; for {score!r}, "
                f"give {option('lower_is_better', True)} or {option('lower_is_better', False)}"
            )
        return self.without("lower_is_better")

    @property
    def weighs_clicks(self) -> bool:
        """Whether the labels are clicks to be divided by a propensity."""
        return self.propensity not in (None, NO_PROPENSITY)

    @property
    def ids(self) -> list[str]:
        """The named columns that hold ids."""
        return self._columns_of(role for role in ROLES if role.is_id)

    @property
    def attributes(self) -> list[str]:
        """The named columns that describe users and items, and so may come from a side table."""
        return self._columns_of(role for role in ROLES if role.is_attribute)

    @property
    def column_names(self) -> list[str]:
        """All the columns that are named, for whatever role."""
        names = self._columns_of(role for role in ROLES if role.names_column)
        return [*names, self.propensity] if isinstance(self.propensity, str) else names

    @property
    def sql_columns(self) -> list[str]:
        """The columns that `derive` and `where` read."""
        expressions = filter(None, [*(sql for _, sql in self.derive), self.where])
        return list(dict.fromkeys(name for sql in expressions for name in parse(sql).columns))

    def sources_of(self, names: Iterable[str]) -> list[str]:
        """These columns, and all that they are derived from, at any remove."""
        found = list(names)
        for name, sql in reversed(self.derive):
            if _letters(name) in map(_letters, found):
                found += parse(sql).columns
        return list(dict.fromkeys(found))

    def _columns_of(self, roles: Iterable[Role]) -> list[str]:
        names: list[str] = []
        for role in roles:
            if value := getattr(self, role.name):
                names += value if role.several else [value]
        return list(dict.fromkeys(names))

    def columns(self) -> dict[str, str]:
        """The columns that give the lists, their order and their labels, as results report them."""
        reported = "query", "item", "label", *PLACES, "selected", "count", "impression"
        return {role: column for role in reported if (column := getattr(self, role))}


ROLES: tuple[Role, ...] = tuple(
    Role(name=declared.name, **declared.metadata) for declared in fields(Roles)
)
ROLE_BY_NAME: Mapping[str, Role] = {role.name: role for role in ROLES}


class Expressions(TypedDict, total=False):
    """The SQL that every job applies to a table before it reads any role, and its time zone."""

    where: str | None
    derive: Mapping[str, str] | None
    timezone: str | None


class ListColumns(Expressions, total=False):
    """The roles that every job on scored lists takes as keywords."""

    group: str | Sequence[str] | None
    user_group: str | Sequence[str] | None
    category: str | None
    provider: str | None
    by: str | Sequence[str] | None
    unknown: str | Sequence[str] | None
    query: str | None
    user: str | None
    item: str | None
    score: str | None
    rank: str | None
    lower_is_better: bool | None


class AuditColumns(ListColumns, total=False):
    """The roles that the audit and the monitor take as keywords."""

    position: str | None
    label: str | None
    person: str | None
    selected: str | None
    favorable: Outcomes | None
    cutoff: float | str | None
    count: str | None
    propensity: str | Sequence[float] | None
    impression: str | None


def as_propensity(given: object) -> str | tuple[float, ...] | None:
    """Normalise `propensity` to `ESTIMATE`, `NO_PROPENSITY`, a column's name, or chances.

    Text such as `1,0.5,0.3` is a list of chances, one for each position.
    """
    if given is None:
        return None
    if isinstance(given, str):
        if (word := given.strip().casefold()) in (ESTIMATE, NO_PROPENSITY):
            return word
        try:
            given = [float(part) for part in given.split(",")]
        except ValueError:
            return str(given)
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, dict) else []
    if not values or not all(isinstance(value, Real) for value in values):
        raise InputError(
            f"{option('propensity')} takes {ESTIMATE!r}, {NO_PROPENSITY!r}, the name of a column, "
            "or a list of numbers, one for each position"
        )
    if outside := [value for value in values if not 0 < value <= 1]:
        raise InputError(f"{option('propensity')} has {outside[0]:g}; {PROPENSITY_RANGE}")
    return tuple(map(float, values))


def _checked(role: Role, value: object) -> object:
    """A role's value in the one form that `Roles` holds, or an InputError."""
    if role.name == "unknown":
        return as_names(role.name, value)
    if role.name == "favorable":
        return as_names(role.name, value, "a column of outcomes")
    if role.name == "derive":
        return _derivations(value)
    if role.name == "propensity":
        return as_propensity(value)
    if role.several:
        return _column_names(value)
    if value is None:
        return None
    if role.name == "cutoff":
        return _cutoff(value)
    if role.name == "timezone":
        return checked_zone(_text(role.name, value))
    if role.opposite_flag:
        return _true_or_false(role, value)
    if role.name == "where":
        return _expression(None, _text(role.name, value))
    if not role.names_column:
        return _text(role.name, value)
    return _column_name(role, value)


def _cutoff(value: object) -> float | str:
    """A number, or text such as `70%`. That stays text, as it fits only some columns of scores."""
    if not isinstance(value, str):
        return check_number("cutoff", value, -math.inf)
    text = "".join(value.split()).replace("−", "-")
    try:
        number = check_number("cutoff", _cutoff_number(text), -math.inf)
    except ValueError:
        raise InputError(
            f"{option('cutoff')} must be a finite number or a percentage, such as 0.7 or 70%, "
            f"not {value!r}"
        ) from None
    return text if text.endswith("%") else number


def _cutoff_number(text: str) -> float:
    # As a cell is parsed, so that 57% is exactly 0.57. Dividing by 100 would round twice.
    return float(f"{text[:-1]}e-2" if text.endswith("%") else text)


def _true_or_false(role: Role, value: object) -> bool:
    # NumPy's booleans equal Python's, and this module must not import NumPy.
    if isinstance(value, Real) != isinstance(value, bool) or value not in (True, False):
        raise InputError(f"{option(role.name)} takes true or false, not {value!r}")
    return bool(value)


def _letters(column: str) -> str:
    return "".join(filter(str.isalnum, column)).casefold()


def _text(argument: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{option(argument)} takes some text, not {value!r}")
    return value.strip()


def _expression(name: str | None, sql: str) -> str:
    """The SQL of a derived column, or of `where`, once it is known to parse."""
    with about_expression(name):
        parse(sql)
    return sql


def _derivations(given: object) -> tuple[tuple[str, str], ...]:
    """`derive` as pairs of a name and an expression, in order.

    It may be a mapping, such pairs, or texts such as `older=age >= 40`.
    """
    if given is None:
        return ()
    entries = list(given.items()) if isinstance(given, Mapping) else given
    derivations: dict[str, str] = {}
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        pair = entry.split("=", 1) if isinstance(entry, str) else entry
        parts = pair if isinstance(pair, list | tuple) else ()
        if len(parts) != 2 or not all(isinstance(part, str) and part.strip() for part in parts):
            raise InputError(
                f"{option('derive')} takes a column's name and an SQL expression, as in "
                f"older=age >= 40, not {entry!r}"
            )
        name, expression = (part.strip() for part in parts)
        if name in derivations:
            raise InputError(f"{option('derive')} gives the column {name!r} twice")
        check_limit("derived columns", len(derivations) + 1, MAX_DERIVED)
        derivations[name] = _expression(name, expression)
    return tuple(derivations.items())


def _column_name(role: Role, name: object) -> str:
    # pandas numbers the columns of a frame that has no header.
    if isinstance(name, str | Integral):
        return str(name)
    if role.name == "category" and isinstance(name, list | tuple):
        raise InputError("category takes one column's name; to choose some, use only_categories=")
    raise InputError(f"{option(role.name)} takes one column's name, not a {type(name).__name__}")


def _column_names(names: object) -> tuple[str, ...]:
    if names is None:
        return ()
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"give a column's name or a list of names, not a {type(names).__name__}")
    return tuple(dict.fromkeys(names))
