"""The site whose database is dumped at each release. Its workflows never change shape."""

import os
from dataclasses import dataclass, field
from datetime import date

import dj_database_url

from thena_django import (
    Agent,
    Budget,
    Context,
    Workflow,
    as_tool,
    current_phone,
    loop,
    parallel,
    register,
    route,
    sleep,
    tool,
    wait_for_event,
)

SECRET_KEY = "only for tests"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "thena_django"]
DATABASES = {"default": dj_database_url.parse(os.environ["RELEASE_DATABASE_URL"])}
THENA = {
    "PROVIDERS": {"default": {"BACKEND": "thena_django.testing.ScriptedProvider"}},
    "APPROVAL_SECONDS": 500 * 365 * 24 * 3600,
    "LEASE_SECONDS": 1,
    "INBOXES": {"clinic": {"BACKEND": "tests.release.visit.Offline", "WORKFLOW": "desk"}},
}
TOOL_CALLS = []


@tool
def book(ctx: Context) -> str:
    TOOL_CALLS.append("book")
    if ctx.data.get("crash"):
        os._exit(0)
    return f"Booked for {current_phone()}"


@tool(needs_approval=True)
def refund(amount: int) -> str:
    TOOL_CALLS.append("refund")
    return f"Refunded {amount} to {current_phone()}"


@dataclass
class Plan:
    day: date


@dataclass
class Rounds:
    count: int = 0


@register("desk")
class Desk(Agent):
    tools = [book, refund]


@register("planner")
class Planner(Agent):
    output_type = Plan


class Manager(Agent):
    tools = [as_tool(Desk)]


def count(ctx):
    ctx.workflow_state.count += 1
    ctx.note = f"Round {ctx.workflow_state.count}"
    ctx.state.append("tasks", ctx.note)


def choose(ctx):
    return "manager"


def report(ctx):
    return [ctx.output[0], ctx.note, ctx.state.tasks, ctx.state.memory]


@register("nested")
class Nested(Workflow):
    workflow_state_class = Rounds
    budget = Budget(max_chat_calls=20)
    steps = [loop(count, parallel(route(choose, {"manager": Manager})), max_iterations=1), report]


def report_upload(ctx):
    return ctx.output


@register("onboarding")
class Onboarding(Workflow):
    steps = [wait_for_event("uploaded"), report_upload]


def remind(ctx):
    return "See you tomorrow."


@register("reminder")
class Reminder(Workflow):
    steps = [sleep(10 * 365 * 24 * 3600), remind]


@dataclass
class Cart:
    items: list[str] = field(default_factory=list)


@tool
def add_to_cart(ctx: Context, item: str) -> str:
    ctx.conversation_state.items.append(item)
    return " ".join(ctx.conversation_state.items)


class Sales(Agent):
    """Orders."""

    editable_prompt = True
    tools = [add_to_cart]


@register("shop")
class Triage(Agent):
    conversation_state_class = Cart
    transfers_to = [Sales]
