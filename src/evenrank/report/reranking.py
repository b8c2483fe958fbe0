"""The page of a re-ranking: what it reached, what it cost, and how its offsets do on new lists."""

import math
from collections.abc import Sequence

from evenrank.auditing.result import Audit
from evenrank.data.catalogue import sold_out_sentence
from evenrank.data.scores import good_end
from evenrank.errors import capitalised, plural
from evenrank.fairness.certificate import required_text
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, Check, overall_verdict, severity
from evenrank.models.reranker.cost.figures import Cost
from evenrank.models.reranker.offsets import OffsetRecord
from evenrank.models.reranker.outcomes import describe_outcome, is_missed, outcome_name
from evenrank.models.reranker.result import Change, Reranking
from evenrank.models.reranker.unserved import Unserved, describe_unserved, whom
from evenrank.models.set_aside import describe_set_aside
from evenrank.report.audit import add_appendix, add_beside
from evenrank.report.certificate import certificate_blocks, certificate_verdict
from evenrank.report.cost import cost_text, parts_blocks, payer_blocks
from evenrank.report.document import (
    Block,
    Document,
    Heading,
    Table,
    Text,
    Verdict,
    cell_text,
    whole_if_possible,
    worst_rows,
)

_MOST_ROWS, _MOST_NAMES, _MOST_OFFSETS = 40, 8, 60
_CERTIFIED_OFFSETS = (
    "The written lists were chosen to meet the target exactly. The offsets are for new lists: they "
    "were fitted to half of the lists with room to spare, and tested on the other half."
)
_RAISED_RATIO = (
    "Rows of unknown group get no offset and keep their gap. So the known are held to a higher "
    "ratio than the target's, to make up for them."
)


def add_reranking(
    document: Document, reranking: Reranking, audit: Audit | None, *, headline: bool = True
) -> None:
    """Add a re-ranking to a page, and any `audit` of it that has the original lists as baseline."""
    if headline:
        document.add(*_opening(reranking))
    document.add(*reranking_blocks(reranking))
    if reranking.certificate:
        document.add(*certificate_blocks(reranking.certificate))
    document.add(*_offset_blocks(reranking), only="report")
    if audit is not None:
        add_beside(document, audit, "Audit, before and after")
        add_appendix(document, audit)


def _opening(reranking: Reranking) -> list[Block]:
    """The headline. Where the lists meet the target, it is about any certificate."""
    of_lists = reranking_headline(reranking)
    if reranking.certificate is None:
        return [of_lists]
    of_offsets = certificate_verdict(reranking.certificate, "The offsets are")
    if of_lists.verdict != PASS:
        return [of_lists, Text(of_offsets.text)]
    return [
        Verdict(of_offsets.verdict, " ".join([of_offsets.text, *_set_aside(reranking)]), True),
        Text(" ".join([_outcome(reranking)[1], *_scope(reranking)])),
    ]


def reranking_headline(reranking: Reranking) -> Verdict:
    """Whether the lists meet the target. Saved offsets can fail beyond chance, and never pass."""
    verdict, sentence = _outcome(reranking)
    text = " ".join([sentence, *_scope(reranking), *_set_aside(reranking)])
    if reranking.fitted:
        return Verdict(verdict, text, headline=True)
    if reranking.missed:
        worst = describe_outcome(min(reranking.missed, key=severity))
        text = f"The saved offsets miss the target on these lists: the {worst}."
        return Verdict(FAIL, " ".join([text, *_scope(reranking), *_set_aside(reranking)]), True)
    caveat = "Only fitting to the lists themselves makes a target exact."
    if verdict == FAIL:
        caveat = f"Chance could explain that. {caveat}"
    return Verdict(None, f"Applied saved offsets. {text} {caveat}")


def reranking_blocks(reranking: Reranking) -> list[Block]:
    """The cost, each figure before and after, the held-out check, and who gained and lost."""
    cost = reranking.cost
    blocks = [_cost_text(reranking, cost), *outcome_blocks(reranking)]
    return blocks + parts_blocks(cost) + payer_blocks(cost)


