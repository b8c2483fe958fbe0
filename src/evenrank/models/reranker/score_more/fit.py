"""Meeting a target on a table's lists, with `score_more` to widen their pools."""

from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.activity import History
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.columns import plain_name
from evenrank.data.frames import Frame
from evenrank.data.scores import mask_score
from evenrank.errors import InputError, note, option, plural
from evenrank.fairness.target import Target
from evenrank.metrics.record import METRICS
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.score_more.added_rows import AddedRows
from evenrank.models.reranker.score_more.inputs import WideningInputs
from evenrank.models.reranker.score_more.new_pairs import NewPairs
from evenrank.models.reranker.score_more.source import UserSource
from evenrank.models.reranker.score_more.user_model import ScoreMore, UserModel
from evenrank.models.reranker.widening.search import BREADTHS, Attempt, PoolSearch

# The model is asked for as many pairs as there are candidates, or for this many if that is more.
_PAIRS_PER_SLOT = 10


def check_widens(score_more: object, table: CandidateTable, target: Target, by_rank: bool) -> None:
    """Refuse a table or a target for which pairs cannot be added, and name the cause."""
    roles = table.roles
    if not callable(score_more):
        raise InputError(
            "score_more must be a function of two arrays, the ids of queries and of items, and "
            f"not a {type(score_more).__name__}"
        )
    if any(METRICS[constraint.metric].needs_pool for constraint in target.tallied):
        raise InputError(
            "score_more cannot serve an impact or exposure ratio: a group's rate is over its "
            "candidates, so each added pair would move the rate that it is to mend. State a share "
            f"with {option('min_share')}, or leave out score_more"
        )
    if table.reader.items is None:
        raise InputError(f"score_more needs the catalogue to choose from; give {option('items')}")
    if by_rank:
        raise InputError(
            "score_more needs the candidates' scores to compare its own with, and these lists go "
            f"by their ranks; name a column of scores with {option('score')}"
        )
    if table.reader.roles.impression:
        raise InputError(
            f"score_more is asked for each query once, so leave out {option('impression')}"
        )
    derived = {plain_name(name) for name, _ in roles.derive}
    for role in ("query", "item", "score"):
        if (name := getattr(roles, role)) is None:
            raise InputError(
                f"score_more is given the ids of queries and items, and the candidates have no "
                f"{role} column; name it with {option(role)}"
            )
        if plain_name(name) in derived or name not in map(str, table.source.columns):
            raise InputError(
                f"a row that score_more adds has to be written with its {role}, so {name!r} must "
                "be a plain column of the candidates, and not a derived one or a field"
            )


def meet_by_scoring_more(
    score_more: ScoreMore,
    table: CandidateTable,
    history: History | None,
    lists: Candidates,
    target: Target,
    *,
    seed: int,
    n_jobs: int | None,
    list_ids: pl.Series,
) -> Reranking:
    """As `meet_target`. The result's `offered` are the table's `lists`, and then any added rows."""
    search = PoolSearch(target=target, seed=seed, n_jobs=n_jobs, list_ids=list_ids)
    new_pairs = NewPairs(table, lists, target, history)
    model = UserModel(
        score_more=score_more,
        query_ids=table.query_ids,
        item_ids=new_pairs.market.items,
        lower_is_better=lists.lower_is_better,
        most_pairs=max(len(lists), _PAIRS_PER_SLOT * target.k * lists.n_queries),
    )
    source = UserSource(WideningInputs(new_pairs=new_pairs, model=model, target=target, seed=seed))
    for breadth in BREADTHS:
        source = source.deepened(breadth)
    # With nothing added, the first solve is just the one that there would be without `score_more`.
    first = search.solved(source.lists if len(source.added.lists) else lists)
    kept = search.run(Attempt(source, first))
    result = replace(kept.reranking, pairs_scored=model.pairs_scored)
    if not len(kept.source.added.lists):
        return result
    offered, rows = kept.source.as_scored, result.rows
    if history is None and np.isfinite(kept.source.asked.scores).all():
        _note_outscoring(offered, rows[rows >= len(lists)], source.inputs.last_insiders)
    if not target.by_position:
        scores = offered.order if offered.fine_scores is None else offered.fine_scores
        rows = rows[np.lexsort([-scores[rows], offered.queries[rows]])]
    return replace(result, offered=offered, rows=rows)


def _note_outscoring(offered: Candidates, added: np.ndarray, last_insiders: np.ndarray) -> None:
    """Retrieval usually leaves out what a user has seen, and a model gives that high scores."""
    to_beat = offered.order[last_insiders[offered.queries[added]]]
    if count := int(np.count_nonzero(offered.order[added] > to_beat)):
        note(
            f"score_more added {plural(count, 'row')} that would have been in the top k by score "
            "alone. If your retrieval leaves such pairs out on purpose, as it may those already "
            f"seen, give them as {option('history')}, or have score_more return "
            f"{mask_score(offered.lower_is_better)} for them"
        )


def with_added_rows(table: CandidateTable, result: Reranking) -> Frame:
    """The chosen rows of such a result, as the kind of frame that was given."""
    offered, rows = result.offered, AddedRows(table)
    added = result.rows[result.rows >= len(table.rows)]
    items = np.asarray(offered.items)[added]
    cells = rows.cells(offered.queries[added], items, offered.order[added])
    return rows.ranked(result.rows, result.ranks, cells)
