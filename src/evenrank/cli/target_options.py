"""The flags that state a target: `--target FILE`, `-k`, and one for each of `evenrank.keywords`.

A command takes one of these dataclasses as a parameter, and `app.py` turns its fields into options.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeGuard, TypeVar

from evenrank.cli.options import number, number_list, option, shares_by_group, swept_shares
from evenrank.errors import InputError
from evenrank.keywords import (
    DEFAULT_K,
    KEYWORDS,
    OutcomeKeywords,
    RerankKeywords,
    TargetKeywords,
)

if TYPE_CHECKING:
    from evenrank.fairness.target import Target

_TYPES = {
    "number": str | None,
    "count": int | None,
    "count or column": str | None,
    "count or word": str | None,
    "word": str | None,
    "names": list[str] | None,
    "shares": list[str] | None,
    "switch": bool,
}
TargetFile = Annotated[
    Path | None,
    option("A TOML file or a saved model. Other flags override it.", "FILE", "--target"),
]


def flag_of(keyword: str) -> str:
    """A target keyword's flag."""
    return KEYWORDS[keyword].flag or f"--{keyword.replace('_', '-')}"


@dataclass
class TargetFlags:
    """Base of the option classes that `with_target_flags` gives a flag for some keywords."""

    target: TargetFile = None
    k: Annotated[
        int | None, option(f"The length of a list.  [default: {DEFAULT_K}]", "N", "-k")
    ] = None

    def keywords(self) -> TargetKeywords:
        """The flags that were given, but for --target and -k, as a job's keywords."""
        given = {name: _parsed(name, value) for name, value in self._given().items()}
        assert _are_target_keywords(given)
        return given

    def _given(self) -> dict[str, object]:
        values = {name: getattr(self, name, None) for name in KEYWORDS}
        return {
            name: value
            for name, value in values.items()
            if value is not None and value is not False and value != []
        }

    @property
    def states_target(self) -> bool:
        """Whether --target or any keyword's flag was given. -k alone states none."""
        return self.target is not None or bool(self._given())

    def resolved(self, roles: Mapping[str, object]) -> "Target":
        """The target of --target, overridden by the other flags and by the given `roles`."""
        from evenrank.fairness.target import resolve_target

        return resolve_target(self.target, {**roles, "k": self.k, **self.keywords()})


def _are_target_keywords(given: object) -> TypeGuard[TargetKeywords]:
    """`Target` checks the values, so the keys decide."""
    return isinstance(given, dict) and given.keys() <= KEYWORDS.keys()


def _parsed(name: str, value: object) -> object:
    """A keyword's value, from what Typer made of its flag."""
    form = KEYWORDS[name].form
    if form == "number" and isinstance(value, str):
        try:
            return number(value)
        except ValueError:
            raise InputError(f"{flag_of(name)} takes one number; got {value!r}") from None
    if form == "shares" and isinstance(value, list):
        return shares_by_group(flag_of(name), value)
    if form == "names" and KEYWORDS[name].splits_at_commas and isinstance(value, list):
        return ",".join(value)
    if form in ("count or column", "count or word") and isinstance(value, str):
        try:
            return _whole_if_possible(float(value))
        except ValueError:
            return value
    return value


def _whole_if_possible(value: float) -> float:
    return int(value) if value.is_integer() else value


_Flags = TypeVar("_Flags", bound=TargetFlags)


def with_target_flags(
    names: Iterable[str], *, swept: bool = False
) -> Callable[[type[_Flags]], type[_Flags]]:
    """A class decorator, to go below `@dataclass`, that adds a flag for each of these keywords.

    With `swept`, those that a sweep can vary take several values.
    """

    def decorate(options: type[_Flags]) -> type[_Flags]:
        flags = {name: _annotation(name, swept and KEYWORDS[name].is_swept) for name in names}
        options.__annotations__ = flags | options.__annotations__
        for name in flags:
            setattr(options, name, False if KEYWORDS[name].form == "switch" else None)
        return options

    return decorate


def _annotation(name: str, is_swept: bool) -> object:
    """The type hint from which Typer builds a keyword's flag."""
    keyword = KEYWORDS[name]
    metavar, text = keyword.metavar, keyword.help
    if keyword.form in ("names", "shares"):
        text += " Repeatable."
    if is_swept:
        metavar = f"{metavar},..."
    if keyword.form == "count or column":
        metavar = f"{metavar}|COLUMN"
    kind = list[str] | None if is_swept else _TYPES[keyword.form]
    return Annotated[kind, option(text, metavar, flag_of(name))]


@dataclass
@with_target_flags(OutcomeKeywords.__annotations__)
class OutcomeFlags(TargetFlags):
    """For a recommender."""


@dataclass
@with_target_flags(RerankKeywords.__annotations__)
class RerankFlags(TargetFlags):
    """For a re-ranker."""


@dataclass
@with_target_flags(TargetKeywords.__annotations__)
class AuditFlags(TargetFlags):
    """For the audit and the monitor."""


@dataclass
@with_target_flags(OutcomeKeywords.__annotations__, swept=True)
class SweptOutcomeFlags(TargetFlags):
    """As `OutcomeFlags`, with several values for each threshold and for `max_changed`."""

    def swept_keywords(self) -> dict[str, object]:
        """As `keywords`, with a list of values for each keyword that `is_swept`."""
        return {
            name: _swept(name, value)
            if KEYWORDS[name].is_swept and isinstance(value, list)
            else _parsed(name, value)
            for name, value in self._given().items()
        }


@dataclass
@with_target_flags(["whole_pool"])
class SweptRerankFlags(SweptOutcomeFlags):
    """Likewise for a re-ranker."""


def _swept(name: str, texts: list[str]) -> object:
    form = KEYWORDS[name].form
    if form == "shares":
        return swept_shares(flag_of(name), texts)
    if form == "count or word":
        return [_parsed(name, part) for text in texts for part in text.split(",")]
    try:
        numbers = list(dict.fromkeys(number_list(flag_of(name), texts)))
    except InputError:
        if form == "count or column" and len(texts) == 1:
            return texts
        raise
    return numbers if form == "number" else list(map(_whole_if_possible, numbers))
