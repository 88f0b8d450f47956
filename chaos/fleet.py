"""Three workers, under a supervisor that starts another for each that ends."""

import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

from .agents import POISON_EXIT_CODE

Process = subprocess.Popen[bytes]
_CAUSES = {
    -signal.SIGKILL: "SIGKILLs",
    POISON_EXIT_CODE: "workers that a poison tool killed",
}
STUCK, UNEXPLAINED = "workers that left with stuck threads", "workers that exited for no reason"


class Fleet:
    def __init__(self, log: Path) -> None:
        self.exits: Counter[str] = Counter()
        self._log = log
        self._is_closing = threading.Event()
        self.workers = [self._start() for _ in range(3)]
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)
        self._supervisor.start()

    def close(self) -> None:
        self._is_closing.set()
        self._supervisor.join()
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def _supervise(self) -> None:
        while not self._is_closing.wait(0.05):
            for index, worker in enumerate(self.workers):
                if worker.poll() is not None:
                    self.exits[self._cause_of(worker)] += 1
                    self.workers[index] = self._start()

    def _cause_of(self, worker: Process) -> str:
        lines = self._log.read_text().splitlines() if worker.returncode == 1 else []
        is_stuck = any(f":{worker.pid}:" in line and "are stuck" in line for line in lines)
        return _CAUSES.get(worker.returncode, STUCK if is_stuck else UNEXPLAINED)

    def _start(self) -> Process:
        with self._log.open("ab") as log:
            command = [sys.executable, "-m", "django", "thena_worker", "--skip-checks"]
            return subprocess.Popen(command, stdout=log, stderr=log, env=os.environ)
