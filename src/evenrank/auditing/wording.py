"""The metrics in plain words: titles, definitions, and a sentence for each judged finding."""

from collections.abc import Sequence

from evenrank.auditing.figures import Finding

_BEST = "divided by the highest group’s"
_SPREAD = "The highest less the lowest of"
# metric: (title, definition). {k} stands for the length of a list.
METRICS = {
    "selection_rate": ("Selection rate", "A group’s rows in the top {k}, over all of its rows."),
    "impact_ratio": ("Top-{k} impact ratio", f"A group’s selection rate, {_BEST}."),
    "scoring_rate": ("Scoring rate", "The share of a group that scores above the overall median."),
    "scoring_impact_ratio": ("Scoring impact ratio", f"A group’s scoring rate, {_BEST}."),
    "exposure": (
        "Exposure in the whole list",
        "The mean of 1 / log₂(1 + rank) over a group’s rows: a higher place is seen more.",
    ),
    "top_exposure": ("Exposure in the top {k}", "Exposure in which places below {k} count as 0."),
    "exposure_ratio": ("Exposure ratio", f"A group’s exposure in the top {{k}}, {_BEST}."),
    "exposure_per_label": (
        "Exposure per label",
        "A group’s exposure in the whole list, over its mean label.",
    ),
    "skew": (
        "Skew",
        "The natural log of a group’s places in the top {k}, over the places that its share of "
        "each list’s pool would give it. 0 is even.",
    ),
    "ndkl": (
        "NDKL",
        "How far the mix of groups in the top 1, 2, … {k} is from the pool’s: the mean "
        "Kullback–Leibler divergence, weighted to the top. Lower is more even, and a short list "
        "cannot reach 0.",
    ),
    "pairwise_error": (
        "Pairwise error",
        "Of the pairs in one list with different labels, the share in which the worse row is "
        "ranked above the better. A tie counts as half.",
    ),
    "marginal_gap": ("Marginal gap", f"{_SPREAD} the pairwise errors by the better row’s group."),
    "cross_group_gap": ("Cross-group gap", f"{_SPREAD} the pairwise errors between two groups."),
    "in_group_gap": ("In-group gap", f"{_SPREAD} the pairwise errors within one group."),
    "outranked_rate": (
        "Outranked rate",
        "The share of pairs between two groups in which the second is above the first, whatever "
        "the labels.",
    ),
    "parity_gap": ("Parity gap", f"{_SPREAD} the outranked rates."),
    "symmetric_error": (
        "Symmetric error",
        "A group’s pairwise error as the better row, plus its error as the worse.",
    ),
    "symmetric_gap": ("Symmetric gap", f"{_SPREAD} the symmetric errors."),
    "user_pairwise_error": (
        "Pairwise error for users",
        "The pairwise error in the lists that a group receives.",
    ),
    "ndcg": (
        "NDCG@{k}",
        "The gain in the top {k}, discounted by 1 / log₂(1 + rank), over that of the best "
        "possible list. A user with no list scores 0; one with nothing relevant is left out.",
    ),
    "precision": ("Precision@{k}", "Relevant items in the top {k}, over {k}."),
    "recall": ("Recall@{k}", "Relevant items in the top {k}, over all of the relevant items."),
    "ndcg_ratio": ("NDCG ratio", f"A group’s NDCG, {_BEST}."),
    "ndcg_gap": ("NDCG gap", "The highest group’s NDCG less this group’s."),
    "precision_gap": ("Precision gap", "The highest group’s precision less this group’s."),
    "recall_gap": ("Recall gap", "The highest group’s recall less this group’s."),
    "coverage": ("Coverage", "The share of users or queries that got a list."),
    "category_count": ("Items in the top {k}", "A group’s mean number of a category’s items."),
    "equity": (
        "Equity (E@{k})",
        "For a category: one user group’s mean number of such items in the top {k}, over another "
        "group’s. For groups of items: one group’s places in the top {k} per distinct item (per "
        "test item, if there is a test table), over another’s. 1 is even.",
    ),
    "profile_share": (
        "Profile share",
        "The mean share of a user’s own history that is in a category.",
    ),
    "mean_rating": ("Mean rating", "A group’s mean rating of a category, in its own history."),
}
_TRAILING = {
    "impact_ratio": "{group} reaches the top {k} at {value} times the rate of {best}",
    "scoring_impact_ratio": "{group} scores above the median at {value} times the rate of {best}",
    "exposure_ratio": "{group} gets {value} times the exposure of {best} in the top {k}",
    "ndcg_ratio": "lists for {group} are {value} times as accurate as those for {best}",
}
# The highest cell's rate and then the lowest's. A cell is a group, or a `versus` against it.
_GAPS = {
    "marginal_gap": "better {group} candidates are misranked in {rate} of their pairs, "
    "and better {other} ones in {other_rate}",
    "cross_group_gap": "a better {group} candidate is put below a worse {versus} one in {rate} "
    "of such pairs, and {other} below {other_versus} in {other_rate}",
    "in_group_gap": "pairs within {group} are misranked {rate} of the time, "
    "against {other_rate} within {other}",
    "parity_gap": "{versus} outranks {group} in {rate} of the pairs between them",
    "symmetric_gap": "errors for and against {group} add up to {rate}, "
    "and those of {other} to {other_rate}",
}
_OWN_RATES = {"parity_gap": "outranked_rate", "symmetric_gap": "symmetric_error"}


