"""A batch fit under a floor whose shares are those that accrued in a live run."""

from dataclasses import replace

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.ids import as_list_of_text
from evenrank.fairness.target import Target
from evenrank.kernels.live.totals import SLOTS
from evenrank.models.live.market.dues import standing
from evenrank.models.live.state import LiveState

# A catalogue has whole sizes, so shares are stated as parts of one that is this large.
_ITEMS = 2**40


def with_accrued_shares(
    lists: Candidates, target: Target, state: LiveState
) -> tuple[Candidates, Target]:
    """The lists and the target, with each provider owed what it came to be owed in `state`.

    A fit takes the catalogue to have stood still, and would be judged by dues that it did not aim
    at. It has one share for each provider, which is the highest that it has in any segment.
    """
    catalogue, snapshot = lists.catalogue, state.snapshot()
    if catalogue is None or not state.params.floor or state.params.fading:
        return lists, target
    _, fair, has_left, _ = standing(snapshot.recent, snapshot.catalogue.dues, state.params)
    slots = np.maximum(snapshot.recent("scopes")[:, SLOTS], 1)
    by_code = np.append((fair / slots).max(axis=0) * ~has_left, 0)
    shares = by_code[state.providers.find(as_list_of_text(catalogue.provider_ids))]
    rule = "equal" if state.params.has_equal_shares else "catalogue"
    if np.allclose(shares, catalogue.shares(rule), rtol=1e-9, atol=0):
        return lists, target
    owed = replace(catalogue, size=_ITEMS, provider_sizes=np.ceil(shares * _ITEMS).astype(np.int64))
    return replace(lists, catalogue=owed), target.replace(provider_shares="catalogue")
