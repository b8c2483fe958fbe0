"""Why a check has no value, cannot pass or fails: a code with values, and the words for each code.

Code that finds a problem builds a `Reason` with one of the constants or functions below. Code that
has to tell problems apart compares reasons or their codes, and never their words.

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
    {option:k}            the option k; {switch:k} is that option set to true

Any other format is that of a number. To add a reason, call `_declare` with its template.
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
        elif part.field == "switch":
            words.append(option(part.format, True))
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


def _declare(code: str, template: str, public: str | None = None) -> Reason:
    """Register a code's template, and any other one for its public words.

    Returns the reason with no values, which is complete if the template takes none.
    """

    def parse(text: str) -> tuple[_Part, ...]:
        pieces = Formatter().parse(text)
        return tuple(_Part(literal, name, style or "") for literal, name, style, _ in pieces)

    _WORDINGS[code] = _Wording(parse(template), parse(public or template))
    return Reason(code)


# Reasons that hold another reason, or a text.

_declare("recorded", "{text:recorded}", "withheld, as it is a sentence from an older model file")
_declare("by_definition", "{text:fixed}")
_declare("no_upper_bound", "no upper bound: {cause:reason}")
_declare("in_segment", "{cause:reason} in segment {segment:segment}")
_declare("there", "{cause:reason} there")
_declare(
    "among_other_groups",
    "{cause:reason}; among the other groups it is {value:.6g}",
    "{cause:reason}",
)


def recorded(text: str) -> Reason:
    """A sentence from a model file of format 4 or older. It may hold names, so none is public."""
    return Reason("recorded", {"text": text})


def by_definition(text: str) -> Reason:
    """A metric's `undefined` text, from its entry in the registry. Never pass data as `text`."""
    return Reason("by_definition", {"text": text})


def no_upper_bound(cause: Reason) -> Reason:
    """An interval is open above, because its denominator could be 0."""
    return Reason("no_upper_bound", {"cause": cause})


def in_segment(cause: Reason, segment: str | None) -> Reason:
    """`cause`, with the name of the segment in which it holds, if any."""
    return cause if segment is None else Reason("in_segment", {"cause": cause, "segment": segment})


def there(cause: Reason) -> Reason:
    """`cause`, where the sentence around it has already named the segment."""
    return Reason("there", {"cause": cause})


def among_other_groups(cause: Reason, value: float) -> Reason:
    """A ratio is undefined because of absent groups, and would be `value` without them."""
    return Reason("among_other_groups", {"cause": cause, "value": float(value)})


# There is nothing to measure.

NO_GROUP_SHOWN = _declare("no_group_shown", "no group is shown any")
NO_ROWS = _declare("no_rows", "no list holds a row")
NO_SLOT_FILLED = _declare("no_slot_filled", "no slot is filled")
NOT_TWO_GROUPS = _declare("not_two_groups", "there are not two groups to compare")
NO_ITEM_HAS_PROVIDER = _declare("no_item_has_provider", "no item has a provider")
NO_CHOSEN_PROVIDER = _declare("no_chosen_provider", "no chosen row has a provider")
EMPTY_SEGMENT = _declare("empty_segment", "the segment has no candidates")
NOT_IN_SEGMENT = _declare("not_in_segment", "its lists do not allow it")
LISTS_SPAN_SEGMENTS = _declare(
    "lists_span_segments", "it is a figure of whole lists, and these span several segments"
)
NOT_MEASURABLE = _declare("not_measurable", "these lists do not allow it")
NEEDS_SEGMENTS = _declare("needs_segments", "these lists do not allow it without {option:by}")
NEEDS_LABELS = _declare("needs_labels", "these lists do not allow it without {option:label}")


# Groups that are absent or small.

TOO_FEW_LEFT = _declare("too_few_left", "fewer than two groups are large enough to take part")
SET_ASIDE = _declare("set_aside", "set aside, as under {option:min_group_share}")
_declare("group_without_candidates", "group {groups:names} has no candidates and gets nothing")
_declare("groups_without_candidates", "groups {groups:names} have no candidates and get nothing")
_declare("group_without_lists", "group {groups:names} has no lists and gets nothing")
_declare("groups_without_lists", "groups {groups:names} have no lists and get nothing")
_declare(
    "too_few_rows",
    "a rate needs {needed:d} rows, and there are fewer of {groups:names}; to set small groups "
    "aside, give {option:min_group_share}",
)


def got_nothing(groups: Iterable[str], are_ranked: bool) -> Reason:
    """Some table names these groups, and no list holds them. User groups are not `are_ranked`."""
    names = tuple(map(str, groups))
    who = "group" if len(names) == 1 else "groups"
    lack = "candidates" if are_ranked else "lists"
    return Reason(f"{who}_without_{lack}", {"groups": names})


def too_few_rows(groups: Iterable[str], needed: int) -> Reason:
    """These groups have fewer than `needed` rows, so their selection rates are mostly chance."""
    return Reason("too_few_rows", {"groups": tuple(map(str, groups)), "needed": needed})


