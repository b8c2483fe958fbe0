"""Reading what a server serves: a model's file, a target file, or both, and any side tables."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from evenrank.data.files import PathLike
from evenrank.errors import InputError
from evenrank.models.base import FittedState, Model
from evenrank.models.loading import load
from evenrank.server.modes import LIVE_KIND, is_live_by_default


class Options(NamedTuple):
    """The flags of `evenrank serve` for live traffic.

    Attributes:
        live: Whether to steer by running totals. Some models do so anyway: see `modes`.
        no_live: Whether to serve the fitted offsets, even under a capacity or a floor.
        settle: The request from which the target is to hold.
        window: About how many recent requests it is held over.
        capacity_every: The requests, or the span of time, after which capacities renew.
        state: Where the totals are kept: a file, or the address of a Redis server.
        no_state: Whether to keep them nowhere, even under a capacity or a floor.
        target: A target file or a saved model, whose target replaces the model's own.
        users: A side table of users.
        items: A side table of items, which is also the catalogue.
        whole_pool: The user's word that each request holds all its candidates.
    """

    live: bool = False
    no_live: bool = False
    settle: int | None = None
    window: int | None = None
    capacity_every: int | str | None = None
    state: str | None = None
    no_state: bool = False
    target: PathLike | None = None
    users: PathLike | None = None
    items: PathLike | None = None
    whole_pool: bool = False


class Source(NamedTuple):
    """A model that is ready to be served.

    Attributes:
        model: The model, with any other target already in place of its own.
        checksum: The SHA-256 of the model's file, or with no model of the target's.
        is_live: Whether it is served live.
    """

    model: Model[FittedState]
    checksum: str | None = None
    is_live: bool = False


def read_source(path: PathLike | None, options: Options) -> Source:
    """Read the model at `path`, if any, and apply the target and the tables of the `options`."""
    if (main_file := path or options.target) is None:
        raise InputError("give a saved MODEL, or --live with --target FILE")
    if options.no_live and options.live:
        raise InputError("give --live or --no-live, and not both")
    if options.no_state and options.state is not None:
        raise InputError("give --state or --no-state, and not both")
    checksum = _checksum(main_file)
    model = None if path is None else load(path)
    if options.no_live and model is not None and model.kind == LIVE_KIND:
        raise InputError("a saved live re-ranker has no fitted offsets; leave out --no-live")
    is_live = options.live or (
        model is not None and not options.no_live and is_live_by_default(model)
    )
    if not is_live:
        _refuse_live_flags(path, options)
    if model is not None and (options.target, options.users, options.items) == (None, None, None):
        source = Source(model)
    else:
        from evenrank.server.live.retargeting import retargeted

        source = retargeted(model, options)
    # The checksum has to be that of the very bytes that are served.
    if _checksum(main_file) != checksum:
        raise InputError(f"{main_file} changed while it was being read")
    return source._replace(checksum=checksum, is_live=is_live)


def _refuse_live_flags(path: PathLike | None, options: Options) -> None:
    if path is None:
        raise InputError("a target alone has no fitted offsets to serve; add --live")
    if options.target is not None:
        raise InputError(
            "a model's fitted offsets belong to its own target, so --target needs --live. To serve "
            "fixed offsets for another target, fit them to it"
        )
    if options.users is not None or options.items is not None:
        raise InputError("--users and --items go with --live")
    if options.capacity_every is not None:
        raise InputError("--capacity-every goes with --live and a target that has a capacity")
    if options._replace(no_live=False, no_state=False) != Options():
        raise InputError("--settle, --window, --state and --whole-pool go with --live")


def _checksum(path: PathLike) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
