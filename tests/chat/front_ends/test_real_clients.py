"""`@ag-ui/client` and `ai` from npm, against Daphne and its worker."""

import json
import threading

import pytest

from tests.chat.helpers import ROOT
from tests.support.model_server import Reply, call, http_error
from tests.support.processes import daphne

from .node import Tab, find_node, node_process

SORRY = "Sorry, I could not answer that. Please try again in a moment."
ASKED = ["user: When do you open?", "assistant: Let me look."]
LOOKED = [*ASKED, "was busy: Looking it up"]


@pytest.fixture
def node():
    with node_process(find_node()) as process:
        yield process


def test_both_clients_complete_streamed_turns(node, transactional_db, model_server):
    """One test, as each would start a server and Node."""
    chat = {"WORKFLOW": "api.chat", "ACTIVITIES": {"look_up": "Looking it up"}}
    provider = model_server.provider_settings(max_retries=1)
    thena = {
        "PROVIDERS": {"default": provider},
        "CHATS": {"support": chat},
        "EMBEDDED_WORKER": True,
    }
    with daphne(THENA=thena) as server:
        for protocol in ("ag-ui", "ai-sdk"):
            first, second = (Tab(node, f"{server.url}{ROOT}support/", protocol) for _ in range(2))
            a_turn_with_a_tool(first, second, model_server)
            text_is_taken_back(second, model_server)
            a_failure(second, model_server)

        model_server.script("Now I can.")
        assert second.do("regenerate")[-2:] == ["user: Why?", "assistant: Now I can."]
    heard = json.dumps(node.heard)
    assert not [word for word in ("look_up", "tool-result", "secret") if word in heard]


def a_turn_with_a_tool(tab, other_tab, model):
    answer = Reply(["At ", "nine."], hold=threading.Event())
    looking = Reply("Let me look.", [call("look_up", topic="secret")], reasoning="A secret thought")
    model.script(looking, answer)
    assert tab.do("load") == []
    tab.begin("say", "When do you open?")
    tab.shows(*LOOKED, "assistant: At ")
    other_tab.begin("load")  # As after a reload in mid-answer.
    other_tab.shows(*LOOKED, "assistant: At ")
    answer.hold.set()
    assert tab.outcome() == other_tab.outcome() == [*LOOKED, "assistant: At nine."]
    assert model.requests[-1].transcript[-1][1].startswith("tool-result on secret")
    assert other_tab.do("load") == [*ASKED, "assistant: At nine."]


def text_is_taken_back(tab, model):
    before = [*ASKED, "assistant: At nine.", "user: And close?"]
    dropped = Reply(["At ", "six", "."], hold=threading.Event(), drop_after=2)
    model.script(dropped, "We close at five.")
    tab.begin("say", "And close?")
    tab.shows(*before, "assistant: At ")
    dropped.hold.set()
    assert tab.outcome() == [*before, "assistant: We close at five."]


def a_failure(tab, model):
    model.script(http_error(400, "A secret cause"))
    assert tab.do("say", "Why?")[-2:] == ["user: Why?", f"error: {SORRY}"]
