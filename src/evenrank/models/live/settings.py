"""What a live re-ranker is told, and the constants of its control law."""

import hashlib
import json
import math
from dataclasses import dataclass

from evenrank.data.groups import name_key
from evenrank.data.roles import Roles
from evenrank.errors import InputError, check_count, option
from evenrank.fairness.target import Target
from evenrank.kernels.live.totals import ControllerParams
from evenrank.models.reranker.fitted import needed_roles

DEFAULT_SETTLE = 1000
_SHORTEST_WINDOW, _MOST_LISTS = 10, 10**12
# In windows. A list from two eras ago counts less than e⁻⁵⁰.
_ERA = 50
# Measured, and not derived. docs/live.md has the formulas.
CONSTANTS = {
    "width": 0.3,
    "least_width": 0.5,
    "room": 0.25,
    "tightest": 0.03,
    "least_room": 0.5,
    "rare": 20.0,
    "lead": 0.25,
    "lift": 1.0,
    "warm_up": 5.0,
    "highest_price": 32.0,
    "floor_width": 0.6,
    "floor_margin": 1.0,
    "toll": 1.0,
    "patience": 0.05,
    "probing": 0.01,
    "mild_price": 0.02,
}


@dataclass(frozen=True, kw_only=True)
class LiveSettings:
    """The totals are to meet the `target` from list `settle` on. `roles` names the columns."""

    target: Target
    roles: Roles
    settle: int
    window: int | None = None
    seed: int = 0

    @classmethod
    def of(
        cls, target: Target, roles: Roles, settle: int | None, window: int | None, seed: int
    ) -> "LiveSettings":
        """Checked, and without the columns that the target does not use."""
        target.check_given(
            user_group=roles.user_group or None, group=roles.group or None, category=roles.category
        )
        target.check_market(roles.provider, items=True)
        if target.min_group_share:
            raise InputError(
                f"live re-ranking cannot take {option('min_group_share')}: a group's share is not "
                "known until the lists have come. Leave it out, and name the small groups with "
                f"{option('unknown')}"
            )
        if window is not None:
            window = check_count("window", window, _SHORTEST_WINDOW, _MOST_LISTS)
        settle = window or DEFAULT_SETTLE if settle is None else settle
        return cls(
            target=target,
            roles=needed_roles(roles, target),
            settle=check_count("settle", settle, 1, _MOST_LISTS),
            window=window,
            seed=check_count("random_state", seed, 0),
        )

    @property
    def fingerprint(self) -> str:
        """The same for settings whose totals mean the same, whatever their `settle` and seed."""
        target, roles = self.target, self.roles
        stated = target.to_dict() | {
            "categories": sorted(map(name_key, target.categories or ())),
            "min_share": {name_key(group): bound[1:] for group, bound in target.shares.items()},
            "max_share": None,
            "columns": [roles.group, roles.user_group, roles.category, roles.provider, roles.by],
            "window": self.window,
        }
        if roles.unknown:
            stated["unknown"] = sorted({*map(name_key, roles.unknown)})
        return hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()

    def law(self) -> ControllerParams:
        target, window = self.target, self.window
        return ControllerParams(
            settle=float(self.settle),
            fading=-math.log1p(-1 / window) if window else 0.0,
            era_length=float(_ERA * (window or 1)),
            impact=target.min_impact or 0.0,
            exposure=target.min_exposure or 0.0,
            equity=0.0 if target.equity is None else 1 / (1 + target.equity),
            floor=target.provider_floor or 0.0,
            cap=target.max_per_provider or 0,
            has_capacity=target.capacity is not None,
            has_equal_shares=target.provider_shares == "equal",
            shares_exposure=target.share_of == "exposure",
            by_position=target.by_position,
            seed=self.seed % 2**63,
            **CONSTANTS,
        )
