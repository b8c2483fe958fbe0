"""A result as the values that strict JSON has. It imports nothing heavy."""

import math
from collections.abc import Mapping


def plain_dict(result: Mapping[str, object]) -> dict[str, object]:
    """A copy with lists for tuples, Python's numbers for NumPy's, and None for NaN and infinity."""
    return {key: _plain(value) for key, value in result.items()}


def _plain(value: object) -> object:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return plain_dict(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
