"""Refusals of arguments that do not fit the table, which the audit and the monitor share."""

from collections.abc import Mapping, Sequence

from evenrank.data.candidates import Candidates
from evenrank.data.columns import plain_name
from evenrank.data.groups import UNKNOWN, Groups, check_named_group, match_names
from evenrank.data.roles import Roles
from evenrank.errors import InputError, listing, note, option
from evenrank.fairness.constraints import Constraint
from evenrank.fairness.target import AUDIT_DEFAULTS, Target
from evenrank.keywords import DEFAULT_K
from evenrank.metrics.record import METRICS

# The roles and tables that only mean something where each list has a top k.
OF_TOP_LISTS = ("user_group", "category", "provider", "test", "history")


def given_arguments(roles: Roles, target: Target, tables: Mapping[str, object]) -> set[str]:
    """The names of the roles, policy keywords and tables that have a value."""
    given_tables = [name for name, table in tables.items() if table is not None]
    return {*roles.stated(), *target.policy.keywords(), *given_tables}


def stated_constraints(target: Target) -> dict[str, Constraint]:
    """The constraints that are no mere defaults, each under the keyword that makes it so."""
    found = {}
    for constraint in target.constraints:
        keywords = list(constraint.keywords())
        if not target.every_metric:
            found[keywords[0]] = constraint
        elif constraint.is_specific:
            found[next(name for name in keywords if name not in AUDIT_DEFAULTS)] = constraint
    return found


def check_decisions(roles: Roles, target: Target, tables: Mapping[str, object]) -> None:
    """For a table of decisions or counts: refuse what needs a top k, or a row for each person."""
    arguments = given_arguments(roles, target, tables)
    given = option(next(name for name in ("count", "selected", "cutoff") if name in arguments))
    of_top = [name for name in OF_TOP_LISTS if name in arguments]
    of_top += [
        keyword
        for keyword, constraint in stated_constraints(target).items()
        if all(METRICS[metric].of_decisions is None for metric in constraint.metrics)
    ]
    if roles.weighs_clicks:
        of_top.append("propensity")
    if of_top:
        raise InputError(
            f"{option(of_top[0])} is about each list's top k, and cannot go with {given}"
        )
    for name in ("person", "baseline", "pool"):
        if roles.count and name in arguments:
            raise InputError(
                f"{option(name)} needs a row for each person, and cannot go with {given}"
            )
    if roles.count and roles.selected and plain_name(roles.count) == plain_name(roles.selected):
        raise InputError(
            f"{given} names the number who applied, and {option('selected')} another column"
        )
    if not roles.group:
        raise InputError(
            f"name the column of groups whose rates to compare, with {option('group')}"
        )
    # A stated target always has a k, which its other jobs need.
    if target.every_metric and target.k != DEFAULT_K:
        note(f"with {given} there is no top k, so {option('k')} is not used")


def check_shared_groups(target: Target, groups: Groups | None) -> None:
    """Refuse a share unless its group is a value of just one column, or a crossing of them all."""
    for name in target.shares:
        if groups is None:
            raise InputError(f"a share is that of a group of what is ranked: {option('group')}")
        check_named_group(name, groups)
        columns = [
            part.attribute for part in groups.parts if match_names([name], part.names)[0] != UNKNOWN
        ]
        if len(columns) > 1:
            raise InputError(
                f"{name!r} is a group of each of {listing(columns)}; for its share, audit one "
                "column at a time"
            )


def check_references(names: Sequence[str], lists: Candidates) -> None:
    """Refuse a reference that is no group, and two references for one attribute."""
    for name in names:
        check_named_group(name, lists.user_groups, lists.groups, argument="reference")
    for side in filter(None, [lists.groups, lists.user_groups]):
        for groups in side.attributes:
            codes = set(match_names(names, groups.names).tolist()) - {UNKNOWN}
            if len(named := [groups.names[code] for code in sorted(codes)]) > 1:
                raise InputError(
                    f"{option('reference')} names {listing(named)}, which are all groups of "
                    f"{groups.attribute!r}; name one"
                )
