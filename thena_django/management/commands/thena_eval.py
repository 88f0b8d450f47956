import signal
import threading
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import translation

from ...engine.definition.registry import find_workflow
from ...engine.errors import ThenaError
from ...engine.support.values import clean_identifier
from ...evals.cases.evaluation import build_change, choose_agent, run_from_sync
from ...evals.cases.expectations import unknown_tools
from ...evals.cases.files import MAX_CASES, read_text
from ...evals.cases.suite import Result, Suite
from ...evals.replay.recording import Change
from ...models import EvalCase, Run, Status
from ...prompts.placeholders import text_warnings
from .. import eval_report
from ..files import read_bytes, read_case_file, reconfigure_stdout, refusal, refusing_file_errors
from ..terminal import printable

MAX_PROMPT_BYTES = 1024 * 1024
MAX_REPEATS = MAX_CONCURRENCY = 100
INTERRUPTED = "It was interrupted."


class Command(BaseCommand):
    help = (
        "Replay a workflow's test cases or latest runs here, with no worker, and score them. "
        "It exits with 1 if any fails, and with 2 if there is nothing to run."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("workflow")
        group = parser.add_argument_group("what to replay (by default, the stored test cases)")
        source = group.add_mutually_exclusive_group()
        source.add_argument(
            "--last", type=partial(_count, MAX_CASES), metavar="N", help="the latest completed runs"
        )
        source.add_argument("--cases", metavar="FILE", help="JSON Lines; - is the standard input")
        group.add_argument("--tenant", type=clean_identifier, help="only this tenant's")

        group = parser.add_argument_group("what to change")
        group.add_argument("--prompt-file", metavar="FILE", help="the prompt to try, as plain text")
        group.add_argument("--agent", default="", help="whose prompt that is, if it is unclear")
        group.add_argument("--provider", default="", metavar="ALIAS", help="for every agent")
        group.add_argument(
            "--run-read-only-tools",
            action="store_true",
            help="let them answer calls that were not recorded",
        )

        group = parser.add_argument_group("how to run")
        for name, limit, default, text in [
            ("--repeats", MAX_REPEATS, 1, "replays of each; all must pass"),
            ("--concurrency", MAX_CONCURRENCY, 4, "replays at a time (default: 4)"),
        ]:
            group.add_argument(
                name, type=partial(_count, limit), default=default, metavar="N", help=text
            )
        group.add_argument("--max-cost", type=_dollars, metavar="USD", help="stop, and fail, there")
        group.add_argument(
            "--fail-on-difference",
            action="store_true",
            help="also fail whatever differs from its recording",
        )
        group.add_argument("--json", action="store_true", help="print the report as JSON")
        group.add_argument("--junit", metavar="FILE", help="also write it as JUnit's XML")

    def handle(self, *args: Any, workflow: str, **options: Any) -> None:
        suite = Suite(
            change=self._read_change(workflow, options),
            sources=self._find_sources(workflow, options),
            repeats=options["repeats"],
            concurrency=options["concurrency"],
            max_cost_usd=options["max_cost"] and Decimal(str(options["max_cost"])),
            fails_on_difference=options["fail_on_difference"],
        )
        self._warn_of_unknown_tools(workflow, [result.source for result in suite.results])
        _write_junit(options["junit"], b"")  # A bad path is refused before anything is spent.
        self._done, self._is_quiet = 0, not options["verbosity"]
        with _aborting_on_signals(suite):
            run_from_sync(partial(suite.run, partial(self._show_progress, len(suite.results))))
        reconfigure_stdout(errors="backslashreplace")
        with translation.override(None):
            _write_junit(options["junit"], eval_report.as_junit(workflow, suite))
            self.stdout.write(
                eval_report.as_json_text(workflow, suite)
                if options["json"]
                else eval_report.as_text(suite)
            )
        _raise_unless_passed(suite)

    @translation.override(None)
    def _read_change(self, workflow: str, options: dict[str, Any]) -> Change:
        path, agent = options["prompt_file"], options["agent"]
        prompt = None if path is None else _read_prompt(path)
        try:
            change = build_change(
                workflow, prompt, agent, options["provider"], options["run_read_only_tools"]
            )
        except ThenaError as error:
            raise refusal(error) from None
        for warning in text_warnings(choose_agent(workflow, agent), prompt) if prompt else ():
            self.stderr.write(printable(warning), self.style.WARNING)
        return change

    def _find_sources(self, workflow: str, options: dict[str, Any]) -> Sequence[EvalCase | Run]:
        tenant, sources = options["tenant"], list[EvalCase | Run]()
        chosen = {"workflow": workflow} | ({} if tenant is None else {"tenant": tenant})
        if (path := options["cases"]) is not None:
            cases = read_case_file(path, workflow, tenant or "")
            sources += [c for c in cases if all(getattr(c, k) == v for k, v in chosen.items())]
            if left_out := len(cases) - len(sources):
                self.stderr.write(f"Cases of other workflows or tenants: {left_out:,}.", str)
            what = f"{path} has no cases"
        elif options["last"]:
            runs = Run.objects.filter(**chosen, status=Status.COMPLETED, is_playground=False)
            sources += runs.order_by("-created_at")[: options["last"]]
            what = "There are no completed runs"
        else:
            sources += EvalCase.objects.filter(**chosen).order_by("pk")
            what = "There are no stored test cases"
        if not sources:
            whose = "" if tenant is None else f" for the tenant {tenant!r}"
            raise refusal(f"{what} of {workflow}{whose}, so there is nothing to run.")
        return sources

    def _warn_of_unknown_tools(self, workflow: str, sources: Sequence[EvalCase | Run]) -> None:
        expected = [e for each in sources if isinstance(each, EvalCase) for e in each.expectations]
        for name, hint in unknown_tools(expected, find_workflow(workflow).outline).items():
            text = f"{workflow} has no tool {name!r}, so its never_calls tests nothing. {hint}"
            self.stderr.write(printable(text), self.style.WARNING)

    def _show_progress(self, total: int, result: Result) -> None:
        self._done += 1
        if not self._is_quiet:
            style = self.style.ERROR if result.outcome in ("failed", "error") else str
            self.stderr.write(f"[{self._done}/{total}] {eval_report.headline(result)}", style)


def _read_prompt(path: str) -> str:
    if len(content := read_bytes(path, MAX_PROMPT_BYTES)) > MAX_PROMPT_BYTES:
        raise refusal(f"{path}: It is larger than {MAX_PROMPT_BYTES >> 20} MB.")
    try:
        return read_text(content)
    except ValueError as error:
        raise refusal(f"{path}: {error}") from None


def _write_junit(path: str | None, content: bytes) -> None:
    if path is not None:
        with refusing_file_errors(path):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)


