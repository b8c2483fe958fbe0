"""The sentences that stand below an audit's findings.

A caveat says something about the data that a reader has to know. A hint says what another column
or table would add. Neither changes a verdict: a doubt that does is carried by the check itself.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from evenrank import reasons
from evenrank.auditing.description import AttributeCounts, DataDescription, SegmentCounts
from evenrank.data.catalogue import sold_out_sentence
from evenrank.data.groups import UNKNOWN
from evenrank.data.label_reach import Reach
from evenrank.data.scores import masks_note
from evenrank.data.small_groups import FEWEST_FOR_A_RATE, FLAGGED_SHARE
from evenrank.errors import capitalised, listing, option, plural
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints import Capacity, Equity
from evenrank.fairness.judging import rank_gaps, scores_are_decisions
from evenrank.fairness.target import Target
from evenrank.metrics.accuracy import are_measurements
from evenrank.metrics.clicks import click_caveats
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_pairs import MOST_GROUPS
from evenrank.metrics.positions import why_gaps
from evenrank.metrics.segments import shares_lists
from evenrank.metrics.standing import named_reference, set_aside


def caveats(m: Measurement, data: DataDescription) -> Iterator[str]:
    """What a reader should know of the data, which `data` describes."""
    lists, has_intervals = m.lists, not m.settings.exact
    for attribute in data["attributes"]:
        yield from _group_caveats(m, attribute)
    if "segments" in data:
        yield from _segment_caveats(m, data["segments"])
    yield from _provider_caveats(m)
    if lists.masked is not None:
        yield masks_note(lists.masked, lists.lower_is_better).capitalize() + "."
    if count := data["queries_without_list"]:
        yield f"No list for {count:,} of the queries: each counts as empty."
    if unserved := data["queries_without_relevant"]:
        yield f"Nothing is relevant in {unserved:,} of the queries, which accuracy leaves out."
    if lists.has_top and lists.propensities is None and m.gains is not None:
        yield from _reach_caveats(m)
    yield from click_caveats(lists)
    if lists.propensities is not None:
        yield (
            "NDCG and recall are left out: they divide by each list’s own relevant rows, which "
            "weighted clicks estimate only on average. DCG and precision are corrected."
        )
    elif lists.labels_are_rates:
        yield "A label is the share of its row’s showings in which it was relevant."

    units = data["resampled"]
    if lists.has_top and units in ("rows", "people"):
        yield (
            f"There are too few lists to resample, so {units} were: the intervals speak of these "
            "lists only."
        )
    elif lists.searches is not None and units == "lists":
        yield "There are too few searches to resample, so the intervals speak of these only."
    if m.groups and lists.has_top:
        yield from _truncation_caveats(m)
    if lists.has_top and m.shared(scores_are_decisions):
        yield f"{capitalised(str(reasons.SCORES_ARE_DECISIONS))}."
    has_p_values = not lists.has_top and m.audit_data.baseline is None
    if has_intervals and has_p_values and not m.units.are_independent:
        yield f"The intervals allow for what {units} share, and the p-values do not."
    if has_intervals and lists.persons is not None and m.user_groups:
        yield "As people recur among those ranked, user groups’ intervals speak of them only."
    if lists.has_top:
        if m.shared(rank_gaps) is not None:
            yield f"{capitalised(str(why_gaps(lists)))}."
        yield from _label_caveats(m)
    if lists.labels is not None:
        for groups in m.groups:
            if len(groups.names) > MOST_GROUPS:
                yield f"No pairwise errors: {groups.attribute} has more than {MOST_GROUPS} groups."


def _group_caveats(m: Measurement, attribute: AttributeCounts) -> Iterator[str]:
    """On one attribute's unknown, its reference, and its small or absent groups."""
    name, is_ranked = attribute["name"], attribute["side"] == "ranked"
    if attribute["unknown"]:
        unit = "users"
        if is_ranked:
            unit = "rows" if m.lists.persons is None and m.lists.has_top else "people"
            unit = "applications" if m.lists.n_reapplications else unit
        yield f"The {name} of {attribute['unknown']:,} of the {unit} is unknown."
    if aside := listing(attribute["set_aside"]):
        share = f"{100 * (m.params.min_group_share or 0):g}%"
        yield f"Set aside, as under {share} of those whose {name} is known: {aside}."
    judged = [group for group in attribute["groups"] if group["name"] not in attribute["set_aside"]]
    if reference := named_reference(m, name):
        yield f"Ratios by {name} are against {reference!r}, as asked, and not against the highest."
    elif m.params.min_group_share is None and not m.settings.exact:
        few = [group["name"] for group in judged if 0 < group["n"] < FEWEST_FOR_A_RATE]
        if few and sum(group["n"] >= FEWEST_FOR_A_RATE for group in judged) >= 2:
            yield (
                f"Compared, but with under {FEWEST_FOR_A_RATE} members never the reference of a "
                f"ratio by {name}: {listing(few, 4)}."
            )
    if absent := [group["name"] for group in judged if not group["share"]]:
        yield f"No check by {name} can pass, as {reasons.got_nothing(absent, is_ranked)}."
    if small := [group["name"] for group in judged if group["small"] and group["share"]]:
        yield f"Small groups (*) by {name}, under {FLAGGED_SHARE:.0%} each: {listing(small, 4)}."


