import pytest

from .helpers import Gate


@pytest.fixture
def gate():
    yield (gate := Gate())
    gate.open()
