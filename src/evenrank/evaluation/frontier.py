"""Accuracy against fairness over a sweep of settings, and its Pareto frontier."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Axis:
    """A measure's name, and which way is better."""

    name: str
    higher_is_better: bool

    def signed(self, value: float) -> float:
        """The value, signed so that more is better."""
        return value if self.higher_is_better else -value


@dataclass(frozen=True)
class Point:
    """One setting's figures, and whether it met its target. A figure may be undefined."""

    label: str
    accuracy: float
    fairness: float
    satisfied: bool = True

    @property
    def defined(self) -> bool:
        """Whether the point can be placed on both axes."""
        return math.isfinite(self.accuracy) and math.isfinite(self.fairness)


@dataclass(frozen=True, kw_only=True)
class Tradeoff:
    """The points of a sweep, in the order in which they were run."""

    accuracy: Axis
    fairness: Axis
    points: Sequence[Point]

    @property
    def on_frontier(self) -> list[bool]:
        """For each point, that it is met, and no other such is as good on both axes and better."""
        rivals = [point for point in self.points if point.defined and point.satisfied]
        places = list(map(self._signed, rivals))
        return [
            point in rivals and not any(_beats(place, self._signed(point)) for place in places)
            for point in self.points
        ]

    def _signed(self, point: Point) -> tuple[float, float]:
        return self.accuracy.signed(point.accuracy), self.fairness.signed(point.fairness)

    def to_dict(self) -> dict[str, object]:
        """The axes and points, ready for JSON."""
        points = [
            {
                "label": point.label,
                "accuracy": _finite(point.accuracy),
                "fairness": _finite(point.fairness),
                "frontier": on_frontier,
            }
            for point, on_frontier in zip(self.points, self.on_frontier, strict=True)
        ]
        axes = {"accuracy": asdict(self.accuracy), "fairness": asdict(self.fairness)}
        return {**axes, "points": points}


def _beats(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return first != second and first[0] >= second[0] and first[1] >= second[1]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
