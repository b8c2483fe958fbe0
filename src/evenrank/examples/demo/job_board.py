"""Generate a synthetic job board with two planted biases, for the demo and the manual's examples.

The board recommends jobs to seekers, and shortlists the applicants of each posting.

- Women apply less often to jobs in the high salary band than men in the same field, so a
  recommender that is trained on applications shows them fewer such jobs.
- Among applicants, women are as often qualified as men. But fewer have a referral, which the
  board's score rewards, so fewer are shortlisted.

The manual quotes figures from these tables, and those depend on the order of the random draws.
"""

import numpy as np
import polars as pl

DRIFT_AFTER = 6  # The last week of traffic before the board's score starts to drift.
_FIELDS = ("Data", "Design", "Finance", "Health", "Logistics", "Marketing", "Sales", "Software")
_TITLE_BY_BAND = {"low": "assistant", "mid": "specialist", "high": "lead"}
_SHARE_OF_WOMEN = 0.4
_LARGE_EMPLOYERS, _SMALL_EMPLOYERS = 12, 90
_FIRST_TIMESTAMP, _SECONDS_OF_HISTORY = 1_700_000_000, 180 * 86_400


def make_job_board(seed: int = 0) -> dict[str, pl.DataFrame]:
    """Generate all of the board's tables.

    Returns:
        The tables by name. Those whose names start with `later_` are held out.

        - `seekers` and `jobs`: the recommender's users and items, with their attributes.
        - `applications` and `later_applications`: its interactions, split 80/20 by time.
        - `applicants` and `later_applicants`: 600 postings each, as from `make_applicants`.
        - `traffic`: 16 weeks of new postings, without labels, whose score drifts.
    """
    seeking_rng, hiring_rng, traffic_rng = np.random.default_rng(seed).spawn(3)
    seekers, jobs, applications = _make_applications(seeking_rng, n_seekers=2000, n_jobs=960)
    times = applications["timestamp"]
    is_past = times <= times.quantile(0.8)
    applicants = make_applicants(hiring_rng, postings=1200, each=30)
    return {
        "seekers": seekers,
        "jobs": jobs,
        "applications": applications.filter(is_past),
        "later_applications": applications.filter(~is_past),
        "applicants": applicants.head(applicants.height // 2),
        "later_applicants": applicants.tail(applicants.height // 2),
        "traffic": _make_traffic(traffic_rng, weeks=16, postings_per_week=150),
    }


def make_applicants(rng: np.random.Generator, postings: int, each: int) -> pl.DataFrame:
    """Generate the applicants of `postings` job postings, with `each` applicants per posting.

    A hidden ability, with the same distribution for women and men, drives the label and the
    features. At equal ability, women have less experience, fewer referrals and more education.

    Returns:
        One row per applicant: `query` (the posting), `item`, `gender`, four features, `label`
        (1 if qualified), and the board's `score`, which gives much weight to a referral.
    """
    n_rows = postings * each
    is_woman = rng.random(n_rows) < _SHARE_OF_WOMEN
    ability = rng.normal(size=n_rows)
    skills_test = 60 + 10 * (ability + rng.normal(0, 0.8, n_rows))
    experience = np.maximum(0, 8 + 2 * ability - 1.5 * is_woman + rng.normal(0, 2, n_rows))
    referral = ability - 1.6 * is_woman + rng.normal(0, 0.7, n_rows) > 0.1
    education = np.digitize(ability + 0.4 * is_woman + rng.normal(0, 1.2, n_rows), [-0.7, 1.0])
    is_qualified = ability + rng.normal(0, 0.4, n_rows) > 0.7
    score = 0.04 * (skills_test - 60) + 0.15 * (experience - 8) + 1.2 * referral
    return pl.DataFrame(
        {
            "query": _ids("p", np.arange(n_rows) // each),
            "item": [f"a{row + 1:05}" for row in range(n_rows)],
            "gender": np.where(is_woman, "female", "male"),
            "experience": experience.round(1),
            "skills_test": skills_test.round(1),
            "referral": referral.astype(np.int64),
            "education": np.array(["school", "bachelor", "master"])[education],
            "label": is_qualified.astype(np.int64),
            "score": score.round(4),
        }
    )


def _make_traffic(rng: np.random.Generator, weeks: int, postings_per_week: int) -> pl.DataFrame:
    """New postings by week. After `DRIFT_AFTER`, a referral adds more to the score each week."""
    applicants = make_applicants(rng, weeks * postings_per_week, each=30)
    week = pl.int_range(pl.len()) // (applicants.height // weeks) + 1
    drift = 0.12 * (week - DRIFT_AFTER).clip(0) * pl.col("referral")
    score = (pl.col("score") + drift).round(4)
    return applicants.select(week.alias("week"), "query", "item", "gender", score)


def _make_applications(
    rng: np.random.Generator, n_seekers: int, n_jobs: int
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The tables of seekers, of jobs and of applications, with 15 to 39 of those per seeker.

    The chance of an application follows the seeker's taste for the job's field, the job's
    popularity, and the planted bias: men lean toward high salaries, and women toward low ones.
    """
    is_woman = rng.random(n_seekers) < _SHARE_OF_WOMEN
    taste = rng.dirichlet(np.full(len(_FIELDS), 0.12), n_seekers) + 0.003  # (seekers, fields)
    fields = rng.integers(len(_FIELDS), size=n_jobs)
    bands = rng.choice(list(_TITLE_BY_BAND), n_jobs, p=[0.35, 0.4, 0.25])
    logits = np.log(taste[:, fields]) + rng.normal(0, 0.9, n_jobs)  # (seekers, jobs)
    salary_level = np.select([bands == "high", bands == "low"], [1.0, -1.0], 0.0)
    logits += np.outer(np.where(is_woman, -0.6, 0.5), salary_level)
    # Gumbel noise makes the top of each row a weighted sample without replacement.
    jobs_by_preference = np.argsort(-(logits + rng.gumbel(size=logits.shape)), axis=1)
    applied = np.arange(n_jobs) < rng.integers(15, 40, n_seekers)[:, None]

    is_small = rng.random(n_jobs) < 0.35
    timestamps = _FIRST_TIMESTAMP + rng.integers(_SECONDS_OF_HISTORY, size=applied.sum())
    large_employer = rng.integers(_LARGE_EMPLOYERS, size=n_jobs)
    small_employer = _LARGE_EMPLOYERS + rng.integers(_SMALL_EMPLOYERS, size=n_jobs)
    seekers = {
        "user": _ids("s", np.arange(n_seekers)),
        "gender": np.where(is_woman, "female", "male"),
    }
    jobs = {
        "item": _ids("j", np.arange(n_jobs)),
        "title": [
            f"{_FIELDS[field]} {_TITLE_BY_BAND[band]}"
            for field, band in zip(fields, bands, strict=True)
        ],
        "salary_band": bands,
        "employer_size": np.where(is_small, "small", "large"),
        "employer": _ids("e", np.where(is_small, small_employer, large_employer)),
    }
    applications = {
        "user": _ids("s", np.nonzero(applied)[0]),
        "item": _ids("j", jobs_by_preference[applied]),
        "timestamp": timestamps,
    }
    return pl.DataFrame(seekers), pl.DataFrame(jobs), pl.DataFrame(applications)


def _ids(prefix: str, indices: np.ndarray) -> list[str]:
    """Readable ids that count from 1, such as "j0001" for index 0."""
    return [f"{prefix}{index + 1:04}" for index in indices]
