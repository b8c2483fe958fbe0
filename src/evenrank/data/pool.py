"""BRIDGE: use `data.truncation.Truncation`."""

from evenrank.data.truncation import Truncation

Pool = Truncation
