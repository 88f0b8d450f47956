"""A recording has what its run had then, and nothing that was since deleted on purpose."""

import json
from collections import UserDict
from dataclasses import dataclass
from datetime import date, timedelta
from types import SimpleNamespace

import pytest
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.utils import timezone

from tests.admin.helpers import confirm
from tests.evals.replay.helpers import Live, Replayed, all_rows, recorded
from tests.execution.helpers import agent, workflow
from thena_django import (
    Agent,
    ApprovalPolicy,
    Context,
    Image,
    ambient,
    current_name,
    current_tenant,
    current_user,
    erase,
    export_person,
    forget,
    remember,
    schema_tool,
    start,
    tool,
    toolset,
)
from thena_django.engine.llm.cost import Bill
from thena_django.engine.llm.request import LEFT_OUT, SUMMARY, WITH_STAFF
from thena_django.engine.state.prompts import PromptChoice
from thena_django.evals import keep_case
from thena_django.evals.replay import approximations, history, load
from thena_django.evals.replay.errors import CannotReplay
from thena_django.evals.replay.recording import Change
from thena_django.execution.retention.delete import delete_runs
from thena_django.execution.summaries import store
from thena_django.memory import MemoryScope, edit_entry
from thena_django.models import (
    Approval,
    Conversation,
    EvalCase,
    MemoryEntry,
    Message,
    Run,
    RunSetup,
)
from thena_django.prompts import create_draft, publish
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db

PNG = Image("image/png", b"\x89PNG" + bytes(50))


@pytest.fixture(autouse=True)
def _without_steps(configure):
    configure(RECORD_STEPS=False)


@dataclass
class Cart:
    items: int = 0


@tool
def add(ctx: Context) -> str:
    ctx.conversation_state.items += 1
    return "Added"


def is_stored(text):
    return text in json.dumps(list(all_rows().values()), default=str)


def as_before_this_release():
    Run.objects.update(replay_data=None, setup_digest=None)


def test_each_run_of_a_conversation_is_asked_what_it_was_asked_then():
    def before_prompt(self, ctx, prompt):
        if "Seen" not in ctx.state.memory:
            ctx.state.set("memory", [*ctx.state.memory[:-1], "Seen"] if ctx.data else ["Seen"])
        cart = None if ctx.turn else ctx.conversation_state  # A recorded tool changes no state.
        return f"{cart} {ctx.data} {current_user()} {current_name()}"

    billing = type("Billing", (Agent,), {"max_history": 4})
    options = {"conversation_state_class": Cart, "transfers_to": [billing], "allow_replay": True}
    agent(tools=[add], before_prompt=before_prompt, **options)
    user = get_user_model().objects.create(username="ana")
    runs = [Live("One", "A", data={"n": 1}, state=["Gold", "New"], user=user, contact_name="Ana")]
    runs.append(Live("Two", call(add), "B", files=[PNG]))
    runs.append(Live("Three", "C"))
    conversation = Conversation.objects.get()
    conversation.change(last_number=conversation.last_number + 1)
    staffs = {"role": "assistant", "name": "staff", "content": "Hello", "sequence": "000001"}
    conversation.messages.create(exchange=conversation.last_number, **staffs)
    runs.append(Live("Four", call(add), call("transfer_to_billing"), "D"))
    runs.append(Live("Say that it is due", "E", from_site=True))
    assert runs[2].requests[0].messages[3].images
    assert runs[3].requests[0].messages[-2].content == "Hello"
    assert runs[4].requests[0].agent == "Billing"
    assert LEFT_OUT in runs[4].requests[0].messages[0].content
    for live in runs:
        assert live.is_replayed_exactly()
        assert set(live.recording.approximations) <= {"site_code", "tool_effects"}
    # Only a run that changes the state keeps a copy.
    assert "former_states" not in Run.objects.get(pk=runs[2].run_id).replay_data


def test_a_history_that_was_since_replaced_is_found_and_one_that_lost_messages_says_so():
    def restart(ctx):
        if ctx.state.history[-1].content == "Restart":
            ctx.state.set("history", ctx.state.history[-1:])

    workflow(restart, type("Desk", (Agent,), {}), allow_replay=True)
    runs = [Live(text, "Yes") for text in ("One", "Two", "Restart", "Three")]
    assert all(live.is_replayed_exactly() for live in runs)
    Message.objects.filter(content="One").delete()
    assert "history" in runs[1].recording.approximations


