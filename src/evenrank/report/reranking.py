"""What re-ranking reached, what it cost, and how well its offsets carry to other lists."""

import math
from collections.abc import Sequence
from typing import Any

from evenrank.auditing.result import Audit
from evenrank.errors import capitalised
from evenrank.fairness.certificate import required_text
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, overall_verdict, severity
from evenrank.models.reranker.checks import TallyCheck
from evenrank.models.reranker.result import Change, Reranking
from evenrank.models.reranker.unserved import describe_unserved, whom
from evenrank.models.set_aside import describe_set_aside
from evenrank.report.audit import add_appendix, add_beside
from evenrank.report.certificate import certificate_blocks, certificate_verdict
from evenrank.report.document import (
    Block,
    Document,
    Heading,
    Table,
    Text,
    Verdict,
    cell_text,
    worst_rows,
)

_MOST_ROWS, _MOST_NAMES, _MOST_OFFSETS = 40, 8, 60
_CERTIFIED_OFFSETS = (
    "The written lists were chosen to meet the target exactly. The offsets are for new lists: they "
    "were fitted to half of the lists with room to spare, and tested on the other half."
)


def add_reranking(
    document: Document, reranking: Reranking, result: Audit | None, *, headline: bool = True
) -> None:
    """A re-ranking and its audit. `result` has the original lists as its baseline."""
    document.add(*_opening(reranking) * headline, *reranking_blocks(reranking))
    if reranking.certificate:
        document.add(*certificate_blocks(reranking.certificate))
    document.add(*_offset_blocks(reranking), only="report")
    if result is not None:
        add_beside(document, result, "Audit, before and after")
        add_appendix(document, result)


def _opening(reranking: Reranking) -> list[Block]:
    """Where the lists meet the target, the verdict rests on any certificate."""
    of_lists = reranking_headline(reranking)
    if reranking.certificate is None:
        return [of_lists]
    of_offsets = certificate_verdict(reranking.certificate, "The offsets are")
    if of_lists.verdict != PASS:
        return [of_lists, Text(of_offsets.text)]
    aside = describe_set_aside(reranking.set_aside, reranking.offsets.target)
    return [
        Verdict(of_offsets.verdict, " ".join([of_offsets.text, *aside]), headline=True),
        Text(of_lists.text.removesuffix(" ".join(["", *aside]))),
    ]


def reranking_blocks(reranking: Reranking) -> list[Block]:
    """Each figure before and after, who was not served, who gained and lost, and new lists' lot."""
    blocks: list[Block] = [Text(_cost(reranking)), *_outcome_table(reranking)]
    if reranking.certificate:
        blocks.append(Text(_CERTIFIED_OFFSETS))
    elif reranking.held_out:
        blocks.append(Text(_held_out_summary(reranking)))
    elif reranking.fitted:
        blocks.append(Text("With a single list, none could be held out to test the offsets."))
    return blocks + _unserved_blocks(reranking) + _share_table(reranking) + _score_table(reranking)


def outcome_of(
    checks: Sequence[TallyCheck], count: int, target: str, how: str = ""
) -> tuple[str, str]:
    """The verdict on `count` lists, and a sentence. `how` follows their number in it."""
    lists, s = (f"This one list{how}", "s") if count == 1 else (f"These {count:,} lists{how}", "")
    verdict = overall_verdict(own.verdict for own in checks)
    return verdict, {
        PASS: f"{lists} meet{s} the target: {target}.",
        FAIL: f"{lists} miss{'es' * len(s)} the target: {target}.",
        INCONCLUSIVE: f"{lists} cannot be shown to have {target}: the {min(checks, key=severity)}.",
    }[verdict]


def reranking_headline(reranking: Reranking) -> Verdict:
    verdict, text = outcome_of(reranking.outcomes, reranking.lists, _goal(reranking))
    text = " ".join([text, *_scope(reranking)])
    if reranking.fitted:
        return Verdict(verdict, text, headline=True)
    exact = "Only fitting to the lists themselves makes a target exact."
    return Verdict(None, f"Applied saved offsets. {text} {exact}")


def _goal(reranking: Reranking) -> str:
    segments = {own.segment for own in reranking.outcomes} - {None}
    within = f", overall and in each segment ({len(segments):,})" if segments else ""
    return f"{reranking.offsets.target}{within}"


def _scope(reranking: Reranking) -> list[str]:
    """The denominators, and any lists that came out short."""
    target, catalogue = reranking.offsets.target, reranking.offsets.catalogue
    over = [f"its rows among the {reranking.candidates:,} candidates"] * (
        target.group_ratio is not None
    )
    over += ["its users"] * (target.equity is not None)
    scope = [f"A group’s rate is over {', or over '.join(over)}."] * bool(over)
    if target.shares or target.provider_floor is not None:
        scope.append(f"Shares are of all slots ({len(reranking.rows):,}).")
    if target.provider_floor is not None and reranking.fitted:
        known = "in the catalogue" if catalogue.is_listed else "among the candidates"
        scope.append(f"The providers are the {len(catalogue.provider_ids):,} {known}.")
    if count := reranking.lists_shortened:
        scope.append(f"{count:,} {'lists are' if count > 1 else 'list is'} shorter than before.")
    return scope + describe_set_aside(reranking.set_aside, target)


