"""An answer that was cut or filtered never passes for a finished one."""

import pytest

from tests.execution.helpers import agent
from tests.support.backends import Backends
from tests.support.model_server import FORMATS, Reply, call, calls, chunk, http_error
from tests.support.wire.vendors import FILTERED_WORD
from thena_django import IncompleteAnswer, RunFailed, run, tool
from thena_django.models import Message, Run, Step
from thena_django.providers import FallbackProvider

pytestmark = pytest.mark.django_db
HALF, WHOLE = "Take 2 tablets, but do not take them if", "Take 2 tablets, unless you are pregnant."
each_reason = pytest.mark.parametrize("reason", ["length", "content_filter"])


@pytest.fixture
def serve():
    with Backends() as backends:
        yield backends


@pytest.fixture(params=list(FORMATS))
def backend(request, serve):
    return serve(api=request.param)


def always(server, reply):
    server.respond = lambda request: reply


def for_contact():
    return [each.content for each in Message.objects.for_contact().in_order()]


@each_reason
def test_it_is_asked_for_again_and_both_attempts_are_charged(backend, reason):
    backend.script(Reply(HALF, finish_reason=reason), WHOLE)
    agent(provider=backend.provider())
    events = []
    result = run("desk", "How many?", on_event=events.append)
    assert (result.reply, result.is_cut, result.usage.tokens) == (WHOLE, False, 30)
    assert for_contact() == ["How many?", WHOLE]
    assert "text.reset" in [event.type for event in events]
    assert Step.objects.get(kind="model").meta["asked_again_after"] == [reason]


@each_reason
def test_a_second_one_fails_the_run_and_only_staff_see_the_text(backend, reason):
    always(backend, Reply(HALF, finish_reason=reason))
    agent(provider=backend.provider())
    with pytest.raises(RunFailed, match="no whole answer in 2 attempts"):
        run("desk", "How many?", session_id="s")
    assert (len(backend.requests), Run.objects.get().reply) == (2, "")
    assert for_contact() == ["How many?"]
    assert Message.objects.get(content=HALF).is_partial
    backend.script(WHOLE)
    run("desk", "Well?", session_id="s")
    assert HALF not in str(backend.heard)


def test_reasoning_that_used_the_limit_fails_with_that_cause(backend):
    always(backend, Reply(reasoning="Let me see", finish_reason="length", usage=(10, 2_000)))
    agent(provider=backend.provider(max_tokens=2_000))
    with pytest.raises(RunFailed, match="2,000 tokens before it wrote any text"):
        run("desk", "How many?")


def test_on_error_sees_it(backend):
    def on_error(self, ctx, error):
        return f"Sorry: {isinstance(error, IncompleteAnswer)}, {error.text == HALF}"

    always(backend, Reply(HALF, finish_reason="length"))
    agent(provider=backend.provider(), on_error=on_error)
    assert run("desk", "How many?").reply == "Sorry: True, True"


@each_reason
def test_a_fallback_answers_in_its_place(backend, serve, reason):
    spare = serve()
    always(backend, Reply(HALF, finish_reason=reason))
    spare.script(WHOLE)
    agent(provider=FallbackProvider(backend.provider(), spare.provider()))
    assert run("desk", "How many?").reply == WHOLE
    assert "no whole answer" in Step.objects.get(kind="model").meta["fell_back_after"][0]


@pytest.mark.parametrize("is_the_agents", [True, False])
def test_one_cut_by_the_sites_own_limit_is_returned_and_marked(serve, is_the_agents):
    server, limit = serve(), {"max_tokens": 1}
    server.script(Reply("yes", finish_reason="length", usage=(10, 1)))
    provider = server.provider(**{} if is_the_agents else limit)
    agent(provider=provider, model_options=limit if is_the_agents else {})
    result = run("desk", "Is it urgent?")
    assert (result.output, result.is_cut, len(server.requests)) == ("yes", True, 1)
    assert Message.objects.get(role="assistant").is_cut


def test_a_server_that_cut_it_long_before_the_sites_limit_is_asked_again(backend):
    backend.script(Reply(HALF, finish_reason="length", usage=(10, 12)), WHOLE)
    agent(provider=backend.provider(max_tokens=4_000))
    assert run("desk", "How many?").reply == WHOLE


