"""The routes for stray groups, which came in requests and which the fit never saw.

A stray of a few rows may be one person, so it is not named. The operator learns which large group
it resembles, and can forget all the small ones without naming any.
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Protocol

from fastapi import FastAPI
from prometheus_client.core import GaugeMetricFamily

from evenrank.data.names import name_key
from evenrank.server import schemas
from evenrank.server.figures import FEWEST_TO_SHOW


class StrayKeeper(Protocol):
    """Whatever knows a server's strays."""

    def strays(self) -> list[schemas.Stray]:
        """What may be reported of them."""

    def forget(self, request: schemas.ForgetRequest) -> schemas.Forgotten:
        """Forget those that are asked for, or refuse."""


def public_strays(
    attribute: str, sizes: Mapping[str, float], large_groups: Iterable[str]
) -> list[schemas.Stray]:
    """What may be reported of one attribute's strays, from the rows or lists that each has had."""
    by_key = {name_key(name): name for name in large_groups if name not in sizes}
    return [
        schemas.Stray(
            attribute=attribute,
            group=name if size >= FEWEST_TO_SHOW else None,
            resembles=next(
                (by_key[key] for key in get_close_matches(name_key(name), by_key)), None
            ),
        )
        for name, size in sorted(sizes.items(), key=lambda pair: -pair[1])
    ]


def stray_gauge(count: int) -> GaugeMetricFamily:
    """The number of stray groups, for Prometheus."""
    text = "Groups that came in requests, and that the fit never saw."
    return GaugeMetricFamily("evenrank_stray_groups", text, count)


def add_stray_routes(app: FastAPI, keeper: StrayKeeper) -> None:
    """Add GET /strays and POST /forget."""

    @app.get("/strays")
    def strays() -> schemas.Strays:
        """The groups that came in requests, and that the fit or the side table lacks."""
        return schemas.Strays(strays=keeper.strays())

    @app.post("/forget")
    def forget(request: schemas.ForgetRequest) -> schemas.Forgotten:
        """Drop a stray group, whose rows then count as of unknown group. It can come back."""
        return keeper.forget(request)
