"""Brings the fields and arrays of an older model file up to the current format.

Each migration is a pure function of plain data, and is frozen once it is released. So it spells
out the names, defaults and sentences of its own time, and imports none of them from the models.
A migration only moves values. The schemas in `models.storage` validate the result, as they do for
a current file.

Formats 2 to 4 only added fields to format 1, but for the shape of the offset tables. So one step
leads from any of the four to format 5, and takes an absent field as empty.

To change the format: raise `FORMAT_VERSION`, write the step from the previous format, and call it
at the end of `migrate`.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from evenrank.errors import InputError

FORMAT_VERSION = 5
KINDS = ("recommender", "ranker", "regressor", "reranker", "live reranker")

Fields: TypeAlias = dict[str, object]
Arrays: TypeAlias = dict[str, np.ndarray]


def migrate(version: int, kind: str, fields: Fields, arrays: Arrays) -> tuple[Fields, Arrays]:
    """The fields and arrays of a file of format `version`, as the current format holds them.

    The arguments are left unchanged. Raises InputError if a field that has to be taken apart is
    not of its type.
    """
    if version < 5:
        fields, arrays = _TO_FORMAT_5[kind](fields), _with_offset_tables(fields, arrays)
    return fields, arrays


# Formats 1 to 4, to format 5: each kind of model.


def _reranker(old: Fields) -> Fields:
    offsets = _record(old, "offsets")
    return {
        "target": _target_for_lists(offsets, _roles(old)),
        "by_rank": old.get("by_rank"),
        "offsets": _offsets(offsets),
        "checks": _checks(old, "outcomes"),
        "held_out": _checks(old, "held_out"),
        "unserved": _added(old, "unserved", []),
        "certificate": _certificate(old),
    }


def _live_reranker(old: Fields) -> Fields:
    return {
        "target": _target_for_lists(_record(old, "target"), _roles(old)),
        **_picked(old, ["settle", "window", "seed", "era"]),
        "catalogue": {
            "size": old.get("catalogue_size"),
            "has_listed_owners": old.get("lists_owners"),
            "has_listed_limits": old.get("lists_limits"),
            "is_listed": old.get("is_listed"),
            "fit_had_limits": old.get("lacks_limits"),
        },
    }


def _recommender(old: Fields) -> Fields:
    settings = _picked(old, ["neighbors", "l1", "l2", "balance", "shares", "balance_for", "tol"])
    settings |= _picked(old, ["use_ratings", "min_rating", "max_neighbors", "half_life"])
    settings |= {"damp": _added(old, "damp", False), "repeats": _added(old, "repeats", False)}
    new: Fields = {
        "target": None,
        "settings": settings,
        "frame_kind": old.get("frame_kind"),
        "user_column": _added(old, "user_column", "") or "users",
        "item_column": _added(old, "item_column", "") or "items",
        "user_groups": _groups(old, "user_groups"),
        "item_groups": _groups(old, "item_groups"),
        "solution": _picked(old, ["objective", "violation", "converged", "gap", "path"]),
        "correction": None,
    }
    if "offsets" not in old:
        return new
    offsets = _record(old, "offsets")
    new["target"] = _target_for_lists(offsets, _recommender_roles(old))
    new["correction"] = {
        "offsets": _offsets(offsets),
        **_picked(old, ["pool", "satisfied", "lifted"]),
        # Formats 1 and 2 have no checks. The model counts them from its lists when asked.
        "checks": _checks(old, "outcomes") if "outcomes" in old else None,
        "unserved": _added(old, "unserved", []),
        "market": {
            "item_groups": _groups(old, "market.item_groups"),
            "user_groups": _groups(old, "market.user_groups"),
            "segments": _groups(old, "market.segments"),
            "categories": old.get("categories"),
        },
    }
    return new


def _ranker(old: Fields) -> Fields:
    names, categories = _list(old, "features"), _list(old, "categories")
    if len(names) != len(categories):
        raise InputError("its lists of features disagree")
    attributes = _record(old, "attributes") if old.get("attributes") is not None else {}
    target = _ranker_target(old, attributes)
    is_constrained = "constraint" in target or "min_impact" in target
    parameters = dict(_record(old, "parameters"))
    if parameters.get("tolerance") == _DEFAULT_TOLERANCE:
        parameters["tolerance"] = None  # which is how format 5 spells the default
    return {
        "target": target if is_constrained else None,
        "unconstrained_target": None if is_constrained else target,
        "parameters": parameters,
        "features": [
            {"name": name, "categories": values}
            for name, values in zip(names, categories, strict=True)
        ],
        # Before this field, a ranker took the texts `2.0` and `2` for different values.
        "exact_codes": _added(old, "exact_codes", True),
        **_picked(old, ["named", "seed", "satisfied", "results"]),
        "by_query": _added(old, "by_query", False),
        "attributes": {name: column for name, column in attributes.items() if column is not None},
        "set_aside": _added(old, "set_aside", []),
        "certificate": _certificate(old),
    }


_TO_FORMAT_5: dict[str, Callable[[Fields], Fields]] = {
    "reranker": _reranker,
    "live reranker": _live_reranker,
    "recommender": _recommender,
    "ranker": _ranker,
    "regressor": _ranker,
}


# Formats 1 to 4, to format 5: targets and roles.

_TARGET_KEYWORDS = (
    *("k", "min_impact", "min_exposure", "equity", "min_share", "max_share", "share_of"),
    *("provider_floor", "provider_shares", "capacity", "max_per_provider"),
    *("min_group_share", "whole_pool"),
)
_ROLES = (
    *("group", "user_group", "category", "provider", "by", "unknown"),
    *("query", "user", "item", "score", "rank"),
)
_DEFAULT_TOLERANCE = 0.01
_CROSSED = " & "  # between the columns of crossed groups
_UNNAMED = "group"  # the attribute of groups that came with no column name


def _roles(old: Fields) -> Fields:
    """The roles that a re-ranker was given. They stood among its other fields."""
    return {role: old[role] for role in _ROLES if old.get(role) not in (None, [])}


def _target_for_lists(stated: Fields, roles: Fields) -> Fields:
    """The target of a re-ranker or a recommender, from its flat thresholds and its roles."""
    target = {name: stated[name] for name in _TARGET_KEYWORDS if stated.get(name) is not None}
    if "k" not in target:
        raise InputError("its target has no k")
    if stated.get("categories") is not None:
        target["only_categories"] = stated["categories"]
    return _with_columns(target, roles)


def _with_columns(target: Fields, roles: Fields) -> Fields:
    """A target's keywords with its roles, laid out as in a target file."""
    target = dict(target)
    if "unknown" in roles:
        target["unknown"] = roles["unknown"]
    columns = {
        role: names[0] if isinstance(names, list) and len(names) == 1 else names
        for role, names in roles.items()
        if role != "unknown"
    }
    return {**target, "columns": columns} if columns else target


