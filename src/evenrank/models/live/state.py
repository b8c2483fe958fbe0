"""`LiveState`: the running totals of a live model, and the entry point to the kernel.

To answer a list, it turns the list's names into codes, grows the totals if a name is new, and calls
`running.run_lists`, in which the kernel chooses the rows and adds them to the totals.
"""

import copy
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from evenrank.data.catalogue import Catalogue
from evenrank.data.groups import CROSSED, UNKNOWN
from evenrank.data.ids import as_list_of_text
from evenrank.data.roles import Roles
from evenrank.data.unknown_values import EXCEPT, UnknownValues
from evenrank.errors import InputError, check_count, option, public_error
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints import Equity
from evenrank.kernels.live.change_limit import FORCED, RAISED
from evenrank.kernels.live.offsets import CodeTables, StreamRows
from evenrank.kernels.live.totals import LISTS, UNSENT, next_weight
from evenrank.limits import MAX_GROUPS, MAX_PROVIDERS, MAX_TALLIES, check_tallies
from evenrank.metrics.positions import discounts
from evenrank.models.live.id_names import IdNames
from evenrank.models.live.judging.checks import judge_totals
from evenrank.models.live.lists.rows import (
    Coded,
    RowNames,
    check_rows,
    row_codes,
    row_numbers,
    segment_codes,
)
from evenrank.models.live.lists.side_tables import SideTables
from evenrank.models.live.market.ages import MODEL
from evenrank.models.live.market.catalogue import RunningCatalogue
from evenrank.models.live.market.update_log import looked_up_cells
from evenrank.models.live.names import CategorySets, Names, grown
from evenrank.models.live.replicas.gate import StockGate
from evenrank.models.live.replicas.journal import Journal
from evenrank.models.live.roster import Roster, Source
from evenrank.models.live.running import run_lists
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.snapshot import AXES, Snapshot
from evenrank.models.live.totals import Extent, Totals
from evenrank.models.reranker.offsets import Offsets

NO_CODES, NO_NUMBERS = np.zeros(0, np.int32), np.zeros(0)
NO_ROWS, _NO_MOMENTS = np.zeros(0, np.int64), np.zeros((0, 2))


