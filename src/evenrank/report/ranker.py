"""The pages of a ranker's or a regressor's training and evaluation."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from evenrank.auditing.result import Audit
from evenrank.errors import SideEffectWarning, capitalised
from evenrank.evaluation.ranker import RankerEvaluation
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, overall_verdict
from evenrank.models.base import fitted_state
from evenrank.models.ranker.estimators import FairModel
from evenrank.models.ranker.problem import OUT_OF_FOLD
from evenrank.models.ranker.terms import TermChange
from evenrank.models.ranker.verdict import HELD_OUT, judged_set, steering_set
from evenrank.models.ranker.watching import WatchedFigure
from evenrank.report.audit import add_appendix, add_beside
from evenrank.report.certificate import certificate_blocks, certificate_verdict
from evenrank.report.document import Block, Bullets, Document, Heading, Plot, Table, Text, Verdict
from evenrank.report.tradeoff import tradeoff_blocks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_RATES = 12  # of one constraint; beyond that, the highest and the lowest are shown
_MOST_TERMS = 20
_SAMPLES = {
    "train": "Training data",
    HELD_OUT: "Held-out half",
    "validation": "Validation data",
    OUT_OF_FOLD: "Out-of-fold data: training rows, each scored by trees that did not fit it",
}
_HELD = {PASS: "met", FAIL: "missed", INCONCLUSIVE: "not settled"}
Figures = dict[str, Any]


def training_document(model: FairModel, result: Audit, source: str) -> Document:
    """What a fit reached. `result` audits the sample that judged it."""
    document = Document(f"Training a {model.kind}", source)
    document.add(*training_blocks(model, result.data["queries"]))
    fitted = fitted_state(model)
    document.add(*_term_blocks(fitted.terms))
    if len(model.history_["gap"]) > 2 and model.gaps_:
        draw = partial(_draw_history, model)
        document.add(Plot(draw, "Every model that the solver tried."))
    if fitted.certificate:
        document.add(*certificate_blocks(fitted.certificate))
    document.add(*_watched_blocks(fitted.watched))
    judged = "validation" if "validation" in model.results_ else "training"
    judged = "training and held-out" if fitted.certificate else judged
    _add_audit(document, result, f"Audit of the {judged} data, beside the unconstrained model")
    return document


def training_blocks(model: FairModel, n_lists: int) -> Iterator[Block]:
    """The verdict on the target, and each sample's rates beside the unconstrained model's."""
    fitted = fitted_state(model)
    if fitted.checks:
        certificate = fitted.certificate
        own = certificate_verdict(certificate) if certificate else _fit_verdict(model, n_lists)
        yield Verdict(own.verdict, own.text + fitted.left_out, headline=True)
    if harms := [
        str(own) for own in fitted_state(model).warnings if type(own) is SideEffectWarning
    ]:
        yield Bullets([f"{capitalised(own)}." for own in harms])
    yield _features(list(model.feature_names_in_))
    if len(model.shares_) > 1:
        shares = ", ".join(f"{share:.1%}" for share in model.shares_)
        yield Text(
            f"A random mixture of models, with shares {shares}. Its rates are expected ones."
        )
    for sample, figures in model.results_.items():
        yield _comparison(model.baseline_.results_[sample], figures, _SAMPLES[sample])
        yield from _impact_blocks(model.baseline_.results_[sample], figures)


def _fit_verdict(model: FairModel, n_lists: int) -> Verdict:
    where, judged = steering_set(model.results_), model.results_[judged_set(model.results_)]
    n_lists, checks = judged.get("lists", n_lists), fitted_state(model).checks
    reached = [f"{name} gap {_gap_text(gap)}" for name, gap in model.gaps_.items()]
    if impact := judged.get("impact"):
        reached.insert(0, f"lowest impact ratio {_gap_text(impact['ratio'])}")
    verdict = overall_verdict(check.verdict for check in checks)
    outcome = {PASS: "met", FAIL: "missed"}.get(verdict, "not shown to be met")
    why = next((f", and {check.note}" for check in checks if check.note), "")
    lists = "one list" if n_lists == 1 else f"{n_lists:,} lists"
    mean = ", on average over its draws" * (len(model.shares_) > 1)
    text = f"The {_asked(judged, model.tolerance)} is {outcome} on the {where} data{mean}"
    clicks = ", estimated from weighted clicks," * ("propensities" in judged)
    size = f"{judged['pairs']:,} pairs{clicks} in {lists}"
    return Verdict(verdict, f"{text} ({size}): {', '.join(reached)}{why}.")


def _asked(figures: Figures, tolerance: float) -> str:
    within = f"tolerance of {tolerance:g}"
    if not (impact := figures.get("impact")):
        return within
    ratio = f"target of an impact ratio of {impact['required']:g} in the top {impact['k']}"
    return f"{ratio}, with a {within}," if figures["gaps"] else ratio


def _impact_blocks(before: Figures, after: Figures) -> Iterator[Block]:
    if "impact" not in after:
        return
    both = zip(before["impact"]["groups"], after["impact"]["groups"], strict=True)
    worst_first = sorted(both, key=lambda pair: pair[1]["ratio"] or 0)
    rows = [
        [new["group"], new["rows"], old["rate"], old["ratio"], new["rate"], new["ratio"]]
        for old, new in worst_first[:_MOST_RATES]
    ]
    columns = ["Group", "Rows", "Unconstrained rate", "Its ratio", "This model’s rate", "Its ratio"]
    cut = f", the lowest {len(rows)} of {len(worst_first):,}" * (len(rows) < len(worst_first))
    yield Table(columns, rows, f"In the top {after['impact']['k']} of the same data{cut}")


def evaluation_document(evaluation: RankerEvaluation, source: str) -> Document:
    document = Document(f"Evaluating a {evaluation.kind}", source)
    document.add(Verdict(*evaluation.headline, headline=True), _features(evaluation.features))
    folds, several = evaluation.folds, len(evaluation.settings) > 1
    lines = []
    has_target = evaluation.settings[0]["gaps"] or evaluation.min_impact is not None
    for setting in evaluation.settings if has_target else ():
        met = setting["folds_met"]
        outcome = "met" if met == folds else "missed"
        outcome = f"met in {met} of {folds} folds" if folds > 1 else outcome
        held = f" Held out, it is {_HELD[setting['verdict']]}." * several
        lines.append(
            f"In training, the {_asked(setting, setting['tolerance'])} was {outcome}.{held}"
        )
    document.add(Bullets(lines))
    tightest = evaluation.settings[0]
    held_out = "Held-out data" + (f", pooled over {folds} folds" if folds > 1 else "")
    if len(evaluation.settings) > 1:
        held_out += f", at tolerance {tightest['tolerance']:g}"
    document.add(_comparison(evaluation.unconstrained, tightest, held_out, evaluation.k))
    document.add(*_impact_blocks(evaluation.unconstrained, tightest))
    if len(evaluation.settings) > 1:
        document.add(*tradeoff_blocks(evaluation.tradeoff))
    at = f", at tolerance {tightest['tolerance']:g}" * several
    _add_audit(document, evaluation.audit, f"Audit of the held-out data{at}")
    return document


def _gap_text(gap: float | None) -> str:
    return "undefined" if gap is None else f"{gap:.4f}"


def _features(names: list[str]) -> Text:
    return Text(f"Features ({len(names):,}): {', '.join(names)}")


def _term_blocks(terms: Sequence[TermChange]) -> Iterator[Block]:
    """Of many terms, those that changed sign and those that matter most."""
    shown = list(terms)
    if len(terms) > _MOST_TERMS:
        shown = sorted(terms, key=lambda own: (not own.changed_sign, -own.importance))[:_MOST_TERMS]
    rows = [[own.term, own.before, own.after, "changed sign" * own.changed_sign] for own in shown]
    is_weight, width = terms[0].measure == "weight", 3 + any(own.changed_sign for own in shown)
    caption = "Weights, in the features’ own units" if is_weight else "Shares of all importance"
    columns = ["Term", "Unconstrained", "This model", "Note"]
    yield Table(columns[:width], [row[:width] for row in rows], caption)
    if len(terms) > len(shown):
        yield Text(
            f"These are the main {len(shown)} of {len(terms):,} terms; the JSON has all.", True
        )


def _watched_blocks(figures: Sequence[WatchedFigure]) -> list[Block]:
    rows = [[capitalised(own.name), own.before, own.after, own.worse] for own in figures]
    table = Table(
        ["Figure", "Unconstrained", "This model", "Clearly worse"], rows, "On the training table"
    )
    return [Heading("Watched attributes"), table] if rows else []


def _add_audit(document: Document, result: Audit, heading: str) -> None:
    if result.data["attributes"]:
        add_beside(document, result, heading)
        add_appendix(document, result)


def _comparison(before: Figures, after: Figures, caption: str, k: int | None = None) -> Table:
    rows: list[list[object]] = []
    if after.get("mse") is not None:
        rows.append(["Mean squared error", "all", None, before["mse"], after["mse"]])
    for group, value in after.get("mse_by_group", {}).items():
        rows.append(["", group, None, before["mse_by_group"][group], value])
    for name in {"ndcg", "dcg"} & after.keys():
        rows.append([f"{name.upper()}@{k}", "all", None, before[name], after[name]])
    rows.append(["Pairwise error", "all", after["pairs"], before["error"], after["error"]])
    for constraint in dict.fromkeys(rate["constraint"] for rate in after["rates"]):
        rows += _constraint_rows(constraint, before, after)
    return Table(["Figure", "Group", "Pairs", "Unconstrained", "This model"], rows, caption)


def _constraint_rows(constraint: str, before: Figures, after: Figures) -> list[list[object]]:
    both = zip(before["rates"], after["rates"], strict=True)
    rates = [(old, new) for old, new in both if new["constraint"] == constraint]
    title = constraint
    if len(rates) > _MOST_RATES:
        title += f", {_MOST_RATES} extremes of {len(rates):,}"
        rates.sort(key=lambda pair: -1 if pair[1]["value"] is None else pair[1]["value"])
        rates = rates[: _MOST_RATES // 2] + rates[-_MOST_RATES // 2 :]
    rows: list[list[object]] = [
        ["" if place else title, _whose(new), new["pairs"], old["value"], new["value"]]
        for place, (old, new) in enumerate(rates)
    ]
    if constraint in after["gaps"]:
        rows.append(["", "gap", None, before["gaps"][constraint], after["gaps"][constraint]])
    return rows


def _whose(rate: Figures) -> str:
    if rate["constraint"] == "continuous":
        return f"better row has the {rate['group']} value"
    if rate["constraint"] == "user_group":
        return f"lists for {rate['group']}"
    if rate["constraint"] == "parity":
        return f"{rate['group']} outranked by {rate['versus']}"
    return rate["group"] if rate["versus"] is None else f"{rate['group']} over {rate['versus']}"


def _draw_history(model: FairModel, figure: "Figure") -> None:
    axes = figure.subplots()
    axes.scatter(model.history_["gap"], model.history_["loss"], s=10, label="a model")
    axes.axvline(model.tolerance, color="black", linestyle="--", linewidth=1, label="tolerance")
    loss = "Mean squared error" if model.kind == "regressor" else "Pairwise error"
    axes.set(xlabel="Worst gap", ylabel=f"Largest {loss.lower()}" if model.robust else loss)
    figure.legend(loc="outside right upper")
