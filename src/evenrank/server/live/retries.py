"""The latest answers to requests that had an id, so that a retry is not counted again."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from pydantic_core import to_json

from evenrank.errors import InputError
from evenrank.server.schemas import ListRequest

MOST_ANSWERS = 100_000
MOST_CHARACTERS = 32 * 2**20
_DIGITS = 32


class Ticket(NamedTuple):
    """Digests of a request's id and of its content. Neither is kept as it was sent."""

    key: str
    content: str

    @classmethod
    def of(cls, request: ListRequest) -> "Ticket | None":
        if request.request_id is None:
            return None
        content = to_json(vars(request) | {"request_id": None})
        return cls(_digest(str(request.request_id).encode()), _digest(content))

    def record(self, answer: str) -> str:
        return self.key + self.content + answer


class Retries:
    """Records by key. The oldest go first when there are too many, or they take too much room."""

    def __init__(self) -> None:
        self._records: OrderedDict[str, str] = OrderedDict()
        self._characters = 0

    def answer_to(self, ticket: Ticket) -> str | None:
        record = self._records.get(ticket.key)
        if record is None:
            return None
        if not record.startswith(ticket.content, _DIGITS):
            raise InputError("this request_id was already used for a different request")
        return record[2 * _DIGITS :]

    def remember(self, records: Iterable[str]) -> None:
        for record in records:
            if (key := record[:_DIGITS]) not in self._records:
                self._records[key] = record
                self._characters += len(record)
        while len(self._records) > MOST_ANSWERS or self._characters > MOST_CHARACTERS:
            self._characters -= len(self._records.popitem(last=False)[1])


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]
