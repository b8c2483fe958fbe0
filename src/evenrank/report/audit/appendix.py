"""The end of the report, which lets a reader check an audit: its data, settings and definitions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evenrank.auditing.description import DataDescription
from evenrank.auditing.result import Audit
from evenrank.metrics.record import METRICS
from evenrank.report.audit.cells import starred
from evenrank.report.audit.summary import counts_line
from evenrank.report.document import Block, Definitions, Heading, Table

_READING_INTERVALS = [
    ("Pass", "The whole interval meets the threshold."),
    ("Fail", "None of the interval meets the threshold."),
    (
        "Inconclusive",
        "The interval lies on both sides of the threshold, the figure is undefined, or the table "
        "may not show all that happened. This is not a pass: more data would settle it.",
    ),
    (
        "Interval",
        "The values that the data cannot rule out, from a seeded bootstrap or, for decisions on "
        "independent people, exact. One metric’s intervals hold for all groups of an attribute at "
        "once. They cover chance alone, and not biased labels or who was left out of the data.",
    ),
    ("Ties", "Rows with equal scores share their places evenly."),
]
_READING_EXACT_FIGURES = [
    ("Pass", "The figure meets the threshold in the data that was given."),
    ("Fail", "The figure misses the threshold in that data, by however little."),
    (
        "Inconclusive",
        "The figure is undefined, depends on how ties are broken, or the table may not show all "
        "that happened. This is not a pass.",
    ),
    (
        "Exact",
        "The figures are counts, with no intervals. They make no allowance for chance, so they do "
        "not show how the system would treat other queries or people.",
    ),
    (
        "Ties",
        "Rows with equal scores share their places evenly. A check passes only if it does in "
        "every order of those rows.",
    ),
]


def data_section(result: Audit) -> Iterator[Block]:
    """The groups' sizes, and the `provenance`."""
    rows: list[list[object]] = []
    for attribute in result.data["attributes"]:
        name = f"{attribute['name']} ({attribute['side']})"
        rows += [
            [name, starred(group["name"], group["small"]), group["n"], f"{group['share']:.1%}"]
            for group in attribute["groups"]
        ]
        rest = max(1 - sum(group["share"] for group in attribute["groups"]), 0)
        rows.append([name, "(unknown)", attribute["unknown"], f"{rest:.1%}"])
    yield Heading("Data and settings")
    if rows:
        yield Table(["Attribute", "Group", "Count", "Share"], rows)
    yield from dropped_table(result)
    yield provenance(result)


def dropped_table(result: Audit) -> Iterator[Block]:
    """What `where` left out, in all and by group."""
    if (dropped := result.data.get("where")) is None:
        return
    rows: list[list[object]] = [
        [group["attribute"], group["name"] or "(unknown)", group["total"], group["dropped"]]
        for group in dropped["groups"]
    ]
    rows.append(["", "(all)", dropped["total"], dropped["dropped"]])
    titles = ["Attribute", "Group", dropped["unit"].capitalize(), "Left out"]
    yield Table(titles, rows, "Left out by the filter", f"Kept: {result.settings['where']}")


def expressions(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each derived column and then the filter, with its SQL."""
    entries = [(f"Derived: {name}", sql) for name, sql in settings.get("derive", {}).items()]
    return [*entries, ("Filter", settings["where"])] if "where" in settings else entries


def provenance(result: Audit) -> Definitions:
    """What is needed to repeat the audit: the columns, the settings, and the hashes."""
    data = result.data
    entries = [
        ("Data", counts_line(result)),
        ("Columns", ", ".join(f"{role}: {name}" for role, name in data["columns"].items())),
    ]
    if result.k is not None:
        entries.append(("Ordered by", _ordering_role(data)))
    entries.append(("Resampled", data["resampled"]))
    if result.target is not None:
        entries.append(("Target", repr(result.target)))
    settings = [
        f"{name} = {value}"
        for name, value in result.settings.items()
        if value is not None and name not in ("target", "where", "derive")
    ]
    entries += expressions(result.settings)
    entries += [("Settings", ", ".join(settings)), ("SHA-256 of the values", data["sha256"])]
    entries += [(f"SHA-256 of {file['name']}", file["sha256"]) for file in data["files"]]
    return Definitions(entries)


def _ordering_role(data: DataDescription) -> str:
    # In a click log, a position only weighs the clicks, unless nothing else gives an order.
    deciding = ("rank", "score", "position") if "propensities" in data else ("position", "rank")
    return next((role for role in deciding if role in data["columns"]), "score")


def appendix(results: Sequence[Audit]) -> Iterator[Block]:
    """How to read a verdict, and the definition of each metric in these results."""
    used = {(finding.metric, result.k) for result in results for finding in result.findings}
    definitions = dict.fromkeys(
        (metric.titled(k), metric.worded(k).definition.format(k=k))
        for metric in METRICS.values()
        for k in sorted((k for name, k in used if name == metric.name), key=lambda k: k or 0)
    )
    is_exact = bool(results) and all(result.is_exact for result in results)
    yield Heading("Definitions")
    yield Definitions([*(_READING_EXACT_FIGURES if is_exact else _READING_INTERVALS), *definitions])
