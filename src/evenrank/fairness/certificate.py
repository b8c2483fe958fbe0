"""The statement that a model meets its target on the population, or why none can be made."""

from dataclasses import dataclass
from typing import Any

from evenrank.errors import TargetMissedWarning
from evenrank.fairness.checks import PASS, Check, all_pass, name_of, severity

STEPS = 100  # from the model at the centre of the target to the unconstrained one


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """`checks` are of the model that was kept, on data that it was not fitted to.

    Their intervals end at one-sided limits, at the level `confidence`. Of `size` queries, or rows
    if `by_row`, `tested` were held out, of which `independent` are no copies and no user's further
    ones. The model is `step` of STEPS along its path. `needed` is None if it is certified, and
    also if more data would not help.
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
        return bool(self.checks) and all_pass(self.checks)

    @property
    def unit(self) -> str:
        return "rows" if self.by_row else "queries"

    @property
    def assumptions(self) -> list[str]:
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
        """A few sentences, with no full stop at the end."""
        apart = f", {self.independent:,} of them independent" * (self.independent < self.tested)
        level = f"{100 * self.confidence:g}% confidence"
        basis = f"{self.tested:,} of {self.size:,} {self.unit} were held out{apart}, and on those"
        worst = min(self.checks, key=lambda own: (own.verdict == PASS, severity(own)[-1]))
        if self.certified:
            return f"certified for new {self.unit} with {level}: {basis} {self._reading(worst)}"
        remedy = f"More {self.unit} are not likely to help"
        if self.needed is not None:
            remedy = f"It would take about {self.needed:,} {self.unit}"
        return f"not certified with {level}: {basis} {self._reading(worst)}. {remedy}"

    def _reading(self, check: Check) -> str:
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
        return [] if self.certified else [TargetMissedWarning(f"the target is {self.summary}")]

    def to_dict(self) -> dict[str, Any]:
        """A model's `certificate_`, and the `certificate` of a command's JSON."""
        return {
            "certified": self.certified,
            "confidence": self.confidence,
            "queries_needed": self.needed,
            "unit": self.unit,
            **{name: getattr(self, name) for name in ("size", "tested", "independent", "step")},
            "checks": [check.record() for check in self.checks],
            "assumptions": self.assumptions,
        }


def limits_text(check: Check) -> str:
    """The ends of a certificate's interval that its bound is about."""
    assert check.bound is not None and check.interval is not None
    (low, high), bound = check.interval, check.bound
    ends = [f"at least {low:.3f}"] * (bound.low > 0)
    is_ceiling = bound.high < 1 if bound.is_share else not bound.low
    return " and ".join(ends + [f"at most {high:.3f}"] * is_ceiling)


def required_text(check: Check) -> str:
    """Equity is held as the lowest rate over the highest, which has only a lower bound."""
    assert check.bound is not None
    return f"at least {check.bound.low:.3g}" if check.metric == "equity" else str(check.bound)
