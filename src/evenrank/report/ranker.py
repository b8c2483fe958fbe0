"""The pages of a ranker's or a regressor's training and evaluation.

Both compare the constrained model's figures (`after`) with the unconstrained model's (`before`).
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from evenrank.auditing.result import Audit
from evenrank.data.sql.record import Rewriting
from evenrank.errors import SideEffectWarning, capitalised
from evenrank.evaluation.ranker.result import RankerEvaluation, ToleranceResult
from evenrank.evaluation.ranker.training import RankerTraining
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS
from evenrank.models.base import fitted_state
from evenrank.models.ranker.estimators import FairModel
from evenrank.models.ranker.feature_weights import TermChange
from evenrank.models.ranker.rates import CONTINUOUS, USER_GROUP
from evenrank.models.ranker.results import (
    HELD_OUT,
    OUT_OF_FOLD,
    TRAIN,
    VALIDATION,
    RateResult,
    SampleResult,
)
from evenrank.models.ranker.watched_attributes import WatchedFigure
from evenrank.report.audit import add_appendix, add_beside
from evenrank.report.certificate import certificate_blocks
from evenrank.report.document import Block, Bullets, Document, Heading, Plot, Table, Text, Verdict
from evenrank.report.ranker_headline import fit_headline, target_words
from evenrank.report.tradeoff import tradeoff_blocks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_RATES = 12  # rows for one constraint, or for the groups' selection rates
_MOST_TERMS = 20
_CAPTIONS = {
    TRAIN: "Training data",
    HELD_OUT: "Held-out half",
    VALIDATION: "Validation data",
    OUT_OF_FOLD: "Out-of-fold data: training rows, each scored by trees that did not fit it",
}
_HELD_OUT_WORDS = {PASS: "met", FAIL: "missed", INCONCLUSIVE: "not settled"}


def training_document(training: RankerTraining, source: str, rewriting: Rewriting) -> Document:
    """The page of `evenrank train ranker`. `source` names the table."""
    model, fitted = training.model, fitted_state(training.model)
    document = Document(f"Training a {model.kind}", source)
    document.add(fit_headline(fitted, training.audit.data["queries"]))
    document.add(*map(Text, rewriting.sentences()))
    document.add(*_fit_blocks(model), *_term_blocks(fitted.terms))
    # Two points would be only the first model and the last, which the tables show.
    if len(fitted.history) > 2 and model.gaps_:
        document.add(Plot(partial(_draw_history, training), "Every model that the solver tried."))
    audited = "validation" if VALIDATION in model.results_ else "training"
    if fitted.certificate:
        document.add(*certificate_blocks(fitted.certificate))
        audited = "training and held-out"
    document.add(*_watched_blocks(fitted.watched))
    heading = f"Audit of the {audited} data, beside the unconstrained model"
    _add_audit(document, training.audit, heading)
    return document


def evaluation_document(evaluation: RankerEvaluation, source: str) -> Document:
    """The page of `evenrank evaluate ranker`. Its tables are of the tightest tolerance."""
    document, headline = Document(f"Evaluating a {evaluation.kind}", source), evaluation.headline
    document.add(Verdict(headline.verdict, headline.summary, headline=True))
    document.add(*map(Text, evaluation.rewriting.sentences()), _features(evaluation.features))
    # There is one setting for each tolerance, in ascending order.
    tightest, is_sweep = evaluation.settings[0], len(evaluation.settings) > 1
    has_target = tightest.figures["gaps"] or evaluation.min_impact is not None
    settings = evaluation.settings if has_target else []
    document.add(Bullets([_outcome(setting, evaluation.folds, is_sweep) for setting in settings]))
    pooled = f", pooled over {evaluation.folds} folds" if evaluation.folds > 1 else ""
    at_tolerance = f", at tolerance {tightest.tolerance:g}" if is_sweep else ""
    before, after = evaluation.unconstrained, tightest.figures
    document.add(_comparison(before, after, f"Held-out data{pooled}{at_tolerance}", evaluation.k))
    document.add(*_impact_blocks(before, after))
    if is_sweep:
        document.add(*tradeoff_blocks(evaluation.tradeoff))
    _add_audit(document, evaluation.audit, f"Audit of the held-out data{at_tolerance}")
    return document


def _outcome(setting: ToleranceResult, n_folds: int, is_sweep: bool) -> str:
    """How one tolerance fared in training and, in a sweep, on the held-out rows."""
    outcome = "met" if setting.folds_met == n_folds else "missed"
    if n_folds > 1:
        outcome = f"met in {setting.folds_met} of {n_folds} folds"
    sentence = f"In training, the {target_words(setting.figures, setting.tolerance)} was {outcome}."
    if is_sweep:
        sentence += f" Held out, it is {_HELD_OUT_WORDS[setting.headline.verdict]}."
    return sentence


def _fit_blocks(model: FairModel) -> Iterator[Block]:
    """Any side effects, the features, and each sample's rates."""
    warnings = fitted_state(model).warnings
    if harms := [warning for warning in warnings if isinstance(warning, SideEffectWarning)]:
        yield Bullets([f"{capitalised(str(harm))}." for harm in harms])
    yield _features(list(model.feature_names_in_))
    if len(model.shares_) > 1:
        shares = ", ".join(f"{share:.1%}" for share in model.shares_)
        yield Text(
            f"A random mixture of models, with shares {shares}. Its rates are expected ones."
        )
    for sample, after in model.results_.items():
        before = model.baseline_.results_[sample]
        yield _comparison(before, after, _CAPTIONS[sample])
        yield from _impact_blocks(before, after)


