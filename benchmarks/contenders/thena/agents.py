from thena_django import Agent, register, tool

from ...harness.workload import lookup

WORKFLOW = "receptionist"


@register(WORKFLOW)
class Receptionist(Agent):
    tools = [tool(lookup)]
