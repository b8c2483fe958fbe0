"""`Target`: a team's fairness requirements, stated once and held by every job."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self, TypeVar, Unpack

from evenrank.data.files import PathLike
from evenrank.data.roles import ROLE_BY_NAME, Outcomes, Roles
from evenrank.data.sql.hints import derive_option
from evenrank.errors import (
    InputError,
    about_file,
    check_count,
    in_a_row,
    naming_flags,
    note,
    option,
)
from evenrank.fairness.bound import SHARE_METRICS, Bound
from evenrank.fairness.constraints import (
    KINDS,
    Capacity,
    Constraint,
    GroupShares,
    Job,
    TalliedConstraint,
)
from evenrank.fairness.constraints.base import LARGEST_COUNT
from evenrank.fairness.policy import Policy
from evenrank.fairness.target_file import flattened, nested, read_document, write_document
from evenrank.keywords import AUTO, DEFAULT_K, HALF, KEYWORDS, TargetKeywords, check_keywords
from evenrank.metrics.record import METRICS

Kind = TypeVar("Kind", bound=Constraint)
# What an audit asks of lists when its user states no target.
AUDIT_DEFAULTS = {kind.thresholds[0]: kind.audit_default for kind in KINDS if kind.audit_default}


# What each job that makes its own scores learns from, and the SQL that turns it round.
_TURNED_OUTCOMES = {Job.RANKER: ("label", "5 - label"), Job.RECOMMENDER: ("rating", "6 - rating")}


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Target:
    """What the top `k` of some lists have to meet, and which columns that speaks of.

    Every job takes one as `target=`, and a keyword given beside it overrides it. Targets are
    immutable, and compare by value. The public members are `k`, `load`, `save`, `replace`,
    `from_keywords` and `to_keywords`; the others serve evenrank's jobs, and may change.

    Args:
        k: The length of a list.
        columns: The column for each role, such as `{"provider": "seller"}`.
        unknown: Values that name no group, such as "Declined".
        cutoff: For a table of decisions: scores of this or better are selected. A
            percentage is text, such as "70%".
        propensity: For clicks: the chance of each position, a column, "estimate" or "none".
        favorable: The outcome that is the good one, such as "Approved" or 0, or several.
        lower_is_better: Whether the lowest scores are the best, as with a risk.
        where: An SQL condition. Only the rows that meet it are read.
        derive: An SQL expression for each column to add or replace, by its name.
        timezone: The zone whose days and months count, such as "America/New_York".
        **keywords: The constraints, which all combine, and the policy.
            `min_impact` and `min_exposure` bound each group's selection rate, or its exposure,
            over the highest group's.
            `equity` keeps E@k from 1 / (1 + equity) to 1 + equity, in `only_categories` or in all.
            `min_share` and `max_share` map groups to their part of the slots or, with
            `share_of="exposure"`, of the position weights.
            `provider_floor` gives each provider that part of its share of the catalogue or, with
            `provider_shares="equal"`, of an equal share.
            `capacity` is the most lists that an item may be in: a number, or a column's name.
            `max_per_provider` is the most rows of one provider in a list.
            `max_changed` is the most rows of a list's top k that re-ranking replaces, unless the
            target needs more: a number, "half" (the default under floors and shares), or None.
            `min_accuracy` bounds each user group's NDCG over the highest group's.
            `tolerance` bounds the pairwise gaps that `constraint` names, or else all of them.
            `checks` names the metrics that decide an audit's verdict, and `reference` the group
            that its ratios are against. Groups under `min_group_share` take no part in a ratio.
            `whole_pool` vouches that lists of about k rows were not truncated.

    Attributes:
        k: As given.
        constraints: One `Constraint` for each kind that was stated.
        policy: How they are judged.
        roles: The columns.
        every_metric: Whether the verdict takes in every metric that a threshold applies to, as
            that of an audit without a target does, and not only each constraint's own.

    Example:
        >>> target = Target(k=5, max_per_provider=2, columns={"provider": "seller"})
        >>> print(target)
        at most 2 of a list from one provider in the top 5
        >>> target.save("target.toml")
        >>> Target.load("target.toml") == target
        True
    """

    k: int
    constraints: tuple[Constraint, ...]
    policy: Policy
    roles: Roles
    every_metric: bool

    def __init__(
        self,
        k: int = DEFAULT_K,
        *,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        unknown: str | Sequence[str] | None = None,
        cutoff: float | str | None = None,
        propensity: str | Sequence[float] | None = None,
        favorable: Outcomes | None = None,
        lower_is_better: bool | None = None,
        where: str | None = None,
        derive: Mapping[str, str] | None = None,
        timezone: str | None = None,
        **keywords: Unpack[TargetKeywords],
    ) -> None:
        check_keywords("Target", keywords, TargetKeywords)
        reading = {
            "columns": columns,
            "unknown": unknown,
            "cutoff": cutoff,
            "propensity": propensity,
            "favorable": favorable,
            "lower_is_better": lower_is_better,
            "where": where,
            "derive": derive,
            "timezone": timezone,
        }
        self._state(flattened({"k": k, **keywords, **reading}), Roles(), every_metric=False)

    def _state(self, keywords: Mapping[str, object], roles: Roles, every_metric: bool) -> None:
        """Set the fields from a flat mapping of keywords and roles, over the given `roles`."""
        given = {name: value for name, value in keywords.items() if _is_given(value)}
        k = check_count("k", given.get("k", DEFAULT_K), 1, LARGEST_COUNT)
        constraints = tuple(filter(None, (kind.from_keywords(given) for kind in KINDS)))
        policy = Policy.from_keywords(given)
        # The keyword `capacity` is also the role of that name, if it names a column.
        column = given.pop("capacity", None)
        given["capacity"] = column if isinstance(column, str) else None
        roles = roles.without("capacity").overridden(given)
        vars(self).update(
            k=k, constraints=constraints, policy=policy, roles=roles, every_metric=every_metric
        )
        for metric in policy.checks or ():
            if self._constraint_on(metric) is None:
                needed = option(METRICS[metric].threshold or "")
                if metric in SHARE_METRICS.values():
                    needed += f" or {option('max_share')}, and a matching {option('share_of')}"
                raise InputError(f"{metric} needs {needed}, since {option('checks')} names it")

    @classmethod
    def _of(cls, keywords: Mapping[str, object], roles: Roles, every_metric: bool = False) -> Self:
        target = cls.__new__(cls)
        target._state(keywords, roles, every_metric)
        return target

    # Files and plain values

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a target from a TOML file, or from a saved model that has one.

        Args:
            path: The file. In TOML, the keys are the arguments of `Target`; another is an error.

        Returns:
            The target.

        Example:
            >>> Target(k=3, min_impact=0.9).save("target.toml")
            >>> Target.load("target.toml")
            Target(k=3, min_impact=0.9)
        """
        document = read_document(path)
        with about_file(path), naming_flags(None):  # A file has keys, and no flags.
            return cls.from_keywords(document)

    def save(self, path: PathLike) -> None:
        """Write it as TOML, for `Target.load` and `--target`.

        Args:
            path: The file to write.

        Example:
            >>> Target(equity=0.1, only_categories=["PRODUCE"]).save("target.toml")
        """
        write_document(path, self.to_keywords())

    @classmethod
    def from_keywords(cls, document: Mapping[str, object]) -> Self:
        """The inverse of `to_keywords`.

        Args:
            document: The arguments of `Target`, as a target file holds them.

        Returns:
            The target. An unknown key is an InputError.

        Example:
            >>> Target.from_keywords({"k": 3, "columns": {"group": "sex"}, "min_impact": 0.9})
            Target(k=3, min_impact=0.9, columns={'group': 'sex'})
        """
        return cls._of(flattened(document), Roles())

    def to_keywords(self) -> dict[str, object]:
        """The arguments that make this target, as a target file holds them.

        Returns:
            Plain values, without those at their defaults.

        Example:
            >>> Target(k=3, min_impact=0.9, columns={"group": "sex"}).to_keywords()
            {'k': 3, 'min_impact': 0.9, 'columns': {'group': 'sex'}}
        """
        return nested(self._keywords(), self.roles)

    def _keywords(self) -> dict[str, object]:
        """k, the constraints and the policy, with lists for tuples as JSON and TOML want."""
        stated: dict[str, object] = {"k": self.k}
        for constraint in self.constraints:
            stated |= constraint.keywords()
        stated |= self.policy.keywords()
        return {
            name: list(value) if isinstance(value, tuple) else copy(value)
            for name, value in stated.items()
        }

    def to_dict(self) -> dict[str, object]:
        """As results and the server report it. A live state's fingerprint hashes this."""
        stated = self._keywords()
        always = {name: stated.get(name) for name in ("k", "min_impact", "min_exposure", "equity")}
        return always | {"categories": stated.pop("only_categories", None)} | stated

    def thresholds(self) -> dict[str, object]:
        """As an audit's and a monitor's settings report it."""
        return dict.fromkeys(["k", *AUDIT_DEFAULTS]) | self._keywords()

    # Other targets

    def replace(self, **changes: object) -> Self:
        """A copy with some arguments changed.

        Args:
            **changes: Arguments of `Target`, or roles. None removes a keyword, and removing a
                threshold removes what qualifies it. But `max_changed=None` is no limit, and
                "auto" restores its default.

        Returns:
            The new target.

        Example:
            >>> Target(k=3, min_impact=0.9, capacity=5).replace(k=4, capacity=None)
            Target(k=4, min_impact=0.9)
        """
        changes = flattened(changes, takes_roles=True)
        removed = {name for name, value in changes.items() if value is None}
        keywords = self._keywords()
        for constraint in self.constraints:
            stated = constraint.keywords()
            if stated.keys() & constraint.thresholds <= removed:
                keywords = {name: keywords[name] for name in keywords if name not in stated}
        return self._of(keywords | changes, self.roles.without(*removed), self.every_metric)

    def with_constraints(self, constraints: Iterable[Constraint]) -> Self:
        """The same k, policy and columns, with these constraints and no choice of `checks`."""
        keywords = {"k": self.k} | self.policy.keywords() | {"checks": None}
        for constraint in constraints:
            keywords |= constraint.keywords()
        return self._of(keywords, self.roles)

    def with_roles(self, roles: Roles) -> Self:
        """The same requirements, on other columns."""
        return self._of(self._keywords(), roles, self.every_metric)

    def tightened(self) -> Self:
        """A stricter target, which leaves room for chance."""
        return self.with_constraints(constraint.tightened() for constraint in self.constraints)

    def for_audit(self) -> Self:
        """With a bound on every metric: the audit's default wherever this target has none."""
        keywords = AUDIT_DEFAULTS | self._keywords() | {"checks": None}
        return self._of(keywords, self.roles, every_metric=True)

    def for_job(self, job: Job) -> Self:
        """Itself, if the job can hold all of it. Otherwise an InputError gives the reason."""
        if not self.constraints:
            usable = [
                name for kind in KINDS if job not in kind.refusals for name in kind.thresholds
            ]
            raise InputError(f"state a target: {', '.join(map(option, usable))}")
        for constraint in self.constraints:
            if reason := constraint.refusal(job):
                name = next(name for name in constraint.thresholds if name in constraint.keywords())
                raise InputError(f"{job} cannot hold {option(name)}: {reason}")
        self.check_all_judged()
        if job not in (Job.AUDIT, Job.MONITOR):
            if not self.roles.has_top:
                raise InputError(
                    f"{job} chooses a top k, and this target is about decisions that were made: "
                    f"it has {option('selected')}, {option('cutoff')} or {option('count')}"
                )
            held = {metric for constraint in self.constraints for metric in constraint.metrics}
            if foreign := [metric for metric in self.policy.checks or () if metric not in held]:
                raise InputError(
                    f"{job} cannot hold {foreign[0]}, which {option('checks')} names: it "
                    f"would hold {in_a_row(sorted(held), 'and')}, which an audit would not judge"
                )
        self.check_direction(job)
        if job in (Job.LIVE, Job.SERVER) and self.policy.min_group_share:
            raise InputError(
                f"live re-ranking cannot take {option('min_group_share')}: a group's share is not "
                "known until the lists have come. Leave it out, and name the small groups with "
                f"{option('unknown')}"
            )
        return self

    def check_direction(self, job: Job) -> None:
        """Refuse `lower_is_better` for a model that makes its own scores.

        An audit of its output under the same target would read them from the wrong end.
        """
        if self.roles.lower_is_better and job in _TURNED_OUTCOMES:
            outcome, expression = _TURNED_OUTCOMES[job]
            derive = derive_option(outcome, expression)
            raise InputError(
                f"{job} cannot take lower_is_better, which is about given scores: it makes its "
                f"own, and the highest are best. Leave it out of the target. If a low {outcome} is "
                f"good, turn that round, as {derive} does for one from 1 to 5"
            )

    def check_all_judged(self) -> None:
        """Refuse `checks` that leave out a stated constraint, which only some jobs would hold."""
        checks = self.policy.checks
        if checks is None or self.every_metric:
            return
        for constraint in self.constraints:
            left_out = [metric for metric in constraint.metrics if metric not in self.named_metrics]
            # Another metric under the same threshold may stand in, unless the user named this one.
            if left_out and (constraint.is_specific or not any(map(constraint.applies_to, checks))):
                raise InputError(
                    f"{option('checks')} leaves {option(constraint.thresholds[0])} unjudged: name "
                    f"{left_out[0]} there too, or leave one of the two out"
                )

    # Its constraints

    def find(self, kind: type[Kind]) -> Kind | None:
        """Its constraint of one kind, for code that implements that kind."""
        return next((found for found in self.constraints if isinstance(found, kind)), None)

    @property
    def tallied(self) -> tuple[TalliedConstraint, ...]:
        """The constraints that offsets steer."""
        return tuple(found for found in self.constraints if isinstance(found, TalliedConstraint))

    def needs(self, role: str) -> bool:
        """Whether a constraint needs this role, such as "provider"."""
        return any(role in constraint.roles for constraint in self.constraints)

    def check_roles(self, **found: object) -> None:
        """Refuse a constraint that needs one of these roles, if its value is None."""
        lacking = {role for role, value in found.items() if value is None}
        for constraint in self.constraints:
            if lacking.intersection(constraint.roles):
                options = {role: option(role) for role in constraint.roles}
                raise InputError(constraint.missing_roles.format(**options))

    @property
    def shares(self) -> dict[str, Bound]:
        """The bound on each group whose share is stated."""
        constraint = self.find(GroupShares)
        return {} if constraint is None else constraint.by_group

    @property
    def capacity(self) -> int | str | None:
        """The most lists that an item may be in, or the column that says so."""
        constraint = self.find(Capacity)
        return None if constraint is None else constraint.capacity

    @property
    def change_limit(self) -> int | None:
        """The rows of a list's top k that re-ranking may replace at first, or None for all."""
        stated = self.policy.max_changed
        if stated is None and any(found.limits_changes for found in self.constraints):
            stated = HALF
        if stated == HALF:
            stated = (self.k + 1) // 2
        return stated if isinstance(stated, int) and stated < self.k else None

    @property
    def has_group_ratio(self) -> bool:
        """Whether a ratio divides by each ranked group's candidates."""
        return any(found.is_ratio and "group" in found.roles for found in self.constraints)

    @property
    def needs_whole_lists(self) -> bool:
        """Whether all rows of a list must be in one segment."""
        return any(constraint.needs_whole_lists for constraint in self.constraints)

    @property
    def by_position(self) -> bool:
        """Whether higher positions count for more."""
        return any(constraint.by_position for constraint in self.constraints)

    # Its metrics

    @property
    def market_metrics(self) -> tuple[str, ...]:
        """Those of its constraints on shares, providers and items, which have no default."""
        return _metrics_of(found for found in self.constraints if found.is_market)

    @property
    def named_metrics(self) -> tuple[str, ...]:
        """Those that the user named, and that so cannot go unmeasured in silence."""
        if self.policy.checks is not None:
            return tuple(dict.fromkeys([*self.policy.checks, *self.market_metrics]))
        return _metrics_of(
            found for found in self.constraints if found.is_specific or not self.every_metric
        )

    @property
    def bounds(self) -> tuple[Bound, ...]:
        """The bounds on the metrics that its verdict may be about."""
        metrics: Collection[str] = METRICS if self.every_metric else self.named_metrics
        return (*filter(None, map(self.bound, metrics)), *self.shares.values())

    def _constraint_on(self, metric: str) -> Constraint | None:
        return next((found for found in self.constraints if found.applies_to(metric)), None)

    def bound(self, metric: str, group: str | None = None) -> Bound | None:
        """The range that a metric has to lie in. Only a share's depends on the `group`."""
        if (constraint := self._constraint_on(metric)) is None:
            return None
        is_bounded = self.every_metric or constraint.is_market or metric in self.named_metrics
        return constraint.bound(metric, group) if is_bounded else None

    def asks_for(self, metric: str, category: str | None, group: str | None = None) -> bool:
        """Whether a figure of this metric, category and group is part of the verdict."""
        constraint = self._constraint_on(metric)
        if constraint is None or self.bound(metric, group) is None:
            return False
        if self.policy.checks is not None and metric not in self.named_metrics:
            return False
        return constraint.asks_for(metric, category, self.every_metric)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Target):
            return NotImplemented
        return (self.to_keywords(), self.every_metric) == (other.to_keywords(), other.every_metric)

    def __hash__(self) -> int:
        return hash((self.k, *map(type, self.constraints)))

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self.to_keywords().items())
        return f"Target({', '.join(arguments)})"

    def __str__(self) -> str:
        clauses = [clause for found in self.constraints for clause in found.clauses(self.k)]
        return f"{in_a_row(clauses, 'and') or 'no constraint'} in the top {self.k}"


