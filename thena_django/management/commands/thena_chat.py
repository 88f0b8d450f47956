import json
import secrets
import sys
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.core.management.base import BaseCommand, CommandError

from ...conf import get_settings
from ...db.transactions import writes
from ...engine.errors import RunAborted, RunFailed, RunPaused, ThenaError
from ...engine.support.values import to_text
from ...execution import queue
from ...execution.client.handle import RunHandle
from ...execution.client.inline import inline_name
from ...execution.client.run import execute_from_sync, run
from ...execution.intake.request import RunOptions, read_request
from ...execution.journal.load import Claim
from ...execution.worker.claim import open_claims
from ...models import Approval
from ..live_transcript import LiveTranscript
from ..terminal import find_user, printable


class Command(BaseCommand):
    help = "Chat with a workflow, with no worker. Ctrl-C aborts the run, and Ctrl-D leaves."
    requires_migrations_checks = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("workflow")
        parser.add_argument("--session-id", help="go on with this conversation, not a new one")
        for name in ("phone-number", "contact-name", "tenant"):
            parser.add_argument(f"--{name}")
        parser.add_argument("--user", metavar="USERNAME", help="for current_user()")
        parser.add_argument("--data", type=_json, metavar="JSON", help="for ctx.data")

    def handle(self, *args: Any, workflow: str, **options: Any) -> None:
        contact: RunOptions = {
            "session_id": options["session_id"] or f"terminal:{secrets.token_hex(6)}",
            "phone_number": options["phone_number"],
            "contact_name": options["contact_name"],
            "tenant": options["tenant"],
            "user": find_user(options["user"]) if options["user"] else None,
            "data": options["data"],
        }
        try:  # Before the first message is typed, and not after.
            read_request(workflow, "Hello", contact)
        except ThenaError as error:
            raise CommandError(error) from None
        self._screen = LiveTranscript(self.stdout, self.style)
        self._screen.note(f"Session {contact['session_id']}. Ctrl-C aborts a run; Ctrl-D leaves.")
        with suppress(EOFError, KeyboardInterrupt):
            while True:
                if (message := self._ask("> ")).strip():
                    self._exchange(workflow, message, contact)
        self.stdout.write("")
        if cost := self._screen.cost():
            # Not on stdout, where a script may take the last line for the answer.
            self.stderr.write(f"Cost: {cost}.", self.style.WARNING)

    def _exchange(self, workflow: str, message: str, contact: RunOptions) -> None:
        try:
            run(workflow, message, on_event=self._screen.show, **contact)
        except RunPaused as paused:
            if not paused.call_ids:
                self._screen.note(str(paused))
            self._resolve_approvals(RunHandle(paused.run_id))
        except (RunAborted, RunFailed, KeyboardInterrupt):
            pass  # The run's last event has said so.
        except ThenaError as error:
            self._screen.note(str(error), is_error=True)

    def _resolve_approvals(self, handle: RunHandle) -> None:
        """Ask about each call that needs approval, and go on with the run here."""
        pending = Approval.objects.filter(run_id=handle.run_id, status=Approval.Status.PENDING)
        try:
            while asked := list(pending.order_by("pk")):
                claims = _decide(handle, {each.call_id: self._allows(each) for each in asked})
                if not claims:
                    self._screen.note(f"Run {handle.run_id} is out of this chat's hands.")
                    return
                execute_from_sync(claims, [self._screen.show])
        except (EOFError, KeyboardInterrupt):
            if handle.abort("Nobody approved it at the terminal."):
                self._screen.note("Aborted.", is_error=True)

    def _allows(self, approval: Approval) -> bool:
        if approval.description:
            self._screen.note(approval.description)
        question = printable(f"Allow {approval.tool}({to_text(approval.arguments)})? [y/N] ")
        return self._ask(question).strip().lower() in ("y", "yes")

    def _ask(self, prompt: str) -> str:
        self._screen.end_line()
        if sys.stdin.isatty():
            with suppress(ImportError):
                import readline  # noqa: F401  # It gives input() line editing and a history.
            return input(prompt)
        if not (line := sys.stdin.readline()):
            raise EOFError
        self.stdout.write(prompt + printable(line := line.rstrip("\r\n")))
        return line


@writes
def _decide(handle: RunHandle, answers: dict[str, bool]) -> list[Claim]:
    """Record the decisions, and claim the run in the same transaction, before a worker can."""
    for call_id, is_allowed in answers.items():
        if is_allowed:
            handle.approve(call_id)
        else:
            handle.reject(call_id, "The operator did not allow it.")
    run_id, worker = UUID(handle.run_id), inline_name()
    if not queue.resume(run_id, worker, get_settings().LEASE_SECONDS):
        return []
    return open_claims([run_id], [], worker)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"not valid JSON: {error}") from None
