"""The words and tables for what a fix costs and who pays, which every kind of fix shares."""

from collections.abc import Sequence

from evenrank.errors import capitalised, option, plural
from evenrank.models.reranker.cost.figures import Cost, CostTotals, ProviderChange
from evenrank.report.document import Block, Table, Text, cell_text, worst_rows

_MOST_GROUPS, _MOST_PROVIDERS = 8, 3
_BY_ACTIVITY = ("Least active fifth", "Second", "Third", "Fourth", "Most active fifth")
_BY_TOP_SCORE = ("Lowest fifth", "Second", "Third", "Fourth", "Highest fifth")
_ORDINALS = ("lowest", "second", "third", "fourth", "highest")
_UNKNOWN = "(unknown)"

Row = tuple[str, CostTotals]


def cost_blocks(cost: Cost, k: int, lead: str = "") -> list[Block]:
    """The cost in a paragraph that starts with any `lead`, and then how it divides."""
    return [cost_text(cost, k, lead), *parts_blocks(cost), *payer_blocks(cost)]


def cost_text(cost: Cost, k: int, lead: str = "") -> Text:
    """The paragraph to pass on: NDCG if it is known, the loss, the rows changed, and the limit."""
    sentences = [_ndcg_sentence(cost, k), _loss_sentence(cost, k), _rows_sentence(cost)]
    return Text(" ".join(filter(None, [lead, *sentences, _limit_sentence(cost)])))


def parts_blocks(cost: Cost, title: str = "Each part alone") -> list[Block]:
    """For a target of several parts, what each would cost by itself."""
    if len(cost.parts) < 2:
        return []
    rows: list[Row] = [
        (capitalised(part.part) + ("" if part.satisfied else " (not met)"), part)
        for part in cost.parts
    ]
    return [_table(title, rows, with_lists=False)]


def payer_blocks(cost: Cost) -> list[Block]:
    """Who pays, by user group and by fifths, and the providers that gain and lose most."""
    if not (cost.rows_changed or cost.slots_emptied or cost.loss):
        return []
    named: list[Row] = [(row.group, row) for row in cost.by_user_group if row.group]
    groups, rest = worst_rows(named, _MOST_GROUPS, lambda row: -_burden(row[1]))
    groups += [(_UNKNOWN, row) for row in cost.by_user_group if not row.group]
    blocks: list[Block] = [_table("Who pays, by user group", groups), *rest] if groups else []
    for title, names, fifths in [
        ("Who pays, by activity", _BY_ACTIVITY, cost.by_activity),
        ("Who pays, by top score", _BY_TOP_SCORE, cost.by_top_score),
    ]:
        if fifths:
            blocks.append(_table(title, [(names[row.fifth - 1], row) for row in fifths]))
    sentences = [
        f"The providers that {verb} most slots: {', '.join(map(_provider, changes))}."
        for verb, changes in [
            ("gain", cost.gaining_providers[:_MOST_PROVIDERS]),
            ("lose", cost.losing_providers[:_MOST_PROVIDERS]),
        ]
        if changes
    ]
    return [*blocks, Text(" ".join(sentences))] if sentences else blocks


def worst_payer(cost: Cost) -> Row | None:
    """The user group or fifth with most loss, under a name that stands alone. None if none pays."""
    rows: list[Row] = [(row.group or "unknown group", row) for row in cost.by_user_group]
    for measure, fifths in [("activity", cost.by_activity), ("top score", cost.by_top_score)]:
        rows += [(f"{_ORDINALS[row.fifth - 1]} fifth by {measure}", row) for row in fifths]
    paying = [row for row in rows if _burden(row[1]) > 0]
    return max(paying, key=lambda row: _burden(row[1]), default=None)


def percent(share: float | None, sign: str = "") -> str | None:
    """With a second decimal under 0.1%. `sign` is "+" to show that of a gain too."""
    if share is None:
        return None
    if not (rounded := round(share, 4)):
        return "0.0%"
    return f"{share:{sign}.{2 if abs(rounded) < 0.001 else 1}%}"


