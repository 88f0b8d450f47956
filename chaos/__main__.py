import argparse
import logging
import os
import re
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import django
from django.core.management import call_command

from tests.support.model_server import ModelServer

from .model import FlakyModel
from .servers import PostgreSQL, Redis, own_servers

#: Runs, conversations, kills, and the seconds allowed.
FULL, SHORT = (2000, 200, 30, 900), (320, 40, 3, 240)
_USUAL = re.compile("is now queued|serves:|was taken from")


def main() -> int:
    parser = argparse.ArgumentParser("make chaos", description=sys.modules["chaos"].__doc__)
    parser.add_argument("--short", action="store_true", help="the size that CI runs")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without-fencing", action="store_true", help="show that it can fail")
    arguments = parser.parse_args()
    flaky = FlakyModel(arguments.seed)
    os.environ["CHAOS_WITHOUT_FENCING"] = "1" if arguments.without_fencing else ""
    with (
        tempfile.TemporaryDirectory(prefix="thena-chaos-") as folder,
        own_servers(Path(folder)) as (postgresql, redis),
        ModelServer(respond=flaky) as model,
    ):
        os.environ["CHAOS_DATABASE_URL"] = postgresql.url
        os.environ["CHAOS_REDIS_URL"] = redis.url
        os.environ["CHAOS_MODEL_URL"] = model.base_url
        os.environ["DJANGO_SETTINGS_MODULE"] = "chaos.settings"
        django.setup()
        logging.disable(logging.ERROR)  # This process only sends, and expects the outages.
        call_command("migrate", run_syncdb=True, verbosity=0)
        log = Path(folder) / "workers.log"
        accepted, counts = _suffer(arguments, postgresql, redis, log)
        counts |= {"model calls": len(model.requests), "model calls that failed": flaky.failures}
        return _report(accepted, counts, model, log)


def _suffer(
    arguments: argparse.Namespace, postgresql: PostgreSQL, redis: Redis, log: Path
) -> tuple[dict[str, str], dict[str, int]]:
    from .faults import Faults, Stuck
    from .workload import Workload

    runs, conversations, kills, allowed = SHORT if arguments.short else FULL
    print(f"{runs} runs in {conversations} conversations, on 3 workers...", flush=True)
    workload, began = Workload(runs, conversations), time.monotonic()
    threading.Thread(target=workload.send_all, daemon=True).start()
    with closing(Faults(log, arguments.seed, began + allowed)) as faults, suppress(Stuck):
        faults.inflict(runs, kills, postgresql, redis)
        faults.wait_for_finished(runs)
    totals = {"seconds": round(time.monotonic() - began), "runs accepted": len(workload.accepted)}
    return dict(workload.accepted), totals | faults.done


def _report(accepted: dict[str, str], counts: dict[str, int], model: ModelServer, log: Path) -> int:
    from .verdict import describe_recovery, find_harm

    harm = find_harm(accepted, model)
    exits = counts.pop("workers that exited by themselves")
    harm["workers that exited by themselves"] = ["see the log"] * exits
    for name, count in (counts | describe_recovery()).items():
        print(f"{count:7,}  {name}")
    print()
    for name, cases in harm.items():
        print(f"{len(cases):7,}  {name}", *cases[:3], sep="\n           ")
    if is_harmed := any(harm.values()):
        unusual = [line for line in log.read_text().splitlines() if not _USUAL.search(line)]
        print("\nFrom the workers' log:", *unusual[-40:], sep="\n")
    print("\nFAILED" if is_harmed else "\nPASSED")
    return int(is_harmed)


if __name__ == "__main__":
    sys.exit(main())