def _provider_caveats(m: Measurement) -> Iterator[str]:
    providers, catalogue = m.lists.providers, m.lists.catalogue
    if providers is None or catalogue is None:
        return
    if not catalogue.is_listed:
        yield (
            "The candidates are taken for the whole catalogue, so a provider with none is not "
            f"counted: give every item and its provider with {option('items')}."
        )
    if catalogue.n_sold_out_providers:
        yield f"{sold_out_sentence(catalogue.n_sold_out_providers)}."
    if unowned := np.count_nonzero(m.selected[providers == UNKNOWN]):
        yield (
            f"The {catalogue.attribute} of {unowned:,} rows in the top k is unknown, so they count "
            "toward no provider’s slots or cap."
        )


def _segment_caveats(m: Measurement, described: SegmentCounts) -> Iterator[str]:
    lists, segments, name = m.lists, m.lists.segments, described["name"]
    assert segments is not None
    if described["unknown"]:
        unit = "rows" if lists.counts is None else "people"
        yield (
            f"The {name} of {described['unknown']:,} of the {unit} is unknown: they count overall, "
            f"and as one more {name} in the adjusted ratio."
        )
    if lists.has_top and shares_lists(lists):
        yield f"The {name} varies within lists. Each row keeps its place in its whole list."
    if m.params.min_group_share:  # A group with no rows in a segment is set aside there.
        return
    for groups in [*m.groups, *(by_list.take(lists.queries) for by_list in m.user_groups)]:
        # Row 0 and column 0 of the table of counts collect the unknown, whose code is −1.
        width = len(groups.names) + 1
        cells = (segments.codes + 1) * width + groups.codes + 1
        counts = np.bincount(cells, lists.counts, width * (len(segments.names) + 1))
        lacks = (counts.reshape(-1, width)[1:, 1:] == 0) & (groups.sizes > 0)
        if lacks.any():
            where = [segments.names[code] for code in np.flatnonzero(lacks.any(axis=1))]
            who = [groups.names[code] for code in np.flatnonzero(lacks.any(axis=0))]
            yield (
                f"No check by {groups.attribute} can pass within {name} {listing(where, 4)}, "
                f"where a group has no rows to compare: {listing(who, 4)}."
            )


def _reach_caveats(m: Measurement) -> Iterator[str]:
    if tops := np.count_nonzero((m.reach >= Reach.TOP) & (m.placement.lengths > 0)):
        yield (
            f"In {plural(int(tops), 'list')} only the top has labels: one with no hit scores 0, "
            f"and what it missed is unknown. {option('test')} would tell."
        )


def _label_caveats(m: Measurement) -> Iterator[str]:
    has_test = m.audit_data.missed is not None
    labels = m.with_missed(lambda rows: rows.test_labels) if has_test else m.lists.labels
    if labels is not None and (negative := np.count_nonzero(labels < 0)):
        if are_measurements(labels[~np.isnan(labels)]):
            yield "Some labels are negative: for gains, all were raised until the lowest was 0."
        else:
            yield f"{negative:,} of the labels are negative, and count as not relevant."


