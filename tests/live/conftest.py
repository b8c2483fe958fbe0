import warnings

import pytest

from evenrank import load
from evenrank.errors import EvenrankWarning


@pytest.fixture(autouse=True)
def quiet():
    """A test that is about a warning catches it itself."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EvenrankWarning)
        yield


@pytest.fixture
def reopened(tmp_path):
    def reopen(model):
        model.save(tmp_path / "model")
        return load(tmp_path / "model")

    return reopen
