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

from .model import FlakyModel, LimitedModel, slow_model
from .servers import PostgreSQL, Redis, own_servers
from .sizes import FULL, SHORT, TENFOLD

Counts, Harm = dict[str, int], dict[str, list[str]]
_USUAL = re.compile("is now queued|serves:|was taken from")


def main() -> int:
    parser = argparse.ArgumentParser("make chaos", description=sys.modules["chaos"].__doc__)
    for flag, size, about in (("--short", SHORT, "as CI runs it"), ("--tenfold", TENFOLD, None)):
        parser.add_argument(flag, dest="size", action="store_const", const=size, help=about)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without-fencing", action="store_true", help="show that it can fail")
    parser.set_defaults(size=FULL)
    arguments = parser.parse_args()
    flaky, limited = FlakyModel(arguments.seed), LimitedModel()
    os.environ["CHAOS_WITHOUT_FENCING"] = "1" if arguments.without_fencing else ""
    with (
        tempfile.TemporaryDirectory(prefix="thena-chaos-") as folder,
        own_servers(Path(folder)) as (postgresql, redis),
        ModelServer(respond=flaky) as model,
        ModelServer(respond=slow_model) as slow_server,
        ModelServer(respond=limited) as limited_server,
    ):
        os.environ["CHAOS_DATABASE_URL"] = postgresql.url
        os.environ["CHAOS_REDIS_URL"] = redis.url
        os.environ["CHAOS_MODEL_URL"] = model.base_url
        os.environ["CHAOS_SLOW_MODEL_URL"] = slow_server.base_url
        os.environ["CHAOS_LIMITED_MODEL_URL"] = limited_server.base_url
        os.environ["DJANGO_SETTINGS_MODULE"] = "chaos.settings"
        django.setup()
        logging.disable(logging.ERROR)  # This process only sends, and expects the outages.
        call_command("migrate", run_syncdb=True, verbosity=0)
        log = Path(folder) / "workers.log"
        counts, harm = _suffer(arguments, postgresql, redis, model, flaky, log)
        counts |= {
            "model calls": len(model.requests),
            "model calls that failed": flaky.failures,
            "model calls during its outage": flaky.calls_while_down,
            "calls of the batch that got a 429": limited.refused,
        }
        return _report(counts, harm, log)


def _suffer(
    arguments: argparse.Namespace,
    postgresql: PostgreSQL,
    redis: Redis,
    model: ModelServer,
    flaky: FlakyModel,
    log: Path,
) -> tuple[Counts, Harm]:
    from .approvals import describe_approvals, find_wrong_refunds, start_manager
    from .faults import Faults, Stuck
    from .fleet import UNEXPLAINED, Fleet
    from .floods import Floods
    from .verdict import describe_recovery, find_harm
    from .waits import describe_waits, find_wrong_waits, start_payer
    from .workload import Workload

    size = arguments.size
    print(f"{size.runs} runs in {size.conversations} conversations, on 3 workers...", flush=True)
    workload, floods, began = Workload(size), Floods(), time.monotonic()
    threading.Thread(target=workload.send_all, daemon=True).start()
    start_manager()
    start_payer()
    with closing(Fleet(log)) as fleet, suppress(Stuck):
        faults = Faults(fleet, workload, flaky, arguments.seed)
        faults.inflict(size, postgresql, redis)
        faults.wait_for_the_end()
        floods.flood(size.flood, faults)
        floods.overload(size.batch, faults)
    harm = find_harm(workload, model, log.read_text()) | floods.find_harm()
    harm |= find_wrong_refunds()
    harm |= find_wrong_waits(workload)
    harm[UNEXPLAINED] = ["see the log"] * fleet.exits.pop(UNEXPLAINED, 0)
    totals = {"seconds": round(time.monotonic() - began), "runs accepted": len(workload.accepted)}
    totals |= describe_approvals()
    totals |= describe_waits(workload)
    return totals | fleet.exits | faults.done | describe_recovery() | floods.describe(), harm


def _report(counts: Counts, harm: Harm, log: Path) -> int:
    for name, count in counts.items():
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
