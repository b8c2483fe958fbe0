"""What an audit returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from evenrank.data.frames import to_kind
from evenrank.data.groups import UNKNOWN, match_names
from evenrank.data.ids import one_as_text
from evenrank.errors import InputError, listing
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import FAIL, PASS, Check, Finding, concern, name_of, overall_verdict
from evenrank.metrics.record import METRICS, within

_NUMBERS = {"value": pl.Float64, "low": pl.Float64, "high": pl.Float64, "n": pl.Int64}
_SCHEMA: dict[str, Any] = {**dict.fromkeys(Finding._fields, pl.String), **_NUMBERS, "small": bool}
_COMPARISON = ["baseline", "change", "change_low", "change_high"]


class CheckSummary(NamedTuple):
    """The checks of one metric on one attribute. The `worst` finding gives their verdict."""

    worst: Finding
    findings: list[Finding]
    band: tuple[float, float]
    sentence: str


@dataclass(frozen=True, repr=False, kw_only=True)
class Audit:
    """Findings with their intervals and verdicts, and what they were computed from.

    The checks that were `asked` for give the verdict. With a baseline, `baseline` is that system's
    own result, `changes` holds each figure less the baseline's with a paired interval, and
    `leveled_down` names gaps that closed at nobody's gain. `providers` has a market's Lorenz curve
    and its worst-served providers.
    """

    data: dict[str, Any]
    settings: dict[str, Any]
    notes: tuple[str, ...]
    hints: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    asked: tuple[CheckSummary, ...] = ()
    others: tuple[CheckSummary, ...] = ()
    baseline: "Audit | None" = None
    changes: tuple[Finding, ...] = ()
    leveled_down: tuple[str, ...] = ()
    providers: dict[str, Any] | None = None
    caution: str = ""  # the notes that a pass should not be read without
    frame_kind: str = "polars"

    @property
    def verdict(self) -> str:
        """`fail` if any check fails, `pass` if some were judged and all pass."""
        return overall_verdict(check.worst.verdict for check in self.asked)

    @property
    def summary(self) -> str:
        """The verdict, and what it was measured on."""
        caution = self.caution if self.verdict == PASS or "segments" in self.data else None
        parts = [self._outcome(), self._unchosen(), caution, self._accuracy_change(), self.scope]
        return " ".join(filter(None, parts))

    @property
    def scope(self) -> str:
        lists, rows = self.data["queries"], self.data["rows"]
        where = "one list" if lists == 1 else f"{lists:,} lists"
        lead = (
            f"the top {self.settings['k']:,} of {where}" if self.settings["k"] else self._people()
        )
        over = {"ranked": f"among {rows:,} candidates", "users": "per list for user groups"}
        sides = dict.fromkeys(over[attribute["side"]] for attribute in self.data["attributes"])
        parts = [lead, *sides] if self.settings["k"] else [lead]
        if self.providers is not None:
            parts.append(f"against a catalogue of {self.providers['items']:,} items")
        if (segments := self.data.get("segments")) and any(own.segment for own in self.findings):
            parts.append(f"overall and within each {segments['name']}")
        if "propensities" in self.data:
            order = next(
                own for own in ("rank", "score", "position") if own in self.data["columns"]
            )
            parts.append(f"ordered by “{self.data['columns'][order]}”, with clicks weighted")
        return f"Measured on {', '.join(parts)}."

    def _people(self) -> str:
        people, selected = self.data["people"] or self.data["rows"], self.data.get("selected")
        if selected is None:
            return f"the scores of {people:,} people"
        cutoff, column = self.settings.get("cutoff"), self.data["columns"].get("selected")
        how = f"by column “{column}”" if cutoff is None else f"by a score of at least {cutoff:g}"
        return f"{people:,} people, of whom {selected:,} were selected {how}"

    def _unchosen(self) -> str | None:
        failing = sum(check.worst.verdict == FAIL for check in self.others)
        if not (failing and self.settings.get("checks") and self.verdict != FAIL):
            return None
        return f"Of the checks that were not chosen, {failing} would fail."

    def _outcome(self) -> str:
        checks = self.asked
        if not checks and self.providers and (gini := self.find("provider_gini").value) is not None:
            return (
                "Nothing was judged, as no target was stated. "
                f"{self.find('providers_shown').value:.1%} of the providers are shown, and the "
                f"Gini of their slots is {gini:.2f}."
            )
        if not checks:
            return "Nothing could be judged: the table allows no comparison of groups."
        alike = [check for check in checks if check.worst.verdict == self.verdict]
        count = f"{len(alike)} of {len(checks)} check{'s' * (len(checks) > 1)}"
        worst, sentence = alike[0].worst, alike[0].sentence
        if self.verdict == PASS:
            passed = f"All {len(checks)} checks pass" if len(checks) > 1 else "The check passes"
            if any(METRICS[check.worst.metric].of_market for check in checks):
                return f"{passed}: the lists are shown to be within the thresholds."
            least = self.settings.get("min_group_share")
            whom = f"every group of at least {100 * least:g}%" if least else "every group"
            if least and "segments" in self.data:
                whom += f" of its {self.data['segments']['name']}"
            named = " and ".join(f"“{own}”" for own in self.settings.get("reference") or ())
            against = f", with ratios against {named} alone" if named else ""
            return f"{passed}: {whom} is shown to be within the thresholds{against}."
        if self.verdict == FAIL:
            return f"{count} fail{'s' * (len(alike) == 1)}: {sentence}."
        if beyond := self._beyond_threshold():
            return f"{beyond} The data cannot settle {count}."
        if worst.note is None and worst.low is not None and worst.high is not None:
            named = name_of(worst, self.settings["k"])
            sentence = f"the {named} could be anywhere from {worst.low:.2f} to {worst.high:.2f}"
        return f"The data cannot settle {count}: {sentence}."

    def _beyond_threshold(self) -> str | None:
        """The first check whose worst observed figure misses, though its interval does not."""
        for check in self.asked:
            bound = Bound(check.worst.metric, *check.band)
            missing = [
                own
                for own in check.findings
                if own.value is not None
                and Check(metric=own.metric, bound=bound, value=own.value).verdict == FAIL
            ]
            if not missing:
                continue
            worst = min(missing, key=concern)
            assert worst.value is not None
            side, edge = ("below", bound.low) if worst.value < bound.low else ("above", bound.high)
            digits = next((n for n in range(2, 6) if round(worst.value, n) != round(edge, n)), 6)
            high = "any value" if worst.high is None else f"{worst.high:.2f}"
            return (
                f"The {name_of(worst, self.settings['k'])} is {worst.value:.{digits}f}, which is "
                f"{side} {edge:.3g}, but there are too few people to be sure: it could be anywhere "
                f"from {worst.low or 0:.2f} to {high}."
            )
        return None

    def _accuracy_change(self) -> str | None:
        row = next((own for own in self._accuracy() if own["metric"] in ("ndcg", "dcg")), None)
        if self.asked or row is None or row["change"] is None:
            return None
        return (
            f"{METRICS[row['metric']].titled(self.settings['k'])} is {row['value']:.3f}, against "
            f"the baseline’s {row['baseline']:.3f} ({row['change']:+.3f})."
        )

    def _accuracy(self) -> list[dict[str, Any]]:
        """Each overall figure, the baseline's, and the change. Empty without a baseline."""
        return [
            {
                "metric": each.metric,
                "value": each.value,
                **dict(zip(_COMPARISON, compared, strict=True)),
            }
            for each, compared in self._compared()
            if each.attribute is None and self.baseline is not None
        ]

    def _compared(self) -> Iterator[tuple[Finding, tuple[float | None, ...]]]:
        before = {
            own.identity: own.value for own in (self.baseline.findings if self.baseline else ())
        }
        changes = {each.identity: (each.value, each.low, each.high) for each in self.changes}
        for each in self.findings:
            yield each, (before.get(each.identity), *changes.get(each.identity, [None] * 3))

    def checks(self) -> list[CheckSummary]:
        """The judged findings, gathered by metric and attribute."""
        return [*self.asked, *self.others]

    def select(
        self, metric: str, attribute: str | None = None, segment: str | None = None
    ) -> list[Finding]:
        """A metric's findings over all lists or in one `segment`, for all attributes or for one."""
        if segment is not None:
            names = tuple(own["name"] for own in self.data.get("segments", {}).get("parts", ()))
            if (place := match_names([one_as_text(segment)], names)[0]) == UNKNOWN:
                known = f"the segments are {listing(names)}" if names else "this audit has none"
                raise InputError(f"there is no segment {segment!r}; {known}")
            segment = names[place]
        return [
            finding
            for finding in self.findings
            if finding.metric == metric
            and attribute in (None, finding.attribute)
            and finding.segment == segment
        ]

    def find(
        self,
        metric: str,
        group: str | None = None,
        versus: str | None = None,
        category: str | None = None,
        attribute: str | None = None,
        segment: str | None = None,
    ) -> Finding:
        """The one finding with these fields. No group means the overall figure."""
        offered = self.select(metric, attribute, segment)
        wanted = group, versus, category
        found = [each for each in offered if wanted in (each[1:4], each.identity[2:5])]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"name the attribute: {listing(each.attribute for each in found)}")
        known = [each[1:4] for each in offered] or {each.metric: None for each in self.findings}
        raise InputError(f"no finding {metric!r} for {wanted}{within(segment)}: {listing(known)}")

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `evenrank audit --json` prints them."""
        baseline = self.baseline and {
            "verdict": self.baseline.verdict,
            "findings": _records(self.baseline.findings),
            "accuracy": self._accuracy(),
            "changes": _records(self.changes),
            "leveled_down": list(self.leveled_down),
            **self.baseline._market(),
        }
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "findings": _records(self.findings),
            "baseline": baseline,
            "notes": list(self.notes),
            "hints": list(self.hints),
            "data": self.data,
            "settings": self.settings,
            **self._market(),
        }

    def _market(self) -> dict[str, Any]:
        return {} if self.providers is None else {"providers": self.providers}

    def to_frame(self) -> Any:
        """One row a finding, in the kind of frame that was audited.

        With a baseline it has the columns baseline, change, change_low and change_high too, and
        with segments a last column, segment.
        """
        rows, schema = list(map(tuple, self.findings)), _SCHEMA
        if self.baseline is not None:
            rows = [(*each, *compared) for each, compared in self._compared()]
            schema = schema | dict.fromkeys(_COMPARISON, pl.Float64)
        if "segments" in self.data:
            rows = [(*row, each.segment) for row, each in zip(rows, self.findings, strict=True)]
            schema = schema | {"segment": pl.String}
        return to_kind(pl.DataFrame(rows, schema, orient="row"), self.frame_kind)


def _records(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    return [finding._asdict() for finding in findings]
