import io
from importlib.util import find_spec

import pytest
from django.core.management import call_command

from tests.memory.embedding_server import EmbeddingServer
from tests.support.needs import need
from thena_django import ambient


@pytest.fixture
def ana(db):
    with ambient(session_id="ana"):
        yield


@pytest.fixture
def embedder(configure):
    need(find_spec("numpy"), "NumPy: install the `embeddings` extra")
    with EmbeddingServer() as server:
        configure(EMBEDDER=server.settings())
        yield server


@pytest.fixture
def manage(db):
    """Run a command, and return all that it printed."""

    def run_command(*arguments):
        out = io.StringIO()
        call_command(*map(str, arguments), stdout=out, stderr=out)
        return out.getvalue()

    return run_command
