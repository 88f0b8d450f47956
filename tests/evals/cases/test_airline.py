"""Conversations that were recorded elsewhere. THENA_TAU_BENCH_SAMPLES names those of tau-bench."""

import json
import os
from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import pytest

from thena_django import Agent, ChatResponse, ToolCall, register, schema_tool
from thena_django.models import EvalCase, Run
from thena_django.testing import scripted

from .conftest import command

FOLDER = os.environ.get("THENA_TAU_BENCH_SAMPLES")
OURS = pytest.param(Path(__file__).with_name("airline.jsonl"), 2, id="ours")
TAU_BENCH = pytest.param(
    Path(FOLDER or "", "airline.jsonl"),
    20,
    id="tau-bench",
    marks=pytest.mark.skipif(not FOLDER, reason="THENA_TAU_BENCH_SAMPLES names no folder."),
)


def calls_of(message):
    functions = [each["function"] for each in message.get("tool_calls") or ()]
    return [(each["name"], json.loads(each["arguments"])) for each in functions]


class Parrot:
    """Answers as the file does, but only to a request that holds all that came before there."""

    def __init__(self, conversations):
        self.answers, self.changed, self.asked = {}, None, set()
        for messages in conversations:
            past = []
            for message in messages[1:]:
                if message["role"] == "assistant":
                    self.answers[self.key(past)] = message["content"] or "", calls_of(message)
                past.append((message["role"], message["content"] or "", calls_of(message)))
            self.answers[self.key(past)] = "Goodbye.", []

    def key(self, past):
        return json.dumps(past, sort_keys=True)

    def __call__(self, request):
        system, *messages = request.messages
        assert system.content == "Help the passenger."
        key = self.key(
            [(m.role, m.content, [(c.name, c.arguments) for c in m.tool_calls]) for m in messages]
        )
        if self.changed and messages[-1].is_error:  # It goes on as if the call had been made.
            key = list(self.answers)[list(self.answers).index(self.changed[0]) + 1]
        self.asked.add(key)
        text, calls = self.answers[key]
        if self.changed and key == self.changed[0]:
            calls = self.changed[1]
        return ChatResponse(text, tuple(ToolCall(*each) for each in calls))


@pytest.mark.parametrize(("path", "count"), [OURS, TAU_BENCH])
def test_recorded_conversations_import_and_replay(db, path, count):
    conversations = [json.loads(line)["messages"] for line in path.read_bytes().splitlines()]
    messages = [message for each in conversations for message in each]
    recorded = [call for message in messages for call in calls_of(message)]
    turns, ran = sum(message["role"] == "user" for message in messages), []

    def function(**arguments):
        ran.append(arguments)

    @register("airline")
    class Airline(Agent):
        prompt = "Help the passenger."
        tools = [
            schema_tool(function, {"type": "object"}, name=name, description=name)
            for name in dict(recorded)
        ]
        max_turns, max_old_result_length = 30, 100_000

    command("thena_cases", "import", path, "--workflow", "airline")
    assert (len(conversations), EvalCase.objects.count()) == (count, turns)

    with scripted(default=(parrot := Parrot(conversations))):
        done = command("thena_eval", "airline", "--json", "--fail-on-difference")
        report = json.loads(done.out)
        assert (done.status, report["counts"]["different"]) == (0, 0)
        assert parrot.asked == parrot.answers.keys()
        made = [call for each in report["results"] for call in each["repeats"][0]["calls"]]
        assert [(call["name"], call["arguments"]) for call in made] == recorded
        assert {call["source"] for call in made} == {"recording"}

        keys = list(parrot.answers)
        key, (name, arguments) = next(
            (key, calls[0])
            for key, following in pairwise(keys)
            if (calls := parrot.answers[key][1]) and "flights" in calls[0][1]
            if not parrot.answers[following][1]
        )
        old = arguments["flights"][0]["date"]
        other = deepcopy(arguments)
        other["flights"][0]["date"] = "2031-01-01"
        parrot.changed = key, [(name, other)]
        done = command("thena_eval", "airline", "--json", "--fail-on-difference")

    report = json.loads(done.out)
    found = [d for each in report["results"] for d in each["repeats"][0]["differences"]]
    changed = {"tool": name, "argument": "flights[0].date", "old": old, "new": "2031-01-01"}
    assert found == [{"kind": "arguments", **changed}]
    assert (done.status, report["counts"]["failed"]) == (1, 1)
    assert ran == [] and not Run.objects.exists()
