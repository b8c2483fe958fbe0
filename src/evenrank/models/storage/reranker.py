"""The saved state of a fitted `Reranker`."""

from typing import Self

from pydantic import NonNegativeInt

from evenrank.data.unknown_values import keeping
from evenrank.errors import InputError
from evenrank.fairness.constraints import Job
from evenrank.models.reranker.fitted import FittedReranker, list_roles, needed_roles
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.models.storage.cost import CostRecord
from evenrank.models.storage.offsets import OffsetsRecord, UnservedRecord, unserved_records
from evenrank.models.storage.schema import (
    CertificateRecord,
    CheckRecord,
    ModelRecord,
    check_records,
    restore_checks,
    restore_target,
)


class RerankerRecord(ModelRecord):
    """A `FittedReranker`. Its only arrays are those of its offsets."""

    by_rank: bool
    offsets: OffsetsRecord
    checks: list[CheckRecord]
    held_out: list[CheckRecord]
    unserved: list[UnservedRecord]
    certificate: CertificateRecord | None
    was_given_target: bool = False
    comma_columns: list[str] | None = None
    has_spaced_categories: bool = False
    pairs_scored: NonNegativeInt = 0
    cost: CostRecord | None = None

    @classmethod
    def of(cls, state: FittedReranker, arrays: ArrayWriter) -> Self:
        # A list that was left short is named by its id, and the file must hold no list's id.
        unserved = [entry for entry in state.unserved if not entry.is_list]
        # A cap has no offsets, but its check names a provider.
        arrays.has_ids |= any("provider" in kind.roles for kind in state.offsets.target.constraints)
        cost = CostRecord.of(state.cost, state.offsets.target)
        return cls(
            target=state.offsets.target.to_keywords(),
            by_rank=state.by_rank,
            offsets=OffsetsRecord.of(state.offsets, arrays),
            checks=check_records(state.outcomes),
            held_out=check_records(state.held_out),
            unserved=unserved_records(unserved),
            certificate=CertificateRecord.of(state.certificate) if state.certificate else None,
            was_given_target=state.was_given_target,
            comma_columns=list(state.comma_columns) or None,
            has_spaced_categories=state.has_spaced_categories,
            pairs_scored=state.pairs_scored,
            cost=cost and cost.without_small_groups(),
        )

    def restore(self, arrays: ArrayReader) -> FittedReranker:
        target, certificate = restore_target(self.target, Job.BATCH), None
        if self.certificate is not None:
            # What is kept in each list, whatever the offsets, needs no certificate.
            certificate = self.certificate.restore(target.with_constraints(target.tallied))
        checks = restore_checks(self.checks, target)
        # Without any checks, the model would count as satisfied.
        if not checks:
            raise InputError("its results are not of its target")
        offsets, roles = (
            self.offsets.restore(arrays, target),
            needed_roles(list_roles(target), target),
        )
        unknown = keeping([*offsets.groups, *offsets.user_groups], roles.unknown)
        return FittedReranker(
            offsets=offsets,
            roles=roles.overridden({"unknown": unknown}),
            by_rank=self.by_rank,
            outcomes=checks,
            held_out=restore_checks(self.held_out, target),
            unserved=tuple(record.restore() for record in self.unserved),
            certificate=certificate,
            was_given_target=self.was_given_target,
            comma_columns=tuple(self.comma_columns or ()),
            has_spaced_categories=self.has_spaced_categories,
            pairs_scored=self.pairs_scored,
            cost=self.cost.restore() if self.cost else None,
        )
