"""What every provider must do, in each of the three wire formats."""

import threading
from decimal import Decimal

import pytest
from django.contrib.auth.models import Group
from pydantic import BaseModel, Field

from tests.execution.helpers import agent
from tests.support.backends import PDF, PNG, Backends
from tests.support.model_server import FORMATS, Reply, call, calls, http_error
from tests.support.processes import worker_process
from tests.support.waiting import PATIENCE, eventually, reaches
from tests.support.wire.vendors import VENDORS
from thena_django import (
    ChatMessage,
    ChatRequest,
    File,
    Image,
    RunFailed,
    TokenUsage,
    ToolCall,
    run,
    start,
    tool,
)
from thena_django.models import Run

from .helpers import BOOK, HELLO

OVERFLOWS = {
    "chat": "This model's maximum context length is 4096 tokens.",
    "responses": "Your input exceeds the context window of this model. "
    "Please adjust your input and try again.",
    "messages": "prompt is too long: 210266 tokens > 200000 maximum",
}


@pytest.fixture(params=list(FORMATS))
def backend(request, configure):
    with Backends() as serve:
        server = serve(api=request.param)
        configure(PROVIDERS={"default": server.provider_settings()})
        yield server
    assert {each.api for each in server.requests} <= {request.param}


@pytest.fixture
def either_way(backend, stream, configure):
    """The same server, asked for streams or for whole answers."""
    configure(PROVIDERS={"default": backend.provider_settings(stream=stream)})
    yield backend
    assert {bool(each.body.get("stream")) for each in backend.requests} == {stream}


@pytest.fixture
def booked(db):
    """Registers "desk", and is the slots that its tool has booked."""
    slots = []

    @tool
    def book(slot_id: int, note: str = "") -> str:
        """Book a slot."""
        slots.append(slot_id)
        return f"Booked {slot_id}."

    @tool
    def list_slots() -> str:
        """List the free slots."""
        return "4, 5"

    agent(tools=[book, list_slots], prompt="Be brief.")
    return slots


def watched(message="Hi", **options):
    """The result of a run of "desk", and the text that a viewer is left with."""
    shown = {}

    def watch(event):
        if event.type.startswith("text"):
            shown[event.step] = shown.get(event.step, "") + event.text if event.text else ""

    return run("desk", message, on_event=watch, **options), "".join(shown.values())


def test_text(either_way, booked):
    either_way.script("Olá, how can I help?")
    result, shown = watched()
    assert (result.reply, shown) == ("Olá, how can I help?",) * 2
    assert result.usage.tokens == 15
    assert either_way.accepted[0].transcript == [("system", "Be brief."), ("user", "Hi")]
    assert either_way.accepted[0].tool_names == ["book", "list_slots"]


async def test_usage_counts_the_cache_and_reasoning_as_parts(backend, stream, sink):
    parts = {"cached_tokens": 60, "cache_write_tokens": 30, "reasoning_tokens": 7}
    backend.script(Reply("Hello there", usage=(100, 20), **parts))
    response = await backend.provider(stream=stream).chat(HELLO, sink)
    assert response.usage == TokenUsage(input_tokens=100, output_tokens=20, **parts)
    assert (getattr(response.reasoning, "text", ""), sink.text) == ("", "Hello there")


@pytest.mark.parametrize("reason", ["stop", "tool_calls", "length", "content_filter"])
async def test_finish_reasons_have_one_set_of_names(backend, stream, sink, reason):
    tool_calls = [call("book")] if reason == "tool_calls" else []
    backend.script(Reply("Take two", tool_calls, finish_reason=reason))
    request = ChatRequest(HELLO.messages, (BOOK,))
    response = await backend.provider(stream=stream).chat(request, sink)
    assert (response.text, response.finish_reason) == ("Take two", reason)


def test_a_tool(either_way, booked):
    either_way.script(Reply("One moment.", [call("book", slot_id=4)]), "Done.")
    assert (run("desk", "Book 4").reply, booked) == ("Done.", [4])
    assert either_way.heard == [
        ("user", "Book 4"),
        ("assistant", "One moment."),
        ("call", "book", {"slot_id": 4}),
        ("result", "Booked 4."),
    ]
    assert either_way.refusals == []


