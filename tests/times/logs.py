"""Small logs for the tests of times."""

import polars as pl

from evenrank import monitor


def log_at(times, lists=1, name="time"):
    """So many lists of a woman and a man at each time. Each is on top in every other list."""
    row = pl.int_range(2 * lists * len(times), eager=True)
    return pl.DataFrame(
        {
            name: pl.Series(times).gather(row // (2 * lists)),
            "query": row // 2,
            "item": row,
            "sex": pl.Series(["f", "m"]).gather(row % 2),
            "score": (row + row // 2) % 2,
        }
    )


def watch(log, **arguments):
    usual = {"period": log.columns[0], "group": "sex", "k": 1, "checks": "impact_ratio"}
    return monitor(log, **usual | arguments)


def sizes(result):
    """Each period's number of lists, in the order of the periods."""
    return {record.period: record.lists for record in result.periods}
