import json
from io import StringIO
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command

from thena_django import Agent, register, tool, transfer_to_human
from thena_django.evals.cases.scorers import registered


@pytest.fixture(autouse=True)
def _forget_scorers():
    before = dict(registered)
    yield
    registered.clear()
    registered.update(before)


@pytest.fixture
def clinic(db):
    """Registers the workflow "clinic", and lists the tool functions that ran."""
    ran = []

    @tool(read_only=True)
    def free_slots(day: str) -> str:
        """List a day's free times."""
        ran.append("free_slots")
        return "10:00"

    @tool
    def book(day: str, time: str, note: str = "") -> str:
        """Book a visit."""
        ran.append("book")
        return "Booked."

    @register("clinic")
    class Desk(Agent):
        prompt = "You book visits."
        tools = [free_slots, book, transfer_to_human]

    return ran


def as_lines(*lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def command(*arguments):
    """Run a command, and return its exit status and what it printed."""
    out, err, status = StringIO(), StringIO(), 0
    try:
        call_command(*map(str, arguments), stdout=out, stderr=err, no_color=True)
    except CommandError as error:
        status = error.returncode
        err.write(str(error))
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())
