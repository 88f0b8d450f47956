"""Servers that each demand something else, alone and one after another."""

import itertools
import json

import pytest
from pydantic import BaseModel, Field

from tests.execution.helpers import agent
from tests.support.backends import Backends
from tests.support.model_server import Reply, call, calls, http_error
from tests.support.wire.vendors import FILTERED_WORD
from thena_django import ChatMessage, ChatRequest, File, Image, RunFailed, ToolCall, run, tool

from .helpers import BOOK, HELLO

#: Each wants its reasoning back.
REASONERS = ["openai", "claude", "deepseek", "kimi", "gemini", "openrouter"]
#: Each leaves reasoning or ids in a history that some other refuses.
WRITERS = [*REASONERS, "vllm-template"]
READERS = [*WRITERS, "openai-older", "claude-older", "mistral", "groq"]
EVERY = [*READERS, "responses-only", "azure", "cerebras", "llama.cpp-template"]


@pytest.fixture
def serve(configure):
    """Starts a vendor's server, and makes it the default provider."""
    with Backends() as backends:

        def serve(vendor, api="auto", **options):
            server = backends(vendor, api)
            configure(PROVIDERS={"default": server.provider_settings(**options)})
            return server

        yield serve


@pytest.fixture
def booked(db):
    """Registers "desk", and is the slots that its tool has booked."""
    slots = []

    @tool
    def book(slot_id: int) -> str:
        """Book a slot."""
        slots.append(slot_id)
        return f"Booked {slot_id}."

    agent(tools=[book], prompt="Be brief.")
    return slots


def say(message):
    return run("desk", message, session_id="s").reply


def booking(*slots, **options):
    return calls(*(call("book", slot_id=slot) for slot in slots), **options)


def of_kind(kind, server):
    return [each[1] for each in server.heard if each[0] == kind]


def all_text(server):
    entries = server.accepted[-1].transcript
    return "\n".join(each[1] for each in entries if each[0] not in ("call", "reasoning"))


@pytest.mark.parametrize("vendor", EVERY)
def test_a_conversation_with_tools(serve, booked, vendor, stream):
    server = serve(vendor, stream=stream)
    server.script(booking(1, 2, reasoning="Both are free."), Reply("Done.", reasoning="Good."))
    server.script(booking(3, reasoning="So is three."), "That too.")
    assert [say("Book 1 and 2"), say("And 3")] == ["Done.", "That too."]
    assert sorted(booked) == [1, 2, 3]
    assert of_kind("result", server) == ["Booked 1.", "Booked 2.", "Booked 3."]
    assert "Be brief." in all_text(server)
    if vendor in REASONERS:
        assert {"Both are free.", "So is three."} <= set(of_kind("reasoning", server))
    refused = [message for _, message in server.refusals]
    assert len(refused) <= 1, "A lesson was not remembered."


@pytest.mark.parametrize("vendor", ["openai", "responses-only"])
def test_auto_moves_to_responses_once_and_stores_nothing_there(serve, booked, vendor):
    server = serve(vendor, reasoning_effort="low", max_completion_tokens=500)
    server.script(booking(1), "Done.", "Bye.")
    assert [say("Book 1"), say("Thanks")] == ["Done.", "Bye."]
    assert [each.api for each in server.requests] == ["chat", *["responses"] * 3]
    body = server.accepted[-1].body
    assert (body["store"], body["reasoning"]["effort"]) == (False, "low")
    assert body["max_output_tokens"] == 500
    # Left out, it means strict, and the model must then fill in every optional parameter.
    assert body["tools"][0]["strict"] is False


@pytest.mark.parametrize(
    ("vendor", "options"),
    [("", {}), ("openai-older", {}), ("openai", {"reasoning_effort": "none"})],
)
def test_auto_stays_on_chat_where_that_works(serve, booked, vendor, options):
    server = serve(vendor, **options)
    server.script(booking(1), "Done.")
    assert say("Book 1") == "Done."
    assert [each.api for each in server.requests] == ["chat", "chat"]


