"""Records a run's tree of steps, and tells listeners as it grows."""

import inspect
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from ...events import ExecutionEvent, StepKind, StepOutcome, StepRecord, now
from ...support.secrets import mask_named_secrets, trace_without_text
from ...support.values import clean_text, shorten, to_json, to_text
from ..host import Host, RunStore
from ..late_result import Return, Work, watched
from .reopening import reopened

logger = logging.getLogger("thena_django")

#: A step keeps the start of a long value; messages hold the whole.
PREVIEW_LENGTH = 2_000
INPUT_LENGTH = 50_000


def tell_listeners(host: Host, event: ExecutionEvent) -> None:
    for listener in host.listeners:
        try:
            if inspect.iscoroutine(result := listener(event)):
                result.close()
                _log(event.run_id, "It is async, and a listener must be a plain function.")
        except Exception as error:
            _log(event.run_id, host.mask(trace_without_text(error)))


def _log(run_id: str, details: str) -> None:
    logger.error("A listener of run %s failed:\n%s", run_id, details, extra={"run_id": run_id})


class Trace:
    def __init__(
        self,
        run_id: str,
        host: Host,
        store: RunStore,
        unfinished: Iterable[StepRecord],
        last_number: int,
    ) -> None:
        self.run_id = run_id
        self.host = host
        self.store = store
        self.is_observed = host.record_steps or bool(host.listeners)
        self._last_number = last_number
        self._unfinished = {(record.path, record.kind): record for record in unfinished}
        self._changed: dict[int, StepRecord] = {}
        self._lock = threading.Lock()  # `meta` is called from tools' threads.

    def begin(
        self, kind: StepKind, name: str, path: str, parent: "Node | None", input: object = None
    ) -> "Node":
        """Open a step, or open again the one that an earlier attempt left at this path."""
        if earlier := self._unfinished.pop((path, kind), None):
            record = reopened(earlier)
        else:
            record = StepRecord(
                number=self.next_number(),
                parent_number=parent.record.number if parent else None,
                path=path,
                kind=kind,
                name=name,
                input=self.for_staff(input, INPUT_LENGTH),
            )
        self.changed(record)
        if self.host.listeners:
            self.emit(record.started_event(self.run_id))
        return Node(self, record, parent)

    def next_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def for_staff(self, value: object, limit: int = PREVIEW_LENGTH) -> Any:
        """`value` as JSON, masked and shortened."""
        if value is None or not self.is_observed:
            return None
        if isinstance(value, Iterator):  # Reading it would leave nothing for the next step.
            return f"<{type(value).__name__}>"
        try:
            plain = to_json(value, lambda text: shorten(self.host.mask(clean_text(text)), limit))
        except Exception:
            # Telemetry must not fail a run: here, say, a lazy QuerySet on the event loop.
            return f"<{type(value).__name__}>"
        return mask_named_secrets(plain)

    def changed(self, record: StepRecord) -> None:
        if self.host.record_steps:
            with self._lock:
                self._changed[record.number] = record

    def take_changes(self) -> list[dict[str, Any]]:
        """The fields of each step that has changed, as they are now."""
        with self._lock:
            changed, self._changed = self._changed, {}
        return [vars(record).copy() for record in changed.values()]

    def emit(self, event: ExecutionEvent) -> None:
        tell_listeners(self.host, event)

    def as_json(self) -> int:
        return self._last_number


class Node:
    """An open step."""

    def __init__(self, trace: Trace, record: StepRecord, parent: "Node | None") -> None:
        self.trace = trace
        self.record = record
        self.parent = parent
        #: Set before the step ends.
        self.output: object = None
        self.error = ""
        #: The class of the exception behind `error`, if there was one.
        self.raised: type[BaseException] | None = None
        #: A stop came between the step's record and its work.
        self.was_skipped = False
        #: False where a hook might have redacted the result, as none sees a late one.
        self.may_show_late_result = True
        self._work: Work | None = None

    def meta(self, values: Mapping[str, object]) -> None:
        if self.trace.is_observed:
            shown = self.trace.for_staff(values)
            self.record.meta = self.record.meta | (shown if isinstance(shown, dict) else {})
            self.trace.changed(self.record)

    def count(self, **amounts: Any) -> None:
        """Add usage to this step and to those around it."""
        for name, amount in amounts.items():
            setattr(self.record, name, getattr(self.record, name) + amount)
        self.trace.changed(self.record)
        if self.parent:
            self.parent.count(**amounts)

    def watch(self, work: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap the step's tool or function, so that its result is kept if the step is cut."""
        if not self.trace.host.record_steps:
            return work
        self.record.outcome = ""  # Middleware may repeat a call that timed out.
        self._work = Work()
        return watched(work, self._work, self.trace.host.mask)

    def cut(self, outcome: StepOutcome) -> None:
        """Record that the step no longer waits for its work, which may yet end."""
        self.record.outcome = outcome
        if work := self._work:
            self._work, work.is_cut = None, True
            work.add_done_callback(self._store_late_result)

    def _store_late_result(self, work: Future[Return]) -> None:
        (value, is_error, at), trace = work.result(), self.trace
        shown = trace.for_staff(value) if self.may_show_late_result else None
        text = None if shown is None else shorten(to_text(shown), PREVIEW_LENGTH)
        result = {"text": text, "is_error": is_error, "ended_at": at.isoformat()}
        trace.host.store_late_result(trace.run_id, self.record.number, result)

    def suspend(self) -> None:
        self.record.status, self.record.halted_at = "waiting", now()
        self.trace.changed(self.record)

    def end(self, status: str) -> None:
        record, trace = self.record, self.trace
        record.status, record.error = status, self.error
        record.output = trace.for_staff(self.output)
        record.ended_at, record.end_number = now(), trace.next_number()
        trace.changed(record)
        if trace.host.listeners:
            trace.emit(record.finished_event(trace.run_id))
