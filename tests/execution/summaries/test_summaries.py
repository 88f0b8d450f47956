import asyncio
import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from django.urls import reverse
from django.utils import timezone

from tests.engine.helpers import go, named, said, workflow
from tests.memory.conftest import manage  # noqa: F401
from tests.support.model_server import ModelServer, Reply, http_error
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django import Agent, Middleware, current_session, erase, parallel, start
from thena_django.checks.definitions import check_definitions
from thena_django.engine.definition.registry import registry
from thena_django.engine.llm.request import LEFT_OUT, SUMMARY
from thena_django.execution.retention.delete import delete_runs
from thena_django.execution.summaries import poller, store
from thena_django.models import Conversation, Message, OutboundMessage, Run, Step, Summary
from thena_django.runtime.bridge import database_call
from thena_django.testing import ScriptedProvider, use_provider

#: With six exchanges in the history, a seventh run finds it over 70% full.
UNTIL_DUE = 7


class Desk(Agent):
    prompt = "Be brief."
    max_history = 16
    summary_provider = "notes"


@pytest.fixture
def desk(transactional_db):
    with use_provider({"default": (provider := ScriptedProvider(default="Yes."))}):
        yield provider


@pytest.fixture
def notes(desk, configure):
    """The model that writes the summaries."""
    with ModelServer(respond=lambda request: f"Notes {len(server.requests)}") as server:
        configure(
            PROVIDERS={"default": server.provider_settings(), "notes": server.provider_settings()},
            PRICES={"test-model": {"input": 1_000, "output": 2_000}},
            POLL_SECONDS=0.05,
        )
        yield server
    assert server.invalid_requests == []


def talk(*numbers, session_id="ana"):
    return [go(Desk, f"{session_id}{n}", session_id=session_id) for n in numbers]


def claim():
    return store.claim(["flow"], 10)


def write(jobs=None):
    for job in claim() if jobs is None else jobs:
        asyncio.run(poller._write_and_store(job, Desk))


def stored():
    return list(Message.objects.filter(name="summary").values_list("content", flat=True))


def asked(notes, index=-1):
    return notes.requests[index].messages[1]["content"]


def everything_in(request):
    return "\n".join(message.content for message in request.messages)


def test_a_summary_rolls_on_and_no_turn_is_ever_missing(desk, notes):
    for number in range(20):
        talk(number)
        covered = "".join(each.messages[1]["content"] for each in notes.requests)
        shown = said(desk.requests[-1])
        assert all((f'"ana{n}"' in covered) != (f"ana{n}" in shown) for n in range(number))
        assert len(shown) <= Desk.max_history
        assert desk.requests[-1].messages[0].content == "Be brief."
        write()
    assert len(notes.requests) == 4
    assert asked(notes).startswith('{"notes_so_far": "Notes 3"}\n')
    assert stored() == ["Notes 4"]
    talk(20)
    first = desk.requests[-1].messages[1]
    assert (first.role, first.content) == ("user", f"{SUMMARY}\n- Notes 4")


def test_nothing_is_summarised_unless_an_agent_asks(desk, notes):
    for _ in range(10):
        go(type("Plain", (Agent,), {"max_history": 4}), session_id="ana")
    assert not Summary.objects.exists()


def test_a_worker_writes_it_while_the_next_message_is_answered(desk, notes):
    notes.script(slow := Reply("Slow notes", hold=threading.Event(), hold_after=0))
    talk(*range(UNTIL_DUE))
    with WorkerThread(), WorkerThread():
        assert slow.arrived.wait(20)
        assert start(named(Desk), "And now?", session_id="ana").result(20).reply == "Yes."
        slow.hold.set()
        assert eventually(stored) == ["Slow notes"]
    assert len(notes.requests) == 1