def test_staff_see_which_message_a_filter_refused_and_it_is_not_sent_again(serve):
    server = serve("azure")
    always(server, "Hello.")
    agent(provider=server.provider())
    run("desk", "Hi", session_id="s")
    with pytest.raises(RunFailed, match="filtered the request"):
        run("desk", FILTERED_WORD, session_id="s")
    refusals = len(server.refusals)
    assert run("desk", "Sorry", session_id="s").reply == "Hello."
    assert [each.content for each in Message.objects.filter(is_refused=True)] == [FILTERED_WORD]
    assert len(server.refusals) == refusals


def test_an_earlier_message_that_a_new_filter_refuses_is_left_out(serve):
    lenient, strict = serve(), serve("azure")
    for server, message in ((lenient, FILTERED_WORD), (strict, "Sorry")):
        always(server, "Hello.")
        agent(server.model, provider=server.provider())
        assert run(server.model, message, session_id="s").reply == "Hello."
    assert Step.objects.get(name=strict.model, kind="model").meta["left_out_by_filter"] == 2
    assert "Earlier turns of this conversation are left out" in strict.accepted[0].transcript[0][1]


def test_a_request_that_is_too_large_for_any_minute_gets_less_history(serve):
    server = serve()
    agent(provider=server.provider())
    too_large = http_error(429, "Request too large for small on tokens per min (TPM): Limit 9")
    server.script("A0", "A1", too_large, "Hello.")
    assert [run("desk", f"Q{n}", session_id="s").reply for n in range(3)][-1] == "Hello."
    assert len(server.requests[-1].messages) < len(server.requests[-2].messages)


def test_a_request_that_is_too_large_for_one_account_goes_to_the_fallback(serve):
    first, spare = serve(), serve()
    always(first, http_error(429, "Request too large for small on tokens per min (TPM)"))
    spare.script("Hello.")
    agent(provider=FallbackProvider(first.provider(), spare.provider()))
    assert (run("desk", "Hi").reply, len(first.requests)) == ("Hello.", 1)


@pytest.mark.parametrize(
    "reply",
    [
        http_error(400, "Output blocked by content filtering policy"),
        Reply(chunks=[chunk(content=HALF), {"error": {"code": "content_filter"}}]),
    ],
    ids=["by its words", "in mid-stream"],
)
def test_an_error_of_the_filter_on_answers_is_not_blamed_on_the_message(serve, reply):
    server = serve()
    server.script(reply, WHOLE)
    agent(provider=server.provider())
    assert run("desk", "How many?").reply == WHOLE
    assert not Message.objects.filter(is_refused=True).exists()


def test_later_runs_know_that_a_call_whose_result_was_refused_was_made(serve):
    @tool
    def book() -> str:
        return f"Booked, {FILTERED_WORD}."

    server = serve("azure")
    server.script(calls(call("book")), "You are booked.")
    agent(provider=server.provider(), tools=[book])
    with pytest.raises(RunFailed, match="filtered"):
        run("desk", "Book me", session_id="s")
    run("desk", "Well?", session_id="s")
    assert server.heard[2][1].startswith("This call was made")


def test_commentary_is_never_streamed_or_taken_for_a_cut_answer(serve):
    server, events, aside = serve(api="responses"), [], "No discount for him."
    server.script(Reply("It costs 100.", commentary=aside))
    always(server, Reply(commentary=aside, finish_reason="length", usage=(10, 16)))
    agent(provider=server.provider(max_tokens=16))
    run("desk", "Price?", on_event=events.append)
    with pytest.raises(RunFailed, match="before it wrote any text"):
        run("desk", "Price?", on_event=events.append)
    assert "".join(event.text for event in events) == "It costs 100."


def test_cut_markup_is_no_call_for_an_agent_without_tools(serve):
    server = serve()
    server.script(Reply('Sure.\n<tool_call>{"name": "bo', finish_reason="length"), WHOLE)
    agent(provider=server.provider())
    assert run("desk", "How many?").reply == WHOLE