def changed_share(totals: CostTotals) -> str | None:
    """The rows changed, as a part of the slots."""
    return percent(totals.rows_changed / totals.slots) if totals.slots else None


def _burden(totals: CostTotals) -> float:
    """The loss, since a small group's change in NDCG rests on a few hits and is mostly noise."""
    return totals.loss or 0.0


def ndcg_change(totals: CostTotals) -> float | None:
    """NDCG has a true zero, so a share of it means something."""
    if not totals.ndcg_before or totals.ndcg_after is None:
        return None
    return totals.ndcg_after / totals.ndcg_before - 1


def _ndcg_sentence(cost: Cost, k: int) -> str | None:
    if cost.ndcg_before is None:
        return None
    change = percent(ndcg_change(cost), "+")
    span = f"from {cell_text(cost.ndcg_before)} to {cell_text(cost.ndcg_after)}"
    return f"NDCG@{k} goes {span}{f' ({change})' if change else ''}."


def _loss_sentence(cost: Cost, k: int) -> str:
    if cost.loss is None:
        return f"The loss is undefined, as no list's best {k:,} score more than a random choice."
    gap = f"the gap in score between a list's best {k:,} candidates and a random {k:,}"
    if round(cost.loss, 4) < 0:
        return f"The new rows score higher, by {percent(-cost.loss)} of {gap}."
    beyond = ", so the lists score less than random ones" if round(cost.loss, 3) > 1 else ""
    return f"The loss is {percent(cost.loss)} of {gap}{beyond}."


def _rows_sentence(cost: Cost) -> str:
    sentence = "The fix replaces no row"
    if cost.rows_changed:
        sentence = (
            f"The fix replaces {cost.rows_changed:,} of {plural(cost.slots, 'row')}, "
            f"at most {cost.most_changed:,} in a list"
        )
    if cost.slots_emptied:
        sentence += f", and {plural(cost.slots_emptied, 'slot is', 'slots are')} left empty"
    if cost.lists_over_half:
        sentence += f"; {plural(cost.lists_over_half, 'list loses', 'lists lose')} over half"
    return f"{sentence}."


def _limit_sentence(cost: Cost) -> str:
    sentences = []
    if cost.raised_from is not None:
        end = "the whole list" if cost.max_changed is None else f"{cost.max_changed:,}"
        # The limit also rises toward a target that is out of reach.
        sentences.append(
            f"The fit raised {option('max_changed')} from {cost.raised_from:,} to {end}, as a "
            "lower limit left it further from the target."
        )
    if cost.lists_over_limit:
        lists, limit = (
            plural(cost.lists_over_limit, "list"),
            option("max_changed", cost.max_changed),
        )
        sentences.append(f"Caps or capacities took {lists} over {limit}.")
    if cost.new_list_limit is not None:
        rows = plural(cost.new_list_limit, "row")
        sentences.append(
            f"To hold the target on new lists, the offsets may replace {rows} of each."
        )
    return " ".join(sentences)


def _table(title: str, rows: Sequence[Row], *, with_lists: bool = True) -> Table:
    has_ndcg = any(totals.ndcg_before is not None for _, totals in rows)
    columns = [title, "Lists", "Rows changed", "Lose over half", "Loss"]
    cells: list[list[object]] = []
    for name, totals in rows:
        figures: list[object] = [
            changed_share(totals),
            totals.lists_over_half,
            percent(totals.loss),
        ]
        if has_ndcg:
            figures += [totals.ndcg_before, totals.ndcg_after, percent(ndcg_change(totals), "+")]
        cells.append([name, *([totals.lists] if with_lists else []), *figures])
    if not with_lists:
        columns.remove("Lists")
    return Table(columns + ["NDCG before", "After", "Change"] * has_ndcg, cells)


def _provider(change: ProviderChange) -> str:
    return f"{change.provider} ({change.before:,} to {change.after:,})"
