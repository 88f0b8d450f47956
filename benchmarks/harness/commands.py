"""A child's end of the pipe: one line of JSON calls a method, and one line answers."""

import asyncio
import json
import os
import sys
from typing import Any


async def obey(*targets: object) -> None:
    """Call the first target that has each method, until the parent closes the pipe."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    requests = asyncio.StreamReader(limit=2**24)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(requests), sys.stdin
    )
    while line := await requests.readline():
        name, arguments = json.loads(line)
        method: Any = next(getattr(each, name) for each in targets if hasattr(each, name))
        print(json.dumps(await method(**arguments)), file=replies)
    os._exit(0)  # Its database is about to be dropped, so nothing is worth draining.
