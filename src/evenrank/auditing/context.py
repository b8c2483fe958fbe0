"""What stands around the findings: the data's counts, caveats, and what more could be learned."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evenrank.auditing.evidence import Evidence
from evenrank.auditing.pairs import MOST_GROUPS
from evenrank.auditing.units import Units
from evenrank.data.groups import Groups
from evenrank.errors import listing

SMALL_SHARE = 0.02
_MOST_UNCONTESTED = 0.1  # Of the places in the top k.


def describe_data(evidence: Evidence, units: Units) -> dict[str, Any]:
    """Counts as plain values. People count once where a person column was named."""
    ranked = units.rows.once(np.ones(len(evidence.queries), bool))
    receiving = units.lists.once(np.ones(evidence.n_queries, bool))
    listed = evidence.queries[evidence.systems[0].order > -np.inf]
    has_people = evidence.persons is not None or evidence.receivers is not None
    people = ranked if evidence.persons is not None else receiving
    return {
        "rows": len(evidence.queries),
        "queries": evidence.n_queries,
        "people": round(people.sum()) if has_people else None,
        "queries_without_list": _absent(listed, evidence.n_queries),
        "queries_without_relevant": _without_relevant(evidence),
        "attributes": [
            _attribute(name, side, groups, weights)
            for side, attributes, weights in [
                ("ranked", evidence.groups, ranked),
                ("users", evidence.user_groups, receiving),
            ]
            for name, groups in attributes.items()
        ],
        "resampled": units.name,
        "sha256": evidence.digest(),
    }


def _absent(queries: np.ndarray, n_queries: int) -> int:
    return n_queries - int(np.count_nonzero(np.bincount(queries)))


def _without_relevant(evidence: Evidence) -> int | None:
    relevance = evidence.relevance
    if relevance is None:
        return None
    served = np.append(evidence.queries[relevance.gains > 0], relevance.missed_queries)
    return _absent(served, evidence.n_queries)


def _attribute(name: str, side: str, groups: Groups, weights: np.ndarray) -> dict[str, Any]:
    unknown, *sizes = np.bincount(groups.codes + 1, weights, len(groups.names) + 1).tolist()
    total = unknown + sum(sizes)
    return {
        "name": name,
        "side": side,
        "groups": [
            {"name": group, "n": round(n), "share": n / total, "small": n < SMALL_SHARE * total}
            for group, n in zip(groups.names, sizes, strict=True)
        ],
        "unknown": round(unknown),
    }


def caveats(evidence: Evidence, data: dict[str, Any], k: int) -> Iterator[str]:
    for attribute in data["attributes"]:
        name, unit = attribute["name"], "users" if attribute["side"] == "users" else "rows"
        if unit == "rows" and evidence.persons is not None:
            unit = "people"
        if attribute["unknown"]:
            yield f"The {name} of {attribute['unknown']:,} of the {unit} is unknown."
        small = [group["name"] for group in attribute["groups"] if group["small"]]
        if small:
            yield f"Small groups (*) by {name}, under {SMALL_SHARE:.0%} each: {listing(small, 4)}."
    if data["queries_without_list"]:
        yield f"No list for {data['queries_without_list']:,} of the queries: each counts as empty."
    if data["queries_without_relevant"]:
        count = data["queries_without_relevant"]
        yield f"Nothing is relevant in {count:,} of the queries, which accuracy leaves out."
    if "lists" not in data["resampled"] and "users" not in data["resampled"]:
        yield (
            f"There are too few lists to resample, so {data['resampled']} were: the intervals "
            "speak of these lists only."
        )
    if evidence.groups:
        yield from _pool_caveats(evidence, k)
    if evidence.persons is not None and evidence.user_groups:
        yield "As people recur among those ranked, user groups' intervals may be too narrow."
    if evidence.labels is not None:
        if evidence.labels.min() < 0:
            yield "Some labels are negative: for gains, all were raised until the lowest was 0."
        for name, groups in evidence.groups.items():
            if len(groups.names) > MOST_GROUPS:
                yield f"No pairwise errors for {name}: it has more than {MOST_GROUPS} groups."


def _pool_caveats(evidence: Evidence, k: int) -> Iterator[str]:
    if not evidence.has_pool:
        yield (
            "No list is longer than k. If these are the tops of longer lists, every figure "
            "describes the chosen rows alone, so no ratio of rates can pass: give all candidates "
            "with --pool."
        )
        return
    listed = evidence.systems[0].order > -np.inf
    places = np.minimum(np.bincount(evidence.queries, listed), k)
    uncontested = places[(places > 0) & (places == np.bincount(evidence.queries))]
    if uncontested.sum() > _MOST_UNCONTESTED * places.sum():
        yield (
            f"In {len(uncontested):,} of the lists every candidate is in the top k, which draws "
            "impact ratios towards 1: give all candidates with --pool, or a smaller k."
        )
    elif evidence.may_be_cut:
        yield (
            "The listed rows are taken for all the candidates. If the lists were cut short, the "
            "ratios can look fairer than they are: give all candidates with --pool."
        )


def hints(evidence: Evidence, has_history: bool) -> Iterator[str]:
    """What another column or table would add."""
    if evidence.n_queries == 1:
        yield "All rows were read as one list. If a column tells lists apart, name it with --query."
    if evidence.groups and not evidence.has_pool:
        yield "A table of all candidates (--pool), or a smaller k, would add impact ratios."
    if not evidence.groups:
        yield "A group of what is ranked (--group) would add impact ratios and exposure."
    elif evidence.is_complete(evidence.systems[0]) and evidence.systems[0].scores is None:
        yield "A score column would add scoring rates."
    if evidence.groups and not evidence.is_complete(evidence.systems[0]):
        yield "A score or rank for every candidate would add whole-list and pairwise figures."
    if evidence.relevance is None:
        yield "A label column would add pairwise errors and accuracy; --test would add accuracy."
    if not evidence.user_groups:
        yield "A group of those who get the lists (--user-group) would compare what they are given."
    elif evidence.categories is None:
        yield "A category of items (--category) would add E@k: who is shown what."
    elif not has_history:
        yield "Users' past interactions (--history) would show their own tastes beside E@k."
