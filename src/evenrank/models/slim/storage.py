"""A recommender in the model file."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from evenrank.data.categories import Categories
from evenrank.data.files import PathLike
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.ratings import LARGEST_RATING
from evenrank.models.file import Stored, save_model
from evenrank.models.neighbors import Solution
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.slim.correction import Correction
from evenrank.models.slim.fitted import FittedSlim, SlimProblem
from evenrank.models.slim.settings import SlimSettings
from evenrank.models.slim.toplists import TopLists


def save(path: PathLike, fitted: FittedSlim, correction: Correction | None) -> None:
    problem, solution = fitted.problem, fitted.solution
    record: dict[str, Any] = {
        **asdict(problem.settings),
        "frame_kind": problem.kind,
        "objective": float(solution.objective),
        "violation": float(solution.violation),
        "converged": bool(solution.converged),
        "gap": float(solution.gap) if np.isfinite(solution.gap) else None,
        "path": solution.path,
    }
    arrays = {
        "users": problem.users,
        "items": problem.items,
        "history": problem.history,
        "weights": solution.weights,
    }
    for name, groups in [
        ("user_groups", problem.user_groups),
        ("item_groups", problem.item_groups),
    ]:
        if groups is not None:
            record[name], arrays[name] = groups.names, groups.codes
            record[f"{name}.attribute"], record[f"{name}.absent"] = groups.attribute, groups.absent
    if correction is not None:
        offset_fields, offset_arrays = correction.offsets.to_stored()
        record |= {**offset_fields, "pool": correction.pool, "satisfied": correction.satisfied}
        arrays |= offset_arrays
        arrays["lists.items"], arrays["lists.scores"] = correction.lists
        if (categories := correction.categories) is not None:
            record["categories"] = categories.names
            arrays["categories.codes"] = categories.codes
            arrays["categories.membership"] = categories.membership.astype(np.uint8)
    save_model(path, "recommender", record, arrays)


def restore(stored: Stored) -> tuple[FittedSlim, Correction | None]:
    """What `save` wrote, with every shape and index checked."""
    settings = SlimSettings.checked(
        {f.name: stored.fields.get(f.name) for f in fields(SlimSettings)}
    )
    users, items = stored.ids("users"), stored.ids("items")
    kind = stored.field("frame_kind", str)
    if kind not in ("pandas", "polars"):
        stored.refuse(f"it names an unknown kind of frame, {kind!r}")
    history = stored.csr("history", np.float32, (len(users), len(items)))
    user_groups = _groups(stored, "user_groups", len(users))
    item_groups = _groups(stored, "item_groups", len(items))
    problem = SlimProblem(settings, users, items, kind, history, user_groups, item_groups)
    targets = len(problem.target_ids)
    weights = stored.csr("weights", np.float32, (targets, targets))
    # The top-k kernel relies on scores that are not negative.
    stored.array("history.data", np.float32, [None], 0, 2 * LARGEST_RATING)
    stored.array("weights.data", np.float32, [None], 0)
    if not history.data.any():
        stored.refuse("it holds no interactions")
    if problem.groups is not None:
        settings.wanted_shares(problem.groups, problem.active)
        settings.balanced_groups(problem.groups)
    gap = stored.field("gap", float, None)
    solution = Solution(
        weights=weights,
        objective=stored.field("objective", float),
        violation=stored.field("violation", float),
        converged=stored.field("converged", bool),
        gap=np.inf if gap is None else gap,
        path=stored.field("path", str),
    )
    correction = _correction(stored, problem) if stored.has("lists.items") else None
    return FittedSlim(problem, solution), correction


def _groups(stored: Stored, name: str, size: int) -> Groups | None:
    if not stored.has(name):
        return None
    names = stored.names(name)
    codes = stored.array(name, np.int32, [size], UNKNOWN, len(names))
    absent = stored.names(f"{name}.absent") if f"{name}.absent" in stored.fields else ()
    return Groups(
        codes, names, stored.field(f"{name}.attribute", str, None) or "group", absent=absent
    )


def _correction(stored: Stored, problem: SlimProblem) -> Correction:
    offsets, item_count = Offsets.from_stored(stored), len(problem.items)
    shape = len(problem.users), min(offsets.target.k, item_count)
    lists = TopLists(
        stored.array("lists.items", np.int32, shape, -1, item_count),
        stored.array("lists.scores", np.float32, shape, 0),
    )
    categories = None
    if stored.has("categories.codes"):
        names = stored.names("categories")
        membership = stored.array("categories.membership", np.uint8, [None, len(names)], 0, 2)
        codes = stored.array("categories.codes", np.int32, [item_count], 0, len(membership))
        categories = Categories(codes, membership.astype(bool), names)
    offsets.target.check_given(
        user_groups=problem.user_groups, item_groups=problem.item_groups, categories=categories
    )
    pool = stored.field("pool", int)
    if not shape[1] <= pool <= item_count:
        stored.refuse("its pool of candidates has an impossible size")
    return Correction(offsets, pool, categories, lists, stored.field("satisfied", bool))
