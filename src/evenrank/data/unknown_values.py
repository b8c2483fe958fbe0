"""Which values in a column of groups name no group. Every reader, batch or live, asks here.

Those are the values that the user lists in `unknown=`, and plain non-answers such as
`Prefer not to say`. An entry `except:VALUE` in that list keeps such a value as a group.
"""

import re
from collections.abc import Iterable, Sequence

from evenrank.data.names import CROSSED, name_key

EXCEPT = "except:"

_SAY = r"(self.?)?(say|answer|respond|reply|state|specify|disclose|identify|declare|report|provide)"
_REFUSAL = (
    r"(prefer(s|red)?|choose|chooses|chose|wish(es)?) (not to|to not)|rather not|declined? to"
    r"|refused? to|((do|does|did) not|don.?t|doesn.?t|didn.?t) (wish|want|choose|care) to"
    r"|did not|didn.?t"
)
_ASKED = "(race|ethnicity|sex|gender|age|information|data)"
# The whole value has to match, so `Other or unknown` and `Prefer to self-describe` do not.
_PLAIN = re.compile(
    rf"(i would |i.d |i |would )?({_REFUSAL}) {_SAY}( (my|this) [\w /]+)?"
    r"|unknown|missing|declined?|refused|withheld|blank|no (answer|response|data)"
    r"|(un|not |non.?)(disclosed|specified|stated|reported|provided|answered)"
    r"|not (known|given|recorded|collected)"
    # The last is HMDA's mark for an answer that fits none of its categories.
    rf"|{_ASKED} (unknown|not (available|known|provided|reported|stated)( by .+)?)"
    rf"|unknown {_ASKED}|free form text only"
)
# These can be a non-answer, and can be a group: `NA` is also North America, and `None` a religion.
_NULL = r"#?n[/.]?a|<na>|nan|null|none|\\n|unk|[-?.–—]+|\(?(blank|empty)\)?"
_POSSIBLE = re.compile(
    rf"^({_NULL})$"
    r"|\b(unknown|missing|declin\w+|refused|withheld|opt(ed)?.out|rather not)\b"
    r"|\b(un|not |non.?)(disclosed|specified|stated|reported|provided|given|known|answered)\b"
    r"|\b(un|not |non.?)(declared|identified|indicated|applicable|selected)\b"
    r"|\bnot (available|recorded|collected)\b|\bno (answer|response|data)\b"
    r"|\b(prefer|choose|chose|wish)\w* (to )?not\b|\b(not|don.t) (wish|want)\b"
    r"|\b(did not|didn.t|do not|don.t) (self.?)?(disclose|answer|identify|say|respond|state|know)$"
)


# An id that is all one of these may stand for a missing one. It is written for Arrow to match.
PLACEHOLDER = rf"(?i)^\s*[(\[]?({_NULL}|unknown|missing|undefined|not.(known|available))[)\]]?\s*$"


def _words(value: object) -> str:
    """A value as plain words, so that `PREFER_NOT_TO_SAY` and `(Not stated)` read as phrases."""
    return re.sub(r"(?<=\w)[-_](?=\w)", " ", name_key(value)).strip("()[]")


def is_plain_non_answer(value: object) -> bool:
    """Whether a value can only mean that no group was stated."""
    return _PLAIN.fullmatch(_words(value)) is not None


class UnknownValues:
    """A user's `unknown=`, with the defaults. `value in unknown_values` if it names no group.

    Attributes:
        listed: The values that the user named as unknown.
        kept: Those that the user kept as groups. A value that is in both is unknown.
    """

    def __init__(self, entries: Sequence[str] = ()) -> None:
        self.listed = [entry for entry in entries if not entry.startswith(EXCEPT)]
        self.kept = [entry.removeprefix(EXCEPT) for entry in entries if entry.startswith(EXCEPT)]
        self._listed_keys = set(map(name_key, self.listed))
        self._kept_keys = set(map(name_key, self.kept))

    def __contains__(self, value: object) -> bool:
        return name_key(value) in self._listed_keys or self.by_default(value)

    def by_default(self, value: object) -> bool:
        """Whether it is a plain non-answer of which the user has said nothing."""
        return not self._is_settled(value) and is_plain_non_answer(value)

    def is_in_question(self, value: object) -> bool:
        """Whether it may or may not be a non-answer, and the user has not said which."""
        return not self._is_settled(value) and _POSSIBLE.search(_words(value)) is not None

    def _is_settled(self, value: object) -> bool:
        key = name_key(value)
        return key in self._listed_keys or key in self._kept_keys


def keeping(groups: Iterable[str], entries: Sequence[str] = ()) -> list[str]:
    """The `entries` of `unknown=`, with an exception for each non-answer in these groups' names.

    A model that was saved with such a group has offsets or totals for it, and goes on using them.
    """
    unknown = UnknownValues(entries)
    parts = dict.fromkeys(part for name in groups for part in name.split(CROSSED))
    return [*entries, *(EXCEPT + part for part in parts if unknown.by_default(part))]
