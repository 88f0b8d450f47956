"""One workflow gives one result, however it is run."""

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.db import connection

from tests.support.model_server import Reply
from tests.support.model_server import call as wire_call
from tests.support.transactions import in_and_out_of_a_transaction
from thena_django import Agent, arun, astart, current_phone, register, run, start, tool
from thena_django.execution.intake.request import RunOptions
from thena_django.models import Run
from thena_django.testing import call, run_queued, scripted


@tool
def book(slot: int) -> str:
    """Book a slot."""
    return Group.objects.create(name=f"{slot} for {current_phone()}").name


@pytest.fixture(autouse=True)
def desk():
    @register("desk")
    class Desk(Agent):
        prompt = "You are the receptionist."
        tools = [book]


CONTACT = {"session_id": "s1", "phone_number": "+5511900000001"}


def assert_booked(result):
    assert (result.status, result.reply, result.output) == ("completed", "Booked.", "Booked.")
    assert (result.usage.chat_calls, result.usage.tool_calls) == (2, 1)
    assert Group.objects.get().name == "4 for +5511900000001"
    stored = Run.objects.get()
    assert (str(stored.pk), stored.status, stored.reply) == (result.run_id, "completed", "Booked.")
    roles = [message.role for message in stored.messages.in_order()]
    assert roles == ["user", "assistant", "tool", "assistant"]
    steps = [(step.kind, step.status) for step in stored.steps.order_by("number")]
    assert steps == [
        (kind, "completed") for kind in ("workflow", "agent", "model", "tool", "model")
    ]


def test_none_stands_for_any_option(db):
    with scripted("Hello."):
        assert run("desk", "Oi", **dict.fromkeys(RunOptions.__annotations__)).reply == "Hello."


@in_and_out_of_a_transaction
def test_inline(is_atomic):
    assert connection.in_atomic_block is is_atomic
    with scripted(call(book, slot=4), "Booked."):
        assert_booked(run("desk", "Oi", **CONTACT))


@in_and_out_of_a_transaction
def test_queued_in_a_test(is_atomic):
    assert connection.in_atomic_block is is_atomic
    with scripted(call(book, slot=4), "Booked."):
        handle = start("desk", "Oi", **CONTACT)
        assert run_queued() == [handle.run_id]
    assert_booked(handle.result())


def test_on_a_worker_with_a_real_model_server(worker, model_server):
    model_server.script(Reply(tool_calls=[wire_call("book", slot=4)]), "Booked.")
    assert_booked(start("desk", "Oi", **CONTACT).result(timeout=30))


async def test_inline_from_async_code(transactional_db):
    with scripted(call(book, slot=4), "Booked."):
        result = await arun("desk", "Oi", **CONTACT)
    await sync_to_async(assert_booked)(result)


async def test_on_a_worker_from_async_code(worker):
    with scripted(call(book, slot=4), "Booked."):
        handle = await astart("desk", "Oi", **CONTACT)
        assert "".join([text async for text in handle.text()]) == "Booked."
        result = await handle.aresult(timeout=30)
    await sync_to_async(assert_booked)(result)
