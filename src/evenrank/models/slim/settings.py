"""A recommender's hyperparameters: as the user gave them, and as validated for the solver."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evenrank.data.groups import Groups
from evenrank.data.interactions import Interactions
from evenrank.data.names import one_as_text
from evenrank.data.ratings import rating_values
from evenrank.errors import InputError, check_choice, check_count, check_number, listing, note
from evenrank.models.neighbors import DEFAULT_TOL

_SIDES = ("users", "items")
_DEFAULT_L2 = 100.0
_INTERACTIONS_PER_UNIT_L1 = 50
LARGEST_PENALTY = 1e30


@dataclass(kw_only=True, eq=False, repr=False)
class SlimParams:
    """The arguments of `BalancedSLIM`, which inherits and documents them.

    They are kept unchecked, as scikit-learn's `clone` requires. Tuning and evaluation make
    variants with `dataclasses.replace`.
    """

    neighbors: str | None = None
    l1: float | None = None
    l2: float | None = None
    balance: float = 25.0
    shares: str | Mapping[str, float] | Mapping[int, float] = "equal"
    balance_for: Hashable | Iterable[Hashable] | None = None
    use_ratings: bool = False
    min_rating: float | None = None
    max_neighbors: int | None = None
    tol: float = DEFAULT_TOL
    memory_budget: float | None = None
    n_jobs: int | None = None
    random_state: int = 0
    half_life: float | None = None
    damp: bool = False
    repeats: bool = False


@dataclass(frozen=True)
class SlimSettings:
    """The parameters that define a trained model, validated and with every default filled in.

    Those that only affect how the work is run, such as `n_jobs`, are left out.
    """

    neighbors: str
    l1: float
    l2: float
    balance: float
    shares: str | dict[str, float]
    balance_for: list[str] | None
    use_ratings: bool
    min_rating: float | None
    max_neighbors: int | None
    tol: float
    half_life: float | None = None
    damp: bool = False
    repeats: bool = False

    @classmethod
    def checked(cls, given: Mapping[str, object]) -> "SlimSettings":
        """Validate a value for every field. Other keys are ignored."""
        min_rating, max_neighbors = given["min_rating"], given["max_neighbors"]
        half_life = given["half_life"]
        return cls(
            use_ratings=checked_switch("use_ratings", given["use_ratings"]),
            damp=checked_switch("damp", given["damp"]),
            repeats=checked_switch("repeats", given["repeats"]),
            neighbors=check_choice("neighbors", given["neighbors"], _SIDES),
            l1=check_number("l1", given["l1"], high=LARGEST_PENALTY),
            l2=check_number("l2", given["l2"], high=LARGEST_PENALTY),
            balance=check_number("balance", given["balance"], high=LARGEST_PENALTY),
            shares=_checked_shares(given["shares"]),
            balance_for=_checked_names(given["balance_for"]),
            min_rating=None if min_rating is None else check_number("min_rating", min_rating),
            max_neighbors=(
                None if max_neighbors is None else check_count("max_neighbors", max_neighbors)
            ),
            tol=check_number("tol", given["tol"], high=1),
            half_life=(
                None if half_life is None else check_number("half_life", half_life, 1e-6, 1e9)
            ),
        )

    def history_of(self, data: Interactions) -> sparse.csr_matrix:
        """The interactions as a users-by-items matrix. A stored 0 is seen but not liked."""
        return data.history(self.use_ratings, self.min_rating, self.damp)

    def values_of(self, ratings: np.ndarray) -> np.ndarray:
        """The entries that these ratings would have in such a matrix."""
        return rating_values(ratings, self.use_ratings, self.min_rating, self.damp)

    def wanted_shares(self, groups: Groups, active: np.ndarray) -> np.ndarray:
        """Each group's wanted share of a neighbourhood's weight; float[groups], summing to 1.

        `active` marks the members that have interactions. A group with none gets a share of 0: it
        can supply no neighbour, and asking for its share would only shrink every weight.
        """
        sizes = groups.take(np.flatnonzero(active)).sizes
        if isinstance(self.shares, str):
            shares = sizes.astype(float) if self.shares == "proportional" else np.ones(len(sizes))
        else:
            shares = np.full(len(sizes), np.nan)
            for name, share in self.shares.items():
                shares[groups.index(name)] = share
            if np.isnan(shares).any():
                missing = [groups.names[code] for code in np.flatnonzero(np.isnan(shares))]
                raise InputError(f"shares must name every group; it lacks {listing(missing)}")
        shares = np.where(sizes > 0, shares, 0.0)
        if not shares.any():
            raise InputError(f"no {self.neighbors} of a group with a share have any interactions")
        return shares / shares.sum()

    def balanced_groups(self, groups: Groups) -> np.ndarray:
        """Whose neighbourhoods get the balance term, by group code; bool[groups + 1].

        The last entry is for members of unknown group, whose code is -1.
        """
        chosen = np.full(len(groups.names) + 1, self.balance_for is None)
        chosen[[groups.index(name) for name in self.balance_for or []]] = True
        return chosen


def note_empty_groups(groups: Groups, active: np.ndarray) -> None:
    """Warn of the groups that `SlimSettings.wanted_shares` leaves out."""
    if empty := groups.take(np.flatnonzero(active)).empty:
        note(f"left out of the balance, for want of interactions: {listing(empty)}")


def default_penalties(history: sparse.csr_matrix, side: str) -> tuple[float, float]:
    """The `l1` and `l2` that suit a users-by-items matrix, with neighbours from this `side`.

    Longer histories overlap more by chance, which a larger l1 ignores at no cost in accuracy and
    a large saving in time. Both penalties grow with the ratings' square, as the error does.
    """
    users, items = history.nonzero()
    counts = np.bincount(users if side == "users" else items)
    scale = float(np.square(history.data, dtype=np.float64).sum() / len(users))
    l1 = max(1.0, float(np.median(counts[counts > 0])) / _INTERACTIONS_PER_UNIT_L1)
    return l1 * scale, _DEFAULT_L2 * scale


def checked_switch(name: str, value: object) -> bool:
    """The value as a bool. Anything else is refused, as the text "no" would count as True."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _checked_shares(shares: object) -> str | dict[str, float]:
    # A pandas Series has `items` too, without being a Mapping.
    if not hasattr(shares, "items"):
        return check_choice("shares, unless a mapping,", shares, ("equal", "proportional"))
    return {
        one_as_text(name): check_number(f"the share of {str(name)!r}", share, high=LARGEST_PENALTY)
        for name, share in shares.items()
    }


def _checked_names(names: object) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, Iterable) and not isinstance(names, str):
        return sorted(map(one_as_text, names))
    return [one_as_text(names)]
