"""What an audit was asked for, checked."""

from dataclasses import dataclass

import numpy as np

from evenrank.errors import check_choice, check_count, check_number
from evenrank.metrics.accuracy import GAINS

Band = tuple[float, float]


@dataclass
class Settings:
    k: int
    min_impact: float
    min_exposure: float
    min_accuracy: float
    equity: float
    tolerance: float
    protected: str | None
    gain: str
    confidence: float
    resamples: int
    random_state: int

    def __post_init__(self) -> None:
        self.k = check_count("k", self.k, 1, 2**31 - 1)
        self.min_impact = check_number("min_impact", self.min_impact, 0, 1)
        self.min_exposure = check_number("min_exposure", self.min_exposure, 0, 1)
        self.min_accuracy = check_number("min_accuracy", self.min_accuracy, 0, 1)
        self.equity = check_number("equity", self.equity)
        self.tolerance = check_number("tolerance", self.tolerance, 0, 2)
        self.protected = None if self.protected is None else str(self.protected)
        self.gain = check_choice("gain", self.gain, GAINS)
        self.confidence = check_number("confidence", self.confidence, 0.5, 0.9999)
        self.resamples = check_count("resamples", self.resamples, 50, 20_000)
        self.random_state = check_count("random_state", self.random_state, 0)

    @property
    def equity_band(self) -> Band:
        return 1 / (1 + self.equity), 1 + self.equity

    def generator(self, stream: int) -> np.random.Generator:
        """Separate streams, so that asking for one more figure leaves the others' intervals."""
        return np.random.default_rng([self.random_state, stream])
