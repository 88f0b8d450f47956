from thena_django import Agent, current_phone, current_user, recall, register, remember, tool


@tool
def identify() -> str:
    """Say who is writing."""
    remember(f"Known as {current_user() or current_phone()}", key="identity")
    return recall("known")[0].text


@tool(needs_approval=True)
def refund() -> str:
    """Give the money back."""
    return f"Refunded {current_user()}"


@register("desk", allow_users=True)
class Desk(Agent):
    tools = [identify, refund]
