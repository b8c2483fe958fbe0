"""The options that `train recommender` and `evaluate recommender` share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenrank.cli import options
from evenrank.cli.column_options import Tables, with_role_flags
from evenrank.cli.options import option

if TYPE_CHECKING:
    from evenrank.models.slim import BalancedSLIM

_L1 = "The penalty that keeps neighbourhoods small. By default 1 or more, to suit the data."
_L2 = "The penalty that spreads weight. By default 100, scaled to the ratings if used."
_BALANCE = "The strength of the balance term; 0 is plain SLIM.  [default: 25]"

Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A table of interactions, or a MovieLens folder or zip."),
]
L1 = Annotated[float | None, option(_L1, "X")]
L2 = Annotated[float | None, option(_L2, "X")]
Balance = Annotated[float | None, option(_BALANCE, "X")]
L1Values = Annotated[list[str] | None, option(_L1, "X,...")]
L2Values = Annotated[list[str] | None, option(_L2, "X,...")]
BalanceValues = Annotated[list[str] | None, option(_BALANCE, "X,...")]


@dataclass
class SlimOptions:
    """The parameters of `BalancedSLIM`, but for the three that an evaluation can sweep."""

    neighbors: Annotated[
        str | None, option("users or items. By default the side with groups, else items.", "SIDE")
    ] = None
    shares: Annotated[
        str, option("equal, proportional, or by group as in F=0.4,M=0.6.", "SHARES", "--shares")
    ] = "equal"
    balance_for: Annotated[
        list[str] | None, option("Balance only this group's neighbourhoods. Repeatable.", "GROUP")
    ] = None
    use_ratings: Annotated[
        bool, option("Train on the ratings' values, not on ones.", None, "--use-ratings")
    ] = False
    damp: Annotated[
        bool, option("Train on log2(1 + rating), for counts such as plays.", None, "--damp")
    ] = False
    half_life: Annotated[
        float | None, option("Favour what was liked lately: this long ago counts half.", "DAYS")
    ] = None
    repeats: Annotated[
        bool, option("Recommend items again, as for repeat purchases.", None, "--repeats")
    ] = False
    min_rating: Annotated[
        float | None, option("Lower ratings count as seen but not liked.", "X")
    ] = None
    max_neighbors: Annotated[
        int | None, option("Solve approximately, among N candidates for each row.", "N")
    ] = None
    tol: Annotated[
        float | None, option("The optimality violation at which the solver stops.", "X")
    ] = None
    memory_budget: Annotated[
        float | None, option("Memory for the solver. By default what the machine allows.", "GB")
    ] = None

    def model(
        self,
        running: options.RunFlags,
        l1: float | None = None,
        l2: float | None = None,
        balance: float | None = None,
    ) -> "BalancedSLIM":
        """The unfitted model. An option that was not given leaves the model's default."""
        from evenrank.models.slim import BalancedSLIM

        is_by_group = "=" in self.shares
        model = BalancedSLIM(
            neighbors=self.neighbors,
            l1=l1,
            l2=l2,
            shares=options.shares_by_group("--shares", [self.shares])
            if is_by_group
            else self.shares,
            balance_for=self.balance_for,
            use_ratings=self.use_ratings,
            damp=self.damp,
            half_life=self.half_life,
            repeats=self.repeats,
            min_rating=self.min_rating,
            max_neighbors=self.max_neighbors,
            memory_budget=self.memory_budget,
            n_jobs=running.jobs,
            random_state=running.seed,
        )
        return replace(
            model,
            balance=model.balance if balance is None else balance,
            tol=model.tol if self.tol is None else self.tol,
        )


@dataclass
@with_role_flags(
    "rating",
    "favorable",
    "timestamp",
    "timezone",
    "where",
    "derive",
    "user_group",
    "group",
    "category",
    "provider",
    "by",
    "unknown",
)
class InteractionOptions(Tables):
    """The columns of the interactions and their side tables, and two options of the lists."""

    protected: options.Protected = None
    pool: Annotated[
        int | None,
        option("A target starts from each user's N best. By default 10 × k, or 100.", "N"),
    ] = None
