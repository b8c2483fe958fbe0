"""An audit's headline: its outcome, what was judged, and the data that it was measured on."""

from typing import TYPE_CHECKING

from evenrank.auditing.description import who_was_decided_on
from evenrank.auditing.outcome_words import good_outcome_sentence, selecting_scores
from evenrank.data.groups import CROSSED
from evenrank.data.scores import good_end
from evenrank.errors import in_a_row, plural
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import FAIL, PASS, Check, Finding, concern, name_of
from evenrank.fairness.constraints import Constraint
from evenrank.fairness.target import Target
from evenrank.metrics.record import METRICS

if TYPE_CHECKING:
    from evenrank.auditing.result import Audit

_MOST_CATEGORIES = 4


def headline(result: "Audit") -> str:
    """A few sentences, of which the first is about the worst finding."""
    sentences = [
        _outcome(result),
        None if result.target is None else _target(result, result.target),
        _unchosen(result),
        *result.notes_in_summary,
        _accuracy_change(result),
        _scope(result),
        _good_end(result),
        good_outcome_sentence(result.data.get("outcomes", ())),
    ]
    return " ".join(filter(None, sentences))


def _outcome(result: "Audit") -> str:
    checks, verdict = result.asked, result.verdict
    if not checks:
        return _nothing_judged(result)
    if verdict == PASS:
        passed = f"All {len(checks)} checks pass" if len(checks) > 1 else "The check passes"
        return f"{passed}: {_what_passed(result)}."
    alike = [check for check in checks if check.worst.verdict == verdict]
    count = f"{len(alike)} of {plural(len(checks), 'check')}"
    worst, sentence = alike[0].worst, alike[0].sentence
    if verdict == FAIL:
        if result.is_exact:
            sentence += _narrow_miss(worst, alike[0].bound)
        return f"{count} {'fails' if len(alike) == 1 else 'fail'}: {sentence}."
    if observed := _observed_miss(result):
        return f"{observed} The data cannot settle {count}."
    if worst.note is None and worst.low is not None and worst.high is not None:
        name = name_of(worst, result.k)
        sentence = _withheld_pass(result) or (
            f"the {name} could be anywhere from {worst.low:.2f} to {worst.high:.2f}"
        )
    return f"The data cannot settle {count}: {sentence}."


def _withheld_pass(result: "Audit") -> str | None:
    """On the first figure that would pass but for a doubt: that says more than an interval."""
    for check in result.asked:
        for each in check.findings:
            if each.verdict == PASS or each.value is None or each.low is None or each.high is None:
                continue
            interval = each.low, each.high
            alone = Check(
                metric=each.metric, bound=check.bound, value=each.value, interval=interval
            )
            if alone.verdict == PASS:
                return f"the {name_of(each, result.k)} cannot pass, as {each.note}"
    return None


def _nothing_judged(result: "Audit") -> str:
    if result.providers and (gini := result.find("provider_gini").value) is not None:
        return (
            "Nothing was judged, as no target was stated. "
            f"{result.find('providers_shown').value:.1%} of the providers are shown, and the "
            f"Gini of their slots is {gini:.2f}."
        )
    return "Nothing could be judged: the table allows no comparison of groups."


def _what_passed(result: "Audit") -> str:
    what = "lists" if result.k else "decisions"
    if result.target is not None:
        return (
            f"these very {what} meet the target"
            if result.is_exact
            else f"the {what} are shown to meet the target"
        )
    if any(METRICS[check.worst.metric].of_market for check in result.asked):
        if result.is_exact:
            return "these very lists are within the thresholds"
        return "the lists are shown to be within the thresholds"
    group = f"every group{_least_size(result)}"
    if result.is_exact:
        return f"in these very {what}, {group} is within the thresholds{_references(result)}"
    return f"{group} is shown to be within the thresholds{_references(result)}"


def _least_size(result: "Audit") -> str:
    """Words to follow "group", if small groups were set aside."""
    if not (share := result.settings.get("min_group_share")):
        return ""
    if "segments" in result.data:
        return f" of at least {100 * share:g}% of its {result.data['segments']['name']}"
    return f" of at least {100 * share:g}%"


def _references(result: "Audit") -> str:
    names = " and ".join(f"“{name}”" for name in result.settings.get("reference") or ())
    return f", with ratios against {names} alone" if names else ""


def _target(result: "Audit", target: Target) -> str:
    """The sentence that says what the verdict is about."""
    metrics = target.named_metrics
    clauses = [
        clause + _categories(result, constraint) + _crossing(result, constraint)
        for constraint in target.constraints
        if any(map(constraint.applies_to, metrics))
        for clause in constraint.clauses(target.k)
    ]
    words = f"The target is {in_a_row(clauses, 'and')}"
    if target.policy.checks is not None:
        titles = [METRICS[metric].titled(result.k, mid_sentence=True) for metric in metrics]
        words += f", judged by the {in_a_row(titles, 'and')} alone"
    if least := _least_size(result):
        words += f", comparing each group{least}"
    return f"{words}{_references(result)}."


