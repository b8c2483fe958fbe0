"""The settings of one fit: its parameters and its target, checked against the training data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column
from evenrank.data.features import Feature, NumberFeature
from evenrank.data.sql.hints import bands_option
from evenrank.errors import (
    InputError,
    check_choice,
    check_count,
    check_number,
    import_extra,
    listing,
    option,
)
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target
from evenrank.keywords import DEFAULT_K
from evenrank.models.ranker.group_features import refuse_group_features
from evenrank.models.ranker.parameters import AUTO, MonotoneSigns, RankerParameters
from evenrank.models.ranker.problem import SolverSettings
from evenrank.models.ranker.rates import CONTINUOUS, RateTable
from evenrank.models.ranker.stated_target import (
    DEFAULT_CONSTRAINTS,
    StatedTarget,
    constraint_names,
    gap_names,
    min_impact_of,
    role_of,
    with_gaps,
)
from evenrank.runtime.blocks import thread_count

_DEFAULT_ROUNDS = {"linear": 0, "trees": 1_000, "proxy_lagrangian": 500}
_DEFAULT_LEARNING_RATES = {"linear": 0.0, "trees": 0.0, "proxy_lagrangian": 1.0}
_WHAT_A_ROLE_GIVES = {
    "group": "each row's group",
    "user_group": "each query's group",
    "attribute": "a number for each row",
}


@dataclass(frozen=True, kw_only=True)
class RankerSettings:
    """All that a fit needs besides its data.

    Attributes:
        target: With the constraints that "auto" became, and the k of the training lists.
        k: As stated. If None, each data set has its own default; see `list_length`.
        robust: The constraints whose largest rate is minimised.
        monotone: As given. `monotone_signs` checks it, once the features are known.
        trust_features: The user's word that no feature is derived from the label.
        notes: What the user should be told of parameters that do less than they seem to.
    """

    target: Target
    k: int | None
    regression: bool
    robust: tuple[str, ...]
    solver: SolverSettings
    monotone: MonotoneSigns | None
    trust_features: bool
    n_jobs: int
    notes: tuple[str, ...]

    @property
    def constraints(self) -> tuple[str, ...]:
        """The names of the pairwise constraints."""
        return gap_names(self.target)

    @property
    def min_impact(self) -> float | None:
        """The bound on the impact ratio, if there is one."""
        return min_impact_of(self.target)

    def rate_table(self, rows: Candidates) -> RateTable:
        """What measures, on these rows, every rate that the target or a robust loss is about."""
        measured = tuple(dict.fromkeys(self.constraints + self.robust))
        k = None if self.min_impact is None else list_length(self.k, rows)
        return RateTable(measured, rows, self.n_jobs, k, whole_pool=self.target.policy.whole_pool)


def check_settings(
    parameters: RankerParameters, stated: StatedTarget, examples: Candidates, regression: bool
) -> RankerSettings:
    """Fill in the defaults, and refuse what does not go with the `examples` or with each other."""
    values = {
        "group": examples.groups,
        "user_group": examples.user_groups,
        "attribute": examples.attribute,
    }
    present = [role for role, value in values.items() if value is not None]
    target = stated.target.replace(k=list_length(stated.k, examples))
    if stated.is_auto:
        names = constraint_names("constraint", [DEFAULT_CONSTRAINTS[role] for role in present])
        target = with_gaps(target, names, stated.tolerance)
        if names:
            target.for_job(Job.RANKER)
    for argument, chosen in [("robust", stated.robust), ("constraint", gap_names(target))]:
        for name in chosen:
            if (role := role_of(name)) not in present:
                needed = _WHAT_A_ROLE_GIVES[role]
                raise InputError(f"{argument} {name!r} needs {needed}: {option(role)}")
    if (trusted := parameters.trust_features) not in (True, False):
        raise InputError(f"{option('trust_features')} takes True or False, not {trusted!r}")
    solver = _solver_settings(parameters)
    if stated.robust and (regression or solver.kind == "proxy_lagrangian"):
        raise InputError("robust is an objective for a ranker with the default solver")
    if min_impact_of(target) is not None:
        _check_impact(solver, examples, regression)
        is_unbounded = not (gap_names(target) or parameters.is_constraint_given)
        if parameters.tolerance is not None and is_unbounded:
            raise InputError(
                f"{option('tolerance')} bounds nothing: beside {option('min_impact')}, a gap is "
                f"held only if {option('constraint')} names it. Name one, or leave it out"
            )
    if examples.propensities:
        _check_clicks(solver, gap_names(target) + stated.robust, examples, regression)
    return RankerSettings(
        target=target,
        k=stated.k,
        regression=regression,
        robust=stated.robust,
        solver=solver,
        monotone=parameters.monotone,
        trust_features=bool(parameters.trust_features),
        n_jobs=thread_count(parameters.n_jobs),
        notes=tuple(_parameter_notes(stated, target)),
    )


def list_length(k: int | None, examples: Candidates, parts: int = 1) -> int:
    """The k of some lists: as given, or 10, or a tenth of each of a single list's `parts`."""
    if k is not None:
        return k
    if np.ptp(examples.queries):
        return DEFAULT_K
    return max(DEFAULT_K, len(examples) // (10 * parts))


def _parameter_notes(stated: StatedTarget, target: Target) -> Iterator[str]:
    if stated.is_auto and not target.constraints:
        yield (
            f"no {option('group')} was given, so the model has no fairness constraint; if that is "
            f"meant, say {option('constraint', None)}"
        )
    if unjudged := target.policy.unjudged_limit():
        yield unjudged


def _check_impact(solver: SolverSettings, examples: Candidates, regression: bool) -> None:
    name = option("min_impact")
    if regression:
        raise InputError(f"{name} is about the top k of lists, so it is for a ranker")
    if examples.groups is None:
        raise InputError(f"{name} needs each row's group: {option('group')}")
    if solver.kind == "proxy_lagrangian":
        raise InputError(f"{name} needs the default solver; leave out {option('solver')}")
    if solver.mixture:
        raise InputError(f"{name} is met by a single model; leave out {option('mixture')}")
    refuse_group_features(examples)


def _check_clicks(
    solver: SolverSettings, constraints: Sequence[str], examples: Candidates, regression: bool
) -> None:
    name = option("propensity")
    if CONTINUOUS in constraints:
        raise InputError(
            f"with {name}, cut the attribute into bands and give those as groups, as "
            f"{bands_option('age')} does for an age"
        )
    if solver.kind == "proxy_lagrangian":
        raise InputError(f"{name} needs the default solver; leave out {option('solver')}")
    if regression and np.isinf(np.asarray(examples.shown_at)).any():
        raise InputError("a row that was never shown has no label to predict; leave such rows out")


def monotone_signs(given: MonotoneSigns | None, features: Sequence[Feature]) -> tuple[int, ...]:
    """Turn signs by a feature's name or position into a sign for each term. Empty if all are 0."""
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        raise InputError(f"{option('monotone')} takes a sign for each feature: {{'experience': 1}}")
    names = [feature.name for feature in features]
    first_terms = np.cumsum([0, *(len(feature.terms) for feature in features)])
    signs, header = np.zeros(first_terms[-1], int), pl.DataFrame(schema=names)
    for key, sign in given.items():
        name = lookup_column(header, str(key))
        if name is None and str(key).isdecimal() and int(key) < len(names):
            name = names[int(key)]
        if name is None:
            raise InputError(
                f"{option('monotone')} names {key!r}; the features are {listing(names)}"
            )
        if not (isinstance(sign, Real) and sign in (-1, 0, 1)):
            raise InputError(f"the monotone sign of {name!r} must be 1, -1 or 0, not {sign!r}")
        if sign and not isinstance(features[names.index(name)], NumberFeature):
            raise InputError(f"feature {name!r} has no order to be monotone in; give it as numbers")
        signs[first_terms[names.index(name)]] = sign
    return tuple(signs.tolist()) if signs.any() else ()


def _solver_settings(parameters: RankerParameters) -> SolverSettings:
    kind = check_choice("model", parameters.model, ("linear", "trees"))
    solver = check_choice("solver", parameters.solver, (AUTO, "proxy_lagrangian"))
    if kind == "trees":
        if solver != AUTO:
            raise InputError(f"the solver {solver!r} trains linear models only")
        import_extra("lightgbm", "trees")
    if solver != AUTO:
        kind = solver
    rounds, learning_rate = _DEFAULT_ROUNDS[kind], _DEFAULT_LEARNING_RATES[kind]
    if parameters.n_rounds is not None:
        rounds = check_count("n_rounds", parameters.n_rounds, 1, 100_000)
    if parameters.learning_rate is not None:
        learning_rate = check_number("learning_rate", parameters.learning_rate, 1e-6, 100)
    return SolverSettings(
        kind=kind,
        mixture=bool(parameters.mixture),
        rounds=rounds,
        learning_rate=learning_rate,
        max_leaves=check_count("max_leaves", parameters.max_leaves, 2, 4096),
        seed=check_count("random_state", parameters.random_state, 0, 2**63),
    )
