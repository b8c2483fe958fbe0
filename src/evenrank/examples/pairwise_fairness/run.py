"""The three synthetic experiments of the pairwise-fairness notebook, by its method and by ours."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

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
METHODS = ("unconstrained", "the notebook's method", "our default")
_N_QUERIES = 500
_Key = tuple[str, str | None, str | None]  # a finding's metric, group and versus


class Design(NamedTuple):
    """One experiment, and the test figures that the notebook prints for it.

    Those are in this order: the error, then each constraint's two rates and its gap.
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
    """Each field but the design and the audit has an entry for each of METHODS."""

    design: Design
    models: dict[str, FairRanker]
    train: dict[str, dict[str, float]]
    test: dict[str, dict[str, float]]
    audit: Audit  # of our default on the test set, beside the unconstrained model

    def finding(self, figure: str) -> Finding:
        """Our default's test figure, with its interval."""
        return self.audit.find(*_figure_keys(self.design)[figure])

    @property
    def published(self) -> dict[str, dict[str, float]]:
        values = self.design.published_unconstrained, self.design.published_constrained
        return {
            method: dict(zip(self.test[method], own, strict=True))
            for method, own in zip(METHODS, values, strict=False)
        }


@dataclass(frozen=True)
class NotebookReproduction:
    train: pl.DataFrame
    experiments: list[Experiment]

    @property
    def largest_difference(self) -> float:
        """Between a figure of the notebook's and ours by the same method."""
        return max(
            abs(experiment.test[method][name] - value)
            for experiment in self.experiments
            for method, published in experiment.published.items()
            for name, value in published.items()
        )

    def to_dict(self) -> dict[str, Any]:
        experiments = [
            {
                "constraints": own.design.constraints,
                "satisfied": {method: own.models[method].satisfied_ for method in METHODS[1:]},
                "train": own.train,
                "test": own.test,
                "published": own.published,
                "audit": own.audit.to_dict(),
            }
            for own in self.experiments
        ]
        return {
            "tolerance": TOLERANCE,
            "largest_difference": self.largest_difference,
            "experiments": experiments,
        }


def reproduce_pairwise_fairness() -> NotebookReproduction:
    tables = gaussian_ranking(_N_QUERIES, _N_QUERIES)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TargetMissedWarning)  # Misses are among the results.
        # The steps are too short for threads to help.
        experiments = list(run_blocks(_run, tables, DESIGNS, n_jobs=1, progress="Experiments"))
    return NotebookReproduction(tables[0], experiments)


def _run(tables: list[pl.DataFrame], design: Design) -> Experiment:
    train, test = tables

    def fit(**settings: Any) -> FairRanker:
        ranker = FairRanker(constraint=design.constraints, tolerance=TOLERANCE, **settings)
        return ranker.fit(
            train["x0", "x1"], train["label"], query=train["query"], group=train["group"]
        )

    notebook = fit(
        solver="proxy_lagrangian", n_rounds=design.steps, learning_rate=design.learning_rate
    )
    ours = fit()
    models = dict(zip(METHODS, (notebook.baseline_, notebook, ours), strict=True))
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
    queries, labels, groups = (table[name].to_numpy() for name in ("query", "label", "group"))
    counts = PairIndex(queries, labels, groups, 2).count(scores)
    values = [error_rate(counts)]
    for name in design.constraints:
        rates = constraint_rates(name, counts)
        values += [*rates, gap(rates)]
    return dict(zip(_figure_keys(design), map(float, values), strict=True))


def _figure_keys(design: Design) -> dict[str, _Key]:
    keys: dict[str, _Key] = {"error": ("pairwise_error", None, None)}
    for name in design.constraints:
        for rate in CONSTRAINTS[name].rates(2):
            group, versus = str(rate.group), None if rate.versus is None else str(rate.versus)
            keys[f"err({group}, {versus or 'any'})"] = ("pairwise_error", group, versus)
        keys[f"{name} gap"] = (f"{name}_gap", None, None)
    return keys
