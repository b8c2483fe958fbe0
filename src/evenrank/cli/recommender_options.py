"""Options that `train recommender` and `evaluate recommender` share."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli.options import option
from evenrank.errors import InputError, check_count

if TYPE_CHECKING:
    from evenrank.data.interactions import Interactions
    from evenrank.evaluation.recommender.audits import Auditor
    from evenrank.fairness.target import Target
    from evenrank.models.slim import BalancedSLIM

_L1 = "The penalty that keeps neighbourhoods small. By default 1 or more, to suit the data."
_L2 = "The penalty that spreads weight. By default 100, scaled to the ratings if used."
_BALANCE = "The strength of the balance term; 0 is plain SLIM.  [default: 25]"
_SWEPT = ("equity", "min_impact", "min_exposure", "provider_floor", "capacity", "max_per_provider")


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
    provider: options.Provider = None
    by: options.By = None
    unknown: options.Unknown = None
    protected: options.Protected = None
    k: options.K = 10
    pool: Annotated[
        int | None,
        option("A target starts from each user's N best. By default 10 × k, or 100.", "N"),
    ] = None

    def read(
        self,
        source: Path,
        running: options.Running,
        target: "Target | None",
        *,
        use_genres: bool,
        timestamp: str | None = None,
        **reading: Any,
    ) -> "Auditor":
        """The interactions, ready to audit. With `use_genres`, a data set's own genres count."""
        from evenrank.data.columns import lookup_column
        from evenrank.data.interaction_table import read_interactions
        from evenrank.data.marketplace import Marketplace, read_marketplace
        from evenrank.data.readers.sources import has_sides
        from evenrank.data.roles import Roles
        from evenrank.data.sides import read_side
        from evenrank.evaluation.recommender.audits import Auditor
        from evenrank.metrics.measurement import MetricSettings

        category, sides = self.category, self.with_sides_of(source)
        if category is not None and not self.user_group:
            raise InputError(
                "categories are compared between groups of users: give --user-group too"
            )
        if self.by and target is None:
            raise InputError("--by names the segments in which a target must hold: state one")
        capacity = target.capacity_column if target else None
        is_market = bool(target and target.market_metrics)
        users: Any = sides.users
        items: Any = sides.items
        if is_market or self.provider or self.by:
            # Read once, as each may be a pipe.
            users = read_side(users, "user", self.encoding, self.user)
            items = read_side(items, "item", self.encoding, self.item, self.provider)
        if category is None and self.user_group and use_genres and has_sides(source):
            items = read_side(items, "item", self.encoding, self.item)
            category = None if items is None else lookup_column(items, "genres")
        named: Any = {"user": self.user, "item": self.item, "provider": self.provider}
        data = read_interactions(
            self.source(source),
            Roles(**named, rating=self.rating, timestamp=timestamp, unknown=self.unknown or ()),
            user_groups=self.user_group,
            item_groups=self.group,
            categories=category,
            users=users,
            items=items,
            encoding=self.encoding,
            keep=list(filter(None, [self.provider, capacity, *(self.by or ())])),
            **reading,
        )
        market = None
        if is_market or self.provider or self.by:
            listed = lookup_column(items, category) if category and items is not None else None
            market = read_marketplace(
                data.users,
                Marketplace.of(data),
                users=users,
                items=items,
                category=listed if is_market else None,
                provider=_stated(data, data.items.name, items, self.provider),
                capacity=_stated(data, data.items.name, items, capacity),
                by=_stated(data, data.users.name, users, *(self.by or ())),
                offers_new=is_market,
                needs_groups=bool(target and target.is_on_groups),
            )
        settings = MetricSettings(self.protected, random_state=running.seed, n_jobs=running.jobs)
        return Auditor(replace(data, columns=None), check_count("k", self.k), settings, market)


def _stated(data: "Interactions", key: str, side: Any, *names: str | None) -> Any:
    """A side table covers what nobody has met, so its columns come before the interactions' own."""
    from evenrank.data.columns import lookup_column

    def found_in(table: Any) -> list[str]:
        found = [table is not None and name and lookup_column(table, name) for name in names]
        return [str(own) for own in found] if all(found) else []

    if not found_in(side) and data.columns is not None and (own := found_in(data.columns)):
        return data.columns[list(dict.fromkeys([key, *own]))]
    return list(names) if names[1:] else next(iter(names), None)


def _values(text: str, metavar: str = "X,...") -> Any:
    return option(f"Target: {text}.", metavar)


@dataclass
class Outcomes(options.Market):
    """As `options.Outcome`, with several values for a threshold that is one number."""

    provider_floor: Annotated[
        list[str] | None, _values("each provider gets X times its fair share of the slots")
    ] = None  # type: ignore[assignment]
    capacity: Annotated[
        list[str] | None,
        _values("an item is in at most N lists, or as a column says", "N,...|COLUMN"),
    ] = None  # type: ignore[assignment]
    max_per_provider: Annotated[
        list[str] | None, _values("a list has at most N items of one provider", "N,...")
    ] = None  # type: ignore[assignment]
    equity: Annotated[list[str] | None, _values("each category's E@k is from 1/(1+X) to 1+X")] = (
        None
    )
    min_impact: Annotated[
        list[str] | None, _values("every item group's impact ratio is at least X")
    ] = None
    min_exposure: Annotated[
        list[str] | None, _values("the same for position-weighted exposure")
    ] = None
    only_categories: options.OnlyCategories = None
    min_group_share: options.MinGroupShare = None

    def targets(self, k: int) -> list["Target"]:
        """One for each combination of the values."""
        given = options.given(self)
        values = {name: self._numbers(name, given.pop(name)) for name in _SWEPT if name in given}
        return [
            options.Outcome(**given, **dict(zip(values, own, strict=True))).target(k)
            for own in product(*values.values())
        ]

    @staticmethod
    def _numbers(name: str, given: list[str]) -> list[Any]:
        try:
            numbers = options.number_list(f"--{name.replace('_', '-')}", given)
        except InputError:
            if name == "capacity" and len(given) == 1:
                return given
            raise
        is_count = name in ("capacity", "max_per_provider")
        return [int(n) if is_count and n.is_integer() else n for n in dict.fromkeys(numbers)]


def _parse_shares(text: str) -> str | dict[str, float]:
    """`equal`, `proportional`, or a mapping from `F=0.4,M=0.6`."""
    return options.shares_by_group("--shares", [text]) if "=" in text else text
