"""BRIDGE"""

from evenrank.fairness.checks import Check
from evenrank.models.reranker import outcomes

TallyCheck = Check
for _name, _value in {
    "reached": property(lambda self: self.value),
    "behind": property(lambda self: self.group),
    "ahead": property(lambda self: self.versus),
    "missed": property(outcomes.is_missed),
    "name": property(outcomes.outcome_name),
    "shortfall": property(outcomes.distance_outside),
    "to_dict": outcomes.outcome_record,
    "__str__": outcomes.describe_outcome,
}.items():
    setattr(Check, _name, _value)
