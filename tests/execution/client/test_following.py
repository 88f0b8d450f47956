"""`events()` and `text()` replay what has passed and follow what comes."""

import asyncio

import pytest
from asgiref.sync import sync_to_async

from tests.execution.helpers import agent, workflow
from tests.support.model_server import Reply, calls
from tests.support.model_server import call as wire_call
from thena_django import Agent, InvalidInput, RunHandle, arun, astart, parallel, tool
from thena_django.testing import call, scripted

look = tool(name="look")(lambda: "Seen")


async def everything(stream):
    return [each async for each in stream]


def outline(events):
    return [(event.type, event.kind, event.text) for event in events]


async def test_a_replay_tells_what_a_listener_heard(transactional_db):
    agent(tools=[look])
    heard = []
    with scripted(call(look), "Done"):
        result = await arun("desk", "Oi", data={"secret": "hidden-7"}, on_event=heard.append)
    replayed = await everything(RunHandle(result.run_id).events())
    assert outline(replayed) == outline(heard)
    assert [event.type for event in (heard[0], heard[-1])] == ["run.started", "run.finished"]
    assert replayed[-1].details["reply"] == "Done"
    assert {event.run_id for event in replayed + heard} == {result.run_id}
    assert "hidden-7" not in repr(replayed + heard)


async def test_every_id_goes_on_from_just_after_its_event(transactional_db):
    class Other(Agent):
        pass

    workflow(parallel(agent("first", tools=[look]), Other))
    with scripted(default=lambda r: call(look) if r.tools and len(r.messages) == 1 else "A b c"):
        handle = RunHandle((await arun("desk", "Oi")).run_id)
    events = await everything(handle.events())
    for index, event in enumerate(events):
        assert outline(await everything(handle.events(event.id))) == outline(events[index + 1 :])


async def test_text_arrives_while_the_model_writes_and_a_reconnect_repeats_none(
    worker, model_server, gate
):
    agent()
    model_server.script(Reply("One two three", hold=gate._is_open, hold_after=2))
    handle, text = await astart("desk", "Oi"), ""
    async for event in handle.events():
        if (text := text + event.text) == "One two ":
            break
    gate.open()
    assert text + "".join(e.text for e in await everything(handle.events(event.id))) == (
        "One two three"
    )


@pytest.mark.parametrize(
    ("second_try", "plain"),
    [("One two three", "One two three"), ("Other words", "One two \n\nOther words")],
)
async def test_text_of_a_failed_attempt_is_taken_back(
    worker, model_server, gate, second_try, plain
):
    agent()
    dropped = Reply("One two x", hold=gate._is_open, hold_after=2, drop_after=2)
    model_server.script(dropped, second_try)
    handle = await astart("desk", "Oi")
    shown, has_seen = {"events": "", "text": ""}, asyncio.Barrier(2)

    async def show(name, text):
        shown[name] = text
        if text == "One two " and not gate._is_open.is_set():
            await has_seen.wait()
            gate.open()

    async def by_events():
        async for event in handle.events():
            if event.type.startswith("text."):
                await show("events", shown["events"] + event.text if event.text else "")

    async def by_text():
        async for piece in handle.text():
            await show("text", shown["text"] + piece)

    await asyncio.gather(by_events(), by_text())
    assert shown == {"events": second_try, "text": plain}


async def test_answers_are_a_blank_line_apart(worker, model_server):
    agent(tools=[look])
    model_server.script(calls(wire_call("look"), text="Let me see."), "It is free.")
    handle = await astart("desk", "Oi")
    assert "".join(await everything(handle.text())) == "Let me see.\n\nIt is free."


async def test_with_no_steps_recorded_the_text_is_the_reply(worker, configure):
    await sync_to_async(configure)(RECORD_STEPS=False)
    agent()
    with scripted("Hello there"):
        assert await everything((await astart("desk", "Oi")).text()) == ["Hello there"]


async def test_a_follower_is_told_of_a_pause_and_goes_on_to_the_end(worker):
    agent(tools=[tool(name="refund", needs_approval=True)(lambda: "Refunded")])
    with scripted(call("refund"), "Done"):
        handle, seen = await astart("desk", "Oi"), []
        async for event in handle.events():
            seen.append(event.type)
            if event.type == "run.waiting":
                assert await handle.aapprove(event.details["approvals"][0]["call_id"])
    assert [each for each in seen if "run." in each] == [
        "run.started",
        "run.waiting",
        "run.finished",
    ]


@pytest.mark.parametrize("after", ["x", "1", "1.2-3", "-1.0", "1.0\n", "٣.٣", "9" * 5000 + ".0"])
async def test_a_bad_id_is_refused(transactional_db, after):
    agent()
    with pytest.raises(InvalidInput, match="not the id of an event"):
        await everything((await astart("desk", "Oi")).events(after))
