"""One call of `audit`: its target, columns and tables, checked against each other and then read.

There are two modes. Without `target=`, every metric that the table allows is held to a default
threshold. With it, the verdict is about that target alone, so each of its constraints has to be
measurable: what cannot be is refused here, before any work.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from evenrank.auditing.arguments import OF_TOP_LISTS, check_shared_groups
from evenrank.auditing.filtering import refuse_cut_lists, with_dropped, with_earlier_places
from evenrank.auditing.ordering import OrderRule
from evenrank.auditing.pool_evidence import PoolEvidence
from evenrank.auditing.reading import join_tables
from evenrank.auditing.unserved import empty_lists, unlisted_users
from evenrank.data.audit_data import AuditData
from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.candidates import Candidates
from evenrank.data.columns import find_column, lookup_column
from evenrank.data.cutoffs import refuse_tied_top
from evenrank.data.entity_reader import side_source
from evenrank.data.frames import TableLike
from evenrank.data.other_tables import read_other
from evenrank.data.roles import PLACES, ROLE_BY_NAME, AuditColumns, Roles
from evenrank.data.snapshots import with_snapshots
from evenrank.errors import InputError, about_file, log, option
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target, TargetLike, resolve_audit_target

# The roles that an audit can do without if no constraint needs them.
_DISPENSABLE = ("group", "user_group", "category", "provider", "label")


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    """The arguments of an audit, but for the audited table and the settings of the metrics.

    Attributes:
        target: What to judge against: the user's target, or else the default thresholds.
        exact: Whether the lists are judged as they are, with no intervals.
        has_k: Whether k is the user's choice, and not the default.
        has_favorable: Whether the call itself gives `favorable`. A shared target's may go unused.
        own_derived: The columns that the call itself derives. A shared target's may go unmade.
        roles: The columns to read.
        spare_roles: Those that only the target names, and that none of its constraints needs.
        order_rule: Chooses the column that orders a table. None leaves that to `roles`.
        tables: The "baseline", "pool", "test" and "history", where they were given.
        ranks_scores: Whether scores are ranked within lists. A filing with no k only holds them
            against their median.
    """

    target: Target
    exact: bool
    has_k: bool
    has_favorable: bool
    own_derived: tuple[str, ...]
    roles: Roles
    spare_roles: tuple[str, ...]
    order_rule: OrderRule | None
    tables: Mapping[str, TableLike]
    ranks_scores: bool = True

    @classmethod
    def of(
        cls,
        target: TargetLike | None,
        k: int | None,
        keywords: Mapping[str, object],
        tables: Mapping[str, TableLike],
        *,
        exact: bool,
    ) -> Self:
        """Combine `audit`'s arguments, and refuse those that cannot go together."""
        in_file = resolve_audit_target(target, {})
        resolved = resolve_audit_target(in_file, {**keywords, "k": k}).for_job(Job.AUDIT)
        is_stated = not resolved.every_metric
        roles = resolved.roles.only([*AuditColumns.__annotations__, "capacity"])
        overriding = Roles().overridden({**keywords, "capacity": None}).stated()
        is_inherited = roles.person is not None and "person" not in overriding
        if exact and is_inherited and roles.has_top:
            log.info("counted rows, as re-ranking does, and not people by %r", roles.person)
            roles = roles.without("person")
        order_rule = None
        if is_stated or exact:
            longest = max(resolved.k, in_file.k)
            order_rule = OrderRule(frozenset(overriding), longest, "pool" in tables)
        spare = _spare_roles(resolved, roles, tables) if is_stated else []
        request = cls(
            target=resolved,
            exact=exact,
            has_k=is_stated or k is not None,
            has_favorable="favorable" in overriding,
            own_derived=tuple(dict(Roles().overridden({"derive": keywords.get("derive")}).derive)),
            roles=roles,
            spare_roles=tuple(name for name in spare if name not in overriding),
            order_rule=order_rule,
            tables=tables,
        )
        if exact and roles.weighs_clicks and _may_need_labels(resolved):
            raise InputError(
                f"figures from clicks weighted by {option('propensity')} are estimates, which "
                f"{option('exact', True)} cannot count; leave out one of the two"
            )
        return request if roles.has_top else request.without_spare(OF_TOP_LISTS)

    @property
    def is_stated(self) -> bool:
        """Whether the target is the user's, and not the default thresholds."""
        return not self.target.every_metric

    def without_spare(self, names: tuple[str, ...]) -> Self:
        """A copy that does not read those of these roles that are spare."""
        dropped = [name for name in self.spare_roles if name in names]
        if "label" in dropped and not self.roles.selected:
            dropped.append("favorable")
        return replace(self, roles=self.roles.without(*dropped))

    def check_favorable_read(self, lists: Candidates) -> None:
        """Refuse the call's `favorable` if the lists have no outcome that it could be about."""
        if self.has_favorable and not lists.outcomes:
            raise InputError(
                f"{option('favorable')} names the good values of a decision or a label, and none "
                f"is read: give {option('selected')} or {option('label')}. For a score, "
                f"{option('lower_is_better', True)} says which end is good"
            )

    def check_derived(self, reader: TableReader) -> None:
        """Refuse a derivation of the call's that none of the reader's tables could give."""
        if reader.rewriter is not None:
            reader.rewriter.check_derivable(self.own_derived)

    def read(
        self,
        table: TableLike,
        users: TableLike | None,
        items: TableLike | None,
        encoding: str | None,
    ) -> tuple[AuditData, Roles, PoolEvidence]:
        """The data to judge, the columns found in `table`, and what is known of the candidates.

        The frames do not outlive this call, as ten million rows leave no room for them.
        """
        main, empty_rows = self._read_main(table, users, items, encoding)
        self._check_roles(main.roles)
        if self.ranks_scores and not (self.has_k or main.roles.query or self.tables):
            refuse_tied_top(main.candidates, self.target.k)
        main = with_earlier_places(main, self.target.k)
        rule = self.order_rule and replace(self.order_rule, has_pool=False)
        others = {
            name: read_other(main, name, source, rule.roles_for) if rule else source
            for name, source in self.tables.items()
        }
        others |= empty_lists(main, empty_rows)
        k, strict_pool = self.target.k, self.is_stated and self.exact
        try:
            audit_data, matched = join_tables(main, k, others, strict_pool=strict_pool)
        except InputError as error:
            if not self.spare_roles:
                raise
            # The other jobs ignore these columns, so their input need not have them.
            main.reader.roles = main.reader.roles.without(*self.spare_roles)
            attributes = [name for name in self.spare_roles if name != "label"]
            main = replace(main, roles=main.roles.without(*attributes))
            audit_data, matched = join_tables(main, k, others, strict_pool=strict_pool)
            log.info("left out the columns that the target does not need: %s", error)
        audit_data = replace(audit_data, merged_rows=len(main.source) - len(main.rows))
        lists = audit_data.lists
        self.check_derived(main.reader)
        self.check_favorable_read(lists)
        if not self.target.policy.whole_pool:
            # An exact audit holds the lists against the candidates that the re-ranker had.
            refuse_cut_lists(main, in_others=not self.exact)
        check_shared_groups(self.target, lists.groups)
        # Users who happen to get the same list are still independent.
        is_by_user = main.roles.query == (main.roles.user or find_column(main.frame, "user"))
        if lists.has_top and not (self.exact or is_by_user):
            audit_data = replace(audit_data, lists=with_snapshots(lists, lists.items))
        evidence = PoolEvidence.of(
            audit_data, matched, self.target, self.order_rule, exact=self.exact
        )
        # An exact audit with a pool speaks of the lists that a re-ranker was given, as that does.
        compares_users = audit_data.lists.categories is not None and not (
            self.exact and "pool" in matched.tables
        )
        if compares_users or audit_data.missed is not None or audit_data.lists.labels is not None:
            unlisted = unlisted_users(matched, audit_data.lists.user_groups)
            audit_data = replace(audit_data, unlisted_users=unlisted)
        return evidence.applied_to(audit_data), main.roles, with_dropped(evidence, main)

    def _read_main(
        self,
        table: TableLike,
        users: TableLike | None,
        items: TableLike | None,
        encoding: str | None,
    ) -> tuple[CandidateTable, pl.DataFrame | None]:
        """The audited table, and its rows whose list of items is empty, if there are any."""
        # A frame no longer knows the side tables beside its file.
        if self.roles.attributes:
            users, items = side_source(users, table, "user"), side_source(items, table, "item")
        reader = TableReader(self.roles, users, items, encoding)
        reader.ranks_scores = self.ranks_scores
        reader.counts_applications = not (self.ranks_scores or self.tables)
        frame, empty_rows = reader.rewritten_lists(reader.frame(table))
        if "label" in self.spare_roles and not lookup_column(frame, str(self.roles.label)):
            # Any label that is found by its usual name is not the one that `favorable` is about.
            reader.roles = replace(
                self.roles, favorable=self.without_spare(("label",)).roles.favorable
            )
        roles = self.order_rule.roles_for(frame, reader.roles) if self.order_rule else None
        if self._is_rank_of_baseline(frame, reader):
            roles = (roles or reader.roles).without("rank")
        return reader.read(frame, [*PLACES, "label"], roles, is_rewritten=True), empty_rows

    def _is_rank_of_baseline(self, main: pl.DataFrame, reader: TableReader) -> bool:
        """Whether the rank that was named is a column of the baseline, and of it alone."""
        rank, baseline = self.roles.rank, self.tables.get("baseline")
        if not rank or baseline is None or lookup_column(main, rank):
            return False
        with about_file("in the baseline table"):
            return lookup_column(reader.frame(baseline), rank) is not None

    def _check_roles(self, found: Roles) -> None:
        """A default threshold whose roles are missing is merely not judged; no other is."""
        names = ROLE_BY_NAME if self.is_stated else ("provider", "item")
        columns = found.stated()
        self.target.check_roles(**{name: columns.get(name) for name in names})


def _may_need_labels(target: Target) -> bool:
    """A constraint that declares no role is measured against labels, on either kind of group."""
    declares_roles = all(constraint.roles for constraint in target.constraints)
    return not declares_roles or target.policy.checks is not None


def _spare_roles(target: Target, roles: Roles, tables: Mapping[str, TableLike]) -> list[str]:
    if _may_need_labels(target):
        return []
    needed = set()
    if "history" in tables:
        needed |= {"user_group", "category"}
    if roles.weighs_clicks:
        needed.add("label")
    stated = roles.stated().keys() - needed
    return [name for name in _DISPENSABLE if name in stated and not target.needs(name)]
