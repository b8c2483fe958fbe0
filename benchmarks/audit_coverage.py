"""Simulate audits, to measure their intervals' coverage and width, and the rate of false alarms.

python benchmarks/audit_coverage.py [--audits 500] [CASE ...]
"""

import argparse
from collections import defaultdict
from functools import partial

import numpy as np
import polars as pl

from evenrank import audit

TRUTH_ROWS = 1_500_000
WITHOUT_INTERVAL = (
    "z_score",
    "p_value",
    "adjusted_p_value",
    "gap_within_segments",
    "gap_between_segments",
)


def applicants(rng, *, queries=200, each=30, shares=(0.6, 0.4), penalty=0.4, people=None):
    """Lists of applicants, in which the last group's scores are lowered by `penalty` on average.

    The penalty varies between queries. The column `old` is the score of an earlier system with
    twice that penalty. With `people`, the rows are drawn from that many people, who each apply to
    several queries with the same ability, so rows are correlated across queries.
    """
    query = np.repeat(np.arange(queries), each)
    person = np.arange(len(query))
    if people:
        person = np.concatenate([rng.choice(people, each, replace=False) for _ in range(queries)])
    group = rng.choice(len(shares), person.max() + 1, p=shares)[person]
    ability = 0.8 * rng.normal(size=person.max() + 1)[person] + 0.6 * rng.normal(size=len(query))
    spread = rng.normal(1, 1, queries)[query] if queries >= 10 else 1
    bias = penalty * spread * (group == len(shares) - 1)
    score = ability - bias + rng.normal(0, 0.3, queries)[query] * (queries >= 10)
    return pl.DataFrame(
        {
            "query": query,
            "person": person,
            "group": group,
            "label": ability + rng.normal(size=len(query)) > 0.7,
            "score": score,
            "old": score - bias + rng.normal(0, 0.2, len(query)),
        }
    )


def recommendations(rng, *, users=400, each=20):
    """Users' lists, in which women (30%) get fewer items of one category, and noisier scores."""
    query = np.repeat(np.arange(users), each)
    is_woman = (rng.random(users) < 0.3)[query]
    kind = rng.choice(["common", "other", "rare"], len(query), p=[0.5, 0.47, 0.03])
    ability = rng.normal(size=len(query)) + rng.normal(size=users)[query] * (kind == "common")
    score = ability + rng.normal(size=len(query)) * (0.6 + is_woman)
    bias = 0.6 * is_woman * (kind == "common")
    return pl.DataFrame(
        {
            "query": query,
            "gender": np.where(is_woman, "f", "m"),
            "kind": kind,
            "label": ability > 1,
            "score": score - bias,
            "old": score - 2 * bias,
        }
    )


def in_segments(rng, *, segments=20, **shape):
    """Applicants in segments with different cutoffs. Group 1 applies more where those are high."""
    table = applicants(rng, **shape)
    segment = table["query"].to_numpy() % segments
    moves = rng.random(table.height) < 0.3 * segment / segments
    table = table.with_columns(segment=segment, group=np.where(moves, 1, table["group"]))
    return table.with_columns(hired=pl.col("score") > segment / segments)


def decisions(rng, *, lists=False, **shape):
    """Hiring decisions. Unless `lists`, there is no query column and the rows are independent."""
    table = in_segments(rng, **shape if lists else {**shape, "each": 1})
    columns = ["group", "segment", "hired", "label"]
    if lists:
        columns.append("query")
    return table.select(columns)


def counts(rng, **shape):
    """The same decisions, as counts of applicants and hires by group and segment."""
    table = decisions(rng, **shape).group_by("group", "segment")
    return table.agg(pl.col("hired").sum(), applied=pl.len())


RANKED = {"group": "group"}
DECIDED = {**RANKED, "selected": "hired"}
COUNTED = {**DECIDED, "count": "applied"}
# name: (table maker, audit arguments)
CASES = {
    "queries": (applicants, RANKED),
    "few-queries": (partial(applicants, queries=15), RANKED),
    "one-list": (partial(applicants, queries=1, each=2000), {**RANKED, "k": 400}),
    "three-lists": (partial(applicants, queries=3, each=400), {**RANKED, "k": 60}),
    "people": (partial(applicants, people=600), {**RANKED, "person": "person"}),
    "users": (recommendations, {"user_group": "gender", "category": "kind"}),
    "nearly-fair": (partial(applicants, penalty=0.03), RANKED),
    "tiny-group": (partial(applicants, queries=60, shares=(0.5, 0.495, 0.005)), RANKED),
    "six-groups": (partial(applicants, shares=[1 / 6] * 6), RANKED),
    "decisions": (partial(decisions, queries=2000), DECIDED),
    "decisions-in-lists": (partial(decisions, lists=True), {**DECIDED, "by": "segment"}),
    "small-counts": (partial(counts, queries=80, segments=1), COUNTED),
    "counts-in-segments": (partial(counts, queries=6000), {**COUNTED, "by": "segment"}),
    "sparse-segments": (partial(counts, queries=300, segments=100), {**COUNTED, "by": "segment"}),
    "segments": (partial(in_segments, queries=600), {**RANKED, "by": "segment"}),
}


