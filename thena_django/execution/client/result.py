"""What a caller gets when a run has ended."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from ...db.compiled import compiled_query, instance_from
from ...engine.budget import BudgetUsage
from ...engine.citations import Citation
from ...engine.definition.registry import registry
from ...engine.errors import CannotResume, RunAborted, RunFailed, UnknownRun
from ...engine.interpreter.run import Outcome
from ...models import Run, Status


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The result of a run that completed or was stopped."""

    run_id: str
    #: "completed" or "stopped".
    status: str
    #: The last step's output, which may be a tool's result if the run stopped mid-way.
    output: Any
    #: Assistant text only: what may be shown to the contact.
    reply: str
    usage: BudgetUsage
    #: The site's own token limit cut the reply or, with no reply, the last answer.
    is_cut: bool = False
    #: The sources that the reply cites, in its order.
    citations: tuple[Citation, ...] = ()


def read_outcome(run_id: UUID) -> Run:
    """The run, with only the columns that tell how far it has come and how it ended."""
    if (run := read_outcomes([run_id])[0]) is None:
        raise UnknownRun(f"No run has the id {run_id}.")
    return run


def read_outcomes(run_ids: list[UUID]) -> list[Run | None]:
    rows = {row["id"]: row for row in _outcomes(run_ids=run_ids)}
    return [instance_from(Run, rows[pk]) if pk in rows else None for pk in run_ids]


@compiled_query
def _outcomes(*, run_ids: Any) -> Any:
    return Run.objects.filter(pk__in=run_ids).values(
        *("id", "workflow", "status", "epoch", "exchange", "started_at", "finished_at"),
        *("output", "typed_output", "reply", "is_cut", "citations"),
        *("error", "abort_reason", "stop_reason"),
        *vars(BudgetUsage()),
    )


def result_of(run: Run, outcome: Outcome | None = None) -> RunResult:
    """Build an ended run's result, or raise RunAborted or RunFailed.

    The row holds text and JSON. Whoever executed the run has the objects, in `outcome`.
    """
    run_id = str(run.pk)
    if run.status == Status.ABORTED:
        if outcome is None or (reason := outcome.given_reason) is None:
            reason = run.abort_reason or None
        cause = reason if isinstance(reason, BaseException) else None
        raise RunAborted(run_id, reason, run.reply) from cause
    if run.status == Status.FAILED:
        raise RunFailed(run_id, run.error, run.reply) from (outcome.error if outcome else None)
    output = outcome.output if outcome else _output(run)
    return RunResult(
        run_id=run_id,
        status=run.status,
        output=output,
        reply=run.reply,
        usage=run.usage,
        is_cut=run.is_cut,
        citations=tuple(Citation(**each) for each in run.citations or ()),
    )


def _output(run: Run) -> Any:
    if run.typed_output and run.workflow in registry:
        # The class may have changed or gone since; the plain JSON is then still right.
        with suppress(ValidationError, CannotResume):
            return registry[run.workflow].outline.codec.load(run.typed_output)
    return run.output
