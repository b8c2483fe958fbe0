"""One run of a live server: its running totals, which outlast each model that it loads."""

from dataclasses import replace
from pathlib import Path

from fastapi import FastAPI

from evenrank.data.columns import lookup_column
from evenrank.data.files import PathLike
from evenrank.data.roles import Roles
from evenrank.errors import InputError
from evenrank.models.base import fitted_state
from evenrank.models.live.estimator import LiveReranker
from evenrank.models.live.lists.side_tables import SideTables
from evenrank.models.live.recommender import PoolChooser
from evenrank.models.live.starting import new_state, take_in
from evenrank.models.live.state import LiveState
from evenrank.models.slim import BalancedSLIM
from evenrank.server.candidates import CandidateKeys
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.market import add_market_routes
from evenrank.server.live.recommend import add_recommend
from evenrank.server.live.rerank import add_rerank, compile_for
from evenrank.server.live.running import RunningFigures
from evenrank.server.live.side_columns import SideColumns
from evenrank.server.live.strays import LiveStrays
from evenrank.server.modes import LIVE_KIND, STATE_SUFFIX, bounds_totals
from evenrank.server.routes import Served, warm_recommender
from evenrank.server.source import Options, Source
from evenrank.server.strays import add_stray_routes

_ABOUT_DEFAULT_LIVE = (
    "A capacity or a floor is served live by default. --no-live serves the fitted offsets, which "
    "can miss it"
)
_ABOUT_DEFAULT_STATE = (
    "A capacity or a floor needs its running totals, which are kept beside the model or the target "
    "by default. --state names another place, and --no-state keeps none. To start afresh, move "
    f"away any old {STATE_SUFFIX} file that no server is using"
)


class LiveSession:
    """Starts the totals from the first `source`, and opens their store.

    Args:
        source, options: What is served, and the flags.
        path: The model's file, or with no model the target's.

    Attributes:
        ledger: The totals and their store.
        figures: Their checks and metrics.
        default_state: The file that they are kept in, if no flag has named it.
    """

    def __init__(self, source: Source, options: Options, path: PathLike | None) -> None:
        self._options = options
        self._side_columns: dict[str, str] = {}
        state = self._new_state(source)
        self.default_state = None
        if bounds_totals(state.settings.target) and options.state is None and not options.no_state:
            # In full, so that no name of a model is taken for an address.
            self.default_state = f"{Path(path or '').absolute()}{STATE_SUFFIX}"
        try:
            self.ledger = SharedTotals(state, self.default_state or options.state)
        except InputError as error:
            if self.default_state is None:
                raise
            raise InputError(f"{error}. {_ABOUT_DEFAULT_STATE}") from None
        self.figures = RunningFigures(self.ledger)

    def add_route(self, app: FastAPI, source: Source) -> Served:
        """Add the live route for a model, at the start or at a reload.

        The model is first compiled and tried on a state of its own. So one that fails leaves the
        running totals as they were, and the trial requests are not counted.
        """
        trial = self._new_state(source)
        settings = trial.settings
        if not settings.counts_like(self.ledger.state.settings):
            raise InputError(
                "the running totals are of another target, or of other columns or another window. "
                "To switch, restart with a new --state"
            )
        if isinstance(source.model, BalancedSLIM):
            served = self._add_recommend(app, source, source.model, trial)
        else:
            served = self._add_rerank(app, source, trial)
        add_stray_routes(app, LiveStrays(self.ledger))
        item_keys = add_market_routes(app, self.ledger, source.model)
        # Whether a fit met the target says nothing of these lists.
        live = {"satisfied": None, "live": settings.timing}
        return served._replace(details=served.details | live, names=[*served.names, *item_keys])

    def _new_state(self, source: Source) -> LiveState:
        options = self._options
        try:
            state = new_state(source.model, options.settle, options.window, options.capacity_every)
        except InputError as error:
            is_asked = options.live or options.settle or options.window or options.capacity_every
            if is_asked or source.model.kind == LIVE_KIND:
                raise
            raise InputError(f"{error}. {_ABOUT_DEFAULT_LIVE}") from None
        state.take_settings(replace(state.settings, is_vouched=options.whole_pool))
        return state

    def _add_recommend(
        self, app: FastAPI, source: Source, model: BalancedSLIM, trial: LiveState
    ) -> Served:
        fitted = fitted_state(model)
        chooser = PoolChooser(fitted, trial)
        chooser.choose(chooser.pool(model.users_[0], None))
        chooser.choose(chooser.pool(None, None, history=[]))
        details = warm_recommender(model)
        self._move_to(source, trial)
        add_recommend(app, self.ledger, PoolChooser(fitted, self.ledger.state))
        return Served("recommender", details, (), self.figures.checks)

    def _add_rerank(self, app: FastAPI, source: Source, trial: LiveState) -> Served:
        settings, tables = trial.settings, SideTables(trial.settings.roles)
        roles, by_rank = settings.roles, settings.by_rank
        if isinstance(source.model, LiveReranker):
            tables = fitted_state(source.model).sides
        if by_rank is None:
            by_rank = bool(roles.rank and not roles.score)
        keys = CandidateKeys.of(roles, settings.target, by_rank=by_rank)
        compile_for(trial, keys)
        side_columns = self._checked_side_columns(roles, tables)
        sides = SideColumns.read(settings, tables)
        id_keys = sides.id_keys(tables)
        details: dict[str, object] = {
            "target": settings.target.to_dict(),
            "columns": [name for name in keys.required if name not in id_keys],
            "lower_is_better": bool(roles.lower_is_better),
        }
        if id_keys:
            details["side_columns"] = {name: ids[0] for name, ids in id_keys.items()}
        for name, ids in id_keys.items():
            keys = keys.with_optional(name, ids)
        # A change of the catalogue may yet bring an item's other columns.
        keys = keys.not_requiring({*sides.of_items.names} - {*dict(roles.derive)})
        self._move_to(source, trial)
        self._side_columns = side_columns
        self.figures.lookups = sides.of_users.lookups if sides.of_users else None
        schema = keys.schema(settings.comma_columns)
        add_rerank(app, self.ledger, keys, schema, sides)
        names = [*keys.names, *schema.sources]
        return Served("reranker", details | schema.details, names, self.figures.checks)

    def _checked_side_columns(self, roles: Roles, tables: SideTables) -> dict[str, str]:
        """By column in use, the flag of the table that has it. None may have lost one."""
        flags = {
            name: f"--{table.kind}s"
            for table in filter(None, [tables.items, tables.users])
            for name in roles.attributes
            if lookup_column(table.frame, name)
        }
        for name, flag in self._side_columns.items():
            if name not in flags:
                raise InputError(
                    f"the table of {flag} has lost its column {name!r}, which requests may leave "
                    "to it. Put it back, or restart to serve without it"
                )
        return flags

    def _move_to(self, source: Source, trial: LiveState) -> None:
        """Give the running state the model's catalogue, groups and settings."""
        state = self.ledger.state
        with state.lock:
            take_in(state, source.model)
            state.take_settings(trial.settings)