@contextmanager
def _aborting_on_signals(suite: Suite) -> Iterator[None]:
    """Have Ctrl-C, or CI's cancelling, end the suite so that its cost and report are written."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM) if is_main}

    def restore() -> None:
        for each, handler in earlier.items():
            signal.signal(each, handler)

    def abort(*args: object) -> None:
        restore()  # A second one does not wait.
        suite.abort(INTERRUPTED)

    for each in earlier:
        signal.signal(each, abort)
    try:
        yield
    finally:
        restore()


def _raise_unless_passed(suite: Suite) -> None:
    outcomes = [result.outcome for result in suite.results]
    if suite.stop_reason:
        status = 128 + signal.SIGINT if suite.stop_reason == INTERRUPTED else 1
        raise CommandError(printable(suite.stop_reason), returncode=status)
    if set(outcomes) == {"skipped"}:
        raise refusal("None of the runs could be replayed.")
    if not eval_report.has_passed(suite):
        bad = outcomes.count("failed") + outcomes.count("error")
        raise CommandError(f"{bad:,} of {len(outcomes):,} did not pass.")


def _count(limit: int, text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= limit):
        raise ArgumentTypeError(f"give a whole number from 1 to {limit}, not {text!r}")
    return int(text)


def _dollars(text: str) -> Decimal:
    try:
        if 0 < (amount := Decimal(text.removeprefix("$"))) < 10**9:
            return amount
    except InvalidOperation:
        pass
    raise ArgumentTypeError(f"give US dollars above 0, such as 2.50, not {text!r}")
