"""A contender's process. Its module's `contend()` yields an object with `run(conversation)`."""

import asyncio
import os
import traceback
from importlib import import_module

from ..harness.commands import obey
from . import CONTENDERS
from .driver import Driver
from .profiler import Profiler
from .setup import SETUP


async def main() -> None:
    try:
        module = import_module(f".{CONTENDERS[SETUP.contender].module}", __package__)
        async with module.contend() as contender:
            await obey(Driver(contender), Profiler(SETUP.profile), contender)
    except Exception:
        traceback.print_exc()
        os._exit(1)  # A peer's threads could keep the process, and so the harness, waiting.


asyncio.run(main())
