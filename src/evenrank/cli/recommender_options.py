"""Options that `train recommender` and `evaluate recommender` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenrank.errors import InputError, check_count

if TYPE_CHECKING:
    from evenrank.evaluate.recommender.audits import Auditor
    from evenrank.models.slim import BalancedSLIM

_L1 = "The penalty that keeps neighbourhoods small. By default 1 or more, to suit the data."
_L2 = "The penalty that spreads weight. By default 100, scaled to the ratings if used."
_BALANCE = "The strength of the balance term; 0 is plain SLIM.  [default: 25]"


def _number(text: str, metavar: str = "X") -> Any:
    return typer.Option(metavar=metavar, help=text)


def sweep(text: str) -> Any:
    """An option that takes several numbers, repeated or separated by commas."""
    return typer.Option(metavar="X,...", help=text)


Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A table of interactions, or a MovieLens folder or zip."),
]
Neighbors = Annotated[
    str | None,
    typer.Option(
        metavar="SIDE", help="users or items. By default the side with groups, else items."
    ),
]
L1 = Annotated[float | None, _number(_L1)]
L2 = Annotated[float | None, _number(_L2)]
Balance = Annotated[float | None, _number(_BALANCE)]
L1Values = Annotated[list[str] | None, sweep(_L1)]
L2Values = Annotated[list[str] | None, sweep(_L2)]
BalanceValues = Annotated[list[str] | None, sweep(_BALANCE)]
Shares = Annotated[
    str,
    typer.Option(
        "--shares", metavar="SHARES", help="equal, proportional, or by group as in F=0.4,M=0.6."
    ),
]
BalanceFor = Annotated[
    list[str] | None,
    typer.Option(metavar="GROUP", help="Balance only this group's neighbourhoods. Repeatable."),
]
UseRatings = Annotated[
    bool, typer.Option("--use-ratings", help="Train on the ratings' values, not on ones.")
]
MinRating = Annotated[float | None, _number("Lower ratings count as seen but not liked.")]
MaxNeighbors = Annotated[
    int | None, _number("Solve approximately, among N candidates for each target.", "N")
]
Tol = Annotated[float | None, _number("The optimality violation at which the solver stops.")]
MemoryBudget = Annotated[
    float | None, _number("Memory for the solver. By default what the machine allows.", "GB")
]
Pool = Annotated[
    int | None,
    _number("A target chooses among each user's N best. By default 10 × k, or 100.", "N"),
]


def parse_shares(text: str) -> str | dict[str, float]:
    """`equal`, `proportional`, or a mapping from `F=0.4,M=0.6`."""
    if "=" not in text:
        return text
    try:
        pairs = [part.rsplit("=", 1) for part in text.split(",")]
        return {name.strip(): float(share) for name, share in pairs}
    except ValueError:
        raise InputError(
            f"--shares takes groups and numbers, as in F=0.4,M=0.6; got {text!r}"
        ) from None


def build_model(**params: Any) -> "BalancedSLIM":
    """An option that was not given leaves the model's own default."""
    from evenrank.models.slim import BalancedSLIM

    return BalancedSLIM(**{name: value for name, value in params.items() if value is not None})


def read_data(
    source: Path,
    model: "BalancedSLIM",
    *,
    k: int,
    user_group: list[str] | None,
    group: list[str] | None,
    category: str | None,
    use_genres: bool,
    protected: str | None,
    **reading: Any,
) -> "Auditor":
    """Read the interactions, ready to audit `model`. `reading` goes to `read_interactions`.

    With `use_genres`, MovieLens needs no --category.
    """
    from evenrank.data.groups import CROSSED
    from evenrank.data.interactions import read_interactions
    from evenrank.data.movielens import is_movielens
    from evenrank.evaluate.recommender.audits import Auditor

    if category is not None and not user_group:
        raise InputError("categories are compared between groups of users: give --user-group too")
    if category is None and user_group and use_genres and is_movielens(source):
        category = "genres"
    data = read_interactions(
        source, user_groups=user_group, item_groups=group, categories=category, **reading
    )
    return Auditor(
        data=data,
        k=check_count("k", k),
        user_title=CROSSED.join(user_group or []),
        item_title=CROSSED.join(group or []),
        category_title=category or "",
        protected=protected,
        seed=model.random_state,
        n_jobs=model.n_jobs,
    )
