"""A rank and a score that were both found by name, and give different lists.

In a TREC run the score decides. Any other such table is refused.
"""

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column
from evenrank.data.readers.trec import RUN_COLUMNS
from evenrank.data.reread_output import is_as_written
from evenrank.data.rivals import run_against, score_steps
from evenrank.data.roles import Roles
from evenrank.data.runs import is_constant_within
from evenrank.errors import note, option, public_error

# A promoted item makes the score rise at few of the steps down a list. Unrelated ranks make it
# rise at half of them, and those of a similar model at a third or so.
_SHARE_IF_STALE = 0.2


def without_stale_run_ranks(frame: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """Put a TREC run's ranks aside, as `unused_rank`, unless they follow its scores or are named.

    The field is required but trec_eval ignores it, so systems write 0 or leave old ranks there.
    Ranks that follow the scores stay, to settle ties. So do those that run against them, as the
    scores may be distances. Other tables are returned as they are.
    """
    if tuple(frame.columns) != RUN_COLUMNS:
        return frame
    if any(lookup_column(frame, name) == "rank" for name in roles.column_names if name):
        return frame
    rows = frame.select(
        pl.col("query").rank("dense"), pl.col("rank", "score").cast(pl.Float64, strict=False)
    ).drop_nulls()
    ties = rows.group_by("query", "score").agg(
        first=pl.col("rank").min(), last=pl.col("rank").max()
    )
    is_misplaced = (pl.col("query") == pl.col("query").shift()) & (
        pl.col("last") >= pl.col("first").shift()
    )
    worst_first = ties.sort("query", "score", descending=bool(roles.lower_is_better))
    queries, ranks, scores = (column.to_numpy() for column in rows)
    if not worst_first.select(is_misplaced.any()).item() or run_against(ranks, scores, queries):
        return frame
    note(
        "the run's ranks do not follow its scores, so it is ordered by score, as trec_eval does; "
        f"to go by the ranks, give {option('rank', 'rank')}"
    )
    return frame.rename({"rank": "unused_rank"})


def check_ranks_fit_scores(
    frame: pl.DataFrame, lists: Candidates, named: Roles, found: Roles, *, may_be_request: bool
) -> None:
    """Refuse to choose between the `found` rank and score, if the user `named` neither.

    Ranks that run against the scores may count from the worst row, as pandas' do by default, or
    the scores be distances. Ranks that often differ from them may be stale, unless evenrank wrote
    them or the table `may_be_request` to a running re-ranker. Ranks that are all alike say nothing.
    """
    ranks, scores, queries = lists.ranks, lists.scores, lists.queries
    if ranks is None or scores is None or named.score or named.rank:
        return
    if not lists.has_top and lists.labels is None:
        return
    steps = score_steps(ranks, scores, queries)
    columns = f"columns {found.rank!r} and {found.score!r}"
    by_rank, by_score = option("rank", found.rank), option("score", found.score)
    if steps.are_opposite:
        end, offer = "lowest" if found.lower_is_better else "highest", ""
        if found.lower_is_better is None:
            offer = f". For scores such as distances, give {option('lower_is_better', True)}"
        raise public_error(
            f"{columns} put the rows in opposite orders; if the {end} score is best, give "
            f"{by_score}, and if the lowest rank is, give {by_rank}{offer}"
        )
    if steps.rises or steps.falls:
        is_stale = steps.rise_at(_SHARE_IF_STALE) and not is_as_written(frame, lists, found)
    else:
        is_stale = _only_scores_differ(ranks, scores, queries)
    if is_stale and not may_be_request:
        raise public_error(
            f"{columns} put the rows in different orders; if the ranks are the order that was "
            f"shown, give {by_rank}, and if they are out of date or mean nothing, give {by_score}"
        )


def _only_scores_differ(ranks: np.ndarray, scores: np.ndarray, queries: np.ndarray) -> bool:
    """Whether all rows of each list share a rank, though not a score. Each array is [row]."""
    is_scored = np.isfinite(scores)
    ranks, scores, queries = ranks[is_scored], scores[is_scored], queries[is_scored]
    return is_constant_within(ranks, queries) and not is_constant_within(scores, queries)
