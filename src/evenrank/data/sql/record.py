"""What `derive` and `where` did to a job's table, for its reports."""

from dataclasses import dataclass, field

from evenrank.data.roles import Roles
from evenrank.data.sql.dropped import Dropped, filter_notes

EXPRESSIONS = ("where", "derive")


@dataclass(frozen=True)
class Rewriting:
    """The expressions among `roles`, and the counts of the rows that `where` left out."""

    roles: Roles = field(default_factory=Roles)
    dropped: Dropped | None = None

    def to_dict(self) -> dict[str, object]:
        """The entry `expressions` of a result's JSON, or nothing if there are none."""
        stated: dict[str, object] = {**self.roles.only(EXPRESSIONS).stated()}
        if self.dropped is not None:
            stated["left_out"] = self.dropped
        return {"expressions": stated} if stated else {}

    def sentences(self) -> list[str]:
        """The same in words."""
        sentences = [f"Column “{name}” is derived as: {sql}" for name, sql in self.roles.derive]
        if self.roles.where:
            sentences.append(f"Rows are kept where: {self.roles.where}")
        if sentences and self.roles.timezone:
            sentences.append(f"Their dates and times are those of {self.roles.timezone}.")
        counts, removed = filter_notes(self.dropped)
        return [*sentences, *counts, *removed]
