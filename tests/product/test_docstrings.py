"""Each public docstring gives its parameters, its result and an example that runs."""

import doctest
import inspect
import re

import pytest

import evenrank
from evenrank.api.auditing import AuditResult
from evenrank.api.evaluating import Evaluation
from evenrank.api.monitoring import MonitorResult
from evenrank.fairness.checks import Finding
from evenrank.models.live import LiveReranker
from evenrank.models.live.recommender import LiveRecommender

EXPORTED = {name: getattr(evenrank, name) for name in evenrank.__all__}
# Users get these from a call, and never construct them.
RETURNED = [AuditResult, Evaluation, MonitorResult, Finding, LiveRecommender, LiveReranker]
PUBLIC_IN_TARGET = {"load", "save", "replace", "from_keywords", "to_keywords"}


def public_objects():
    yield from EXPORTED.items()
    for kind in [*filter(inspect.isclass, EXPORTED.values()), *RETURNED]:
        if kind in RETURNED:
            yield kind.__name__, kind
        for name, method in inspect.getmembers(kind, inspect.isroutine):
            is_ours = str(getattr(method, "__module__", "")).startswith("evenrank")
            is_internal = kind is evenrank.Target and name not in PUBLIC_IN_TARGET
            if is_ours and not is_internal and not name.startswith("_"):
                yield f"{kind.__name__}.{name}", method


PUBLIC = dict(public_objects())


@pytest.mark.parametrize("name", [name for name in PUBLIC if PUBLIC[name] not in RETURNED])
def test_it_names_each_parameter_and_its_result(name):
    text, signature = inspect.getdoc(PUBLIC[name]), inspect.signature(PUBLIC[name])
    described = text.partition("Args:")[2].partition("Example:")[0]
    for parameter in signature.parameters.keys() - {"self"}:
        assert re.search(rf"\b{parameter}\b", described), parameter
    if not inspect.isclass(PUBLIC[name]) and signature.return_annotation is not None:
        assert re.search("Returns:|Yields:", text)


@pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(PUBLIC[name])
    result = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, dict(EXPORTED), name, None, 0)
    )
    assert result.attempted and not result.failed
