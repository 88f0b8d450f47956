"""Pollers, wakes and the background loop."""

import asyncio
import multiprocessing
import threading
from contextlib import ExitStack
from functools import partial

import pytest

from tests.execution.helpers import agent, workflow
from tests.memory.embedding_server import EmbeddingServer
from tests.messaging.helpers import post
from tests.messaging.payloads import meta, text
from tests.support.waiting import PATIENCE
from thena_django import run, start
from thena_django.memory import OpenAIEmbedder
from thena_django.messaging import reply
from thena_django.messaging.testing import process_messages
from thena_django.models import Conversation
from thena_django.runtime import topics
from thena_django.runtime.loop import background_loop
from thena_django.runtime.notify import announce, subscribe
from thena_django.runtime.poller import Poller
from thena_django.runtime.pools import tool_pool
from thena_django.testing import scripted


def test_each_kind_of_work_wakes_only_its_own_poller(transactional_db, cloud):
    agent()
    post(meta(text("Oi")))
    with scripted("Olá"):
        process_messages()
    woken = []

    def note(topic, news):
        # Other test processes' wakes come on that thread: Redis's prefix does not keep them apart.
        if threading.current_thread().name != "thena-loop":
            woken.append(topic)

    with ExitStack() as subscriptions:
        for topic in topics.WAKES:
            subscriptions.enter_context(subscribe(topic, partial(note, topic)))
        start("desk", "Oi")
        reply(Conversation.objects.get(), "Rita here.")
        post(meta(text("Obrigada")))
    assert woken == [topics.RUNS, topics.OUTBOUND, topics.INBOUND]


async def test_a_poller_outlives_an_error_and_a_wake_during_a_look_is_not_lost(caplog):
    looks = []

    async def look(poller):
        looks.append(poller)
        announce(topics.INBOUND) if len(looks) < 3 else poller.stop()
        raise KeyError

    poller = Poller("A job", look, topic=topics.INBOUND, interval=lambda: 600)
    await asyncio.wait_for(poller.run(), PATIENCE)
    assert (len(looks), caplog.text.count("A job failed")) == (3, 1)


@pytest.mark.parametrize("finishes_tasks", [True, False])
async def test_a_stopped_poller_finishes_or_cancels_its_tasks(finishes_tasks):
    may_end, ended = asyncio.Event(), []

    async def work():
        await may_end.wait()
        ended.append(True)

    async def look(poller):
        poller.start(work())
        await asyncio.sleep(0)
        poller.stop()
        asyncio.get_running_loop().call_soon(may_end.set)

    await Poller("A job", look, finishes_tasks=finishes_tasks).run()
    assert bool(ended) == finishes_tasks


def use_a_pool_and_the_loop():
    tool_pool.submit(int).result(PATIENCE / 2)
    background_loop().submit(asyncio.sleep(0)).result(PATIENCE / 2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own():
    use_a_pool_and_the_loop()
    child = multiprocessing.get_context("fork").Process(target=use_a_pool_and_the_loop)
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0


def test_an_async_step_of_an_inline_run_may_block_on_an_embedder(transactional_db):
    with EmbeddingServer() as server:

        async def embed(ctx):
            return len(OpenAIEmbedder(**server.settings()["OPTIONS"]).embed(["a", "b"]))

        workflow(embed)
        assert run("desk", "Oi").output == 2
