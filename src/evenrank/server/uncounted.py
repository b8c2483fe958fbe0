"""The /checks of a server that is not live, which has only the checks of its model's fit.

It counts no list, so once it has answered one it is never satisfied. It does notice groups that
the fit never saw, since their rows get no offset.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.groups import CROSSED, UNKNOWN, match_names
from evenrank.data.names import name_key
from evenrank.errors import public_error
from evenrank.fairness.checks import Check, all_pass, withhold_passes
from evenrank.limits import MAX_GROUPS
from evenrank.models.reranker.fitted import FittedReranker
from evenrank.server import schemas
from evenrank.server.figures import FEWEST_TO_SHOW, large_groups, public_check
from evenrank.server.strays import public_strays, stray_gauge

_ABOUT = "the data that the model was fitted to, and not the requests that it has answered"


class _Stray(NamedTuple):
    """A stray group as it was first spelled, and its rows or lists so far."""

    name: str
    size: int


class UncountedTraffic(Collector):
    """What one process knows of the requests that it answered. It outlasts a reload.

    Attributes:
        has_answered: Whether it has returned any list.
    """

    def __init__(self) -> None:
        self.has_answered = False
        self._lock = threading.Lock()
        self._strays: dict[tuple[str, str], _Stray] = {}  # by attribute and `name_key`
        self._large: list[str] = []

    def take_fit(self, fitted: FittedReranker) -> None:
        """Switch to a re-ranker. A stray stays one only if this fit has not seen it either."""
        known = _fitted_groups(fitted)
        with self._lock:
            self._large = sorted(large_groups(fitted))
            self._strays = {
                (attribute, key): stray
                for (attribute, key), stray in self._strays.items()
                if attribute in known and match_names([stray.name], known[attribute])[0] == UNKNOWN
            }

    def note_groups(self, fitted: FittedReranker, lists: Candidates) -> None:
        """Record the strays in `lists`, whose groups `fitted.new_lists` has named."""
        known, roles = _fitted_groups(fitted), fitted.roles
        for columns, groups in [(roles.group, lists.groups), (roles.user_group, lists.user_groups)]:
            if groups is None or (attribute := CROSSED.join(columns)) not in known:
                continue
            for code in np.flatnonzero(match_names(groups.names, known[attribute]) == UNKNOWN):
                self._add(attribute, groups.names[code], int(groups.sizes[code]))

    def _add(self, attribute: str, name: str, size: int) -> None:
        key = attribute, name_key(name)
        with self._lock:
            if key in self._strays or len(self._strays) < MAX_GROUPS:
                name, before = self._strays.get(key, (name, 0))
                self._strays[key] = _Stray(name, before + size)

    def forget(self, request: schemas.ForgetRequest) -> schemas.Forgotten:
        """The answer to /forget."""
        with self._lock:
            if request.group is None:
                keys = [key for key, stray in self._strays.items() if stray.size < FEWEST_TO_SHOW]
            elif not (keys := [key for key in self._strays if key[1] == name_key(request.group)]):
                raise public_error(str(reasons.NO_SUCH_STRAY))
            for key in keys:
                del self._strays[key]
        return schemas.Forgotten(stored=None, forgotten=len(keys))

    def strays(self) -> list[schemas.Stray]:
        """The answer to /strays."""
        return [
            stray
            for attribute, sizes in self._sizes().items()
            for stray in public_strays(attribute, sizes, self._large)
        ]

    def _sizes(self) -> dict[str, dict[str, float]]:
        """By attribute and name, the rows or lists of each stray."""
        sizes: dict[str, dict[str, float]] = {}
        with self._lock:
            for (attribute, _), stray in self._strays.items():
                sizes.setdefault(attribute, {})[stray.name] = stray.size
        return sizes

    def checks(self, fitted: Sequence[Check]) -> schemas.Checks:
        """The answer to /checks, for a model with these checks of its fit."""
        sizes = self._sizes()
        satisfied = all_pass(fitted) and not sizes if fitted else None
        if self.has_answered:
            satisfied = None if satisfied else satisfied
            fitted = withhold_passes(
                fitted,
                lambda check: (
                    reasons.stray_groups(list(sizes[check.attribute]))
                    if check.attribute in sizes
                    else reasons.REQUESTS_NOT_COUNTED
                ),
            )
        return schemas.Checks(
            source="fitted",
            about=_ABOUT,
            requests=None,
            satisfied=satisfied,
            checks=[public_check(check) for check in fitted],
        )

    def collect(self) -> Iterator[Metric]:
        """Its metrics, which Prometheus' registry asks for at each scrape."""
        yield stray_gauge(len(self._strays))


def _fitted_groups(fitted: FittedReranker) -> Mapping[str, Sequence[str]]:
    """By attribute, the groups and the user groups that a re-ranker has offsets for."""
    roles, offsets = fitted.roles, fitted.offsets
    pairs = [(roles.group, offsets.groups), (roles.user_group, offsets.user_groups)]
    return {CROSSED.join(columns): names for columns, names in pairs if columns and names}
