"""Works out a request's derived columns, from the keys that its candidates send."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from pydantic import ValidationError

from evenrank.data.columns import plain_name
from evenrank.data.frames import to_series
from evenrank.data.parsing.values import has_decimal_commas, refuse_unexplained_points
from evenrank.data.roles import Roles
from evenrank.data.sql.blanks import derived_values
from evenrank.data.sql.cells import to_text
from evenrank.data.sql.syntax import about_expression, parse
from evenrank.data.sql.tables import feeding
from evenrank.data.sql.tree import Node
from evenrank.errors import InputError, public_error
from evenrank.server import schemas


class CandidateSchema:
    """The schema of a request's candidates, which may send a derived key or what it comes from.

    Args:
        roles: Has the model's derivations.
        required, optional, base: As for `schemas.candidates_request`, once all is derived.
        comma_columns: Those that the model's fit read with decimal commas.

    Attributes:
        body: The schema of a request as it is sent.
        finished: Its schema once all is derived.
        sources: The keys that are read only to derive others.
    """

    def __init__(
        self,
        roles: Roles,
        required: dict[str, object],
        optional: dict[str, object],
        base: type[schemas.Request] = schemas.Request,
        *,
        comma_columns: Sequence[str] = (),
    ) -> None:
        keys = [*required, *optional]
        self._roles = roles = feeding(roles, keys)
        self._key_of: dict[str, str] = {}
        for name in [*keys, *roles.sql_columns, *dict(roles.derive)]:
            self._key_of.setdefault(plain_name(name), name)
        self.sources = [key for key in self._key_of.values() if key not in keys]
        self._comma_keys = [
            self._key(name) for name in comma_columns if plain_name(name) in self._key_of
        ]
        self.finished: Any = schemas.candidates_request(required, optional, base)
        self.body: Any = self.finished
        if roles.derive:
            derived = [self._key(name) for name, _ in roles.derive]
            sent = {key: kind for key, kind in required.items() if key not in derived}
            # A score may be minus infinity, and a source of one may be text.
            loose = dict.fromkeys([*self.sources, *derived], schemas.Cell | float)
            self.body = schemas.candidates_request(sent, optional | loose, base)

    @property
    def details(self) -> dict[str, object]:
        """For /model: by derived key, the keys that it is worked out from."""
        derived = {
            self._key(name): [self._key(column) for column in parse(sql).columns]
            for name, sql in self._roles.derive
        }
        return {"derived": derived} if derived else {}

    def derived(self, request: Any) -> Any:
        """A `body` as a `finished` request. The one that was sent is not changed."""
        for name in self._comma_keys:
            _check_points(name, [row.get(name) for row in request.candidates])
        if not self._roles.derive:
            return request
        rows = [dict(row) for row in request.candidates]
        for name, sql in self._roles.derive:
            with about_expression(name):
                self._derive(rows, self._key(name), parse(sql))
        try:
            return self.finished.model_validate({**vars(request), "candidates": rows})
        except ValidationError as error:
            fault = error.errors()[0]
            place, key = fault["loc"][1:3]
            if fault["type"] == "missing":
                sources = ", ".join(map(repr, self._roles.sources_of([str(key)])[1:]))
                others = f", or {sources} to derive it from" if sources else ""
                raise public_error(f"candidates.{place} needs {key!r}{others}") from None
            raise public_error(f"candidates.{place}.{key}, once derived: {fault['msg']}") from None

    def _key(self, column: str) -> str:
        return self._key_of[plain_name(column)]

    def _derive(self, rows: Sequence[schemas.Candidate], key: str, tree: Node) -> None:
        """Set `key` in each row that has all its sources. Another may bring it ready-made."""
        sources, able = list(dict.fromkeys(map(self._key, tree.columns))), []
        for place, row in enumerate(rows):
            if not (lacking := [source for source in sources if source not in row]):
                able.append(row)
            elif key in sources and key in row:  # What it sent is the value before the change.
                raise public_error(f"candidates.{place} needs {lacking[0]!r}")
        if not able:
            return
        columns = [to_series([row[source] for row in able], source) for source in sources]
        frame = pl.DataFrame(columns or [pl.zeros(len(able), eager=True)])
        try:
            values, _ = derived_values(key, tree, frame, self._roles, is_sample=True)
        except InputError as error:
            raise public_error(error.public or "a value does not fit its expression") from None
        cells = to_text(values) if values.dtype.is_temporal() else values
        for row, cell in zip(able, cells.to_list(), strict=True):
            row[key] = cell


def _check_points(key: str, cells: Sequence[object]) -> None:
    """Refuse a key's cells, if a point among them may be misread."""
    texts = pl.Series(key, [cell if isinstance(cell, str) else None for cell in cells], pl.String)
    refuse_unexplained_points(texts)
    # Beside text a number becomes text, and its point would then mark thousands.
    if any(isinstance(cell, float) and cell % 1 for cell in cells) and has_decimal_commas(texts):
        raise public_error(f"{key!r} has both numbers and text with decimal commas; send numbers")
