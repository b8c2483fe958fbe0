"""Rankers and regressors that are trained under fairness constraints.

A fit passes through these modules, in this order:

    estimators, objective   the public classes
    arguments, tables       from the user's arrays or table, through training_data, to `Candidates`
    settings                the parameters and the target, checked against that data
    fitting, certifying     encode the rows, run the trainer, and assemble a `FittedRanker`
    trainer                 runs a solver (linear, trees or proxy_lagrangian) on a `problem`
    rates, top_k            measure any scores: pairwise error rates and top-k selection rates
    verdict, cautions       turn those figures into checks and warnings

A *pair* is two rows of one query with different labels. A *rate* is the share of some groups' pairs
that are in the wrong order, and a constraint's *gap* is its highest rate less its lowest. A *term*
is one column of the encoded features: a number, one category of a text, or a missing-value flag.
"""

from evenrank.models.ranker.estimators import FairRanker, FairRegressor

__all__ = ["FairRanker", "FairRegressor"]