def test_a_replaced_fact_is_as_it_was_until_it_is_forgotten_edited_or_pruned():
    agent()
    with ambient(session_id="s1"):
        for key in ("time", "doctor", "diet"):
            remember(f"Old {key}", key)
        remember("Travels", expires=timedelta(days=1))
        live = Live("Oi", "Olá")
        for key in ("time", "doctor", "diet"):
            remember(f"New {key}", key)
        remember("Learnt later")
        assert live.is_replayed_exactly() and live.recording.approximations == ()
        forget("time")
    assert not is_stored("Old time") and live.recording.approximations == ("facts",)
    edited = MemoryEntry.objects.get(key="doctor")
    edited.text = "Private"
    edited.save()
    assert not is_stored("Old doctor") and is_stored("Old diet")
    assert "Old diet" in json.dumps(export_person(session_id="s1"))
    call_command("thena_prune", days=0)
    assert not is_stored("Old diet") and is_stored("New diet")


def test_a_fact_that_is_forgotten_edited_or_deleted_leaves_its_cases(admin_client):
    agent()
    for session_id in ("s2", "s1"):
        with ambient(session_id=session_id):
            facts = [remember(*each) for each in [("Old", "time"), ("Two",), ("Three",)]]
            remember("Vegan", "diet"), remember("Four")
        keep_case(Run.objects.get(pk=Live("Oi", "Olá", session_id=session_id).run_id))
    with ambient(session_id="s1"):
        remember("New", "time")
        forget("time")
        remember("Eats fish", "diet")
        forget(text="Vegan")
    edit_entry(MemoryScope(session_id="s1"), facts[1].pk, text="Private")
    confirm(admin_client, "memoryentry", "delete", facts[2:3])
    others, own = (each.recording for each in EvalCase.objects.order_by("pk"))
    assert (own["facts"], own["approximations"]) == (others["facts"][4:], ["facts"])


def test_a_replaced_summary_is_as_it_was_until_a_run_is_deleted(transactional_db):
    agent(max_history=16, summary_provider="default")
    runs, written = [], 0
    while written < 2:
        runs.append(Live(f"Message {len(runs)}", "Yes"))
        for job in store.claim(["desk"], 1):
            written += 1
            store.store_result(job, SimpleNamespace(bill=Bill({})), f"Notes {written}", "")
    assert runs[-1].requests[0].messages[0].content == f"{SUMMARY}\n- Notes 1"
    assert all(live.is_replayed_exactly() for live in runs[-2:])
    delete_runs(Run.objects.filter(pk=runs[0].run_id))
    assert not is_stored("Notes 1") and "summary" in runs[-1].recording.approximations


def test_merged_messages_and_a_request_that_was_open_then():
    @tool(needs_approval=ApprovalPolicy(outlives_messages=True))
    def refund() -> str:
        return "Refunded"

    agent(tools=[refund])
    with scripted(call(refund), "Waiting", "Done") as model:
        first = start("desk", "Refund", session_id="s1")
        run_queued()
        second = [start("desk", text, session_id="s1", on_busy="merge") for text in "AB"][-1]
        run_queued()
        first.approve(Approval.objects.get().call_id)
        run_queued()
    assert WITH_STAFF in model.requests[1].messages[0].content
    assert Replayed(recorded(second.run_id), "Waiting").requests == model.requests[1:2]
    assert Replayed(recorded(first.run_id), call(refund), "Done").differences == []


def test_toolsets_tools_are_stored_once_and_go_with_their_last_run():
    doctors = {"a": ["Dr Lima"], "b": ["Dr Reis"]}

    @toolset
    def diary(ctx):
        schema = {"type": "object", "properties": {"who": {"enum": doctors[current_tenant()]}}}
        return [schema_tool(lambda who: "Free", schema, name="slots")]

    agent(tools=[diary], allow_replay=True)
    runs = [
        Live("Oi", call("slots", who=doctors[tenant][0]), "Yes", tenant=tenant, session_id=session)
        for tenant, session in [("a", "s1"), ("a", "s2"), ("a", "s2"), ("b", "s3")]
    ]
    doctors.update(a=["Dr Novo"], b=["Dr Novo"])
    assert RunSetup.objects.count() == 2
    erase(session_id="s1")
    assert all(live.is_replayed_exactly() for live in runs[1:])
    assert "thena_django.RunSetup" in export_person(session_id="s2")["rows"]
    erase(session_id="s2")
    assert not is_stored("Dr Lima") and RunSetup.objects.count() == 1