def test_parallel_tools_and_one_with_no_arguments(either_way, booked):
    either_way.script(
        calls(call("book", slot_id=4), call("list_slots"), call("book", slot_id=5)), "Done."
    )
    assert (run("desk", "Book both").reply, sorted(booked)) == ("Done.", [4, 5])
    assert either_way.heard[1:] == [
        ("call", "book", {"slot_id": 4}),
        ("call", "list_slots", {}),
        ("call", "book", {"slot_id": 5}),
        ("result", "Booked 4."),
        ("result", "4, 5"),
        ("result", "Booked 5."),
    ]


def test_a_call_that_was_cut_does_not_run(either_way, booked):
    either_way.script(calls(call("book", '{"slot_id": 4'), finish_reason="length"), "Sorry.")
    assert (run("desk", "Book 45").reply, booked) == ("Sorry.", [])


def test_blank_text_and_an_empty_result_spoil_nothing(backend, db):
    @tool
    def ring() -> str:
        return ""

    agent(tools=[ring])
    backend.script(Reply("\n\n", [call("ring")]), "Rung.", "Again.")
    assert [run("desk", "Hi", session_id="s").reply for _ in range(2)] == ["Rung.", "Again."]


class Line(BaseModel):
    name: str
    count: int = Field(1, ge=1, le=9)


class Order(BaseModel):
    lines: list[Line] = Field(min_length=2)
    total: Decimal
    note: str | None = None


def test_structured_output(either_way, db):
    agent(output_type=Order)
    either_way.script('{"lines": [{"name": "tea", "count": 2}, {"name": "pie"}], "total": "7.50"}')
    order = Order.model_validate(run("desk", "Two teas and a pie").output)
    assert order == Order(lines=[Line(name="tea", count=2), Line(name="pie")], total="7.50")
    assert either_way.accepted[0].output_schema["properties"].keys() == {"lines", "total", "note"}


@pytest.mark.parametrize("role", ["user", "tool"])
async def test_an_image_and_a_pdf(backend, sink, role):
    parts = {
        "images": (Image("image/png", PNG),),
        "files": (File("application/pdf", PDF, "Scans/May.pdf"),),
    }
    messages = [ChatMessage("user", "Read these", **parts)]
    if role == "tool":
        messages = [
            ChatMessage("user", "Fetch them"),
            ChatMessage("assistant", "", (ToolCall("book", id="a"), ToolCall("book", id="b"))),
            ChatMessage("tool", "Read these", tool_call_id="a", name="book", **parts),
            ChatMessage("tool", "Nothing", tool_call_id="b", name="book"),
        ]
    # Only OpenAI's own rules for chat look into files.
    backend.vendor = VENDORS["openai-older"] if backend.api == "chat" else backend.vendor
    backend.script("A pixel.")
    options = {} if backend.api == "messages" else {"vision": True, "documents": True}
    response = await backend.provider(**options).chat(ChatRequest(tuple(messages), (BOOK,)), sink)
    assert (response.text, backend.refusals) == ("A pixel.", [])
    assert sorted(each for each in backend.heard if each[0] in ("image", "file")) == [
        ("file", "application/pdf", PDF),
        ("image", "image/png", PNG),
    ]
    assert any("Read these" in each[1] for each in backend.heard)


def test_reasoning_goes_back_after_a_tool_and_in_a_later_run_and_is_not_shown(either_way, booked):
    either_way.script(
        calls(call("book", slot_id=4), reasoning="Four is free."),
        Reply("Done.", reasoning="That worked."),
        "You are welcome.",
    )
    result, shown = watched("Book 4", session_id="s")
    assert (result.reply, shown) == ("Done.", "Done.")
    turn = [
        ("user", "Book 4"),
        ("reasoning", "Four is free."),
        ("call", "book", {"slot_id": 4}),
        ("result", "Booked 4."),
    ]
    assert either_way.heard == turn
    run("desk", "Thanks", session_id="s")
    assert either_way.heard[:4] == turn
    assert either_way.heard[-2:] == [("assistant", "Done."), ("user", "Thanks")]
    assert either_way.refusals == []


