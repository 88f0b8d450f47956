import socket
import threading
import time
import traceback
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from tests.support.model_server import DONE, ModelServer, Reply, chunk, http_error
from thena_django import ContextOverflow, ProviderError
from thena_django.providers.transport import capacity, retries

from .helpers import KEY, Sink, ask


@pytest.fixture
def waits(monkeypatch):
    """The provider's waits between attempts, recorded and not waited."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(retries, "asyncio", SimpleNamespace(sleep=sleep))
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(asked))
    monkeypatch.setattr(capacity, "time", clock)
    return asked


async def error_from(server, *replies, **options):
    server.script(*replies)
    with pytest.raises(ProviderError) as raised:
        await ask(server, **options)
    return raised.value


HALF = chunk(content="Half an ")
FAILED_ATTEMPTS = {
    "no finish reason": Reply(chunks=[HALF]),
    "done but no finish reason": Reply(chunks=[HALF, chunk(finish_reason=""), DONE]),
    "dropped mid-stream": Reply("Half an answer", drop_after=2),
    "dropped at once": Reply(drop_after=0),
    "error chunk": Reply(chunks=[HALF, {"error": {"message": "Overloaded"}}]),
    "finished by an error": Reply(chunks=[HALF, chunk(finish_reason="error"), DONE]),
    "broken chunk": Reply(chunks=[HALF, b'data: {"choi\n\n']),
    "not utf-8": Reply(chunks=[HALF, b"data: \xff\n\n"]),
    "a web page": Reply(body=b"<html>Wait</html>", headers={"Content-Type": "text/html"}),
    "no choices": Reply(body={"choices": []}),
    "an error with status 200": Reply(body={"error": {"code": 502, "message": "Upstream"}}),
    "error body cut": Reply(chunks=[b"{"], status=500, drop_after=1),
    **{f"status {status}": http_error(status) for status in (408, 409, 429, 500, 503, 529)},
}


@pytest.mark.parametrize("failure", FAILED_ATTEMPTS)
async def test_a_failed_attempt_is_retried_and_leaves_no_text(server, sink, failure):
    server.script(FAILED_ATTEMPTS[failure], "A whole answer")
    response = await ask(server, sink=sink)
    assert response.text == sink.text == "A whole answer"


async def test_a_stream_dropped_after_its_finish_reason_is_an_answer(server):
    server.script(Reply("Hi", drop_after=2))
    response = await ask(server)
    assert (response.text, response.usage, len(server.requests)) == ("Hi", None, 1)


async def test_retries_run_out(server, sink):
    error = await error_from(server, *[Reply(chunks=[HALF])] * 5, sink=sink)
    assert "after 3 attempts" in str(error)
    assert (error.transient, len(server.requests), sink.text) == (True, 3, "")


async def test_waits_double_up_to_a_limit(server, waits):
    await error_from(server, *[http_error(503)] * 7, max_retries=6, retry_delay=1)
    for wait, longest in zip(waits, [1, 2, 4, 8, 16, 16], strict=True):
        assert longest / 2 <= wait <= longest


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Retry-After": "100"}, 100),
        ({"Retry-After": "2", "retry-after-ms": "1500"}, 1.5),
        *[({"Retry-After": nonsense}, 0) for nonsense in ("soon", "-5", "nan")],
    ],
)
async def test_retry_after_is_obeyed(server, waits, headers, expected):
    server.script(http_error(429, headers=headers), "Hi")
    await ask(server)
    assert waits == [expected]


async def test_retry_after_may_be_a_date(server, waits):
    date = formatdate(time.time() + 100, usegmt=True)
    server.script(http_error(503, headers={"Retry-After": date}), "Hi")
    await ask(server)
    assert 0 < waits[0] <= 100


async def test_a_server_may_say_that_a_retry_is_of_no_use(server):
    error = await error_from(server, http_error(503, headers={"x-should-retry": "false"}), "Hi")
    assert (error.transient, len(server.requests)) == (True, 1)


async def test_a_wait_that_is_too_long_is_not_begun(server, waits):
    error = await error_from(server, http_error(429, headers={"Retry-After": "3600"}))
    assert "wait of 3600 s" in str(error)
    assert (error.transient, waits) == (True, [])


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (http_error(401, "Wrong key"), "refused the API key (HTTP 401). Details: Wrong key"),
        (http_error(403), "denied access (HTTP 403)"),
        (http_error(404, code="model_not_found"), "does not know that model"),
        (http_error(400, "Invalid model: small"), "does not know that model"),
        (Reply(status=404, body=b"Not Found"), "Check model and base_url"),
        (http_error(429, code="insufficient_quota"), "out of credit"),
        (Reply(status=422, body={"detail": [{"msg": "Extra input"}]}), "Extra input"),
        (Reply(status=400, body=[{"error": {"message": "Bad\x00 seed"}}]), "Details: Bad seed"),
        (Reply(chunks=[{"error": {"code": 401, "message": "No"}}]), "refused the API key"),
        (http_error(400, "Provider returned error", metadata={"raw": "Bad seed"}), "Bad seed"),
    ],
)
async def test_a_lasting_error_names_its_cause_and_is_not_retried(server, reply, expected):
    error = await error_from(server, reply)
    assert expected in str(error)
    assert "'small'" in str(error)
    assert (type(error), error.transient, len(server.requests)) == (ProviderError, False, 1)


@pytest.mark.parametrize(
    "quoting",
    [
        lambda text: http_error(401, text),
        lambda text: http_error(400, "x" * 480 + text),
        lambda text: Reply(chunks=[{"error": text}]),
        lambda text: Reply(body=text.encode()),
    ],
)
async def test_an_error_never_holds_a_credential(server, quoting):
    error = await error_from(
        server,
        quoting(f"Neither {KEY} nor opaque-header nor opaque-query is valid"),
        base_url=f"{server.base_url}?code=opaque-query",
        extra_headers={"X-Gateway": "opaque-header"},
        max_retries=0,
    )
    assert "Neither ***" in str(error)
    assert "opaque" not in "".join(traceback.format_exception_only(error))
    assert (error.__cause__, error.__context__) == (None, None)


async def test_a_short_key_does_not_garble_the_error(server):
    error = await error_from(server, http_error(401, "The key x has expired"), api_key="x")
    assert "The key *** has expired" in str(error)


async def test_a_redirect_is_not_followed(server):
    with ModelServer("Hi") as elsewhere:
        location = {"Location": f"{elsewhere.base_url}/chat/completions"}
        error = await error_from(server, http_error(307, headers=location))
    assert "redirected" in str(error)
    assert elsewhere.requests == []


async def test_a_refused_connection_is_named(server):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        error = await error_from(server, base_url=f"http://{address}/v1")
    assert f"the server at {address} refused the connection" in str(error)
    assert error.transient


async def test_a_broken_connection_is_not_called_a_timeout(server):
    error = await error_from(server, Reply(drop_after=0), max_retries=0)
    assert "broke the connection" in str(error)


async def test_a_failure_of_tls_is_named(server):
    url = server.base_url.replace("http:", "https:")
    assert "TLS" in str(await error_from(server, base_url=url, max_retries=0))


@pytest.mark.parametrize("hold_after", [0, 1])
async def test_silence_times_out(server, hold_after):
    silent = Reply("Never finished", hold=threading.Event(), hold_after=hold_after)
    error = await error_from(server, silent, timeout=0.1, max_retries=0)
    assert "timed out" in str(error)
    assert error.transient


OVERFLOWS = {
    "openai": http_error(400, "Your input exceeds the context window of this model."),
    "openai, by code": http_error(400, code="context_length_exceeded"),
    "llama.cpp": http_error(400, "request (9 tokens) exceeds the available context size (8)"),
    "llama.cpp, by type": http_error(400, type="exceed_context_size_error"),
    "vllm": Reply(status=400, body={"message": "This model's maximum context length is 8 tokens"}),
    "anthropic": http_error(400, "prompt is too long: 9 tokens > 8 maximum"),
    "gemini": Reply(
        status=400,
        body=[{"error": {"message": "The input token count (9) exceeds the maximum number"}}],
    ),
    "groq": http_error(400, "Please reduce the length of the messages or completion."),
    "mistral": http_error(400, "9 tokens, too large for model with 8 maximum context length"),
    "xai": http_error(400, "This model's maximum prompt length is 8"),
    "bedrock": http_error(400, "Input is too long for requested model."),
    "lm studio": http_error(400, "The number of tokens is greater than the context length"),
    "behind a gateway": http_error(502, metadata={"raw": "prompt is too long"}),
    "in a stream": Reply(chunks=[{"error": {"code": "context_length_exceeded"}}]),
    "by status": Reply(status=413, body=b""),
}


@pytest.mark.parametrize("wording", OVERFLOWS)
async def test_overflow_is_recognised_and_not_retried(server, wording):
    error = await error_from(server, OVERFLOWS[wording])
    assert (type(error), error.transient, len(server.requests)) == (ContextOverflow, False, 1)


async def test_a_rate_limit_that_speaks_of_length_is_no_overflow(server):
    server.script(http_error(429, "Wait, or reduce the length of the messages."), "Hi")
    assert (await ask(server)).text == "Hi"


async def test_an_error_in_the_sink_is_not_blamed_on_the_server(server):
    class BrokenSink(Sink):
        def write(self, text):
            raise OSError("The sink is broken")

    server.script("Hi")
    with pytest.raises(OSError, match="The sink is broken"):
        await ask(server, sink=BrokenSink())
