"""The load and the clock, which are the same code in every contender's process."""

import asyncio
import gc
import math
import re
import sys
import threading
import time
import uuid
from pathlib import Path
from statistics import median
from typing import Any

from ..harness.workload import ANSWER, expect


class Driver:
    def __init__(self, contender: Any) -> None:
        self._contender = contender

    async def drive(
        self,
        concurrency: int,
        runs: float = math.inf,
        seconds: float = math.inf,
        conversation: str = "",
    ) -> dict[str, float]:
        """Keep `concurrency` runs going until `runs` have begun or `seconds` have passed.

        The clock stops when the last has ended. Each is in a new conversation unless one is named.
        """
        durations: list[float] = []
        begun = 0

        async def keep_one_going() -> None:
            nonlocal begun
            while begun < runs and (began := time.perf_counter()) < start + seconds:
                begun += 1
                answer = await self._contender.run(conversation or uuid.uuid4().hex)
                durations.append(time.perf_counter() - began)
                expect("The answer", answer, ANSWER)

        start, cpu = time.perf_counter(), time.process_time()
        await asyncio.gather(*(keep_one_going() for _ in range(concurrency)))
        return {
            "runs": len(durations),
            "seconds": time.perf_counter() - start,
            "cpu_seconds": time.process_time() - cpu,
            "median_seconds": median(durations),
        }

    async def abort_evenly(self, run_ids: list[str], seconds: float) -> list[float]:
        """Return when each abort was called, by a clock that all processes share."""

        async def abort(run_id: str, after: float) -> float:
            await asyncio.sleep(after)
            called_at = time.monotonic()
            await self._contender.abort(run_id)
            return called_at

        gap = seconds / len(run_ids)
        return await asyncio.gather(*(abort(pk, gap * n) for n, pk in enumerate(run_ids)))

    async def collect_garbage(self) -> None:
        gc.collect()

    async def gauges(self) -> dict[str, float]:
        status = Path("/proc/self/status").read_text()
        kibibytes = {name: int(size) for name, size in re.findall(r"(Vm\w+):\s*(\d+)", status)}
        return {
            "megabytes": kibibytes["VmRSS"] * 1024 / 1e6,
            "peak_megabytes": kibibytes["VmHWM"] * 1024 / 1e6,
            "blocks": sys.getallocatedblocks(),
            "tasks": len(asyncio.all_tasks()),
            "threads": threading.active_count(),
            "cpu_seconds": time.process_time(),
            "clock": time.monotonic(),
        }
