"""All that a live re-ranker knows, and the way in which lists move it."""

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from evenrank.data.catalogue import Catalogue
from evenrank.data.groups import CROSSED
from evenrank.data.ids import as_text
from evenrank.data.roles import Roles
from evenrank.errors import InputError, check_count, listing, option
from evenrank.kernels.live.answering import answer_lists
from evenrank.kernels.live.pricing import CodeTables, StreamRows
from evenrank.limits import MAX_GROUPS, MAX_PROVIDERS, MAX_TALLIES, check_tallies
from evenrank.metrics.positions import discounts
from evenrank.models.live.capacities import RunningCapacities
from evenrank.models.live.catalogue import RunningCatalogue
from evenrank.models.live.checks import standing
from evenrank.models.live.names import CategorySets, Names, grown, id_key
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.snapshot import AXES, Snapshot
from evenrank.models.live.totals import Extent, Totals
from evenrank.models.reranker.checks import TallyCheck
from evenrank.models.reranker.offsets import Offsets

NO_CODES, NO_NUMBERS = np.zeros(0, np.int32), np.zeros(0)


class Coded(NamedTuple):
    """What `LiveState.encode` made of some names. Only that state can use it."""

    coder: Names | CategorySets
    codes: np.ndarray

    def take(self, rows: np.ndarray) -> "Coded":
        return Coded(self.coder, self.codes.take(rows))


