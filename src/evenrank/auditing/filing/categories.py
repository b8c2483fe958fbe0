"""The rule's categories of sex and race, and the recognition of a table's values as those.

Values are never merged or renamed. Recognising them serves to tell which column is which, to show
a category that nobody is in, and to point out values that may be non-answers.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from evenrank.data.demographics import CATEGORIES, category_of, plain_words
from evenrank.errors import listing

TITLES = {"sex": "sex", "race": "race/ethnicity"}
_COLUMN_NAMES = {"sex": "sex|gender", "race": r"\brac(e|ial)|ethnic"}


class Column(NamedTuple):
    """The table's column of sex or of race.

    Attributes:
        part: "sex" or "race".
        name: The column's name.
        values: Its groups. There are none if it has too few to compare.
    """

    part: str
    name: str
    values: tuple[str, ...]

    @property
    def missing(self) -> list[str]:
        """The rule's categories that no value was recognised as."""
        found = {category_of(self.part, value) for value in self.values}
        return [name for name in CATEGORIES[self.part] if name not in found]

    @property
    def unrecognised(self) -> list[str]:
        """The values that were not recognised as one of the rule's categories."""
        return [value for value in self.values if category_of(self.part, value) is None]

    @property
    def rows(self) -> list[str]:
        """The rows of its table: the values, and then the missing categories, shown as empty.

        A missing category is left out if an unrecognised value could be standing for it.
        """
        if self.unrecognised or not self.values:
            return list(self.values)
        return [*self.values, *self.missing]

    def notes(self) -> Iterator[str]:
        """Sentences on where the column's values and the rule's categories differ."""
        where = f"column {self.name!r}"
        if not self.values:
            yield f"There is no table by {TITLES[self.part]}, as {where} holds only one category."
        elif self.unrecognised:
            sentence = (
                f"Counted as they stand in {where}, and not recognised as the rule’s categories "
                f"of {TITLES[self.part]}: {listing(self.unrecognised)}."
            )
            if self.missing:
                sentence += f" Nothing there was recognised as {listing(self.missing)}."
            yield sentence
        elif self.missing:
            yield f"Nobody in {where} is counted as {listing(self.missing)}."
        for category in CATEGORIES[self.part]:
            same = [value for value in self.values if category_of(self.part, value) == category]
            if len(same) > 1:
                yield f"In {where}, {listing(same)} are counted apart, and all read as {category}."


def sex_and_race(values: Mapping[str, Sequence[str]]) -> list[Column]:
    """Tell which of one or two columns is which, from each column's name and `values`.

    They are returned in the given order. The first is sex, unless the other reading fits better.
    """

    def fit(columns: list[Column]) -> int:
        recognised = sum(len(column.values) - len(column.unrecognised) for column in columns)
        named = [
            re.search(_COLUMN_NAMES[column.part], plain_words(column.name)) for column in columns
        ]
        return recognised + sum(match is not None for match in named)

    readings = [
        [Column(part, name, tuple(values[name])) for part, name in zip(parts, values, strict=False)]
        for parts in (["sex", "race"], ["race", "sex"])
    ]
    return max(readings, key=fit)
