"""What `evenrank show` prints for a model file: the kind of model, its checks, its certificate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from evenrank.auditing.outcome_words import outcome_record, with_good_outcome
from evenrank.data.outcomes import GoodOutcome
from evenrank.data.roles import Roles
from evenrank.data.scores import good_end
from evenrank.data.sql.record import EXPRESSIONS, Rewriting
from evenrank.fairness.certificate import Certificate
from evenrank.fairness.checks import FAIL, PASS, Check, all_pass, overall_verdict
from evenrank.models.base import FittedState, Model, fitted_state
from evenrank.models.live.state import LiveState
from evenrank.models.reranker import Reranker
from evenrank.models.reranker.fitted import FittedReranker
from evenrank.models.set_aside import describe_set_aside
from evenrank.models.slim.state import RecommenderState
from evenrank.report.certificate import certificate_blocks, certificate_verdict
from evenrank.report.cost import cost_blocks
from evenrank.report.document import Block, Code, Document, Table, Text, Verdict
from evenrank.report.saved_offsets import saved_offsets_blocks

if TYPE_CHECKING:
    from evenrank.models.ranker.fitted import FittedRanker

_MOST_ROWS = 40


def saved_model_summary(model: Model[FittedState]) -> dict[str, object]:
    """The command's JSON. `satisfied` is None for a model with no target."""
    checks, certificate = fitted_state(model).checks, _certificate(model)
    # A recommender of format 1 or 2 keeps the verdict that it was saved with.
    satisfied = getattr(model, "satisfied_", all_pass(checks))
    summary: dict[str, object] = {
        "kind": model.kind,
        "satisfied": satisfied if checks else None,
        "checks": [check.record() for check in checks],
        "certificate": None if certificate is None else certificate.to_dict(),
    }
    if ranker := _ranker(model):
        summary["verdict"] = ranker.verdict
        summary |= {"gap_bounds": ranker.gap_bounds, "impact_bound": ranker.impact_bound}
    if isinstance(model, Reranker):
        summary["held_out"] = model.held_out_
    if hasattr(model, "cost_"):
        summary["cost"] = model.cost_
    if _lower_is_better(model):
        summary["lower_is_better"] = True
    if outcome := _good_outcome(model):
        summary["outcomes"] = [outcome_record(outcome)]
    return summary | _rewriting(model).to_dict()


def saved_model_document(model: Model[FittedState], source: str) -> Document:
    """The command's text or page, for a model that was read from the file named `source`."""
    checks, certificate = fitted_state(model).checks, _certificate(model)
    document = Document(f"A saved {model.kind}", source)
    passed = PASS
    if ranker := _ranker(model):
        from evenrank.models.ranker.verdict import MET
        from evenrank.report.ranker_headline import fit_headline

        document.add(fit_headline(ranker))
        passed = MET
    elif isinstance(model, Reranker) and certificate is None:
        document.add(*saved_offsets_blocks(fitted_state(model)))
        passed = "met"
    else:
        headline = _headline(checks, certificate)
        if (lower_is_better := _lower_is_better(model)) is not None:
            headline = headline._replace(text=f"{headline.text} {good_end(lower_is_better)}")
        document.add(headline._replace(text=with_good_outcome(headline.text, _good_outcome(model))))
    document.add(*map(Text, _set_aside_sentences(model)))
    document.add(*map(Text, _rewriting(model).sentences()), Code(repr(model)))
    # A certificate's checks come last, and have a table to themselves.
    n_certified = len(certificate.checks) if certificate else 0
    if fitted_checks := checks[: len(checks) - n_certified]:
        document.add(*_check_blocks(fitted_checks, passed))
    document.add(*_cost_blocks(model))
    if certificate:
        return document.add(*certificate_blocks(certificate))
    return document.add(Text("It has no certificate for new data.", quiet=True))


def _rewriting(model: Model[FittedState]) -> Rewriting:
    """The `where` and `derive` that the model was fitted under."""
    target = getattr(model, "target_", None)
    stated = Roles() if target is None else target.roles
    if isinstance(state := fitted_state(model), RecommenderState):
        stated = state.fitted.problem.expressions.overridden(stated.only(EXPRESSIONS).stated())
    return Rewriting(stated)


def _certificate(model: Model[FittedState]) -> Certificate | None:
    """Only the states of rankers and fitted re-rankers can have one."""
    return getattr(fitted_state(model), "certificate", None)


def _lower_is_better(model: Model[FittedState]) -> bool | None:
    """The direction of a re-ranker's scores. None for a model that is given no scores."""
    state = fitted_state(model)
    if isinstance(state, FittedReranker):
        return None if state.by_rank else bool(state.roles.lower_is_better)
    if isinstance(state, LiveState):
        return state.settings.roles.lower_is_better
    return None


def _good_outcome(model: Model[FittedState]) -> GoodOutcome | None:
    """Which labels or ratings were the good ones in a ranker's or a recommender's training."""
    if isinstance(state := fitted_state(model), RecommenderState):
        return state.fitted.problem.outcome
    return ranker.outcome if (ranker := _ranker(model)) else None


def _ranker(model: Model[FittedState]) -> "FittedRanker | None":
    """The state of a ranker or a regressor. No other kind loads their code, which is slow."""
    is_ranker = model.kind in ("ranker", "regressor")
    return cast("FittedRanker", fitted_state(model)) if is_ranker else None


def _headline(checks: Sequence[Check], certificate: Certificate | None) -> Verdict | Text:
    verdict = overall_verdict(check.verdict for check in checks)
    # A granted certificate must not hide a miss on the fitted lists.
    if certificate and (verdict == PASS or not certificate.certified):
        return certificate_verdict(certificate)
    if not checks:
        return Text("The model has no target.")
    outcome = {PASS: "met", FAIL: "missed"}.get(verdict, "not shown to be met")
    text = f"The target was {outcome} on the data that the model was given."
    return Verdict(verdict, text, headline=True)


def _cost_blocks(model: Model[FittedState]) -> list[Block]:
    """For a re-ranker, or a recommender that has met a target, unless its file is too old."""
    state = fitted_state(model)
    offsets = getattr(getattr(state, "correction", state), "offsets", None)
    if offsets is None or (cost := getattr(state, "cost", None)) is None:
        return []
    return cost_blocks(cost, offsets.target.k, "This is the cost on the fitted lists.")


def _set_aside_sentences(model: Model[FittedState]) -> list[str]:
    """For a model with offsets: a re-ranker, or a recommender that has met a target."""
    state = fitted_state(model)
    offsets = getattr(getattr(state, "correction", state), "offsets", None)
    return [] if offsets is None else describe_set_aside(offsets.set_aside, offsets.target)


def _check_blocks(checks: Sequence[Check], passed: str) -> list[Table | Text]:
    """A table of the checks, those that do not pass first. `passed` is the word for the rest."""
    shown = sorted(checks, key=lambda check: check.verdict == PASS)[:_MOST_ROWS]
    rows = [
        [
            check.metric.replace("_", " "),
            ", ".join(filter(None, [check.attribute, check.group, check.category, check.segment])),
            check.finding.value,
            check.required,
            passed if check.verdict == PASS else check.verdict,
        ]
        for check in shown
    ]
    header = ["Figure", "Of", "Reached", "Required", "Verdict"]
    blocks: list[Table | Text] = [Table(header, rows, "On its own data")]
    if len(checks) > len(rows):
        blocks.append(Text(f"The JSON has all {len(checks):,} checks.", quiet=True))
    return blocks
