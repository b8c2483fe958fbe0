"""Recognising a value, or a header, as the name of a sex, a race or a band of ages."""

import re

from evenrank.data.names import name_key

# The categories of the EEO-1 report, each with a pattern for the spellings that it is known by.
CATEGORIES = {
    "sex": {"Male": r"^(m|males?|m[ae]n)$", "Female": r"^(f|females?|wom[ae]n)$"},
    "race": {
        "Hispanic or Latino": r"hispanic|\blatin[oaxe]",
        "White": r"white|\bcaucasian",
        "Black or African American": r"black|african.american",
        "Native Hawaiian or Pacific Islander": r"hawaii|pacific|^nho?pi$",
        "Asian": r"\basian",
        "Native American or Alaska Native": r"native.american|american.indian|alaska|^ai.?an$",
        "Two or More Races": r"(two|2).or.more|^(two|2) ?\+|multi|mixed",
    },
}
_NOT_HISPANIC = re.compile(r"\bno[nt].?hispanic( or latin\w+|.latin\w+)?")
_AGES = re.compile(
    r"(aged? )?((under|over|below|above|[<>≤≥]=?) ?\d\d|\d\d ?([-–]|to) ?\d\d"
    r"|\d\d ?(\+|(and|or|&) (over|older|above|under|younger)))( years)?"
)
_STATUSES = re.compile(r"veteran|disab")


def plain_words(text: str) -> str:
    """A name in lower case, with spaces for underscores."""
    return name_key(text).replace("_", " ")


def category_of(part: str, value: str) -> str | None:
    """The category of "sex" or "race" that a value names. None if it names none, or several."""
    text = _NOT_HISPANIC.sub("", plain_words(value))  # "White (not Hispanic or Latino)" is White.
    if re.search(r"\bno[nt]\b", text):  # "Non-white" is not.
        return None
    found = [name for name, spelling in CATEGORIES[part].items() if re.search(spelling, text)]
    return found[0] if len(found) == 1 else None


def attribute_of(value: str) -> str | None:
    """What a group's name speaks of: "sex", "race", "age" or "status". None if it is unclear."""
    text = plain_words(value)
    if category_of("sex", value):
        return "sex"
    if sex_in(value):  # A crossed group, such as "Asian women".
        return None
    if category_of("race", value):
        return "race"
    if _AGES.fullmatch(text):
        return "age"
    return "status" if _STATUSES.search(text) else None


def sex_in(text: str) -> str | None:
    """The sex that a word of the text names, as in "Women hired". One letter does not count."""
    words = re.findall(r"[a-z]{2,}", plain_words(text))
    return next(filter(None, (category_of("sex", word) for word in words)), None)