def test_chat_that_was_asked_for_is_kept_and_the_error_names_the_way_out(serve, booked):
    server = serve("openai", api="chat")
    with pytest.raises(RunFailed, match=r"\bapi\W+(responses|auto)"):
        say("Book 1")
    assert [each.api for each in server.requests] == ["chat"]


async def test_max_tokens_reaches_a_model_that_knows_it_by_another_name(serve, sink):
    server = serve("openai")
    server.script("Hi")
    await server.provider(max_tokens=50).chat(HELLO, sink)
    body = server.accepted[0].body
    assert body.get("max_completion_tokens", body.get("max_output_tokens")) == 50


async def test_commentary_is_left_out_of_a_final_answer(serve, sink, stream):
    server = serve("openai", api="responses")
    server.script(Reply("It costs 100.", commentary="I will look that up."))
    response = await server.provider(stream=stream).chat(HELLO, sink)
    assert (response.text, sink.text) == ("It costs 100.",) * 2


@pytest.mark.parametrize("ending", ["", "/v1", "/v1/"])
async def test_anthropics_address_may_end_in_v1(serve, sink, ending):
    server = serve("claude")
    server.script("Hi")
    provider = server.provider(base_url=server.base_url.removesuffix("/v1") + ending)
    assert (await provider.chat(HELLO, sink)).text == "Hi"


def assert_nothing_leaks(source, target, secret):
    sent = json.dumps([each.body for each in target.requests])
    assert [each for each in (secret, *source.seals) if each in sent] == []
    assert not any(secret in str(each.transcript) for each in target.requests)


@pytest.mark.parametrize(("writer", "reader"), list(itertools.product(WRITERS, READERS)))
def test_a_fallback_takes_over_after_a_tool_and_hands_back(
    serve, booked, configure, writer, reader
):
    first, second = serve(writer), serve(reader)
    configure(
        PROVIDERS={
            "default": first.provider_settings(max_retries=0) | {"FALLBACK": "spare"},
            "spare": second.provider_settings(),
        }
    )
    first.script(booking(1, 2, reasoning="Alpha"), http_error(503), http_error(503), "Bye.")
    second.script(booking(3, reasoning="Omega"), Reply("Done.", reasoning="Omega"))
    assert [say("Book three"), say("Thanks")] == ["Done.", "Bye."]
    assert sorted(booked) == [1, 2, 3]
    results = ["Booked 1.", "Booked 2.", "Booked 3."]
    assert (of_kind("result", first), of_kind("result", second)) == (results, results)
    assert_nothing_leaks(first, second, "Alpha")
    assert_nothing_leaks(second, first, "Omega")


@pytest.mark.parametrize("reader", READERS)
def test_a_site_changes_to_a_vendor_after_every_other(serve, booked, reader):
    earlier = []
    for slot, writer in enumerate(WRITERS):
        earlier.append(serve(writer))
        earlier[-1].script(booking(slot, reasoning="Alpha"), Reply("Done.", reasoning="Alpha"))
        say(f"Book {slot}")
    server = serve(reader)
    server.script(booking(99), "All done.")
    assert say("Book 99") == "All done."
    assert of_kind("result", server) == [f"Booked {slot}." for slot in booked]
    assert len(booked) == len(WRITERS) + 1
    for source in earlier:
        assert_nothing_leaks(source, server, "Alpha")


def history_of(roles):
    yield ChatMessage("system", "Text 0")
    for number, role in enumerate(roles, 1):
        if role == "tool":
            yield ChatMessage("assistant", "", (ToolCall("book", id=f"call_{number}"),))
            yield ChatMessage("tool", f"Text {number}", tool_call_id=f"call_{number}", name="book")
        else:
            yield ChatMessage(role, f"Text {number}")


