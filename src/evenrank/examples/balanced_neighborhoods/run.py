"""The MovieLens experiment of Burke, Sonboli, Mansoury and Ordoñez-Gauger (FATRec 2017)."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from evenrank.data.interaction_table import read_interactions
from evenrank.data.marketplace import Marketplace
from evenrank.data.readers.movielens import is_movielens
from evenrank.errors import InputError, note
from evenrank.evaluation.recommender.audits import Auditor
from evenrank.evaluation.recommender.results import Measured, RecommenderEvaluation
from evenrank.evaluation.recommender.run import compare_systems
from evenrank.evaluation.recommender.systems import ComparisonPlan
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.slim import BalancedSLIM
from evenrank.models.slim.splits import random_split

PAPER_NDCG = {"SLIM-U": 0.053, "BN-SLIM": 0.052}
_PAPER_SETTINGS: dict[str, Any] = {"l1": 0.1, "l2": 0.001, "balance": 25, "use_ratings": True}
_PAPER_RATINGS = 1_000_209
_FOLDS, _K = 5, 10


class Chart(NamedTuple):
    """One of the paper's bar charts. Of its bars, only the range from `low` to `high` is known."""

    title: str
    genres: tuple[str, ...]
    low: float
    high: float


PAPER_CHARTS = (
    Chart("lowest", ("Crime", "Documentary", "Film-Noir", "Horror", "Mystery"), 0.77, 0.98),
    Chart("highest", ("Animation", "Fantasy", "Romance", "War", "Western"), 1.00, 1.16),
)
PAPER_HORROR_GAIN = 0.09


class Genre(NamedTuple):
    """E@10 of women over men, under each model. NaN where it is undefined."""

    name: str
    slim_u: float
    bn_slim: float

    @property
    def closer(self) -> bool:
        """Whether balancing brought it nearer to 1."""
        return abs(self.bn_slim - 1) < abs(self.slim_u - 1)


@dataclass(frozen=True)
class MovieLensReproduction:
    """Our run of the experiment, with every genre by name."""

    evaluation: RecommenderEvaluation
    genres: dict[str, Genre]

    def extremes(self, chart: Chart) -> list[Genre]:
        """Our own five lowest or five highest genres under SLIM-U, in ascending order."""
        defined = [genre for genre in self.genres.values() if math.isfinite(genre.slim_u)]
        ranked, count = sorted(defined, key=lambda genre: genre.slim_u), len(chart.genres)
        return ranked[:count] if chart.title == "lowest" else ranked[-count:]

    def named(self, chart: Chart) -> list[Genre]:
        """Our figures for the genres that the paper's chart shows."""
        return [self.genres.get(name, Genre(name, math.nan, math.nan)) for name in chart.genres]

    def to_dict(self) -> dict[str, Any]:
        charts = {
            chart.title: {
                "paper_range": [chart.low, chart.high],
                "paper_genres": [genre._asdict() for genre in self.named(chart)],
                "our_genres": [genre._asdict() for genre in self.extremes(chart)],
            }
            for chart in PAPER_CHARTS
        }
        return {**self.evaluation.to_dict(), "paper_ndcg": PAPER_NDCG, "charts": charts}


def reproduce_balanced_neighborhoods(
    source: Path, *, seed: int = 0, n_jobs: int | None = None
) -> MovieLensReproduction:
    """Five random folds of MovieLens at the paper's settings, with every test rating relevant."""
    if not is_movielens(source):
        raise InputError(f"{source} is not a MovieLens folder or zip")
    data = read_interactions(source, user_groups="gender", categories="genres")
    if len(data) != _PAPER_RATINGS:
        note(
            f"these are {len(data):,} ratings, but the paper used MovieLens 1M's {_PAPER_RATINGS:,}"
        )
    settings = MetricSettings("F", random_state=seed, n_jobs=n_jobs)
    auditor = Auditor(data, _K, settings, Marketplace.of(data))
    plan = ComparisonPlan(params=BalancedSLIM(**_PAPER_SETTINGS, n_jobs=n_jobs), k=_K)
    evaluation = compare_systems(random_split(data, _FOLDS, seed), plan, auditor)
    before, after = _by_genre(evaluation.baseline), _by_genre(evaluation.tested)
    return MovieLensReproduction(
        evaluation, {name: Genre(name, before[name], after[name]) for name in after}
    )


def _by_genre(measured: Measured) -> dict[str, float]:
    return {
        str(finding.category): math.nan if finding.value is None else finding.value
        for finding in measured.equities(of_categories=True)
    }
