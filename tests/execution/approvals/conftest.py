import pytest

from tests.messaging.conftest import cloud, open_inbox

__all__ = ["cloud", "open_inbox"]


@pytest.fixture
def paid():
    return []
