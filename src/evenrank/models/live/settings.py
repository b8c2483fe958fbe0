"""The settings of a live model, and their translation into the kernel's parameters."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from evenrank.data.direction import check_score_name
from evenrank.data.names import text_key
from evenrank.data.roles import ORDER, Roles
from evenrank.data.sql.tables import feeding
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import InputError, check_count, option
from evenrank.fairness.constraints import (
    Capacity,
    Equity,
    ExposureRatio,
    GroupShares,
    ImpactRatio,
    Job,
    ProviderCap,
    ProviderFloor,
)
from evenrank.fairness.target import Target
from evenrank.kernels.live.totals import ControllerParams
from evenrank.models.live.market.renewal import Renewal
from evenrank.models.reranker.fitted import FittedReranker, list_roles, needed_roles
from evenrank.models.reranker.offsets import Offsets

DEFAULT_SETTLE = 1000
_SHORTEST_WINDOW, _MOST_LISTS = 10, 10**12
# No list is longer, and a product of two such numbers fits the kernel's integers.
_LONGEST_LIST = 2**31
# The length of an era, in windows. A list from two eras ago has a weight below e⁻⁵⁰.
_ERA = 50
# The kinds of constraint that the kernel keeps totals for. Every other is refused.
_STEERED = (ImpactRatio, ExposureRatio, Equity, GroupShares, ProviderFloor, Capacity, ProviderCap)


@dataclass(frozen=True, kw_only=True)
class LiveSettings:
    """What a live model is asked to do. Build one with `of`, which checks it.

    Attributes:
        target: What the running totals have to meet, with all the columns that were named.
        roles: Those of the columns that live re-ranking reads for this target.
        settle: The list from which the target is to hold. Steering is gentler before it.
        window: If given, each list multiplies the totals by 1 − 1/window.
        renewal: If given, the period for which each capacity holds.
        seed: For the draws that break ties.
        max_changed: The rows of its top k that a list may lose at first, or None for any. It is the
            target's limit, or that of a fit. It changes no total, and so is not in the fingerprint.
        source_columns: By role, the columns that a recommender's categories and providers came
            from, where they are known. Its `roles` have only stand-ins for those.
        counts_eligible: Whether ratios divide by all that a recommender could have shown, and not
            by the rows of each list.
        independent_rows: As in the `Offsets` of the fit that it started from.
        comma_columns: As in that fit. They change no total, and so are not in the fingerprint.
        has_spaced_categories: As in that fit, or in any table since. Nor is this.
        by_rank: As in that fit. With None, ranks decide the lists in which they contradict scores.
        is_vouched: The user's word that no list was truncated, given apart from the target. It
            changes no total, so it is neither in the fingerprint nor saved.
        aims: By metric, a tighter ratio to steer to, by which a recommender makes up for items of
            unknown group. It comes from the model, and is not saved with the totals.
    """

    target: Target
    roles: Roles
    settle: int
    window: int | None = None
    renewal: Renewal | None = None
    seed: int = 0
    max_changed: int | None = None
    source_columns: Mapping[str, str] = field(default_factory=dict)
    counts_eligible: bool = False
    independent_rows: float | None = None
    comma_columns: tuple[str, ...] = ()
    has_spaced_categories: bool = False
    by_rank: bool | None = None
    is_vouched: bool = False
    aims: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        target: Target,
        settle: int | None,
        window: int | None,
        seed: int,
        capacity_every: int | str | None = None,
    ) -> "LiveSettings":
        """Check the arguments. `settle` is by default the window, or else DEFAULT_SETTLE."""
        for constraint in target.for_job(Job.LIVE).constraints:
            if type(constraint) not in _STEERED:
                raise InputError(
                    f"live re-ranking cannot hold {option(constraint.thresholds[0])}: it keeps no "
                    "running totals for that kind of target. Re-rank the lists in a batch"
                )
        roles = needed_roles(list_roles(target), target)
        check_score_name(roles)
        target.check_roles(
            group=roles.group or None,
            user_group=roles.user_group or None,
            category=roles.category,
            provider=roles.provider,
        )
        if window is not None:
            window = check_count("window", window, _SHORTEST_WINDOW, _MOST_LISTS)
        if capacity_every is not None and target.capacity is None:
            raise InputError(
                f"{option('capacity_every')} renews capacities, so it needs {option('capacity')}"
            )
        if settle is None:
            settle = window or DEFAULT_SETTLE
        return cls(
            target=target,
            roles=roles,
            settle=check_count("settle", settle, 1, _MOST_LISTS),
            window=window,
            renewal=None if capacity_every is None else Renewal.of(capacity_every, roles.timezone),
            seed=check_count("random_state", seed, 0),
            max_changed=target.change_limit,
        )

    @property
    def capacity_every(self) -> int | str | None:
        """The period of the capacities, as `of` takes it."""
        return self.renewal.every if self.renewal else None

    @property
    def timing(self) -> dict[str, int | str | None]:
        """`settle`, `window` and any `capacity_every`, for JSON."""
        renewing = {"capacity_every": self.capacity_every} if self.renewal else {}
        return {"settle": self.settle, "window": self.window, **renewing}

    @property
    def fingerprint(self) -> str:
        """A hash of all that gives the totals their meaning, which `settle` and the seed do not.

        Stores keep it, so for the same settings it must never change from release to release.
        """
        target, roles, equity = self.target, self.roles, self.target.find(Equity)
        categories = equity.only_categories if equity else None
        stated = target.to_dict() | {
            "categories": sorted(map(text_key, categories or ())),
            # Both ends of each share, in a form that does not depend on a group's spelling.
            "min_share": {
                text_key(group): (bound.low, bound.high) for group, bound in target.shares.items()
            },
            "max_share": None,
            "columns": [roles.group, roles.user_group, roles.category, roles.provider, roles.by],
            "window": self.window,
        }
        # Only an audit reads the first two, and the last changes no total's meaning.
        left_out = {"checks", "reference", "max_changed"}
        stated = {name: stated[name] for name in stated.keys() - left_out}
        # Exceptions are left out: a group that is kept has totals apart, which change no other's.
        if unknown := UnknownValues(roles.unknown).listed:
            stated["unknown"] = sorted({*map(text_key, unknown)})
        if roles.lower_is_better:  # States of the default direction keep their fingerprint.
            stated["lower_is_better"] = True
        # Under another derivation, the same name may stand for other people.
        if derivations := feeding(roles, roles.attributes).derive:
            stated["derive"] = [*derivations, roles.timezone] if roles.timezone else derivations
        if self.renewal:
            stated["capacity_every"] = self.renewal.meaning
        return hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()

    def reading_as(self, other: "LiveSettings | FittedReranker") -> "LiveSettings":
        """These settings, for lists that are read as a fit or an earlier state read them."""
        has_same_order = all(getattr(self.roles, at) == getattr(other.roles, at) for at in ORDER)
        has_same_categories = self.roles.category == other.roles.category
        return replace(
            self,
            comma_columns=other.comma_columns,
            has_spaced_categories=other.has_spaced_categories and has_same_categories,
            by_rank=other.by_rank if has_same_order else None,
        )

    def limited_as(self, other: "LiveSettings | Offsets") -> "LiveSettings":
        """These settings with the limit on changes of a fit or an earlier state of the same target.

        A fit may have raised it. Under another target or `max_changed`, that says nothing.
        """
        ours, theirs = (
            (target.k, target.constraints, target.policy.max_changed)
            for target in (self.target, other.target)
        )
        return replace(self, max_changed=other.max_changed) if ours == theirs else self

    def counts_like(self, other: "LiveSettings") -> bool:
        """Whether totals that were counted under the `other` settings mean the same under these."""
        return self.fingerprint == other.fingerprint and all(
            other.source_columns.get(role, column) == column
            for role, column in self.source_columns.items()
        )

    def controller_params(self) -> ControllerParams:
        """The parameters of the kernel's control law. A bound of 0 stands for none."""
        return self._controller_params

    @cached_property
    def _controller_params(self) -> ControllerParams:
        target, window = self.target, self.window
        impact, exposure = target.find(ImpactRatio), target.find(ExposureRatio)
        equity, shares = target.find(Equity), target.find(GroupShares)
        floor, cap = target.find(ProviderFloor), target.find(ProviderCap)
        limit, k = self.max_changed, min(target.k, _LONGEST_LIST)
        return ControllerParams(
            settle=float(self.settle),
            fading=-math.log1p(-1 / window) if window else 0.0,
            era_length=float(_ERA * (window or 1)),
            impact=self.aims.get(impact.metric, impact.min_impact) if impact else 0.0,
            exposure=self.aims.get(exposure.metric, exposure.min_exposure) if exposure else 0.0,
            equity=1 / (1 + equity.equity) if equity else 0.0,
            floor=floor.floor if floor else 0.0,
            cap=cap.max_per_provider if cap else 0,
            has_capacity=target.capacity is not None,
            renews=self.renewal is not None,
            period_lists=float(self.renewal.lists if self.renewal else 0),
            has_equal_shares=floor is not None and floor.provider_shares == "equal",
            shares_exposure=shares is not None and shares.by_position,
            by_position=target.by_position,
            k=k,
            max_changed=k if limit is None else min(limit, k),
            seed=self.seed % 2**63,
            # These constants were tuned by measurement. docs/live.md has their formulas.
            # A recommender's `aims` already allow for its items of unknown group.
            highest_aim=0.0 if self.counts_eligible else 0.97,
            width=0.3,
            least_width=0.5,
            room=0.25,
            tightest=0.03,
            least_room=0.5,
            rare=20.0,
            lead=0.25,
            lift=1.0,
            warm_up=5.0,
            max_multiplier=32.0,
            floor_width=0.6,
            floor_margin=1.0,
            group_margin=0.0 if limit is None else 1.0,
            newcomer_room=0.05,
            toll=1.0,
            patience=0.05,
            probing=0.01,
            mild_multiplier=0.02,
            deadlock=8.0,
            rise_from=1.0,
            rise_over=0.5,
        )
