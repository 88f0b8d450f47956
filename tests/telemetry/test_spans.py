import asyncio

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanProcessor, sampling
from opentelemetry.trace import SpanKind, StatusCode

from tests.execution.helpers import agent, workflow
from tests.messaging.helpers import exchange
from tests.messaging.payloads import meta, text
from tests.support import model_server as wire
from tests.support.waiting import eventually
from thena_django import (
    Agent,
    Image,
    ToolError,
    parallel,
    run,
    start,
    start_many,
    tool,
)
from thena_django.models import Conversation
from thena_django.providers import AnthropicProvider
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)

PHONE = "+5521987650001"
CONTACT = {"session_id": PHONE, "phone_number": PHONE, "contact_name": "Zuleica"}


def test_a_tools_own_spans_nest_under_it_on_a_thread_or_the_loop(sdk):
    @tool
    def on_thread() -> str:
        with sdk.tracer.start_as_current_span("query"):
            return "ok"

    @tool
    async def on_loop() -> str:
        with sdk.tracer.start_as_current_span("request"):
            await asyncio.sleep(0)
            return "ok"

    def audit(ctx):
        sdk.tracer.start_span("log").end()

    class Clerk(Agent):
        tools = [on_thread, on_loop]

    workflow(parallel(Clerk, audit))
    model = scripted([call(on_thread), call(on_loop)], "Done.")
    with model, sdk.tracer.start_as_current_span("view") as view:
        run("desk", "Hi")
        assert trace.get_current_span() is view
    top = ["view", "start desk", "invoke_workflow desk"]
    assert [sdk.path_of(*sdk.named(name)) for name in ("query", "request", "log")] == [
        [*top, "invoke_agent Clerk", "execute_tool on_thread", "query"],
        [*top, "invoke_agent Clerk", "execute_tool on_loop", "request"],
        [*top, "step audit", "log"],
    ]


def test_each_provider_that_is_tried_has_a_span_after_the_conventions(sdk, model_server, configure):
    first = model_server.provider_settings(max_retries=0, model="first") | {"FALLBACK": "spare"}
    spare = model_server.provider_settings(temperature=0, max_tokens=50)
    prices = {"test-model": {"input": 1000, "output": 2000}}
    configure(PROVIDERS={"default": first, "spare": spare}, PRICES=prices)
    model_server.script(wire.http_error(503), "Hello.")
    agent()
    result = run("desk", "Hi", tenant="acme", **CONTACT)
    (failed,), (answered,) = sdk.named("chat first"), sdk.named("chat test-model")
    assert failed.status.status_code == StatusCode.ERROR
    assert failed.attributes["error.type"] == "ProviderError"
    assert (answered.kind, answered.parent) == (SpanKind.CLIENT, failed.parent)
    assert dict(answered.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.conversation.id": str(Conversation.objects.get().pk),
        "gen_ai.request.model": "test-model",
        "gen_ai.request.temperature": 0,
        "gen_ai.request.max_tokens": 50,
        "gen_ai.request.stream": True,
        "gen_ai.response.model": "test-model",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "server.address": "127.0.0.1",
        "server.port": int(model_server.base_url.split(":")[2].removesuffix("/v1")),
        "thena.model.cost_usd": 0.02,
        "thena.run.id": result.run_id,
        "thena.tenant": "acme",
        "thena.workflow": "desk",
    }
    tokens = sdk.measured("gen_ai.client.inference.usage.input_tokens", "gen_ai.request.model")
    assert (tokens, sdk.measured("thena.model.cost_usd")) == ({"test-model": 10}, {(): 0.02})
    durations = sdk.measured("gen_ai.client.inference.duration", "error.type")
    assert durations == {"ProviderError": 1, None: 1}


def test_anthropics_sdk_adds_no_span_and_sends_no_trace(sdk, model_server):
    agent(provider=AnthropicProvider(model="m", base_url=model_server.base_url, api_key="k"))
    model_server.script("Hello.")
    run("desk", "Hi")
    assert {span.instrumentation_scope.name for span in sdk.spans} == {"thena_django"}
    assert sdk.named("chat m")[0].attributes["gen_ai.provider.name"] == "anthropic"
    assert "traceparent" not in {name.lower() for name in model_server.requests[0].headers}


def converse_about_zuleica(model_server):
    @tool
    def find(name: str, password: str, number: int) -> str:
        return f"Found {name}."

    @tool
    def refuse() -> str:
        raise ToolError("Not for Zuleica.")

    @tool
    def crash() -> str:
        raise KeyError("Zuleica")

    agent(prompt="Serve Zuleica.", tools=[find, refuse, crash])
    asked = [wire.call("find", name="Zuleica", password="hunter2", number=10**30)]
    asked += map(wire.call, ["refuse", "crash", "greet_Zuleica"])
    model_server.script(wire.Reply("Wait, Zuleica.", asked), wire.http_error(400, "Zuleica?"))
    photo = Image("image/png", b"\x89PNG\r\n\x1a\n" + bytes(30), "Zuleica.png")
    with pytest.raises(Exception, match="Zuleica"):
        run("desk", "I am Zuleica", data={"who": "Zuleica"}, files=[photo], **CONTACT)


