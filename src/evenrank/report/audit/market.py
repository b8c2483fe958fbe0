"""The section on providers and items: their figures, the Lorenz curve, and who is served worst."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from evenrank.auditing.providers import LorenzCurve, ProviderSummary
from evenrank.metrics.record import METRICS
from evenrank.report.audit.cells import View
from evenrank.report.document import Block, Heading, Plot, Table, Text, whole_if_possible
from evenrank.report.plots import COLORS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def market_summary(view: View, most: int) -> Iterator[Block]:
    """For the terminal, with at `most` so many providers. Its checks are in other tables."""
    yield from _figures(view, with_judged=False)
    if (providers := view.result.providers) is not None:
        yield from _worst_served(providers, most)


def market_section(view: View) -> Iterator[Block]:
    """For the report. It is empty if no figure of providers or items was measured."""
    result, providers = view.result, view.result.providers
    if not (figures := list(_figures(view, with_judged=True))):
        return
    yield Heading("Items" if providers is None else f"Providers, by {providers['name']}")
    yield from figures
    if not result.is_exact:
        yield Text("These are facts about the given lists, and have no interval.", quiet=True)
    if providers is None:
        return
    curves = {"These lists": providers["lorenz"]}
    if result.baseline is not None and result.baseline.providers is not None:
        curves["Baseline"] = result.baseline.providers["lorenz"]
    if curves := {name: curve for name, curve in curves.items() if curve["slots"]}:
        caption = f"Lorenz curve: how the slots fall to the {providers['count']:,} providers"
        yield Plot(partial(_draw_lorenz, curves), caption)
    yield from _worst_served(providers, len(providers["worst"]))


def _figures(view: View, *, with_judged: bool) -> Iterator[Table]:
    rows = []
    for finding in view.result.findings:
        is_wanted = with_judged or finding.verdict is None
        if is_wanted and METRICS[finding.metric].of_market and finding.segment is None:
            worst = "" if finding.group is None else f" ({finding.group})"
            rows.append([view.title(finding.metric) + worst, *view.value_cells(finding)])
    if rows:
        yield Table(["Catalogue", *view.value_headings], rows)


def _worst_served(providers: ProviderSummary, most: int) -> Iterator[Block]:
    rows = [
        [
            each["provider"],
            each["items"],
            whole_if_possible(each["slots"]),  # Only ties make a fraction.
            each["fair_slots"],
            each["served"],
        ]
        for each in providers["worst"][:most]
    ]
    if not rows:
        return
    first = str(providers["name"])
    if more := providers["count"] - len(rows):
        first += f": worst {len(rows)}, {more:,} left out"
    yield Table([first, "Items", "Slots", "Fair slots", "Served"], rows)
    if providers["below_floor"]:
        yield Text(f"Below the floor: {providers['below_floor']:,} of {providers['count']:,}.")


def _draw_lorenz(curves: Mapping[str, LorenzCurve], figure: "Figure") -> None:
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], color=COLORS[-1], linestyle=":", label="All served alike")
    for (name, curve), style in zip(curves.items(), ("-", "--"), strict=False):
        providers = [100 * share for share in curve["providers"]]
        slots = [100 * share for share in curve["slots"]]
        axes.plot(providers, slots, linestyle=style, label=name, clip_on=False)
    axes.set(xlim=(0, 100), ylim=(0, 100), ylabel="Their share of the slots (%)")
    axes.set_xlabel("Providers, those with the fewest slots first (%)")
    axes.grid()
    axes.legend(loc="upper left")
