"""What the log says when the database, Redis or a worker fails."""

import asyncio
import logging
import subprocess

import pytest
from channels.layers import channel_layers
from django.db import DatabaseError, connection

from tests.support.needs import need_postgresql, need_program
from tests.support.processes import free_port, is_listening
from tests.support.waiting import PATIENCE, eventually
from thena_django.execution.worker.embedded import EmbeddedWorker
from thena_django.runtime.channel_layer import Relay
from thena_django.runtime.connections import Outage
from thena_django.runtime.topics import RUNS

NAME = "Ana Lima"


def error_of(sql, *params, through=connection):
    with pytest.raises(DatabaseError) as caught, through.cursor() as cursor:
        cursor.execute(sql, params)
    return caught.value


@pytest.mark.django_db(transaction=True)
def test_an_outage_gives_its_cause_and_quotes_no_row(caplog):
    need_postgresql()
    nowhere = connection.copy()
    nowhere.settings_dict |= {"HOST": "127.0.0.1", "PORT": free_port()}
    causes = {
        "Connection refused": error_of("SELECT 1", through=nowhere),
        "UndefinedTable": error_of("SELECT * FROM not_migrated"),
        "InvalidTextRepresentation": error_of("SELECT %s::int", NAME),
        "KeyError": KeyError(NAME),
    }
    for cause, error in causes.items():
        Outage("A duty").note(error)
        assert cause in caplog.messages[-1]
    assert NAME not in caplog.text


async def test_an_embedded_worker_that_dies_gives_its_place_and_no_text(
    caplog, configure, monkeypatch
):
    has_died = asyncio.Event()

    async def fail_in_a_duty():
        raise KeyError(NAME)

    async def serve(worker):
        has_died.set()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fail_in_a_duty())

    configure(EMBEDDED_WORKER=True)
    monkeypatch.setattr("thena_django.execution.worker.embedded.serve", serve)
    (embedded := EmbeddedWorker()).start()
    await has_died.wait()
    await embedded.drain()
    assert f"KeyError at {__file__}" in caplog.text
    assert NAME not in caplog.text


@pytest.fixture
def own_redis(settings, tmp_path):
    program, port = need_program("redis-server", "/usr/bin/redis-server"), free_port()
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: is_listening(port))
            backend = "channels_redis.pubsub.RedisPubSubChannelLayer"
            config = {"hosts": [f"redis://127.0.0.1:{port}"]}
            settings.CHANNEL_LAYERS = {"default": {"BACKEND": backend, "CONFIG": config}}
            yield process
        finally:
            process.kill()


async def test_losing_redis_logs_one_line_and_no_traceback(own_redis, caplog):
    has_heard = asyncio.Event()
    relay, layer = Relay(lambda topic, news: has_heard.set()), channel_layers["default"]
    relay._add_topic(RUNS)  # On this loop, so that the test can end it.
    try:
        async with asyncio.timeout(PATIENCE):
            while not has_heard.is_set():
                await layer.send(RUNS, {"type": "run.wake"})
                await asyncio.sleep(0.02)
            await layer.flush()
            own_redis.kill()
            while "Polling stands in" not in caplog.text:
                await asyncio.sleep(0.02)
    finally:
        relay._listener.cancel()
        await asyncio.wait([relay._listener])
    logging.getLogger("channels_redis.pubsub").error("The site's own layer")
    assert [each.name for each in caplog.records] == ["thena_django", "channels_redis.pubsub"]
