"""Comparison with known_answers.json: figures and JSON keys for the tables of `samples`."""

import json
from pathlib import Path

import pytest


def expect(name, seen, tolerance=1e-6):
    """`seen` holds all that is recorded under this name. Any mapping may have more keys."""
    compare(recorded(name), json.loads(json.dumps(seen)), name, tolerance)


def recorded(name):
    return json.loads(Path(__file__).with_name("known_answers.json").read_text(encoding="utf-8"))[
        name
    ]


def compare(old, new, where, tolerance):
    if isinstance(old, dict):
        assert isinstance(new, dict), where
        assert not old.keys() - new.keys(), f"{where} has lost {sorted(old.keys() - new.keys())}"
        for key in old:
            compare(old[key], new[key], f"{where} / {key}", tolerance)
    elif isinstance(old, list):
        assert isinstance(new, list) and len(new) == len(old), f"{where}: {new}, not {old}"
        for at, pair in enumerate(zip(old, new, strict=True)):
            compare(*pair, f"{where} / {at}", tolerance)
    else:
        wanted = pytest.approx(old, abs=tolerance) if isinstance(old, float) else old
        assert new == wanted, f"{where}: {new!r}, not {old!r}"


def keys(value):
    """The nested keys of a JSON value, without its values. A list's are pooled under `[]`."""
    return _pooled([value])


def _pooled(values):
    mappings = [value for value in values if isinstance(value, dict)]
    names = dict.fromkeys(name for mapping in mappings for name in mapping)
    found = {name: _pooled([each.get(name) for each in mappings]) for name in names}
    members = [each for value in values if isinstance(value, list | tuple) for each in value]
    return found | ({"[]": inner} if members and (inner := _pooled(members)) else {})
