import json

from tests.support.model_server import find_problems
from thena_django import RunHandle, RunPaused, Workflow, arun, register, run
from thena_django.engine.definition.registry import registry
from thena_django.models import Run
from thena_django.providers.openai_chat import CHAT
from thena_django.providers.transport.post import encode_body
from thena_django.testing import run_queued

#: How long a test waits for something that should happen at once.
PATIENCE = 20


def workflow(*steps, **attributes):
    return type("Flow", (Workflow,), {"steps": steps, **attributes})


def named(runnable):
    registry.pop("flow", None)
    register("flow")(runnable)
    return "flow"


def go(runnable, message="Oi", **options):
    return run(named(runnable), message, **options)


async def ago(runnable, message="Oi", **options):
    return await arun(named(runnable), message, **options)


def go_approving(runnable, message="Oi", **options):
    """Run, and approve every call that pauses it."""
    try:
        return go(runnable, message, **options)
    except RunPaused as pause:
        handle = RunHandle(pause.run_id)
    approvals = Run.objects.get(pk=handle.run_id).approvals
    while pending := list(approvals.filter(status="pending")):
        handle.approve(pending[0].call_id)
        run_queued()
    return handle.result()


def said(request):
    """The texts of a request's messages, without the system message."""
    return [message.content for message in request.messages if message.role != "system"]


def results(request):
    return [message.content for message in request.messages if message.role == "tool"]


def problems_of(request):
    """Why a strict server would refuse this request."""
    return find_problems(json.loads(encode_body(CHAT.write("m", request, {}, frozenset()))))


def stored_step(kind, **fields):
    return Run.objects.get().steps.get(kind=kind, **fields)


def stored_messages():
    return list(Run.objects.get().messages.in_order())
