"""Options that several commands share, so that each has one spelling and one help text."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evenrank.errors import InputError


def _option(*flags: str, metavar: str, text: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text)


def _column(flag: str, what: str) -> Any:
    return _option(flag, metavar="COLUMN", text=f"The column of {what}, if not found by name.")


def number_list(flag: str, values: list[str] | None) -> list[float]:
    """The numbers of an option that may be repeated or given as a comma-separated list."""
    try:
        return [float(part) for value in values or [] for part in value.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes numbers, such as 0.1 or 0.1,0.5; got {values}") from None


Table = Annotated[
    Path, typer.Argument(metavar="TABLE", help="Delimited text, Parquet, xlsx or SVMlight.")
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
ModelOutput = Annotated[Path, _option("-o", "--output", metavar="MODEL", text="The file to save.")]
Output = Annotated[
    Path | None,
    _option("-o", "--output", metavar="FILE", text="CSV or Parquet; else standard output."),
]
Report = Annotated[Path | None, _option("--report", metavar="FILE", text="Write an HTML report.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
K = Annotated[int, _option("-k", metavar="N", text="The length of a list.")]
Folds = Annotated[int, _option("--folds", metavar="N", text="The number of random folds.")]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="The random seed.")]
Jobs = Annotated[int | None, _option("--jobs", metavar="N", text="Threads; by default all cores.")]
Scheduler = Annotated[
    str | None, _option("--scheduler", metavar="ADDRESS", text="Run on this Dask scheduler.")
]
Encoding = Annotated[
    str | None,
    _option("--encoding", metavar="NAME", text="For text not in UTF-8, UTF-16 or Windows-1252."),
]

Group = Annotated[
    list[str] | None,
    _option(
        "--group",
        "--item-group",
        metavar="COLUMN",
        text="The protected group of what is ranked. Repeat to cross columns.",
    ),
]
UserGroup = Annotated[
    list[str] | None,
    _option(
        "--user-group",
        metavar="COLUMN",
        text="The protected group of those who receive the lists. Repeat to cross columns.",
    ),
]
Category = Annotated[
    str | None, _option("--category", metavar="COLUMN", text="Item categories, separated by |.")
]
Protected = Annotated[
    str | None,
    _option("--protected", metavar="GROUP", text="E@k's numerator; by default the smaller group."),
]
MinImpact = Annotated[
    float | None,
    _option(metavar="R", text="Target: every group's top-k impact ratio is at least R."),
]
MinExposure = Annotated[
    float | None, _option(metavar="R", text="Target: the same for position-weighted exposure.")
]
Equity = Annotated[
    float | None, _option(metavar="T", text="Target: each category's E@k is from 1/(1+T) to 1+T.")
]
OnlyCategories = Annotated[
    list[str] | None,
    _option("--only-category", metavar="NAME", text="Limit --equity to this category. Repeatable."),
]
Users = Annotated[Path | None, _option("--users", metavar="TABLE", text="A side table of users.")]
Items = Annotated[Path | None, _option("--items", metavar="TABLE", text="A side table of items.")]

UserColumn = Annotated[str | None, _column("--user", "user ids")]
ItemColumn = Annotated[str | None, _column("--item", "item ids")]
QueryColumn = Annotated[str | None, _column("--query", "query ids")]
RatingColumn = Annotated[str | None, _column("--rating", "ratings")]
TimestampColumn = Annotated[str | None, _column("--timestamp", "times")]
ScoreColumn = Annotated[str | None, _column("--score", "scores")]
RankColumn = Annotated[str | None, _column("--rank", "ranks")]
LabelColumn = Annotated[str | None, _column("--label", "relevance labels")]
