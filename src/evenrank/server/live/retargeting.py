"""`serve --live` with --target, --users or --items: the model that those files describe."""

from evenrank.data.roles import ORDER, Roles
from evenrank.errors import InputError
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target
from evenrank.models.base import FittedState, Model, fitted_state
from evenrank.models.live.estimator import LiveReranker, start_reranker
from evenrank.models.live.settings import LiveSettings
from evenrank.models.reranker import Reranker
from evenrank.models.slim import BalancedSLIM
from evenrank.server.source import Options, Source


def retargeted(model: Model[FittedState] | None, options: Options) -> Source:
    """The model with the target and the tables of the `options`. With no model, a new one."""
    target = None if options.target is None else Target.load(options.target).for_job(Job.SERVER)
    if isinstance(model, BalancedSLIM):
        return Source(_recommender(model, target, options))
    if isinstance(model, LiveReranker):
        return _saved_totals(model, target, options)
    fitted, seed = None, 0
    if isinstance(model, Reranker):
        fitted = fitted_state(model)
        known, seed = fitted.roles, fitted.offsets.seed
        if target is None:
            target = fitted.offsets.target.with_roles(known)
        else:
            target = _with_missing_columns(target, known)
    elif model is not None:
        raise InputError(f"--live needs a re-ranker or a recommender, not a {model.kind}")
    assert target is not None
    live = start_reranker(
        target,
        fitted=fitted,
        settle=options.settle,
        window=options.window,
        capacity_every=options.capacity_every,
        seed=seed,
        users=options.users,
        items=options.items,
    )
    return Source(live)


def _with_missing_columns(target: Target, known: Roles) -> Target:
    """The target, with a model's column for each role that it does not name itself.

    Segments and unknown values change what a target means, so those are the file's alone.
    """
    known = known.without("by", "unknown", "capacity").for_score(target.roles.stated())
    if target.roles.score or target.roles.rank:
        known = known.without(*ORDER)
    return target.with_roles(known.overridden(target.roles.stated()))


def _recommender(model: BalancedSLIM, target: Target | None, options: Options) -> BalancedSLIM:
    """The recommender after `meet`, since a target decides which items join its users' pools."""
    has_tables = options.users is not None or options.items is not None
    if target is None:
        raise InputError(
            "a recommender has its own users and items; --users and --items go with --target"
        )
    if target == model.target_ and not has_tables:
        return model
    return model.meet(target=target, users=options.users, items=options.items)


def _saved_totals(model: LiveReranker, target: Target | None, options: Options) -> Source:
    """A saved live re-ranker with the side tables. A target has to be the one that it counted."""
    state = fitted_state(model)
    saved = state.settings
    if target is not None:
        target = _with_missing_columns(target, saved.roles)
        stated = LiveSettings.of(
            target, saved.settle, saved.window, saved.seed, saved.capacity_every
        )
        if stated.fingerprint != saved.fingerprint:
            raise InputError(
                "a saved live re-ranker's totals belong to its own target. To start afresh with "
                "another, give --target and no model"
            )
        state.take_settings(stated.reading_as(saved).limited_as(saved))
    return Source(LiveReranker(state, options.users, options.items))
