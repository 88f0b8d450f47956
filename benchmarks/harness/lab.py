"""Sets up one scenario's contenders, gives them their turns, and clears them away."""

import itertools
import json
import re
import socket
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..contenders import CONTENDERS, OURS
from .child import ROOT, Child, environment
from .databases import Database
from .peers import peers_python
from .side import Side
from .workload import Incomplete

T = TypeVar("T")

_TEMPLATE = "migrated"
_numbers = itertools.count(1)


@dataclass(frozen=True)
class Servers:
    folder: Path
    postgresql: Database
    redis_url: str


@dataclass(frozen=True)
class Plan:
    rounds: int
    contenders: Collection[str]
    #: Multiplies every size and duration.
    scale: float
    profiles: Path | None


class Lab(ExitStack):
    def __init__(self, scenario: str, servers: Servers, plan: Plan) -> None:
        super().__init__()
        self.plan = plan
        self._scenario = scenario
        self._servers = servers
        self._children: list[Child] = []
        self.model = Child("The model server", sys.executable, "benchmarks.harness.model_server")
        self.callback(self.model.close)
        self._model_url = self.model.call("listen")

    def scaled(self, size: int) -> int:
        return max(2, round(size * self.plan.scale))

    def sides(self, *contenders: str, **options: Any) -> list[Side]:
        """Those of `contenders` that were asked for."""
        return [self.side(each, **options) for each in contenders if each in self.plan.contenders]

    def side(
        self,
        contender: str,
        label: str = "",
        *,
        workers: int = 0,
        redis: bool = False,
        sqlite: bool = False,
        stream: bool = False,
        web: bool = False,
        **options: Any,
    ) -> Side:
        """Start a contender on a new database. `options` are more fields of its `Setup`."""
        label = label or CONTENDERS[contender].label
        database = self._new_sqlite() if sqlite else self._new_database(contender)
        options |= {"database_url": database.url, "stream": stream, "prefix": str(next(_numbers))}
        options["redis_url"] = self._servers.redis_url if redis else ""
        caller = self.process(contender, label, **{"executes": not workers} | options)
        others = [
            self.process(contender, f"{label}, worker {number + 1}", **options)
            for number in range(workers)
        ]
        is_profiled = contender == OURS and self.plan.profiles is not None
        side = Side(contender, label, self.model, database, caller, others, stream, is_profiled)
        side.web_address = self._start_daphne(executes=False, **options) if web else ""
        return side

    def process(self, contender: str, name: str, **options: Any) -> Child:
        python = sys.executable if contender == OURS else peers_python()
        if self.plan.profiles:
            stem = re.sub(r"\W+", "-", f"{self._scenario} {name}".lower()).strip("-")
            options["profile"] = str(self.plan.profiles / stem)
        variables = self._variables(contender=contender, **options)
        child = Child(name, python, "benchmarks.contenders", **variables)
        self.callback(child.close)
        self._children.append(child)
        return child

    def wait_until_ready(self) -> None:
        """They start side by side, and none may still be importing while another is timed."""
        for child in self._children:
            child.call("gauges")

    def warm_up(self, sides: Sequence[Side]) -> None:
        self.wait_until_ready()
        for side in sides:
            side.warm_up(20)

    def interleave(self, sides: Sequence[Side], measure: Callable[[Side], T]) -> dict[str, list[T]]:
        """Each side's rounds, by its label. Every round begins with a different side."""
        results: dict[str, list[T]] = {side.label: [] for side in sides}
        self.wait_until_ready()
        for number, place in itertools.product(range(self.plan.rounds), range(len(sides))):
            side = sides[(number + place) % len(sides)]
            results[side.label].append(measure(side))
        return results

    def _start_daphne(self, **setup: Any) -> str:
        """Serve our site, and return its host and port. Early clients wait in the backlog."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setblocking(False)
            application = "benchmarks.contenders.thena.asgi:application"
            daphne = subprocess.Popen(
                [sys.executable, "-m", "daphne", "-v0", f"--fd={listener.fileno()}", application],
                cwd=ROOT,
                env=environment(**self._variables(contender=OURS, **setup)),
                pass_fds=[listener.fileno()],
            )
            self.callback(daphne.wait)
            self.callback(daphne.kill)
            return f"127.0.0.1:{listener.getsockname()[1]}"

    def _new_database(self, contender: str) -> Database:
        server, name = self._servers.postgresql, f"side_{next(_numbers)}"
        base = server.url.rpartition("/")[0]
        if not server.query(f"SELECT 1 FROM pg_database WHERE datname = '{_TEMPLATE}'"):
            server.query(f"CREATE DATABASE {_TEMPLATE}")
            self._migrate(f"{base}/{_TEMPLATE}")
        template = _TEMPLATE if contender == OURS else "template1"
        server.query(f"CREATE DATABASE {name} TEMPLATE {template}")
        self.callback(server.query, f"DROP DATABASE {name} WITH (FORCE)")
        return Database(f"{base}/{name}")

    def _new_sqlite(self) -> Database:
        url = f"sqlite:///{self._servers.folder}/side_{next(_numbers)}.sqlite3"
        self._migrate(url)
        return Database(url)

    def _migrate(self, url: str) -> None:
        variables = environment(**self._variables(contender=OURS, database_url=url))
        command = [sys.executable, "-m", "django", "migrate", "--verbosity=0", "--skip-checks"]
        if subprocess.run(command, cwd=ROOT, env=variables).returncode:
            raise Incomplete("The migrations failed. Their error is above.")

    def _variables(self, **setup: Any) -> dict[str, str]:
        return {
            "BENCHMARK_SETUP": json.dumps(setup | {"model_url": self._model_url}),
            "DJANGO_SETTINGS_MODULE": "benchmarks.contenders.thena.settings",
            "OPENAI_BASE_URL": self._model_url,
        }
