"""evenrank's exceptions and warnings, with the helpers that check arguments and word messages."""

import logging
import math
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType


class EvenrankError(Exception):
    """A problem that the user can mend. The command line prints it and exits with status 2."""

    def __str__(self) -> str:
        return printable(super().__str__())


# What stands for an id or a value in an error's public words.
WITHHELD = "(withheld)"


class InputError(EvenrankError, ValueError):
    """Bad data or a bad argument.

    The message may quote ids and values, so the server never sends it to a client. It sends
    `public`, or a general refusal if the error declares none.

    Args:
        message: What is wrong, and how to mend it.
        public: The same with no id or value from the data. It may name columns and row numbers.

    Example:
        >>> InputError("there is no user 'ann'", public=f"there is no user {WITHHELD}").public
        'there is no user (withheld)'
    """

    def __init__(self, message: str, *, public: str | None = None) -> None:
        super().__init__(message)
        self.public = public


def public_error(message: str) -> InputError:
    """An error whose message holds no id or value, so that a server may send it as it is."""
    return InputError(message, public=message)


class ModelFileError(InputError):
    """A model file that is damaged, foreign, or from a newer release."""


class MissingExtraError(EvenrankError, ImportError):
    """An optional dependency is not installed."""


class EvenrankWarning(UserWarning):
    """Base of evenrank's warnings."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DataWarning(EvenrankWarning):
    """The data was usable, but something in it was merged, left out or too sparse."""


class UnusedValueWarning(DataWarning):
    """An argument names a value that the data does not hold, so it may be mistyped."""


class ConvergenceWarning(EvenrankWarning):
    """A solver stopped short of its tolerance."""


class SideEffectWarning(EvenrankWarning):
    """Meeting the target made a watched attribute worse, or reversed a feature's sign."""


class TargetMissedWarning(EvenrankWarning):
    """A fairness target was not met. The command line exits with status 3."""


_flags: Mapping[str, str] | None = None
log = logging.getLogger("evenrank")


@contextmanager
def naming_flags(irregular: Mapping[str, str] | None) -> Iterator[None]:
    """Within the block, `option` names command-line flags and not Python's arguments.

    A flag is the argument's name with hyphens, unless `irregular` maps it to another. None goes
    back to naming arguments.
    """
    global _flags
    before, _flags = _flags, irregular
    try:
        yield
    finally:
        _flags = before


def option(name: str, value: object = ...) -> str:
    """An argument as its user would type it: `user_group=`, or `--user-group` in a command."""
    if _flags is None:
        return f"{name}=" if value is ... else f"{name}={value!r}"
    flag = _flags.get(name, f"--{name.replace('_', '-')}")
    if name == "lower_is_better" and value is False:
        return "--higher-is-better"
    return flag if value is ... or value is True else f"{flag} {str(value).lower()}"


def in_python() -> bool:
    """Whether messages go to a caller in Python, and not to the user of a command."""
    return _flags is None


def flag_hint(name: str) -> str:
    """` (--name)` in a command, for a flag that has no argument in Python."""
    return "" if _flags is None else f" ({option(name)})"


def option_name(name: str) -> str:
    """As `option`, for an argument as a noun: `where` in Python, and `--where` in a command."""
    return option(name).rstrip("=") if name.isidentifier() else name


def printable(text: str, keep: str = "\n") -> str:
    """Spell out control characters, so that a name cannot steer a terminal or break a page."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


def note(message: str, category: type[DataWarning] = DataWarning) -> None:
    """Tell the user, by a `DataWarning`, what was done to their data."""
    warnings.warn(message, category, stacklevel=3)


@contextmanager
def about_file(path: object) -> Iterator[None]:
    """Name the file in any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{printable(str(path), keep='')}: {error}") from None


def shortened(text: str, longest: int) -> str:
    """The text, or its start and an ellipsis, so that it is not taken for another name."""
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def listing(values: Iterable[object], most: int = 12, longest: int = 120) -> str:
    """Quote the first few values for a message, each `shortened` to the `longest` length."""
    values = list(values)
    shown = ", ".join(repr(shortened(str(value), longest)) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def capitalised(text: str) -> str:
    """The text with a capital first letter. Unlike `str.capitalize`, it leaves the rest alone."""
    return text[0].upper() + text[1:]


def plural(count: int, noun: str, irregular: str | None = None) -> str:
    """A count with its noun, as in "1 list" or "2,000 lists". `irregular` replaces noun + "s"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {irregular or noun + 's'}"


def in_a_row(texts: Sequence[str], word: str) -> str:
    """The texts joined by commas, with `word` before the last, as in "a, b and c"."""
    return f" {word} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def check_choice(name: str, value: object, valid: Collection[str]) -> str:
    """Return the valid option that `value` spells, in any case and with - for _."""
    spelled = str(value).strip().lower().replace("-", "_")
    for option in valid:
        if spelled == option.replace("-", "_"):
            return option
    raise InputError(f"{option_name(name)} cannot be {value!r}; choose from {listing(valid)}")


def check_number(name: str, value: object, low: float = 0, high: float = math.inf) -> float:
    """Return `value` if it is a finite number from `low` to `high`."""
    number = math.nan
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            number = float(value)
    if not (math.isfinite(number) and low <= number <= high):
        raise InputError(f"{option_name(name)} must be a finite number{_span(low, high, value)}")
    return number


def check_count(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    """Return `value` if it is a whole number from `low` to `high`."""
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"{option_name(name)} must be a whole number{_span(low, high, value)}")
    return int(value)


def _span(low: float, high: float, value: object) -> str:
    if high < math.inf:
        return f" from {low:,} to {high:,}, not {value!r}"
    if low > -math.inf:
        return f" of at least {low:,}, not {value!r}"
    return f", not {value!r}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}, from evenrank's '{extra}' extra: "
            f'run pip install ".[{extra}]" in the evenrank folder'
        ) from error


def __getattr__(name: str) -> type[InputError]:
    # It is scikit-learn's too, which takes a second to import, so it is made on first use.
    if name != "NotFittedError":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    bases = InputError, import_module("sklearn.exceptions").NotFittedError
    return globals().setdefault(
        name, type(name, bases, {"__doc__": "A model was used before fit."})
    )