def _truncation_caveats(m: Measurement) -> Iterator[str]:
    truncation, advice = m.truncation, f"give all candidates with {option('pool')}"
    if not truncation.has_rates:
        cause = truncation.caveat or "nearly all lists every candidate is in the top k"
        yield (
            f"In {cause}. If these are the tops of longer lists, every figure describes the "
            f"chosen rows alone, so no ratio of rates can pass: {advice}, or a smaller k."
        )
    elif caveat := truncation.caveat:
        yield f"In {caveat}, which draws impact ratios towards 1: {advice}, or a smaller k."


def target_notes(m: Measurement, target: Target, has_pool: bool) -> Iterator[str]:
    """On the parts of a target that these tables do not allow to be measured."""
    if unjudged := target.policy.unjudged_limit():
        yield f"{unjudged}."
    equity, categories = target.find(Equity), m.lists.categories
    if equity and categories and (absent := equity.absent_among(categories.names)):
        yield (
            f"No row is in category {listing(absent)}, so its equity cannot pass. The rows are "
            f"in {listing(categories.names)}."
        )
    checks_fill = m.settings.exact and not target.every_metric and target.find(Capacity)
    if checks_fill and not has_pool and (short := np.count_nonzero(m.placement.places(m.k) < m.k)):
        yield (
            f"{short:,} of the lists have fewer than {m.k:,} rows. To check that no capacity left "
            f"them short, give the candidates with {option('pool')}."
        )


def short_list_notes(m: Measurement, short_lists: int) -> Iterator[str]:
    """On the lists that have fewer rows than their candidates allow, if there are any."""
    if short_lists:
        verb = "has" if short_lists == 1 else "have"
        yield (
            f"{short_lists:,} of {plural(m.audit_data.n_given_lists, 'list')} {verb} fewer rows in "
            f"the top {m.k:,} than the candidates allow."
        )


def set_aside_in_segments(m: Measurement, checks: Iterable[Check]) -> Iterator[str]:
    """Name the groups that take part overall and not in some segment, the largest first."""
    aside = [
        check
        for check in checks
        if check.segment is not None
        and check.remark == reasons.SET_ASIDE
        and check.versus is None
        and (check.attribute, check.group) not in m.shared(set_aside)
    ]
    aside.sort(key=lambda check: -check.n)
    cells = dict.fromkeys(f"{check.group} in {check.segment}" for check in aside)
    if cells and m.lists.segments is not None:
        yield f"Set aside by their share of a {m.lists.segments.attribute}: {listing(cells)}."


def hints(m: Measurement) -> Iterator[str]:
    """What another column or table would add."""
    lists = m.lists
    if m.groups and lists.segments is None:
        yield f"A segment, such as the job ({option('by')}), would compare like with like."
    if not lists.has_top:
        if lists.labels is None and lists.decisions is not None:
            yield f"Who is qualified ({option('label')}) would add the rates among them."
        return
    if lists.n_queries == 1:
        yield f"All rows are one list. If a column tells lists apart, give {option('query')}."
        if lists.scores is not None:
            yield f"If a score selects people, and no top k does, give {option('cutoff')}."
    if m.groups and not m.truncation.has_rates:
        yield f"All the candidates ({option('pool')}), or a smaller k, would add impact ratios."
    if not m.groups:
        yield f"A group of what is ranked ({option('group')}) would add impact ratios and exposure."
    elif not m.is_complete:
        yield "A score or rank for every candidate would add whole-list and pairwise figures."
    elif lists.scores is None:
        yield "A score column would add scoring rates."
    if lists.positions is not None and m.gains is not None and lists.propensities is None:
        yield f"If the labels are clicks, {option('propensity')} would correct them for position."
    if m.gains is None:
        yield f"A label column would add pairwise errors, and it or {option('test')} accuracy."
    if not m.user_groups:
        yield f"A group of users ({option('user_group')}) would compare what they are given."
    elif lists.categories is None:
        yield f"A category of items ({option('category')}) would add E@k: who is shown what."
    elif m.audit_data.history is None:
        yield f"Past interactions ({option('history')}) would show users' own tastes beside E@k."
