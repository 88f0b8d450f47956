import argparse
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import date
from importlib.util import find_spec
from pathlib import Path

from chaos.servers import own_servers

from .contenders import CONTENDERS, OURS
from .harness import report
from .harness.child import ROOT
from .harness.databases import Database
from .harness.lab import Lab, Plan, Servers
from .harness.results import Result, describe_machine
from .harness.workload import Incomplete
from .scenarios import SCENARIOS

ROUNDS = 3
PAGE = ROOT / "docs/reference/performance.md"


def main() -> int:
    arguments = _read_arguments()
    names, folder = arguments.scenarios or list(SCENARIOS), arguments.output
    if arguments.saved:
        results = _saved(folder, names)
        for result in results:
            print(f"{result.scenario}\n{report.as_text(result)}\n")
    else:
        results = list(_measure(names, arguments))
    print(report.summary(results))
    if not arguments.saved and len(results) < len(names):
        print(f"Failed: {', '.join(sorted(set(names) - {each.scenario for each in results}))}.")
        return 1
    if arguments.write_docs:
        _write_docs(folder)
    return 0


def _read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=sys.modules["benchmarks"].__doc__
    )
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"{', '.join(SCENARIOS)} (default: all)")
    add("--rounds", type=int, default=ROUNDS, metavar="N", help=f"default: {ROUNDS}")
    add("--only", metavar="A,B", help=f"of {', '.join(CONTENDERS)}; {OURS} always takes part")
    add("--quick", action="store_true", help="a tenth of every size, to try the harness")
    add("--profile", action="store_true", help=f"profile {OURS}'s processes, and run no peers")
    add("--output", type=Path, default=ROOT / "build" / "benchmarks", metavar="FOLDER")
    add("--saved", action="store_true", help="measure nothing, and show the saved results")
    add(
        "--write-docs",
        action="store_true",
        help="put all saved results in docs/reference/performance.md",
    )
    arguments = parser.parse_args()
    chosen = arguments.only or (OURS if arguments.profile else ",".join(CONTENDERS))
    arguments.contenders = {OURS, *chosen.split(",")}
    for given, known in ((arguments.scenarios, SCENARIOS), (arguments.contenders, CONTENDERS)):
        if unknown := sorted(set(given) - set(known)):
            parser.error(f"{unknown[0]!r} is not one of: {', '.join(known)}.")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1.")
    if arguments.profile and not find_spec("yappi"):
        parser.error("--profile needs yappi: pip install yappi")
    arguments.is_trial = bool(
        arguments.only or arguments.quick or arguments.profile or arguments.rounds < ROUNDS
    )
    if arguments.write_docs and arguments.is_trial:
        parser.error(f"--write-docs needs every contender, full sizes and {ROUNDS} rounds or more.")
    return arguments


def _measure(names: list[str], arguments: argparse.Namespace) -> Iterator[Result]:
    if sys.platform != "linux":
        raise SystemExit("The benchmarks read /proc, so they need Linux.")
    # A trial must not replace a result that is fit for the manual.
    output = (arguments.output / "trials" if arguments.is_trial else arguments.output).resolve()
    output.mkdir(parents=True, exist_ok=True)
    scale = 0.1 if arguments.quick else 1
    plan = Plan(
        arguments.rounds, arguments.contenders, scale, output if arguments.profile else None
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    with (
        tempfile.TemporaryDirectory(prefix="thena-bench-") as folder,
        own_servers(Path(folder)) as (postgresql, redis),
    ):
        servers = Servers(Path(folder), Database(postgresql.url), redis.url)
        print(f"{describe_machine(servers)}\nSaving to {output}\n", flush=True)
        for name in names:
            print(name, flush=True)
            try:
                result = _run(name, servers, plan)
            except Incomplete as error:
                print(f"  Failed: {error}\n", flush=True)
                continue
            result.save(output / f"{name}.json")
            print(f"{report.as_text(result)}\n", flush=True)
            yield result


def _run(name: str, servers: Servers, plan: Plan) -> Result:
    began, load = time.monotonic(), os.getloadavg()[0]
    with Lab(name, servers, plan) as lab:
        title, figures = SCENARIOS[name](lab)
    machine, seconds = describe_machine(servers), time.monotonic() - began
    return Result(name, title, figures, machine, str(date.today()), plan.rounds, seconds, load)


def _saved(folder: Path, names: list[str]) -> list[Result]:
    paths = [folder / f"{name}.json" for name in names]
    if not (results := [Result.read(path) for path in paths if path.exists()]):
        raise SystemExit(f"{folder} holds no results of {', '.join(names)}.")
    return results


def _write_docs(folder: Path) -> None:
    results = _saved(folder, list(SCENARIOS))
    report.write_docs(PAGE, results)
    print(f"Wrote {PAGE.relative_to(ROOT)}.")
    if missing := [name for name in SCENARIOS if name not in {each.scenario for each in results}]:
        print(f"It lacks these scenarios, which have no saved result: {', '.join(missing)}.")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
