import os
import signal
import threading
from io import StringIO

import pytest
from django.core.management import CommandError
from django.db import connection

from tests.site.agents.api_desk import look_up, refund
from tests.support.model_server import Reply
from tests.support.waiting import eventually
from thena_django import ChatResponse, TokenUsage, Workflow, register, start
from thena_django.models import Approval, Run, Step
from thena_django.testing import call, scripted

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def chat(manage, monkeypatch):
    """Types `lines`, and returns the lines printed after the greeting."""

    def type_in(lines, *options, workflow="api.chat"):
        monkeypatch.setattr("sys.stdin", StringIO(lines))
        return manage("thena_chat", workflow, *options).strip().splitlines()[1:]

    return type_in


def test_chat_shows_tool_calls_and_keeps_a_history(chat):
    with scripted(call(look_up, topic="hours"), "At nine.", "Bye\x1b[2J") as model:
        printed = chat("When?\n\nThanks\n", "--phone-number=+551190001", '--data={"a": 1}')
    assert printed == [
        "> When?",
        '  -> look_up({"topic": "hours"})',
        "  <- look_up: tool-result on hours for +551190001",
        "At nine.",
        "> ",
        "> Thanks",
        "Bye\\x1b[2J",
    ]
    assert model.requests[-1].messages[1].content == "When?"
    assert [run.data for run in Run.objects.all()] == [{"a": 1}] * 2


def test_chat_goes_on_after_a_failure_or_a_refusal(chat, configure):
    configure(MAX_MESSAGE_LENGTH=5)
    with scripted(ValueError("boom"), "Fine."):
        printed = chat("One\nToo long\nThree\n")
    assert printed[1].startswith("Failed.") and "boom" in printed[1]
    assert "MAX_MESSAGE_LENGTH" in printed[3]
    assert printed[-1] == "Fine."


def test_output_of_a_workflow_with_no_agent_is_shown(chat):
    register("sums")(type("Sums", (Workflow,), {"steps": [lambda ctx: {"total": 3}]}))
    assert chat("Go\n", workflow="sums") == ["> Go", '{"total": 3}']


@pytest.mark.parametrize(("answer", "status"), [("y", "approved"), ("", "rejected")])
def test_approval_is_asked_and_the_run_goes_on_with_no_worker(chat, answer, status):
    with scripted(call(refund, amount=5), "Done."):
        printed = chat(f"Refund me\n{answer}\n")
    assert f'Allow refund({{"amount": 5}})? [y/N] {answer}' in printed
    assert ("  <- refund: refunded 5" in printed) == (status == "approved")
    assert (printed[-1], Approval.objects.get().status) == ("Done.", status)


def test_leaving_at_an_approval_aborts_the_run(chat):
    with scripted(call(refund, amount=5)):
        assert chat("Refund me\n")[-1] == "Aborted."
    assert Run.objects.get().status == "aborted"


def test_chat_never_takes_someone_elses_run(chat):
    other = start("api.chat", "A real customer")
    with scripted(call(refund, amount=5), "Refunded."):
        assert "Refunded." in "\n".join(chat("Refund me\ny\n"))
    assert Run.objects.get(pk=other.run_id).started_at is None
    assert Approval.objects.get().status == "approved"


def test_ctrl_c_aborts_the_run_and_the_chat_goes_on(chat, model_server):
    model_server.script(reply := Reply(["Good ", "morning"], hold=threading.Event()), "Again.")

    def press_ctrl_c():
        eventually(Step.objects.filter(draft="Good ").exists)
        connection.close()
        os.kill(os.getpid(), signal.SIGINT)

    # A test run that was started in the background inherits an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press_ctrl_c, daemon=True).start()
    try:
        printed = chat("Hi\nHello?\n")
    finally:
        signal.signal(signal.SIGINT, before)
    assert reply.client_closed.wait(20)
    assert (printed[1], printed[2][:8], printed[-1]) == ("Good ", "Aborted.", "Again.")
    assert [run.status for run in Run.objects.order_by("pk")] == ["aborted", "completed"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["api.cht"], "Did you mean 'api.chat'"),
        (["api.chat", "--data={"], "not valid JSON"),
        (["api.chat", "--data=[]"], "data must be a dict"),
        (["api.chat", "--user=nobody"], "No user"),
    ],
)
def test_bad_arguments_name_the_cause(manage, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        manage("thena_chat", *arguments)


def test_a_cut_answer_is_marked(chat):
    with scripted(ChatResponse("Take two", finish_reason="length", token_limit=2)):
        printed = chat("How many?\n")
    assert printed[1] == "Take two" and printed[2].startswith("(Cut short")


def test_the_chats_cost_is_told_on_leaving(chat, configure, capsys):
    configure(PRICES={"paid": {"input": 1_000, "output": 1_000}})
    with scripted(
        ChatResponse("Yes.", usage=TokenUsage(7, 3), model="paid"),
        ChatResponse("No.", usage=TokenUsage(1, 1)),
    ):
        chat("One\nTwo\n")
    assert capsys.readouterr().err == "Cost: $0.01, leaving out 1 call of unknown cost.\n"
