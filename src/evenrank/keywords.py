"""The keywords that state a target, each declared once with its type and its help.

Python's keyword arguments, the keys of a target file and the command line's flags all derive from
these declarations. The module imports nothing heavy, so that `--help` stays quick.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, TypedDict

DEFAULT_K = 10
# The words that `max_changed` takes beside a count. `AUTO` leaves it unstated.
HALF, NO_LIMIT, AUTO = "half", "none", "auto"


class Keyword(NamedTuple):
    """How a keyword is written on the command line.

    Attributes:
        form: What its text is parsed as. "shares" is `group=0.2`; it and "names" may be repeated.
        metavar: What stands for its value in the help.
        help: One sentence.
        flag: Its flag, if that is not the keyword with hyphens.
        splits_at_commas: Whether commas part its names. A group's name may hold one.
        is_policy: Whether it says how constraints are met or judged, and bounds nothing itself.
    """

    form: Literal[
        "number", "count", "count or column", "count or word", "word", "names", "shares", "switch"
    ]
    metavar: str | None
    help: str
    flag: str | None = None
    splits_at_commas: bool = False
    is_policy: bool = False

    @property
    def is_swept(self) -> bool:
        """Whether an evaluation's flag takes several values: a threshold, or `max_changed`."""
        is_numeric = self.form in ("number", "count", "count or column", "shares")
        return (is_numeric and not self.is_policy) or self.form == "count or word"


class OutcomeKeywords(TypedDict, total=False):
    """Those that bound what the top k of the lists hold, which re-ranking can meet."""

    min_impact: Annotated[
        float | None, Keyword("number", "R", "Every group's impact ratio is at least R.")
    ]
    min_exposure: Annotated[
        float | None, Keyword("number", "R", "Every group's exposure ratio is at least R.")
    ]
    equity: Annotated[
        float | None, Keyword("number", "T", "Each category's E@k is from 1/(1+T) to 1+T.")
    ]
    only_categories: Annotated[
        str | Sequence[str] | None,
        Keyword("names", "NAME", "Limit --equity to this category.", "--only-category"),
    ]
    min_share: Annotated[
        Mapping[str, float] | None,
        Keyword("shares", "GROUP=X", "A group gets at least this share."),
    ]
    max_share: Annotated[
        Mapping[str, float] | None, Keyword("shares", "GROUP=X", "A group gets at most this share.")
    ]
    share_of: Annotated[
        str | None,
        Keyword("word", "WHAT", "What those are shares of: slots (the default) or exposure."),
    ]
    provider_floor: Annotated[
        float | None,
        Keyword("number", "F", "Each provider gets F times its fair share of the slots."),
    ]
    provider_shares: Annotated[
        str | None, Keyword("word", "RULE", "Fair shares: catalogue (the default) or equal.")
    ]
    capacity: Annotated[
        int | str | None,
        Keyword("count or column", "N", "An item is in at most N lists, or as a column says."),
    ]
    max_per_provider: Annotated[
        int | None, Keyword("count", "N", "A list has at most N items of one provider.")
    ]
    max_changed: Annotated[
        int | str | None,
        Keyword(
            "count or word",
            "N|half|none",
            "Replace at most N rows of a list, or more if the target needs it; none is no limit. "
            "By default half, under floors and shares.",
            is_policy=True,
        ),
    ]
    min_group_share: Annotated[
        float | None,
        Keyword(
            "number", "X", "Groups under this share, such as 0.02, take no part.", is_policy=True
        ),
    ]


class RerankKeywords(OutcomeKeywords, total=False):
    """With what a re-ranker has to be told of candidates that it did not retrieve itself."""

    whole_pool: Annotated[
        bool | None,
        Keyword("switch", None, "Each list holds all its candidates, however few.", is_policy=True),
    ]


class TargetKeywords(RerankKeywords, total=False):
    """All of them, with those that need relevance labels and those that set an audit's policy."""

    min_accuracy: Annotated[
        float | None, Keyword("number", "R", "The least ratio of two user groups' NDCG.")
    ]
    constraint: Annotated[
        str | Sequence[str] | None,
        Keyword(
            "names",
            "NAME",
            "Limit --tolerance to this gap, such as cross_group.",
            splits_at_commas=True,
        ),
    ]
    tolerance: Annotated[float | None, Keyword("number", "X", "The widest pairwise gap.")]
    checks: Annotated[
        str | Sequence[str] | None,
        Keyword(
            "names",
            "NAMES",
            "Judge only these metrics, such as impact_ratio.",
            splits_at_commas=True,
            is_policy=True,
        ),
    ]
    reference: Annotated[
        str | Sequence[str] | None,
        Keyword(
            "names",
            "GROUP",
            "Compare with this group, not the highest; one for each column.",
            is_policy=True,
        ),
    ]


KEYWORDS: dict[str, Keyword] = {
    name: annotation.__metadata__[0] for name, annotation in TargetKeywords.__annotations__.items()
}


def check_keywords(function: str, given: Mapping[str, object], accepted: type) -> None:
    """Raise Python's usual TypeError for a keyword that the TypedDict `accepted` lacks."""
    for name in given:
        if name not in accepted.__annotations__:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
