"""Pins a run to the versions that are live when it begins, and reads them at each claim."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from ..db.bulk import insert_instances
from ..db.compiled import compiled_query
from ..engine.state.prompts import PromptChoice
from ..models import Run, RunPrompt
from .agents import editable_in
from .published import LiveVersions, choices_by_id


def pin_versions(runs: Iterable[tuple[UUID, str, str]]) -> None:
    """Record the live versions for runs that begin, given the id, workflow and tenant of each.

    Call it in the transaction that first claims them, whose lock keeps an erasure away.
    """
    pins = [
        RunPrompt(run_id=pk, agent=agent, tenant=tenant)
        for pk, workflow, tenant in runs
        for agent in editable_in(workflow)
    ]
    live = LiveVersions({pin.agent for pin in pins}, {pin.tenant for pin in pins})
    for pin in pins:
        pin.version_id = live.id_for(pin.agent, pin.tenant)
    insert_instances(pins)


def pinned_choices(runs: Sequence[Run]) -> dict[UUID, dict[str, PromptChoice]]:
    """Return what each run began with, by the agent's name. The code's prompts are left out."""
    editable = {run.pk: agents for run in runs if (agents := editable_in(run.workflow))}
    pins = [pin for pin in _pins(run_ids=list(editable)) if pin["agent"] in editable[pin["run_id"]]]
    choices = choices_by_id({pin["version_id"] for pin in pins})
    found: dict[UUID, dict[str, PromptChoice]] = defaultdict(dict)
    for pin in pins:
        found[pin["run_id"]][pin["agent"]] = choices[pin["version_id"]]
    return found


@compiled_query
def _pins(*, run_ids: Any) -> Any:
    pins = RunPrompt.objects.filter(run_id__in=run_ids, version__isnull=False)
    return pins.values("run_id", "agent", "version_id")
