from typing import Literal

import pytest

from thena_django import Agent, register, tool
from thena_django.messaging import transfer_to_human


@pytest.fixture(autouse=True)
def bookings(configure):
    """Registers the workflow "diary". The list holds each call of its tool."""
    configure(PRICES={"scripted": {"input": 100, "output": 100}})
    made = []

    @tool
    def book(
        slot: int, room: str = "", kind: Literal["new", "return"] = "new", is_urgent: bool = False
    ) -> str:
        """Book a slot."""
        made.append(slot)
        return f"Booked {slot}."

    @register("diary")
    class Diary(Agent):
        prompt = "You keep the diary."
        tools = [book, transfer_to_human]
        editable_prompt = True

    return made
