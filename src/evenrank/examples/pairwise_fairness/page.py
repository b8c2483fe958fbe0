"""Lay out our run of the pairwise-fairness experiments beside the published figures."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evenrank.examples.pairwise_fairness.run import (
    DEFAULT,
    NOTEBOOK,
    TOLERANCE,
    UNCONSTRAINED,
    Experiment,
    NotebookReproduction,
)
from evenrank.models.base import fitted_state
from evenrank.report.audit import add_appendix
from evenrank.report.audit.cells import with_interval
from evenrank.report.document import Block, Document, Heading, Plot, Table, Text, Verdict
from evenrank.report.plots import COLORS
from evenrank.report.ranker_headline import limits_sentence

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LINE_STYLES = {UNCONSTRAINED: ":", NOTEBOOK: "--", DEFAULT: "-"}
_POINTS_PER_SAMPLE = 150


def pairwise_fairness_document(reproduction: NotebookReproduction) -> Document:
    """Build the page: an introduction, a section for each experiment, and the audits' appendix."""
    document = Document(
        "Pairwise fairness for ranking, reproduced",
        "The synthetic-data notebook of Narasimhan, Cotter, Gupta and Wang, AAAI 2020",
    )
    document.add(
        Text(
            "Synthetic data: 500 training and 500 test queries, each of one positive and nine "
            f"negatives; a tenth of the rows are in group 1. The tolerance is {TOLERANCE}. "
            "err(i, j) is the share of pairs in the wrong order, of those with the positive in "
            "group i and the negative in group j."
        ),
        Text(
            "By the notebook's own method, every test figure is within "
            f"{reproduction.largest_difference:.4f} of the one that it prints (in brackets)."
        ),
    )
    for experiment in reproduction.experiments:
        document.add(*_experiment_blocks(experiment, reproduction.train))
    add_appendix(document, *(experiment.audit for experiment in reproduction.experiments))
    return document


def _experiment_blocks(experiment: Experiment, train: pl.DataFrame) -> Iterator[Block]:
    """One experiment's section: two verdicts on training, the test figures, and two plots."""
    yield Heading(experiment.design.title)
    for method in (NOTEBOOK, DEFAULT):
        model = experiment.models[method]
        gaps = ", ".join(f"{name} gap {gap:.4f}" for name, gap in model.gaps_.items())
        outcome = "meets" if model.satisfied_ else "misses"
        error = experiment.train[method]["error"]
        fitted = fitted_state(model)
        limits = f" {limits_sentence(fitted)}" if model.satisfied_ else ""
        yield Verdict(
            fitted.verdict,
            f"{method.capitalize()} {outcome} the target in training: {gaps}, error {error:.4f}."
            + limits,
        )
    rows = []
    for name in experiment.test[DEFAULT]:
        beside_published = [
            f"{experiment.test[method][name]:.3f} [{published[name]:.3f}]"
            for method, published in experiment.published.items()
        ]
        rows.append([name, *beside_published, with_interval(experiment.finding(name))])
    columns = ["Figure", "Unconstrained", "Notebook's method", "Our default (95% interval)"]
    yield Table(columns, rows, "Test set")
    yield Plot(
        partial(_draw_data, experiment, train),
        "A sample of the training rows. Each line joins points of equal score, and scores rise "
        "toward the upper right.",
        (7.0, 4.2),
    )
    yield Plot(
        partial(_draw_steps, experiment),
        "The notebook's method on the training set, step by step. A violation above 0 misses the "
        "target. The level lines are where our default ends.",
    )


def _draw_data(experiment: Experiment, train: pl.DataFrame, figure: "Figure") -> None:
    """Plot a sample of training rows by group and label, and a line of equal score per model."""
    axes = figure.subplots()
    for group, color in enumerate(COLORS[:2]):
        for label, kind, marker in [(1, "positive", "+x"[group]), (0, "negative", "os"[group])]:
            sample = train.filter(group=group, label=label).head(_POINTS_PER_SAMPLE)
            axes.plot(
                sample["x0"],
                sample["x1"],
                marker,
                color=color,
                markerfacecolor="none",
                markersize=3 + 3 * label,
                alpha=0.4 + label / 2,
                label=f"group {group}, {kind}",
            )
    centre = np.array([-0.5, -0.25])
    for method, model in experiment.models.items():
        # Scores are equal along the direction at right angles to the weights.
        along = centre + np.array([-model.coef_[1], model.coef_[0]]) / np.hypot(*model.coef_)
        style = _LINE_STYLES[method]
        axes.axline(tuple(centre), tuple(along), color="black", linestyle=style, label=method)
    axes.set(xlabel="x0", ylabel="x1", aspect="equal", adjustable="datalim")
    figure.legend(loc="outside right center")


def _draw_steps(experiment: Experiment, figure: "Figure") -> None:
    """Plot the notebook's method's error and violation by step, with our default's final values."""
    objective, violation = figure.subplots(1, 2)
    history, default = experiment.models[NOTEBOOK].history_, experiment.models[DEFAULT]
    for axes, title, steps, ours in [
        (
            objective,
            "Objective: pairwise error",
            history["error"],
            default.results_["train"]["error"],
        ),
        (
            violation,
            "Violation: worst gap less the tolerance",
            history["gap"] - TOLERANCE,
            max(gap or 0 for gap in default.gaps_.values()) - TOLERANCE,
        ),
    ]:
        axes.plot(steps, linewidth=1, label=NOTEBOOK)
        axes.axhline(ours, color=COLORS[1], linestyle="--", linewidth=1, label=DEFAULT)
        axes.set(title=title, xlabel="Step")
        axes.grid(axis="y")
    violation.legend()
