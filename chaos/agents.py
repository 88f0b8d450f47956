"""The workflows under test. `book` and `file` must never run twice for one message."""

import asyncio
import os
import threading
import time
from typing import cast

from django.conf import settings

from thena_django import (
    Agent,
    ApprovalPolicy,
    Context,
    Workflow,
    as_tool,
    current_session,
    loop,
    parallel,
    register,
    sleep,
    step,
    tool,
    wait_for_event,
)

from .models import Effect

#: Long enough for kills to catch tools between their effect and their result.
TOOL_SECONDS = 0.05
SLEEP_SECONDS = 1
POISON_EXIT_CODE = 70
ASKED_AMOUNT, APPROVED_AMOUNT = 91, 10


def effect(tool: str, message: str) -> Effect:
    return Effect(tool=tool, message=message, session_id=current_session(), began_at=time.time())


@tool
def book(message: str) -> str:
    effect("book", message).save()
    time.sleep(TOOL_SECONDS)
    return "Done"


@tool(idempotent=True)
def look(message: str) -> str:
    effect("look", message).save()
    return "Done"


@tool
async def file(message: str) -> str:
    await effect("file", message).asave()
    await asyncio.sleep(TOOL_SECONDS)
    return "Done"


@register("plain")
class Receptionist(Agent):
    tools = [book, look]


class Clerk(Agent):
    tools = [file]


class Auditor(Agent):
    internal = True
    tools = [as_tool(Clerk)]


@step(idempotent=True)
async def pause(ctx: Context) -> None:
    await asyncio.sleep(TOOL_SECONDS)


@register("nested")
class Nested(Workflow):
    steps = [Receptionist, parallel(Auditor, loop(pause, max_iterations=2))]


def refund(message: str, amount: int = ASKED_AMOUNT) -> str:
    effect(f"refund of {amount}", message).save()
    time.sleep(TOOL_SECONDS)
    return "Done"


@register("refund")
class Cashier(Agent):
    tools = [tool(needs_approval=True)(refund)]


@register("lasting_refund")
class LastingCashier(Agent):
    tools = [tool(needs_approval=ApprovalPolicy(outlives_messages=True))(refund)]


@tool
def convert(message: str) -> str:
    os._exit(POISON_EXIT_CODE)


@tool(timeout=0.5)
def hang(message: str) -> str:
    threading.Event().wait()
    return "Never"


@tool
async def block(message: str) -> str:
    time.sleep(1.5 * settings.THENA["LEASE_SECONDS"])
    return "Done"


@register("poison")
class Converter(Agent):
    tools = [convert]


@register("hung")
class Hanger(Agent):
    tools = [hang]


@register("blocking")
class Blocker(Agent):
    tools = [block]


@register("chat")
class Talker(Agent):
    pass


@step(idempotent=True)
async def note_time(ctx: Context) -> None:
    ctx.fell_asleep_at = time.time()


@step(idempotent=True)
async def note_sleep(ctx: Context) -> None:
    ctx.slept = time.time() - cast(float, ctx.fell_asleep_at)


@step(idempotent=True)
async def note_payment(ctx: Context) -> None:
    ctx.paid = ctx.output


@step(idempotent=True)
async def note_timeout(ctx: Context) -> None:
    ctx.timed_out = True


@step(idempotent=True)
async def report(ctx: Context) -> dict[str, object]:
    return {name: getattr(ctx, name, None) for name in ("slept", "paid", "timed_out")}


@register("order")
class Order(Workflow):
    steps = [
        Talker,
        note_time,
        sleep(SLEEP_SECONDS),
        note_sleep,
        parallel(
            [wait_for_event("paid"), note_payment],
            wait_for_event("never", timeout=SLEEP_SECONDS, on_timeout=note_timeout),
        ),
        Talker,
        report,
    ]


@register("slow")
class Slow(Agent):
    provider = "slow"


@register("limited")
class Limited(Agent):
    """It has no `max_concurrency` and waits out no outage: only backing off together saves it."""

    provider = "limited"
    outage_wait_seconds = 0


if os.environ.get("CHAOS_WITHOUT_FENCING"):
    from thena_django.execution.journal import fence
    from thena_django.execution.worker import runner

    before, after = fence._ADVANCE.split(" AND run.epoch = given.epoch AND run.status = 'running'")
    vars(fence)["_ADVANCE"] = before + after
    vars(runner)["_apply_row"] = lambda row, attempt: None
