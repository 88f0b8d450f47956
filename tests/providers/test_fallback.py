import pytest

from tests.support.model_server import Reply, http_error
from thena_django import ContextOverflow, ProviderError
from thena_django.providers import FallbackProvider

from .helpers import HELLO, provider_for


@pytest.fixture
def provider(server):
    return FallbackProvider(
        *(provider_for(server, model=model, max_retries=0) for model in ("first", "second"))
    )


async def test_the_second_is_not_called_while_the_first_answers(server, provider, sink):
    server.script("Hi")
    assert (await provider.chat(HELLO, sink)).model == "first"
    assert len(server.requests) == 1


async def test_the_second_answers_under_its_own_name_when_the_first_is_down(server, provider, sink):
    server.script(Reply("Half an answer", drop_after=1), "Whole")
    response = await provider.chat(HELLO, sink)
    assert (response.model, response.text, sink.text) == ("second", "Whole", "Whole")


@pytest.mark.parametrize(("status", "expected"), [(401, ProviderError), (413, ContextOverflow)])
async def test_a_lasting_error_is_not_hidden(server, provider, sink, status, expected):
    server.script(http_error(status), "Hi")
    with pytest.raises(expected, match=f"HTTP {status}"):
        await provider.chat(HELLO, sink)


async def test_when_all_fail_the_error_gives_each_cause(server, provider, sink):
    server.script(http_error(503), http_error(429))
    with pytest.raises(ProviderError, match=r"'first'.*503.*'second'.*429") as raised:
        await provider.chat(HELLO, sink)
    assert raised.value.transient


def test_prices_and_checks_cover_every_provider(server):
    provider = FallbackProvider(provider_for(server), provider_for(server, model="b", timeout=0))
    assert provider.models == ("small", "b")
    assert provider.check() == ["timeout must be more than 0 seconds."]