class LiveState:
    """`answer`, `encode`, `snapshot` and `checks` may be called from any thread.

    The rest needs the `lock`. Each of the `replicas` is supposed to have done as this one has.
    """

    def __init__(self, settings: LiveSettings) -> None:
        target, unknown = settings.target, settings.roles.unknown
        self.settings, self.law, self.replicas = settings, settings.law(), 1.0
        self.lock = threading.RLock()
        self.kinds = CategorySets(target.categories)
        self.names = {
            "segment": Names("segments", MAX_GROUPS),
            "group": Names("groups", MAX_GROUPS, unknown=unknown),
            "user_group": Names("user groups", MAX_GROUPS, unknown=unknown),
            "category": self.kinds.categories,
            "provider": Names("providers", MAX_PROVIDERS, id_key),
            "item": Names("items", MAX_TALLIES, id_key),
        }
        # The groups that have a share come first, so that their codes index its bounds.
        self.names["group"].codes(list(target.shares))
        if len(self.names["group"]) < len(target.shares):
            raise InputError("a share needs the name of its group, and not of an unknown value")
        self.totals, self.catalogue = Totals(), RunningCatalogue(target.capacity)
        self._coders: list[Names | CategorySets] = [*self.names.values(), self.kinds]
        self._longest, self._counts = 0, [-1] * len(self._coders)
        shares = np.array([bound[1:] for bound in target.shares.values()], float).reshape(-1, 2)
        kinds = self.kinds.starts, self.kinds.members
        self._known = CodeTables(NO_NUMBERS, NO_NUMBERS, 0, *kinds, shares, NO_CODES)
        self._discounts = NO_NUMBERS
        self.make_room()

    def __reduce__(self) -> tuple[Any, ...]:
        return LiveState.resumed, (self.snapshot(),)

    @classmethod
    def resumed(cls, snapshot: Snapshot) -> "LiveState":
        state = cls(snapshot.settings)
        for axis, names in snapshot.names.items():
            known = state.names[axis]
            if known.codes(names).tolist() != list(range(len(known))):
                raise InputError(f"its {known.what} are not distinct, or not those of its target")
        state.catalogue = snapshot.catalogue.copy()
        state.catalogue.news, capacities = None, state.catalogue.capacities
        state.catalogue.capacities = RunningCapacities(capacities.usual, capacities.limits)
        state.totals.restore(snapshot.tables, snapshot.extent, snapshot.era)
        state.make_room(snapshot.extent.crowding - 1)
        return state

    @property
    def extent(self) -> Extent:
        segments, *others = self._counts[: len(AXES)]
        return Extent(1 + segments, *others, 1 + self._longest * bool(self.law.cap))  # type: ignore[call-arg]

    def snapshot(self) -> Snapshot:
        with self.lock:
            return Snapshot(
                settings=self.settings,
                names={axis: list(own.names) for axis, own in self.names.items()},
                tables=self.totals.summed(self.extent),
                era=int(self.totals.era[0]),
                catalogue=self.catalogue.copy(),
            )

    @property
    def checks(self) -> tuple[TallyCheck, ...]:
        return standing(self.snapshot()).checks

    def take_in_fit(self, offsets: Offsets, fitted: Roles) -> None:
        """What a fit knew of the columns that are still in use: their groups have to come."""
        roles = self.settings.roles
        with self.lock:
            for role, names in [("group", offsets.groups), ("user_group", offsets.user_groups)]:
                if getattr(roles, role) and getattr(roles, role) == getattr(fitted, role):
                    joints = len(getattr(roles, role)) - 1
                    self.encode(role, [tuple(name.split(CROSSED, joints)) for name in names])
            self.catalogue.lacks_limits |= bool(roles.capacity and fitted.capacity)

    def start_from(self, catalogue: Catalogue) -> None:
        """For a new state: the providers of a catalogue, and any capacities of its items."""
        with self.lock:
            if self.settings.roles.provider and len(ids := catalogue.provider_ids):
                codes = self.encode("provider", as_text(ids).to_pylist()).codes
                self.catalogue.start_from(codes, catalogue.provider_sizes, int(catalogue.size))
                self.catalogue.is_listed = catalogue.is_listed
            if catalogue.capacities is not None and catalogue.item_ids is not None:
                codes = self.encode("item", as_text(catalogue.item_ids).to_pylist()).codes
                self.catalogue.capacities.take_listed(codes, catalogue.capacities, is_latest=False)
                self.catalogue.lists_limits = True

    def warm_up(self) -> None:
        """Compile or load the kernel, and count nothing."""
        nothing = np.zeros(0, np.int64)
        codes = NO_CODES, NO_CODES, NO_CODES, NO_CODES, NO_CODES, NO_CODES
        with self.lock:
            rows = StreamRows(nothing, NO_NUMBERS, NO_NUMBERS, *codes, NO_NUMBERS, NO_CODES)
            self.run(rows, 1, 0, 0, nothing, nothing)

    def encode(self, role: str, values: Sequence[Any]) -> Coded:
        """Look names up once, for many calls of `answer`. A group among them counts as named."""
        with self.lock, self.new_names():
            coder = self.kinds if role == "category" else self.names[role]
            return Coded(coder, coder.codes(values))

    def answer(
        self,
        scores: Any,
        *,
        k: int | None = None,
        group: Any = None,
        user_group: Any = None,
        category: Any = None,
        segment: Any = None,
        provider: Any = None,
        item: Any = None,
        capacity: Any = None,
    ) -> np.ndarray:
        """The chosen rows of one list, in order. They count in the totals, whatever `k` is.

        `user_group` is one name. The others have a name for each row, or are `Coded`; `segment` may
        also be one name. None is unknown, and a tuple is a crossed name. What the target does not
        use is ignored. Without `provider` or `capacity`, an item keeps what is known of it.
        """
        roles, target = self.settings.roles, self.settings.target
        k = target.k if k is None else check_count("k", k)
        scores = _numbers("score", scores)
        if not len(scores) or not scores.max() < np.inf:
            raise InputError("a list needs scores, each a finite number or -inf")
        count, limits = len(scores), NO_NUMBERS
        users = groups = kinds = segments = providers = items = NO_CODES
        with self.lock:
            counts = self._counts
            try:
                if roles.group:
                    groups = _codes(self.names["group"], "group", group, count)
                if roles.category:
                    users = self.names["user_group"].codes([user_group])
                    kinds = _codes(self.kinds, "category", category, count)
                if roles.by:
                    segments = self._segments(segment, count)
                if target.capacity or (roles.provider and (item is not None or provider is None)):
                    items = _codes(self.names["item"], "item", item, count)
                if roles.provider:
                    provider = [None] * count if provider is None else provider
                    providers = _codes(self.names["provider"], "provider", provider, count)
                if roles.capacity and capacity is not None:
                    limits = _numbers("capacity", capacity, count)
                codes = users, groups, kinds, segments, providers, items
                starts = np.array([0, count], np.int64)
                rows = StreamRows(starts, scores, NO_NUMBERS, *codes, limits, NO_CODES)
                self.check_rows(rows)
                if target.capacity and len(set(items.tolist())) < count:
                    raise InputError("under a capacity, a list may offer each item only once")
                self.make_room(min(k, count))
            except BaseException:
                self._forget_names(counts)
                raise
            chosen, lengths = np.empty(count, np.int64), np.empty(1, np.int64)
            self.run(rows, min(k, count + 2), 0, 1, chosen, lengths)
        return chosen[: lengths[0]]

    def _segments(self, segment: Any, count: int) -> np.ndarray:
        known = self.names["segment"]
        if isinstance(segment, Coded | list | np.ndarray):
            return _codes(known, "segment", segment, count)
        return np.full(count, known.code(segment), np.int32)

    def check_rows(self, rows: StreamRows) -> None:
        """Refuse what the kernel could not count."""
        if self.law.has_capacity and rows.items.min() < 0:
            raise InputError("a capacity is an item's, so every row needs an item id")
        if len(rows.capacities):
            stated = np.flatnonzero(~np.isnan(rows.capacities))
            values = rows.capacities[stated]
            if not (np.isfinite(values) & (values >= 0) & (values == np.floor(values))).all():
                raise InputError("a capacity is a whole number of at least 0")
        if len(rows.segments) and self.settings.target.needs_whole_lists:
            is_torn = rows.segments[1:] != rows.segments[:-1]
            is_torn[rows.starts[1:-1] - 1] = False
            if is_torn.any():
                names = [*self.names["segment"].names, ""]
                both = listing(names[code] for code in rows.segments[is_torn.argmax() :][:2])
                raise InputError(
                    f"for this target, all rows of a list must be in one segment, but one list has "
                    f"{both}; {option('by')} can name a column of the queries or users"
                )

    def make_room(self, longest: int = 0) -> None:
        """For the names so far, and lists of which so many rows are chosen."""
        counts = [len(coder) for coder in self._coders]
        if counts == self._counts and longest <= self._longest:
            return
        extent = Extent(1 + counts[0], *counts[1 : len(AXES)])
        check_tallies(extent.tallies)
        if longest > self._longest:
            self._longest, self._discounts = longest, discounts(longest)
        known, changed, self._counts = self._known, counts[1:3] != self._counts[1:3], counts
        self.totals.make_room(self.extent)
        self.catalogue.make_room(extent.item, extent.provider)
        if changed:
            groups, users = (self.names[axis].precedence() for axis in ("group", "user_group"))
            known = known._replace(group_precedence=groups, user_precedence=users)
        self._known = known._replace(
            n_categories=extent.category,
            kind_starts=self.kinds.starts,
            members=self.kinds.members,
            used=grown(known.used, extent.provider + 1, 0),
        )

    def run(
        self,
        rows: StreamRows,
        k: int,
        first: int,
        stop: int,
        chosen: np.ndarray,
        lengths: np.ndarray,
    ) -> None:
        """As `answer_lists`, for rows that were checked and given room."""
        totals, learnt = self.totals, -1
        own = totals.cells, totals.layout, totals.era, self.replicas, self.law, self._known
        while True:
            given = *own, self.catalogue.market(), rows, self._discounts, k, first, stop, learnt
            if (first := answer_lists(*given, chosen, lengths)) == stop:
                return
            self.catalogue.learn(rows, learnt := first)

    def _forget_names(self, counts: list[int]) -> None:
        for coder, count in zip(self._coders, counts, strict=True):
            coder.truncate(count)
        self._counts = [-1] * len(counts)
        self.make_room()

    @contextmanager
    def new_names(self) -> Iterator[None]:
        """Make room for the names that the block brings, or forget them if it fails."""
        counts = self._counts
        try:
            yield
            self.make_room()
        except BaseException:
            self._forget_names(counts)
            raise

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Hold the lock, and leave everything as it was if the block fails or is interrupted."""
        with self.lock, self.new_names():
            before = copy.deepcopy(self.totals), self.catalogue.copy()
            try:
                yield
            except BaseException:
                self.totals, self.catalogue = before
                raise


def _numbers(role: str, values: Any, count: int | None = None) -> np.ndarray:
    try:
        numbers = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"each {role} must be a number") from None
    if numbers.ndim != 1 or count not in (None, len(numbers)):
        raise InputError(f"give one {role} for each row")
    return numbers


def _codes(coder: Names | CategorySets, role: str, values: Any, count: int) -> np.ndarray:
    if isinstance(values, Coded):
        if values.coder is coder and values.codes.shape == (count,):
            return values.codes
    else:
        values = values.tolist() if isinstance(values, np.ndarray) else values
        if isinstance(values, list) and len(values) == count:
            return coder.codes(values)
    raise InputError(f"give one {role} for each of the {count:,} rows")