# The reference group of a ratio is not the group with the highest rate.

_declare("reference_has_no_rate", "the reference, {group:name}, has no rate above 0")
_declare(
    "reference_is_behind",
    "the reference, {reference:group}, is itself at {ratio:.2f} times the rate of {best:group}",
)
_declare("leader", "{group:group}")
_declare("small_leader", "{group:group}, a group of only {size:,}")
_declare(
    "group_trails",
    "{group:group} is shown to trail, at {ratio:.2f} times the rate of {leader:reason}",
)
_declare(
    "another_group_trails",
    "another group is shown to trail, at {ratio:.2f} times the rate of {leader:reason}",
)
_declare("could_trail", "a group could be under {least:g} times the rate of {leader:reason}")
_declare(
    "small_group_is_highest",
    "{best:group}, a group of only {size:,}, has the highest rate, and {worst:group} is at "
    "{ratio:.2f} times it; to set small groups aside, give {option:min_group_share}",
)


def reference_has_no_rate(group: str) -> Reason:
    """The reference that the user named has a rate of 0, or none."""
    return Reason("reference_has_no_rate", {"group": group})


def reference_is_behind(reference: Group, best: Group, ratio: float) -> Reason:
    """The reference that the user named would itself miss the bound against the `best` group."""
    values: dict[str, Value] = {"reference": reference, "best": best, "ratio": float(ratio)}
    return Reason("reference_is_behind", values)


def _leader(group: Group, size: int | None) -> Reason:
    if size is None:
        return Reason("leader", {"group": group})
    return Reason("small_leader", {"group": group, "size": size})


def shown_to_trail(group: Group | None, ratio: float, leader: Group, size: int | None) -> Reason:
    """`group`, if known, misses the bound against a `leader` that is not the reference.

    `size` is the leader's, if it was too small to be the reference.
    """
    values: dict[str, Value] = {"ratio": float(ratio), "leader": _leader(leader, size)}
    if group is None:
        return Reason("another_group_trails", values)
    return Reason("group_trails", {"group": group, **values})


def could_trail(least: float, leader: Group, size: int | None) -> Reason:
    """As `shown_to_trail`, but the interval lies on both sides of the bound `least`."""
    return Reason("could_trail", {"least": float(least), "leader": _leader(leader, size)})


def small_group_is_highest(best: Group, size: int, worst: Group, ratio: float) -> Reason:
    """The group with the highest rate is too small to be the reference."""
    values: dict[str, Value] = {"best": best, "size": size, "worst": worst, "ratio": float(ratio)}
    return Reason("small_group_is_highest", values)


# The lists may be truncated. `data.truncation.Truncation.doubt` chooses among these.

NO_POOL = _declare("no_pool", "too few lists are longer than k to show who was passed over")
NO_POOL_OR_TIED = _declare(
    "no_pool_or_tied",
    "too few lists are longer than k to show who was passed over, or their scores are tied",
)
NO_POOL_IN_LATEST_LISTS = _declare(
    "no_pool_in_latest_lists",
    "the latest lists do not show who was passed over, as if cut to their top k: give all "
    "candidates with {option:pool}, or a smaller k",
)
ONLY_CHOSEN_ROWS = _declare(
    "only_chosen_rows",
    "the table seems to hold only the rows that were chosen; give all candidates with "
    "{option:pool}",
)
UNKNOWN_PROVIDERS = _declare(
    "unknown_providers",
    "chosen rows of unknown provider could break it; give each item's provider with {option:items}",
)
LISTS_LEFT_SHORT = _declare("lists_left_short", "some lists were left short")
PROVIDERS_HIDDEN = _declare(
    "providers_hidden",
    "the lists may have been cut to their top k, which hides the providers that got nothing; give "
    "the catalogue with {option:items}",
)
MANY_LISTS_TRUNCATED = _declare(
    "many_lists_truncated",
    "in many lists every candidate is in the top k or tied with it; give all the candidates, or a "
    "smaller {option:k}",
)
MISSED_IN_COMPLETE_LISTS = _declare(
    "missed_in_complete_lists", "in the lists that pass someone over, the ratio is missed"
)
_declare(
    "ratio_in_complete_lists",
    "in the lists that pass someone over, the lowest ratio is {ratio:.3f}",
)
_declare(
    "looks_truncated",
    "in {lists:,} lists every candidate is in the top k or tied with it, so they may have been "
    "cut; if they are whole, say {switch:whole_pool}",
)
_declare(
    "not_shown_in_complete_lists",
    "{lists:,} lists may have been cut to their top k, and the others alone do not show it; give "
    "all candidates with {option:pool}",
)


def ratio_in_complete_lists(ratio: float) -> Reason:
    """A ranker's impact ratio misses its bound once the suspect lists are left out."""
    return Reason("ratio_in_complete_lists", {"ratio": float(ratio)})


