"""The options that training and evaluating a ranker or a regressor share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from evenrank.models.ranker.estimators import FairModel
    from evenrank.models.ranker.tables import Layout


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


Constraint = Annotated[
    list[str] | None,
    _option(
        "--constraint",
        "NAME",
        "marginal, cross_group, in_group, parity, symmetric, continuous or none. Repeat to "
        "combine. By default cross_group for a group, and continuous for an attribute.",
    ),
]
Tolerance = Annotated[float, _option("--tolerance", "GAP", "The largest gap allowed.")]
Tolerances = Annotated[
    list[str] | None,
    _option(
        "--tolerance", "GAPS", "The largest gap allowed, or several to compare.  [default: 0.01]"
    ),
]
GroupFeature = Annotated[
    list[int] | None,
    _option("--group-feature", "N", "The feature of an SVMlight file that holds the group."),
]
Attribute = Annotated[
    str | None, _option("--attribute", "COLUMN", "A continuous protected attribute, such as age.")
]
Features = Annotated[
    list[str] | None,
    _option(
        "--features",
        "COLUMNS",
        "The model's columns, separated by commas. By default all but the query, item, label, "
        "score, rank, group and attribute.",
    ),
]
Drop = Annotated[list[str] | None, _option("--drop", "COLUMNS", "Columns to leave out.")]
Family = Annotated[str, _option("--model", "FAMILY", "linear or trees.")]
Solver = Annotated[str, _option("--solver", "NAME", "auto, or the notebook's proxy_lagrangian.")]
Robust = Annotated[
    list[str] | None,
    _option("--robust", "NAME", "For a ranker: minimise this constraint's worst rate."),
]
Mixture = Annotated[
    bool, typer.Option("--mixture", help="Allow a random mixture of models, drawn for each query.")
]
Rounds = Annotated[
    int | None, _option("--rounds", "N", "For trees (100) and the proxy-Lagrangian (500).")
]
LearningRate = Annotated[
    float | None,
    _option("--learning-rate", "RATE", "For trees (0.1) and the proxy-Lagrangian (1)."),
]
MaxLeaves = Annotated[int, _option("--max-leaves", "N", "The leaves of each tree.")]
Validation = Annotated[
    Path | None,
    _option("--validation", "TABLE", "Held-out rows whose gaps steer the fit and judge it."),
]
K = Annotated[
    int | None,
    _option("-k", "N", "The top k to audit: by default 10, or a tenth of a single list."),
]
Test = Annotated[Path | None, _option("--test", "TABLE", "Score this table instead of folds.")]


def make_model(context: typer.Context) -> "FairModel":
    """An estimator from a command's arguments."""
    from evenrank.models.ranker import FairRanker, FairRegressor

    given = context.params
    same_name = ("model", "solver", "mixture", "learning_rate", "max_leaves")
    return (FairRanker if context.command.name == "ranker" else FairRegressor)(
        constraint=_listed(given["constraint"]) or "auto",
        robust=_listed(given["robust"]) or None,
        n_rounds=given["rounds"],
        n_jobs=given["jobs"],
        random_state=given["seed"],
        **{name: given[name] for name in same_name},
    )


def make_layout(context: typer.Context) -> "Layout":
    """The table's columns, from a command's arguments."""
    from evenrank.models.ranker.tables import Layout

    given = context.params
    same_name = ("label", "query", "item", "attribute", "users", "items", "encoding")
    groups = [*(given["group"] or ()), *(f"feature_{n}" for n in given["group_feature"] or ())]
    return Layout(
        groups=groups,
        features=_listed(given["features"]),
        drop=_listed(given["drop"]),
        **{name: given[name] for name in same_name},
    )


def _listed(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]