def test_a_worker_that_leaves_hands_its_summary_back(desk, notes):
    notes.script(slow := Reply("Never", hold=threading.Event(), hold_after=0))
    talk(*range(UNTIL_DUE))
    with WorkerThread():
        assert slow.arrived.wait(20)
    write()
    assert stored() == ["Notes 2"]
    calls = Step.objects.filter(path="summary").order_by("number")
    assert [(each.estimated_calls, each.cost_usd > 0) for each in calls] == [(1, True), (0, True)]


def test_it_waits_for_the_run_to_end_and_for_its_reply_to_go(desk, notes):
    async def look(request):
        return f"{len(await database_call(claim))} claimed"

    talk(*range(UNTIL_DUE - 1))
    desk.answers.append(look)
    (last,) = talk(UNTIL_DUE)
    assert last.reply == "0 claimed"
    unsent = OutboundMessage.objects.create(
        conversation=Conversation.objects.get(),
        run_id=last.run_id,
        message=Message.objects.get(content=last.reply),
        due_at=timezone.now(),
    )
    assert claim() == []
    unsent.delete()
    assert len(claim()) == 1


def test_after_a_crash_another_worker_writes_it_and_the_first_cannot(desk, notes):
    talk(*range(UNTIL_DUE))
    frozen = claim()
    assert claim() == []
    Summary.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    write()
    write(frozen)
    assert (len(notes.requests), stored()) == (2, ["Notes 1"])


def test_a_summary_call_that_died_with_its_worker_is_not_free(desk, notes):
    last = talk(*range(UNTIL_DUE))[-1]
    claim()
    Summary.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    write()
    run, step = Run.objects.get(pk=last.run_id), Step.objects.get(path="summary")
    assert (step.chat_calls, step.unpriced_calls, step.cost_usd) == (2, 1, Decimal("0.02"))
    assert run.unpriced_calls == last.usage.unpriced_calls + 1


def test_a_summary_by_a_model_with_no_price_is_of_unknown_cost(desk, notes, configure):
    configure(PRICES={"scripted": {"input": 1, "output": 1}})
    last = talk(*range(UNTIL_DUE))[-1]
    write()
    run = Run.objects.get(pk=last.run_id)
    assert (run.chat_calls, run.unpriced_calls, run.cost_usd) == (2, 1, last.usage.cost_usd)


def test_a_summary_that_keeps_killing_workers_is_given_up(desk, notes):
    talk(*range(UNTIL_DUE))
    claims = []
    for _ in range(4):
        Summary.objects.update(due_at=timezone.now() - timedelta(seconds=1))
        claims.append(len(claim()))
    assert (claims, Summary.objects.get().due_at) == ([1, 1, 1, 0], None)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (http_error(401), "401"),
        (Reply("Half of", finish_reason="length"), "broke off"),
        (Reply("x" * 4_001), "MAX_SUMMARY_LENGTH is 4,000"),
    ],
)
def test_if_it_fails_the_plain_note_stands_until_a_later_one_works(desk, notes, answer, error):
    notes.script(answer)
    talk(*range(UNTIL_DUE))
    write()
    assert error in Step.objects.get(path="summary", status="failed").error
    talk(7, 8)
    assert desk.requests[-1].messages[0].content.endswith(LEFT_OUT)
    write()
    talk(9)
    assert '"ana0"' in asked(notes)
    assert LEFT_OUT not in everything_in(desk.requests[-1])


def test_a_model_with_a_small_context_gets_the_latest_turns(desk, notes):
    notes.script(http_error(400, "This model's maximum context length is 4096 tokens."))
    talk(*range(UNTIL_DUE))
    write()
    assert asked(notes).startswith('{"gap"')
    assert ('"ana0"' in asked(notes), '"ana3"' in asked(notes)) == (False, True)
    assert stored() == ["Notes 2"]


def test_each_conversation_has_its_own_and_middleware_knows_whose(desk, notes, configure):
    class Witness(Middleware):
        async def model_call(self, request):
            if request.agent == "summary":
                sessions.append(current_session())
            return await self.get_response(request)

    sessions = []
    configure(MIDDLEWARE=[Witness])
    for number in range(UNTIL_DUE):
        talk(number)
        talk(number, session_id="bia")
    write()
    assert sessions == ["ana", "bia"]
    assert "bia" not in asked(notes, 0)
    assert "ana" not in asked(notes, 1)
    talk(9, session_id="bia")
    assert said(desk.requests[-1])[0].endswith("Notes 2")


