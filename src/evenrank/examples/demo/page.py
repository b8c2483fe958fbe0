"""Lay out the demo's results as a document in five steps.

Each step shows its figures, and then the commands that repeat it on the tables that the demo wrote.
"""

from functools import partial
from typing import TYPE_CHECKING

from evenrank.auditing.monitor.result import Monitoring
from evenrank.auditing.result import Audit
from evenrank.examples.demo import run as demo
from evenrank.examples.demo.job_board import DRIFT_AFTER
from evenrank.examples.demo.run import Demo, SystemAudits, TrafficResults
from evenrank.fairness.checks import INCONCLUSIVE, PASS
from evenrank.report.audit import add_appendix, add_audit
from evenrank.report.audit.cells import with_interval
from evenrank.report.audit.change import change_summary
from evenrank.report.document import Block, Code, Document, Heading, Plot, Table, Text, Verdict
from evenrank.report.plots import COLORS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_JOB_FLAGS = f"--user-group gender --category salary_band -k {demo.JOBS_SHOWN}"
_SHORTLIST_FLAGS = f"--group gender -k {demo.SHORTLIST}"
_TARGET_FLAGS = f"{_SHORTLIST_FLAGS} --min-impact {demo.RATIO} --min-exposure {demo.RATIO}"
_TRAFFIC_FLAGS = f"--pool traffic.csv {_SHORTLIST_FLAGS}"
_JOB_SYSTEMS = ("The board (SLIM)", "BN-SLIM", "Re-ranker")
_SHORTLIST_SYSTEMS = ("The board's score", "Constrained ranker", "Re-ranker")


def demo_document(result: Demo, folder: str) -> Document:
    """Build the demo's page. The full audits come last, in the report only.

    Args:
        result: What `run_demo` returned.
        folder: Where the tables were written, already quoted for a shell.
    """
    document = Document("A job board, audited and mended", "Synthetic data with planted biases")
    document.add(
        Text(
            "The data is synthetic, and every figure was computed from it in this run. The "
            "commands repeat each step, also on your own files."
        ),
        Code(f"cd {folder}"),
        *_audit_step(result),
        *_recommendations_step(result),
        *_shortlists_step(result),
        *_drift_step(result.traffic),
        *_monitor_step(result.traffic),
    )
    _add_audits(document, "Recommendations", _JOB_SYSTEMS, result.recommendations)
    _add_audits(document, "Shortlists", _SHORTLIST_SYSTEMS, result.shortlists)
    add_appendix(document, *result.recommendations, *result.shortlists)
    return document


def _commands(*lines: str) -> Code:
    """A block of shell commands, each given without the leading `evenrank`."""
    return Code("\n".join(f"evenrank {line}" for line in lines))


def _audit_step(result: Demo) -> list[Block]:
    """Step 1: the verdicts on the board's two systems."""
    jobs, people = result.recommendations.board, result.shortlists.board
    return [
        Heading("1. Audit"),
        Text("Women applied less often to well-paid jobs, and the recommender learned that."),
        Verdict(jobs.verdict, jobs.summary),
        Text("Women are as often qualified, but the score for shortlists leans on referrals."),
        Verdict(people.verdict, people.summary),
        _commands(
            f"audit recommendations.csv {_JOB_FLAGS} --test later_applications.csv",
            f"audit later_applicants.csv {_SHORTLIST_FLAGS}",
        ),
    ]


def _recommendations_step(result: Demo) -> list[Block]:
    """Step 2: equity by salary band, and NDCG, for SLIM, BN-SLIM and the re-ranker."""
    k = demo.JOBS_SHOWN
    rows = [
        [
            name,
            *(_finding_text(audit, "equity", "female", "male", band) for band in ("high", "low")),
            audit.find("ndcg").value,
            audit.verdict,
        ]
        for name, audit in zip(_JOB_SYSTEMS, result.recommendations, strict=True)
    ]
    return [
        Heading("2. Fix the recommendations"),
        Text(
            f"BN-SLIM draws each seeker's neighbours evenly from women and men: the weight that "
            f"is out of balance falls from {result.plain_imbalance:.1%} to "
            f"{result.balanced_imbalance:.1%}. That moves what people are shown, but promises no "
            f"outcome, and it can overshoot. The re-ranker is given one: within {demo.EQUITY:.0%} "
            "of parity in every salary band."
        ),
        Table(
            ["System", "High-salary jobs", "Low-salary jobs", f"NDCG@{k}", "Verdict"],
            rows,
            f"Jobs in a woman's top {k} for each in a man's (95% interval). "
            "NDCG is on later applications.",
        ),
        _commands(
            "train recommender applications.csv --users seekers.csv --user-group gender -o model",
            f"recommend model -k {k} -o balanced.csv",
            f"rerank recommendations.csv {_JOB_FLAGS} --equity {demo.EQUITY} -o equitable.csv",
        ),
    ]


