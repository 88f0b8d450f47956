"""What a worker does, from its watchdog's thread, while its event loop is blocked."""

import logging
import os
import sysconfig
from collections.abc import Callable
from pathlib import Path
from traceback import FrameSummary

from ...conf import get_settings
from ...db.errors import describe_for_log
from ...runtime.watchdog import Blockage

logger = logging.getLogger("thena_django")

_PACKAGE = str(Path(__file__).parents[2]) + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class BlockedLoop:
    """Logs what blocks the loop, and keeps the leases, so that no run is taken for lost.

    After MAX_BLOCKED_SECONDS other workers are to have the runs, and a separate worker exits.
    """

    def __init__(self, keep_alive: Callable[[], None], *, may_exit: bool) -> None:
        self._keep_alive = keep_alive
        self._may_exit = may_exit
        self._logged: object = None

    def __call__(self, blockage: Blockage) -> None:
        is_over = blockage.seconds > (limit := get_settings().MAX_BLOCKED_SECONDS)
        if self._logged != (blockage.since, is_over):
            self._logged = blockage.since, is_over
            culprit = describe_culprit(blockage.stack)
            if is_over:
                text = "The event loop is still blocked after %g s by %s. Its runs are given up."
                logger.error(text, limit, culprit)
            else:
                logger.warning("The event loop is blocked by %s. Every run waits.", culprit)
        if is_over and self._may_exit:
            os._exit(1)  # An orderly exit needs the loop.
        if not is_over:
            try:
                self._keep_alive()
            except Exception as error:
                logger.warning("Leases could not be renewed. %s", describe_for_log(error))


def describe_culprit(stack: list[FrameSummary]) -> str:
    """Name the function that this package called, and where within it the thread stands."""
    for depth, frame in enumerate(stack):
        if not _is_ours_or_pythons(frame):
            ours = (n for n in range(depth, len(stack)) if stack[n].filename.startswith(_PACKAGE))
            inside = stack[depth : next(ours, len(stack))]
            called = next(each for each in reversed(inside) if not _is_ours_or_pythons(each))
            return _place(called) + (f", in {_place(stack[0])}" if called is not stack[0] else "")
    return _place(stack[0]) if stack else "unknown code"


def _is_ours_or_pythons(frame: FrameSummary) -> bool:
    is_pythons = frame.filename.startswith((_STANDARD_LIBRARY, "<frozen"))
    return frame.filename.startswith(_PACKAGE) or (is_pythons and "-packages" not in frame.filename)


def _place(frame: FrameSummary) -> str:
    return f"{frame.name}() at {frame.filename}:{frame.lineno}"
