"""Notices a table of users that lacks most of those who ask, whose lists no check can count.

The finding changes only after a block of look-ups, and each user counts once in a block. So
repeating one user's request cannot show whether that user is listed.
"""

from evenrank.server.figures import FEWEST_TO_SHOW

_BLOCK = 300  # look-ups
_MOST_UNLISTED = 0.8  # of the users in a block


class UserLookups:
    """Counts the look-ups in one table of users.

    Attributes:
        is_stale: Whether it lacked over four fifths of the users in the latest block.
    """

    def __init__(self) -> None:
        self.is_stale = False
        self._count = 0
        self._is_listed: dict[str, bool] = {}

    def add(self, user: str, is_listed: bool) -> None:
        """Count one look-up. A block goes on until it has enough different users to hide one."""
        self._is_listed[user] = is_listed
        self._count += 1
        if self._count >= _BLOCK and len(self._is_listed) >= FEWEST_TO_SHOW:
            block, self._is_listed, self._count = list(self._is_listed.values()), {}, 0
            self.is_stale = block.count(False) > _MOST_UNLISTED * len(block)
