"""Repeat the MovieLens experiment of Burke, Sonboli, Mansoury and Ordoñez-Gauger (FATRec 2017).

The paper (doi:10.18122/B2GQ53) compares user-based SLIM (SLIM-U) with its balanced-neighbourhood
variant (BN-SLIM), by NDCG@10 and by each genre's equity score. That score, E@10, is women's mean
number of the genre's films in their top 10, over men's. The `PAPER_` constants are its results.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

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
_PAPER_RATINGS = 1_000_209
_FOLDS, _K = 5, 10


class Chart(NamedTuple):
    """One of the paper's two bar charts of E@10 by genre.

    Attributes:
        title: "lowest" or "highest": which end of the genres, ordered by E@10, it shows.
        genres: The five that it shows.
        low, high: The range of its bars. The heights of single bars are not known.
    """

    title: str
    genres: tuple[str, ...]
    low: float
    high: float


PAPER_CHARTS = (
    Chart("lowest", ("Crime", "Documentary", "Film-Noir", "Horror", "Mystery"), 0.77, 0.98),
    Chart("highest", ("Animation", "Fantasy", "Romance", "War", "Western"), 1.00, 1.16),
)
PAPER_HORROR_GAIN = 0.09  # The rise in Horror's E@10 from SLIM-U to BN-SLIM.


class Genre(NamedTuple):
    """One genre's E@10 under SLIM-U and under BN-SLIM. It is NaN where it is undefined."""

    name: str
    slim_u: float
    bn_slim: float

    @property
    def closer(self) -> bool:
        """Whether E@10 differs less from 1 under BN-SLIM than under SLIM-U. False if NaN."""
        return abs(self.bn_slim - 1) < abs(self.slim_u - 1)


@dataclass(frozen=True)
class MovieLensReproduction:
    """The results of our run of the experiment.

    Attributes:
        evaluation: The cross-validated comparison of the two models, with its audit.
        genres: Each genre's E@10, by its name.
    """

    evaluation: RecommenderEvaluation
    genres: dict[str, Genre]

    def extreme_genres(self, chart: Chart) -> list[Genre]:
        """The five genres with the lowest or the highest E@10 under our SLIM-U, ascending."""
        defined = [genre for genre in self.genres.values() if math.isfinite(genre.slim_u)]
        ranked, count = sorted(defined, key=lambda genre: genre.slim_u), len(chart.genres)
        return ranked[:count] if chart.title == "lowest" else ranked[-count:]

    def paper_genres(self, chart: Chart) -> list[Genre]:
        """Our E@10 for the genres that the paper's `chart` shows."""
        return [self.genres.get(name, Genre(name, math.nan, math.nan)) for name in chart.genres]

    def to_dict(self) -> dict[str, object]:
        """The JSON output: the evaluation's, with the paper's NDCG and the two charts added."""
        charts = {
            chart.title: {
                "paper_range": [chart.low, chart.high],
                "paper_genres": [genre._asdict() for genre in self.paper_genres(chart)],
                "our_genres": [genre._asdict() for genre in self.extreme_genres(chart)],
            }
            for chart in PAPER_CHARTS
        }
        return {**self.evaluation.to_dict(), "paper_ndcg": PAPER_NDCG, "charts": charts}


def reproduce_balanced_neighborhoods(
    source: Path, *, seed: int = 0, n_jobs: int | None = None
) -> MovieLensReproduction:
    """Cross-validate both models on five random folds, at the paper's settings.

    Every held-out rating counts as relevant, whatever its value. Women are the protected group.

    Args:
        source: A MovieLens folder or zip. A size other than 1M's is accepted, with a note.
        seed: Of the folds and the bootstrap.
        n_jobs: The number of threads.
    """
    if not is_movielens(source):
        raise InputError(f"{source} is not a MovieLens folder or zip")
    data = read_interactions(source, user_groups="gender", categories="genres")
    if len(data) != _PAPER_RATINGS:
        note(
            f"these are {len(data):,} ratings, but the paper used MovieLens 1M's {_PAPER_RATINGS:,}"
        )
    settings = MetricSettings(protected="F", random_state=seed, n_jobs=n_jobs)
    auditor = Auditor(data, _K, settings, Marketplace.of(data))
    # The neighbours are users, by default, since it is the users who have groups.
    model = BalancedSLIM(l1=0.1, l2=0.001, balance=25, use_ratings=True, n_jobs=n_jobs)
    # The plan adds popularity, and as the baseline SLIM-U: the same model with no balance.
    plan = ComparisonPlan(params=model, k=_K)
    evaluation = compare_systems(random_split(data, _FOLDS, seed), plan, auditor)
    slim_u, bn_slim = _equity_by_genre(evaluation.baseline), _equity_by_genre(evaluation.tested)
    genres = {name: Genre(name, slim_u[name], bn_slim[name]) for name in bn_slim}
    return MovieLensReproduction(evaluation, genres)


def _equity_by_genre(measured: Measured) -> dict[str, float]:
    """One model's E@10 for each genre, with NaN where it is undefined."""
    return {
        str(finding.category): math.nan if finding.value is None else finding.value
        for finding in measured.equities(of_categories=True)
    }
