from tests.execution.helpers import agent, echo
from tests.support.waiting import eventually
from thena_django import ChatResponse, run
from thena_django.engine.provider import TokenUsage
from thena_django.engine.state.prompts import PromptChoice
from thena_django.evals.jobs.start import start_replay
from thena_django.evals.replay.recording import Change
from thena_django.models import Replay, Run
from thena_django.testing import scripted

DRAFT = Change(prompts={"Desk": PromptChoice("Draft")})
#: With these, a `paid` answer costs a dollar.
PRICES = {"scripted": {"input": 1_000, "output": 0}}


def stored(*messages, workflow="desk", **options):
    """Runs whose answers were echoes."""
    agent(workflow, editable_prompt=True)
    with scripted(default=echo):
        ids = [run(workflow, message, **options).run_id for message in messages]
    return [Run.objects.get(pk=pk) for pk in ids]


def replay_of(runs=(), **options):
    return start_replay(runs=runs, change=DRAFT, **options)


def paid(request):
    return ChatResponse(echo(request), usage=TokenUsage(1_000, 0))


def asked(model):
    return [request.messages[-1].content for request in model.requests]


def ended(replay):
    return eventually(Replay.objects.filter(pk=replay.pk, finished_at__isnull=False).first)


def outcomes(replay):
    """For each result, its problem or else its status."""
    return [each.problem or each.status for each in replay.results.order_by("pk")]
