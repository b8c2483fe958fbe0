"""`Audit`, the result of an audit: its findings, its verdict, and the ways to read them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypedDict

import polars as pl

from evenrank.auditing.description import DataDescription
from evenrank.auditing.headline import headline
from evenrank.auditing.providers import ProviderSummary
from evenrank.data.frames import Frame, FrameKind, to_kind
from evenrank.data.groups import UNKNOWN, match_names
from evenrank.data.names import one_as_text
from evenrank.errors import InputError, listing
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import PASS, Finding, overall_verdict
from evenrank.fairness.target import Target
from evenrank.reasons import within

# The types of `to_frame`'s columns that are not text.
_COLUMN_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(["value", "low", "high"], pl.Float64),
    **dict.fromkeys(["baseline", "change", "change_low", "change_high"], pl.Float64),
    "n": pl.Int64,
    "small": pl.Boolean,
}


class CheckSummary(NamedTuple):
    """The checks of one metric on one attribute, which a report counts as one check.

    Attributes:
        worst: The finding that gives their verdict.
        findings: All of them: one for each group or category, and segment.
        band: The least and the greatest value that pass.
        sentence: A clause that states the worst.
    """

    worst: Finding
    findings: list[Finding]
    band: tuple[float, float]
    sentence: str

    @property
    def bound(self) -> Bound:
        """The `band`, as a bound on the metric."""
        return Bound(self.worst.metric, *self.band)


class Comparison(NamedTuple):
    """A finding's value in the baseline, and the change from it with a paired interval."""

    baseline: float | None
    change: float | None
    change_low: float | None
    change_high: float | None