def test_reasoning_that_used_every_token_does_not_spoil_the_conversation(backend, booked):
    spent = Reply(reasoning="Let me see", finish_reason="length")
    backend.respond = lambda request: spent
    with pytest.raises(RunFailed):
        run("desk", "Hi", session_id="s")
    backend.script("Hello.")
    assert run("desk", "Hello?", session_id="s").reply == "Hello."


def test_an_abort_closes_the_stream_and_keeps_the_text(backend, worker):
    agent()
    cut = Reply("One two three", reasoning="Count.", hold=threading.Event())
    backend.script(cut, "Four.")
    handle = start("desk", "Count", session_id="s")
    eventually(Run.objects.filter(steps__draft="One ").exists)
    handle.abort()
    assert cut.client_closed.wait(PATIENCE)
    partial = reaches(handle, "aborted").messages.get(role="assistant")
    assert (partial.content, partial.is_partial) == ("One ", True)
    assert start("desk", "Go on", session_id="s").result(PATIENCE).reply == "Four."


@pytest.mark.parametrize("status", [429, 529])
def test_a_busy_server_is_asked_again(either_way, booked, status):
    either_way.script(http_error(status, "Overloaded"), "Hello.")
    result = run("desk", "Hi")
    assert (result.reply, result.usage.chat_calls, len(either_way.requests)) == ("Hello.", 1, 2)


def test_a_broken_stream_is_taken_back_and_asked_again(backend, booked):
    broken = Reply("Half an", [call("book", slot_id=4)], reasoning="Lost.", drop_after=4)
    backend.script(broken, "Whole.")
    result, shown = watched()
    assert (result.reply, shown, booked) == ("Whole.", "Whole.", [])


def test_a_stream_that_ends_cleanly_but_early_is_no_answer(backend, booked):
    def half(request):
        reply = Reply("Half an answer")
        chunks = request.format.streamed(reply, request.body, backend.vendor, backend.seals)
        backend.script("Whole.")
        return Reply(chunks=chunks[:2])

    backend.respond = half
    result, shown = watched()
    assert (result.reply, shown) == ("Whole.", "Whole.")


def test_retries_are_bounded_and_the_cause_is_given(backend, booked, configure):
    configure(PROVIDERS={"default": backend.provider_settings(max_retries=1)})
    backend.respond = lambda request: http_error(503, "The cellar is flooded")
    with pytest.raises(RunFailed, match="The cellar is flooded"):
        run("desk", "Hi")
    assert len(backend.requests) == 2


def test_a_wrong_key_is_not_tried_again_or_shown(backend, booked):
    backend.script(http_error(401, "Incorrect API key provided: test-key"), "Hello.")
    with pytest.raises(RunFailed, match="401") as raised:
        run("desk", "Hi")
    assert "test-key" not in str(raised.value)
    [request] = backend.requests
    assert request.headers["Authorization"] == "Bearer test-key"


def test_an_overflow_cuts_the_history(either_way, booked):
    for number in range(3):
        either_way.script(calls(call("list_slots"), reasoning=f"R{number}"), f"A{number}")
        run("desk", f"Q{number}", session_id="s")
    either_way.script(http_error(400, OVERFLOWS[either_way.api]), "Hello.")
    assert run("desk", "Q3", session_id="s").reply == "Hello."
    assert [text for kind, text, *_ in either_way.heard if kind == "user"] == ["Q2", "Q3"]


@pytest.mark.django_db(transaction=True)
def test_after_kill_9_the_reasoning_goes_back_and_the_tool_has_run_once(backend):
    held = Reply("Never heard", hold=threading.Event())
    backend.script(calls(call("book"), reasoning="Book it."), held, "Booked.")
    settings = {"PROVIDERS": {"default": backend.provider_settings()}, "LEASE_SECONDS": 2}
    with worker_process(THENA=settings) as first:
        handle = start("front-desk", "Book me in")
        assert held.first_chunk_sent.wait(PATIENCE)
        first.process.kill()
    with worker_process(THENA=settings):
        assert handle.result(PATIENCE).reply == "Booked."
    assert sorted(Group.objects.values_list("name", flat=True)) == ["booking 1", "signed off"]
    assert backend.heard == [
        ("user", "Book me in"),
        ("reasoning", "Book it."),
        ("call", "book", {}),
        ("result", "Booked"),
    ]