def _categories(result: "Audit", constraint: Constraint) -> str:
    """Words to follow a constraint that is limited to some categories."""
    names = dict.fromkeys(
        f"“{finding.category}”"
        for check in result.asked
        if constraint.is_specific and check.worst.metric in constraint.metrics
        for finding in check.findings
        if finding.category is not None
    )
    if len(names) > _MOST_CATEGORIES:
        return f" in {len(names):,} categories"
    return f" in {in_a_row(list(names), 'and')}" if names else ""


def _crossing(result: "Audit", constraint: Constraint) -> str:
    """Words to follow a constraint that was judged for crossed columns, and not for each alone."""
    judged = {
        each.worst.attribute for each in result.asked if each.worst.metric in constraint.metrics
    }
    name = str(judged.pop()) if len(judged) == 1 else ""
    return f" by {name}" if CROSSED in name else ""


def _unchosen(result: "Audit") -> str | None:
    failing = sum(check.worst.verdict == FAIL for check in result.others)
    if failing and result.has_chosen_checks and result.verdict != FAIL:
        return f"Of the checks that were not chosen, {failing} would fail."
    return None


def _miss(value: float, bound: Bound) -> tuple[str, float, int]:
    """The side on which a value misses its bound, that end, and the decimals that part the two."""
    side, edge = ("below", bound.low) if value < bound.low else ("above", bound.high)
    digits = next((n for n in range(2, 6) if round(value, n) != round(edge, n)), 6)
    return side, edge, digits


def _misses(finding: Finding, bound: Bound) -> bool:
    """Whether the value itself is out of bounds, whatever its interval."""
    if finding.value is None:
        return False
    return Check(metric=finding.metric, bound=bound, value=finding.value).verdict == FAIL


def _narrow_miss(finding: Finding, bound: Bound) -> str:
    """More decimals, for an exact figure that fails and rounds to its threshold."""
    if finding.value is None or not _misses(finding, bound):
        return ""
    side, edge, digits = _miss(finding.value, bound)
    return f" ({finding.value:.{digits}f}, which is {side} {edge:.{digits}g})" if digits > 2 else ""


def _observed_miss(result: "Audit") -> str | None:
    """On the first check with a figure that misses its bound, though its interval does not."""
    for check in result.asked:
        if missing := [finding for finding in check.findings if _misses(finding, check.bound)]:
            worst = min(missing, key=concern)
            assert worst.value is not None
            side, edge, digits = _miss(worst.value, check.bound)
            high = "any value" if worst.high is None else f"{worst.high:.2f}"
            return (
                f"The {name_of(worst, result.k)} is {worst.value:.{digits}f}, which is {side} "
                f"{edge:.3g}, but there are too few people to be sure: it could be anywhere from "
                f"{worst.low or 0:.2f} to {high}."
            )
    return None


def _accuracy_change(result: "Audit") -> str | None:
    """Where nothing was judged, the comparison with the baseline is the news."""
    if result.asked:
        return None
    row = next((row for row in result.accuracy_changes() if row["metric"] in ("ndcg", "dcg")), None)
    if row is None or row["change"] is None:
        return None
    return (
        f"{METRICS[row['metric']].titled(result.k)} is {row['value']:.3f}, against the baseline’s "
        f"{row['baseline']:.3f} ({row['change']:+.3f})."
    )


def _scope(result: "Audit") -> str:
    """The sentence that names the data."""
    data = result.data
    if result.k is None:
        parts = [_people(result)]
    else:
        lists = "one list" if data["queries"] == 1 else f"{data['queries']:,} lists"
        candidates = data.get("eligible", data["rows"])
        over = {"ranked": f"among {candidates:,} candidates", "users": "per list for user groups"}
        sides = dict.fromkeys(over[attribute["side"]] for attribute in data["attributes"])
        parts = [f"the top {result.k:,} of {lists}", *sides]
        if result.settings.get("whole_pool"):
            parts.append("with each list vouched for as complete")
    if result.providers is not None:
        parts.append(f"against a catalogue of {result.providers['items']:,} items")
    if "segments" in data and any(finding.segment for finding in result.findings):
        parts.append(f"overall and within each {data['segments']['name']}")
    if "propensities" in data:
        order = next(role for role in ("rank", "score", "position") if role in data["columns"])
        parts.append(f"ordered by “{data['columns'][order]}”, with clicks weighted")
    if result.is_exact:
        others = "lists" if result.k else "decisions"
        return f"Counted exactly on {', '.join(parts)}; this says nothing of any other {others}."
    return f"Measured on {', '.join(parts)}."


def _good_end(result: "Audit") -> str | None:
    """Which end of the scores was counted as good, if they order the lists or were turned round."""
    columns, lower_is_better = result.data["columns"], result.settings.get("lower_is_better")
    is_ordered_otherwise = columns.keys() & {"rank", "position", "selected"}
    if lower_is_better is None or (is_ordered_otherwise and not lower_is_better):
        return None
    return good_end(bool(lower_is_better))


def _people(result: "Audit") -> str:
    data = result.data
    people = who_was_decided_on(data)
    if "selected" not in data:
        return f"the scores of {people}"
    has_cutoff = result.settings.get("cutoff") is not None
    how = f" by {selecting_scores(result.settings)}" if has_cutoff else ""
    if "applicants" in data:
        return f"{people}, with {data['selected']:,} selected{how}"
    return f"{people}, of whom {data['selected']:,} were selected{how}"
