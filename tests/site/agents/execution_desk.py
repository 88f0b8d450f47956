from django.contrib.auth.models import Group

from thena_django import Agent, Context, Workflow, register, tool


@tool
def book(ctx: Context, hang: bool = False) -> str:
    """Book a slot."""
    Group.objects.create(name=f"booking {Group.objects.count() + 1}")
    if hang:
        ctx.signal.wait_sync()
    return "Booked"


class Receptionist(Agent):
    tools = [book]


def sign_off(ctx):
    Group.objects.create(name="signed off")


@register("front-desk")
class FrontDesk(Workflow):
    steps = [Receptionist, sign_off]
