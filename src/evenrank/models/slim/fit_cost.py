"""What a recommender's target costs, by the activity that its training data show."""

from dataclasses import replace

import numpy as np

from evenrank.data.marketplace import Marketplace
from evenrank.models.reranker.cost.accounting import with_cost
from evenrank.models.reranker.cost.ledger import Providers
from evenrank.models.reranker.result import Reranking
from evenrank.models.slim.fitted import SlimProblem


def with_users_cost(
    reranking: Reranking,
    problem: SlimProblem,
    market: Marketplace,
    *,
    solves_parts: bool = False,
    n_jobs: int | None = None,
) -> Reranking:
    """The fit of all users' lists with its ledger, and without its pools, which are large."""
    pools, providers = reranking.offered, None
    if market.providers is not None and market.catalogue is not None:
        providers = Providers(market.providers[pools.items], market.catalogue.provider_ids)
    reranking = with_cost(
        reranking,
        activity=np.diff(problem.history.indptr),
        providers=providers,
        solves_parts=solves_parts,
        n_jobs=n_jobs,
    )
    return replace(reranking, offered=pools.take(np.zeros(0, int)))
