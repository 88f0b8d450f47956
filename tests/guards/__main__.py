"""Takes out each guard in turn, in a copy of the tree, and expects its test to fail."""

import argparse
import compileall
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from py_compile import PycInvalidationMode
from queue import SimpleQueue
from tempfile import TemporaryDirectory

from .table import DATABASES, ROOT, Guard, read_guards

COPIED = ("thena_django", "tests", "project", "templates")
#: Without some guards a run never ends, and its test can fail only by running out of time.
SECONDS_PER_TEST = 15


def copy_tree(tree: Path) -> Path:
    for name in COPIED:
        shutil.copytree(
            ROOT / name,
            tree / name,
            ignore=shutil.ignore_patterns("__pycache__", ".node", "node_modules"),
        )
    shutil.copy(ROOT / "pyproject.toml", tree)
    # By hash: a mutant of the same size, written in the same second, would pass for the original.
    compileall.compile_dir(tree, quiet=1, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    return tree


def run_tests(tree: Path, guards: list[Guard]) -> subprocess.CompletedProcess[str]:
    """Run the tests of guards that need the same database."""
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": str(tree), "COLUMNS": "400"}
    env.pop("THENA_TEST_NAMESPACE", None)
    if guards[0].database == "sqlite":
        env.pop("DATABASE_URL", None)
    command = [sys.executable, "-m", "pytest", "--ds=tests.settings", "-q", "--tb=short"]
    command += ["-p", "no:cacheprovider", f"--timeout={SECONDS_PER_TEST}"]
    if not any("/migrations/" in guard.file for guard in guards):
        command.append("--no-migrations")  # They take longer than most of these tests.
    command += dict.fromkeys(guard.test for guard in guards)
    return subprocess.run(command, cwd=tree, env=env, capture_output=True, text=True, check=False)


def try_without(guard: Guard, tree: Path) -> tuple[bool, str]:
    """Whether the guard's test fails without it, and what was seen."""
    path = tree / guard.file
    try:
        original = path.read_text("utf-8")
        path.write_text(guard.taken_out_of(original), "utf-8")
    except (FileNotFoundError, LookupError, SyntaxError) as error:
        return False, str(error)
    try:
        output = run_tests(tree, [guard]).stdout
    finally:
        path.write_text(original, "utf-8")
    # Not the exit status, which an error in collecting or setting up would raise too.
    if failure := re.search(r"^FAILED \S+(?: - )?(.*)", output, re.MULTILINE):
        return True, failure[1]
    return False, output.strip().rpartition("\n")[2]


def pass_unchanged(guards: list[Guard], tree: Path) -> bool:
    """A test that fails anyway would seem to catch every mutant."""
    for database in DATABASES:
        own = [guard for guard in guards if guard.database == database]
        if own and (result := run_tests(tree, own)).returncode:
            print(f"{result.stdout}{result.stderr}\nThese fail on {database} with no guard out.")
            return False
    return True


def count_caught(guards: list[Guard], trees: list[Path]) -> int:
    free: SimpleQueue[Path] = SimpleQueue()
    for tree in trees:
        free.put(tree)

    def is_caught(guard: Guard) -> bool:
        tree = free.get()
        try:
            has_failed, seen = try_without(guard, tree)
        finally:
            free.put(tree)
        print(f"{'caught' if has_failed else 'MISSED'}  {guard.name:<48} {seen:.80}", flush=True)
        return has_failed

    with ThreadPoolExecutor(len(trees)) as pool:
        return sum(pool.map(is_caught, guards))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.guards", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the guards whose name holds one of these")
    parser.add_argument("--database", choices=DATABASES, help="only the guards that need this one")
    parser.add_argument("--jobs", type=int, default=1, help="how many to try at once")
    options = parser.parse_args()
    guards = [
        guard
        for guard in read_guards()
        if any(name in guard.name for name in options.names or [""])
        and options.database in (None, guard.database)
    ]
    if not guards:
        parser.error("No guard matches.")
    has_postgresql = os.environ.get("DATABASE_URL", "").startswith("postgres")
    if not has_postgresql and any(guard.database == "postgresql" for guard in guards):
        parser.error("Some guards need PostgreSQL: set DATABASE_URL, or pass --database sqlite.")
    began = time.monotonic()
    with TemporaryDirectory(prefix="thena-guards-") as scratch:
        trees = [copy_tree(Path(scratch, str(job))) for job in range(max(1, options.jobs))]
        if not pass_unchanged(guards, trees[0]):
            return 1
        caught = count_caught(guards, trees)
    print(f"{caught} of {len(guards)} mutants caught, in {time.monotonic() - began:.0f} s.")
    return 0 if caught == len(guards) else 1


if __name__ == "__main__":
    sys.exit(main())
