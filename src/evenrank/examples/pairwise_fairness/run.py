"""Repeat the three synthetic experiments of Narasimhan, Cotter, Gupta and Wang (AAAI 2020).

Their paper, "Pairwise Fairness for Ranking and Regression", comes with a notebook of these
experiments, which docs/pairwise-fairness.md describes. Each trains a linear ranker under
constraints on its pairwise errors by group. We train three: one with no constraint, one by the
notebook's method (the proxy-Lagrangian), and one by `FairRanker`'s default solver.

A "figure" here is the overall pairwise error, one group's or pair of groups' error rate, or a
constraint's gap between two such rates.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.api.auditing import audit
from evenrank.auditing.result import Audit
from evenrank.errors import TargetMissedWarning
from evenrank.examples.pairwise_fairness.gaussian import gaussian_ranking
from evenrank.fairness.checks import Finding
from evenrank.metrics.pair_index import PairIndex
from evenrank.metrics.pairwise import CONSTRAINTS, constraint_rates, error_rate, gap
from evenrank.models.ranker import FairRanker
from evenrank.runtime.blocks import run_blocks

TOLERANCE = 0.01
UNCONSTRAINED, NOTEBOOK, DEFAULT = "unconstrained", "the notebook's method", "our default"
METHODS = (UNCONSTRAINED, NOTEBOOK, DEFAULT)
_N_QUERIES = 500
_Key = tuple[str, str | None, str | None]  # a finding's metric, group and versus


class Design(NamedTuple):
    """The settings of one experiment, and the test figures that the notebook prints for it.

    Attributes:
        title: Its heading on the page.
        constraints: The gaps that must stay within `TOLERANCE`.
        steps, learning_rate: Of the notebook's optimiser.
        published_unconstrained: The unconstrained model's figures, in this order: the error, then
            each constraint's two rates and its gap.
        published_constrained: The same for the constrained model.
    """

    title: str
    constraints: tuple[str, ...]
    steps: int
    learning_rate: float
    published_unconstrained: tuple[float, ...]
    published_constrained: tuple[float, ...]


DESIGNS = (
    Design(
        "Marginal equal opportunity",
        ("marginal",),
        250,
        1.0,
        (0.077, 0.053, 0.257, 0.203),
        (0.095, 0.092, 0.113, 0.021),
    ),
    Design(
        "Cross-group equal opportunity",
        ("cross_group",),
        500,
        1.0,
        (0.077, 0.013, 0.277, 0.263),
        (0.118, 0.091, 0.097, 0.005),
    ),
    Design(
        "Cross-group and in-group together",
        ("cross_group", "in_group"),
        2500,
        0.2,
        (0.077, 0.013, 0.277, 0.263, 0.057, 0.089, 0.032),
        (0.099, 0.054, 0.116, 0.062, 0.103, 0.054, 0.049),
    ),
)


class Experiment(NamedTuple):
    """The results of one experiment.

    Attributes:
        design: Its settings.
        models: The fitted ranker of each of `METHODS`.
        train, test: Each method's figures on that set, by the figure's name.
        audit: Of our default on the test set, with the unconstrained model as its baseline.
    """

    design: Design
    models: dict[str, FairRanker]
    train: dict[str, dict[str, float]]
    test: dict[str, dict[str, float]]
    audit: Audit

    def finding(self, figure: str) -> Finding:
        """The audit's finding, with its interval, for our default's test figure of that name."""
        return self.audit.find(*_figure_keys(self.design)[figure])

    @property
    def published(self) -> dict[str, dict[str, float]]:
        """The notebook's test figures, keyed like `test`. It has none for our default."""
        names = _figure_keys(self.design)
        return {
            UNCONSTRAINED: dict(zip(names, self.design.published_unconstrained, strict=True)),
            NOTEBOOK: dict(zip(names, self.design.published_constrained, strict=True)),
        }


@dataclass(frozen=True)
class NotebookReproduction:
    """The results of all three experiments, and the training set that they share."""

    train: pl.DataFrame
    experiments: list[Experiment]

    @property
    def largest_difference(self) -> float:
        """The largest distance between a published figure and ours by the same method."""
        return max(
            abs(experiment.test[method][name] - value)
            for experiment in self.experiments
            for method, published in experiment.published.items()
            for name, value in published.items()
        )

    def to_dict(self) -> dict[str, object]:
        """The JSON output."""
        experiments = [
            {
                "constraints": experiment.design.constraints,
                "satisfied": {
                    method: experiment.models[method].satisfied_ for method in (NOTEBOOK, DEFAULT)
                },
                "train": experiment.train,
                "test": experiment.test,
                "published": experiment.published,
                "audit": experiment.audit.to_dict(),
            }
            for experiment in self.experiments
        ]
        return {
            "tolerance": TOLERANCE,
            "largest_difference": self.largest_difference,
            "experiments": experiments,
        }


def reproduce_pairwise_fairness() -> NotebookReproduction:
    """Generate the notebook's data, and run each of `DESIGNS` on it."""
    tables = gaussian_ranking(_N_QUERIES, _N_QUERIES)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TargetMissedWarning)  # Misses are among the results.
        # An optimiser's steps are too short for threads to help. This is for the progress bar.
        experiments = list(run_blocks(_run, tables, DESIGNS, n_jobs=1, progress="Experiments"))
    return NotebookReproduction(tables[0], experiments)


def _run(tables: list[pl.DataFrame], design: Design) -> Experiment:
    """Train and measure the three models of one experiment. `tables` is [training, test]."""
    train, test = tables
    make_ranker = partial(FairRanker, constraint=design.constraints, tolerance=TOLERANCE)
    notebook = make_ranker(
        solver="proxy_lagrangian", n_rounds=design.steps, learning_rate=design.learning_rate
    )
    ours = make_ranker()
    for ranker in (notebook, ours):
        ranker.fit(train["x0", "x1"], train["label"], query=train["query"], group=train["group"])
    models = {UNCONSTRAINED: notebook.baseline_, NOTEBOOK: notebook, DEFAULT: ours}
    on_train, on_test = (
        {name: _figures(table, model.predict(table), design) for name, model in models.items()}
        for table in tables
    )
    result = audit(
        test.with_columns(score=ours.predict(test)),
        baseline=test.with_columns(score=notebook.baseline_.predict(test)),
        group="group",
        k=1,
        tolerance=TOLERANCE,
    )
    return Experiment(design, models, on_train, on_test, result)


def _figures(table: pl.DataFrame, scores: np.ndarray, design: Design) -> dict[str, float]:
    """The design's figures for a model's `scores` on `table`, by name."""
    queries, labels, groups = (table[name].to_numpy() for name in ("query", "label", "group"))
    counts = PairIndex(queries, labels, groups, 2).count(scores)
    values = [error_rate(counts)]
    for name in design.constraints:
        rates = constraint_rates(name, counts)
        values += [*rates, gap(rates)]
    return dict(zip(_figure_keys(design), map(float, values), strict=True))


def _figure_keys(design: Design) -> dict[str, _Key]:
    """Each figure's name, in the notebook's order, with the key of its finding in an audit."""
    keys: dict[str, _Key] = {"error": ("pairwise_error", None, None)}
    for name in design.constraints:
        for rate in CONSTRAINTS[name].rates(2):
            group, versus = str(rate.group), None if rate.versus is None else str(rate.versus)
            keys[f"err({group}, {versus or 'any'})"] = ("pairwise_error", group, versus)
        keys[f"{name} gap"] = (f"{name}_gap", None, None)
    return keys
