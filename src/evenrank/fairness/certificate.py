"""`Certificate`: the statement that a model meets its target on new data, or why none can be made.

`certifying` makes one. This module holds the result and its words.
"""

from dataclasses import dataclass

from evenrank.errors import TargetMissedWarning
from evenrank.fairness.checks import PASS, Check, all_pass, name_of, severity

STEPS = 100  # on the path from the model for the tightened target to the unconstrained one


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """The held-out test of the model that was kept.

    Attributes:
        confidence: The level of the test.
        checks: One for each bound. Their intervals end at one-sided limits.
        k: The length of a list.
        by_row: Whether the data is a single list, so that the counts below are of rows.
        size: The queries in all the data.
        tested: Those that were held out.
        independent: The independent units among them. Copies, or one user's queries, count once.
        step: The model's place on its path, from 0 to STEPS.
        needed: About how many queries a certificate would take. None if it is certified, or if
            more data would not help.
    """

    confidence: float
    checks: tuple[Check, ...]
    k: int
    by_row: bool
    size: int
    tested: int
    independent: int
    step: int
    needed: int | None

    @property
    def certified(self) -> bool:
        """Whether every check passes."""
        return bool(self.checks) and all_pass(self.checks)

    @property
    def unit(self) -> str:
        """The word for what is counted."""
        return "rows" if self.by_row else "queries"

    @property
    def assumptions(self) -> list[str]:
        """What has to be true for the level to hold, as sentences."""
        return [
            f"New {self.unit} are drawn as these were: nothing drifts, and no one adapts.",
            "Rows are independent, but for copies."
            if self.by_row
            else "Queries are independent, but for copies and those of one named user. Items that "
            "recur in them are the ones that new queries will hold.",
            "The features, scores and settings were not chosen or learnt on these data, and this "
            "is not the best of several tries.",
            "The level is a large-sample one, and is about the population: a batch can still miss.",
        ]

    @property
    def summary(self) -> str:
        """The outcome and its closest or worst check, in sentences, with no final full stop."""
        apart = ""
        if self.independent < self.tested:
            apart = f", {self.independent:,} of them independent"
        level = f"{100 * self.confidence:g}% confidence"
        basis = f"{self.tested:,} of {self.size:,} {self.unit} were held out{apart}, and on those"
        worst = min(self.checks, key=lambda check: (check.verdict == PASS, severity(check)[-1]))
        if self.certified:
            return f"certified for new {self.unit} with {level}: {basis} {self._reading(worst)}"
        remedy = f"More {self.unit} are not likely to help"
        if self.needed is not None:
            remedy = f"It would take about {self.needed:,} {self.unit}"
        return f"not certified with {level}: {basis} {self._reading(worst)}. {remedy}"

    def _reading(self, check: Check) -> str:
        """A clause on what one check shows."""
        finding = check.finding
        name = name_of(finding, self.k)
        if finding.value is None:
            return f"the {name} is undefined, as {check.doubt or check.note}"
        if check.doubt:
            return f"the {name} is {check.value:.3f}, but {check.doubt}"
        seen, required = f"the {name} is {check.value:.3f}", required_text(check)
        if check.verdict == PASS:
            return f"{seen}, which shows it to be {required} on the population"
        return f"{seen}, which shows only that it is {limits_text(check)}, and not {required}"

    @property
    def warnings(self) -> list[TargetMissedWarning]:
        """What a fit warns of: nothing if it is certified."""
        return [] if self.certified else [TargetMissedWarning(f"the target is {self.summary}")]

    def to_dict(self) -> dict[str, object]:
        """A model's `certificate_`, and the `certificate` of a command's JSON."""
        return {
            "certified": self.certified,
            "confidence": self.confidence,
            "queries_needed": self.needed,
            "unit": self.unit,
            "size": self.size,
            "tested": self.tested,
            "independent": self.independent,
            "step": self.step,
            "checks": [check.record() for check in self.checks],
            "assumptions": self.assumptions,
        }


def limits_text(check: Check) -> str:
    """A check's confidence limits in words, on the sides where its bound has an end."""
    assert check.bound is not None and check.interval is not None
    (low, high), bound = check.interval, check.bound
    has_ceiling = bound.high < 1 if bound.is_share else not bound.low
    ends = []
    if bound.low > 0:
        ends.append(f"at least {low:.3f}")
    if has_ceiling:
        ends.append(f"at most {high:.3f}")
    return " and ".join(ends)


def required_text(check: Check) -> str:
    """A check's bound in words. Equity is tested as lowest over highest, so it has only a floor."""
    assert check.bound is not None
    return f"at least {check.bound.low:.3g}" if check.metric == "equity" else str(check.bound)
