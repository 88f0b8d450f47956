"""A site's `manage.py`, with one more workflow, whose tool never returns."""

import sys
import threading

import django
from django.core.management import execute_from_command_line

from thena_django import Agent, register, tool


@tool(timeout=0.05)
def hang() -> str:
    threading.Event().wait()


class Stuck(Agent):
    tools = [hang]


if __name__ == "__main__":
    django.setup()
    register("stuck")(Stuck)
    execute_from_command_line(sys.argv)
