"""`python -m thena_django.extract KIND BYTES SECONDS`: a file in, and its content out as JSON."""

import json
import logging
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

from .content import Refusal, tidy


def extract(kind: str, data: bytes) -> dict[str, Any]:
    """Return the fields of the file's `Content`, or else a `refusal`."""
    try:
        return dict(vars(import_module(f"{__package__}.{kind}").read(data)))
    except Refusal as refusal:
        return {"refusal": (refusal.code, refusal.params)}
    except Exception as error:  # The libraries raise every kind of error at a damaged file.
        if _is_out_of_memory(error):
            return {"refusal": ("FILE_NEEDS_MEMORY", {})}
        if isinstance(error, ImportError):
            return {"refusal": ("FILE_NEEDS_EXTRA", {"module": error.name or str(error)})}
        return {"refusal": ("FILE_BROKEN", {"cause": tidy(str(error) or repr(error))[:120]})}


def _is_out_of_memory(error: BaseException | None) -> bool:
    while error and not isinstance(error, MemoryError):
        error = error.__context__
    return error is not None


def _limit(memory: int, seconds: int) -> None:
    # Windows has no such limits, and macOS refuses the one on memory.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # The parent's timeout comes first. This one ends a process whose parent has died.
        resource.setrlimit(resource.RLIMIT_CPU, (seconds + 5, seconds + 5))
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))


if __name__ == "__main__":
    _limit(int(sys.argv[2]), int(sys.argv[3]))
    logging.disable()
    warnings.simplefilter("ignore")
    # openpyxl imports NumPy if it can, which reserves memory for every core.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    sys.stdout.write(json.dumps(extract(sys.argv[1], sys.stdin.buffer.read())))
