import json
import random
from itertools import pairwise

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.engine.helpers import go, problems_of, results, said, workflow
from thena_django import Agent, ChatMessage, ChatRequest, RunFailed, ToolCall, tool
from thena_django.engine.llm.history_window import SHORTENED, Bounds
from thena_django.engine.llm.request import LEFT_OUT, window
from thena_django.engine.state.transcript import EARLIER, Entry, sequence_of
from thena_django.execution.journal import load
from thena_django.models import Conversation, Message
from thena_django.testing import call, scripted

TURNS = 300


@tool
def look_up(length: int) -> str:
    return "x" * length


def desk(**attributes):
    return type("Desk", (Agent,), {"prompt": "Be brief.", "tools": [look_up], **attributes})


def random_exchange(chance, number, longest_result):
    messages = [ChatMessage("user", f"Q{number} " + "q" * chance.randrange(200))]
    for turn in range(chance.choice([0, 0, 1, 1, 2])):
        calls = tuple(ToolCall("look_up", id=f"{number}.{turn}.{n}") for n in range(turn + 1))
        messages.append(ChatMessage("assistant", "", calls))
        for each in calls:
            text = "r" * chance.randrange(1, longest_result)
            messages.append(ChatMessage("tool", text, tool_call_id=each.id))
    messages.append(ChatMessage("assistant", f"A{number} " + "a" * chance.randrange(400)))
    return [Entry(each, sequence_of(n), number) for n, each in enumerate(messages, 1)]


def seen(agent, stored, question, loaded=None):
    earlier = []
    if loaded and len(stored) > loaded:
        earlier = [Entry(ChatMessage("system"), EARLIER, stored[-loaded - 1].exchange)]
        stored = stored[-loaded:]
    own = Entry(question.message, question.sequence)
    return window([*stored, own], earlier, agent, Bounds.of(agent))


def breaks(requests):
    """How often a request does not begin with the whole of the one before it."""
    return sum(later[: len(earlier)] != earlier for earlier, later in pairwise(requests))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("attributes", "longest_result", "turns_between_breaks"),
    [
        ({}, 500, 10),
        ({}, 5_000, 4),
        ({"max_history_length": 12_000}, 500, 6),
        ({"max_history_length": 40_000}, 3_000, 3),
    ],
)
def test_the_prefix_holds_for_many_turns_however_much_was_loaded(
    seed, attributes, longest_result, turns_between_breaks
):
    chance, agent = random.Random(seed), desk(**attributes)
    stored, requests, starts, number = [], [], [], 0
    for turn in range(TURNS):
        number += chance.choice([2, 2, 2, 3, 5])  # Arrivals take numbers too.
        exchange = random_exchange(chance, number, longest_result)
        shown = seen(agent, stored, exchange[0], loaded=100)
        assert shown == seen(agent, stored, exchange[0], loaded=150 if turn % 20 else None)
        count, length = shown.size
        assert count <= agent.max_history
        assert length <= agent.max_history_length
        if shown.is_cut:
            assert max(count / agent.max_history, length / agent.max_history_length) >= 1 / 4
        assert shown.is_cut == (count <= len(stored))
        requests.append(shown.after("Be brief."))
        starts.append(int(shown.messages[0].content.split()[0][1:]))
        stored += exchange
    assert not any(problems_of(ChatRequest(each)) for each in requests[::10])
    assert starts == sorted(starts)
    assert 0 < breaks(requests) <= TURNS / turns_between_breaks


def test_real_runs_keep_the_bytes_of_their_prefix(db, model_server):
    agent = desk(max_history=20)
    model_server.respond = lambda request: f"Answer {len(model_server.requests)}"
    for number in range(30):
        go(agent, f"Q{number}", session_id="s")
    requests = [request.messages for request in model_server.requests]
    assert breaks(requests) == 6  # The first cut, and then one for every four exchanges.
    for messages in requests[10:]:
        assert messages[0]["content"] == f"Be brief.\n\n{LEFT_OUT}"
        assert 10 <= len(messages[1:]) <= 20
    assert {messages[0]["content"] for messages in requests[:10]} == {"Be brief."}


