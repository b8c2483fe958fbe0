"""What re-ranking reached, what it cost, and how well its offsets carry to other lists."""

from collections.abc import Sequence

from evenrank.auditing.result import Audit
from evenrank.models.reranker.ratios import RatioCheck
from evenrank.models.reranker.reranking import Reranking
from evenrank.report.audit import add_appendix, add_audit, add_change
from evenrank.report.document import Block, Document, Heading, Table, Text, Verdict, cell_text


def add_reranking(document: Document, fix: Reranking, result: Audit | None) -> None:
    """A fix and its audit. `result` has the original lists as its baseline."""
    document.add(*reranking_blocks(fix))
    if result is not None:
        document.add(Heading("Audit, before and after"))
        add_change(document, result)
    document.add(*_offset_blocks(fix), only="report")
    if result is not None:
        document.add(Heading("Audit of the new lists"), only="report")
        add_audit(document, result, terminal=False)
        add_appendix(document, result)


def reranking_blocks(fix: Reranking) -> list[Block]:
    """The verdict on the target, each ratio before and after, the cost and the held-out check."""
    target = fix.offsets.target
    if not fix.fitted:
        shown = all(outcome.behind is not None for outcome in fix.outcomes)
        reached = "have" if fix.satisfied and shown else "do not have"
        verdict = Verdict(
            None,
            f"Applied saved offsets. These lists {reached} {target}, the target of the fit. "
            "Only fitting to the lists themselves makes a target exact.",
        )
    elif not fix.satisfied:
        verdict = Verdict("fail", f"These lists miss the target: {target}.", headline=True)
    else:
        verdict = Verdict("pass", f"These lists meet the target: {target}.", headline=True)
    blocks: list[Block] = [verdict, Text(_cost(fix)), _outcome_table(fix)]
    if fix.held_out:
        blocks.append(Text(_held_out_summary(fix.held_out)))
    elif fix.fitted:
        blocks.append(Text("With a single list, none could be held out to test the offsets."))
    return blocks


def _offset_blocks(fix: Reranking) -> list[Block]:
    """The offsets themselves, so that a reader can see what is done to whom."""
    rows = [
        [record["group"] or f"{record['category']}, for {record['user_group']}", record["offset"]]
        for record in fix.offsets.to_records()
    ]
    caption = "Added to a candidate's score, by group, when a list is chosen."
    return [Heading("Offsets"), Table(["Candidates", "Offset"], rows, caption)]


def _cost(fix: Reranking) -> str:
    if not fix.lists_changed:
        return "No list was changed."
    before, after = fix.score_before, fix.score_after
    changed = f"{fix.lists_changed:,} of {fix.lists:,} lists changed."
    mean = "position-weighted mean" if fix.offsets.target.by_position else "mean"
    if fix.from_ranks:
        before, after = -before, -after
    # A percentage of a score that can be negative would mean nothing.
    share = f" ({after / before - 1:+.2%})" if min(before, after) > 0 and not fix.from_ranks else ""
    return (
        f"{changed} The {mean} {'original rank' if fix.from_ranks else 'score'} of the chosen rows "
        f"went from {before:,.5g} to {after:,.5g}{share}."
    )


def _outcome_table(fix: Reranking) -> Table:
    columns = ["Lowest over highest rate", "Required", "Before", "After", "Behind", "Met"]
    rows: list[list[object]] = [
        [
            outcome.category or outcome.name.capitalize(),
            outcome.required,
            outcome.before,
            outcome.reached,
            outcome.behind,
            False if outcome.missed else None if outcome.behind is None else True,
        ]
        for outcome in fix.outcomes
    ]
    if fix.held_out:
        columns.append("Held out")
        for row, outcome in zip(rows, fix.held_out, strict=True):
            row.append(outcome.reached)
    return Table(columns, rows)


def _held_out_summary(held_out: Sequence[RatioCheck]) -> str:
    method = "Offsets fitted to half of the lists and applied to the other half"
    defined = [outcome for outcome in held_out if outcome.behind is not None]
    if not defined:
        return f"{method} left too few groups there to compare."
    worst = min(defined, key=lambda outcome: outcome.reached - outcome.required)
    figure = f"{cell_text(worst.reached)} ({cell_text(worst.before)} without them)"
    if len(defined) == 1:
        found = f"gave {figure}"
    else:
        met = sum(not outcome.missed for outcome in defined)
        found = f"met {met} of {len(defined)} bounds; the worst was the {worst.name}, at {figure}"
    return f"{method} {found}. Expect such figures, not the exact target, on new lists."
