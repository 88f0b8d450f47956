from datetime import timedelta

from thena_django import Agent, Workflow, register, sleep, tool

from ...harness.workload import lookup

WORKFLOW, SLEEPER = "receptionist", "sleeper"


@register(WORKFLOW)
class Receptionist(Agent):
    tools = [tool(lookup)]


@register(SLEEPER)
class Sleeper(Workflow):
    steps = [sleep(timedelta(days=30))]
