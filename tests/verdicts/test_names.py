"""What a newcomer reads: the names in messages, and the names of classes."""

import ast
import re
import warnings
from collections import Counter
from pathlib import Path

import pytest
from verdicts.samples import (
    SLIM,
    K,
    applicants,
    even_lists,
    likes,
    places,
    tilted_lists,
    with_sellers,
)

import evenrank
from evenrank import BalancedSLIM, FairRanker, Reranker, audit
from evenrank.errors import InputError

FLAG, ARGUMENT = r"(?<![\w-])--[a-z][a-z-]*", r"\b[a-z_]+=(?!=)"


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in Path(evenrank.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ClassDef)
    )
    assert "Reranker" in names
    assert [name for name, count in names.items() if count > 1] == []


def fit_ranker(rows, **settings):
    return FairRanker(**settings).fit(rows, "label", group="sex")


LISTS, ROWS = tilted_lists(), applicants(bias=2)["query", "sex", "skill", "label"]
# A table, what Python does with it, the same as a command, and the option that both must name.
SLIPS = {
    "cut lists": (
        LISTS.filter(places() <= K),
        lambda table: audit(table, group="seller", k=K),
        "audit t.csv --group seller -k 3",
        "pool",
    ),
    "gaps in ranks": (
        LISTS.with_columns(rank=5 * places()).drop("score"),
        lambda table: audit(table, group="seller", k=K),
        "audit t.csv --group seller -k 3",
        "position",
    ),
    "no score": (LISTS.drop("score"), audit, "audit t.csv", "score"),
    "no user group": (
        LISTS,
        lambda table: audit(table, category="kind"),
        "audit t.csv --category kind",
        "user_group",
    ),
    "no target": (LISTS, lambda table: Reranker().fit(table), "rerank t.csv", "min_impact"),
    "no group": (
        LISTS,
        lambda table: Reranker(min_impact=0.8).fit(table),
        "rerank t.csv --min-impact 0.8",
        "group",
    ),
    "no provider": (
        LISTS,
        lambda table: Reranker(provider_floor=0.5).fit(table),
        "rerank t.csv --provider-floor 0.5",
        "provider",
    ),
    "rival ids": (
        with_sellers(even_lists()).rename({"user": "job_id", "item": "applicant_id"}),
        lambda table: Reranker(min_impact=0.8).fit(table, group="seller"),
        "rerank t.csv --min-impact 0.8 --group seller",
        "query",
    ),
    "a missed tolerance": (
        ROWS,
        lambda table: fit_ranker(table, solver="proxy_lagrangian", n_rounds=2),
        "train ranker t.csv --group sex --solver proxy_lagrangian --rounds 2 -o model",
        "model",
    ),
    "no user column": (
        likes().rename({"user": "who"}),
        lambda table: BalancedSLIM().fit(table),
        f"train recommender t.csv {SLIM} -o model",
        "user",
    ),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_message_names_the_flag_in_a_command_and_the_argument_in_python(run, slip):
    table, call, command, option = SLIPS[slip]
    result = run(command, t=table)
    assert f"--{option.replace('_', '-')}" in re.findall(FLAG, result.out + result.err)
    assert re.findall(ARGUMENT, result.out + result.err) == []

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            returned = call(table)
            said = "" if hasattr(returned, "fit") else repr(returned)
        except InputError as error:
            said = str(error)
    said = " ".join([said, *(str(warning.message) for warning in caught)])
    assert f"{option}=" in re.findall(ARGUMENT, said)
    assert re.findall(FLAG, said) == []
