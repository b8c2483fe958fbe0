"""Lay out our run of the balanced-neighbourhoods experiment beside the paper's figures."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evenrank.evaluation.recommender.results import measure_inequity
from evenrank.examples.balanced_neighborhoods.run import (
    PAPER_CHARTS,
    PAPER_HORROR_GAIN,
    PAPER_NDCG,
    Chart,
    Genre,
    MovieLensReproduction,
)
from evenrank.report.document import Bullets, Document, Heading, Plot, Table, Text, cell_text
from evenrank.report.plots import COLORS
from evenrank.report.recommender import accuracy_change, add_audits, overview_tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def reproduction_document(result: MovieLensReproduction, source: str) -> Document:
    """Build the page: NDCG, the two charts of genres, a comparison with the paper, and the audit.

    Args:
        result: What `reproduce_balanced_neighborhoods` returned.
        source: The name of the data's folder or zip, for the subtitle.
    """
    evaluation = result.evaluation
    document = Document("Balanced neighbourhoods, reproduced", source).add(
        Text(
            "Burke, Sonboli, Mansoury and Ordoñez-Gauger, FATRec 2017, doi:10.18122/B2GQ53. "
            f"MovieLens with its ratings, {evaluation.split}, l1 0.1, l2 0.001 and balance 25. "
            "E@10 is women's mean number of a genre's films in their top 10, over men's."
        ),
        Table(
            ["Model", "Paper", "Ours"],
            [
                [system.name, PAPER_NDCG.get(system.name), system.ndcg]
                for system in evaluation.systems
            ],
            "NDCG@10",
        ),
        Text(accuracy_change(evaluation)),
    )
    for chart in PAPER_CHARTS:
        ours, published = result.extreme_genres(chart), f"{chart.low:.2f} to {chart.high:.2f}"
        document.add(
            Heading(f"The five {chart.title} genres under SLIM-U"),
            Plot(
                partial(_draw, chart, ours),
                f"Our five {chart.title} genres. The band is the range of the paper's chart, "
                f"{published}; a star marks a genre that the paper's chart has too.",
            ),
            _genre_table(ours, "Ours"),
            _genre_table(
                result.paper_genres(chart), f"The paper's five, for which it has {published}"
            ),
        )
    document.add(Heading("Against the paper"), Bullets(_comparisons(result)))
    document.add(Heading("All figures"), *overview_tables(evaluation), only="report")
    add_audits(document, evaluation, "Audit of BN-SLIM, against SLIM-U")
    return document


def _genre_table(genres: list[Genre], caption: str) -> Table:
    rows = [[genre.name, genre.slim_u, genre.bn_slim, genre.closer] for genre in genres]
    return Table(["Genre", "SLIM-U", "BN-SLIM", "Closer to 1"], rows, caption)


def _comparisons(result: MovieLensReproduction) -> list[str]:
    """Sentences that say where our run agrees with the paper, and where it does not."""
    before, after = result.evaluation.baseline, result.evaluation.tested
    inequity = measure_inequity([before, after], of_categories=True)
    lines = [
        f"BN-SLIM's NDCG@10 is {after.ndcg / PAPER_NDCG[after.name]:.1f} times the paper's.",
        f"Balancing takes the neighbourhoods' mean imbalance from {cell_text(before.imbalance)} to "
        f"{cell_text(after.imbalance)}, and {inequity.figures} genres' mean |ln E@10| from "
        f"{cell_text(inequity.means[before.name])} to "
        f"{cell_text(inequity.means[after.name])}.",
    ]
    for chart in PAPER_CHARTS:
        paper_genres = result.paper_genres(chart)
        shared = [
            genre.name for genre in result.extreme_genres(chart) if genre.name in chart.genres
        ]
        within = sum(
            chart.low <= min(genre.slim_u, genre.bn_slim)
            and max(genre.slim_u, genre.bn_slim) <= chart.high
            for genre in paper_genres
        )
        lines.append(
            f"Of the paper's five {chart.title} genres, our five include "
            f"{', '.join(shared) or 'none'}. In our run {within} of its five stay in its range, "
            f"and {sum(genre.closer for genre in paper_genres)} move closer to 1."
        )
    if (horror := result.genres.get("Horror")) and (war := result.genres.get("War")):
        lines.append(
            f"In the paper Horror gains about {PAPER_HORROR_GAIN}, and War moves away from 1. Here "
            f"Horror changes by {horror.bn_slim - horror.slim_u:+.3f}, and War moves "
            f"{'closer to' if war.closer else 'away from'} 1."
        )
    return lines


def _draw(chart: Chart, genres: list[Genre], figure: "Figure") -> None:
    """Plot a pair of bars for each of `genres`, over a band for the range of the paper's chart."""
    axes = figure.subplots()
    places = np.arange(len(genres))
    axes.axhspan(chart.low, chart.high, color="#e3e7ec", label="The paper's range", zorder=0)
    for shift, label, values, color, hatch in [
        (-0.2, "SLIM-U", [genre.slim_u for genre in genres], COLORS[4], "//"),
        (0.2, "BN-SLIM", [genre.bn_slim for genre in genres], COLORS[0], None),
    ]:
        bars = axes.bar(places + shift, values, 0.38, label=label, color=color, hatch=hatch)
        axes.bar_label(bars, fmt="%.2f", padding=2)
    axes.axhline(1, color=COLORS[-1], linewidth=1, linestyle="--", label="Parity", zorder=0.5)
    names = [f"{genre.name}*" if genre.name in chart.genres else genre.name for genre in genres]
    axes.set_xticks(places, names)
    axes.set_ylabel("E@10, women over men")
    axes.margins(y=0.1)
    figure.legend(loc="outside upper right", ncols=4)
