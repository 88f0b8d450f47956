"""What we assume of asgiref's undocumented API."""

import asyncio
import threading
from concurrent.futures import Future

from asgiref.sync import ThreadSensitiveContext, async_to_sync, sync_to_async

from tests.support.waiting import PATIENCE
from thena_django.runtime import asgiref_internals as internals
from thena_django.runtime.loop import spawn


async def ask():
    return internals.is_called_from_sync(), internals.has_sync_caller()


def test_a_sync_caller_is_seen_also_from_a_fresh_context():
    async def ask_afresh():
        return await spawn(ask()), await spawn(sync_to_async(threading.current_thread)())

    assert asyncio.run(ask()) == (False, False)
    assert async_to_sync(ask)() == (True, True)
    assert async_to_sync(ask_afresh)() == ((False, True), threading.current_thread())


def test_the_shared_thread_is_the_async_orms():
    ours = Future()
    internals.submit_to_shared_thread(lambda: ours.set_result(threading.current_thread()))
    assert ours.result(PATIENCE) is asyncio.run(sync_to_async(threading.current_thread)())


def test_a_requests_thread_ends_when_it_is_released_and_a_later_call_gets_another():
    async def request():
        async with ThreadSensitiveContext():
            first = await sync_to_async(threading.current_thread)()
            internals.release_request_thread()
            first.join(PATIENCE)
            return first.is_alive(), await sync_to_async(threading.current_thread)() is first

    assert asyncio.run(request()) == (False, False)
