"""Reading interactions together with their market, for training and evaluating in one call.

`BalancedSLIM.meet` sees only side tables. Here the interactions are still at hand, so providers,
capacities and segments may also be among their columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from evenrank.data.columns import lookup_column
from evenrank.data.entity_reader import (
    AttributeLike,
    EntityReader,
    column_names,
    read_side,
    side_source,
)
from evenrank.data.favorable_ratings import are_about_ratings, no_ratings_error
from evenrank.data.frames import TableLike
from evenrank.data.interaction_table import read_interactions
from evenrank.data.interactions import Interactions
from evenrank.data.marketplace import Marketplace, read_marketplace
from evenrank.data.names import as_names
from evenrank.data.readers.sources import has_sides, with_header
from evenrank.data.roles import Roles
from evenrank.data.sql.record import EXPRESSIONS
from evenrank.errors import InputError, option
from evenrank.fairness.target import Target
from evenrank.models.slim.correction import is_about_items
from evenrank.models.slim.market import MarketColumns


@dataclass(frozen=True, kw_only=True)
class Sources:
    """The tables of one call.

    Attributes:
        interactions: A table, a MovieLens folder or zip, or a sparse matrix.
        test: Held-out interactions, laid out like the others.
        users, items: Side tables.
        roles: The names of the user, item, rating and timestamp columns, and the time zone.
        header: The column names of `interactions` and `test`, if their files have none.
        encoding: That of the text files.
    """

    interactions: TableLike | sparse.spmatrix | sparse.sparray
    test: TableLike | None = None
    users: TableLike | None = None
    items: TableLike | None = None
    roles: Roles
    header: str | Sequence[str] | None = None
    encoding: str | None = None


def read_with_market(
    sources: Sources,
    given: MarketColumns,
    target: Target | None,
    *,
    use_genres: bool,
    timed: bool | None,
    dated: bool | None,
    repeats: bool = False,
) -> tuple[Interactions, Marketplace]:
    """Read the interactions, and the attributes that are `given` or else named by the `target`.

    With `use_genres`, a data set's own genres are the categories, unless others are given.
    `timed`, `dated` and `repeats` are those of `read_interactions`.
    """
    columns = _with_target_columns(given, target)
    is_market = target is not None and is_about_items(target)
    needs_market = is_market or columns.provider is not None or columns.by is not None
    provider_column = columns.provider if isinstance(columns.provider, str) else None
    roles = replace(
        sources.roles, provider=provider_column, unknown=as_names("unknown", columns.unknown)
    )
    if target is not None:
        roles = replace(
            roles, user=roles.user or target.roles.user, item=roles.item or target.roles.item
        )
    if target is not None and (timed, dated) != (False, False):
        roles = roles.overridden(
            target.roles.only(["timestamp", "timezone"]).stated()
            | roles.only(["timestamp", "timezone"]).stated()
        )
    if target is not None and are_about_ratings(target.roles):
        given_roles = roles.only(["rating", "favorable"]).stated()
        if not roles.favorable:
            target.roles.favorable_under(given_roles)
        roles = roles.overridden(target.roles.only(["rating", "favorable"]).stated() | given_roles)
    if target is not None:
        stated = target.roles.only(EXPRESSIONS).overridden(roles.only(EXPRESSIONS).stated())
        roles = roles.without(*EXPRESSIONS).overridden(stated.stated())
    users = side_source(sources.users, sources.interactions, "user")
    items = side_source(sources.items, sources.interactions, "item")
    category, user_table, item_table = columns.category, None, None
    # A side table that is needed twice is read here, as it may be a pipe.
    if needs_market:
        users = user_table = read_side(
            users, "user", sources.encoding, roles.user, attributes=[columns.by]
        )
        items = item_table = read_side(
            items,
            "item",
            sources.encoding,
            roles.item,
            provider_column,
            attributes=[category, columns.capacity],
        )
    may_use_genres = use_genres and category is None and columns.user_group is not None
    if may_use_genres and has_sides(sources.interactions):
        items = item_table = read_side(items, "item", sources.encoding, roles.item)
        category = None if item_table is None else lookup_column(item_table, "genres")
    data = read_interactions(
        with_header(sources.interactions, sources.header),
        roles,
        user_groups=columns.user_group,
        item_groups=columns.group,
        categories=category,
        users=users,
        items=items,
        timed=timed,
        dated=dated,
        repeats=repeats,
        test=with_header(sources.test, sources.header),
        encoding=sources.encoding,
        keep=[*_names(columns.provider), *_names(columns.capacity), *_names(columns.by)],
    )
    if sources.roles.favorable and data.outcome is None:
        raise no_ratings_error()
    user_table, item_table = data.sides.get("user", user_table), data.sides.get("item", item_table)
    data = replace(data, sides={})
    if not needs_market:
        return data, Marketplace.of(data)
    # Groups and categories were read with the interactions. A market may offer further items, so
    # they are read again if they can speak of those. `read_marketplace` sees to named groups.
    has_group = is_market and _is_by_id(columns.group, data, sources)
    has_category = is_market and (
        bool(_columns_in(item_table, _names(category))) or _is_by_id(category, data, sources)
    )
    market = read_marketplace(
        data.users,
        Marketplace.of(data),
        users=user_table,
        items=item_table,
        group=columns.group if has_group else None,
        category=category if has_category else None,
        provider=_located(columns.provider, item_table, data.columns, data.items.name),
        capacity=_located(columns.capacity, item_table, data.columns, data.items.name),
        by=_located(columns.by, user_table, data.columns, data.users.name),
        offers_new=is_market,
        needs_groups=target is not None and target.needs("group"),
        needs_user_groups=target is not None and target.needs("user_group"),
    )
    if has_group and market.item_groups:
        market = replace(market, item_groups=market.item_groups.without(roles.unknown))
    return replace(data, columns=None), market


def _with_target_columns(given: MarketColumns, target: Target | None) -> MarketColumns:
    """The `given` columns over the target's. Refuses those that nothing could use."""
    columns = given.over(MarketColumns() if target is None else MarketColumns.of(target.roles))
    if columns.by is not None and target is None:
        raise InputError(
            f"{option('by')} names the segments in which a target must hold: state one"
        )
    if columns.category is None or columns.user_group is not None:
        return columns
    if target is not None and given.category is None:
        return columns if target.needs("category") else replace(columns, category=None)
    raise InputError(
        f"categories are compared between groups of users: give {option('user_group')} too"
    )


def _names(given: AttributeLike | None) -> list[str]:
    return column_names(given, (), n_rows=0)


def _columns_in(table: pl.DataFrame | None, names: list[str]) -> list[str]:
    """The table's own spelling of each name, or nothing unless it has them all."""
    found = [] if table is None else [lookup_column(table, name) for name in names]
    return [column for column in found if column] if all(found) else []


def _is_by_id(given: AttributeLike | None, data: Interactions, sources: Sources) -> bool:
    """Whether an attribute of the items came with their ids, and not by name or by position."""
    table = sources.interactions
    index = table.index if is_pandas_dataframe(table) else None
    reader = EntityReader("item", data.items, index=index, is_matrix=sparse.issparse(table))
    return given is not None and reader.is_by_id(given)


def _located(
    given: AttributeLike | None, side: pl.DataFrame | None, kept: pl.DataFrame | None, key: str
) -> AttributeLike | None:
    """Columns that only the interactions have, as a frame by id. Anything else stays as it is.

    A side table comes first, as it also covers those who have no interactions.
    """
    names = _names(given)
    if kept is None or _columns_in(side, names) or not (found := _columns_in(kept, names)):
        return given
    return kept[list(dict.fromkeys([key, *found]))]
