"""Options that `train recommender` and `evaluate recommender` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli.options import option
from evenrank.errors import InputError, check_count

if TYPE_CHECKING:
    from evenrank.evaluate.recommender.audits import Auditor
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
    min_rating: Annotated[
        float | None, option("Lower ratings count as seen but not liked.", "X")
    ] = None
    max_neighbors: Annotated[
        int | None, option("Solve approximately, among N candidates for each target.", "N")
    ] = None
    tol: Annotated[
        float | None, option("The optimality violation at which the solver stops.", "X")
    ] = None
    memory_budget: Annotated[
        float | None, option("Memory for the solver. By default what the machine allows.", "GB")
    ] = None

    def model(self, running: options.Running, **penalties: float | None) -> "BalancedSLIM":
        """An option that was not given leaves the model's own default."""
        from evenrank.models.slim import BalancedSLIM

        params: Any = vars(self) | penalties | {"shares": _parse_shares(self.shares)}
        params = {name: value for name, value in params.items() if value is not None}
        return BalancedSLIM(**params, n_jobs=running.jobs, random_state=running.seed)


@dataclass
class InteractionOptions(options.Tables):
    rating: options.RatingColumn = None
    user_group: options.UserGroup = None
    group: options.Group = None
    category: options.Category = None
    protected: options.Protected = None
    k: options.K = 10
    pool: Annotated[
        int | None,
        option("A target chooses among each user's N best. By default 10 × k, or 100.", "N"),
    ] = None

    def read(
        self,
        source: Path,
        running: options.Running,
        *,
        use_genres: bool,
        timestamp: str | None = None,
        **reading: Any,
    ) -> "Auditor":
        """The interactions, ready to audit. With `use_genres`, a data set's own genres count."""
        from evenrank.data.columns import lookup_column
        from evenrank.data.interactions import read_interactions
        from evenrank.data.readers.sources import has_sides
        from evenrank.data.roles import Roles
        from evenrank.data.sides import read_side
        from evenrank.evaluate.recommender.audits import Auditor
        from evenrank.metrics.measurement import MetricSettings

        category, sides = self.category, self.with_sides_of(source)
        if category is not None and not self.user_group:
            raise InputError(
                "categories are compared between groups of users: give --user-group too"
            )
        if category is None and self.user_group and use_genres and has_sides(source):
            items = read_side(sides.items, "item", self.encoding, self.item)
            category = None if items is None else lookup_column(items, "genres")
        data = read_interactions(
            self.source(source),
            Roles(user=self.user, item=self.item, rating=self.rating, timestamp=timestamp),
            user_groups=self.user_group,
            item_groups=self.group,
            categories=category,
            users=sides.users,
            items=sides.items,
            encoding=self.encoding,
            **reading,
        )
        settings = MetricSettings(self.protected, random_state=running.seed, n_jobs=running.jobs)
        return Auditor(data, check_count("k", self.k), settings)


def _parse_shares(text: str) -> str | dict[str, float]:
    """`equal`, `proportional`, or a mapping from `F=0.4,M=0.6`."""
    return options.shares_by_group("--shares", [text]) if "=" in text else text
