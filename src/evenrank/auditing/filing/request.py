"""The arguments of a filing: what the rule lets an employer choose, and what it settles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from evenrank.auditing.arguments import OF_TOP_LISTS, given_arguments, stated_constraints
from evenrank.auditing.request import AuditRequest
from evenrank.data.audit_data import AuditData
from evenrank.data.columns import plain_name
from evenrank.data.truncation import Truncation
from evenrank.errors import InputError, check_choice, option
from evenrank.fairness.target import Target

LAYOUT = "nyc-ll144"
# The rule lets an auditor leave a category under this share out of the ratios.
EXCLUDABLE_SHARE = 0.02
# The fields that the user can fill in, with their labels on the page.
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
# The metrics behind each kind of table: a tool either selects applicants, or scores them.
RATE_METRICS = {"selection": "selection_rate", "scoring": "scoring_rate"}
RATIO_METRICS = {"selection": "impact_ratio", "scoring": "scoring_impact_ratio"}
_OUT_OF_SCOPE = "a filing is only about applicants’ sex and race"
_ONLY_IMPACT = "a filing’s verdict is only about impact ratios"
# The arguments that would give other figures than the rule's, each with the reason.
_REFUSED = {
    "reference": "the rule compares each category with the one whose rate is highest",
    "baseline": "a filing is about one tool, so make one for each",
    "person": "the tables count whole applications; to count people once, give each one row",
    **dict.fromkeys(OF_TOP_LISTS, _OUT_OF_SCOPE),
}


@dataclass(frozen=True)
class FilingRequest:
    """What the user said of a filing.

    Attributes:
        fields: The text of each of `FIELDS`, or None for a blank.
        columns: The one or two columns of groups.
        has_k: Whether the user said how many of a list the tool selects.
        unknown: The values that name no category.
    """

    fields: dict[str, str | None]
    columns: tuple[str, ...]
    has_k: bool
    unknown: tuple[str, ...]

    def kinds(self, audit_data: AuditData) -> list[str]:
        """The kinds of table that the data gives: "selection", "scoring", or both."""
        lists, kinds = audit_data.lists, []
        has_scores = lists.scores is not None and lists.is_complete
        if lists.decisions is not None or (lists.has_top and (self.has_k or not has_scores)):
            kinds.append("selection")
        if has_scores:
            kinds.append("scoring")
        return kinds

    def settled(self, audit_data: AuditData, target: Target) -> tuple[AuditData, Target]:
        """The data and the target to judge, so that the verdict is about the filed ratios.

        A target that the user stated keeps its own checks.
        """
        kinds, lists, checks = self.kinds(audit_data), audit_data.lists, target.policy.checks
        if checks is None and target.every_metric:
            checks = tuple(RATIO_METRICS[kind] for kind in kinds)
        # A stated share, even 0, makes the highest category the reference whatever its size.
        target = target.replace(checks=checks, min_group_share=target.policy.min_group_share or 0.0)
        if not lists.has_top:
            return audit_data, target
        truncation = audit_data.pool or Truncation.of(lists, target.k)
        if "selection" in kinds and not truncation.has_rates:
            raise InputError(
                f"the top {target.k} of these lists shows too few who were passed over to give "
                f"selection rates: give all the applicants with {option('pool')}, a smaller "
                f"{option('k')}, or a column of decisions with {option('selected')}"
            )
        # Lists that may be truncated keep their top k, and with it the doubt about their pool.
        is_complete = lists.n_queries in (1, len(lists)) or (
            truncation.has_rates and not (truncation.needs_retest or truncation.cut_length)
        )
        only_scores = "selection" not in kinds and checks == (RATIO_METRICS["scoring"],)
        if only_scores and is_complete:
            # Scores alone select nobody, like a table of counts with one person in each row.
            one_each = replace(lists, counts=np.ones(len(lists)))
            audit_data = replace(audit_data, lists=one_each, pool=None)
        return audit_data, target


def filing_request(
    layout: str | None, fields: Mapping[str, object] | None, request: AuditRequest
) -> FilingRequest | None:
    """Check `audit`'s `layout` and `filing` against its other arguments. None without a layout."""
    named = option("layout", LAYOUT)
    if layout is None:
        if fields:
            raise InputError(f"{option('filing')} fills in the fields of a layout: give {named}")
        return None
    check_choice("layout", layout, [LAYOUT])
    roles, target = request.roles, request.target
    arguments = given_arguments(roles, target, request.tables)
    refused = {name: why for name, why in _REFUSED.items() if name in arguments}
    for keyword, constraint in stated_constraints(target).items():
        if not constraint.applies_to(RATIO_METRICS["selection"]):
            refused[keyword] = _OUT_OF_SCOPE if constraint.is_market else _ONLY_IMPACT
    if refused:
        name, why = next(iter(refused.items()))
        raise InputError(f"{option(name)} cannot go with {named}: {why}")
    if (target.policy.min_group_share or 0) > EXCLUDABLE_SHARE:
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
    return FilingRequest(_checked_fields(fields), columns, request.has_k, tuple(roles.unknown))


def _checked_fields(given: Mapping[str, object] | None) -> dict[str, str | None]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{option('filing')} takes a dict from a field’s name to its text")
    fields: dict[str, str | None] = dict.fromkeys(FIELDS)
    for name, value in (given or {}).items():
        text = "" if value is None else " ".join(str(value).split())
        fields[check_choice(f"a field of {option('filing')}", name, FIELDS)] = text or None
    return fields
