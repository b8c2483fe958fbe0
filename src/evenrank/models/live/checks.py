"""The target's checks, from running totals."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from evenrank.data.groups import CROSSED, name_key
from evenrank.data.pool import Pool
from evenrank.fairness.checks import FAIL, got_nothing
from evenrank.fairness.judging import cut_doubt
from evenrank.kernels.live import totals as cells
from evenrank.kernels.live.prices import allowance
from evenrank.metrics.record import METRICS
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.reranker.blocks import TallyBlock, TallyTotals
from evenrank.models.reranker.checks import TallyCheck

# Under a window, less than about one row or list from a window ago is no evidence.
_TRACE = 1 / 3


class _Tallied(NamedTuple):
    """A layer for all traffic, with its `tallies`, `sizes` and `strain` in every scope."""

    layer: TallyBlock
    tallies: np.ndarray
    sizes: np.ndarray | None = None
    strain: np.ndarray | None = None


class Standing(NamedTuple):
    """All `checks`, and those that fail and were found to be `out_of_reach`."""

    checks: tuple[TallyCheck, ...]
    out_of_reach: tuple[TallyCheck, ...]


def standing(snapshot: Snapshot) -> Standing:
    scopes, settings = snapshot.recent("scopes")[:, :, 0], snapshot.settings
    segments = _by_name(snapshot.names["segment"], scopes[1:, cells.ROWS] > _TRACE)
    names = [snapshot.names["segment"][code] for code in segments]
    kept, allowed = np.append(0, segments + 1), allowance(float(snapshot.lists), settings.law())
    doubts = dict(zip([None, *names], map(_pool_doubt, scopes[kept]), strict=True))
    checks, out_of_reach = [], []
    for whole, tallies, sizes, strain in _layers(snapshot):
        by_segment = [replace(whole, segments=names)] * (bool(names) and whole.table != "item")
        for layer in [whole, *by_segment]:
            own = kept[layer.scope]
            layer = layer if sizes is None else replace(layer, sizes=sizes[own])
            totals = _without_traces(scopes[kept, : cells.ROWS], 1).T
            counts = TallyTotals(tallies[own].ravel(), *totals)
            for at, check in enumerate(layer.checks(counts, counts)):
                if _needs_pool(check, snapshot) and not settings.target.whole_pool:
                    check = replace(check, doubt=doubts[check.segment])
                checks.append(check := _unless_vacuous(check, snapshot))
                if strain is not None and check.verdict == FAIL:
                    scope, category = divmod(at, layer.shape[1])
                    out_of_reach += [check] * bool(strain[own[scope], category].max() > allowed)
    checks += _of_lists(snapshot)
    if settings.roles.by and not names:
        doubt = f"no row has a {CROSSED.join(settings.roles.by)!r}"
        checks = [replace(check, doubt=check.doubt or doubt) for check in checks]
    return Standing(tuple(checks), tuple(out_of_reach))


def _needs_pool(check: TallyCheck, snapshot: Snapshot) -> bool:
    """Without a catalogue, providers that got nothing were cut with their rows."""
    is_unlisted = check.metric == "provider_floor" and not snapshot.catalogue.is_listed
    return is_unlisted or METRICS[check.metric].needs_pool


def _by_name(names: Sequence[str], is_kept: Any) -> np.ndarray:
    codes = compress(range(len(names)), is_kept)
    return np.array(sorted(codes, key=lambda code: name_key(names[code])), np.int64)


def _without_traces(table: np.ndarray, axis: int | None = None) -> np.ndarray:
    return table * ((table if axis is None else table.sum(axis, keepdims=True)) > _TRACE)


def _groups(names: list[str], sizes: np.ndarray, columns: Sequence[str]) -> np.ndarray:
    """A side table can name one part of a crossed group, which is absent only until that comes."""
    crossed = name_key(CROSSED.join(["_", *(name for name in names if CROSSED in name), "_"]))
    is_part = [
        len(columns) > 1 and CROSSED not in name and CROSSED + name_key(name) + CROSSED in crossed
        for name in names
    ]
    return _by_name(names, (sizes > 0) | ~np.array(is_part, bool))


def _layers(snapshot: Snapshot) -> Iterator[_Tallied]:
    target, roles, names = snapshot.settings.target, snapshot.settings.roles, snapshot.names
    groups, attribute = snapshot.recent("groups"), CROSSED.join(roles.group)
    kinds = {"group": cells.SLOTS, "exposure": cells.EXPOSURE}
    for metric, table in [("impact_ratio", "group"), ("exposure_ratio", "exposure")]:
        if bound := target.bound(metric):
            codes = _groups(names["group"], groups[0, cells.ROWS], roles.group)
            own: Any = {"names": [names["group"][code] for code in codes], "attribute": attribute}
            yield _Tallied(
                TallyBlock(table=table, bounds=(bound,), sizes=np.zeros(0), **own),
                _without_traces(groups[:, kinds[table], None][..., codes], 2),
                _without_traces(groups[:, cells.ROWS, None][..., codes]),
                snapshot.tables["group_strain"][:, kinds[table], None],
            )
    if target.equity is not None:
        yield _equity(snapshot)
    if shares := target.shares:
        table, count = "exposure" if target.share_of == "exposure" else "group", len(shares)
        own = {"names": names["group"][:count], "attribute": attribute, "sizes": np.ones(1)}
        layer = TallyBlock(table=table, bounds=tuple(shares.values()), **own)
        yield _Tallied(layer, groups[:, kinds[table], :count])
    catalogue, extent = snapshot.catalogue, snapshot.extent
    if bound := target.bound("provider_floor"):
        listed = catalogue.provider_sizes[: extent.provider]
        is_met, without_id = listed >= 0, snapshot.tables["traffic"][0, cells.WITHOUT_ID, 0]
        sizes = (listed + snapshot.tables["offers"][0, 0]) / max(catalogue.size + without_id, 1)
        if target.provider_shares == "equal":
            sizes[:] = 1 / max(catalogue.n_providers, 1)
        own = {"names": list(compress(names["provider"], is_met)), "attribute": roles.provider}
        layer = TallyBlock(table="provider", bounds=(bound,), sizes=sizes[is_met], **own)
        yield _Tallied(layer, snapshot.recent("providers")[..., is_met])
    if bound := target.bound("capacity_used"):
        limits = catalogue.limits[: extent.item]
        layer = TallyBlock(table="item", bounds=(bound,), names=names["item"], sizes=limits)
        yield _Tallied(layer, snapshot.tables["items"])


def _equity(snapshot: Snapshot) -> _Tallied:
    target, roles, names = snapshot.settings.target, snapshot.settings.roles, snapshot.names
    bound, users = target.bound("equity"), snapshot.recent("users")
    assert bound is not None
    is_offered = (snapshot.recent("offered")[0, 0] > _TRACE) | (target.categories is not None)
    categories = _by_name(names["category"], is_offered)
    groups = _groups(names["user_group"], users[0, 0], roles.user_group)
    layer = TallyBlock(
        table="category",
        bounds=(bound,),
        names=[names["user_group"][code] for code in groups],
        sizes=np.zeros(0),
        attribute=CROSSED.join(roles.user_group),
        # With no category there is still a check, which is undefined.
        categories=[names["category"][code] for code in categories] or (None,),
    )
    shown, strain = (snapshot.recent(own)[:, categories] for own in ("shown", "category_strain"))
    if not len(categories):
        shown = np.zeros(users.shape)
    tallies, sizes = _without_traces(shown[..., groups], 2), _without_traces(users[..., groups])
    return _Tallied(layer, tallies, sizes, strain)


def _pool_doubt(scope: np.ndarray) -> str | None:
    doubted = round(scope[cells.DOUBTED_LISTS])
    pool = Pool.of_counts(
        doubted,
        scope[cells.DOUBTED_PLACES] / max(scope[cells.PLACES], _TRACE),
        scope[cells.DOUBTED_FULL],
        max(scope[cells.JUST_OVER], scope[cells.JUST_UNDER]),
    )
    return cut_doubt(pool)


def _unless_vacuous(check: TallyCheck, snapshot: Snapshot) -> TallyCheck:
    """Any lists keep a ceiling on a misspelt group, or the capacities of other items."""
    if check.bound and check.bound.is_share:
        code = snapshot.names["group"].index(str(check.group))
        if snapshot.recent("groups")[0, cells.ROWS, code] <= _TRACE:
            return replace(check, doubt=got_nothing([str(check.group)], are_ranked=True))
    elif check.metric == "capacity_used":
        catalogue, capacity = snapshot.catalogue, snapshot.settings.target.capacity
        unlimited = np.isinf(catalogue.limits[np.flatnonzero(snapshot.tables["items"][0, 0])])
        if unlimited.all():
            return replace(check, doubt=f"no item that was chosen has a {capacity!r}")
        if unlimited.any() and catalogue.lacks_limits and not catalogue.lists_limits:
            why = "some chosen items were given no capacity, and may have had one in the fit"
            return replace(check, doubt=why)
    return check


def _of_lists(snapshot: Snapshot) -> Iterator[TallyCheck]:
    """The checks that each list has to meet, which therefore never fade."""
    target, traffic = snapshot.settings.target, snapshot.tables["traffic"][0, :, 0]
    common: Any = {"before": math.nan, "n": snapshot.lists}
    if bound := target.bound("rows_per_provider"):
        lists = snapshot.tables["crowding"][0, 0]
        yield TallyCheck(
            metric=bound.metric,
            bound=bound,
            value=float(np.flatnonzero(lists).max(initial=0)) or math.nan,
            attribute=snapshot.settings.roles.provider,
            outside=int(lists[int(bound.high) + 1 :].sum()),
            undefined="no chosen row has a provider",
            **common,
        )
    if bound := target.bound("slots_filled"):
        wanted, short = traffic[cells.WANTED], int(traffic[cells.LEFT_SHORT])
        yield TallyCheck(
            metric=bound.metric,
            bound=bound,
            value=float(min(traffic[cells.FILLED] / wanted, 1)) if wanted else math.nan,
            outside=short,
            undefined="no list holds a row",
            **common,
        )