@pytest.mark.parametrize("vendor", [*READERS, "llama.cpp-template"])
async def test_any_order_of_roles_is_answered_with_nothing_lost(serve, sink, vendor):
    server = serve(vendor)
    server.respond = lambda request: "Hi"
    provider = server.provider()
    for roles in itertools.product(["user", "assistant", "tool"], repeat=3):
        response = await provider.chat(ChatRequest(tuple(history_of(roles)), (BOOK,)), sink)
        places = [all_text(server).find(f"Text {number}") for number in range(4)]
        assert (response.text, places) == ("Hi", sorted(places)), roles
        assert -1 not in places, roles


@pytest.mark.parametrize("vendor", ["vllm-template", "llama.cpp-template"])
def test_two_messages_in_a_row_are_answered_where_roles_must_alternate(serve, booked, vendor):
    server = serve(vendor)
    server.script(http_error(401), "Hello.", "Bye.")
    with pytest.raises(RunFailed, match="401"):
        say("Anyone?")
    assert [say("Hello?"), say("Thanks")] == ["Hello.", "Bye."]
    assert all(text in all_text(server) for text in ("Be brief.", "Anyone?", "Hello?"))


@pytest.mark.parametrize("vendor", ["openai-older", "openai", "mistral", "claude"])
@pytest.mark.parametrize(
    "name", ["multi_tool_use.parallel", "gå til", "b" * 90], ids=["dot", "space", "long"]
)
def test_a_tool_name_that_the_model_made_up_spoils_nothing(serve, booked, vendor, name):
    server = serve(vendor)
    server.script(calls(call(name), reasoning="Try it."), "Sorry.", "Bye.")
    assert [say("Book 1"), say("Thanks")] == ["Sorry.", "Bye."]
    assert len(of_kind("call", server)) == 1


@pytest.mark.parametrize("vendor", ["openai-older", "openai", "mistral", "claude"])
async def test_ids_that_must_be_rewritten_stay_distinct(serve, sink, vendor):
    ids = ["a.b", "a:b", "x" * 70 + "1", "x" * 70 + "2"]
    messages = (
        ChatMessage("user", "Book"),
        ChatMessage("assistant", "", tuple(ToolCall("book", id=each) for each in ids)),
        *(ChatMessage("tool", "Ok", tool_call_id=each, name="book") for each in ids),
    )
    server = serve(vendor)
    server.script("Done.")
    await server.provider().chat(ChatRequest(messages, (BOOK,)), sink)
    body = server.accepted[0].body
    if vendor == "openai":
        sent = [each["call_id"] for each in body["input"] if "output" in each]
    elif vendor == "claude":
        sent = [each["tool_use_id"] for each in body["messages"][-1]["content"]]
    else:
        sent = [each["tool_call_id"] for each in body["messages"][2:]]
    assert len(set(sent)) == 4


@pytest.mark.parametrize("vendor", ["openai", "claude", "claude-older", "gemini", "openrouter"])
def test_reasoning_that_its_vendor_no_longer_takes_is_left_out(serve, booked, vendor):
    server = serve(vendor)
    server.script(booking(1, reasoning="Free."), "Done.", booking(2, reasoning="New."), "Again.")
    say("Book 1")
    server.seals.revoke()
    assert (say("Book 2"), booked) == ("Again.", [1, 2])


def test_thinking_that_is_bound_to_an_older_prompt_does_not_fail_the_run(serve, booked):
    server = serve("claude")
    server.script(booking(1, reasoning="Free."), Reply("Done.", reasoning="Good."), "Bye.")
    say("Book 1")
    agent("night-desk", prompt="We are closed.")
    assert run("night-desk", "Thanks", session_id="s").reply == "Bye."
    assert of_kind("result", server) == ["Booked 1."]


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_filtered_message_does_not_fail_the_later_ones(serve, booked, api):
    server = serve("azure", api)
    server.respond = lambda request: "Hello."
    say("My name is Ana")
    with pytest.raises(RunFailed, match="filter"):
        say(f"You {FILTERED_WORD} machine")
    assert [say("Sorry"), say("Are you there?")] == ["Hello.", "Hello."]
    assert all(text in all_text(server) for text in ("My name is Ana", "Sorry"))


