"""The page of a re-ranker's evaluation: what each target reaches and costs, and the best one."""

from evenrank.evaluation.reranker_sweep.results import NO_TARGET, RerankerEvaluation, Setting
from evenrank.keywords import NO_LIMIT
from evenrank.models.reranker.cost.figures import Cost, Totals
from evenrank.models.reranker.outcomes import describe_misses
from evenrank.report.cost import changed_share, ndcg_change, percent, worst_payer
from evenrank.report.document import Block, Bullets, Document, Heading, Table, Text, Verdict
from evenrank.report.reranking import add_reranking, reranking_headline
from evenrank.report.tradeoff import tradeoff_blocks


def evaluation_document(evaluation: RerankerEvaluation, source: str) -> Document:
    """The whole page. `source` names the data, under the title."""
    fix, settings = evaluation.reranking, evaluation.settings
    document = Document("Re-ranking under each target", source)
    misses = [
        f"Not met at {setting.name}: {describe_misses(setting.outcomes)}."
        for setting in settings
        if not setting.satisfied
    ]
    document.add(
        Verdict(*evaluation.headline, headline=True),
        *map(Text, evaluation.rewriting.sentences()),
        *_outcome_blocks(evaluation),
        Bullets(misses),
        *_cost_tables(settings),
    )
    if len(settings) > 1:
        document.add(*tradeoff_blocks(evaluation.tradeoff, "Figures of the fitted lists."))
    document.add(
        Heading(f"The fitted lists, at {evaluation.tested.name}"),
        Text(reranking_headline(fix).text),
    )
    add_reranking(document, fix, evaluation.audit, headline=False)
    return document


def _outcome_blocks(evaluation: RerankerEvaluation) -> list[Block]:
    """For each setting, the swept figure in the fitted lists and in the held-out half."""
    fitted, held_out = evaluation.figures(), evaluation.figures(held_out=True)
    rows: list[list[object]] = [[NO_TARGET, fitted[0], "", held_out[0], None]]
    for setting, reached, new in zip(evaluation.settings, fitted[1:], held_out[1:], strict=True):
        rows.append([setting.name, reached, setting.satisfied, new, setting.headline.verdict])
    note = (
        "Fitted is all the lists, as re-ranking chooses them. Held out is half of them under "
        "offsets fitted to the other half, as new lists would be. Met is about the first and the "
        "verdict about the second, each for the whole target."
    )
    if evaluation.tested.target.capacity is not None:
        note += " Each half has half of the capacities, and its use of them is doubled here."
    columns = ["Setting", "Fitted", "Met", "Held out", "Verdict"]
    return [Table(columns, rows, evaluation.tradeoff.fairness.name), Text(note, quiet=True)]


def _cost_tables(settings: list[Setting]) -> list[Table]:
    """What each setting costs all the lists, and what it costs those who pay most."""
    has_ndcg = settings[0].cost.ndcg_before is not None
    measures = ["Rows changed", "Loss", *(["NDCG"] if has_ndcg else [])]

    def figures(totals: Totals) -> list[str | None]:
        cells = [changed_share(totals), percent(totals.loss), percent(ndcg_change(totals), "+")]
        return cells[: len(measures)]

    costs = [
        [setting.name, *figures(setting.cost), setting.cost.lists_over_half, _limit(setting.cost)]
        for setting in settings
    ]
    payers = [
        [setting.name, payer[0], *figures(payer[1])]
        for setting in settings
        if (payer := worst_payer(setting.cost))
    ]
    tables = [
        Table(["Setting", *measures, "Lose over half", "Limit"], costs, "Cost"),
        Table(["Setting", "Lists", *measures], payers, "Who pays most"),
    ]
    return [table for table in tables if table.rows]


def _limit(cost: Cost) -> str:
    """The limit on a list's changes that the fit ended at, and where it began if it rose."""
    ended = NO_LIMIT if cost.max_changed is None else str(cost.max_changed)
    return ended if cost.raised_from is None else f"{ended}, up from {cost.raised_from}"
