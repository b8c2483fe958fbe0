"""The page of a re-ranker's evaluation: what each target reaches and costs, and the best one."""

from evenrank.errors import capitalised
from evenrank.evaluation.reranker_sweep.results import NO_TARGET, RerankerEvaluation, Setting
from evenrank.keywords import NO_LIMIT
from evenrank.models.reranker.cost.figures import Cost, CostTotals
from evenrank.report.cost import changed_share, ndcg_change, percent, worst_payer
from evenrank.report.document import Bullets, Document, Heading, Table, Text, Verdict
from evenrank.report.reranking import add_reranking, reranking_headline
from evenrank.report.tradeoff import tradeoff_blocks


def evaluation_document(evaluation: RerankerEvaluation, source: str) -> Document:
    """The whole page. `source` names the data, under the title."""
    fix, settings = evaluation.reranking, evaluation.settings
    document = Document("Re-ranking under each target", source)
    document.add(
        Verdict(*evaluation.headline, headline=True),
        *map(Text, evaluation.rewriting.sentences()),
        _fitted_table(evaluation),
        Bullets([f"{capitalised(setting.miss)}." for setting in settings if not setting.satisfied]),
        *_payer_tables(settings),
        _held_out_table(evaluation),
    )
    if len(settings) > 1:
        document.add(*tradeoff_blocks(evaluation.tradeoff, "Figures of the fitted lists."))
    document.add(
        Heading(f"The fitted lists, at {evaluation.tested.name}"),
        Text(reranking_headline(fix).text),
    )
    add_reranking(document, fix, evaluation.audit, headline=False)
    return document


def _fitted_table(evaluation: RerankerEvaluation) -> Table:
    """Whether the given lists meet each setting, the swept figure in them, and the cost."""
    before, *reached = evaluation.figures()
    measures = [*_measures(evaluation.tested.cost), "Lose over half", "Limit"]
    rows: list[list[object]] = [[NO_TARGET, "", before, *[None] * len(measures)]]
    for setting, figure in zip(evaluation.settings, reached, strict=True):
        cost = setting.cost
        costs = [*_measures(cost).values(), cost.lists_over_half, _limit(cost)]
        rows.append([setting.name, setting.satisfied, figure, *costs])
    caption = f"The given lists, re-ranked. Figure: {evaluation.tradeoff.fairness.name}."
    return Table(["Setting", "Met", "Figure", *measures], rows, caption)


def _held_out_table(evaluation: RerankerEvaluation) -> Table:
    """The swept figure in the held-out half, and the verdict on each setting's whole target."""
    before, *reached = evaluation.figures(held_out=True)
    rows: list[list[object]] = [[NO_TARGET, before, None]]
    for setting, figure in zip(evaluation.settings, reached, strict=True):
        rows.append([setting.name, figure, setting.headline.verdict])
    note = ""
    if evaluation.tested.target.capacity is not None:
        note = "Each half has half of every capacity, rounded up."
    caption = "New lists: half of the given ones, under offsets fitted to the other half."
    return Table(["Setting", "Figure", "Verdict"], rows, caption, note)


def _payer_tables(settings: list[Setting]) -> list[Table]:
    """What each setting costs those who pay most, if anyone pays."""
    columns, rows = [], []
    for setting in settings:
        if payer := worst_payer(setting.cost):
            measures = _measures(setting.cost, payer[1])
            columns = ["Setting", "Lists", *measures]
            rows.append([setting.name, payer[0], *measures.values()])
    return [Table(columns, rows, "Who pays most, by the loss")] if rows else []


def _measures(cost: Cost, part: CostTotals | None = None) -> dict[str, str | None]:
    """By column, the cells of a `cost` or of a `part` of its lists. NDCG needs labels."""
    totals = cost if part is None else part
    cells = {"Rows changed": changed_share(totals), "Loss": percent(totals.loss)}
    if cost.ndcg_before is not None:
        cells["NDCG"] = percent(ndcg_change(totals), "+")
    return cells


def _limit(cost: Cost) -> str:
    """The limit on a list's changes that the fit ended at, and where it began if it rose."""
    ended = NO_LIMIT if cost.max_changed is None else str(cost.max_changed)
    return ended if cost.raised_from is None else f"{ended}, up from {cost.raised_from}"
