"""A scenario's figures, with where and when they were taken, as a JSON file."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

from .figures import Figure
from .lab import Servers
from .peers import REQUIREMENTS

_PEERS = ("langgraph", "dbos", "openai-agents", "pydantic-ai-slim", "openai")


@dataclass(frozen=True)
class Result:
    scenario: str
    title: str
    figures: list[Figure]
    machine: str
    date: str
    rounds: int
    seconds: float
    #: The load average when the scenario began.
    load: float

    def save(self, path: Path) -> None:
        content = asdict(self)
        for saved, figure in zip(content["figures"], self.figures, strict=True):
            saved["verdict"] = figure.verdict
        path.write_text(json.dumps(content, indent=2) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        content = json.loads(path.read_text())
        for saved in content["figures"]:
            del saved["verdict"]
        return cls(**content | {"figures": [Figure(**each) for each in content["figures"]]})


def describe_machine(servers: Servers) -> str:
    processor = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    postgresql = servers.postgresql.query("SHOW server_version")[0][0].split()[0]
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", REQUIREMENTS.read_text(), re.MULTILINE))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else 'a CPU'} "
        f"({platform.machine()}), {memory:.0f} GB of memory, databases on "
        f"{_file_system(servers.folder)}. Python {platform.python_version()}, "
        f"PostgreSQL {postgresql}, Django {version('django')}, aiohttp {version('aiohttp')}. "
        f"Peers: {', '.join(f'{name} {pins[name]}' for name in _PEERS)}."
    )


def _file_system(folder: Path) -> str:
    mounts = [line.split()[1:3] for line in Path("/proc/mounts").read_text().splitlines()]
    kinds = {point: kind for point, kind in mounts if folder.resolve().is_relative_to(point)}
    return kinds[max(kinds, key=len)]
