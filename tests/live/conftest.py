import warnings

import pytest

from evenrank.errors import EvenrankWarning


@pytest.fixture(autouse=True)
def quiet():
    """A test that is about a warning catches it itself."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EvenrankWarning)
        yield