class AccuracyChange(TypedDict):
    """An overall figure, such as NDCG, with the fields of its `Comparison`."""

    metric: str
    value: float | None
    baseline: float | None
    change: float | None
    change_low: float | None
    change_high: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class Audit:
    """Findings with their intervals and verdicts, and what they were computed from.

    Attributes:
        data: The counts, groups, columns and hashes of what was audited.
        settings: The thresholds and options. They hold "target" and "exact" only if given.
        notes: Caveats about the data.
        hints: What another column or table would add.
        findings: Every figure.
        target: The target that was given as `target=`, with any keywords beside it.
        asked: The checks that decide the verdict.
        others: The checks that are shown, and were not chosen.
        has_chosen_checks: Whether the user chose which checks decide, so that reports part the two.
        baseline: The baseline's own result, if there is one.
        changes: Each figure less the baseline's, with a paired interval.
        leveled_down: A sentence for each gap that narrowed at nobody's gain.
        providers: The Lorenz curve and the worst-served providers, if providers were named.
        cautions: The notes that a pass should not be read without.
        omissions: The notes on lists that were left short, which every headline repeats.
        frame_kind: What `to_frame` returns: "pandas" or "polars".
    """

    data: DataDescription
    settings: dict[str, Any]
    notes: tuple[str, ...]
    hints: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    target: Target | None = None
    asked: tuple[CheckSummary, ...] = ()
    others: tuple[CheckSummary, ...] = ()
    has_chosen_checks: bool = False
    baseline: "Audit | None" = None
    changes: tuple[Finding, ...] = ()
    leveled_down: tuple[str, ...] = ()
    providers: ProviderSummary | None = None
    cautions: tuple[str, ...] = ()
    omissions: tuple[str, ...] = ()
    frame_kind: FrameKind = "polars"

    @property
    def verdict(self) -> str:
        """It is "fail" if any check fails, "pass" if all pass, and else "inconclusive"."""
        return overall_verdict(check.worst.verdict for check in self.asked)

    @property
    def summary(self) -> str:
        """The headline: the worst finding, what was judged, and on which data."""
        return headline(self)

    @property
    def notes_in_summary(self) -> tuple[str, ...]:
        """The notes that the headline repeats. Cautions need a pass, or segments."""
        if self.verdict == PASS or "segments" in self.data:
            return (*self.omissions, *self.cautions)
        return self.omissions

    @property
    def k(self) -> int | None:
        """The length of the top of a list. None for a table of decisions, which has no top k."""
        k: int | None = self.settings["k"]
        return k

    @property
    def is_exact(self) -> bool:
        """Whether the lists were judged as they are, with no intervals."""
        return bool(self.settings.get("exact"))

    def checks(self) -> list[CheckSummary]:
        """The judged findings, gathered by metric and attribute.

        Returns:
            Those that decide the verdict, and then the others.

        Example:
            >>> import polars as pl
            >>> from evenrank import audit
            >>> table = pl.DataFrame({"sex": ["f", "m"] * 2, "hired": [1, 1, 0, 1]})
            >>> result = audit(table, group="sex", selected="hired")
            >>> [check.worst.group for check in result.checks()]
            ['f']
        """
        return [*self.asked, *self.others]

    def select(
        self, metric: str, attribute: str | None = None, segment: str | None = None
    ) -> list[Finding]:
        """All the findings of one metric.

        Args:
            metric: Its name, such as "impact_ratio".
            attribute: Only those by this column of groups. By default, those by any.
            segment: Those within this segment. By default, those over all the lists.

        Returns:
            The findings. There are none if the metric was not measured.

        Example:
            >>> import polars as pl
            >>> from evenrank import audit
            >>> table = pl.DataFrame({"sex": ["f", "m"] * 2, "hired": [1, 1, 0, 1]})
            >>> result = audit(table, group="sex", selected="hired")
            >>> [(rate.group, rate.value) for rate in result.select("selection_rate")]
            [('f', 0.5), ('m', 1.0)]
        """
        name = None if segment is None else self._segment_named(segment)
        return [
            finding
            for finding in self.findings
            if finding.metric == metric
            and attribute in (None, finding.attribute)
            and finding.segment == name
        ]

    def _segment_named(self, given: str) -> str:
        """The audit's own spelling of a segment's name."""
        segments = self.data["segments"]["parts"] if "segments" in self.data else []
        names = [segment["name"] for segment in segments]
        if (code := int(match_names([one_as_text(given)], names)[0])) == UNKNOWN:
            known = f"the segments are {listing(names)}" if names else "this audit has none"
            raise InputError(f"there is no segment {given!r}; {known}")
        return names[code]

    def find(
        self,
        metric: str,
        group: str | None = None,
        versus: str | None = None,
        category: str | None = None,
        attribute: str | None = None,
        segment: str | None = None,
    ) -> Finding:
        """The one finding with these fields.

        Args:
            metric: Its name, such as "impact_ratio".
            group: Whose figure it is. None for an overall figure, or one that names who is worst.
            versus: The second group, for a figure about two.
            category: The category of items, for a figure about one.
            attribute: The column of groups. Needed only if several have such a finding.
            segment: The segment. By default, the figure is over all the lists.

        Returns:
            The finding. If there is none, or several, an InputError lists what there is.

        Example:
            >>> import polars as pl
            >>> from evenrank import audit
            >>> table = pl.DataFrame({"sex": ["f", "m"] * 2, "hired": [1, 1, 0, 1]})
            >>> audit(table, group="sex", selected="hired").find("impact_ratio", "f").value
            0.5
        """
        offered = self.select(metric, attribute, segment)
        wanted = group, versus, category
        # An identity leaves out the group of a metric that names whoever fares worst.
        found = [each for each in offered if wanted in (_cell(each), each.identity[2:5])]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"name the attribute: {listing(each.attribute for each in found)}")
        known = list(map(_cell, offered)) or dict.fromkeys(each.metric for each in self.findings)
        raise InputError(f"no finding {metric!r} for {wanted}{within(segment)}: {listing(known)}")

    def accuracy_changes(self) -> list[AccuracyChange]:
        """The figures that are about no group, such as NDCG, beside the baseline's.

        Returns:
            What the JSON has as `baseline.accuracy`. Empty without a baseline.

        Example:
            >>> import polars as pl
            >>> from evenrank import audit
            >>> new = pl.DataFrame({"item": [1, 2], "label": [1, 0], "score": [0.9, 0.1]})
            >>> old = new.with_columns(score=-pl.col("score"))
            >>> audit(new, baseline=old, k=1, exact=True).accuracy_changes()[0]["change"]
            1.0
        """
        if self.baseline is None:
            return []
        return [
            AccuracyChange(
                metric=finding.metric,
                value=finding.value,
                baseline=comparison.baseline,
                change=comparison.change,
                change_low=comparison.change_low,
                change_high=comparison.change_high,
            )
            for finding, comparison in zip(self.findings, self._comparisons(), strict=True)
            if finding.attribute is None
        ]

    def _comparisons(self) -> Iterator[Comparison]:
        """One for each of the findings, in their order."""
        old_findings = self.baseline.findings if self.baseline else ()
        before = {finding.identity: finding.value for finding in old_findings}
        changes = {change.identity: change for change in self.changes}
        for finding in self.findings:
            old = before.get(finding.identity)
            if (change := changes.get(finding.identity)) is None:
                yield Comparison(old, None, None, None)
            else:
                yield Comparison(old, change.value, change.low, change.high)

    def to_dict(self) -> dict[str, Any]:
        """The result as `evenrank audit --json` prints it.

        Returns:
            Plain values under "verdict", "summary", "findings", "baseline", "notes", "hints",
            "data" and "settings", and under "providers" if they were named.

        Example:
            >>> import polars as pl
            >>> from evenrank import audit
            >>> table = pl.DataFrame({"sex": ["f", "m"] * 2, "hired": [1, 1, 0, 1]})
            >>> audit(table, group="sex", selected="hired").to_dict()["data"]["selected"]
            3
        """
        baseline = None
        if self.baseline is not None:
            baseline = {
                "verdict": self.baseline.verdict,
                "findings": [finding.to_dict() for finding in self.baseline.findings],
                "accuracy": self.accuracy_changes(),
                "changes": [change.to_dict() for change in self.changes],
                "leveled_down": list(self.leveled_down),
                **self.baseline._providers_entry(),
            }
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "findings": [finding.to_dict() for finding in self.findings],
            "baseline": baseline,
            "notes": list(self.notes),
            "hints": list(self.hints),
            "data": self.data,
            "settings": self.settings,
            **self._providers_entry(),
        }

    def _providers_entry(self) -> dict[str, ProviderSummary]:
        return {} if self.providers is None else {"providers": self.providers}

    def to_frame(self) -> Frame:
        """The findings as a table, as `evenrank audit -o` writes it.

        Returns:
            A row for each finding, in the kind of frame that was audited. With a baseline it has
            the columns baseline, change, change_low and change_high too, and with segments a last
            column, segment.

        Example:
            >>> import polars as pl
            >>> from evenrank import audit
            >>> table = pl.DataFrame({"sex": ["f", "m"] * 2, "hired": [1, 1, 0, 1]})
            >>> audit(table, group="sex", selected="hired").to_frame().columns[:5]
            ['metric', 'group', 'versus', 'category', 'value']
        """
        columns = {
            field.name: [getattr(finding, field.name) for finding in self.findings]
            for field in fields(Finding)
        }
        segments = columns.pop("segment")
        if self.baseline is not None:
            comparisons = list(self._comparisons())
            for name in Comparison._fields:
                columns[name] = [getattr(comparison, name) for comparison in comparisons]
        if "segments" in self.data:
            columns["segment"] = segments
        schema = {name: _COLUMN_TYPES.get(name, pl.String) for name in columns}
        return to_kind(pl.DataFrame(columns, schema), self.frame_kind)


def _cell(finding: Finding) -> tuple[str | None, str | None, str | None]:
    return finding.group, finding.versus, finding.category