def outcome_blocks(reranking: Reranking) -> list[Block]:
    """As `reranking_blocks`, without the cost."""
    blocks = _outcome_table(reranking)
    if reranking.aims:
        blocks.append(Text(_RAISED_RATIO))
    if reranking.certificate:
        blocks.append(Text(_CERTIFIED_OFFSETS))
    elif reranking.held_out:
        blocks.append(Text(_held_out_summary(reranking)))
    elif reranking.fitted:
        blocks.append(Text("With a single list, none could be held out to test the offsets."))
    return blocks + _unserved_blocks(reranking) + _share_table(reranking)


def outcome_of(checks: Sequence[Check], count: int, target: str, how: str = "") -> tuple[str, str]:
    """The verdict on `count` lists, and a sentence in which `how` follows their number."""
    lists, meet, miss = f"These {count:,} lists{how}", "meet", "miss"
    if count == 1:
        lists, meet, miss = f"This one list{how}", "meets", "misses"
    verdict = overall_verdict(check.verdict for check in checks)
    worst = describe_outcome(min(checks, key=severity))
    return verdict, {
        PASS: f"{lists} {meet} the target: {target}.",
        FAIL: f"{lists} {miss} the target: {target}.",
        INCONCLUSIVE: f"{lists} cannot be shown to have {target}: the {worst}.",
    }[verdict]


def _outcome(reranking: Reranking) -> tuple[str, str]:
    target = str(reranking.offsets.target)
    if segments := {check.segment for check in reranking.outcomes} - {None}:
        target += f", overall and in each segment ({len(segments):,})"
    return outcome_of(reranking.outcomes, reranking.lists, target)


def _scope(reranking: Reranking) -> list[str]:
    """Sentences that give the figures' denominators, and any lists that came out short."""
    target, catalogue = reranking.offsets.target, reranking.offsets.catalogue
    sentences, denominators = [], []
    if target.has_group_ratio and reranking.has_eligible:
        denominators.append("its items that each user could be shown")
    elif target.has_group_ratio:
        denominators.append(f"its rows among the {reranking.candidates:,} candidates")
    if target.needs("user_group"):
        denominators.append("its users")
    if denominators:
        sentences.append(f"A group’s rate is over {', or over '.join(denominators)}.")
    is_by_provider = "provider" in reranking.offsets.tables
    if target.shares or is_by_provider:
        sentences.append(f"Shares are of all slots ({len(reranking.rows):,}).")
    if is_by_provider and reranking.fitted:
        known = "in the catalogue" if catalogue.is_listed else "among the candidates"
        sentences.append(f"The providers are the {len(catalogue.provider_ids):,} {known}.")
    if reranking.providers_sold_out:
        sentences.append(f"{sold_out_sentence(reranking.providers_sold_out)}.")
    if count := reranking.lists_shortened:
        sentences.append(f"{plural(count, 'list is', 'lists are')} shorter than before.")
    if reranking.lower_is_better is not None:
        sentences.append(good_end(reranking.lower_is_better))
    return sentences


def _set_aside(reranking: Reranking) -> list[str]:
    return describe_set_aside(reranking.set_aside, reranking.offsets.target)


def _offset_blocks(reranking: Reranking) -> list[Block]:
    """The offsets themselves, so that a reader can see what is done to whom."""
    records, rest = worst_rows(
        reranking.offsets.to_records(),
        _MOST_OFFSETS,
        lambda record: -abs(record["offset"]),
        "largest",
    )
    if not records:
        return []
    rows = [[_offset_name(record), record["offset"]] for record in records]
    applied = "Taken from" if reranking.lower_is_better else "Added to"
    caption = f"{applied} a candidate's score when a list is chosen."
    if reranking.is_relative:
        caption += " Each score is first divided by the total of its own list's top k."
    return [Heading("Offsets"), Table(["Candidates", "Offset"], rows, caption), *rest]


def _offset_name(record: OffsetRecord) -> str:
    """Whose rows get an offset."""
    if "provider" in record:
        name = f"provider {record['provider']}"
    elif "item" in record:
        name = f"item {record['item']}"
    elif record["category"] is not None:
        name = f"{record['category']}, for {record['user_group']}"
    else:
        name = record["group"] or "no group"
    if "segment" in record:
        name += f", within {record['segment']}"
    if "by_position" in record:
        name += ", weighted by position"
    return name


