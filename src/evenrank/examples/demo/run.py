"""The demo's work: audit a synthetic job board, fix it, hold the fix on traffic, and watch it."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from evenrank.api.auditing import audit
from evenrank.api.monitoring import monitor
from evenrank.auditing.monitor.result import Monitoring
from evenrank.auditing.result import Audit
from evenrank.errors import TargetMissedWarning
from evenrank.examples.demo.job_board import make_job_board
from evenrank.models.ranker import FairRanker
from evenrank.models.reranker import Reranker
from evenrank.models.slim import BalancedSLIM

JOBS_SHOWN = 10
JOB_CANDIDATES = 100
EQUITY = 0.05
SHORTLIST = 5
TOLERANCE = 0.01
RATIO = 0.9
SETTLE = 200


class Story(NamedTuple):
    """The board's own system, then the audit of each remedy with that system as its baseline."""

    board: Audit
    trained: Audit
    reranked: Audit


class Traffic(NamedTuple):
    """The monitor of drifting traffic under each remedy, and the audit of all the live lists."""

    frozen: Monitoring
    live: Monitoring
    audit: Audit


@dataclass(frozen=True)
class Demo:
    tables: dict[str, pl.DataFrame]
    recommendations: Story
    shortlists: Story
    traffic: Traffic
    plain_imbalance: float
    balanced_imbalance: float
    ranker: FairRanker


def run_demo(seed: int = 0, n_jobs: int | None = None) -> Demo:
    tables = make_job_board(seed)
    plain, balanced = (
        model.fit(tables["applications"], user_group=tables["seekers"])
        for model in (BalancedSLIM(balance=0, n_jobs=n_jobs), BalancedSLIM(n_jobs=n_jobs))
    )
    tables["recommendations"] = _job_candidates(plain, tables)
    past = tables["applicants"]
    ranker = FairRanker(constraint="cross_group", tolerance=TOLERANCE, n_jobs=n_jobs).fit(
        past.drop("query", "item", "gender", "label", "score"),
        past["label"],
        query=past["query"],
        group=past["gender"],
    )
    settings: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs}
    reranker = _reranker(settings)
    board = tables["later_applicants"]
    remedies = (
        board.with_columns(score=ranker.predict(board)),
        reranker.fit_transform(board, group="gender"),
    )
    return Demo(
        tables,
        _recommendations(tables, _job_candidates(balanced, tables), settings),
        _story(board, *remedies, group="gender", k=SHORTLIST, **settings),
        _traffic(tables["traffic"], reranker, settings),
        plain.neighborhoods()["imbalance"].drop_nans().mean(),
        balanced.neighborhoods()["imbalance"].drop_nans().mean(),
        ranker,
    )


def _job_candidates(model: BalancedSLIM, tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    return (
        model.recommend(k=JOB_CANDIDATES)
        .join(tables["seekers"], on="user", maintain_order="left")
        .join(tables["jobs"].select("item", "salary_band"), on="item", maintain_order="left")
    )


def _recommendations(
    tables: dict[str, pl.DataFrame], balanced: pl.DataFrame, settings: dict[str, Any]
) -> Story:
    board = tables["recommendations"]
    columns: dict[str, Any] = {"user_group": "gender", "category": "salary_band"}
    fixed = Reranker(k=JOBS_SHOWN, equity=EQUITY, **settings).fit_transform(board, **columns)
    test = tables["later_applications"]
    return _story(board, balanced, fixed, k=JOBS_SHOWN, test=test, **columns, **settings)


def _reranker(settings: dict[str, Any]) -> Reranker:
    return Reranker(k=SHORTLIST, min_impact=RATIO, min_exposure=RATIO, **settings)


def _traffic(rows: pl.DataFrame, reranker: Reranker, settings: dict[str, Any]) -> Traffic:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TargetMissedWarning)  # That is for the monitor to find.
        frozen = reranker.transform(rows)
    live = _reranker(settings).live(settle=SETTLE, group="gender").transform(rows)
    how: Any = {"pool": rows, "group": "gender", "k": SHORTLIST, "n_jobs": settings["n_jobs"]}
    return Traffic(
        monitor(frozen, period="week", **how),
        monitor(live, period="week", **how),
        audit(live, **how | settings),
    )


def _story(board: pl.DataFrame, *remedies: pl.DataFrame, **how: Any) -> Story:
    return Story(audit(board, **how), *(audit(lists, baseline=board, **how) for lists in remedies))
