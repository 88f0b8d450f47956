"""A long answer is stored piece by piece while it is written, and read whole."""

import asyncio

import pytest
from asgiref.sync import sync_to_async
from django.db.backends.utils import CursorWrapper

from tests.execution.helpers import agent
from thena_django import ChatResponse, Provider, RunHandle, astart, erase
from thena_django.admin.live.changes import detail_token
from thena_django.execution.client import follow
from thena_django.execution.journal import group_commit
from thena_django.models import DraftPiece, Run, Step
from thena_django.models.draft_piece import whole_draft
from thena_django.runtime.loop import on_this_loop

PARTS = [f"{number:03}é" * 150 for number in range(12)]


class Dictated(Provider):
    """Writes what the test says. None takes the text back, and "" ends the answer."""

    model = "dictated"

    def __init__(self):
        self.started = asyncio.Event()
        self._tell_started = on_this_loop(self.started.set)

    async def chat(self, request, sink):
        parts, text = asyncio.Queue(), ""
        self.say = on_this_loop(parts.put_nowait)
        self._tell_started()
        while (part := await parts.get()) != "":
            text = text + part if part else ""
            sink.write(part) if part else sink.reset()
        return ChatResponse(text)


@pytest.fixture(autouse=True)
def _quick_writes(monkeypatch):
    monkeypatch.setattr(group_commit, "LAZY_SECONDS", 0.005)


async def begin():
    agent(provider=(model := Dictated()))
    handle = await astart("desk", "Oi", session_id="s")
    await model.started.wait()
    return model, handle


async def next_text(events):
    async with asyncio.timeout(20):
        while not (event := await anext(events)).type.startswith("text."):
            pass
    return event.text if event.type == "text.delta" else None


async def dictate(model, events, parts):
    for part in parts:
        model.say(part)
        assert await next_text(events) == part


async def test_each_part_of_a_long_answer_is_written_once_and_then_as_its_message(
    worker, monkeypatch
):
    sent, execute = [], CursorWrapper._execute_with_wrappers

    def recording(self, sql, params, *args, **kwargs):
        sent.append(repr(params))
        return execute(self, sql, params, *args, **kwargs)

    monkeypatch.setattr(CursorWrapper, "_execute_with_wrappers", recording)
    model, handle = await begin()
    await dictate(model, handle.events(), PARTS)
    assert ["".join(sent).count(part) for part in PARTS[2:]] == [1] * 10

    whole = "".join(PARTS)
    assert await next_text(handle.events()) == whole
    assert [*(await sync_to_async(detail_token)(Run.objects.all())).drafts.values()] == [whole]
    model.say("")
    assert (await handle.aresult(20)).reply == whole
    assert not await DraftPiece.objects.aexists()
    assert "".join([text async for text in handle.text()]) == whole


async def test_a_long_draft_that_is_taken_back_starts_afresh_and_goes_with_its_run(worker):
    model, handle = await begin()
    await dictate(model, handle.events(), [*PARTS[:4], None, *PARTS[4:9]])
    assert await next_text(handle.events()) == "".join(PARTS[4:9])
    await sync_to_async(erase)(session_id="s")
    assert not await DraftPiece.objects.aexists()


async def test_missed_text_comes_in_bounded_events_each_of_which_can_be_resumed(
    worker, monkeypatch
):
    model, handle = await begin()
    await dictate(model, handle.events(), PARTS[:3])
    monkeypatch.setattr(follow, "MAX_DELTA_LENGTH", 700)
    whole, events = "".join(PARTS[:3]), handle.events()
    while (first := await anext(events)).type != "text.delta":
        pass
    resumed = handle.events(first.id)
    rest = [await next_text(resumed), await next_text(resumed)]
    assert [first.text, *rest] == [whole[:700], whole[700:1400], whole[1400:]]


async def test_a_write_that_was_repeated_adds_its_text_once(worker):
    model, handle = await begin()
    await dictate(model, handle.events(), PARTS[:3])
    last = await DraftPiece.objects.alatest("length")
    last.pk, last.text, last.length = None, last.text + "more", last.length + 4
    await last.asave()
    step, whole = await Step.objects.aget(kind="model"), "".join(PARTS[:3])
    for known in ("", whole):
        assert await sync_to_async(whole_draft)(step, known) == whole + "more"


async def test_followers_of_one_run_share_their_readings(worker, monkeypatch, configure):
    configure(POLL_SECONDS=600)
    readings, read = [], follow.read_outcome
    monkeypatch.setattr(follow, "read_outcome", lambda pk: readings.append(pk) or read(pk))
    model, handle = await begin()
    await dictate(model, early := handle.events(), PARTS[:1])
    crowd = [RunHandle(handle.run_id).events() for _ in range(50)]
    assert set(await asyncio.gather(*map(next_text, crowd))) == {PARTS[0]}
    for part in PARTS[1:4]:
        model.say(part)
        assert set(await asyncio.gather(*map(next_text, [early, *crowd]))) == {part}
    assert len(readings) < 25  # Apart, they would make 200.
