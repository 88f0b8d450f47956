"""What one worker has seen of its providers: a circuit breaker for each that fails."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from django.utils import timezone

from ...conf import get_settings
from ...conf.chats import SESSION_PREFIX
from ...db.clock import as_aware
from ...engine.definition.registry import registry
from ...models import Run

#: Calls in a row. Fewer may be requests that only draw an error themselves.
FAILURES_TO_OPEN = 3
#: An open circuit still lets a call through this often, so a quiet site's runs all try.
TRY_SECONDS = 2.0


@dataclass
class Report:
    """The calls to a provider since the last report."""

    model: str = ""
    has_failed: bool = False
    has_succeeded: bool = False


@dataclass
class _Circuit:
    failures: int = 0
    tried_at: float = 0.0
    #: The end of the last failure's Retry-After.
    retry_at: float = 0.0


class Circuits:
    """Counts failures by provider, and keeps the news for the outage poller."""

    def __init__(self) -> None:
        #: The providers that have a row in the database, and whose successes are therefore news.
        self.watched: set[str] = set()
        self.on_news: Callable[[], object] = lambda: None
        self._failing: dict[str, _Circuit] = {}
        self._reports: dict[str, Report] = {}

    def admits(self, key: str) -> bool:
        if (circuit := self._failing.get(key)) is None or circuit.failures < FAILURES_TO_OPEN:
            return True
        if is_due := time.monotonic() - circuit.tried_at >= TRY_SECONDS:
            circuit.tried_at = time.monotonic()
        return is_due

    def retry_after(self, key: str) -> float | None:
        left = self._failing.get(key, _Circuit()).retry_at - time.monotonic()
        return left if left > 0 else None

    def failed(self, key: str, model: str, retry_after: float | None, *, parks: bool) -> None:
        circuit = self._failing.setdefault(key, _Circuit())
        circuit.failures, circuit.tried_at = circuit.failures + 1, time.monotonic()
        circuit.retry_at = circuit.tried_at + (retry_after or 0)
        if parks or circuit.failures >= FAILURES_TO_OPEN:
            report = self._report_on(key)
            report.model, report.has_failed = model, True

    def succeeded(self, key: str, *, was_parked: bool) -> None:
        if self._failing.pop(key, None) or was_parked or key in self.watched:
            self._report_on(key).has_succeeded = True

    def take_reports(self) -> dict[str, Report]:
        reports, self._reports = self._reports, {}
        return reports

    def _report_on(self, key: str) -> Report:
        self.on_news()
        return self._reports.setdefault(key, Report())


def outage_wait(workflow: str, inbox: str) -> float:
    """The OUTAGE_WAIT_SECONDS that applies: the workflow's, else the inbox's, else the site's.

    `inbox` is what a session id has before its colon, and so may also name a web chat.
    """
    settings = get_settings()
    chat = inbox.startswith(SESSION_PREFIX) and settings.CHATS.get(inbox[len(SESSION_PREFIX) :])
    given = (
        registry[workflow].workflow.outage_wait_seconds if workflow in registry else None,
        settings.INBOXES[inbox].OUTAGE_WAIT_SECONDS if inbox in settings.INBOXES else None,
        chat.OUTAGE_WAIT_SECONDS if chat else None,
    )
    return next((each for each in given if each is not None), settings.OUTAGE_WAIT_SECONDS)


class RunOutages:
    """The `OutageWatch` of one attempt."""

    def __init__(self, circuits: Circuits, run: Run, *, may_park: bool) -> None:
        self._circuits = circuits
        self._run = run
        self._may_park = may_park
        #: The provider that it was parked on, until that has answered it.
        self.parked_on = run.parked_on
        self._has_failed = self._was_answered = False

    @property
    def patience(self) -> float:
        return outage_wait(self._run.workflow, self._run.session_id.partition(":")[0])

    def may_wait(self) -> bool:
        waited = 0.0
        if self.parked_on and self._run.parked_at:
            waited = (as_aware(timezone.now()) - as_aware(self._run.parked_at)).total_seconds()
        return self._may_park and max(waited, 0) < self.patience

    def should_skip(self, key: str) -> bool:
        # A parked run was let go in order to try.
        return key != self.parked_on and self.may_wait() and not self._circuits.admits(key)

    def retry_after(self, key: str) -> float | None:
        return self._circuits.retry_after(key)

    def failed(self, key: str, model: str, retry_after: float | None) -> None:
        self._has_failed = True
        self._circuits.failed(key, model, retry_after, parks=self.may_wait())

    def succeeded(self, key: str) -> None:
        self._was_answered = True
        self._circuits.succeeded(key, was_parked=key == self.parked_on)
        if key == self.parked_on:
            self.parked_on = ""

    def conclude(self) -> None:
        """End the outage if the run got past it by another provider, as after a change of settings.

        No call will succeed under the old key, so its runs would go only one probe at a time.
        """
        if self.parked_on and self._was_answered and not self._has_failed:
            self.succeeded(self.parked_on)
