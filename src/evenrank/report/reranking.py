"""What re-ranking reached, what it cost, and how well its offsets carry to other lists."""

import math
from collections.abc import Sequence

from evenrank.auditing.result import Audit
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, concern, overall_verdict
from evenrank.models.reranker.checks import TallyCheck
from evenrank.models.reranker.result import Reranking
from evenrank.report.audit import add_appendix, add_beside
from evenrank.report.document import Block, Document, Heading, Table, Text, Verdict, cell_text


def add_reranking(
    document: Document, reranking: Reranking, result: Audit | None, *, headline: bool = True
) -> None:
    """A re-ranking and its audit. `result` has the original lists as its baseline."""
    document.add(*[reranking_headline(reranking)] * headline, *reranking_blocks(reranking))
    document.add(*_offset_blocks(reranking), only="report")
    if result is not None:
        add_beside(document, result, "Audit, before and after")
        add_appendix(document, result)


def reranking_blocks(reranking: Reranking) -> list[Block]:
    """Each ratio before and after, the cost and the held-out check."""
    blocks: list[Block] = [Text(_cost(reranking)), _outcome_table(reranking)]
    if reranking.held_out:
        blocks.append(Text(_held_out_summary(reranking.held_out)))
    elif reranking.fitted:
        blocks.append(Text("With a single list, none could be held out to test the offsets."))
    return blocks


def reranking_headline(reranking: Reranking) -> Verdict:
    target, verdict = (
        reranking.offsets.target,
        overall_verdict(own.verdict for own in reranking.outcomes),
    )
    over = [f"its rows among the {reranking.candidates:,} candidates"] * (
        target.group_ratio is not None
    )
    over += ["its users"] * (target.equity is not None)
    scope = f"A group’s rate is over {', or over '.join(over)}."
    lists, s = (
        ("This one list", "s") if reranking.lists == 1 else (f"These {reranking.lists:,} lists", "")
    )
    worst = min(reranking.outcomes, key=lambda own: concern(own.finding))
    text = {
        PASS: f"{lists} meet{s} the target: {target}.",
        FAIL: f"{lists} miss{'es' * len(s)} the target: {target}.",
        INCONCLUSIVE: f"{lists} cannot be shown to have {target}: the {worst}.",
    }[verdict]
    if reranking.fitted:
        return Verdict(verdict, f"{text} {scope}", headline=True)
    exact = "Only fitting to the lists themselves makes a target exact."
    return Verdict(None, f"Applied saved offsets. {text} {scope} {exact}")


def _offset_blocks(reranking: Reranking) -> list[Block]:
    """The offsets themselves, so that a reader can see what is done to whom."""
    rows = [
        [record["group"] or f"{record['category']}, for {record['user_group']}", record["offset"]]
        for record in reranking.offsets.to_records()
    ]
    caption = "Added to a candidate's score, by group, when a list is chosen."
    return [Heading("Offsets"), Table(["Candidates", "Offset"], rows, caption)]


def _cost(reranking: Reranking) -> str:
    if not reranking.lists_changed:
        return "No list was changed."
    before, after = reranking.score_before, reranking.score_after
    changed = f"{reranking.lists_changed:,} of {reranking.lists:,} lists changed."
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


def _outcome_table(reranking: Reranking) -> Table:
    columns = ["Lowest over highest rate", "Required", "Before", "After", "Behind", "Met"]
    rows: list[list[object]] = [
        [
            outcome.category or outcome.name.capitalize(),
            outcome.required,
            outcome.before,
            outcome.reached,
            outcome.behind,
            not outcome.missed,
        ]
        for outcome in reranking.outcomes
    ]
    if reranking.held_out:
        columns.append("Held out")
        for row, outcome in zip(rows, reranking.held_out, strict=True):
            row.append(outcome.reached)
    return Table(columns, rows)


def _held_out_summary(held_out: Sequence[TallyCheck]) -> str:
    method = "Offsets fitted to half of the lists and applied to the other half"
    defined = [outcome for outcome in held_out if not math.isnan(outcome.value)]
    if not defined:
        return f"{method} gave no figure: {held_out[0].note}."
    worst = min(defined, key=lambda outcome: outcome.reached - outcome.required)
    figure = f"{cell_text(worst.reached)} ({cell_text(worst.before)} without them)"
    if len(held_out) == 1:
        found = f"gave {figure}"
    else:
        met = sum(not outcome.missed for outcome in defined)
        found = f"met {met} of {len(held_out)} bounds; the worst was the {worst.name}, at {figure}"
    return f"{method} {found}. Expect such figures, not the exact target, on new lists."
