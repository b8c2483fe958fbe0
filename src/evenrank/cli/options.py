"""Options that several commands share, so that each has one spelling and one help text.

The flags for columns are in `column_options.py`, and those for targets in `target_options.py`.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from evenrank.cli.app import INCONCLUSIVE, TARGET_MISSED
from evenrank.errors import InputError

_NUMBER = r"\s*(?P<share>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?P<percent>%)?\s*(?:,|$)"
_SHARE = re.compile(rf"(.+?)={_NUMBER}")
# Digits up to a comma may also begin the next group's name, as in "10,000+".
_FURTHER_SHARE = re.compile(rf"(?!\s*\d+,\d[^,.]*=){_NUMBER}")


def option(text: str, metavar: str | None = None, *flags: str) -> object:
    """A Typer option with this help `text`. Without `flags`, it is named as its parameter is."""
    return typer.Option(*flags, metavar=metavar, help=text)


def number(text: str) -> float:
    """From `0.8` or `80%`. Anything else is a ValueError."""
    return float(re.sub(r"\s*%\s*$", "e-2", text))


def number_list(flag: str, values: list[str] | None) -> list[float]:
    """The numbers of an option that may be repeated or given as a comma-separated list."""
    try:
        return [number(part) for value in values or [] for part in value.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes numbers, such as 0.1 or 0.1,0.5; got {values}") from None


def shares_by_group(flag: str, values: list[str]) -> dict[str, float]:
    """From `small=0.2` or `small=20%`, repeated or with commas between. A name may hold a comma."""
    found = swept_shares(flag, values, is_swept=False)
    return {group: shares[0] for group, shares in found.items()}


def swept_shares(flag: str, values: list[str], *, is_swept: bool = True) -> dict[str, list[float]]:
    """As `shares_by_group`, where a group may have several shares, as in `small=0.2,0.3`."""
    shares: dict[str, list[float]] = {}
    for value in values:
        rest = value
        while found := _SHARE.match(rest):
            group = found[1].strip()
            if group in shares:
                raise InputError(f"{flag} names {group!r} twice")
            shares[group] = []
            while found:
                share = float(found["share"])
                shares[group].append(share / 100 if found["percent"] else share)
                rest = rest[found.end() :]
                found = _FURTHER_SHARE.match(rest) if is_swept else None
        if rest or not value:
            raise InputError(f"{flag} takes groups and numbers, as in F=0.4,M=0.6; got {value!r}")
    return shares


Table = Annotated[
    Path, typer.Argument(metavar="TABLE", help="Delimited text, Parquet, xlsx or SVMlight.")
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
ModelOutput = Annotated[Path, option("The file to save.", "MODEL", "-o", "--output")]
Output = Annotated[
    Path | None, option("CSV or Parquet; else standard output.", "FILE", "-o", "--output")
]
Certifying = Annotated[
    float | None,
    option("Certify the target for new queries at this level, such as 0.95, or exit 3.", "X"),
]
Folds = Annotated[int, option("The number of random folds.", "N")]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="The random seed.")]
Jobs = Annotated[int | None, option("Threads; by default all cores.", "N")]
Scheduler = Annotated[str | None, option("Run on this Dask scheduler.", "ADDRESS")]
Encoding = Annotated[
    str | None,
    option("For text not in UTF-8, UTF-16 or Windows-1252. Lists are written in it too.", "NAME"),
]
Sheet = Annotated[
    list[str] | None,
    option(
        "A workbook's sheet; 'Q*' joins those that match. Repeat for other workbooks.",
        "NAME",
        "--sheet",
    ),
]
Columns = Annotated[
    str | None, option("For a table with no header, as in user,item,rating.", "NAMES", "--columns")
]

Protected = Annotated[str | None, option("E@k's numerator; by default the smaller group.", "GROUP")]
Pool = Annotated[
    Path | None, option("All candidates, when TABLE holds only the top of each list.", "TABLE")
]
Gain = Annotated[str, option("NDCG's gain: linear or exponential.", "KIND")]
Activity = Annotated[
    Path | None, option("Past interactions, to show who pays by activity.", "TABLE")
]
Test = Annotated[Path | None, option("Held-out interactions, for accuracy.", "TABLE", "--test")]


@dataclass
class RunFlags:
    """The seed, and the number of threads."""

    seed: Seed = 0
    jobs: Jobs = None


@dataclass
class Gate:
    """The flags that turn a verdict into an exit status."""

    check: Annotated[
        bool, option("Exit 0 only on a pass: 3 on a fail, 4 if inconclusive.", None, "--check")
    ] = False
    strict: Annotated[bool, option("Exit 3 on anything but a pass.", None, "--strict")] = False

    def close(self, verdict: str) -> None:
        """Exit with the status that the flags give this verdict. Returns on a pass, or no flag."""
        if verdict == "pass" or not (self.check or self.strict):
            return
        raise typer.Exit(TARGET_MISSED if self.strict or verdict == "fail" else INCONCLUSIVE)
