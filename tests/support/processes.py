"""Real servers and workers, in child processes that share the test's database and channels."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from .waiting import eventually

ROOT = Path(__file__).parents[2]


class Child:
    """`settings` are laid over the tests' own; a THENA dict is merged key by key."""

    def __init__(self, *arguments, env=None, **settings):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-m", *arguments],
            cwd=ROOT,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env=os.environ
            | {
                "DJANGO_SETTINGS_MODULE": "tests.settings",
                "THENA_TEST_CHILD": "1",
                "THENA_TEST_SETTINGS": json.dumps(settings),
                "PYTHONUNBUFFERED": "1",
            }
            | (env or {}),
        )

    @property
    def output(self):
        return os.pread(self._log.fileno(), 10_000_000, 0).decode(errors="replace")

    def wait_until(self, is_ready):
        eventually(lambda: is_ready() or self.process.poll() is not None, patience=60)
        assert self.process.poll() is None, self.output

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        print(self.output)  # pytest shows it when the test fails.
        self._log.close()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def worker_process(**settings):
    with Child("django", "thena_worker", **settings) as child:
        child.wait_until(lambda: "serves:" in child.output)
        yield child


@contextmanager
def daphne(application="tests.asgi:application", port=None, **settings):
    """Yields the child, with its `url` and `port`."""
    port = port or free_port()
    with Child("daphne", "-b", "127.0.0.1", "-p", str(port), application, **settings) as child:
        child.port, child.url = port, f"http://127.0.0.1:{port}"
        child.wait_until(lambda: "Listening on" in child.output and is_listening(port))
        yield child
