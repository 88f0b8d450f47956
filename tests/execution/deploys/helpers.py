import json

from thena_django import Agent, RunHandle, start, tool
from thena_django.models import Approval, Run
from thena_django.testing import call, run_queued, scripted


@tool(needs_approval=True)
def refund() -> str:
    return "Refunded"


class Desk(Agent):
    tools = [refund]


def use_the_first_tool(request):
    """A model that calls its first tool once, and then answers."""
    last = request.messages[-1]  # The result of a tool that slept comes as a note.
    if not request.tools or last.role == "tool" or last.content.startswith("[Note]"):
        return "Done"
    spec = request.tools[0]
    return call(spec.name, **dict.fromkeys(spec.parameters["properties"], "Go"))


def work():
    with scripted(default=use_the_first_tool):
        run_queued()


def paused(**options):
    handle = start("desk", "Oi", **options)
    work()
    assert Run.objects.get(pk=handle.run_id).status == "waiting"
    return handle


def go_on(handle):
    """Approve what waits, let the run go on, and return its row."""
    for approval in Approval.objects.filter(run=handle.run_id, status="pending"):
        assert RunHandle(handle.run_id).approve(approval.call_id)
    work()
    return Run.objects.get(pk=handle.run_id)


def as_the_first_release_stored_it(handle):
    runs = Run.objects.filter(pk=handle.run_id)
    position = json.loads(runs.get().position)
    del position["steps"], position["taken"]
    runs.update(position=json.dumps(position))