def _recommender_roles(old: Fields) -> Fields:
    """The roles that a recommender's file shows. It names no column of categories or providers."""
    roles: Fields = {}
    unknown: list[object] = []
    for role, names in [
        ("group", ["market.item_groups", "item_groups"]),
        ("user_group", ["market.user_groups", "user_groups"]),
        ("by", ["market.segments"]),
    ]:
        if name := next((name for name in names if name in old), None):
            roles |= _role_of_attribute(role, old.get(f"{name}.attribute"))
            if f"{name}.unknown" in old:
                unknown += [
                    value for value in _list(old, f"{name}.unknown") if value not in unknown
                ]
    return {**roles, "unknown": unknown} if unknown else roles


def _role_of_attribute(role: str, attribute: object) -> Fields:
    """The columns that some groups came from, under their role. Empty if they are not known."""
    if not isinstance(attribute, str):
        return {}
    columns = attribute.split(_CROSSED)
    # For the role `group` alone, a column that is called "group" is likely to be real.
    if _UNNAMED in columns and (role != "group" or columns.count(_UNNAMED) > 1):
        return {}
    return {role: columns}


def _ranker_target(old: Fields, attributes: Fields) -> Fields:
    """A ranker's target. Its results show which constraints "auto" became, and which k."""
    parameters, trained = _record(old, "parameters"), _record(_record(old, "results"), "train")
    target: Fields = {"k": _added(parameters, "k", 10)}
    if constraints := list(_record(trained, "gaps")):
        target |= {
            "constraint": constraints,
            "tolerance": parameters.get("tolerance", _DEFAULT_TOLERANCE),
        }
    impact = _record(trained, "impact") if "impact" in trained else {}
    if impact.get("required") is not None:
        target["k"] = _added(parameters, "k", impact.get("k"))
        target["min_impact"] = impact["required"]
    if parameters.get("min_group_share") is not None:
        target["min_group_share"] = parameters["min_group_share"]
    roles: Fields = {}
    for name, attribute in attributes.items():
        roles |= _role_of_attribute("user_group" if name == "user_group" else "group", attribute)
    return _with_columns(target, roles)


# Formats 1 to 4, to format 5: checks, and their reasons.

