"""The audit that `evenrank rerank` shows: the re-ranked lists, with the originals as baseline."""

import warnings
from dataclasses import replace

from evenrank.auditing.reading import read_audit_data
from evenrank.auditing.result import Audit
from evenrank.auditing.run import judge
from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.frames import TableLike
from evenrank.data.labels import read_labels
from evenrank.data.other_tables import read_other
from evenrank.data.parsing.values import numbers
from evenrank.data.rivals import chosen_column
from evenrank.data.role_columns import without_absent
from evenrank.data.roles import ORDER, Roles
from evenrank.errors import InputError, UnusedValueWarning, note, option
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.fitted import list_roles
from evenrank.models.reranker.result import Reranking

# Only the audit beside the new lists reads these roles.
OF_LABELS = ("label", "favorable")


def labelled_roles(target: Target) -> Roles:
    """The columns that a fit under this target reads, and those of the labels for its audit."""
    return list_roles(target).overridden(target.roles.only(OF_LABELS).stated())


def read_lists(
    reader: TableReader, source: TableLike, test: TableLike | None
) -> tuple[CandidateTable, CandidateTable | None]:
    """Read the candidates and any test table. The target also covers groups that only it names."""
    table = reader.read(source, ORDER)
    if test is None:
        return table, None
    held_out = read_other(table, "test", test)
    return replace(table, also_naming=(*table.also_naming, held_out.frame)), held_out


def audit_reranking(
    table: CandidateTable, result: Reranking, test: CandidateTable | None, settings: MetricSettings
) -> Audit | None:
    """Audit the `result` of re-ranking a `table`, with any held-out interactions in `test`.

    It is None if saved offsets were applied to lists that have no two groups to compare.
    """
    before, target = with_labels(table), result.offsets.target
    if not result.fitted:
        # A few new lists may hold only one group, which leaves nothing to compare.
        found, roles = table.grouped(table.roles, min_groups=0), before.roles
        if not (found.groups and found.groups.names[1:]):
            roles = replace(roles, group=())
        if not (found.user_groups and found.user_groups.names[1:]):
            roles = replace(roles, user_group=(), category=None)
        if not (roles.group or roles.user_group):
            return None
        before = replace(before, roles=roles)
    after = replace(before, candidates=before.candidates.with_lists(result.rows, result.ranks))
    with warnings.catch_warnings():
        if not result.fitted:  # New lists need not hold the unknown values that were saved.
            warnings.simplefilter("ignore", UnusedValueWarning)
        audit_data = read_audit_data(after, target.k, baseline=before, test=test)
    audit = judge(audit_data, target, settings)
    audit.data["columns"] = before.roles.columns()
    if audit_data.lists.outcomes:
        audit.settings.update(table.reader.roles.only(["favorable"]).stated())
    if table.roles.score:
        audit.settings["lower_is_better"] = table.candidates.lower_is_better
    return audit


def check_has_outcomes(audit: Audit | None) -> None:
    """Refuse a call's `favorable`, if the `audit` had no labels to read by it."""
    if audit is not None and "outcomes" not in audit.data:
        raise InputError(
            f"{option('favorable')} names the good labels, and there are none: "
            f"give {option('label')}"
        )


def with_labels(table: CandidateTable) -> CandidateTable:
    """With the table's labels, if it has any.

    Only the audit uses them, so a bad column that the user did not name must not stop the command.
    """
    named = without_absent(table.frame, table.reader.roles, "label").label
    # A label that is found by its usual name is not the absent one that `favorable` is about.
    favorable = table.reader.roles.favorable if named == table.reader.roles.label else ()
    try:
        if (column := chosen_column(table.frame, "label", named)) is None:
            return table
        labels, outcomes = read_labels(table.frame[column], favorable)
        labelled = replace(table.candidates, labels=numbers(labels), outcomes=outcomes)
    except InputError as error:
        if named is not None or favorable:
            raise
        note(f"the audit does without labels: {error}")
        return table
    return replace(table, candidates=labelled, roles=replace(table.roles, label=column))
