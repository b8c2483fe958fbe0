"""How ids and the names of groups are written as text, and when two spellings are one name.

Imports nothing heavy, because the command line's flags depend on it through `roles.py`.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from numbers import Rational, Real

from evenrank.errors import InputError, option

CROSSED = " & "
# Punctuation at the end of a name, or of a part of a crossed one. Signs such as + and < do count.
_STRAY_PUNCTUATION = re.compile(rf"(?<=[^ .,;:]) ?[.,;:]+(?={CROSSED}|$)")
# The marks that a word processor puts in, each with the one that was typed.
TYPED_MARKS = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": "-"}
_AS_TYPED = str.maketrans(TYPED_MARKS)
_FLAGS = dict.fromkeys(["1", "true", "yes"], True) | dict.fromkeys(["0", "false", "no"], False)


def one_as_text(value: object) -> str:
    """One id or name as it would be typed: the float 7.0, Python's or NumPy's, is `7`."""
    if isinstance(value, (str, int)):  # The usual case skips the slow abstract type checks.
        return str(value)
    if isinstance(value, Real) and not isinstance(value, Rational) and float(value).is_integer():
        return str(int(float(value)))
    return str(value)


def text_key(text: object) -> str:
    """A key that is equal for texts that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).split()).casefold()


def name_key(name: object) -> str:
    """The key of a group or a category.

    As `text_key`, and also equal for `woman` and `woman.`, and for curly and straight quote marks.
    """
    key = text_key(name)
    return _STRAY_PUNCTUATION.sub("", key if key.isascii() else key.translate(_AS_TYPED))


def flags_as_in(name: str, known: Collection[str]) -> str:
    """A name with 1, true or yes, and their opposites, as the `known` names write them.

    That is done for each part of a crossed name in which those have just a yes and a no.
    """
    parts = name.split(CROSSED)
    for at, part in enumerate(parts):
        if (flag := _FLAGS.get(name_key(part))) is not None:
            crossings = (each.split(CROSSED) for each in known)
            used = {each[at] for each in crossings if len(each) == len(parts)}
            spellings = {_FLAGS.get(name_key(value)): value for value in used}
            if len(used) == 2 and spellings.keys() == {True, False}:
                parts[at] = spellings[flag]
    return CROSSED.join(parts)


def as_names(argument: str, values: object, column: str = "a group column") -> tuple[str, ...]:
    """Normalise an argument that takes one group or a list of them to distinct names, in order.

    `argument` is the keyword to name in an error, and `column` what its values come from. None
    gives no names.
    """
    if isinstance(values, Iterable) and not isinstance(values, str):
        listed = list(values)
    else:
        listed = [values]
    is_nested = any(isinstance(value, Iterable) and not isinstance(value, str) for value in listed)
    if is_nested or isinstance(values, Mapping):
        raise InputError(f"{option(argument)} takes a value of {column}, or a list of them")
    return tuple(dict.fromkeys(one_as_text(value) for value in listed if value is not None))
