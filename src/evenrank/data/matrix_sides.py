import polars as pl

from evenrank.data import entity_reader
from evenrank.data.roles import Roles


def check_counted_from_zero(side: pl.DataFrame | None, role: str, size: int, roles: Roles) -> None:
    kind: entity_reader.EntityKind = "user" if role == "user" else "item"
    entity_reader.check_counted_from_zero(side, kind, size, getattr(roles, role))
