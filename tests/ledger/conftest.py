import pytest

from tests.chat.conftest import open_chat
from tests.execution.helpers import agent
from tests.messaging.conftest import cloud, open_inbox
from tests.support.model_server import ModelServer

from .helpers import PRICES

__all__ = ["cloud", "open_chat", "open_inbox"]


@pytest.fixture
def server(configure):
    """The model of the workflow "desk". Each answer costs ten cents."""
    with ModelServer(respond=lambda request: "Done.") as running:
        configure(PROVIDERS={"default": running.provider_settings()}, PRICES=PRICES)
        agent()
        yield running
    assert running.invalid_requests == []