def test_a_prompt_has_the_variables_that_it_had(settings):
    source = "{{ today|date:'j/n' }} {{ policy|length }} {{ turn }} {{ known }}"
    loaders = [("django.template.loaders.locmem.Loader", {"desk.txt": source})]
    settings.TEMPLATES = [
        settings.TEMPLATES[0] | {"APP_DIRS": False, "OPTIONS": {"loaders": loaders}}
    ]
    site = {"today": date(2026, 3, 1), "policy": "Be kind. " * 200}

    def get_prompt_context(self, ctx):
        return site | {"turn": ctx.turn is not None, "known": " ".join(ctx.state.memory)}

    options = {"prompt_template": "desk.txt", "get_prompt_context": get_prompt_context}
    workflow(
        type(
            "Sorter",
            (Agent,),
            {"internal": True, "tools": [tool(name="look")(lambda: 1)]} | options,
        ),
        type(
            "Writer",
            (Agent,),
            options | {"get_prompt_context": lambda self, ctx: {"known": ctx.output}},
        ),
        allow_replay=True,
    )
    with ambient(session_id="s1"):
        remember("Diabetic")
        runs = [Live("Oi", call("look"), "Sales", "Olá") for _ in range(2)]
        site.update(today=date(2026, 4, 2), policy="")
        assert runs[0].is_replayed_exactly() and RunSetup.objects.count() == 1
        # What an earlier agent gave is the replay's own.
        again = Replayed(runs[0].recording, "Support", "Olá")
        assert "Support" in again.requests[1].messages[0].content
        draft = Change(prompts={"Sorter": PromptChoice("It is {{ today }}")})
        drafted = Replayed(runs[0].recording, "Sales", "Olá", change=draft)
        assert "March" in (sent := drafted.requests[0].messages[0].content) or "03-01" in sent
        forget(everything=True)
    assert not is_stored("Diabetic")


def test_an_older_run_replays_and_says_what_is_approximate():
    agent(tools=[add], conversation_state_class=Cart)
    with ambient(session_id="s1"):
        remember("Mornings", "time")
        first, second = Live("One", call(add), "A"), Live("Two", call(add), "B")
        as_before_this_release()
        assert first.is_replayed_exactly() and second.is_replayed_exactly()
    MemoryEntry.objects.update(text="Evenings", updated_at=timezone.now())
    codes = second.recording.approximations
    assert codes == ("conversation_state", "facts", "older_run", "tool_effects")
    assert second.recording.facts == ()
    assert all(approximations.describe(code) != code for code in codes)


def test_a_recording_is_bounded(monkeypatch):
    agent()
    Live("x" * 100, "Yes")
    Live("Two", "Yes")
    live = Live("Three", "Yes", files=[PNG])
    monkeypatch.setattr(history, "MAX_HISTORY_LENGTH", 50)
    monkeypatch.setattr(history, "MAX_FILES_SIZE", 10)
    assert live.recording.approximations == ("files", "long_history")
    system, *said = Replayed(live.recording, "Yes").requests[0].messages
    assert (system.content, said[0].content) == (LEFT_OUT, "Two")
    assert "which you cannot see" in said[-1].content
    monkeypatch.setattr(load, "MAX_MESSAGES", 1)
    with pytest.raises(CannotReplay, match="over 1 messages"):
        recorded(live.run_id)


def test_a_run_that_has_not_ended_or_never_began_is_refused():
    agent()
    handle = start("desk", "Oi")
    with pytest.raises(CannotReplay, match="has not ended"):
        recorded(handle.run_id)
    handle.abort()
    with pytest.raises(CannotReplay, match="never began"):
        recorded(handle.run_id)


def test_variables_may_be_a_mapping_that_queries_and_secrets_are_not_stored(transactional_db):
    class Variables(UserDict):
        def __getitem__(self, key):
            return f"{self.data[key]} ({Run.objects.count()})"

    values = {"day": "Monday", "api_key": "hunter2", "portal": "https://desk:hunter2@localhost"}
    agent(editable_prompt=True, get_prompt_context=lambda self, ctx: Variables(values))
    publish(create_draft("Desk", text="It is {{ day }}."))
    live = Live("Oi", "Olá")
    assert live.requests[0].messages[0].content == "It is Monday (1)."
    assert list(live.recording.prompt_variables["Desk"]) == ["day"] and not is_stored("hunter2")
    assert "prompt_variables" in live.recording.approximations
