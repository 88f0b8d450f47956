import io
import json
from importlib.util import find_spec

import pytest
from django.core.management import call_command

from tests.memory.backends import backend, search_tables  # noqa: F401
from tests.memory.embedding_server import EmbeddingServer
from tests.support.needs import need
from thena_django import ambient
from thena_django.extract.__main__ import extract
from thena_django.memory.readers import extraction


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


@pytest.fixture
def readers():
    need(find_spec("pdfplumber"), "the `documents` extra")


@pytest.fixture
def quick_readers(readers, monkeypatch):
    """Read documents in this process, which saves starting one for each."""
    monkeypatch.setattr(extraction, "_run", lambda *given: json.loads(json.dumps(extract(*given))))