def test_nothing_personal_is_recorded_unless_the_site_asks(sdk, model_server, configure):
    class CopyBaggage(SpanProcessor):
        def on_start(self, span, parent_context=None):
            span.set_attributes(baggage.get_all(parent_context))

    sdk.tracers.add_span_processor(CopyBaggage())
    configure(PROVIDERS={"default": model_server.provider_settings(vision=True)})
    token = context.attach(baggage.set_baggage("name", "Zuleica"))
    try:
        converse_about_zuleica(model_server)
        start("desk", "Hi", **CONTACT).abort("Zuleica left.")
    finally:
        context.detach(token)
    assert "Zuleica" not in sdk.everything()
    assert PHONE[-8:] not in sdk.everything()
    assert sdk.named("invoke_workflow desk")[0].attributes["error.type"] == "ProviderError"
    assert sdk.measured("thena.tool.errors", "gen_ai.tool.name", "error.type") == {
        ("refuse", "tool_error"): 1,
        ("crash", "KeyError"): 1,
        ("_OTHER", "unknown_tool"): 1,
    }


def test_content_is_recorded_masked_when_the_site_asks(sdk, model_server, configure):
    configure(
        TRACE_CONTENT=True, PROVIDERS={"default": model_server.provider_settings(vision=True)}
    )
    converse_about_zuleica(model_server)
    first, second = (span.attributes for span in sdk.named("chat test-model"))
    assert first["gen_ai.system_instructions"] == ({"type": "text", "content": "Serve Zuleica."},)
    assert first["gen_ai.input.messages"][0]["parts"] == (
        {"type": "text", "content": "I am Zuleica"},
        {"type": "blob", "modality": "image", "mime_type": "image/png"},
    )
    assert first["gen_ai.output.messages"][0]["parts"][1]["name"] == "find"
    assert second["gen_ai.input.messages"][2]["parts"][0]["response"] == "Found Zuleica."
    found = sdk.named("execute_tool find")[0].attributes
    assert found["gen_ai.tool.call.arguments"]["name"] == "Zuleica"
    assert found["gen_ai.tool.call.result"] == "Found Zuleica."
    assert "KeyError: 'Zuleica'" in sdk.named("execute_tool crash")[0].status.description
    exported = str(encode_spans(sdk.spans))
    assert ("hunter2" in exported, PHONE in exported, str(10**30) in exported) == (0, 0, 1)


def test_the_contact_is_recorded_when_the_site_asks(sdk, configure, admin_user):
    configure(TRACE_CONTACT=True)
    agent()
    with scripted("A secret."):
        run("desk", "A secret?", user=admin_user, **CONTACT)
    about = sdk.named("invoke_workflow desk")[0].attributes
    names = ("session.id", "thena.contact.phone", "user.full_name", "user.id")
    assert [about[name] for name in names] == [PHONE, PHONE, "Zuleica", str(admin_user.pk)]
    assert "secret" not in sdk.everything()


def test_the_runs_of_a_batch_have_traces_of_their_own_with_a_link(sdk):
    agent()
    with sdk.tracer.start_as_current_span("import") as caller:
        start_many("desk", ["a", "b"])
    found = [(span.parent, span.links[0].context) for span in sdk.named("start desk")]
    assert found == [(None, caller.context)] * 2


def test_a_trace_that_was_not_sampled_stays_so_and_is_still_measured(sdk):
    agent()
    unsampled = trace.NonRecordingSpan(trace.SpanContext(1, 2, is_remote=True))
    with trace.use_span(unsampled):
        start("desk", "Hi")
    with scripted("Hello."):
        run_queued()
    assert (sdk.spans, sdk.measured("thena.runs")) == ([], {(): 1})


def test_a_summary_joins_the_trace_of_the_run_before_it(sdk, worker, configure):
    configure(POLL_SECONDS=0.05)
    agent(summary_provider="default", max_history=4)
    with scripted(default="Noted."):
        for _ in range(4):
            run("desk", "Hi", session_id="s1")
        summary = eventually(lambda: sdk.named("summarise desk"))[0]
    (chat,) = [span for span in sdk.spans if span.parent == summary.context]
    assert sdk.path_of(chat)[:2] == ["start desk", "summarise desk"]
    assert chat.attributes["gen_ai.operation.name"] == "chat"


def test_a_sampler_that_raises_costs_no_message(sdk, cloud, caplog):
    class Broken(sampling.StaticSampler):
        def should_sample(self, *arguments, **options):
            raise KeyError("Zuleica")

    sdk.tracers.sampler = Broken(sampling.Decision.DROP)
    with scripted(call("who"), "Olá!"):
        exchange(meta(text("Oi")))
    assert (cloud.texts, sdk.measured("thena.runs")) == (["Olá!"], {(): 1})
    assert "Telemetry was not recorded: KeyError" in caplog.text
    assert "Zuleica" not in caplog.text