def looks_truncated(lists: int) -> Reason:
    """So many `lists` pass nobody over that a count over all lists cannot be trusted."""
    return Reason("looks_truncated", {"lists": int(lists)})


def not_shown_in_complete_lists(lists: int) -> Reason:
    """An audit's check no longer passes once this many suspect `lists` are left out."""
    return Reason("not_shown_in_complete_lists", {"lists": int(lists)})


# The table can be read in another way, or leaves something out.

OPEN_TIES = _declare(
    "open_ties", "it depends on how the ties at the cut are broken; give each list a strict order"
)
SCORES_ARE_DECISIONS = _declare(
    "scores_are_decisions",
    "the scores are all 0 or 1, and the top k is not those who score 1; if they are decisions, "
    "name their column with {option:selected}",
)
RANK_GAPS = _declare(
    "rank_gaps",
    "the ranks have gaps in the top k, which were closed up; if they are where rows were shown, "
    "audit them with {option:position}, and else number them from 1",
)
ALL_SELECTED = _declare(
    "all_selected", "everyone who is compared was selected, so the table may lack the rejected"
)
LITTLE_OVERLAP = _declare(
    "little_overlap",
    "most of the selected are in segments that lack one of the groups, or in which everyone was "
    "selected",
)
_NEVER_SHOWN = "were never shown, and clicks say nothing of their pairs"
_declare("rows_never_shown", "{percent:.3g}% of the rows " + _NEVER_SHOWN)
_declare("group_never_shown", "{percent:.3g}% of the rows of {group:group} " + _NEVER_SHOWN)
_declare("recorded_never_shown", "{text:recorded}", "some% of the rows " + _NEVER_SHOWN)


def never_shown(share: float, group: Group | None) -> Reason:
    """A click log never showed this `share` of a `group`'s rows, or else of all rows."""
    if group is None:
        return Reason("rows_never_shown", {"percent": 100 * float(share)})
    return Reason("group_never_shown", {"percent": 100 * float(share), "group": group})


def recorded_never_shown(text: str) -> Reason:
    """The words of `never_shown`, as a ranker's `results_` holds them under "unseen"."""
    return Reason("recorded_never_shown", {"text": text})


# Rankers.

USELESS = _declare(
    "useless",
    "no model orders the data better than chance with most pairs untied, and equal or random "
    "scores are no solution",
)
NO_ROUND_SEEN = _declare("no_round_seen", "the scores after a round have not been seen")
_declare("no_pairs", "there are no pairs for {rates:rates}")
_declare("too_few_clicks", "there are too few clicks for {rates:rates}")
_declare(
    "too_few_lists_to_hold_out",
    "the lists are too few to hold some out, and their parts cannot share a top {k:d}; give a "
    "validation set, or a larger {option:k}",
)


def no_pairs(rates: Iterable[tuple[str, str | None, str | None]], of_clicks: bool) -> Reason:
    """These pairwise rates, each (constraint, group, versus), have no pairs to count."""
    named = tuple((constraint, group, versus) for constraint, group, versus in rates)
    return Reason("too_few_clicks" if of_clicks else "no_pairs", {"rates": named})


def too_few_lists_to_hold_out(k: int) -> Reason:
    """Lists were split by row to hold some out, and their parts are too small for a top `k`."""
    return Reason("too_few_lists_to_hold_out", {"k": int(k)})


# Certificates.

NO_BETTER_THAN_CHANCE = _declare(
    "no_better_than_chance",
    "the model is not shown to order pairs better than chance, which is no solution",
)
_RESTS_ON = "the rate of {groups:groups} rests on the weight of {units:d} "
_declare("rate_of_few_rows", _RESTS_ON + "rows, and a test needs {needed:d}")
_declare("rate_of_few_queries", _RESTS_ON + "queries, and a test needs {needed:d}")


def too_few_units(groups: Iterable[Group], units: int, needed: int, by_row: bool) -> Reason:
    """The rate of one group, or of one over another, rests on too few held-out queries or rows."""
    values: dict[str, Value] = {"groups": tuple(groups), "units": units, "needed": needed}
    return Reason("rate_of_few_rows" if by_row else "rate_of_few_queries", values)


# Live re-ranking.

CAPACITIES_LOST = _declare(
    "capacities_lost", "some chosen items were given no capacity, and may have had one in the fit"
)
STORE_OUT_OF_REACH = _declare(
    "store_out_of_reach",
    "the store is out of reach, so other replicas’ latest requests are not counted",
)
_declare("no_row_has_segment", "no row has a {column:column}")
_declare("no_chosen_capacity", "no item that was chosen has a {column:column}")


def no_row_has_segment(column: str) -> Reason:
    """The target is to hold in each segment, and no request has filled in their `column`."""
    return Reason("no_row_has_segment", {"column": column})


def no_chosen_capacity(column: str | int | None) -> Reason:
    """No item that was served has a value in the `column` of capacities."""
    return Reason("no_chosen_capacity", {"column": str(column)})
