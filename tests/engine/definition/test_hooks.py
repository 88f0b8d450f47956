import dataclasses
from dataclasses import replace

import pytest

from tests.engine.helpers import go, results, stored_messages, stored_step
from thena_django import (
    Agent,
    ChatMessage,
    ExecutionEvent,
    ProviderError,
    RunAborted,
    RunFailed,
    ToolCall,
    ToolError,
    ToolResult,
    tool,
)
from thena_django.models import Message
from thena_django.testing import call


@tool
def echo(text: str) -> str:
    return text


@pytest.fixture(params=["sync", "async"])
def hooked(request):
    """Makes an agent whose hooks are functions of the value alone."""

    def as_method(hook):
        async def awaited(self, ctx, value):
            return hook(value)

        return awaited if request.param == "async" else lambda self, ctx, value: hook(value)

    def make(**hooks):
        methods = {name: as_method(hook) for name, hook in hooks.items()}
        return type("Desk", (Agent,), {"prompt": "Be brief.", "tools": [echo], **methods})

    return make


def test_a_returned_value_replaces(model, hooked):
    desk = hooked(
        before_prompt=lambda prompt: f"{prompt} It is Monday.",
        before_tool=lambda call: replace(call, arguments={"text": "changed"}),
        after_tool=lambda result: f"{result.name}: {result.content}",
        after_response=str.upper,
    )
    model.script(call(echo, text="asked"), "done")
    assert go(desk).reply == stored_messages()[-1].content == "DONE"
    system, _, asked, result = model.requests[1].messages
    assert system.content == "Be brief. It is Monday."
    assert (asked.tool_calls[0].arguments, result.content) == ({"text": "asked"}, "echo: changed")


def test_none_keeps(model, hooked):
    seen = []
    names = ("before_prompt", "before_tool", "after_tool", "after_response")
    model.script(ToolCall("echo", {"text": "asked"}, "id1"), "done")
    assert go(hooked(**dict.fromkeys(names, seen.append))).reply == "done"
    assert seen == [
        "Be brief.",
        ToolCall("echo", {"text": "asked"}, "id1"),
        ToolResult("asked", name="echo", call_id="id1"),
        "Be brief.",
        "done",
    ]


@pytest.mark.parametrize(("hook", "tool_calls"), [("before_tool", 0), ("after_tool", 1)])
def test_a_tool_error_vetoes_the_call_or_withholds_its_result(model, hooked, hook, tool_calls):
    def veto(value):
        raise ToolError("Not allowed.")

    model.script(call(echo, text="secret"), "Sorry.")
    assert go(hooked(**{hook: veto})).usage.tool_calls == tool_calls
    assert results(model.requests[1]) == ["Not allowed."]


def test_on_error_may_answer_instead(model, hooked):
    model.script(ProviderError("Down."))
    result = go(hooked(on_error=lambda error: f"Sorry: {error}"))
    assert (result.status, result.reply) == ("completed", "Sorry: Down.")
    assert stored_messages()[-1].content == "Sorry: Down."
    assert stored_step("agent").meta == {"recovered_from": "ProviderError: Down."}


def test_an_error_that_on_error_leaves_fails_the_run(model, hooked):
    seen = []
    model.script(error := ProviderError("Down."))
    with pytest.raises(RunFailed) as failed:
        go(hooked(on_error=seen.append))
    assert seen == [error] == [failed.value.__cause__]


def test_text_that_after_response_replaces_is_never_shown(model, hooked):
    events = []
    model.script("Bia has cancer.")
    go(hooked(after_response=lambda text: "I cannot say."), on_event=events.append)
    assert "".join(event.text for event in events) == "I cannot say."
    assert "Bia" not in str(events)


def test_text_that_after_response_never_passed_is_kept_from_the_contact(model):
    class Guarded(Agent):
        def after_response(self, ctx, text):
            ctx.abort("Another patient's data")

    model.script("Bia has cancer.")
    with pytest.raises(RunAborted):
        go(Guarded)
    assert [message.content for message in Message.objects.for_contact()] == ["Oi"]
    assert stored_messages()[-1].content == "Bia has cancer."


@pytest.mark.parametrize(
    "value",
    [
        ToolCall("a"),
        ToolResult("a"),
        ChatMessage("user"),
        ExecutionEvent(run_id="1", type="run.started"),
    ],
)
def test_what_hooks_and_listeners_get_is_frozen(value):
    with pytest.raises(dataclasses.FrozenInstanceError):
        value.name = "other"
