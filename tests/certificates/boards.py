"""The demo's job board, and fits to it that ask for a certificate."""

import warnings

import numpy as np
import polars as pl

from evenrank import FairRanker, Reranker
from evenrank.examples.demo.job_board import make_applicants

FEATURES = ["experience", "skills_test", "referral", "education"]


def board(n_queries, seed=0, each=30):
    table = make_applicants(np.random.default_rng(seed), n_queries, each)
    return table.with_columns(query=np.arange(table.height) // each)


def copies(table, times):
    """Each query several times over, under new ids."""
    return pl.concat(
        table.with_columns(pl.col("query") + 10**6 * turn, pl.col("item") + f"-{turn}")
        for turn in range(times)
    )


def with_warnings(fit, *arguments, **named):
    """The fitted model, with all that it warned of as `said`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(*arguments, **named)
    model.said = "\n".join(f"{warning.category.__name__}: {warning.message}" for warning in caught)
    return model


def ranker(table, roles=None, **parameters):
    model = FairRanker(**{"tolerance": 0.05, "confidence": 0.95} | parameters)
    return with_warnings(model.fit, table, "label", **{"group": "gender"} | (roles or {}))


def reranker(table, roles=None, **parameters):
    model = Reranker(**{"k": 5, "confidence": 0.95} | parameters)
    return with_warnings(model.fit, table, **{"group": "gender"} | (roles or {}))
