"""Finds features that give the label away, such as a later stage of the same decision.

A model that makes no errors has no gaps. New rows lack such a feature, so theirs are unknown.
"""

from collections.abc import Sequence

import numpy as np

from evenrank import reasons
from evenrank.data.features import Feature
from evenrank.models.ranker.problem import Sample
from evenrank.models.ranker.rates import ERROR
from evenrank.models.ranker.scorer import importances
from evenrank.models.ranker.trainer import Fit
from evenrank.models.ranker.verdict import LEAKED_ERROR
from evenrank.reasons import Reason

# A term is a leak if it unties this share of the pairs, and misorders at most this share of those.
_LEAST_UNTIED, _MOST_WRONG = 0.75, 0.01
# With such a term, a model errs in no more than this share of the pairs.
_MOST_ERROR = _MOST_WRONG + (1 - _LEAST_UNTIED) / 2
_NAMED_SHARE = 0.5  # of the leading feature's importance


def leak_doubt(baseline: Fit, sample: Sample, features: Sequence[Feature]) -> Reason | None:
    """A doubt that names the features which give the label away, or None if none seems to.

    Args:
        baseline: The unconstrained model.
        sample: The rows that it was judged on.
        features: The encoding of the sample's terms.
    """
    error = baseline.judged.rates[ERROR]
    if error > _MOST_ERROR:
        return None
    names = np.array([feature.name for feature in features for _ in feature.terms], object)
    importance = importances(baseline.scorer, sample.features)
    if error < LEAKED_ERROR:
        order = np.argsort(-importance, kind="stable")
        leading = order[importance[order] >= _NAMED_SHARE * importance.max()]
        return reasons.gives_label_away(dict.fromkeys(names[leading]))
    term = importance.argmax()
    return reasons.gives_label_away([names[term]]) if _is_never_wrong(sample, term) else None


def _is_never_wrong(sample: Sample, term: np.intp) -> bool:
    """Whether one term, rising or falling, settles most pairs and nearly all of those rightly."""
    if sample.table.examples.propensities:
        return False  # Weighted clicks estimate a share too roughly for this.
    rates, tied = sample.table.count(np.ascontiguousarray(sample.features[:, term]))
    wrong = min(rates[ERROR], 1 - rates[ERROR]) - tied / 2
    return bool(1 - tied >= _LEAST_UNTIED and wrong <= _MOST_WRONG * (1 - tied))
