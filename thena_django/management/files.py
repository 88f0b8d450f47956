"""Files that a command's options name."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.utils import translation

from ..evals.cases.files import MAX_FILE_BYTES, BadCaseFile, read_cases
from ..models import EvalCase
from .terminal import printable

#: The exit status of a command that could not do its job, as argparse has it.
CANNOT_RUN = 2


def refusal(cause: object) -> CommandError:
    return CommandError(printable(str(cause)), returncode=CANNOT_RUN)


@contextmanager
def refusing_file_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise refusal(f"{path}: {error.strerror}.") from None


def reconfigure_stdout(**options: Any) -> None:
    """A pipe may have an encoding that lacks a contact's characters, as on Windows."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(**options)


def read_bytes(path: str, limit: int) -> bytes:
    """Read a file, or the standard input for "-", up to one byte past the limit."""
    if path == "-":
        return sys.stdin.buffer.read(limit + 1)
    with refusing_file_errors(path), Path(path).open("rb") as file:
        return file.read(limit + 1)


def read_case_file(path: str, workflow: str, tenant: str) -> list[EvalCase]:
    try:
        with translation.override(None):  # The commands speak English.
            return read_cases(read_bytes(path, MAX_FILE_BYTES), workflow, tenant, with_users=True)
    except BadCaseFile as error:
        raise refusal(f"{path}: {error}") from None
