"""The demo's story, and the commands that tell it again from its tables."""

from evenrank.auditing.result import Audit
from evenrank.examples.demo import run as demo
from evenrank.examples.demo.run import Demo, Story
from evenrank.report.audit import add_appendix, add_audit
from evenrank.report.audit.cells import with_interval
from evenrank.report.audit.change import change_summary
from evenrank.report.document import Code, Document, Heading, Table, Text, Verdict

_SEEKERS = f"--user-group gender --category salary_band -k {demo.JOBS_SHOWN}"
_SHORTLISTS = f"--group gender -k {demo.SHORTLIST}"
COMMANDS = (
    "# Jobs recommended to seekers",
    f"evenrank audit recommendations.csv {_SEEKERS} --test later_applications.csv",
    "evenrank train recommender applications.csv --users seekers.csv --user-group gender "
    "-o recommender",
    f"evenrank recommend recommender -k {demo.JOBS_SHOWN} -o balanced.csv",
    f"evenrank rerank recommendations.csv {_SEEKERS} --equity {demo.EQUITY} -o equitable.csv",
    "# Applicants shortlisted for employers",
    f"evenrank audit later_applicants.csv {_SHORTLISTS}",
    "evenrank train ranker applicants.csv --group gender --constraint cross_group "
    f"--tolerance {demo.TOLERANCE} -o ranker",
    "evenrank score ranker later_applicants.csv -o scored.csv",
    f"evenrank audit scored.csv {_SHORTLISTS} --baseline later_applicants.csv",
    f"evenrank rerank later_applicants.csv {_SHORTLISTS} --min-exposure {demo.MIN_EXPOSURE} "
    "-o shortlists.csv",
)
_JOB_SYSTEMS = ("The board (SLIM)", "BN-SLIM", "Re-ranker")
_SHORTLIST_SYSTEMS = ("The board's score", "Constrained ranker", "Re-ranker")


def demo_document(result: Demo, folder: str) -> Document:
    """`folder` holds the tables, and is already quoted for a shell."""
    sizes = {name: table.height for name, table in result.tables.items()}
    document = Document("A job board, audited and mended", "Synthetic data with planted biases")
    document.add(
        Text(
            f"This data is synthetic: {sizes['seekers']:,} seekers, {sizes['jobs']:,} jobs and "
            f"{sizes['later_applicants']:,} applicants to shortlist, with two planted biases. "
            "Every figure below was computed from it in this run."
        )
    )
    _add_recommendations(document, result)
    _add_shortlists(document, result)
    document.add(
        Heading("3. Do it yourself"),
        Text("These commands repeat the steps. Swap in the names of your own files."),
        Code("\n".join([f"cd {folder}", *COMMANDS])),
    )
    _add_audits(document, "Recommendations", _JOB_SYSTEMS, result.recommendations)
    _add_audits(document, "Shortlists", _SHORTLIST_SYSTEMS, result.shortlists)
    add_appendix(document, *result.recommendations, *result.shortlists)
    return document


def _add_recommendations(document: Document, result: Demo) -> None:
    story, k = result.recommendations, demo.JOBS_SHOWN
    rows = [
        [
            name,
            *(_value(audit, "equity", "female", "male", band) for band in ("high", "low")),
            audit.find("ndcg").value,
            audit.verdict,
        ]
        for name, audit in zip(_JOB_SYSTEMS, story, strict=True)
    ]
    document.add(
        Heading("1. Jobs recommended to seekers"),
        Text("Planted: women applied less often to well-paid jobs, and the board learned that."),
        Verdict(story.board.verdict, story.board.summary),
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
    )


def _add_shortlists(document: Document, result: Demo) -> None:
    story, k = result.shortlists, demo.SHORTLIST
    gap = result.ranker.gaps_["cross_group"]
    rows = [
        [
            name,
            *(_value(audit, metric, "female") for metric in ("impact_ratio", "exposure_ratio")),
            audit.find("ndcg").value,
            audit.verdict,
        ]
        for name, audit in zip(_SHORTLIST_SYSTEMS, story, strict=True)
    ]
    document.add(
        Heading("2. Applicants shortlisted for employers"),
        Text("Planted: women are as often qualified, but the board's score leans on referrals."),
        Verdict(story.board.verdict, story.board.summary),
        Text(
            f"The constrained ranker learns a new score from earlier postings, with a cross-group "
            f"gap of {gap:.3f} (target {demo.TOLERANCE}), and ranks without knowing anyone's "
            f"gender. The re-ranker shifts the board's own score to reach an exposure ratio of "
            f"{demo.MIN_EXPOSURE}, and promises nothing else. It uses gender to decide, which the "
            "law forbids in some places."
        ),
        Table(
            ["System", "Impact ratio", "Exposure ratio", f"NDCG@{k}", "Verdict"],
            rows,
            f"Women against the best-off group in the top {k} of later postings (95% interval).",
        ),
    )


def _value(audit: Audit, *key: str) -> str:
    return with_interval(audit.find(*key))


def _add_audits(document: Document, topic: str, names: tuple[str, ...], story: Story) -> None:
    """The board's audit in full, and each remedy beside it, for the report alone."""
    details = Document("")
    details.add(Heading(f"{topic}: the board's audit"))
    add_audit(details, story.board, terminal=False)
    for name, audit in zip(names[1:], story[1:], strict=True):
        details.add(Heading(f"{topic}: {name}, beside the board"))
        details.add(*change_summary(audit), Verdict(audit.verdict, audit.summary))
    document.add(*details.blocks("report"), only="report")