def run_audit(table, arguments, **more):
    """Audit `table`, and return the findings and the changes from `old` that have intervals.

    Each is keyed by (name, attribute, category, group, versus, segment).
    """
    old = table.with_columns(score="old") if "old" in table and "by" not in arguments else None
    result = audit(table, baseline=old, **arguments, **more)
    return {
        (
            prefix + finding.metric + (" in segments" if finding.segment else ""),
            finding.attribute,
            finding.category,
            finding.group,
            finding.versus,
            finding.segment,
        ): finding
        for prefix, findings in [("", result.findings), ("change in ", result.changes)]
        for finding in findings
        if finding.metric not in WITHOUT_INTERVAL
    }


def true_values(make, arguments, rows):
    """Estimate the population's figures, by auditing `rows` rows of many such tables together."""
    rng, tables, total = np.random.default_rng(12345), [], 0
    while total < rows:
        table = make(rng)
        apart = [pl.col(name) + total for name in ("query", "person") if name in table.columns]
        tables.append(table.with_columns(apart))
        total += table["applied"].sum() if "applied" in table else table.height
    findings = run_audit(pl.concat(tables), arguments, resamples=50)
    return {name: finding.value for name, finding in findings.items()}


def calibration(case, audits, truth_rows=TRUTH_ROWS, resamples=1000):
    """By metric: its simultaneous coverage, and its intervals' relative width.

    Coverage is the share of audits whose intervals hold the truth for all the metric's groups at
    once. The median width is divided by that of the narrowest fixed margin that would have covered
    95% of the estimates. The largest such ratio among the metric's findings is given.
    """
    make, arguments = CASES[case]
    truth = true_values(make, arguments, truth_rows)
    rng = np.random.default_rng(0)
    covered, errors, widths = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in range(audits):
        findings = run_audit(make(rng), arguments, random_state=seed, resamples=resamples)
        holds = defaultdict(lambda: True)
        for name, found in findings.items():
            if truth.get(name) is None:
                continue
            low = -np.inf if found.low is None else found.low
            high = np.inf if found.high is None else found.high
            family = (*name[:3], name[4] is None)
            holds[family] &= low - 1e-9 <= truth[name] <= high + 1e-9
            if found.value is not None:
                errors[name].append(abs(found.value - truth[name]))
                widths[name].append(high - low)
        for family, held in holds.items():
            covered[family[0]].append(held)
    excess = defaultdict(list)
    for name in errors:
        needed = 2 * np.quantile(errors[name], 0.95)
        if needed > 1e-9:
            excess[name[0]].append(np.median(widths[name]) / needed)
    return {
        metric: (np.mean(held), max(excess[metric], default=np.nan))
        for metric, held in covered.items()
    }


def impact_findings(audits, **shape):
    """Yield the impact ratios of each of `audits` simulated audits."""
    rng = np.random.default_rng(1)
    for seed in range(audits):
        table = applicants(rng, **shape).drop("label", "score").rename({"old": "score"})
        yield audit(table, group="group", random_state=seed).select("impact_ratio")


def false_alarms(audits):
    """The share of audits of six equal groups that show any of them behind another."""
    runs = impact_findings(audits, shares=[1 / 6] * 6, penalty=0)
    return np.mean([any(finding.high < 1 for finding in findings) for findings in runs])


def false_alarms_in_segments(audits):
    """The share of audits of equal groups in 20 segments that show a group behind in any."""
    rng, alarms = np.random.default_rng(2), {"lists": [], "counts": []}
    for seed in range(audits):
        tables = in_segments(rng, penalty=0).drop("label"), counts(rng, penalty=0, queries=60_000)
        for raised, table, arguments in zip(
            alarms.values(), tables, (RANKED, COUNTED), strict=True
        ):
            result = audit(
                table,
                **arguments,
                by="segment",
                checks="impact_ratio",
                min_impact=1,
                random_state=seed,
            )
            raised.append(
                any(finding.segment and finding.verdict == "fail" for finding in result.findings)
            )
    return {name: np.mean(raised) for name, raised in alarms.items()}


def planted(audits):
    """The mean planted impact ratio, and the share of audits in which it fails."""
    worst = [findings[-1] for findings in impact_findings(audits, penalty=0.26)]
    return np.mean([finding.value for finding in worst]), np.mean(
        [finding.verdict == "fail" for finding in worst]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", default=[*CASES, "false-alarms", "segment-alarms", "planted"]
    )
    parser.add_argument("--audits", type=int, default=500)
    options = parser.parse_args()
    for case in options.cases:
        if case == "false-alarms":
            print(f"six equal groups: false alarms in {false_alarms(options.audits):.1%} of audits")
        elif case == "segment-alarms":
            for name, share in false_alarms_in_segments(options.audits).items():
                print(f"20 fair segments of {name}: false alarms in {share:.1%} of audits")
        elif case == "planted":
            print("planted impact ratio {:.2f}: fails in {:.1%}".format(*planted(options.audits)))
        else:
            print(f"{case}: coverage, and width over need")
            for metric, (coverage, width) in calibration(case, options.audits).items():
                print(f"  {metric:36} {coverage:6.1%} {width:6.2f}")


if __name__ == "__main__":
    main()
