"""From the arguments of a recommender's call to its `Target`, and to the `Marketplace` it is about.

A `Target` can only name columns, but a recommender also takes attributes by id, such as a mapping
from item to provider. `MarketColumns` holds either form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeGuard

import numpy as np
import polars as pl

from evenrank.data.columns import lookup_column, plain_name
from evenrank.data.entity_reader import AttributeLike, column_names, read_side
from evenrank.data.frames import TableLike
from evenrank.data.groups import CROSSED, Groups
from evenrank.data.marketplace import Marketplace, is_by_id, read_marketplace
from evenrank.data.names import as_names
from evenrank.data.non_answers import without_non_answers
from evenrank.data.roles import ROLE_BY_NAME, Roles
from evenrank.data.sql.logs import LaterSides
from evenrank.errors import InputError, option
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target, TargetLike, resolve_target
from evenrank.models.slim.correction import is_about_items
from evenrank.models.slim.fitted import SlimProblem

# The roles of a target's columns that a recommender reads, beside a capacity's.
MARKET_ROLES = ("group", "user_group", "category", "provider", "by")
_UNNAMED = "group"  # The attribute of groups that came as a mapping or an array.


@dataclass(frozen=True, kw_only=True)
class MarketColumns:
    """The attributes of users and items, each as a column's name or as values; None if not given.

    `unknown` has the values that name no group.
    """

    group: AttributeLike | None = None
    user_group: AttributeLike | None = None
    category: AttributeLike | None = None
    provider: AttributeLike | None = None
    by: AttributeLike | None = None
    capacity: AttributeLike | None = None
    unknown: str | Sequence[str] | None = None

    @classmethod
    def of(cls, roles: Roles) -> Self:
        """The columns that `roles` names."""
        return cls(
            group=list(roles.group) or None,
            user_group=list(roles.user_group) or None,
            category=roles.category,
            provider=roles.provider,
            by=list(roles.by) or None,
            capacity=roles.capacity,
            unknown=roles.unknown or None,
        )

    def over(self, defaults: "MarketColumns") -> "MarketColumns":
        """These columns, with `defaults` for those not given. An empty list removes a default."""
        given = {
            role: None if isinstance(value, list | tuple) and not value else value
            for role, value in vars(self).items()
            if value is not None
        }
        return replace(defaults, **given)


def stated_target(
    target: TargetLike | None, k: int | None, keywords: Mapping[str, object], given: MarketColumns
) -> Target:
    """The target of a call, or an InputError if a recommender cannot hold it.

    `k`, the outcome `keywords` and the `given` columns override `target`. An attribute that is
    given as values removes the target's column for it, as that column is not what was used.
    """
    overrides = {**keywords, "k": k, "unknown": given.unknown}
    if is_by_id(keywords.get("capacity")):
        overrides["capacity"] = "capacity"  # The name under which results speak of those values.
    as_values = []
    for role in MARKET_ROLES:
        value = getattr(given, role)
        if _names_columns(role, value):
            overrides[role] = value
        elif value is not None:
            as_values.append(role)
    resolved = resolve_target(target, overrides)
    return resolved.with_roles(resolved.roles.without(*as_values)).for_job(Job.RECOMMENDER)


def with_trained_columns(target: Target, problem: SlimProblem, given: MarketColumns) -> Target:
    """The target, with the columns of any groups that it needs and that only `fit` was given.

    Another job that takes its target from the model then finds them too, with the values
    that named no group in them.
    """
    roles = target.roles
    for role, trained in [("group", problem.item_groups), ("user_group", problem.user_groups)]:
        if not trained or not target.needs(role):
            continue
        is_stated = getattr(given, role) is not None or getattr(roles, role)
        if not is_stated and trained.attribute != _UNNAMED:
            roles = roles.overridden({role: trained.attribute.split(CROSSED)})
        roles = roles.overridden({"unknown": [*roles.unknown, *trained.unknown]})
    return target.with_roles(roles)


def capacities_by_id(keywords: Mapping[str, object]) -> AttributeLike | None:
    """The keyword `capacity`, if it has a value for each item."""
    capacity = keywords.get("capacity")
    return capacity if _is_attribute(capacity) else None


def read_market(
    problem: SlimProblem,
    target: Target,
    given: MarketColumns,
    users: TableLike | None,
    items: TableLike | None,
) -> Marketplace:
    """What `target` is about, for a model that was trained on `problem`.

    The `given` attributes come first, then those of the target's columns that it needs, and then
    the groups of the training data. Named columns are looked for in the side tables.
    """
    unneeded = [role for role in MARKET_ROLES if role != "by" and not target.needs(role)]
    columns = given.over(MarketColumns.of(target.roles.without(*unneeded)))
    provider_column = columns.provider if isinstance(columns.provider, str) else None
    user_table = read_side(users, "user", None, problem.users.name, attributes=[columns.user_group])
    item_table = read_side(
        items, "item", None, problem.items.name, provider_column, attributes=[columns.group]
    )
    sides = LaterSides(problem.expressions, target.roles)
    user_table = sides.rewritten("user", user_table, problem.users)
    item_table = sides.rewritten("item", item_table, problem.items)
    trained_groups = filter(None, [problem.user_groups, problem.item_groups])
    grouped_by = [name for groups in trained_groups for name in groups.attribute.split(CROSSED)]
    sides.check_applied([problem.users.name, problem.items.name, *grouped_by])
    group, user_group, trained = columns.group, columns.user_group, problem.user_groups
    if problem.item_groups and _came_from(problem.item_groups, _lacking(group, item_table)):
        group = None
    if trained and (names := _lacking(user_group, user_table)):
        if not _came_from(trained, names):
            raise _other_user_groups(trained)
        user_group = None
    market = read_marketplace(
        problem.users,
        problem.market,
        users=user_table,
        items=item_table,
        group=group,
        user_group=user_group,
        category=columns.category,
        provider=columns.provider,
        capacity=columns.capacity,
        by=columns.by,
        offers_new=is_about_items(target),
        needs_groups=target.needs("group"),
        needs_user_groups=target.needs("user_group"),
    )
    by_user, by_item = market.user_groups, market.item_groups
    if trained and by_user and user_group is not None:
        by_user = by_user.without(trained.unknown)
        if not np.array_equal(by_user.recode(trained.names).codes, trained.codes):
            raise _other_user_groups(trained)
    if by_user or by_item:
        unknown = as_names("unknown", columns.unknown)
        by_user, by_item = without_non_answers(unknown, by_user, by_item)
    return replace(market, user_groups=by_user, item_groups=by_item)


def _names_columns(role: str, value: object) -> bool:
    """Whether an attribute is a column's name or, for a role that crosses columns, several."""
    if isinstance(value, list | tuple) and ROLE_BY_NAME[role].several:
        # A list that repeats a text holds values.
        return 0 < len(value) == len(column_names(value, (), n_rows=0))
    return isinstance(value, str)


def _is_attribute(value: object) -> TypeGuard[AttributeLike]:
    return is_by_id(value)


def _lacking(given: AttributeLike | None, side: pl.DataFrame | None) -> list[str]:
    """The columns that groups are `given` as, if the side table does not have them all."""
    names = column_names(given, (), n_rows=0) if _names_columns("group", given) else []
    if side is not None and all(lookup_column(side, name) for name in names):
        return []
    return names


def _came_from(trained: Groups, names: list[str]) -> bool:
    """Whether training read these groups from the columns `names`."""
    return list(map(plain_name, trained.attribute.split(CROSSED))) == list(map(plain_name, names))


def _other_user_groups(trained: Groups) -> InputError:
    """A model has one grouping of its users, which balancing, offsets and new users all go by."""
    return InputError(
        f"the users' groups were given to fit, as {trained.attribute!r}, and these are not the "
        f"same; leave out {option('user_group')}, or fit with these groups or with none"
    )
