"""The options that training and evaluating a ranker or a regressor share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from evenrank.cli.column_options import ListTables, split_at_commas, with_role_flags
from evenrank.cli.options import RunFlags, option
from evenrank.cli.target_options import TargetFlags, with_target_flags
from evenrank.data.roles import Roles
from evenrank.errors import InputError

if TYPE_CHECKING:
    from evenrank.models.ranker.estimators import FairModel


@dataclass
@with_role_flags(
    *("group", "user_group", "attribute", "unknown", "features", "drop", "label", "favorable"),
    *("position", "propensity", "impression", "where", "derive", "timezone"),
)
class RankerTables(ListTables):
    """The columns of a table of labelled rows."""

    group_feature: Annotated[
        list[int] | None, option("The feature of an SVMlight file that holds the group.", "N")
    ] = None

    @property
    def roles(self) -> Roles:
        """The roles whose flags were given, with each --group-feature as a group column."""
        roles = super().roles
        numbered = [f"feature_{number}" for number in self.group_feature or ()]
        return roles.overridden({"group": [*roles.group, *numbered]})


@dataclass
@with_role_flags("where", "derive", "timezone")
class UnscoredTables(ListTables):
    """For a table that a trained model is to score."""


@dataclass
@with_role_flags("watch")
class WatchedTables(RankerTables):
    """With the attributes that training watches for side effects."""


@dataclass
@with_target_flags(["min_group_share", "whole_pool"])
class RankerOptions(TargetFlags):
    """The target and the model's parameters.

    Each command declares --tolerance itself, since `evaluate` takes several values, and reads the
    file of --validation itself.
    """

    k: Annotated[
        int | None,
        option(
            "The top k to bound and audit: by default 10, or a tenth of a single list.", "N", "-k"
        ),
    ] = None
    constraint: Annotated[
        list[str] | None,
        option(
            "marginal, cross_group, in_group, parity, symmetric, user_group, continuous or none. "
            "Repeat to combine. By default cross_group for a group, user_group for a user group "
            "and continuous for --attribute.",
            "NAME",
        ),
    ] = None
    min_impact: Annotated[
        float | None,
        option(
            "For a ranker: every group's top-k impact ratio is at least R, from a score that never "
            "sees the group. There is then no default constraint.",
            "R",
        ),
    ] = None
    robust: Annotated[
        list[str] | None, option("For a ranker: minimise this constraint's worst rate.", "NAME")
    ] = None
    validation: Annotated[
        Path | None, option("Held-out rows whose gaps steer the fit and judge it.", "TABLE")
    ] = None
    monotone: Annotated[
        list[str] | None,
        option(
            "The score may only rise (1) or only fall (-1) with a feature. Repeatable.",
            "FEATURE=SIGN",
        ),
    ] = None
    trust_features: Annotated[
        bool,
        option(
            "Vouch that every feature is known before the label is, however well it predicts it.",
            None,
            "--trust-features",
        ),
    ] = False
    model: Annotated[str, option("linear or trees.", "FAMILY")] = "linear"
    solver: Annotated[
        str, option("auto, or proxy_lagrangian as in Narasimhan et al. 2020.", "NAME")
    ] = "auto"
    mixture: Annotated[
        bool, option("Allow a random mixture of models, drawn for each query.", None, "--mixture")
    ] = False
    n_rounds: Annotated[
        int | None,
        option(
            "The most rounds. By default 1,000 for trees and 500 for proxy_lagrangian.",
            "N",
            "--rounds",
        ),
    ] = None
    learning_rate: Annotated[
        float | None,
        option("By default by the data's size for trees, and 1 for proxy_lagrangian.", "RATE"),
    ] = None
    max_leaves: Annotated[int, option("The leaves of each tree.", "N")] = 8

    def estimator(self, kind: str | None, running: RunFlags) -> "FairModel":
        """An unfitted model. `kind` is the command's name: "ranker" or "regressor"."""
        from evenrank.models.ranker import FairRanker, FairRegressor

        estimator_class = {"ranker": FairRanker, "regressor": FairRegressor}[str(kind)]
        return estimator_class(
            target=self.target,
            constraint=split_at_commas(self.constraint) or "auto",
            min_impact=self.min_impact,
            min_group_share=self.keywords().get("min_group_share"),
            whole_pool=self.keywords().get("whole_pool"),
            k=self.k,
            robust=split_at_commas(self.robust) or None,
            monotone=dict(map(_parse_sign, split_at_commas(self.monotone))) or None,
            trust_features=self.trust_features,
            model=self.model,
            solver=self.solver,
            mixture=self.mixture,
            n_rounds=self.n_rounds,
            learning_rate=self.learning_rate,
            max_leaves=self.max_leaves,
            n_jobs=running.jobs,
            random_state=running.seed,
        )


def _parse_sign(stated: str) -> tuple[str, int]:
    """The feature and the sign in a value of --monotone, such as `age=1`. 0 leaves it free."""
    name, _, sign = (part.strip() for part in stated.rpartition("="))
    if not name or sign not in ("1", "+1", "-1", "0"):
        raise InputError(f"--monotone takes a feature and 1 or -1, as in age=1, not {stated!r}")
    return name, int(sign)
