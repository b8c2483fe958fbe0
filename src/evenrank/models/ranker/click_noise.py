"""How roughly weighted clicks give the gaps of the very lists that were logged."""

from collections.abc import Sequence

import numpy as np

from evenrank.models.ranker.folds import sampling_keys
from evenrank.models.ranker.rates import RateTable

_BATCHES = 20


def click_errors(
    table: RateTable, scores: np.ndarray, constraints: Sequence[str]
) -> dict[str, float]:
    """The standard error of each gap that is estimated from clicks, under `scores` [row].

    It comes from batch means. The lists are dealt out in turn, so that the showings of one search
    are spread over the batches, and the differences between searches add little.
    """
    batches = table.examples.queries % _BATCHES
    if len(np.unique(batches)) < _BATCHES:
        batches = (sampling_keys(table, 0) * _BATCHES).astype(int)
    rates = table.count(scores)[0]
    totals, variances = np.maximum([name.pairs for name in table.names], 1), np.zeros(len(rates))
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        if (part := table.of_parts([rows])).n_pairs:
            shares = [name.pairs for name in part.names] / totals
            variances += (shares * (part.count(scores[rows])[0] - rates)) ** 2
    # A gap is the difference of two rates, so take each constraint's two noisiest.
    return {
        name: float(np.sqrt(np.sort(variances[table.defined(name)])[-2:].sum()))
        for name in constraints
        if name != "parity"  # It uses no labels.
    }
