from dataclasses import replace

import pytest
from django.core.exceptions import MiddlewareNotUsed

from tests.engine.helpers import go, results
from thena_django import (
    Agent,
    ChatRequest,
    ChatResponse,
    Middleware,
    RunFailed,
    context,
    current_phone,
    tool,
)
from thena_django.testing import call


@tool
def find() -> str:
    return "Found."


class Desk(Agent):
    tools = [find]


def test_layers_wrap_every_call_in_djangos_order_and_see_the_run(model, configure):
    log = []

    def layer(name):
        def factory(get_response):
            async def middleware(request):
                log.append(f"{name}({type(request).__name__}")
                response = await get_response(request)
                log.append(f"{name}) {current_phone()} {context().data['n']}")
                return response

            return middleware

        return factory

    def unused(get_response):
        raise MiddlewareNotUsed

    configure(MIDDLEWARE=[layer("a"), unused, layer("b")])
    model.script(call(find), "Done.")
    go(Desk, phone_number="+55", data={"n": 1})
    assert log == [
        line
        for kind in ("ChatRequest", "ToolCall", "ChatRequest")
        for line in (f"a({kind}", f"b({kind}", "b) +55 1", "a) +55 1")
    ]


def test_an_answer_given_in_the_models_place_is_shown_and_costs_no_tokens(model, configure):
    class Canned(Middleware):
        async def model_call(self, request):
            return ChatResponse(f"{request.agent} is closed.")

    events = []
    configure(MIDDLEWARE=[Canned])
    result = go(Desk, on_event=events.append)
    assert result.reply == "".join(event.text for event in events) == "Desk is closed."
    assert (model.requests, result.usage.tokens) == ([], 0)


def test_text_that_a_layer_changes_is_taken_back_from_viewers(model, configure):
    class Shout(Middleware):
        async def model_call(self, request):
            response = await self.get_response(request)
            return replace(response, text=response.text.upper())

    events = []
    configure(MIDDLEWARE=[Shout])
    model.script("hi")
    go(Desk, on_event=events.append)
    shown = [(event.type, event.text) for event in events if event.type.startswith("text")]
    assert shown == [("text.delta", "hi"), ("text.reset", ""), ("text.delta", "HI")]


def test_a_layer_cannot_show_what_after_response_has_yet_to_see(model, configure):
    class Rebuild(Middleware):
        async def model_call(self, request):
            return await self.get_response(ChatRequest(request.messages))

    class Guarded(Agent):
        def after_response(self, ctx, text):
            return "Hidden."

    events = []
    configure(MIDDLEWARE=[Rebuild])
    model.script("Secret.")
    go(Guarded, on_event=events.append)
    assert "".join(event.text for event in events) == "Hidden."


def test_a_check_that_crashes_lets_no_tool_run(model, configure):
    class Broken(Middleware):
        async def tool_call(self, call):
            raise KeyError("role")

    configure(MIDDLEWARE=[Broken])
    model.script(call(find), "Sorry.")
    go(Desk)
    assert results(model.requests[1]) == ["The tool failed with KeyError."]


class Forgetful(Middleware):
    async def model_call(self, request):
        await self.get_response(request)


class Sync(Middleware):
    def model_call(self, request):
        return self.get_response(request)


@pytest.mark.parametrize(
    ("layer", "error"), [(Forgetful, "with NoneType, not ChatResponse"), (Sync, "is not async")]
)
def test_a_badly_written_layer_fails_the_run_with_the_reason(model, configure, layer, error):
    configure(MIDDLEWARE=[layer])
    model.script("Hi.")
    with pytest.raises(RunFailed, match=error):
        go(Desk)
