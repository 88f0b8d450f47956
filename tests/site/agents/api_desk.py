"""Workflows for the tests of the API, the chat socket and the commands."""

from thena_django import Agent, current_phone, current_user, register, tool


@tool
def look_up(topic: str) -> str:
    """Look something up."""
    return f"tool-result on {topic} for {current_phone() or current_user()}"


@tool(needs_approval=True)
def refund(amount: int) -> str:
    """Give money back."""
    return f"refunded {amount}"


@register("api.chat", allow_users=True)
class Chat(Agent):
    """Talks to anyone."""

    prompt = "You are the receptionist."
    tools = [look_up, refund]


@register("api.private")
class Private(Agent):
    prompt = "You work for staff."
