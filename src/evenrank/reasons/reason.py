"""The `Reason` type, and the templates that word it.

Each code has one template. It is filled in when the reason is shown, since an option is spelt
`whole_pool=True` in Python and `--whole-pool` in a command. `Reason.public` fills the same template
with the values left out, for a server whose callers must not learn names or counts.

A template's fields are those of `str.format`, with these formats:

    {x:name}  {x:names}   one name or several, in straight quotes
    {x:group} {x:groups}  one group or a ratio of two, each a pair (group, attribute)
    {x:segment}           a segment's name
    {x:column}            the name of one of the target's columns, which is public
    {x:rates}             pairwise rates, each a triple (constraint, group, versus)
    {x:reason}            another reason
    {x:fixed}             text from the source code, which is public
    {x:recorded}          text from an older model file, which is not
    {option:k}            the option k; {switch:k} is that option set to true, {off:k} to false

Any other format is that of a number. To add a reason, call `declare` with its template.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from string import Formatter
from typing import NamedTuple, TypeAlias

from evenrank.errors import InputError, option

Value: TypeAlias = "str | int | float | Reason | tuple[Value, ...] | None"
Group: TypeAlias = tuple[str | None, str | None]  # a group's name, and its attribute's

_WITHHELD = "(withheld)"
_MOST_NAMES, _LONGEST_NAME, _MOST_RATES = 12, 60, 4


class _Part(NamedTuple):
    """Literal text, and the field that follows it, if any."""

    text: str
    field: str | None
    format: str


class _Wording(NamedTuple):
    full: tuple[_Part, ...]
    public: tuple[_Part, ...]


_WORDINGS: dict[str, _Wording] = {}


@dataclass(frozen=True)
class Reason:
    """A `code`, and the `values` for the fields of its template. `str(reason)` gives its words."""

    code: str
    values: Mapping[str, Value] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.code, frozenset(self.values.items())))

    def __str__(self) -> str:
        return _fill(_WORDINGS[self.code].full, self.values, None)

    def public(self, names: Collection[str] = ()) -> str:
        """The words with "some" for each number, and "(withheld)" for each name not in `names`."""
        return _fill(_WORDINGS[self.code].public, self.values, frozenset(names))

    def to_dict(self) -> dict[str, object]:
        """The code and the values, as JSON can hold them."""
        values = {name: _to_json(value) for name, value in self.values.items()}
        return {"code": self.code, "values": values}

    @classmethod
    def from_dict(cls, stored: object) -> "Reason":
        """The inverse of `to_dict`. Raises InputError unless the values fit a known code."""
        if not isinstance(stored, Mapping) or not isinstance(stored.get("values"), Mapping):
            raise InputError("a check's reason needs a code and its values")
        code = stored.get("code")
        if not isinstance(code, str) or code not in _WORDINGS:
            raise InputError(f"a check has the unknown reason {code!r}")
        reason = cls(code, {name: _from_json(value) for name, value in stored["values"].items()})
        try:
            str(reason), reason.public()
        except (KeyError, TypeError, ValueError, OverflowError):
            raise InputError(f"the values of the reason {code!r} do not fit it") from None
        return reason


def group_name(group: str | None, attribute: str | None) -> str:
    """A group's name in quotes. A code such as 1 or yes gets its column, to mean something."""
    is_code = str(group).isdecimal() or str(group).lower() in ("yes", "no", "true", "false")
    return f"“{attribute} {group}”" if is_code else f"“{group}”"


def within(segment: str | None) -> str:
    """The words that follow the name of a figure about one segment. Empty for no segment."""
    return "" if segment is None else f" in segment “{segment}”"


def _to_json(value: Value) -> object:
    if isinstance(value, Reason):
        return value.to_dict()
    return [_to_json(item) for item in value] if isinstance(value, tuple) else value


def _from_json(value: object) -> Value:
    if isinstance(value, list | tuple):
        return tuple(_from_json(item) for item in value)
    if value is None or isinstance(value, str | int | float):
        return value
    return Reason.from_dict(value)


def _fill(parts: Iterable[_Part], values: Mapping[str, Value], shown: frozenset[str] | None) -> str:
    """Fill in a template. `shown` is None for the full words, or else the names that are public."""
    words = []
    for part in parts:
        words.append(part.text)
        if part.field == "option":
            words.append(option(part.format))
        elif part.field in ("switch", "off"):
            words.append(option(part.format, part.field == "switch"))
        elif part.field is not None:
            words.append(_format(values[part.field], part.format, shown))
    return "".join(words)


def _format(value: Value, style: str, shown: frozenset[str] | None) -> str:
    """One value in words. Raises TypeError if it is not of the kind that `style` takes."""
    match style, value:
        case "reason", Reason() as reason:
            return str(reason) if shown is None else reason.public(shown)
        case "fixed", str(text):
            return text
        case "column", str(name):
            return repr(name)
        case "recorded", str(text):
            return text if shown is None else _WITHHELD
        case "name", str() | None:
            return repr(value) if shown is None or value in shown else _WITHHELD
        case "segment", str(name):
            return f"“{name}”" if shown is None else _WITHHELD
        case "group", (str() | None as name, str() | None as attribute):
            return group_name(name, attribute) if shown is None or name in shown else _WITHHELD
        case "groups", tuple(groups):
            return " over ".join(_format(group, "group", shown) for group in groups)
        case "names", tuple(names):
            quoted = [_format(str(name)[:_LONGEST_NAME], "name", shown) for name in names]
            return _first_few(quoted, _MOST_NAMES, shown)
        case "rates", tuple(rates):
            return _first_few([_format(rate, "rate", shown) for rate in rates], _MOST_RATES, shown)
        case "rate", (str(constraint), group, versus):
            rate = f"{constraint} {_format(group, 'name', shown)}"
            return f"{rate} over {_format(versus, 'name', shown)}" if versus else rate
        case _, int() | float():
            return format(value, style) if shown is None else "some"
    raise TypeError(f"the format {style!r} does not take {type(value).__name__}")


def _first_few(texts: Sequence[str], most: int, shown: frozenset[str] | None) -> str:
    listed = ", ".join(texts[:most])
    if len(texts) <= most:
        return listed
    return f"{listed} and {_format(len(texts) - most, ',', shown)} more"


def declare(code: str, template: str, public: str | None = None) -> Reason:
    """Register a code's template, and any other one for its public words.

    Returns the reason with no values, which is complete if the template takes none.
    """

    def parse(text: str) -> tuple[_Part, ...]:
        pieces = Formatter().parse(text)
        return tuple(_Part(literal, name, style or "") for literal, name, style, _ in pieces)

    _WORDINGS[code] = _Wording(parse(template), parse(public or template))
    return Reason(code)