def test_staff_see_the_text_and_the_cost(desk, notes, admin_client):
    last = talk(*range(UNTIL_DUE))[-1]
    write()
    run, step = Run.objects.get(pk=last.run_id), Step.objects.get(path="summary")
    assert (step.run, step.tokens, step.cost_usd) == (run, 15, Decimal("0.02"))
    assert (run.chat_calls, run.tokens, run.cost_usd) == (2, last.usage.tokens + 15, step.cost_usd)
    for model, pk, text in [
        ("conversation", run.conversation_id, "Notes 1"),
        ("run", run.pk, "summary (test-model)"),
    ]:
        assert (
            text in admin_client.get(reverse(f"admin:thena_django_{model}_change", args=[pk])).text
        )
    assert not Message.objects.for_contact().filter(name="summary").exists()


def hide_one(ctx):
    ctx.state.set("history", [each for each in ctx.state.history if each.content != "ana1"])


@pytest.mark.parametrize("is_in_flight", [False, True])
@pytest.mark.parametrize(
    "remove",
    [
        lambda: go(workflow(hide_one, Desk), session_id="ana"),
        lambda: delete_runs(Run.objects.filter(messages__content="ana1")),
    ],
    ids=["hidden", "deleted"],
)
def test_what_is_hidden_or_deleted_does_not_live_on_in_it(desk, notes, remove, is_in_flight):
    talk(*range(UNTIL_DUE))
    jobs = claim()
    write([] if is_in_flight else jobs)
    remove()
    write(jobs if is_in_flight else [])
    talk(7, 8)
    assert not any("Notes 1" in everything_in(each) for each in desk.requests)
    write()
    assert '"ana0"' in asked(notes, 1)
    assert '"ana1"' not in asked(notes, 1)
    assert "Notes 1" not in asked(notes, 1)


def test_a_branch_sees_it_unless_it_sets_its_history(desk, notes):
    talk(*range(UNTIL_DUE))
    write()
    go(workflow(parallel(Desk, [hide_one, Desk])), session_id="ana")
    assert sorted("Notes 1" in everything_in(each) for each in desk.requests[-2:]) == [False, True]


def test_an_agent_that_did_not_ask_for_one_sees_the_turns_themselves(desk, notes):
    talk(*range(UNTIL_DUE))
    write()
    go(type("Plain", (Agent,), {}), "Oi", session_id="ana")
    assert said(desk.requests[-1])[::2] == [*(f"ana{n}" for n in range(UNTIL_DUE)), "Oi"]


def test_pruning_takes_it_with_the_oldest_run(desk, notes, manage):  # noqa: F811
    first = talk(*range(UNTIL_DUE))[0]
    write()
    Run.objects.filter(pk=first.run_id).update(finished_at=timezone.now() - timedelta(days=91))
    manage("thena_prune", "--days", 90)
    assert (Run.objects.count(), stored()) == (UNTIL_DUE - 1, [])


@pytest.mark.parametrize("is_in_flight", [False, True])
def test_erase_takes_it(desk, notes, is_in_flight):
    talk(*range(UNTIL_DUE))
    jobs = claim()
    write([] if is_in_flight else jobs)
    erase(session_id="ana")
    write(jobs if is_in_flight else [])
    assert len(notes.requests) == 1
    assert [model.objects.count() for model in (Message, Summary, Step)] == [0, 0, 0]


def test_a_check_finds_a_misspelt_alias(notes):
    registry.clear()
    named(type("Typo", (Desk,), {"summary_provider": "nots"}))
    (error,) = check_definitions()
    assert (error.id, "Did you mean 'notes'" in error.hint) == ("thena_django.E013", True)
