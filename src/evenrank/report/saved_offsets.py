"""How the page of a saved re-ranker opens, if it has no certificate.

The fitted lists were chosen to meet the target exactly, but the file holds only the offsets. So the
page leads with what offsets reach on lists that they were not fitted to, and never with a pass.
"""

from evenrank.data.scores import good_end
from evenrank.errors import option
from evenrank.fairness.certificate import required_text
from evenrank.fairness.checks import FAIL, PASS, overall_verdict, severity
from evenrank.fairness.constraints import Job
from evenrank.models.reranker.fitted import FittedReranker
from evenrank.models.reranker.outcomes import describe_outcome, is_missed
from evenrank.report.document import Block, Table, Text, Verdict, worst_rows
from evenrank.report.reranking import check_label

_MOST_ROWS = 40


def saved_offsets_blocks(state: FittedReranker) -> list[Block]:
    """The headline, the outcome on the fitted lists, and a table of the held-out figures."""
    held_out, fitted = state.held_out, overall_verdict(check.verdict for check in state.outcomes)
    if not held_out:
        lead = "No list could be held out, so what the offsets reach on new lists is unknown."
    else:
        verdict = overall_verdict(check.verdict for check in held_out)
        verb = {PASS: "meet", FAIL: "miss"}.get(verdict, "are not shown to meet")
        worst = describe_outcome(min(held_out, key=severity))
        lead = f"On held-out lists, the offsets {verb} the target: the {worst}."
    outcome = {PASS: "met", FAIL: "missed"}.get(fitted, "not shown to be met")
    remark = f"The target was {outcome} on the fitted lists."
    if fitted == PASS and all(
        each.refusal(Job.CERTIFICATE) is None for each in state.offsets.target.tallied
    ):
        remark += f" For offsets that hold it on new lists, fit with {option('confidence')}."
    if not state.by_rank:
        lead += f" {good_end(state.roles.lower_is_better)}"
    blocks: list[Block] = [Verdict(None if fitted == PASS else fitted, lead, True), Text(remark)]
    if not held_out:
        return blocks
    checks, rest = worst_rows(held_out, _MOST_ROWS, severity)
    rows = [
        [
            check_label(check, False),
            required_text(check),
            check.before,
            check.value,
            not is_missed(check),
        ]
        for check in checks
    ]
    header = ["Figure", "Required", "Without offsets", "With offsets", "Met"]
    caption = "On half of the lists, under offsets fitted to the other half"
    return [*blocks, Table(header, rows, caption), *rest]
