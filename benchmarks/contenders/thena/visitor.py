"""Starts runs, and follows them as a client of the site's chat socket."""

import asyncio
import time
import uuid
from dataclasses import dataclass
from typing import Any, Self

import aiohttp
from django.contrib.auth import get_user_model

from thena_django import start
from thena_django.models import ApiKey
from thena_django.runtime.bridge import database_call

from ...harness.workload import Incomplete
from .agents import WORKFLOW

PATIENCE_SECONDS = 60


@dataclass
class Visitor:
    user: Any
    session: aiohttp.ClientSession
    socket: aiohttp.ClientWebSocketResponse

    @classmethod
    async def connect(cls, address: str) -> Self:
        user, key = await database_call(_sign_up)
        session = aiohttp.ClientSession(headers={"Authorization": f"Bearer {key}"})
        async with asyncio.timeout(PATIENCE_SECONDS):
            return cls(user, session, await session.ws_connect(f"ws://{address}/api/v1/chat"))

    async def wait_for_text(self, message: str) -> dict[str, float]:
        """When a run was started and when its text came, by a clock that all processes share."""
        called_at, run_id = await asyncio.to_thread(self._start, message)
        await self.socket.send_json({"type": "follow", "run_id": run_id})
        await self._receive("text.delta")
        return {"called_at": called_at, "text_at": time.monotonic()}

    async def wait_for_end(self) -> str:
        """The reply of the run that was started last."""
        return str((await self._receive("run.finished"))["details"]["reply"])

    def _start(self, message: str) -> tuple[float, str]:
        return time.monotonic(), start(WORKFLOW, message, session_id=message, user=self.user).run_id

    async def _receive(self, kind: str) -> Any:
        while (frame := await self.socket.receive_json(timeout=PATIENCE_SECONDS))["type"] != kind:
            if frame["type"] in ("error", "run.finished"):
                raise Incomplete(f"The socket sent {frame} in place of {kind}.")
        return frame


def _sign_up() -> tuple[Any, str]:
    user = get_user_model().objects.create_user(uuid.uuid4().hex)
    return user, ApiKey.objects.issue(user)[1]
