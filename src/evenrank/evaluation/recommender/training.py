"""The steps of `evenrank train recommender`: read once, fit, meet any target, and audit."""

from typing import TYPE_CHECKING

from evenrank.auditing.result import Audit
from evenrank.data.files import PathLike
from evenrank.data.sql.record import Rewriting
from evenrank.errors import check_count
from evenrank.evaluation.recommender.audits import Auditor
from evenrank.evaluation.recommender.reading import Sources, read_with_market
from evenrank.fairness.target import Target
from evenrank.keywords import DEFAULT_K
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.base import fitted_state
from evenrank.models.slim.correction import pool_size
from evenrank.models.slim.fit_target import check_market
from evenrank.models.slim.market import MarketColumns
from evenrank.models.slim.model import BalancedSLIM, meet_in_market
from evenrank.models.slim.tuning import times_to_read
from evenrank.models.slim.workers import Workers

if TYPE_CHECKING:
    from distributed import Client


class RecommenderTraining:
    """Reads the tables and checks every argument on construction, so before any long work.

    `k` is the length of the lists that are tuned and audited, if there is no `target` to say.
    """

    def __init__(
        self,
        model: BalancedSLIM,
        sources: Sources,
        columns: MarketColumns,
        target: Target | None,
        *,
        k: int | None,
        pool: int | None,
        protected: str | None,
        tune: bool,
    ) -> None:
        self._model, self._target, self._pool, self._tune = model, target, pool, tune
        if target is not None:
            k = target.k
            pool_size(pool, k)
        k = DEFAULT_K if k is None else check_count("k", k)
        timed, dated = times_to_read(model, tune)
        use_genres = target is not None and target.needs("category")
        self._data, market = read_with_market(
            sources, columns, target, use_genres=use_genres, timed=timed, dated=dated
        )
        settings = MetricSettings(protected, random_state=model.random_state, n_jobs=model.n_jobs)
        self._auditor = Auditor(self._data.rated_until(), k, settings, market)
        if target is not None:
            check_market(market, target)

    @property
    def timezone(self) -> str | None:
        """The zone in which times that have none were read, if the user named one."""
        return self._data.timezone

    @property
    def rewriting(self) -> Rewriting:
        """What `derive` and `where` did to the log."""
        return self._data.rewriting

    def train(self, client: "Client | None", checkpoint: PathLike | None) -> None:
        """Fit the model, and meet the target if there is one."""
        k = self._auditor.k if self._tune else None
        self._model.fit(self._data, tune=self._tune, k=k, client=client, checkpoint=checkpoint)
        if self._target is not None:
            market = self._auditor.market
            meet_in_market(self._model, market, self._target, self._pool, client, solves_parts=True)

    def audit(self, client: "Client | None") -> Audit | None:
        """Audit the trained model's lists. None without a target, categories or providers."""
        market = self._auditor.market
        if self._target is None and market.categories is None and market.providers is None:
            return None
        workers = Workers(self._model.n_jobs, client)
        return self._auditor.fitted_lists(fitted_state(self._model), workers)
