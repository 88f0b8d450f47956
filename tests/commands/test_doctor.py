import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from tests.support.backends import Backends
from tests.support.model_server import Reply, call, calls, http_error

CALL = calls(call("get_order_status", order_id=42), reasoning="Look it up.")


@pytest.fixture
def serve(configure):
    with Backends() as backends:

        def serve(vendor="", **options):
            server = backends(vendor)
            server.respond = repeat_the_number
            configure(PROVIDERS={"default": server.provider_settings(**options)})
            return server

        yield serve


def repeat_the_number(request):
    return f"It is {re.search(r'[0-9]{6}', request.transcript[-1][1])[0]}."


def doctor(*arguments):
    """What it printed, with single spaces, and whether it passed."""
    out, has_passed = StringIO(), True
    try:
        call_command("thena_doctor", *arguments, stdout=out, no_color=True)
    except CommandError as error:
        out.write(str(error))
        has_passed = False
    return re.sub(" +", " ", out.getvalue()), has_passed


@pytest.mark.parametrize("vendor", ["openai-older", "openai", "claude", "deepseek", "gemini"])
def test_a_round_trip_that_works(serve, configure, vendor):
    server = serve(vendor)
    configure(PRICES={server.model: {"input": 1, "output": 2}})
    server.script(CALL)
    report, has_passed = doctor()
    assert (has_passed, len(server.accepted), "warning" in report) == (True, 2, False)
    for line in ("Tool call get_order_status", "Tool result It is", "Usage 30", "Price This"):
        assert f"ok {line}" in report
    assert ("set api='responses'" in report) == (vendor == "openai")


@pytest.mark.parametrize(
    ("vendor", "options", "reply", "expected"),
    [
        ("openai", {"api": "chat"}, CALL, "Set api='responses'"),
        ("vllm-no-tools", {}, CALL, "--enable-auto-tool-choice"),
        ("", {}, "I cannot look that up.", "answered without the tool"),
        ("", {}, http_error(401, "Bad key test-key"), "refused the API key"),
        ("", {"max_tokens": 3}, Reply("Let me", finish_reason="length"), "Raise max_tokens"),
        ("", {"timeout": 0}, CALL, "timeout must be more than 0"),
    ],
)
def test_a_failure_names_what_would_mend_it(serve, vendor, options, reply, expected):
    serve(vendor, **options).script(reply)
    report, has_passed = doctor()
    assert (has_passed, expected in report, "test-key" in report) == (False, True, False)


def test_what_works_poorly_is_a_warning(serve):
    written = '<tool_call>{"name": "get_order_status", "arguments": {"order_id": 42}}</tool_call>'
    serve(stream=False).script(Reply(written, usage=None), "It has shipped.")
    report, has_passed = doctor()
    topics = re.findall(r"warning (Tool \w+|\w+)", report)
    assert (has_passed, topics) == (
        True,
        ["Tool call", "Tool result", "Streaming", "Usage", "Price"],
    )


def test_it_tries_the_alias_alone_and_not_its_fallback(serve, configure):
    first, spare = serve(), serve()
    first.respond = lambda request: http_error(503)
    entries = {"main": first.provider_settings() | {"FALLBACK": "default"}}
    configure(PROVIDERS=entries | {"default": spare.provider_settings()})
    report, has_passed = doctor("main")
    assert (has_passed, spare.requests, "Run: thena_doctor default" in report) == (False, [], True)
    assert "Did you mean 'main'" in doctor("mian")[0]
