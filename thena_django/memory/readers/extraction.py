"""Runs `thena_django.extract` in a process of its own, so that no file can exhaust this one."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from ...engine.wording import Code
from ...extract.content import Block, Content, Row
from .passages import Unreadable

MAX_MEMORY_BYTES = 1024 * 1024 * 1024
MAX_SECONDS = 300
MAX_ANSWER_BYTES = 100 * 1024 * 1024
#: `python -m thena_django.extract`, without the half second that importing `thena_django` takes.
_START = """
import runpy, sys, types
package = sys.modules["thena_django"] = types.ModuleType("thena_django")
package.__path__ = [sys.argv.pop(1)]
runpy.run_module("thena_django.extract", run_name="__main__")
"""


def extract(kind: str, data: bytes) -> Content:
    answer = _run(kind, data)
    if refusal := answer.get("refusal"):
        code, params = refusal
        if code == Code.FILE_NEEDS_MEMORY.name:
            params = {"limit": MAX_MEMORY_BYTES >> 20}
        raise Unreadable(Code[code](**params))
    blocks = [
        Block(text, level, rows and [Row(*row) for row in rows], page)
        for text, level, rows, page in answer.pop("blocks")
    ]
    return Content(blocks, **answer)


def _run(kind: str, data: bytes) -> dict[str, Any]:
    limits = [str(MAX_MEMORY_BYTES), str(MAX_SECONDS)]
    try:
        done = subprocess.run(
            [_python(), "-P", "-c", _START, str(Path(__file__).parents[2]), kind, *limits],
            input=data,
            capture_output=True,
            timeout=MAX_SECONDS,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
    except subprocess.TimeoutExpired:
        raise Unreadable(Code.FILE_NEEDS_TIME(limit=MAX_SECONDS)) from None
    if b"MemoryError" in done.stderr or len(done.stdout) > MAX_ANSWER_BYTES:
        raise Unreadable(Code.FILE_NEEDS_MEMORY(limit=MAX_MEMORY_BYTES >> 20))
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unreadable(Code.FILE_READER_DIED(cause=last_line[:120] or str(done.returncode)))
    return dict(json.loads(done.stdout))


def _python() -> str:
    # Under uWSGI and mod_wsgi, `sys.executable` is the server.
    is_python = Path(sys.executable).name.lower().startswith(("python", "pypy"))
    return sys.executable if is_python else str(Path(sys.exec_prefix, "bin", "python3"))
