from asgiref.sync import async_to_sync
from django.apps import apps

from thena_django import run
from thena_django.evals.replay.compare import differences
from thena_django.evals.replay.execute import replay_once
from thena_django.evals.replay.load import recording_of
from thena_django.evals.replay.recording import Change, Recording, as_json, from_json
from thena_django.models import LedgerEntry, Run
from thena_django.testing import scripted


class Live:
    """A run, with the requests that its model got."""

    def __init__(self, message, *answers, workflow="desk", **options):
        self.answers = answers
        with scripted(*answers) as model:
            self.run_id = run(workflow, message, **{"session_id": "s1"} | options).run_id
        self.requests = model.requests

    @property
    def recording(self):
        return recorded(self.run_id)

    def is_replayed_exactly(self):
        """Whether a model that answers the same is asked the same, and does the same."""
        again = Replayed(self.recording, *self.answers)
        sent = [list(map(as_sent, each.requests)) for each in (again, self)]
        assert sent[0] == sent[1], sent
        assert again.differences == [], again.differences
        return True


class Replayed:
    def __init__(self, recording, *answers, change=None, **options):
        with scripted(*answers) as model:
            self.new = async_to_sync(replay_once)(recording, change or Change(), **options)
        self.requests = model.requests
        self.differences = differences(recording.original, self.new)


def recorded(run_id):
    """The run's recording, as a test case would keep it."""
    return from_json(Recording, as_json(recording_of(Run.objects.get(pk=run_id))))


def as_sent(request):
    """A request without its calls' ids, which are random."""
    messages = [
        (each.role, each.content, each.parts, [(c.name, c.arguments) for c in each.tool_calls])
        for each in request.messages
    ]
    return messages, request.tools


def all_rows():
    """Every row of every table but the ledger."""
    models = [each for each in apps.get_models() if each is not LedgerEntry and each._meta.managed]
    return {each: list(each._base_manager.order_by("pk").values()) for each in models}
