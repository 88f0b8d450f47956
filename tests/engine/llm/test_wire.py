"""Models as they really behave, through run() and a real server."""

import json
from decimal import Decimal

import pytest

from tests.engine.helpers import go, stored_messages, stored_step, workflow
from tests.support.model_server import DONE, ModelServer, Reply, call, calls, chunk, http_error
from thena_django import Agent, RunFailed, loop, tool, until_answered
from thena_django.models import Message, Run

pytestmark = pytest.mark.django_db
BOOK = '{"name": "book", "arguments": {"slot_id": 4}}'


@tool
def book(slot_id: int) -> str:
    return f"Booked {slot_id}."


@tool
def list_slots() -> str:
    return "4, 5"


class Desk(Agent):
    tools = [book, list_slots]


def results_sent(server):
    return [each["content"] for each in server.requests[-1].messages if each["role"] == "tool"]


def go_watching(runnable):
    """The result, and the text that a viewer is left with."""
    shown = {}

    def watch(event):
        if event.type.startswith("text"):
            shown[event.step] = shown.get(event.step, "") + event.text if event.text else ""

    return go(runnable, on_event=watch), "".join(shown.values())


@pytest.mark.parametrize(
    ("written", "preamble"),
    [
        (f"<tool_call>{BOOK}</tool_call>", ""),
        (f"One moment.\n<tool_call>\n{BOOK}\n</tool_call>", "One moment."),
        (f"<think>Which?</think><tool_call>{BOOK}", ""),
        (f"```json\n{BOOK}\n```", ""),
        ('{"name": "book", "parameters": {"slot_id": 4}}', ""),
        (f'[{{"type": "function", "function": {BOOK}}}]', ""),
        (json.dumps({"name": "book", "arguments": '{"slot_id": 4}'}), ""),
    ],
)
def test_a_call_written_as_text_is_rescued_and_never_shown(model_server, written, preamble):
    sources = []

    class OneTurn(Desk):
        max_turns = 1

    model_server.script(Reply(list(written)), "Done.")
    look = lambda ctx: sources.append(ctx.turn.tool_call_source)  # noqa: E731
    result, shown = go_watching(workflow(loop(OneTurn, look, until=until_answered)))
    assert (sources, results_sent(model_server)) == (["rescued", None], ["Booked 4."])
    assert (result.reply, shown) == ("Done.", f"{preamble}Done.")


@pytest.mark.parametrize(
    "written",
    [
        '{"name": "Ana", "arguments": {}}',
        '{"name": "book", "pages": 200}',
        f"You could send {BOOK} to book.",
        f"For example:\n```json\n{BOOK}\n```",
        "<thinker>1 < 2</thinker>",
    ],
)
def test_other_json_and_json_in_prose_stay_an_answer(model_server, written):
    model_server.script(written)
    result, shown = go_watching(Desk)
    assert (result.reply, shown, result.usage.tool_calls) == (written, written, 0)


@pytest.mark.parametrize("stream", [True, False])
def test_an_agents_options_override_the_providers(model_server, configure, stream):
    class Exact(Desk):
        model_options = {"temperature": 0}

    options = {"stream": stream, "temperature": 1, "extra_body": {"top_k": 5}}
    configure(PROVIDERS={"default": model_server.provider_settings(**options)})
    model_server.script(calls(call("list_slots")), "Done.")
    result, shown = go_watching(Exact)
    assert (result.reply, shown, result.usage.tokens) == ("Done.", "Done.", 30)
    body = model_server.requests[0].body
    assert (body["stream"], body["temperature"], body["top_k"]) == (stream, 0, 5)


def test_rescue_can_be_turned_off(model_server):
    class Literal(Desk):
        rescue_tool_calls = False

    model_server.script(BOOK)
    assert go(Literal).reply == BOOK


@pytest.mark.parametrize(
    "reply",
    [
        calls(call("book", '{"slot_id": 4'), finish_reason="length"),
        Reply(f"<tool_call>{BOOK[:-2]}", finish_reason="length"),
    ],
    ids=["native", "written"],
)
def test_a_call_that_was_cut_does_not_run_and_the_model_is_told(model_server, reply):
    model_server.script(reply, "Sorry.", "Hello again.")
    assert go(Desk, session_id="s").usage.tool_calls == 0
    assert go(Desk, session_id="s").reply == "Hello again."
    (told,) = results_sent(model_server)
    assert told.startswith("The tool was not run: its arguments were cut short")


