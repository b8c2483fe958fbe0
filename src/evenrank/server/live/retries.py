"""Idempotent requests: a retry with the same `request_id` gets the first answer, uncounted."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from pydantic_core import to_json

from evenrank.errors import public_error
from evenrank.server.schemas import ListRequest

MOST_ANSWERS = 100_000
MOST_CHARACTERS = 32 * 2**20
_DIGITS = 32


class Ticket(NamedTuple):
    """What identifies a request that has a `request_id`. Nothing is kept as it was sent.

    Attributes:
        key: A digest of the `request_id`.
        content: A digest of the rest of the request, to notice an id that is reused for another.
    """

    key: str
    content: str

    @classmethod
    def of(cls, request: ListRequest) -> "Ticket | None":
        """The ticket of a request, or None if it has no `request_id`."""
        if request.request_id is None:
            return None
        content = to_json(vars(request) | {"request_id": None})
        return cls(_digest(str(request.request_id).encode()), _digest(content))

    def record(self, answer: str) -> str:
        """The text that is remembered and stored: both digests, and then the answer."""
        return self.key + self.content + answer


class Retries:
    """The records of the latest answers. The oldest go first when they are too many or too long."""

    def __init__(self) -> None:
        self._records: OrderedDict[str, str] = OrderedDict()
        self._characters = 0

    def answer_to(self, ticket: Ticket) -> str | None:
        """The earlier answer to this request, or None. An id with other content is refused."""
        record = self._records.get(ticket.key)
        if record is None:
            return None
        if not record.startswith(ticket.content, _DIGITS):
            raise public_error("this request_id was already used for a different request")
        return record[2 * _DIGITS :]

    def remember(self, records: Iterable[str]) -> None:
        """Keep these results of `Ticket.record`. The first answer under a key stays."""
        for record in records:
            if (key := record[:_DIGITS]) not in self._records:
                self._records[key] = record
                self._characters += len(record)
        while len(self._records) > MOST_ANSWERS or self._characters > MOST_CHARACTERS:
            self._characters -= len(self._records.popitem(last=False)[1])


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]
