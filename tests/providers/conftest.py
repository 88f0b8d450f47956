import pytest

from tests.support.model_server import ModelServer
from thena_django.providers.guard import real_models
from thena_django.providers.transport import endpoint

from .helpers import Sink


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(real_models, "is_forbidden", False)
    with ModelServer() as server:
        yield server
    assert server.invalid_requests == []


@pytest.fixture
def default_server(server, monkeypatch):
    """The server stands where OpenAI would, so that no test can reach the real one."""
    monkeypatch.setattr(endpoint, "DEFAULT_BASE_URL", server.base_url)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    return server


@pytest.fixture
def sink():
    return Sink()


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param
