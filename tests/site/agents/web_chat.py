"""The workflow behind the chat widget's tests."""

from thena_django import Agent, register, tool, transfer_to_human
from thena_django.messaging import offer_choices


@tool
def find_order(number: int) -> str:
    """Look an order up."""
    return "tool-result"


@register("chat.shop")
class Shop(Agent):
    prompt = "You work in a shop."
    tools = [find_order, offer_choices, transfer_to_human]
