"""Checked by mypy --strict, and never run. An ignore that mypy does not need is an error."""

from dataclasses import dataclass
from typing import TypedDict, assert_type

from thena_django import (
    Agent,
    Budget,
    ChatRequest,
    ChatResponse,
    Context,
    Middleware,
    Workflow,
    as_tool,
    context,
    loop,
    parallel,
    register,
    route,
    step,
    tool,
)


@dataclass
class Account:
    plan: str


class Order(TypedDict):
    total: int


@dataclass
class Draft:
    approved: bool = False


@tool(timeout=5)
def book(slot_id: int, ctx: Context[Account]) -> str:
    return ctx.data.plan


@step(idempotent=True)
async def publish(ctx: Context[Account, Draft]) -> bool:
    return ctx.workflow_state.approved


class Desk(Agent):
    tools = [book]

    async def before_prompt(self, ctx: Context[Account], prompt: str) -> str:
        return prompt + ctx.data.plan


class Boss(Agent):
    tools = [book, as_tool(Desk)]


@register("sample")
class Sample(Workflow):
    budget = Budget(max_cost_usd="0.50")
    steps = [
        Desk,
        parallel([Desk, publish], Boss),
        loop(Desk, until=lambda ctx: ctx.workflow_state.approved),
        route(publish, {True: Boss, False: [Desk, publish]}),
    ]


class Layer(Middleware):
    async def model_call(self, request: ChatRequest) -> ChatResponse:
        return await self.get_response(request)


def accepted(ctx: Context[Account, Draft]) -> None:
    assert_type(ctx.data, Account)
    assert_type(ctx.workflow_state, Draft)
    assert_type(context(Order).data["total"], int)
    assert_type(book(1, ctx), str)
    assert_type(Sample(), Sample)
    ctx.attempts = 1
    assert_type(context().attempts, object)


def rejected(ctx: Context[Account, Draft]) -> None:
    print(ctx.data.plann)  # type: ignore[attr-defined]
    print(context(Account).data.plann)  # type: ignore[attr-defined]
    print(context(Order).data["totl"])  # type: ignore[typeddict-item]
    print(ctx.workflow_state.aproved)  # type: ignore[attr-defined]
    print(ctx.attempts + 1)  # type: ignore[operator]
    ctx.run_id = "other"  # type: ignore[misc]
    ctx.state.append("memroy", "note")  # type: ignore[arg-type]
    book("one", ctx)  # type: ignore[arg-type]
    parallel(Desk(), Boss)  # type: ignore[arg-type]
