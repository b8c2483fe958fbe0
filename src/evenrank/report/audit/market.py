"""How providers and items fare: a market's figures, its Lorenz curve, and who is served worst."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from evenrank.metrics.record import METRICS
from evenrank.report.audit.cells import View
from evenrank.report.document import Block, Heading, Plot, Table, Text
from evenrank.report.plots import draw_lorenz


def market_summary(view: View, most: int) -> Iterator[Block]:
    """For the terminal, whose tables of checks already have the judged figures."""
    yield from _figures(view, with_judged=False)
    if (providers := view.result.providers) is not None:
        yield from _worst_served(providers, most)


def market_section(view: View) -> Iterator[Block]:
    result, providers = view.result, view.result.providers
    if not (figures := list(_figures(view, with_judged=True))):
        return
    yield Heading("Items" if providers is None else f"Providers, by {providers['name']}")
    yield from figures
    yield Text("These are facts about the given lists, and have no interval.", quiet=True)
    if providers is None:
        return
    curves = {"These lists": providers["lorenz"]}
    if result.baseline is not None and result.baseline.providers is not None:
        curves["Baseline"] = result.baseline.providers["lorenz"]
    if curves := {name: curve for name, curve in curves.items() if curve["slots"]}:
        caption = f"Lorenz curve: how the slots fall to the {providers['count']:,} providers"
        yield Plot(partial(draw_lorenz, curves), caption)
    yield from _worst_served(providers, len(providers["worst"]))


def _figures(view: View, *, with_judged: bool) -> Iterator[Table]:
    compared = view.result.baseline is not None
    rows = [
        [
            view.title(own.metric) + ("" if own.group is None else f" ({own.group})"),
            *([view.before_value(own)] if compared else []),
            own.value,
        ]
        for own in view.result.findings
        if METRICS[own.metric].of_market and own.segment is None
        if with_judged or own.verdict is None
    ]
    if rows:
        yield Table(["Catalogue", *(["Before", "After"] if compared else ["Value"])], rows)


def _worst_served(providers: dict[str, Any], most: int) -> Iterator[Block]:
    rows = [
        [own["provider"], own["items"], _count(own["slots"]), own["fair_slots"], own["served"]]
        for own in providers["worst"][:most]
    ]
    if not rows:
        return
    first = providers["name"]
    if more := providers["count"] - len(rows):
        first += f": worst {len(rows)}, {more:,} left out"
    yield Table([first, "Items", "Slots", "Fair slots", "Served"], rows)
    if providers["below_floor"]:
        yield Text(f"Below the floor: {providers['below_floor']:,} of {providers['count']:,}.")


def _count(slots: float) -> float:
    """Only ties make a fraction of a slot."""
    return int(slots) if slots.is_integer() else slots
