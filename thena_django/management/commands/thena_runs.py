import re
from argparse import ArgumentParser
from typing import Any
from uuid import UUID

from django.core.management.base import BaseCommand, CommandError
from django.db.models import Q, QuerySet
from django.utils import timezone

from ...api.access.runs import RunOut, all_runs
from ...api.output import dump_json
from ...api.pagination import ContactQuery
from ...api.routes.messages import MessageOut
from ...db.clock import as_aware
from ...engine.support.values import clean_identifier, to_text
from ...execution import queue
from ...execution.client.handle import RunHandle
from ...execution.resumable import find_unresumable
from ...models import Message, Run, Status
from ..terminal import describe_cost, one_line, printable, table

MAX_LIMIT = 100_000


class Command(BaseCommand):
    help = "List runs, show, abort, stop or wake one, or check which this code could not resume."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "action",
            nargs="?",
            default="list",
            choices=["list", "show", "abort", "stop", "wake", "check"],
        )
        parser.add_argument("run_id", nargs="?", help="in full, or its last 8 characters")
        parser.add_argument("--json", action="store_true", help="print the HTTP API's JSON")
        parser.add_argument("--reason", help="for abort and stop")
        filters = parser.add_argument_group("filters for list and check")
        filters.add_argument("--status", action="append", choices=Status.values)
        for name in ("workflow", "session-id", "tenant", "phone-number"):
            filters.add_argument(f"--{name}", type=clean_identifier)
        filters.add_argument("--limit", type=int, default=20, metavar="N")

    def handle(self, *args: Any, action: str, run_id: str | None, **options: Any) -> None:
        if action in ("list", "check") and run_id:
            raise CommandError(f"{action} takes no run id. Did you mean show?")
        if action == "list":
            self._list(options)
        elif action == "check":
            self._check(options)
        elif not run_id:
            raise CommandError(f"{action} needs a run's id.")
        elif action == "show":
            self._show(_find(run_id), options["json"])
        elif action == "wake":
            self._wake(_find(run_id), options["json"])
        else:
            self._steer(_find(run_id), action, options["reason"], options["json"])

    def _list(self, options: dict[str, Any]) -> None:
        newest = _filtered(all_runs(), options).order_by("-pk")[: options["limit"]]
        if options["json"]:
            self._print_json(
                [RunOut.model_validate(run) for run in newest.prefetch_related("waits")]
            )
        else:
            heading = ["ID", "CREATED", "WORKFLOW", "STATUS", "CONTACT"]
            self.stdout.write(table([heading, *map(_row, newest)]))

    def _check(self, options: dict[str, Any]) -> None:
        runs = queue.unfinished()
        if Status.FAILED in (options["status"] or ()):  # A retry would resume these.
            runs |= Run.objects.filter(status=Status.FAILED)
        found = list(find_unresumable(_filtered(runs, options)))
        shown = found[: options["limit"]]
        if options["json"]:
            self._print_json([run._asdict() for run in shown])
        elif found:
            rows = [
                [str(run.id), run.workflow, run.status, one_line(run.reason, 500)] for run in shown
            ]
            self.stdout.write(table([["ID", "WORKFLOW", "STATUS", "REASON"], *rows]))
        else:
            self.stdout.write("This code can resume every run.")
        if found:
            raise CommandError(f"This code could not resume {len(found):,} of the runs.")

    def _show(self, run: Run, as_json: bool) -> None:
        shown, messages = RunOut.model_validate(run), Message.objects.filter(run=run).in_order()
        if as_json:
            self._print_json(
                dict(shown) | {"messages": [*map(MessageOut.model_validate, messages)]}
            )
            return
        facts = shown.model_dump(mode="json", exclude={"reply"}).items()
        rows = [[name, one_line(to_text(value), 500)] for name, value in facts if value]
        rows.append(["cost", describe_cost(run.cost_usd, run.unpriced_calls, run.estimated_calls)])
        self.stdout.write(table(rows) + "\n\n")
        for message in messages:
            self.stdout.write(printable(_transcribe(message)))

    def _steer(self, run: Run, action: str, reason: str | None, as_json: bool) -> None:
        handle = RunHandle(run.pk)
        changed = handle.abort(reason) if action == "abort" else handle.stop(reason)
        run = _find(str(run.pk))
        if as_json:
            self._print_json(dict(RunOut.model_validate(run)) | {"changed": changed})
        if run.is_finished and not changed:
            raise CommandError(f"Run {run.pk} had already ended as {run.status}.")
        if not as_json:
            pending = f"was asked to {action}" if changed else "had been asked to end before"
            self.stdout.write(f"Run {run.pk} {f'is {run.status}' if run.is_finished else pending}.")

    def _wake(self, run: Run, as_json: bool) -> None:
        if not RunHandle(run.pk).wake():
            raise CommandError(f"Run {run.pk} is neither sleeping nor waiting for an event.")
        if as_json:
            self._print_json(dict(RunOut.model_validate(_find(str(run.pk)))) | {"changed": True})
        else:
            self.stdout.write(f"Run {run.pk} is queued to go on.")

    def _print_json(self, value: object) -> None:
        self.stdout.write(dump_json(value, indent=2))


def _filtered(runs: QuerySet[Run], options: dict[str, Any]) -> QuerySet[Run]:
    if not 1 <= options["limit"] <= MAX_LIMIT:
        raise CommandError(f"--limit must be from 1 to {MAX_LIMIT}.")
    contact = {name: options[name] for name in ("session_id", "tenant", "phone_number")}
    runs = ContactQuery(**contact).narrow(runs)
    if options["status"]:
        runs = runs.filter(status__in=options["status"])
    return runs.filter(workflow=options["workflow"]) if options["workflow"] else runs


def _find(text: str) -> Run:
    try:
        is_short = re.fullmatch(r"[0-9a-f]{8}", text)
        runs = all_runs().filter(Q(id__endswith=text) if is_short else Q(id=UUID(text)))
    except ValueError:
        raise CommandError(f"{text!r} is not a run's id, nor its last 8 characters.") from None
    if len(found := list(runs[:2])) > 1:
        raise CommandError(f"Several ids end in {text}. Give the whole id.")
    if not found:
        raise CommandError(f"No run has the id {text}.")
    return found[0]


def _row(run: Run) -> list[str]:
    created = f"{timezone.localtime(as_aware(run.created_at)):%Y-%m-%d %H:%M:%S}"
    return [str(run.pk), created, run.workflow, run.status, one_line(run.contact_label, 30)]


def _transcribe(message: Message) -> str:
    calls = [f"{call['name']}({to_text(call['arguments'])})" for call in message.tool_calls]
    speaker = f"{message.role} ({message.name})" if message.name else message.role
    body = "\n".join(filter(None, [message.content, *calls]))
    # Indented, so that a customer's text cannot pass for another speaker's line.
    return f"{speaker}: {body}".replace("\n", "\n    ")
