"""The headline of a fitted ranker or regressor, for its training page and for `evenrank show`."""

from evenrank.auditing.outcome_words import with_good_outcome
from evenrank.errors import in_a_row, plural
from evenrank.fairness.checks import FAIL
from evenrank.models.ranker.fitted import FittedRanker
from evenrank.models.ranker.results import SampleResult, judged_set, steering_set
from evenrank.models.ranker.stated_target import tolerance_of
from evenrank.models.ranker.verdict import MET
from evenrank.report.certificate import certificate_verdict
from evenrank.report.document import Text, Verdict


def fit_headline(fitted: FittedRanker, n_lists: int | None = None) -> Verdict | Text:
    """The verdict and the data behind it. `n_lists` are those of the judged data, if known."""
    headline = _verdict(fitted, n_lists)
    return headline._replace(text=with_good_outcome(headline.text, fitted.outcome))


def _verdict(fitted: FittedRanker, n_lists: int | None) -> Verdict | Text:
    if not fitted.checks:
        return Text("The model has no target.")
    if fitted.certificate:
        headline = certificate_verdict(fitted.certificate)
        return Verdict(headline.verdict, headline.text + fitted.left_out, headline=True)
    judged = fitted.results[judged_set(fitted.results)]
    reached = [f"{name} gap {_figure_text(gap)}" for name, gap in judged["gaps"].items()]
    if impact := judged.get("impact"):
        reached.insert(0, f"lowest impact ratio {_figure_text(impact['ratio'])}")
    outcome = {MET: "met", FAIL: "missed"}.get(str(fitted.verdict), "not shown to be met")
    asked, where = target_words(judged, tolerance_of(fitted.target)), steering_set(fitted.results)
    text = f"The {asked} is {outcome} on the {where} data"
    if len(fitted.scorer.shares) > 1:
        text += ", on average over its draws"
    size = f"{judged['pairs']:,} pairs"
    if "propensities" in judged:
        size += ", estimated from weighted clicks"
    if n_lists := judged.get("lists", n_lists):
        lists = "one list" if n_lists == 1 else plural(n_lists, "list")
        size += f", in {lists}" if "propensities" in judged else f" in {lists}"
    why = next((f"; {check.note}" for check in fitted.checks if check.note), "")
    text += f" ({size}): {', '.join(reached)}{why}."
    if fitted.verdict == MET:
        text += f" {limits_sentence(fitted)}"
    return Verdict(fitted.verdict, text + fitted.left_out, headline=True)


def limits_sentence(fitted: FittedRanker) -> str:
    """What the data supports for new queries, or for new rows of a single list."""
    if fitted.gap_bounds is None:
        return "This model file has no limit for new queries; train it again to get one."
    new = "new queries" if fitted.by_query else "new rows"
    gaps = fitted.gap_bounds.items()
    limits = [
        f"{'an' if name == 'in_group' else 'a'} {name} gap of at most {bound:.4f}"
        for name, bound in gaps
        if bound is not None
    ]
    lacking = [f"the {name} gap" for name, bound in gaps if bound is None]
    if fitted.impact_bound is not None:
        limits.insert(0, f"an impact ratio of at least {fitted.impact_bound:.4f}")
    elif "impact" in fitted.results[judged_set(fitted.results)]:
        lacking.insert(0, "the impact ratio")
    if lacking:
        limits.append(f"no limit on {in_a_row(lacking, 'or')}")
    return f"For {new}, the data supports {in_a_row(limits, 'and')}."


def target_words(figures: SampleResult, tolerance: float) -> str:
    """The target as a noun phrase, to follow "the"."""
    of_gaps = f"tolerance of {tolerance:g}"
    if not (impact := figures.get("impact")):
        return of_gaps
    ratio = f"target of an impact ratio of {impact['required']:g} in the top {impact['k']}"
    return f"{ratio}, with a {of_gaps}," if figures["gaps"] else ratio


def _figure_text(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"