# The sentences that held no value, with their codes. Any other is kept as it was written.
_REASON_CODES = {
    "no group is shown any": "no_group_shown",
    "no list holds a row": "no_rows",
    "no slot is filled": "no_slot_filled",
    "there are not two groups to compare": "not_two_groups",
    "no item has a provider": "no_item_has_provider",
    "no chosen row has a provider": "no_chosen_provider",
    "the segment has no candidates": "empty_segment",
    "its lists do not allow it": "not_in_segment",
    "these lists do not allow it": "not_measurable",
    "fewer than two groups are large enough to take part": "too_few_left",
    "too few lists are longer than k to show who was passed over": "no_pool",
    "too few lists are longer than k to show who was passed over, or their scores are tied": (
        "no_pool_or_tied"
    ),
    "in the lists that pass someone over, the ratio is missed": "missed_in_complete_lists",
    "in many lists every candidate is in the top k or tied with it; give all the candidates, or a "
    "smaller k=": "many_lists_truncated",
    "in many lists every candidate is in the top k or tied with it; give all the candidates, or a "
    "smaller -k": "many_lists_truncated",
    "no model orders the data better than chance with most pairs untied, and equal or random "
    "scores are no solution": "useless",
    "the model is not shown to order pairs better than chance, which is no solution": (
        "no_better_than_chance"
    ),
}


def _reason(sentence: object) -> Fields | None:
    if sentence is None or sentence == "":
        return None
    if isinstance(sentence, str) and sentence in _REASON_CODES:
        return {"code": _REASON_CODES[sentence], "values": {}}
    return {"code": "recorded", "values": {"text": sentence}}


def _check(old: Fields) -> Fields:
    """What the checks of fitted lists and those of a certificate have in common."""
    return {
        **_picked(old, ["metric", "category", "attribute", "segment"]),
        "n": _added(old, "n", 0),
        "undefined": _reason(old.get("undefined")),
        "doubt": _reason(old.get("doubt")),
    }


def _checks(old: Fields, name: str) -> list[Fields]:
    """The checks of a re-ranker's or a recommender's lists."""
    return [
        {
            **_check(check),
            **_picked(check, ["before", "outside", "fewest"]),
            "value": check.get("reached"),
            "group": check.get("behind"),
            "versus": check.get("ahead"),
        }
        for check in _records(old, name)
    ]


def _certificate(old: Fields) -> Fields | None:
    if old.get("certificate") is None:
        return None
    certificate = _record(old, "certificate")
    checks = [
        {
            **_check(check),
            **_picked(check, ["value", "group"]),
            "interval": [_added(check, "low", "-inf"), _added(check, "high", "inf")],
        }
        for check in _records(certificate, "checks")
    ]
    return {**certificate, "checks": checks}


# Formats 1 to 4, to format 5: offsets and groups.


def _offsets(old: Fields) -> Fields:
    """The offsets' own fields, without the target's, which stood among them."""
    return {
        **_picked(old, ["groups", "user_groups", "jitter", "seed"]),
        "categories": old.get("fitted_categories"),
        "segments": _added(old, "segments", []),
        "catalogue_size": _added(old, "catalogue_size", 0),
        "is_listed": _added(old, "is_listed", False),
        "set_aside": _added(old, "set_aside", []),
    }


def _with_offset_tables(old: Fields, arrays: Arrays) -> Arrays:
    """The arrays, with each table of offsets in the shape [1 + segments, categories or 1, names].

    Formats 1 and 2 have no segments. They hold `by_category` [categories, user groups], and one
    array `by_group` [groups] for either kind of group offset, even where the target has no use
    for them.
    """
    if "offsets.by_group" not in arrays:
        return arrays
    target, new = _record(old, "offsets"), dict(arrays)
    by_group, by_category = new.pop("offsets.by_group"), new.pop("offsets.by_category", None)
    if target.get("min_impact") is not None:
        new["offsets.group"] = by_group[np.newaxis, np.newaxis]
    if target.get("min_exposure") is not None:
        new["offsets.exposure"] = by_group[np.newaxis, np.newaxis]
    if target.get("equity") is not None and by_category is not None:
        new["offsets.category"] = by_category[np.newaxis]
    return new


def _groups(old: Fields, name: str) -> Fields | None:
    """A recommender's groups, whose parts were separate fields with dotted names."""
    if name not in old:
        return None
    return {
        "names": old[name],
        "attribute": _added(old, f"{name}.attribute", "") or _UNNAMED,
        "absent": _added(old, f"{name}.absent", []),
        "unknown": _added(old, f"{name}.unknown", []),
    }


# Access to fields that have not been validated.


def _picked(old: Fields, names: Iterable[str]) -> Fields:
    """These fields, with None for any that is absent."""
    return {name: old.get(name) for name in names}


def _added(old: Fields, name: str, default: object) -> object:
    """A field that earlier files lack, or leave null."""
    value = old.get(name)
    return default if value is None else value


def _record(old: Fields, name: str) -> Fields:
    if not isinstance(value := old.get(name), dict):
        raise _wrong_type(name)
    return value


def _list(old: Fields, name: str) -> list[object]:
    if not isinstance(value := old.get(name), list):
        raise _wrong_type(name)
    return value


def _records(old: Fields, name: str) -> list[Fields]:
    values = _list(old, name)
    records = [value for value in values if isinstance(value, dict)]
    if len(records) < len(values):
        raise _wrong_type(name)
    return records


def _wrong_type(name: str) -> InputError:
    return InputError(f"its field {name!r} is missing or of the wrong type")