def test_a_result_is_shortened_once_it_is_old_and_stays_whole_in_storage(model):
    model.script(call(look_up, length=3_000), "Found.", *["Yes."] * 25)
    for _ in range(26):
        go(desk(), session_id="s")
    assert results(model.requests[4]) == ["x" * 3_000]
    assert results(model.requests[-1]) == ["x" * 1_000 + SHORTENED]
    assert len(Message.objects.get(role="tool").content) == 3_000


def test_the_length_bounds_the_past_but_never_the_input(model):
    model.script("A1", "A2", "A3")
    for question in ("1" * 600, "2" * 600, "3" * 2_000):
        go(desk(max_history_length=1_000), question, session_id="s")
    assert [said(each) for each in model.requests[1:]] == [["2" * 600], ["3" * 2_000]]


def test_a_run_too_long_by_itself_shortens_its_results_before_it_loses_a_call(model):
    model.script(*[call(look_up, length=4_000)] * 3, "Done.")
    go(desk(max_history_length=10_000))
    assert results(model.requests[2]) == ["x" * 4_000] * 2
    assert results(model.requests[3]) == ["x" * 1_000 + SHORTENED] * 2 + ["x" * 4_000]


def test_a_run_with_too_many_turns_keeps_its_input_and_its_latest(model):
    model.script(*(call(look_up, length=n) for n in range(1, 8)), "Done.")
    go(desk(max_history=6))
    assert max(len(said(each)) for each in model.requests) <= 6
    assert (said(model.requests[-1])[0], results(model.requests[-1])[-1]) == ("Oi", "x" * 7)
    assert LEFT_OUT in model.requests[-1].messages[0].content


@pytest.mark.parametrize("name", ["max_history", "max_history_length", "max_old_result_length"])
def test_a_bound_that_is_no_number_fails_the_run_and_says_so(model, name):
    for _ in range(2):
        with pytest.raises(RunFailed, match=f"Desk.{name} is None. Give a whole number"):
            go(desk(**{name: None}), session_id="s")


def conversation_of(length):
    conversation = Conversation.objects.create(session_id=f"s{length}", last_number=length)
    Message.objects.bulk_create(
        Message(
            conversation=conversation,
            exchange=n // 2 + 1,
            sequence=sequence_of(n % 2 + 1),
            role="assistant" if n % 2 else "user",
            content=str(n),
        )
        for n in range(length)
    )
    return conversation.session_id


def test_loading_reads_the_same_rows_and_makes_the_same_queries_at_any_length(db, monkeypatch):
    loads, newest = [], load._newest

    def counting(*shape, **values):
        loads.append(len(rows := newest(*shape, **values)))
        return rows

    monkeypatch.setattr(load, "_newest", counting)
    flow = workflow(lambda ctx: [len(ctx.state.history), ctx.state.history[-2].content])
    counts = []
    for length in (200, 3_000):
        session_id = conversation_of(length)
        with CaptureQueriesContext(connection) as queries:
            assert go(flow, session_id=session_id).output == [101, str(length - 1)]
        counts.append(len(queries))
    assert (loads, counts[0]) == ([102, 102], counts[1])
    go(workflow(lambda ctx: None), session_id="new")
    assert len(loads) == 2


def test_a_calls_arguments_keep_their_bytes_through_storage_and_their_order_for_the_tool(
    db,
):
    @tool
    def book(reason: str, slots: dict[str, list[dict[str, int]]], id: int) -> list[str]:
        return list(slots)

    slots = {"morning": [{"room": 1, "at": 9}], "é": [], "eve": [], "am": []}
    with scripted(call(book, reason="Flu", slots=slots, id=4), "Booked.", "Bye.") as model:
        for _ in range(2):
            go(type("Desk", (Agent,), {"tools": [book]}), session_id="s")
    fresh, stored = (
        json.dumps(each.messages[1].tool_calls[0].arguments) for each in model.requests[1:]
    )
    assert fresh == stored
    assert json.loads(results(model.requests[1])[0]) == list(slots)