TargetLike = Target | str | os.PathLike[str]


def resolve_target(target: TargetLike | None, keywords: Mapping[str, object]) -> Target:
    """The target of one call.

    Args:
        target: Its `target=`: a Target, the path of one, or None.
        keywords: Its `k`, target keywords and roles. Each that is given overrides the target's.
    """
    if target is None:
        target = Target()
    elif isinstance(target, str | os.PathLike):
        target = Target.load(target)
    elif not isinstance(target, Target):
        raise InputError(
            f"{option('target')} takes a Target or the path of one, not a {type(target).__name__}"
        )
    known = {"k", *KEYWORDS, *ROLE_BY_NAME}
    given = {name: value for name, value in keywords.items() if name in known and _is_given(value)}
    if (limit := keywords.get("max_changed", AUTO)) is None:
        given["max_changed"] = limit
    elif isinstance(limit, str) and limit == AUTO:
        given.pop("max_changed", None)
    if not given:
        return target
    if (condition := target.roles.where) and given.get("where") not in (None, condition):
        note(
            f"{option('where')} replaces the target's condition, so that this one does not apply: "
            f"{condition}. To keep both, join them with AND"
        )
    if target.roles.favorable and "favorable" not in given:
        given["favorable"] = target.roles.favorable_under(given) or None
    return target.with_roles(target.roles.for_score(given)).replace(**given)


def resolve_audit_target(target: TargetLike | None, keywords: Mapping[str, object]) -> Target:
    """As `resolve_target`, but without a `target`, every metric is held to a default threshold."""
    return resolve_target(Target().for_audit() if target is None else target, keywords)


def _is_given(value: object) -> bool:
    """None and an empty mapping or tuple leave a keyword unstated."""
    return value is not None and not (isinstance(value, tuple | Mapping) and not value)


def _metrics_of(constraints: Iterable[Constraint]) -> tuple[str, ...]:
    return tuple(metric for constraint in constraints for metric in constraint.metrics)
