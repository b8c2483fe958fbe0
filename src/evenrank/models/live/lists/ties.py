"""The draws that settle a live list's ties.

They come from the seed, the list's place in the stream and the items' ids. So each list draws anew,
whatever the order of its rows, and however it came. Without ids, a row's place stands in.
"""

import numpy as np

from evenrank.kernels.live.totals import LISTS
from evenrank.kernels.sorting import dense_ranks
from evenrank.models.live.state import LiveState
from evenrank.models.reranker.effective_score import PAIRING
from evenrank.models.reranker.slots import draws_for


def tie_draws(
    state: LiveState, keys: np.ndarray, turns: np.ndarray | int = 0, ranks: np.ndarray | None = None
) -> np.ndarray:
    """float64[rows], of which the higher wins a tie.

    Args:
        state: Has the seed, and the number of lists so far.
        keys: [rows], the `text_hashes` of their items' ids, or else their places in their lists.
        turns: [rows], how many lists are to be answered before each one's.
        ranks: [rows]. If there are any, only rows that share a rank go by chance.
    """
    lists_so_far = int(state.totals.cells[:, LISTS].sum())
    clocks = np.array(lists_so_far + turns, np.uint64, ndmin=1)
    draws = draws_for(clocks * PAIRING + keys.astype(np.uint64), state.settings.seed)
    return draws if ranks is None else dense_ranks([-ranks, draws]).astype(np.float64)
