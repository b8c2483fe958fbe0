"""Finds features that give the label away, such as a later stage of the same decision.

A model that makes no errors has no gaps. New rows lack such a feature, so theirs are unknown.
An outcome that is only partly filled in shows as a value that only the best rows have. A value that
only the worst rows have is ordinary, as a missing licence is, unless its column's name says more.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from evenrank import reasons
from evenrank.data.column_names import mentions_outcome, mentions_rejection
from evenrank.data.features import Feature, TextFeature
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
_SAMPLE_ROWS = 20_000
_MARKED_SHARE = 0.2  # of the best rows. An outcome that marks fewer hides little of a gap.
_ENOUGH_ROWS = 20
_MOST_BEST = 0.6  # of the rows
_LIKELY, _NEARLY_CERTAIN = 0.5, 0.8  # a level of a number, and one of a text, that is mostly good
_FEW_LEVELS = 10  # A number with more is a measurement, whose top may well be all good.
_FAILING_SHARE = 0.1  # of the rows that pass a knockout, which still have the worst label


def leak_doubt(baseline: Fit, sample: Sample, features: Sequence[Feature]) -> Reason | None:
    """A doubt that names the features which give the label away, or None if none seems to.

    Args:
        baseline: The unconstrained model.
        sample: The rows that it was judged on.
        features: The encoding of the sample's terms.
    """
    if outcomes := list(_later_outcomes(sample, features)):
        return reasons.gives_label_away(outcomes)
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
    if not mentions_outcome(names[term]) and _is_knockout(sample, term):
        return None
    return reasons.gives_label_away([names[term]]) if _is_never_wrong(sample, term) else None


def _later_outcomes(sample: Sample, features: Sequence[Feature]) -> Iterator[str]:
    """The names of the features with values that many of the best rows have, and no others."""
    if sample.table.examples.propensities:
        return
    is_best, is_worst = sample.labels == sample.labels.max(), sample.labels == sample.labels.min()
    # A list with one label has no pairs, so nothing that sets it apart hides a gap.
    best, sizes = np.bincount(sample.queries, is_best), np.bincount(sample.queries)
    rows = np.flatnonzero(((best > 0) & (best < sizes))[sample.queries])
    if len(rows) > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False))
    is_best, is_worst, end = is_best[rows], is_worst[rows], 0
    best_are_few = is_best.sum() <= _MOST_BEST * len(rows)
    for feature in features:
        start, end = end, end + len(feature.terms)
        # Where most rows are good, so are all those at the top of any useful feature.
        extremes = [is_best] if best_are_few or mentions_outcome(feature.name) else []
        if mentions_rejection(feature.name):
            extremes.append(is_worst)
        if any(
            _marks(codes, is_extreme, is_ordered=not isinstance(feature, TextFeature))
            for codes in _value_codes(feature, sample.features[rows, start:end])
            for is_extreme in extremes
        ):
            yield feature.name


def _value_codes(feature: Feature, terms: np.ndarray) -> Iterator[np.ndarray]:
    """Each way to sort the rows of a feature's `terms` [row, term] into a few values: [row]."""
    if isinstance(feature, TextFeature):
        yield (terms @ np.arange(1, terms.shape[1] + 1)).astype(np.intp)
        return
    for values in terms.T:
        if len(np.unique(values[: 10 * _FEW_LEVELS])) <= _FEW_LEVELS:
            levels, codes = np.unique(values, return_inverse=True)
            if len(levels) <= _FEW_LEVELS:
                yield codes


def _marks(codes: np.ndarray, has_label: np.ndarray, *, is_ordered: bool) -> bool:
    """Whether values that go with a label alone cover many of its rows. Arrays are [row]."""
    if has_label.all() or not has_label.any():
        return False
    sizes, hits, base_rate = np.bincount(codes), np.bincount(codes, has_label), has_label.mean()
    # Where nearly every row has the label, a value needs more rows and fewer exceptions to tell.
    expected_misses = sizes * (1 - base_rate)
    is_judged = expected_misses >= _ENOUGH_ROWS
    is_pure = is_judged & (sizes - hits <= _MOST_WRONG * expected_misses)
    # The levels of an honest rating approach certainty by degrees.
    high_rate = max(base_rate, _LIKELY if is_ordered else _NEARLY_CERTAIN)
    if (is_judged & ~is_pure & (hits > high_rate * sizes)).any():
        return False
    return bool(hits[is_pure].sum() >= _MARKED_SHARE * hits.sum())


def _is_knockout(sample: Sample, term: np.intp) -> bool:
    """Whether a term is a yes or no that a good row needs, and that is not enough to be good."""
    values, is_worst = sample.features[:, term], sample.labels == sample.labels.min()
    is_low, is_high = values == values.min(), values == values.max()
    if not (is_low | is_high).all():
        return False
    passing, failing = sorted([is_worst[is_low].mean(), is_worst[is_high].mean()])
    return bool(failing >= 1 - _MOST_WRONG and passing >= _FAILING_SHARE)


def _is_never_wrong(sample: Sample, term: np.intp) -> bool:
    """Whether one term, rising or falling, settles most pairs and nearly all of those rightly."""
    if sample.table.examples.propensities:
        return False  # Weighted clicks estimate a share too roughly for this.
    rates, tied = sample.table.count(np.ascontiguousarray(sample.features[:, term]))
    wrong = min(rates[ERROR], 1 - rates[ERROR]) - tied / 2
    return bool(1 - tied >= _LEAST_UNTIED and wrong <= _MOST_WRONG * (1 - tied))
