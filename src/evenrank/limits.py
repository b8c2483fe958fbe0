"""The stated limits on input. They lie above real use, so that a mistake is refused at once."""

from evenrank.errors import public_error

MAX_GROUPS = 200
MAX_PROVIDERS = 1_000_000
MAX_TALLIES = 5_000_000
MAX_PLACEMENTS = 40_000_000
MAX_CATEGORIES = 2_000
MAX_CATEGORY_CELLS = 20_000
MAX_CONSTRAINTS = 5_000
MAX_COLUMNS = 10_000
MAX_POSITION = 10_000_000
MAX_ESTIMATED_POSITIONS = 1_000
MAX_MATRIX_SIDE = 100_000_000
MAX_PEOPLE = 10_000_000_000
MAX_FOLDS = 100
MAX_SETTINGS = 200
MAX_DERIVED = 100
MAX_SQL_CHARACTERS = 20_000
MAX_SQL_OPERATIONS = 1_000
MAX_SQL_DEPTH = 50
MAX_SQL_NESTING = 20
MAX_SQL_TEXT = 1_000
MAX_TARGET_BYTES = 2**20
MAX_UNPACKED_BYTES = 4 * 2**30
# What a file may grow to: so much whatever its size, and so many times its size on top.
FREE_UNPACKED_BYTES, MAX_UNPACKED_RATIO = 64 * 2**20, 200
FREE_TABLE_BYTES, MAX_TABLE_RATIO = 256 * 2**20, 500
FREE_MATRIX_SIDE, MAX_MATRIX_SIDE_PER_ENTRY = 5_000_000, 10


def check_limit(what: str, found: int, limit: int, advice: str = "") -> None:
    """Refuse `found` things of the kind `what` if they are more than `limit`.

    A server's clients are told the message, so `what` and `advice` must quote no id or value.
    """
    if found > limit:
        raise public_error(f"found {found:,} {what}; the limit is {limit:,}. {advice}".strip())


def check_tallies(found: int) -> None:
    what = "tallies (groups, categories or providers, in each segment)"
    check_limit(what, found, MAX_TALLIES, "Merge segments, or choose fewer categories.")


def check_settings(found: int) -> None:
    check_limit("settings to compare", found, MAX_SETTINGS, "Give fewer values.")