def _impact_blocks(before: SampleResult, after: SampleResult) -> Iterator[Block]:
    """Under `min_impact`, a table of the groups' selection rates, the lowest ratio first."""
    if "impact" not in after:
        return
    both = zip(before["impact"]["groups"], after["impact"]["groups"], strict=True)
    worst_first = sorted(both, key=lambda pair: pair[1]["ratio"] or 0)
    rows = [
        [new["group"], new["rows"], old["rate"], old["ratio"], new["rate"], new["ratio"]]
        for old, new in worst_first[:_MOST_RATES]
    ]
    columns = ["Group", "Rows", "Unconstrained rate", "Its ratio", "This model’s rate", "Its ratio"]
    caption = f"In the top {after['impact']['k']} of the same data"
    if len(rows) < len(worst_first):
        caption += f", the lowest {len(rows)} of {len(worst_first):,}"
    yield Table(columns, rows, caption)


def _features(names: list[str]) -> Text:
    return Text(f"Features ({len(names):,}): {', '.join(names)}")


def _term_blocks(terms: Sequence[TermChange]) -> Iterator[Block]:
    """The terms' weights. Of many terms, those that changed sign and those that matter most."""
    shown = list(terms)
    if len(terms) > _MOST_TERMS:
        shown.sort(key=lambda term: (not term.changed_sign, -term.importance))
        del shown[_MOST_TERMS:]
    columns = ["Term", "Unconstrained", "This model"]
    rows: list[list[object]] = [[term.term, term.before, term.after] for term in shown]
    if any(term.changed_sign for term in shown):
        columns.append("Note")
        for row, term in zip(rows, shown, strict=True):
            row.append("changed sign" if term.changed_sign else "")
    is_weight = terms[0].measure == "weight"
    caption = "Weights, in the features’ own units" if is_weight else "Shares of all importance"
    yield Table(columns, rows, caption)
    if len(terms) > len(shown):
        rest = f"These are the main {len(shown)} of {len(terms):,} terms; the JSON has all."
        yield Text(rest, quiet=True)


def _watched_blocks(figures: Sequence[WatchedFigure]) -> Iterator[Block]:
    if figures:
        yield Heading("Watched attributes")
        yield Table(
            ["Figure", "Unconstrained", "This model", "Clearly worse"],
            [[capitalised(item.name), item.before, item.after, item.worse] for item in figures],
            "On the training table",
        )


def _add_audit(document: Document, audit: Audit, heading: str) -> None:
    """Add the audit under a heading, unless it has no protected attribute to show."""
    if audit.data["attributes"]:
        add_beside(document, audit, heading)
        add_appendix(document, audit)


def _comparison(
    before: SampleResult, after: SampleResult, caption: str, k: int | None = None
) -> Table:
    """One sample's accuracy, and each constraint's rates and gap, under both models."""
    rows: list[list[object]] = []
    if after.get("mse") is not None:
        rows.append(["Mean squared error", "all", None, before["mse"], after["mse"]])
    for group, value in after.get("mse_by_group", {}).items():
        rows.append(["", group, None, before["mse_by_group"][group], value])
    if "ndcg" in after:
        rows.append([f"NDCG@{k}", "all", None, before["ndcg"], after["ndcg"]])
    if "dcg" in after:
        rows.append([f"DCG@{k}", "all", None, before["dcg"], after["dcg"]])
    rows.append(["Pairwise error", "all", after["pairs"], before["error"], after["error"]])
    for constraint in dict.fromkeys(rate["constraint"] for rate in after["rates"]):
        rows += _constraint_rows(constraint, before, after)
    return Table(["Figure", "Group", "Pairs", "Unconstrained", "This model"], rows, caption)


def _constraint_rows(
    constraint: str, before: SampleResult, after: SampleResult
) -> list[list[object]]:
    """A row for each of a constraint's error rates, or for the extremes of many, and its gap."""
    both = zip(before["rates"], after["rates"], strict=True)
    rates = [(old, new) for old, new in both if new["constraint"] == constraint]
    title = constraint
    if len(rates) > _MOST_RATES:
        title += f", {_MOST_RATES} extremes of {len(rates):,}"
        rates.sort(key=lambda pair: -1 if pair[1]["value"] is None else pair[1]["value"])
        rates = rates[: _MOST_RATES // 2] + rates[-_MOST_RATES // 2 :]
    rows: list[list[object]] = [
        ["" if place else title, _rate_label(new), new["pairs"], old["value"], new["value"]]
        for place, (old, new) in enumerate(rates)
    ]
    if constraint in after["gaps"]:  # A constraint that is only `robust` has no gap.
        rows.append(["", "gap", None, before["gaps"][constraint], after["gaps"][constraint]])
    return rows


def _rate_label(rate: RateResult) -> str:
    """Which pairs an error rate is of. "A over B" are those in which A's row is the better one.

    For a continuous attribute, the rate's group is "higher" or "lower".
    """
    group, versus = rate["group"], rate["versus"]
    if rate["constraint"] == CONTINUOUS:
        return f"better row has the {group} value"
    if rate["constraint"] == USER_GROUP:
        return f"lists for {group}"
    if rate["constraint"] == "parity":
        return f"{group} outranked by {versus}"
    return str(group) if versus is None else f"{group} over {versus}"


def _draw_history(training: RankerTraining, figure: "Figure") -> None:
    """A scatter plot of loss against the worst gap, for every model that was tried."""
    model, axes = training.model, figure.subplots()
    axes.scatter(model.history_["gap"], model.history_["loss"], s=10, label="a model")
    axes.axvline(training.tolerance, color="black", linestyle="--", linewidth=1, label="tolerance")
    loss = "Mean squared error" if model.kind == "regressor" else "Pairwise error"
    axes.set(xlabel="Worst gap", ylabel=f"Largest {loss.lower()}" if model.robust else loss)
    figure.legend(loc="outside right upper")
