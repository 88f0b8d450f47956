"""The parent's end of the pipe to a contender or to the model server."""

import json
import os
import select
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from .workload import Incomplete

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 900

_NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}
# No key, proxy or tracing address of the user's may reach a contender.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "LD_LIBRARY_PATH")


def environment(**more: str) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | _NO_TELEMETRY | more


class Child:
    def __init__(self, name: str, python: str, module: str, **variables: str) -> None:
        self.name = name
        self._process: Any = subprocess.Popen(
            [python, "-m", module],
            cwd=ROOT,
            env=environment(**variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def call(self, method: str, **arguments: object) -> Any:
        self.send(method, **arguments)
        return self.receive()

    def send(self, method: str, **arguments: object) -> None:
        with suppress(BrokenPipeError):  # `receive` reports it.
            self._process.stdin.write(json.dumps([method, arguments]).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self) -> Any:
        if not select.select([self._process.stdout], [], [], PATIENCE_SECONDS)[0]:
            raise Incomplete(f"{self.name} gave no answer in {PATIENCE_SECONDS} seconds.")
        if not (line := self._process.stdout.readline()):
            raise Incomplete(f"{self.name} failed. Its error is above.")
        return json.loads(line)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
