"""What the rule lets an employer choose, and what it settles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenrank.auditing.reading import OF_USERS_AND_MARKETS, stated_arguments
from evenrank.data.audit_data import AuditData
from evenrank.data.columns import plain_name
from evenrank.data.pool import Pool
from evenrank.data.roles import Roles
from evenrank.errors import InputError, check_choice, option
from evenrank.fairness.target import Target

LAYOUT = "nyc-ll144"
EXCLUDABLE_SHARE = 0.02
FIELDS = {
    "employer": "Employer or agency",
    "tool": "Tool, with vendor and version",
    "distribution_date": "Distribution date of the tool",
    "auditor": "Independent auditor",
    "audit_date": "Date of the bias audit",
    "data_dates": "Dates that the data covers",
    "data_source": "Source and explanation of the data",
    "test_data": "If test data: why historical data was not used, and how it was made and obtained",
    "justification": "The auditor’s justification for excluding them",
}
# Each kind of table, with the metrics of its rates and of its ratios.
KINDS = {
    "selection": ("selection_rate", "impact_ratio"),
    "scoring": ("scoring_rate", "scoring_impact_ratio"),
}
_UNFIT = {
    "reference": "the rule compares each category with the one whose rate is highest",
    "baseline": "a filing is about one tool, so make one for each",
    "person": "the tables count whole applications; to count people once, give each one row",
    **dict.fromkeys(OF_USERS_AND_MARKETS, "a filing is only about applicants’ sex and race"),
}


@dataclass(frozen=True)
class FilingRequest:
    """`fields` has None for each blank. With `has_k`, the user said how many a list selects."""

    fields: dict[str, str | None]
    columns: tuple[str, ...]
    has_k: bool
    unknown: tuple[str, ...]

    def kinds(self, evidence: AuditData) -> list[str]:
        lists = evidence.lists
        has_scores = lists.scores is not None and lists.is_complete
        selects = lists.decisions is not None or (lists.has_top and (self.has_k or not has_scores))
        return ["selection"] * selects + ["scoring"] * has_scores

    def settled(self, evidence: AuditData, target: Target) -> tuple[AuditData, Target]:
        """What to judge, so that the verdict is about the ratios that are filed."""
        kinds, lists = self.kinds(evidence), evidence.lists
        target = target.replace(
            checks=target.checks or tuple(KINDS[kind][1] for kind in kinds),
            min_group_share=target.min_group_share or 0.0,
        )
        if not lists.has_top:
            return evidence, target
        pool = evidence.pool or Pool.of(lists, target.k)
        if "selection" in kinds and not pool.has_rates:
            raise InputError(
                f"the top {target.k} of these lists shows too few who were passed over to give "
                f"selection rates: give all the applicants with {option('pool')}, a smaller "
                f"{option('k')}, or a column of decisions with {option('selected')}"
            )
        # Lists that may have been cut keep their top k, and with it the doubt about their pool.
        is_whole = lists.n_queries in (1, len(lists)) or (pool.has_rates and not pool.is_in_doubt)
        if "selection" not in kinds and is_whole and target.checks == (KINDS["scoring"][1],):
            # Scores alone select nobody, like a table of counts with one person in each row.
            evidence = replace(
                evidence, lists=replace(lists, counts=np.ones(len(lists))), pool=None
            )
        return evidence, target


def filing_request(
    layout: str | None,
    fields: Mapping[str, object] | None,
    roles: Roles,
    target: Target,
    tables: Mapping[str, Any],
    has_k: bool,
) -> FilingRequest | None:
    """None without a layout. Refuses what would give other figures than the rule's."""
    named = option("layout", LAYOUT)
    if layout is None:
        if fields:
            raise InputError(f"{option('filing')} fills in the fields of a layout: give {named}")
        return None
    check_choice("layout", layout, [LAYOUT])
    stated = stated_arguments(roles, target, tables)
    for name, why in _UNFIT.items():
        if name in stated:
            raise InputError(f"{option(name)} cannot go with {named}: {why}")
    if (target.min_group_share or 0) > EXCLUDABLE_SHARE:
        raise InputError(
            f"with {named}, {option('min_group_share')} is at most {EXCLUDABLE_SHARE}: the rule "
            f"lets an auditor exclude only a category under {EXCLUDABLE_SHARE:.0%} of the data"
        )
    columns = tuple({plain_name(name): name for name in roles.group}.values())
    if not 1 <= len(columns) <= 2:
        advice = "; if ethnicity has its own column, merge it into race" if columns else ""
        raise InputError(
            f"{named} takes one or two columns with {option('group')}, sex and then race{advice}"
        )
    return FilingRequest(_checked_fields(fields), columns, has_k, tuple(roles.unknown))


def _checked_fields(given: Mapping[str, object] | None) -> dict[str, str | None]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{option('filing')} takes a dict from a field’s name to its text")
    fields: dict[str, str | None] = dict.fromkeys(FIELDS)
    for name, value in (given or {}).items():
        text = "" if value is None else " ".join(str(value).split())
        fields[check_choice(f"a field of {option('filing')}", name, FIELDS)] = text or None
    return fields