def _cost_text(reranking: Reranking, cost: Cost) -> Text:
    if not reranking.lists_changed:
        return Text("No list was changed.")
    changed = f"{reranking.lists_changed:,} of {reranking.lists:,} lists changed."
    return cost_text(cost, reranking.offsets.target.k, changed)


def _outcome_table(reranking: Reranking) -> list[Block]:
    """A row for each check, or for the worst if there are many."""
    are_ratios = not reranking.offsets.target.market_metrics
    figure, whose = ("Lowest over highest rate", "Behind") if are_ratios else ("Figure", "Worst")
    columns = [figure, "Required", "Before", "After", whose, "Met"]
    checks, rest = worst_rows(reranking.outcomes, _MOST_ROWS, severity)
    rows = [
        [
            check_label(check, are_ratios),
            check.required if are_ratios else required_text(check),
            check.before,
            check.value,
            None if check.bound and check.bound.is_share else check.group,
            not is_missed(check),
        ]
        for check in checks
    ]
    if held_out := {outcome_name(check): check.value for check in reranking.held_out}:
        columns.append("Held out")
        for row, check in zip(rows, checks, strict=True):
            row.append(held_out.get(outcome_name(check)))
    return [Table(columns, rows), *rest]


def check_label(check: Check, are_ratios: bool = True) -> str:
    """A check's name in a table. Where all checks `are_ratios`, a category alone names its own."""
    if check.category is None or not are_ratios:
        return capitalised(outcome_name(check))
    return check.category if check.segment is None else f"{check.category}, within {check.segment}"


def _held_out_summary(reranking: Reranking) -> str:
    """What offsets reached on lists that they were not fitted to."""
    held_out = reranking.held_out
    method = "Offsets fitted to half of the lists and applied to the other half"
    if reranking.offsets.target.capacity is not None:
        method += ", each with half of the capacities,"
    defined = [check for check in held_out if not math.isnan(check.value)]
    if not defined:
        return f"{method} gave no figure: {held_out[0].note}."
    worst = min(defined, key=severity)
    figure = f"{cell_text(worst.value)} ({cell_text(worst.before)} without them)"
    found = f"gave {figure}"
    if len(held_out) > 1:
        met = sum(not is_missed(check) for check in defined)
        found = (
            f"met {met} of {len(held_out)} bounds; the worst was the {outcome_name(worst)}, "
            f"at {figure}"
        )
    outside = [
        f"{check.outside:,} of {check.n:,} {whom(check.metric)}s were outside their bound."
        for check in defined
        if check.outside and check.segment is None
    ]
    advice = "Expect such figures, not the exact target, on new lists."
    return " ".join([f"{method} {found}.", *outside, advice])


def _unserved_blocks(reranking: Reranking) -> list[Block]:
    """Who is left outside the target, the furthest first, and why."""
    if not reranking.unserved:
        return []
    named = [entry for entry in reranking.unserved if not entry.is_list]
    unserved, rest = worst_rows(named, _MOST_NAMES, _furthest_first)
    rows = [
        [
            f"{whom(entry.metric).capitalize()} {entry.name}",
            ", ".join(
                filter(None, [entry.metric.replace("_", " "), entry.category, entry.segment])
            ),
            whole_if_possible(entry.got),
            whole_if_possible(entry.needed),
            entry.cause,
        ]
        for entry in unserved
    ]
    causes = Text(f"Out of reach: {'; '.join(describe_unserved(reranking.unserved))}.")
    table = [Table(["Not served", "In", "Got", "Bound", "Why"], rows)] if rows else []
    return [causes, *table, *rest]


def _furthest_first(entry: Unserved) -> float:
    return -abs((entry.needed or math.inf) - entry.got)


def _share_table(reranking: Reranking) -> list[Block]:
    """Each group's share of the slots, those that lost most first."""
    changes, rest = worst_rows(reranking.slot_shares, _MOST_NAMES, _gain)
    rows = [[change.group, _percent(change.before), _percent(change.after)] for change in changes]
    return [Table(["Share of the slots", "Before", "After"], rows), *rest] if rows else []


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _gain(change: Change) -> float:
    return (change.after or 0) - (change.before or 0)