def test_calls_with_one_index_one_id_and_no_arguments_all_run(model_server):
    asked = [call("book", slot_id=4), call("book", slot_id=5), call("list_slots", "")]
    chunks = [chunk(tool_calls=[each | {"index": 0, "id": "same"}]) for each in asked]
    usage = {"choices": [], "usage": {"prompt_tokens": 70, "completion_tokens": 7}}
    reply = Reply(chunks=[*chunks, chunk(finish_reason="tool_calls"), usage, DONE])
    model_server.script(reply, "Done.")
    assert go(Desk).usage.tokens == 77 + 15
    assert results_sent(model_server) == ["Booked 4.", "Booked 5.", "4, 5"]


def test_a_vendors_fields_are_stored_and_sent_back_in_later_runs(model_server):
    signature = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    model_server.script(calls(call("list_slots") | signature), "Done.", "Hello again.")
    go(Desk, session_id="s")
    go(Desk, session_id="s")
    (sent,) = model_server.requests[-1].messages[1]["tool_calls"]
    assert sent["extra_content"] == signature["extra_content"]


def test_reasoning_is_neither_the_reply_nor_shown(model_server):
    model_server.script(Reply(["<thi", "nk>Is it Ana?</th", "ink>Hello."]))
    result, shown = go_watching(Desk)
    assert result.reply == shown == stored_messages()[-1].content == "Hello."


def test_a_stream_that_just_ends_is_retried_as_one_call_with_no_doubled_text(model_server):
    model_server.script(Reply(chunks=[chunk(content="Good mor")]), "Good morning.")
    result, shown = go_watching(Desk)
    assert (result.reply, shown, result.usage.chat_calls) == ("Good morning.", "Good morning.", 1)


@pytest.mark.parametrize("written", ["", " \n", "<think>Hm.</think>"])
def test_an_empty_answer_is_not_stored_and_is_no_reply(model_server, written):
    model_server.script(written, "Hello.")
    assert go(Desk, session_id="s").reply == ""
    assert not Message.objects.filter(role="assistant").exists()
    assert go(Desk, session_id="s").reply == "Hello."


def test_a_rate_limit_is_waited_out_and_counts_as_one_call(model_server):
    model_server.script(http_error(429, headers={"Retry-After": "0.01"}), "Hello.")
    assert (go(Desk).usage.chat_calls, len(model_server.requests)) == (1, 2)


OVERFLOW = "This model's maximum context length is 4096 tokens."


def test_an_overflow_cuts_the_history_by_whole_turns(model_server):
    for number in range(3):
        model_server.script(calls(call("list_slots")), f"A{number}")
        go(Desk, f"Q{number}", session_id="s")
    model_server.script(http_error(400, OVERFLOW), "Hello.")
    assert go(Desk, "Q3", session_id="s").usage.chat_calls == 1
    sent = [each["content"] or "" for each in model_server.requests[-1].messages]
    assert sent[0].startswith("Earlier turns of this conversation are left out.")
    assert sent[1:] == ["Q2", "", "4, 5", "A2", "Q3"]


def test_an_overflow_with_nothing_left_to_cut_says_so(model_server):
    model_server.script(http_error(400, OVERFLOW))
    with pytest.raises(RunFailed, match="too long for the model's context even with the history"):
        go(Desk)


def test_a_fallback_answers_when_the_first_is_down_and_is_priced_as_itself(model_server, configure):
    with ModelServer("From the spare.") as spare:
        first = model_server.provider_settings(max_retries=0) | {"FALLBACK": "spare"}
        configure(
            PROVIDERS={"default": first, "spare": spare.provider_settings(model="small")},
            PRICES={"test-model": {"input": 1, "output": 1}, "small": {"input": 0, "output": 2e5}},
        )
        model_server.script(Reply(["From the ", "first."], drop_after=1))
        result, shown = go_watching(Desk)
    assert (result.reply, shown) == ("From the spare.", "From the spare.")
    # The first had begun to write, and bills for that.
    assert (result.usage.cost_usd, result.usage.estimated_calls) == (Decimal("1.000078"), 1)
    assert stored_step("model").name == "small"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (http_error(401, "Incorrect API key provided: plain-key-4711"), "401"),
        (http_error(404, "The model does not exist.", code="model_not_found"), "test-model"),
    ],
)
def test_a_refusal_fails_the_run_with_the_cause_and_no_key(model_server, configure, reply, cause):
    configure(PROVIDERS={"default": model_server.provider_settings(api_key="plain-key-4711")})
    model_server.script(reply)
    with pytest.raises(RunFailed, match=cause):
        go(Desk)
    run = Run.objects.get()
    assert "plain-key" not in f"{run.error} {run.traceback} {list(run.steps.values())}"
    assert [message.content for message in stored_messages()] == ["Oi"]


def test_a_dead_server_fails_the_run_with_the_cause(configure):
    with ModelServer() as server:
        configure(PROVIDERS={"default": server.provider_settings()})
    with pytest.raises(RunFailed, match=r"127\.0\.0\.1.*(connect|reach)"):
        go(Desk)
