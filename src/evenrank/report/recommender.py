"""The page of a recommender's evaluation: its systems side by side, the trade-off, the audits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenrank.auditing.result import Audit
from evenrank.evaluation.recommender.audits import UNSEEN_PER_USER
from evenrank.evaluation.recommender.results import (
    Measured,
    RecommenderEvaluation,
    comparison_of,
    measure_inequity,
)
from evenrank.fairness.checks import Finding
from evenrank.metrics.record import METRICS
from evenrank.report.audit import add_appendix, add_details
from evenrank.report.audit.summary import verdict_list
from evenrank.report.cost import cost_blocks
from evenrank.report.document import (
    Bullets,
    Document,
    Heading,
    Table,
    Text,
    Verdict,
    cell_text,
    range_text,
)
from evenrank.report.reranking import outcome_blocks
from evenrank.report.tradeoff import tradeoff_blocks


def evaluation_document(evaluation: RecommenderEvaluation, source: str) -> Document:
    """The whole page. `source` names the data, under the title."""
    data, tested, baseline = evaluation.data, evaluation.tested, evaluation.baseline
    document = Document(f"{tested.name} on held-out data", source)
    document.add(Verdict(*evaluation.headline, headline=True))
    zone = f" Times with no zone are those of {data.timezone}." if data.timezone else ""
    document.add(
        Text(
            f"{len(data):,} interactions of {len(data.users):,} users with {len(data.items):,} "
            f"items. Held out: {evaluation.split}.{zone}"
        ),
        *map(Text, data.rewriting.sentences()),
        Text(accuracy_change(evaluation)),
        *overview_tables(evaluation),
    )
    if evaluation.tradeoff is not None:
        document.add(*tradeoff_blocks(evaluation.tradeoff))
    if fixes := tested.system.fixes:
        shown = next((fold for fold, fix in enumerate(fixes) if not fix.satisfied), 0)
        where = f", on fold {shown + 1} of {len(fixes)}" if len(fixes) > 1 else ""
        document.add(Heading(f"The fitted lists{where}"), *outcome_blocks(fixes[shown]))
    if evaluation.cost is not None:
        lead = f"Each user has a list in each of {len(fixes)} folds." if len(fixes) > 1 else ""
        document.add(
            Heading("What the target costs"), *cost_blocks(evaluation.cost, evaluation.k, lead)
        )
    add_audits(document, evaluation, f"Audit of {tested.name}, against {baseline.name}")
    return document


def add_audits(document: Document, evaluation: RecommenderEvaluation, heading: str) -> None:
    """Append the audits of the tested system's lists and scores, and their metrics' definitions.

    Nothing is added if there are neither groups nor providers to audit.
    """
    lists, pairwise = evaluation.tested.audit, evaluation.pairwise
    groups = evaluation.data.user_groups or evaluation.data.item_groups
    if groups is None and not lists.select("provider_gini"):
        return
    if evaluation.tested.system.target is None:
        document.add(Heading(heading), *verdict_list(lists))
    else:
        document.add(Heading(heading), Bullets(lists.notes), only="report")
    add_details(document, lists)
    if pairwise is not None:
        document.add(
            Heading("Pairwise audit of the scores"),
            Text(
                "On the first fold, and before any target's offsets. A pair is a held-out item and "
                f"one of {UNSEEN_PER_USER} drawn at random from those that its user never touched; "
                "it is an error if the second scores higher.",
                quiet=True,
            ),
            _pairwise_table(pairwise),
        )
        if pairwise.checks():
            add_details(document, replace(pairwise, asked=(), others=pairwise.asked))
    add_appendix(document, *filter(None, [lists, pairwise]))


def accuracy_change(evaluation: RecommenderEvaluation) -> str:
    """The tested system's gain or cost in NDCG, with its paired interval."""
    tested, baseline = evaluation.tested, evaluation.baseline
    change = next(
        change for change in tested.audit.changes if (change.metric, change.group) == ("ndcg", None)
    )
    share = f" ({tested.ndcg / baseline.ndcg - 1:+.1%})" if baseline.ndcg else ""
    return (
        f"NDCG@{evaluation.k} is {cell_text(tested.ndcg)} for {tested.name} and "
        f"{cell_text(baseline.ndcg)} for {baseline.name}{share}. The 95% interval of the "
        f"difference is {range_text(change.low, change.high)}."
    )


def overview_tables(evaluation: RecommenderEvaluation) -> list[Table]:
    """The tables of accuracy, balance, equity and concentration, less any that would be empty.

    To keep a sweep readable, figures by group are shown only for the popularity baseline, the
    tested system and the models that it is built on or compared with.
    """
    tested = evaluation.tested
    main = [
        evaluation.systems[0].system,
        tested.system.baseline,
        tested.system.model,
        tested.system,
    ]
    chosen = [measured for measured in evaluation.systems if measured.system in main]
    tables = [
        _accuracy_table(evaluation, chosen),
        _balance_table(evaluation),
        _category_table(evaluation.k, chosen),
        _item_table(evaluation.k, chosen),
        _market_table(evaluation),
    ]
    return [table for table in tables if table.rows]


