"""A PostgreSQL and a Redis of our own, on loopback, that may be killed."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import free_port, is_listening
from tests.support.waiting import eventually


def find_program(name: str) -> str:
    # Debian keeps PostgreSQL's server programs off the PATH.
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if not (found := shutil.which(name) or (debian and str(debian[-1]))):
        raise SystemExit(f"{name} was not found. Install PostgreSQL's and Redis's servers.")
    return found


class PostgreSQL:
    def __init__(self, folder: Path) -> None:
        self._folder, self._port = folder / "postgresql", free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        self.url = f"postgres://thena@127.0.0.1:{self._port}/postgres"
        self._folder.mkdir()
        if self._user:
            folder.chmod(0o755)
            shutil.chown(self._folder, self._user)
        self._call("initdb", "--username=thena", "--auth=trust", "--encoding=UTF8", "--no-sync")

    def start(self) -> None:
        options = f"-p {self._port} -h 127.0.0.1 -k '' -N 200"
        self._call("pg_ctl", "start", "--wait", "-o", options, "-l", str(self._folder / "log"))

    def kill(self) -> None:
        """With no checkpoint, as in a crash."""
        self._call("pg_ctl", "stop", "--mode=immediate")

    def _call(self, program: str, *arguments: str) -> None:
        subprocess.run(
            [find_program(program), "-D", str(self._folder), *arguments],
            user=self._user,
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
            check=True,
        )


class Redis:
    def __init__(self, folder: Path) -> None:
        self._folder, self._port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"

    def start(self) -> None:
        options = ["--bind", "127.0.0.1", "--port", str(self._port), "--save", ""]
        self._process = subprocess.Popen(
            [find_program("redis-server"), *options], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        eventually(lambda: is_listening(self._port))

    def kill(self) -> None:
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()


@contextmanager
def own_servers(folder: Path) -> Iterator[tuple[PostgreSQL, Redis]]:
    postgresql, redis = PostgreSQL(folder), Redis(folder)
    postgresql.start()
    try:
        redis.start()
        try:
            yield postgresql, redis
        finally:
            redis.kill()
    finally:
        postgresql.kill()
