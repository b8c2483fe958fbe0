"""Gives a finished re-ranking its ledger. An inner fit, such as the held-out one, gets none."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.roles import Roles
from evenrank.errors import EvenrankWarning, InputError
from evenrank.fairness.target import Target
from evenrank.models.reranker.cost.ledger import Ledger, Providers, SolvedPart
from evenrank.models.reranker.cost.of_lists import ListCosts
from evenrank.models.reranker.cost.plain_top import PlainTop
from evenrank.models.reranker.reranking import meet_target
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.score_more.added_rows import AddedRows
from evenrank.runtime.progress import stage


def with_cost(
    result: Reranking,
    *,
    activity: np.ndarray | None = None,
    providers: Providers | None = None,
    solves_parts: bool = False,
    n_jobs: int | None = None,
) -> Reranking:
    """The `result` with its ledger.

    Args:
        result: What a fit, or applying offsets, gave.
        activity: [list], the number of items in its user's history.
        providers: Those of the candidates, if the target did not need them.
        solves_parts: Whether to solve each of several constraints by itself.
        n_jobs: Threads.
    """
    lists, offsets, chosen = result.offered, result.offsets, (result.rows, result.ranks)
    target, limit = offsets.target, offsets.max_changed
    plain = PlainTop.of(lists, target, offsets.seed, result.by_score)
    ledger = Ledger.of(lists, plain, chosen, target, activity, providers)
    parts: tuple[SolvedPart, ...] = ()
    if len(target.constraints) == 1:
        parts = (SolvedPart(target.constraints[0].brief, result.satisfied, chosen, ledger.costs),)
    elif solves_parts:
        parts = solved_parts(lists, plain, target, offsets.seed, n_jobs)
    raised_from = target.change_limit if result.fitted and limit != target.change_limit else None
    ledger = replace(ledger, parts=parts, max_changed=limit, raised_from=raised_from)
    return replace(result, ledger=ledger, by_score=None)


def solved_parts(
    lists: Candidates, plain: PlainTop, target: Target, seed: int, n_jobs: int | None
) -> tuple[SolvedPart, ...]:
    """Each constraint as if it were the whole target, measured as the whole target is."""
    offered = plain.with_added_below(lists)
    if target.capacity and (is_sold_out := lists.is_sold_out).any():
        # What is not on offer stays so without the capacities.
        masked = is_sold_out if lists.masked is None else is_sold_out | lists.masked
        offered = replace(offered, masked=masked)
    parts = []
    for constraint in target.constraints:
        with stage("Solving each part of the target"):
            alone = target.with_constraints([constraint])
            solved = meet_target(offered, alone, seed=seed, n_jobs=n_jobs)
        chosen = solved.rows, solved.ranks
        costs = ListCosts.of(lists, plain, chosen, target)
        parts.append(SolvedPart(constraint.brief, solved.satisfied, chosen, costs))
    return tuple(parts)


def named_providers(table: CandidateTable, lists: Candidates) -> Providers | None:
    """The providers of a table's `lists`, also from a named column that the target does not use."""
    if lists.providers is not None or not (column := table.reader.roles.provider):
        return Providers.of(lists)
    with suppress(InputError), warnings.catch_warnings():
        warnings.simplefilter("ignore", EvenrankWarning)
        table_lists = table.grouped(Roles(provider=column), 0)
        if (
            len(lists) == len(table_lists)
            or table_lists.providers is None
            or table_lists.catalogue is None
        ):
            return Providers.of(table_lists)
        # The rows that `score_more` added have their items' providers.
        added = np.asarray(lists.items)[len(table_lists) :]
        of_items = table_lists.catalogue.pairs.sole_providers(AddedRows(table).item_ids)
        return Providers(
            np.append(table_lists.providers, of_items[added]), table_lists.catalogue.provider_ids
        )
    return None