def _accuracy_table(evaluation: RecommenderEvaluation, by_group: list[Measured]) -> Table:
    """A row for each system, and under those in `by_group` a row for each group of users."""
    k, rows = evaluation.k, []
    for measured in evaluation.systems:
        findings = measured.audit.select("ndcg")
        for ndcg in findings if any(measured is shown for shown in by_group) else findings[:1]:
            overall = ndcg.group is None
            others = ("precision", "recall", "coverage")
            rows.append(
                [
                    measured.name if overall else "",
                    "all" if overall else ndcg.group,
                    ndcg.value,
                    range_text(ndcg.low, ndcg.high),
                    *(measured.audit.find(metric, ndcg.group).value for metric in others),
                    measured.item_coverage if overall else "",
                ]
            )
    columns = ["Model", "Users", "NDCG", "95% interval", "Precision", "Recall", "Served", "Items"]
    caption = (
        f"Accuracy at {k}. Coverage is the share of users served, and of items shown to anyone."
    )
    return Table(columns, rows, caption)


def _balance_table(evaluation: RecommenderEvaluation) -> Table:
    """Each trained model's mean share of neighbourhood weight on each group."""
    models = [
        measured
        for measured in evaluation.systems
        if measured.system.balances and not measured.system.target
    ]
    settings, data = evaluation.tested.system.settings, evaluation.data
    groups = data.user_groups if settings and settings.neighbors == "users" else data.item_groups
    rows = [
        [
            measured.name,
            *np.mean([balance.shares for balance in measured.system.balances], axis=0).tolist(),
            measured.imbalance,
        ]
        for measured in models
    ]
    caption = (
        "Neighbourhoods: each group's mean share of the weight, and the share that is misplaced."
    )
    names = [f"Weight on {name}" for name in groups.names] if groups else []
    return Table(["Model", *names, "Imbalance"], rows, caption)


def _category_table(k: int, systems: list[Measured]) -> Table:
    """E@k of each category, with a column for each system. The last one is the tested system."""
    tested = systems[-1]
    equities = tested.equities(of_categories=True)
    is_one_pair = len({(finding.group, finding.versus) for finding in equities}) == 1
    histories = {
        title: findings
        for title, metric in [("Profile share", "profile_share"), ("Mean rating", "mean_rating")]
        if (findings := tested.audit.select(metric))
    }
    by_system = [system.equity_values(of_categories=True) for system in systems]
    rows: list[list[object]] = [
        [
            finding.category if is_one_pair else f"{finding.category}: {_pair(finding)}",
            *(values.get(comparison_of(finding)) for values in by_system),
            range_text(finding.low, finding.high),
            *(_for_both_groups(findings, finding) for findings in histories.values()),
        ]
        for finding in equities
    ]
    if rows:
        means, count = measure_inequity(systems, of_categories=True)
        blanks = [""] * (1 + len(histories))
        rows.append([f"Mean |ln E| of {count}", *means.values(), *blanks])
    whose = _pair(equities[0]) if is_one_pair else "one group / another"
    caption = f"E@{k} by category ({whose}), beside the two groups' own histories."
    names = [system.name for system in systems]
    return Table(["Category", *names, "95% interval", *histories], rows, caption)


def _item_table(k: int, systems: list[Measured]) -> Table:
    """E@k between groups of items, for each system."""
    rows = [
        [measured.name, _pair(finding), finding.value, range_text(finding.low, finding.high)]
        for measured in systems
        for finding in measured.equities(of_categories=False)
    ]
    caption = f"E@{k} of the items: places in the lists per test item, one group's over another's."
    return Table(["Model", "Groups", f"E@{k}", "95% interval"], rows, caption)


def _market_table(evaluation: RecommenderEvaluation) -> Table:
    """How concentrated each system's slots are on providers and items."""
    metrics = ["provider_gini", "providers_shown", "top_item_share"]
    metrics = [name for name in metrics if evaluation.tested.audit.select(name)]
    rows = [
        [measured.name, *(measured.audit.find(name).value for name in metrics)]
        for measured in evaluation.systems
        if metrics
    ]
    caption = "How the slots fall to the catalogue, in the lists of all folds together."
    return Table(
        ["Model", *(METRICS[name].titled(evaluation.k) for name in metrics)], rows, caption
    )


def _pairwise_table(result: Audit) -> Table:
    """The pairwise error overall and by group, beside the unbalanced model's if there is one."""
    before = result.baseline.findings if result.baseline else [None] * len(result.findings)
    rows = []
    for finding, old in zip(result.findings, before, strict=True):
        if finding.metric == "user_pairwise_error":
            label = f"Users in {finding.group}"
        elif finding.metric != "pairwise_error":
            continue
        elif finding.group is None:
            label = "All"
        else:
            label = f"Held out in {finding.group}, drawn from {finding.versus or 'any'}"
        unbalanced = [] if old is None else [old.value]
        rows.append([label, *unbalanced, finding.value, range_text(finding.low, finding.high)])
    errors = ["Unbalanced", "Balanced"] if result.baseline else ["Error"]
    return Table(["Pairs", *errors, "95% interval"], rows)


def _pair(finding: Finding) -> str:
    return f"{finding.group} / {finding.versus}"


def _for_both_groups(findings: Sequence[Finding], equity: Finding) -> str:
    """The values of `findings` for the two groups that `equity` compares, in its category."""
    values = {found.group: found.value for found in findings if found.category == equity.category}
    return f"{cell_text(values.get(equity.group))} / {cell_text(values.get(equity.versus))}"
