"""What the harness tells a contender's process."""

import json
import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Setup:
    contender: str
    model_url: str
    database_url: str
    redis_url: str = ""
    #: Keeps apart the sides that share Redis.
    prefix: str = ""
    stream: bool = False
    #: False in a process that only starts, awaits or aborts runs.
    executes: bool = True
    #: In place of the default `MAX_CONCURRENT_RUNS`.
    capacity: int | None = None
    #: DBOS polls for a cancellation during a step only when asked to.
    preemptible: bool = False
    #: The path of the profile, without a suffix.
    profile: str = ""


SETUP = Setup(**json.loads(os.environ["BENCHMARK_SETUP"]))
