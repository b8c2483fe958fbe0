"""The live POST /recommend, a thin layer over `models.live.recommender`."""

from fastapi import FastAPI, Response
from fastapi.concurrency import run_in_threadpool

from evenrank.models.live.recommender import PoolChooser, UserPool
from evenrank.server import schemas
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.retries import Ticket


def add_recommend(app: FastAPI, ledger: SharedTotals, chooser: PoolChooser) -> None:
    """Add the route. Only the choice from the pool, which is quick, holds the totals' lock."""

    def pool_for(request: schemas.RecommendRequest) -> UserPool:
        return chooser.pool(
            request.user,
            request.k,
            history=request.history,
            group=request.group,
            allowed=request.allowed,
            barred=request.barred,
            strict=request.unknown == "error",
        )

    def answer_from(pool: UserPool) -> str:
        return schemas.Recommendations.of(chooser.top_items(pool)).model_dump_json()

    @app.post("/recommend", response_model=schemas.Recommendations)
    async def recommend(request: schemas.RecommendRequest) -> Response:
        """Choose among the best unseen items by the running totals, which it then moves."""
        # A known user's pool takes less time than handing the work to a thread does.
        is_quick = request.history is None
        pool = pool_for(request) if is_quick else await run_in_threadpool(pool_for, request)
        answer = await ledger.answer(Ticket.of(request), lambda: answer_from(pool))
        return Response(answer, media_type="application/json")