class LiveState:
    """Everything that a live re-ranker or recommender knows about the lists so far.

    `answer`, `encode`, `snapshot` and `checks` take the lock, and may be called from any
    thread. For the other methods, the caller holds it.

    Attributes:
        settings: The target, the columns and the timing.
        params: The same, as the kernel's parameters.
        replicas: How many processes share the totals. The kernel assumes that, since the last
            exchange, each of the others has added what this one has.
        lock: Guards all of the state.
        names: The codes along each axis, such as "group" or "item".
        providers, items: Those of two of the axes, which hold ids.
        kinds: The codes of the sets of categories that items have.
        roster: Which groups are real, and which were forgotten.
        totals: The tallies and sizes.
        catalogue: The items' providers and capacities.
        gate: What a server's store puts between the kernel and a capacity, or None.
        journal: Notes where lists add to the totals, if those are shared. Else None.
        keeps_ids: Whether no item or provider is forgotten, as a recommender holds their codes.
        shared_tallies: The tallies that replicas have brought about, which may pass the limit.
        code_tables, discounts: What the kernel needs to know of the codes, and of the positions.
        needs_whole_lists: The target's, as every list asks for it.
        sides: The side tables, in which lists look up their attributes. They are not saved.
    """

    def __init__(self, settings: LiveSettings) -> None:
        target, roles = settings.target, settings.roles
        self.settings, self.params, self.replicas = settings, settings.controller_params(), 1.0
        self.lock, self.sides = threading.RLock(), SideTables(roles)
        equity = target.find(Equity)
        self.kinds = CategorySets(equity.only_categories if equity else None)
        self.needs_whole_lists = target.needs_whole_lists
        self.providers = IdNames("providers", MAX_PROVIDERS)
        self.items = IdNames("items", MAX_TALLIES)
        self.names = {
            "segment": Names("segments", MAX_GROUPS),
            "group": _group_names("groups", roles.group, roles.unknown),
            "user_group": _group_names("user groups", roles.user_group, roles.unknown),
            "category": self.kinds.categories,
            "provider": self.providers,
            "item": self.items,
        }
        # The groups that have a share come first, so that their codes index its bounds.
        self.names["group"].codes(list(target.shares))
        if len(self.names["group"]) < len(target.shares):
            raise InputError(
                "a share needs the name of its group, and not of an unknown value; to keep a "
                f"non-answer as a group, give {option('unknown')} the value {EXCEPT}NAME"
            )
        self.gate: StockGate | None = None
        self.journal: Journal | None = None
        self.shared_tallies, self.keeps_ids = 0, False
        self.totals = Totals()
        self.catalogue = RunningCatalogue(target.capacity, renews=self.params.renews)
        self.roster = Roster().accepting("group", self.names["group"].keys, "target")
        self._coders: list[Names | CategorySets] = [*self.names.values(), self.kinds]
        # The longest list and the coders' lengths that there is room for. -1 forces a refresh.
        self._longest, self._counts = 0, [-1] * len(self._coders)
        shares = [(bound.low, bound.high) for bound in target.shares.values()]
        # `make_room` keeps all but the shares up to date.
        self.code_tables = CodeTables(
            group_precedence=NO_NUMBERS,
            user_precedence=NO_NUMBERS,
            n_categories=0,
            kind_starts=self.kinds.starts,
            members=self.kinds.members,
            shares=np.array(shares, float).reshape(-1, 2),
            used=NO_CODES,
            over_limit=np.zeros(2, np.int64),
        )
        self.discounts = NO_NUMBERS
        self.make_room()

    def __reduce__(self) -> tuple[Callable[[Snapshot], "LiveState"], tuple[Snapshot], object]:
        """Pickle and copy it by its snapshot, since a lock can be neither."""
        return LiveState.resumed, (self.snapshot(),), {"sides": self.sides}

    @classmethod
    def resumed(cls, snapshot: Snapshot) -> "LiveState":
        """A state that carries on from a snapshot."""
        state = cls(snapshot.settings)
        for axis, names in snapshot.names.items():
            known = state.names[axis]
            # Stored totals may have both `1` and `true`, and each keeps its code.
            respells, known.respells = known.respells, False
            codes, known.respells = known.codes(names), respells
            if not np.array_equal(codes, np.arange(len(known))):
                raise InputError(f"its {known.what} are not distinct, or not those of its target")
        state.catalogue = snapshot.catalogue.copy(snapshot.catalogue.capacities.resumed())
        state.catalogue.unshared_pairs = None
        state.catalogue.capacities.renews = state.params.renews
        with_shares = [key for _, key in state.roster.accepted]
        state.roster = snapshot.roster.accepting("group", with_shares, "target")
        state.totals.restore(snapshot.tables, snapshot.extent, snapshot.era)
        state.make_room(snapshot.extent.crowding - 1)
        state.catalogue.updates = snapshot.catalogue.updates.resumed()
        state.catalogue.dues.unshared = None
        state.sides.take_item_cells(looked_up_cells(state.catalogue.updates.statements()))
        state.settle_dues()
        return state

    @property
    def extent(self) -> Extent:
        """The part of the totals that is in use."""
        segments, *others = self._counts[: len(AXES)]
        crowding = 1 + self._longest if self.params.cap else 1
        return Extent(1 + segments, *others)._replace(crowding=crowding)

    @property
    def lists_over_limit(self) -> dict[str, int]:
        """This process's lists with more changes than `settings.max_changed`, by cause.

        A cap or the stock has "forced" them, or a bound that was running short "raised" the limit.
        """
        counts = self.code_tables.over_limit.tolist()
        return {"forced": counts[FORCED], "raised": counts[RAISED]}

    def snapshot(self, *, copies_items: bool = True) -> Snapshot:
        """A copy of the state, which can be judged or saved without holding the lock.

        Unless it `copies_items`, it has only a `glimpse` of the catalogue, and cannot be saved.
        """
        with self.lock:
            return Snapshot(
                settings=self.settings,
                names={axis: coder.known() for axis, coder in self.names.items()},
                tables=self.totals.summed(self.extent),
                era=int(self.totals.era[0]),
                catalogue=self.catalogue.copy() if copies_items else self.catalogue.glimpse(),
                roster=self.roster,
            )

    @property
    def checks(self) -> tuple[Check, ...]:
        """The target's checks on the lists so far."""
        return judge_totals(self.snapshot(copies_items=False)).checks

    def take_settings(self, settings: LiveSettings) -> None:
        """Switch to settings of the same fingerprint, such as another `settle` or score column.

        The constraints stay as they were first stated. The new ones are equivalent, but may list
        their groups or categories in another order than the codes that those have here.
        """
        with self.lock:
            assert settings.fingerprint == self.settings.fingerprint
            target = settings.target.with_constraints(self.settings.target.constraints)
            columns = {**self.settings.source_columns, **settings.source_columns}
            independent = settings.independent_rows or self.settings.independent_rows
            self.settings = replace(
                settings, target=target, source_columns=columns, independent_rows=independent
            )
            self.params = settings.controller_params()

    def take_in_fit(self, offsets: Offsets, fitted: Roles) -> None:
        """Learn the groups of a fit, where its columns (`fitted`) are the ones in use here.

        A check then cannot pass until each of those groups has had candidates.
        """
        roles = self.settings.roles
        with self.lock:
            for role, names in [("group", offsets.groups), ("user_group", offsets.user_groups)]:
                if getattr(roles, role) and getattr(roles, role) == getattr(fitted, role):
                    joints = len(getattr(roles, role)) - 1
                    parts = [tuple(name.split(CROSSED, joints)) for name in names]
                    if parts:
                        self.accept_groups(role, parts, "fit")
            if roles.group == fitted.group:
                self.settings = replace(self.settings, independent_rows=offsets.independent_rows)
            self.catalogue.fit_had_limits |= bool(roles.capacity and fitted.capacity)

    def accept_groups(self, axis: str, names: Sequence[object], source: Source) -> None:
        """Encode groups that are known to be real, so that they are no strays."""
        known = self.names[axis]
        keys = [known.keys[code] for code in self.encode(axis, names).codes if code != UNKNOWN]
        self.roster = self.roster.accepting(axis, keys, source)

    def start_from(self, catalogue: Catalogue) -> None:
        """Fill an empty catalogue with a model's providers, their sizes and any capacities."""
        with self.lock:
            if self.settings.roles.provider and len(ids := catalogue.provider_ids):
                codes = self.encode("provider", as_list_of_text(ids)).codes
                self.catalogue.start_from(codes, catalogue.provider_sizes, int(catalogue.size))
                self.catalogue.is_listed = catalogue.is_listed
                self.catalogue.unplaced_in_fit = catalogue.unplaced
            if catalogue.capacities is not None and catalogue.item_ids is not None:
                codes = self.encode("item", as_list_of_text(catalogue.item_ids)).codes
                self.catalogue.capacities.take_listed(codes, catalogue.capacities, is_latest=False)
                self.catalogue.has_listed_limits = True
                self.catalogue.ages.sources[codes] |= MODEL

    def encode(self, role: str, values: Sequence[object]) -> Coded:
        """Look names up once, for many calls of `answer`.

        `role` is "category" or an axis of `names`. A group that is encoded counts as known, so a
        check cannot pass while it has had no candidates.
        """
        with self.lock, self.new_names():
            coder = self.kinds if role == "category" else self.names[role]
            return Coded(coder, coder.codes(values))

    def answer(
        self,
        scores: ArrayLike,
        *,
        k: int | None = None,
        group: RowNames | None = None,
        user_group: object = None,
        category: RowNames | None = None,
        segment: object = None,
        provider: RowNames | None = None,
        item: RowNames | None = None,
        capacity: Sequence[object] | np.ndarray | None = None,
        eligible: np.ndarray = NO_NUMBERS,
        draws: np.ndarray = NO_NUMBERS,
        unsteered: np.ndarray = NO_ROWS,
        inspect: Callable[[StreamRows], None] | None = None,
    ) -> np.ndarray:
        """Choose from one list, and count it in the totals. This is the server's hot path.

        Arguments that the target does not use are ignored. A name of None is unknown, and a
        tuple is a crossed name. If the call fails, nothing is counted.

        Args:
            scores: Each row's score. A row that scores -inf is never chosen.
            k: How many rows to choose; by default the target's k. They all count as shown.
            group, category, item: Each row's.
            user_group: The group of whoever receives the list.
            segment: Each row's, or one for all.
            provider, capacity: Each row's. Without one, an item keeps what is known of it.
            eligible, draws, unsteered: As in `StreamRows`, by this state's codes.
            inspect: Is shown the encoded list before it is counted, and may raise.

        Returns:
            int64[at most k], the chosen rows, best first.
        """
        roles, has_capacity = self.settings.roles, self.params.has_capacity
        k = self.settings.target.k if k is None else check_count("k", k)
        scores = row_numbers("score", scores)
        if not len(scores) or not scores.max() < np.inf:
            raise public_error("a list needs scores, each a finite number or -inf")
        count, limits = len(scores), NO_NUMBERS
        users = groups = kinds = segments = providers = items = NO_CODES
        with self.lock:
            counts = self._counts
            try:
                if roles.group:
                    groups = row_codes(self.names["group"], "group", group, count)
                if roles.category:
                    users = self.names["user_group"].codes([user_group])
                    kinds = row_codes(self.kinds, "category", category, count)
                if roles.by:
                    segments = segment_codes(self, segment, count)
                if has_capacity or (roles.provider and (item is not None or provider is None)):
                    items = row_codes(self.names["item"], "item", item, count)
                elif self.catalogue.offer.n_removed and type(item) is list and len(item) == count:
                    items = self.items.find(item)
                if roles.provider:
                    provider = [None] * count if provider is None else provider
                    providers = row_codes(self.names["provider"], "provider", provider, count)
                if roles.capacity and capacity is not None:
                    limits = row_numbers("capacity", capacity, count)
                starts, given = np.array([0, count], np.int64), NO_CODES
                rows = StreamRows(
                    starts,
                    scores,
                    draws,
                    users,
                    groups,
                    kinds,
                    segments,
                    providers,
                    items,
                    limits,
                    given,
                    eligible,
                    _NO_MOMENTS,
                    unsteered,
                )
                check_rows(self, rows)
                if has_capacity and len(set(items.tolist())) < count:
                    raise public_error("under a capacity, a list may offer each item only once")
                self.make_room(min(k, count))
                if inspect is not None:
                    inspect(rows)
            except BaseException:
                self._forget_names(counts)
                raise
            chosen, lengths = np.empty(count, np.int64), np.empty(1, np.int64)
            # Every k beyond count + 1 acts alike, and this keeps a huge one within int64.
            run_lists(self, rows, min(k, count + 2), 0, 1, chosen, lengths)
            if self.names["group"].has_met_unknown and self.counts_blanks and type(item) is list:
                is_blank = groups == UNKNOWN
                blank = list(compress(item, is_blank.tolist()))
                self.count_blanks(blank, list(compress(item, (~is_blank).tolist())))
        return chosen[: lengths[0]]

    @property
    def counts_blanks(self) -> bool:
        """Whether only the lists can tell how often the items of unknown group recur."""
        return not (self.settings.independent_rows or self.catalogue.grouped_items)

    def count_blanks(self, blank: Collection[object], known: Collection[object]) -> None:
        """Count the items of rows that were answered, as `BlankItems.count_new` takes them."""
        totals, window = self.totals, self.settings.window
        period = int(totals.cells[:, LISTS].sum()) // window if window else 0
        new = self.catalogue.blank_items.count_new(blank, known, period)
        weight = next_weight(totals.cells, totals.layout, totals.era, self.params)
        totals.table("blanks")[UNSENT, 0, :, 0] += weight * len(blank), weight * new

    def make_room(self, longest: int = 0) -> None:
        """Grow the arrays for the names so far, and for choosing up to `longest` rows."""
        counts = [len(coder) for coder in self._coders]
        if counts == self._counts and longest <= self._longest:
            return
        extent = Extent(1 + counts[0], *counts[1 : len(AXES)])
        if extent.tallies > self.shared_tallies:
            check_tallies(extent.tallies)
        if longest > self._longest:
            self._longest, self.discounts = longest, discounts(longest)
        has_new_groups = counts[1:3] != self._counts[1:3]  # of the rows, or of the users
        known, self._counts = self.code_tables, counts
        self.totals.make_room(self.extent)
        self.catalogue.make_room(extent.item, extent.provider)
        if has_new_groups:
            groups, users = (self.names[axis].precedence() for axis in ("group", "user_group"))
            known = known._replace(group_precedence=groups, user_precedence=users)
        self.code_tables = known._replace(
            n_categories=extent.category,
            kind_starts=self.kinds.starts,
            members=self.kinds.members,
            used=grown(known.used, extent.provider + 1, 0),
        )

    def has_updated_providers(self, item: int) -> bool:
        """Whether an update has given an item its providers, to which no list then adds one."""
        subject = self.items.keys[item] if item >= 0 else "", self.settings.roles.provider
        return subject in self.catalogue.updates

    def renew_stock(self, moments: np.ndarray | None = None) -> None:
        """Begin a new period if the next list is in one. By default that list comes now."""
        if renewal := self.settings.renewal:
            lists = int(self.totals.cells[:, LISTS].sum())
            self.catalogue.capacities.renew(renewal.period_of_next(lists, moments))

    def settle_dues(self) -> None:
        """Under a floor, have dues accrue by what is on offer now. It is quick if that is so."""
        catalogue, params = self.catalogue, self.params
        if params.floor and (catalogue.offer.is_stale or catalogue.offer.touched):
            catalogue.dues.settle(catalogue, self.totals, params.has_equal_shares)

    def take_codes(
        self, items: IdNames, providers: IdNames, catalogue: RunningCatalogue, totals: Totals
    ) -> None:
        """Switch to other codes for items and providers, and to the arrays that go with them."""
        names = self.names | {"provider": providers, "item": items}
        coders = [*names.values(), self.kinds]
        vars(self).update(  # In one step, which Ctrl-C cannot split.
            items=items,
            providers=providers,
            names=names,
            _coders=coders,
            catalogue=catalogue,
            totals=totals,
            _counts=[-1] * len(coders),
        )
        self.make_room()

    def _forget_names(self, counts: list[int]) -> None:
        """Cut each coder back to its length in `counts`."""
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
            before = copy.deepcopy(self.totals), self.catalogue.copy(), self.roster
            over_limit = self.code_tables.over_limit.copy()
            try:
                yield
            except BaseException:
                self.totals, self.catalogue, self.roster = before
                self.code_tables.over_limit[:] = over_limit
                raise


def _group_names(what: str, columns: Sequence[str], unknown: Sequence[str]) -> Names:
    """The encoder of the groups in these columns. A recommender names a crossing as one column."""
    is_crossed = CROSSED in CROSSED.join(columns)
    return Names(what, MAX_GROUPS, unknown=UnknownValues(unknown), is_crossed=is_crossed)
