"""Workflows for the admin's tests."""

from thena_django import (
    Agent,
    Budget,
    Context,
    Workflow,
    current_phone,
    loop,
    parallel,
    register,
    tool,
)
from thena_django.messaging import transfer_to_human


@tool
def look_up(query: str, ctx: Context) -> str:
    """Look something up."""
    ctx.meta(asked=query)
    return f"{query} for {current_phone()}"


@tool
def crash() -> str:
    """Fail."""
    raise ValueError("The diary is locked.")


@tool(needs_approval=True)
def refund(amount: int, note: str = "") -> str:
    """Give money back."""
    return f"Refunded {amount}."


@register("admin_desk")
class Desk(Agent):
    prompt = "You work at the front desk."
    tools = [look_up, crash, refund]
    budget = Budget(max_chat_calls=8, max_tool_calls=4)


@register("admin_reception")
class Reception(Agent):
    tools = [transfer_to_human, crash]


class Checker(Agent):
    prompt = "You check drafts."
    internal = True


def sign(ctx: Context) -> dict:
    return {"signed": True}


@register("admin_two_steps")
class TwoSteps(Workflow):
    steps = [Desk, sign]


@register("admin_tree")
class Tree(Workflow):
    steps = [parallel(Desk, Checker), loop(Checker, max_iterations=2), sign]
