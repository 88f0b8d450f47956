"""Every use of asgiref's undocumented API. `tests/runtime/test_internals.py` pins each."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from asgiref.sync import AsyncToSync, SyncToAsync, ThreadSensitiveContext


def is_called_from_sync() -> bool:
    """Whether this task descends from a call of `async_to_sync`, whose thread is waiting."""
    return bool(getattr(AsyncToSync.executors, "current", None))


def has_sync_caller() -> bool:
    """Whether `sync_to_async` would come back to a waiting thread, and so to its transaction."""
    return is_called_from_sync() or asyncio.get_running_loop() in AsyncToSync.loop_thread_executors


def release_request_thread() -> None:
    """End the thread that runs this ASGI request's sync code. A later call gets a new one."""
    context = SyncToAsync.thread_sensitive_context.get(None)
    # Sync middleware is waiting on the thread; and an executor that was given is not ours to end.
    if context is None or is_called_from_sync() or getattr(context, "_executor", None):
        return
    if executor := SyncToAsync.context_to_thread_executor.pop(context, None):
        executor.shutdown(wait=False)


@contextmanager
def own_sync_thread(at_the_end: Callable[[], object]) -> Iterator[None]:
    """Give the block's async ORM calls a thread of their own, which then calls `at_the_end`.

    Unlike `ThreadSensitiveContext`, it does not wait for that thread.
    """
    context = ThreadSensitiveContext()
    token = SyncToAsync.thread_sensitive_context.set(context)
    try:
        yield
    finally:
        SyncToAsync.thread_sensitive_context.reset(token)
        if executor := SyncToAsync.context_to_thread_executor.pop(context, None):
            executor.submit(at_the_end)
            executor.shutdown(wait=False)


def submit_to_shared_thread(function: Callable[[], object]) -> None:
    """Queue a call on the one thread that serves Django's async ORM outside a request."""
    SyncToAsync.single_thread_executor.submit(function)
