"""What a monitor cannot see, so that its silence is not taken for good news."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from evenrank.auditing.monitor.reading import Log
from evenrank.auditing.monitor.watch import CheckName, Watch
from evenrank.auditing.monitor.windows import FEWEST_LISTS, MonitorWindow
from evenrank.auditing.monitor.wording import check_title
from evenrank.data.parsing.periods import period_text
from evenrank.errors import in_a_row, listing, option
from evenrank.fairness.checks import got_nothing
from evenrank.fairness.target import SHARE_METRICS
from evenrank.metrics.clicks import unseen_doubt
from evenrank.metrics.record import METRICS

# An absence is no accident once the group's earlier share would have given it this many rows.
_MISSED_ROWS = 10


class Presence:
    """When each group was last in the traffic, and its share until then."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.totals: dict[tuple[bool, str], int] = defaultdict(int)
        # A group's last period, its rows, and all groups' rows until then.
        self.seen: dict[tuple[bool, str, str], tuple[int, int, int]] = {}

    def add(self, look: MonitorWindow) -> None:
        for are_ranked, attributes in [(True, look.m.groups), (False, look.m.user_groups)]:
            for groups in attributes:
                key = are_ranked, groups.attribute
                self.totals[key] += len(groups.codes)
                for name, size in zip(groups.names, groups.sizes.tolist(), strict=True):
                    if size:
                        rows = self.seen.get((*key, name), (0, 0))[1] + size
                        self.seen[*key, name] = look.last, rows, self.totals[key]

    def gaps(self, latest: MonitorWindow | None) -> Iterator[str]:
        lists = self.log.evidence.lists
        for are_ranked, side in [(True, lists.groups), (False, lists.user_groups)]:
            for groups in side.attributes if side else ():
                key, lead = (are_ranked, groups.attribute), f"By {groups.attribute},"
                if absent := groups.empty:
                    yield f"{lead} {got_nothing(absent, are_ranked)}, which no ratio can show."
                elif latest and not self.totals[key]:
                    yield f"{lead} the periods that were measured hold only one group."
                gone = defaultdict(list)
                for name in groups.names:
                    last, rows, total = self.seen.get((*key, name), (0, 0, 1))
                    if rows / total * (self.totals[key] - total) >= _MISSED_ROWS:
                        gone[last].append(name)
                for last, names in gone.items():
                    yield (
                        f"{lead} {listing(names, 4)} vanished from the traffic after period "
                        f"{period_text(self.log.periods[last])}, which no ratio can show."
                    )


def doubt(metric: str, look: MonitorWindow) -> str | None:
    """Why a check may miss any slip in these lists. It can still raise an alarm."""
    if METRICS[metric].needs_pool and not look.m.pool.has_rates:
        return (
            "the latest lists do not show who was passed over, as if cut to their top k: give all "
            f"candidates with {option('pool')}, or a smaller k"
        )
    if METRICS[metric].threshold == "tolerance":
        return look.m.shared(unseen_doubt)
    return None


def unwatched(
    watch: Watch, latest: MonitorWindow | None, named: Sequence[str], lists: int
) -> Iterator[str]:
    """`named` are the metrics that the user asked for."""
    if latest is None:
        yield f"There are too few lists: {lists:,}, and a first look takes {FEWEST_LISTS}."
        return
    k, by_reason = watch.target.k, defaultdict(list)
    for check in watch.bounds:
        if reason := doubt(check.metric, latest) or lack(watch, check, latest):
            by_reason[reason].append(check_title(check, k))
    measured = {check.metric for check in watch.bounds}
    for name in (own for own in named if own not in measured):
        reason = doubt(name, latest) or "the log lacks the groups, scores or labels for that"
        by_reason[reason].append(check_title(CheckName(name, None), k))
    for reason, titles in by_reason.items():
        yield f"A slip in the {in_a_row(titles, 'or')} can go unseen, as {reason}."
    if not by_reason and not watch.bounds:
        yield (
            "The log allows no comparison: that takes two groups of what is ranked, or two of "
            "users together with categories or labels."
        )
    pool = latest.m.pool
    if pool.has_rates and pool.caveat and any(METRICS[name].needs_pool for name in measured):
        yield (
            f"In the latest look, in {pool.caveat}, which hides a slip in a ratio: give all "
            f"candidates with {option('pool')}, or a smaller k."
        )


def lack(watch: Watch, check: CheckName, look: MonitorWindow) -> str | None:
    for groups in (*look.m.groups, *look.m.user_groups):
        is_share = check.metric in SHARE_METRICS.values()
        if groups.attribute == check.attribute and np.count_nonzero(groups.sizes) < 2 - is_share:
            return "the latest lists do not hold two groups"
    if not (figures := watch.figures.get(check)):
        return "the latest lists do not allow that figure"
    if all(np.isnan(own.estimate.value).all() for own in figures):
        why = figures[0].undefined or METRICS[check.metric].undefined
        return f"it is undefined in the latest lists: {why}"
    waiting = [
        figure.category or " against ".join(filter(None, cell))
        for figure in figures
        if figure.undefined is None
        for cell in watch.histories[check, figure.category].waiting
    ]
    if waiting:
        return f"too few lists so far tell anything of {listing(dict.fromkeys(waiting), 4)}"
    if not (errors := [own.error for own in watch.tested if own.check == check]):
        return "no value can break its bound"
    if not any(0 < error < np.inf for error in errors):
        return "the latest lists lack the groups that it compares"
    return None
