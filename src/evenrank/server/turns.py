"""Long answers, built so that the requests on other threads are not held up."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from evenrank.server.schemas import Checks

Value = TypeVar("Value")
_VALUES_PER_TURN = 50


def in_turns(values: Iterable[Value]) -> Iterator[Value]:
    """The values, with a turn for other threads now and then.

    Python would let a request in only every 5 ms, and one request has to get in several times.
    """
    for count, value in enumerate(values, 1):
        yield value
        if count % _VALUES_PER_TURN == 0:
            time.sleep(0)


def checks_as_json(answer: Checks) -> str:
    """The body of /checks. To write all checks in one call would stop every other thread."""
    summary = answer.model_dump_json(exclude={"checks"}).removesuffix("}")
    checks = ",".join(check.model_dump_json() for check in in_turns(answer.checks))
    return f'{summary},"checks":[{checks}]}}'
