"""The metrics in plain words: titles, definitions, and a sentence for each judged finding."""

from evenrank.auditing.figures import Finding

_BEST = "divided by the highest group’s"
_SPREAD = "The highest less the lowest of"
# metric: (title, definition). {k} stands for the length of a list.
METRICS = {
    "selection_rate": ("Selection rate", "A group’s rows in the top {k}, over all of its rows."),
    "impact_ratio": ("Impact ratio in the top {k}", f"A group’s selection rate, {_BEST}."),
    "scoring_rate": ("Scoring rate", "The share of a group that scores above the overall median."),
    "scoring_impact_ratio": ("Impact ratio of scores", f"A group’s scoring rate, {_BEST}."),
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
    "parity_gap": (
        "Parity gap",
        f"{_SPREAD} the shares of mixed pairs in which one group outranks another, whatever "
        "the labels.",
    ),
    "symmetric_gap": (
        "Symmetric gap",
        f"{_SPREAD} a group’s pairwise error as the better row plus its error as the worse.",
    ),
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
_GAPS = {
    "marginal_gap": "how often a group’s better candidates are misranked",
    "cross_group_gap": "how often one group’s better candidate loses to another’s worse one",
    "in_group_gap": "how often two candidates of one group are misranked",
    "parity_gap": "how often one group outranks another",
    "symmetric_gap": "how often a group’s pairs are misranked either way",
}


def title(metric: str, k: int, *, mid_sentence: bool = False) -> str:
    text = METRICS[metric][0].format(k=k)
    return text[0].lower() + text[1:] if mid_sentence and text[1].islower() else text


def definition(metric: str, k: int) -> str:
    return METRICS[metric][1].format(k=k)


def number(value: float) -> str:
    return f"{value:.3f}"


def cell_name(group: str | None, versus: str | None) -> str:
    if group is None:
        return "overall"
    return f"“{group}”" if versus is None else f"“{group}” over “{versus}”"


def describe(finding: Finding, best: str | None, k: int) -> str:
    """What a judged finding says. `best` is the group with the highest rate."""
    group, versus = cell_name(finding.group, None), cell_name(finding.versus, None)
    subject = title(finding.metric, k, mid_sentence=True)
    if finding.value is None and finding.low is None:
        return f"{subject} by {finding.attribute} is undefined: {finding.note}"
    value = "infinitely many" if finding.value is None else f"{finding.value:.2f}"
    if finding.metric in _GAPS:
        return f"{_GAPS[finding.metric]} differs by {value} across {finding.attribute}"
    if finding.metric in _TRAILING:
        if best == finding.group:
            return f"{subject} is level across {finding.attribute}"
        words = {"group": group, "best": cell_name(best, None), "value": value, "k": k}
        return _TRAILING[finding.metric].format(**words)
    if finding.category is None:
        return f"{group} items are shown {value} times as often as {versus} items"
    items = f"“{finding.category}” items"
    if finding.value is None:
        return f"{group} users are shown {items} and {versus} users are not"
    return f"{group} users are shown {value} times as many {items} as {versus} users"
