"""One tenant's flood beside another's chats, and a batch for a server that takes little."""

import time
from dataclasses import dataclass, field

from thena_django import start, start_many
from thena_django.models import Run

from .faults import Faults

CHAT_EVERY_SECONDS = 0.25
MAX_WAIT_SECONDS = 2.0


@dataclass
class Floods:
    #: From `start()` to the claim, for each chat that began while the flood still queued.
    waits: list[float] = field(default_factory=list)

    def flood(self, runs: int, faults: Faults) -> None:
        # Half have conversations of their own, and so may take the slots that are kept for chats.
        for number in range(runs // 2):
            start("slow", "Flood", tenant="flood", session_id=f"f{number}")
        start_many("slow", ["Flood"] * (runs - runs // 2), tenant="flood")
        queued = Run.objects.filter(tenant="flood", status="queued", finished_at=None)
        chats: list[str] = []

        def chat_until_it_drains() -> bool:
            chats.append(start("slow", "Oi", tenant="other", session_id=f"o{len(chats)}").run_id)
            time.sleep(CHAT_EVERY_SECONDS)
            return not queued.exists()

        faults.wait_until(chat_until_it_drains)
        faults.wait_for_the_end()
        times = Run.objects.filter(pk__in=chats).values_list("created_at", "started_at")
        self.waits = sorted((began - made).total_seconds() for made, began in times if began)

    def overload(self, runs: int, faults: Faults) -> None:
        start_many("limited", ["Batch"] * runs)
        faults.wait_for_the_end()

    @property
    def slow_wait(self) -> float:
        """The 95th percentile."""
        return self.waits[int(0.95 * len(self.waits))] if self.waits else float("inf")

    def describe(self) -> dict[str, int]:
        return {
            "chats during the flood": len(self.waits),
            "ms until one started, 95th percentile": round(1000 * min(self.slow_wait, 9_999)),
        }

    def find_harm(self) -> dict[str, list[str]]:
        runs = Run.objects.filter(workflow__in=["slow", "limited"]).exclude(status="completed")
        is_slow = self.slow_wait > MAX_WAIT_SECONDS
        return {
            "runs of the flood or the batch not answered": [f"{r.status} {r.error}" for r in runs],
            "floods that kept chats waiting over 2 s": [f"{self.slow_wait:.1f} s"] * is_slow,
        }