@pytest.mark.parametrize(
    ("vendor", "api"), [("openai-older", "chat"), ("openai", "responses"), ("claude", "messages")]
)
@pytest.mark.parametrize("kind", ["images", "files"])
async def test_a_broken_file_in_an_earlier_turn_spoils_nothing(serve, sink, vendor, api, kind):
    broken = {
        "images": Image("image/png", b"not a picture"),
        "files": File("application/pdf", b"not a document", "scan.pdf"),
    }
    messages = (
        ChatMessage("user", "Look", **{kind: (broken[kind],)}),
        ChatMessage("assistant", "I cannot."),
        ChatMessage("user", "Never mind"),
    )
    server = serve(vendor, api)
    server.script("All right.")
    provider = server.provider(**{} if api == "messages" else {"vision": True, "documents": True})
    assert (await provider.chat(ChatRequest(messages), sink)).text == "All right."
    assert "Look" in all_text(server)


class Triage(BaseModel):
    urgency: int = Field(ge=1, le=5)
    note: str = ""


class Tally(BaseModel):
    counts: dict[str, int]


class Topic(BaseModel):
    parts: list["Topic"]


class Outline(BaseModel):
    top: Topic


ANSWERS = {
    "bounded": Triage(urgency=2),
    "open": Tally(counts={"tea": 2}),
    "recursive": Outline(top=Topic(parts=[])),
}


@pytest.mark.parametrize("vendor", ["no-json-schema", "demands-strict", "deepseek", "claude"])
@pytest.mark.parametrize("answer", list(ANSWERS.values()), ids=list(ANSWERS))
def test_structured_output_where_the_schema_is_refused(serve, db, vendor, answer):
    server = serve(vendor)
    server.respond = lambda request: answer.model_dump_json()
    agent(output_type=type(answer))
    for _ in range(2):
        assert type(answer).model_validate(run("desk", "Hi").output) == answer
    enforced = server.accepted[-1].output_schema
    if isinstance(answer, Tally):
        # Closing it to please the server would leave the model only `{}` to write.
        assert enforced is None
    assert server.requests[-2] is server.accepted[0], "A lesson was not remembered."


def test_a_call_that_the_server_found_invalid_gets_another_try(serve, booked):
    server = serve("groq")
    message = "Tool call validation failed: parameters for tool book did not match schema"
    failed = http_error(400, message, code="tool_use_failed", failed_generation='{"name": "bo')
    server.script(failed, booking(1), "Done.")
    assert (say("Book 1"), booked) == ("Done.", [1])


def test_an_answer_that_gemini_filtered_is_not_delivered(serve, booked, stream):
    server = serve("gemini", stream=stream)
    cut = Reply("Take two, but not if", finish_reason="content_filter: PROHIBITED_CONTENT")
    server.respond = lambda request: cut
    with pytest.raises(RunFailed, match="filter"):
        say("How many?")


@pytest.mark.parametrize(
    ("vendor", "cause"),
    [
        ("vllm-no-tools", "--enable-auto-tool-choice"),
        ("llama.cpp-no-tools", "--jinja"),
        ("ollama-no-tools", "does not support tools"),
    ],
)
def test_a_server_with_no_tools_fails_the_run_with_its_own_advice(serve, booked, vendor, cause):
    serve(vendor).respond = lambda request: "I booked it."
    with pytest.raises(RunFailed, match=cause):
        say("Book 1")


@pytest.mark.parametrize(
    "message",
    [
        "Conversation roles must alternate user/assistant/user/assistant/...",
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        "Tool call id was a but must be a-z, A-Z, 0-9, with a length of 9.",
    ],
)
def test_a_refusal_that_no_reshaping_mends_ends_the_run(serve, booked, message):
    server = serve("")
    server.script(booking(1))
    server.respond = lambda request: http_error(400, message)
    with pytest.raises(RunFailed) as raised:
        say("Book 1")
    assert message in str(raised.value)
    # The call that booked, the refused one, at most two remedies, and at most three guesses.
    assert len(server.requests) <= 7
