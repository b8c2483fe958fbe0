"""The words that several of the monitor's tests share."""

from collections.abc import Iterable, Sequence

from evenrank.data.parsing.periods import period_text
from evenrank.errors import in_a_row

FEW_OWNERS = "A few users or queries have most of the lists, so an alarm speaks of them only."
_MOST_STRETCHES = 6


def unseen_slip(titles: Sequence[str], why: object) -> str:
    """The blind spot of some checks, which have these `titles`."""
    return f"A slip in the {in_a_row(titles, 'or')} can go unseen, as {why}."


def periods_text(spans: Iterable[tuple[int, int]], periods: Sequence[object]) -> str:
    """Such as "periods 2 and 4 to 5", from ascending pairs of a first and a last period's index."""
    stretches: list[tuple[int, int]] = []
    for first, last in spans:
        if stretches and stretches[-1][1] + 1 == first:
            first = stretches.pop()[0]
        stretches.append((first, last))
    texts = [
        " to ".join(period_text(periods[end]) for end in sorted(set(ends)))
        for ends in stretches[:_MOST_STRETCHES]
    ]
    if more := sum(last + 1 - first for first, last in stretches[_MOST_STRETCHES:]):
        texts.append(f"{more:,} more")
    noun = "period" if stretches[0][0] == stretches[-1][1] else "periods"
    return f"{noun} {in_a_row(texts, 'and')}"
