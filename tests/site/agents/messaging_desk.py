import os
import signal

from django.db import connection

from thena_django import Agent, current_name, current_phone, register, tool, transfer_to_human
from thena_django.execution.journal import write


@tool
def who() -> str:
    """Say who is writing."""
    return f"{current_name()} <{current_phone()}>"


@register("messaging_desk")
class Desk(Agent):
    prompt = "You are the receptionist."
    tools = [who, transfer_to_human]


def _die_once_the_end_is_stored(*arguments, queue_replies=write.queue_replies):
    queue_replies(*arguments)
    # First in line, ahead of the hook that wakes the delivery.
    connection.run_on_commit.insert(0, (set(), lambda: os.kill(os.getpid(), signal.SIGKILL), False))


if os.environ.get("THENA_TEST_DIE_AT_RUN_END"):
    write.queue_replies = _die_once_the_end_is_stored
