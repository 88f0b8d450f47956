"""One contender as the harness sees it: its processes, its database, and the checks on a round."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..contenders import CONTENDERS
from .child import Child
from .databases import Database
from .workload import MODEL_CALLS, expect


@dataclass
class Side:
    contender: str
    label: str
    model: Child
    database: Database
    #: Starts the runs and waits for them. With no `workers`, it executes them too.
    caller: Child
    workers: list[Child] = field(default_factory=list)
    stream: bool = False
    is_profiled: bool = False
    #: The host and port of its web server, if it has one.
    web_address: str = ""

    def warm_up(self, runs: int) -> None:
        """Pay for imports and connections before the clock starts."""
        with self.checked() as done:
            done |= self.caller.call("drive", concurrency=runs, runs=runs)

    def drive(self, *, delay: float = 0, **load: Any) -> dict[str, Any]:
        """One measured round. `load` is as `Driver.drive` takes it."""
        with self.checked(delay) as done, self.profiling():
            done |= self.caller.call("drive", **load)
        return done

    @contextmanager
    def checked(self, delay: float = 0) -> Iterator[dict[str, Any]]:
        """Make sure that the model and the database saw all of the `runs` that are reported."""
        before, done = self._stored(), dict[str, Any]()
        self.model.call("reset", delay=delay)
        yield done
        runs, seen = done["runs"], Counter(self.model.call("counts"))
        calls = runs * MODEL_CALLS
        wanted = {"calls": calls, "streamed": calls * self.stream, "with every tool result": runs}
        expect(f"{self.label}, at the model", {name: seen[name] for name in wanted}, wanted)
        for rows, count in self._stored().items():
            each = CONTENDERS[self.contender].rows_of_a_run[rows]
            expect(f"{self.label}, new rows in {rows}", count - before[rows], runs * each)
        done["longest_history"] = seen["longest history"]

    @contextmanager
    def profiling(self) -> Iterator[None]:
        children = [self.caller, *self.workers] if self.is_profiled else []
        for child in children:
            child.call("start_profile")
        yield
        for child in children:
            child.call("stop_profile")

    def _stored(self) -> dict[str, int]:
        return {
            rows: self.database.number(f"SELECT count(*) FROM {rows}")
            for rows in CONTENDERS[self.contender].rows_of_a_run
        }