def _shortlists_step(result: Demo) -> list[Block]:
    """Step 3: women's two ratios, and NDCG, for the board's score, the ranker and the re-ranker."""
    k, gap = demo.SHORTLIST, result.ranker.gaps_["cross_group"]
    bound = (result.ranker.gap_bounds_ or {})["cross_group"]
    rows = [
        [
            name,
            *(
                _finding_text(audit, metric, "female")
                for metric in ("impact_ratio", "exposure_ratio")
            ),
            audit.find("ndcg").value,
            audit.verdict,
        ]
        for name, audit in zip(_SHORTLIST_SYSTEMS, result.shortlists, strict=True)
    ]
    return [
        Heading("3. Fix the shortlists"),
        Text(
            f"The constrained ranker learns a new score from earlier postings, with a cross-group "
            f"gap of {gap:.3f} there (target {demo.TOLERANCE}) and of at most {bound:.3f} on new "
            "ones. It ranks without knowing anyone's "
            f"gender. The re-ranker shifts the board's own score until both ratios reach "
            f"{demo.RATIO}. It uses gender to decide, which the law forbids in some places."
        ),
        Table(
            ["System", "Impact ratio", "Exposure ratio", f"NDCG@{k}", "Verdict"],
            rows,
            f"Women against the best-off group in the top {k} of later postings (95% interval).",
        ),
        _commands(
            f"train ranker applicants.csv --group gender --tolerance {demo.TOLERANCE} -o ranker",
            "score ranker later_applicants.csv -o scored.csv",
            f"audit scored.csv {_SHORTLIST_FLAGS} --baseline later_applicants.csv",
            f"rerank later_applicants.csv {_TARGET_FLAGS} -o shortlists.csv --save offsets",
        ),
    ]


def _monitors(traffic: TrafficResults) -> dict[str, Monitoring]:
    """The monitor's result for each way of re-ranking, by its name on the page."""
    return {"Saved offsets": traffic.frozen, "Live re-ranker": traffic.live}


def _weekly_impact_ratios(monitoring: Monitoring) -> list[float]:
    return monitoring.to_frame().filter(metric="impact_ratio")["value"].to_list()


def _drift_step(traffic: TrafficResults) -> list[Block]:
    """Step 4: the weekly impact ratio under saved offsets and under the live re-ranker."""
    last_week = len(_weekly_impact_ratios(traffic.live))
    weeks = [1, DRIFT_AFTER, (DRIFT_AFTER + last_week) // 2, last_week]
    rows = []
    for name, monitoring in _monitors(traffic).items():
        ratios = _weekly_impact_ratios(monitoring)
        rows.append([name, *(ratios[week - 1] for week in weeks)])
    return [
        Heading("4. Hold it on drifting traffic"),
        Text(
            f"After week {DRIFT_AFTER}, the board's score leans on referrals a little more each "
            "week. The offsets that the re-ranker saved stay as they were. The live re-ranker "
            "steers each list by the totals so far."
        ),
        Table(["Remedy", *(f"Week {week}" for week in weeks)], rows, "The week's impact ratio"),
        Plot(partial(_draw_weeks, traffic), "Week by week. The band breaks the four-fifths rule."),
        _commands(
            "rerank traffic.csv --offsets offsets -o frozen.csv",
            f"rerank traffic.csv {_TARGET_FLAGS} --live --settle {demo.SETTLE} -o live.csv",
        ),
    ]


def _draw_weeks(traffic: TrafficResults, figure: "Figure") -> None:
    """Plot each system's impact ratio by week, with an arrow at the monitor's alarm."""
    axes, threshold = figure.add_subplot(), traffic.audit.settings["min_impact"]
    colors, lowest = (COLORS[1], COLORS[0]), 1.0
    for (name, monitoring), color in zip(_monitors(traffic).items(), colors, strict=True):
        ratios = _weekly_impact_ratios(monitoring)
        lowest = min(lowest, *ratios)
        axes.plot(range(1, len(ratios) + 1), ratios, "o-", color=color, label=name, markersize=4)
        if (week := monitoring.alarm) is not None:
            axes.annotate(
                "monitor's alarm",
                (week, ratios[week - 1]),
                xytext=(-75, -22),
                textcoords="offset points",
                arrowprops={"arrowstyle": "->", "color": color},
            )
    axes.axhline(demo.RATIO, color=COLORS[-1], linestyle="--", linewidth=0.8, label="Target")
    axes.axhspan(0, threshold, color="#fbe9e0", zorder=0)
    axes.set(xlabel="Week", ylabel="Impact ratio", ylim=(lowest - 0.05, 1.02))
    axes.legend(loc="lower left")


def _monitor_step(traffic: TrafficResults) -> list[Block]:
    """Step 5: the monitor's alarms, and the live lists' audit. After an alarm it cannot pass."""
    alarms = []
    for name, monitoring in _monitors(traffic).items():
        if monitoring.alarm is None:
            alarms.append(f"{name}: no alarm.")
        else:
            alarms.append(f"{name}: an alarm in week {monitoring.alarm}.")
    audit = traffic.audit
    verdict, summary = audit.verdict, f"These are the live lists. {audit.summary}"
    if verdict == PASS and traffic.live.alarm is not None:
        verdict = INCONCLUSIVE
        summary += f" But they raised an alarm in week {traffic.live.alarm}."
    return [
        Heading("5. Monitor"),
        Text(
            f"The monitor looks every week for a ratio under {audit.settings['min_impact']:g}. "
            f"{' '.join(alarms)} No alarm is not a pass, so an audit has the last word."
        ),
        _commands(
            *(f"monitor {name}.csv --period week {_TRAFFIC_FLAGS}" for name in ("frozen", "live")),
            f"audit live.csv {_TRAFFIC_FLAGS}",
        ),
        Verdict(verdict, summary),
    ]


def _finding_text(audit: Audit, *key: str) -> str:
    """The value and interval of the finding that `Audit.find(*key)` names."""
    return with_interval(audit.find(*key))


def _add_audits(
    document: Document, topic: str, names: tuple[str, ...], audits: SystemAudits
) -> None:
    """Add the board's audit in full, then each correction's changes from it, to the report only."""
    details = Document("")
    details.add(Heading(f"{topic}: the board's audit"))
    add_audit(details, audits.board, terminal=False)
    for name, audit in zip(names[1:], audits[1:], strict=True):
        details.add(Heading(f"{topic}: {name}, beside the board"))
        details.add(*change_summary(audit), Verdict(audit.verdict, audit.summary))
    document.add(*details.blocks("report"), only="report")