def _offset_blocks(reranking: Reranking) -> list[Block]:
    """The offsets themselves, so that a reader can see what is done to whom."""
    records, rest = worst_rows(
        reranking.offsets.to_records(),
        _MOST_OFFSETS,
        lambda record: -abs(record["offset"]),
        "largest",
    )
    rows = [[_offset_name(record), record["offset"]] for record in records]
    caption = "Added to a candidate's score when a list is chosen."
    return [Heading("Offsets"), Table(["Candidates", "Offset"], rows, caption), *rest] * bool(rows)


def _offset_name(record: dict[str, Any]) -> str:
    name = record["group"] or f"{record['category']}, for {record['user_group']}"
    name = next((f"{key} {record[key]}" for key in ("provider", "item") if key in record), name)
    name += f", within {record['segment']}" if "segment" in record else ""
    return name + ", weighted by position" * ("by_position" in record)


def _cost(reranking: Reranking) -> str:
    if not reranking.lists_changed:
        return "No list was changed."
    before, after = reranking.score_before, reranking.score_after
    changed = f"{reranking.lists_changed:,} of {reranking.lists:,} lists changed."
    if not len(reranking.rows):
        return f"{changed} No row was chosen."
    mean = "position-weighted mean" if reranking.offsets.target.by_position else "mean"
    merit = "original rank" if reranking.from_ranks else "score"
    if reranking.from_ranks:
        before, after = -before, -after
    # A percentage of a score that can be negative would mean nothing.
    share = (
        f" ({after / before - 1:+.2%})"
        if min(before, after) > 0 and not reranking.from_ranks
        else ""
    )
    return (
        f"{changed} The {mean} {merit} of the chosen rows "
        f"went from {before:,.5g} to {after:,.5g}{share}."
    )


def _outcome_table(reranking: Reranking) -> list[Block]:
    are_ratios = not reranking.offsets.target.market_metrics
    figure, whose = ("Lowest over highest rate", "Behind") if are_ratios else ("Figure", "Worst")
    columns = [figure, "Required", "Before", "After", whose, "Met"]
    outcomes, rest = worst_rows(reranking.outcomes, _MOST_ROWS, severity)
    held_out = {own.name: own.value for own in reranking.held_out}
    rows = [
        [
            check_label(own, are_ratios),
            own.required if are_ratios else required_text(own),
            own.before,
            own.reached,
            None if own.bound.is_share else own.behind,
            not own.missed,
            *[held_out.get(own.name)] * bool(held_out),
        ]
        for own in outcomes
    ]
    return [Table(columns + ["Held out"] * bool(held_out), rows), *rest]


def check_label(check: TallyCheck, are_ratios: bool = True) -> str:
    if check.category is None or not are_ratios:
        return capitalised(check.name)
    return check.category + f", within {check.segment}" * (check.segment is not None)


def _held_out_summary(reranking: Reranking) -> str:
    held_out = reranking.held_out
    method = "Offsets fitted to half of the lists and applied to the other half"
    if reranking.offsets.target.capacity is not None:
        method += ", each with half of the capacities,"
    defined = [outcome for outcome in held_out if not math.isnan(outcome.value)]
    if not defined:
        return f"{method} gave no figure: {held_out[0].note}."
    worst = min(defined, key=severity)
    figure = f"{cell_text(worst.reached)} ({cell_text(worst.before)} without them)"
    if len(held_out) == 1:
        found = f"gave {figure}"
    else:
        met = sum(not outcome.missed for outcome in defined)
        found = f"met {met} of {len(held_out)} bounds; the worst was the {worst.name}, at {figure}"
    counts = [
        f" {own.outside:,} of {own.n:,} {whom(own.metric)}s were outside their bound."
        for own in defined
        if own.outside and own.segment is None
    ]
    advice = "Expect such figures, not the exact target, on new lists."
    return f"{method} {found}.{''.join(counts)} {advice}"


def _unserved_blocks(reranking: Reranking) -> list[Block]:
    if not reranking.unserved:
        return []
    unserved, rest = worst_rows(
        reranking.unserved, _MOST_NAMES, lambda own: -abs((own.needed or math.inf) - own.got)
    )
    rows = [
        [
            f"{whom(own.metric).capitalize()} {own.name}",
            ", ".join(filter(None, [own.metric.replace("_", " "), own.category, own.segment])),
            *(int(count) if count is not None and count % 1 == 0 else count for count in own[4:6]),
            own.cause,
        ]
        for own in unserved
    ]
    causes = Text(f"Out of reach: {'; '.join(describe_unserved(reranking.unserved))}.")
    return [causes, Table(["Not served", "In", "Got", "Bound", "Why"], rows), *rest]


def _share_table(reranking: Reranking) -> list[Block]:
    shares, rest = worst_rows(reranking.slot_shares, _MOST_NAMES, _gain)
    rows = [[own.group, *(None if x is None else f"{x:.1%}" for x in own[1:])] for own in shares]
    return [Table(["Share of the slots", "Before", "After"], rows), *rest] * bool(rows)


def _score_table(reranking: Reranking) -> list[Block]:
    scores, rest = worst_rows(reranking.user_group_scores, _MOST_NAMES, _gain)
    sign = -1 if reranking.from_ranks else 1
    rows = [
        [
            own.group,
            f"{sign * own.before:,.5g}",
            f"{sign * own.after:,.5g}",
            f"{-_gain(own) + 0:,.3g}",
        ]
        for own in scores
        if own.before is not None and own.after is not None
    ]
    title = f"Mean {'original rank' if reranking.from_ranks else 'score'} by user group"
    return [Table([title, "Before", "After", "Given up"], rows), *rest] * bool(rows)


def _gain(change: Change) -> float:
    return (change.after or 0) - (change.before or 0)