def title(metric: str, k: int, *, mid_sentence: bool = False) -> str:
    text = METRICS[metric][0].format(k=k)
    return text[0].lower() + text[1:] if mid_sentence and text[1].islower() else text


def definition(metric: str, k: int) -> str:
    return METRICS[metric][1].format(k=k)


def group_name(group: str | None, attribute: str | None) -> str:
    """A code such as 1 or yes means nothing without its column."""
    is_code = str(group).isdecimal() or str(group).lower() in ("yes", "no", "true", "false")
    return f"“{attribute} {group}”" if is_code else f"“{group}”"


def subject_of(finding: Finding, k: int) -> str:
    """Which figure a finding is, for the middle of a sentence."""
    name = title(finding.metric, k, mid_sentence=True)
    if finding.category is not None:
        return f"{name} of “{finding.category}” by {finding.attribute}"
    if finding.group is None:
        return f"{name} by {finding.attribute}"
    return f"{name} for {group_name(finding.group, finding.attribute)}"


def gap_source(metric: str) -> str:
    """The metric whose cells a pairwise gap compares."""
    return _OWN_RATES.get(metric, "pairwise_error")


def describe(finding: Finding, peers: Sequence[Finding], k: int) -> str:
    """What a judged finding says. `peers` are all the findings of its attribute."""
    if finding.value is None and finding.low is None:
        return f"the {subject_of(finding, k)} is undefined, as {finding.note}"
    if finding.metric in _GAPS:
        return _describe_gap(finding.metric, peers)
    group, versus = (group_name(name, finding.attribute) for name in finding[1:3])
    items = "items" if finding.category is None else f"“{finding.category}” items"
    if finding.value is None:
        if finding.category is None:
            return f"{group} items are shown and {versus} items are not"
        return f"{group} users are shown {items} and {versus} users are not"
    value = f"{finding.value:.2f}"
    if finding.metric in _TRAILING:
        rivals = [each for each in peers if each.metric == finding.metric and each != finding]
        best = group_name(max(rivals, key=lambda each: each.value or 0).group, finding.attribute)
        if finding.value == 1:
            return f"{group} is not behind {best} in {title(finding.metric, k, mid_sentence=True)}"
        return _TRAILING[finding.metric].format(group=group, best=best, value=value, k=k)
    if finding.category is None:
        return f"{group} items are shown {value} times as often as {versus} items"
    return f"{group} users are shown {value} times as many {items} as {versus} users"


def _describe_gap(metric: str, peers: Sequence[Finding]) -> str:
    def is_compared(cell: Finding) -> bool:
        if cell.metric != gap_source(metric) or cell.value is None:
            return False
        if cell.versus is None:
            return metric in ("marginal_gap", "symmetric_gap")
        crossed = metric in ("cross_group_gap", "parity_gap")
        return crossed if cell.group != cell.versus else metric == "in_group_gap"

    lowest, *_, highest = sorted(filter(is_compared, peers), key=lambda cell: cell.value or 0)
    return _GAPS[metric].format(
        group=group_name(highest.group, highest.attribute),
        versus=group_name(highest.versus, highest.attribute),
        rate=f"{highest.value:.0%}",
        other=group_name(lowest.group, lowest.attribute),
        other_versus=group_name(lowest.versus, lowest.attribute),
        other_rate=f"{lowest.value:.0%}",
    )
