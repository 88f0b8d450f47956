"""Prunes what is kept only for replays, once no run that had it is left."""

from datetime import datetime

from django.db.models import Exists, OuterRef

from ...memory.former_facts import drop_former_before
from ...models import Run, RunSetup, Summary


def prune_replay_data(before: datetime) -> None:
    drop_former_before(before)
    # Pruning has taken the summary, with the first message that it told of.
    Summary.objects.filter(message=None, former__isnull=False).update(former=None)
    RunSetup.objects.filter(~Exists(Run.objects.filter(setup_digest=OuterRef("pk")))).delete()
