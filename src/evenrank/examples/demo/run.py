"""Compute everything that the demo shows. `page` words it.

The job board has two biased systems. Each is audited, and then corrected in two ways:

- job recommendations: by training BN-SLIM in place of SLIM, and by re-ranking for equity;
- shortlists of applicants: by training a `FairRanker`, and by re-ranking for two ratios.

Last, traffic whose scores drift is re-ranked with saved offsets and with the live re-ranker, and
the monitor watches both.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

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

JOBS_SHOWN = 10  # The k of the recommendations,
JOB_CANDIDATES = 100  # which are chosen from this many candidates per seeker.
EQUITY = 0.05  # How far from parity a salary band may be in the re-ranked recommendations.
SHORTLIST = 5  # The k of the shortlists.
TOLERANCE = 0.01  # The ranker's widest cross-group gap.
RATIO = 0.9  # The least impact ratio and exposure ratio of the re-ranked shortlists.
SETTLE = 200  # The lists after which the live re-ranker's totals should meet that target.


class SystemAudits(NamedTuple):
    """The audits of one of the board's systems and of its two corrections.

    Attributes:
        board: Of the biased system, which is the baseline of the other two.
        trained: Of a model that was trained for fairness.
        reranked: Of the biased system's lists after re-ranking.
    """

    board: Audit
    trained: Audit
    reranked: Audit


class TrafficResults(NamedTuple):
    """How two ways of re-ranking fare on traffic whose scores drift.

    Attributes:
        frozen: The monitor's result for the offsets that were fitted before the drift.
        live: The monitor's result for the live re-ranker.
        audit: Of all the live re-ranker's lists together.
    """

    frozen: Monitoring
    live: Monitoring
    audit: Audit


@dataclass(frozen=True)
class Demo:
    """The demo's data and results.

    Attributes:
        tables: Those of `make_job_board`, and `recommendations`: SLIM's scored candidates.
        recommendations: The audits of the job recommendations.
        shortlists: The audits of the shortlists of held-out postings.
        traffic: The results on drifting traffic.
        plain_imbalance: The mean imbalance by gender of the seekers' neighbourhoods, under SLIM.
        balanced_imbalance: The same under BN-SLIM.
        ranker: The fitted ranker that `shortlists.trained` audits.
    """

    tables: dict[str, pl.DataFrame]
    recommendations: SystemAudits
    shortlists: SystemAudits
    traffic: TrafficResults
    plain_imbalance: float
    balanced_imbalance: float
    ranker: FairRanker


def run_demo(seed: int = 0, n_jobs: int | None = None) -> Demo:
    """Generate the job board from `seed`, and run every step on `n_jobs` threads."""
    tables = make_job_board(seed)
    applications, seekers = tables["applications"], tables["seekers"]
    plain = BalancedSLIM(balance=0, n_jobs=n_jobs).fit(applications, user_group=seekers)
    balanced = BalancedSLIM(n_jobs=n_jobs).fit(applications, user_group=seekers)
    tables["recommendations"] = _job_candidates(plain, tables)
    recommendations = _audit_recommendations(
        tables["recommendations"],
        _job_candidates(balanced, tables),
        tables["later_applications"],
        seed,
        n_jobs,
    )

    ranker = _train_ranker(tables["applicants"], n_jobs)
    reranker = Reranker(
        k=SHORTLIST, min_impact=RATIO, min_exposure=RATIO, random_state=seed, n_jobs=n_jobs
    )
    applicants = tables["later_applicants"]
    rescored = applicants.with_columns(score=ranker.predict(applicants))
    reranked = reranker.fit_transform(applicants, group="gender")
    audit_shortlists = partial(audit, group="gender", k=SHORTLIST, random_state=seed, n_jobs=n_jobs)
    shortlists = SystemAudits(
        board=audit_shortlists(applicants),
        trained=audit_shortlists(rescored, baseline=applicants),
        reranked=audit_shortlists(reranked, baseline=applicants),
    )

    return Demo(
        tables=tables,
        recommendations=recommendations,
        shortlists=shortlists,
        traffic=_rerank_traffic(tables["traffic"], reranker, seed, n_jobs),
        plain_imbalance=_mean_imbalance(plain),
        balanced_imbalance=_mean_imbalance(balanced),
        ranker=ranker,
    )


def _job_candidates(model: BalancedSLIM, tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Each seeker's top-scoring jobs, with the seeker's gender and the job's salary band."""
    return (
        model.recommend(k=JOB_CANDIDATES)
        .join(tables["seekers"], on="user", maintain_order="left")
        .join(tables["jobs"].select("item", "salary_band"), on="item", maintain_order="left")
    )


def _mean_imbalance(model: BalancedSLIM) -> float:
    """The mean over the seekers whose imbalance is defined."""
    return float(model.neighborhoods().select(pl.col("imbalance").drop_nans().mean()).item())


def _audit_recommendations(
    plain: pl.DataFrame, balanced: pl.DataFrame, test: pl.DataFrame, seed: int, n_jobs: int | None
) -> SystemAudits:
    """Audit SLIM's candidates (`plain`), BN-SLIM's (`balanced`), and SLIM's after re-ranking."""
    reranker = Reranker(k=JOBS_SHOWN, equity=EQUITY, random_state=seed, n_jobs=n_jobs)
    reranked = reranker.fit_transform(plain, user_group="gender", category="salary_band")
    audit_jobs = partial(
        audit,
        k=JOBS_SHOWN,
        test=test,
        user_group="gender",
        category="salary_band",
        random_state=seed,
        n_jobs=n_jobs,
    )
    return SystemAudits(
        board=audit_jobs(plain),
        trained=audit_jobs(balanced, baseline=plain),
        reranked=audit_jobs(reranked, baseline=plain),
    )


def _train_ranker(applicants: pl.DataFrame, n_jobs: int | None) -> FairRanker:
    """Fit a ranker whose features include neither gender nor the board's score."""
    features = applicants.drop("query", "item", "gender", "label", "score")
    ranker = FairRanker(constraint="cross_group", tolerance=TOLERANCE, n_jobs=n_jobs)
    return ranker.fit(
        features, applicants["label"], query=applicants["query"], group=applicants["gender"]
    )


def _rerank_traffic(
    traffic: pl.DataFrame, reranker: Reranker, seed: int, n_jobs: int | None
) -> TrafficResults:
    """Re-rank `traffic` with the fitted `reranker`'s offsets, and live for the same ratios."""
    with warnings.catch_warnings():
        # The offsets miss the target once the scores drift. That is for the monitor to find.
        warnings.simplefilter("ignore", TargetMissedWarning)
        frozen_lists = reranker.transform(traffic)
    # The page's `rerank --live` command starts from no fitted model, so neither does this.
    unfitted = Reranker(**reranker.get_params())
    live_lists = unfitted.live(settle=SETTLE, group="gender").transform(traffic)
    monitor_weekly = partial(
        monitor, period="week", pool=traffic, group="gender", k=SHORTLIST, n_jobs=n_jobs
    )
    return TrafficResults(
        frozen=monitor_weekly(frozen_lists),
        live=monitor_weekly(live_lists),
        audit=audit(
            live_lists, pool=traffic, group="gender", k=SHORTLIST, random_state=seed, n_jobs=n_jobs
        ),
    )
