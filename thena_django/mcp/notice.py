"""Tells staff that a server cannot be reached."""

import hashlib
import json
import time

from ..db.transactions import writes
from ..engine.ambient import current_tenant
from ..models import Notice
from ..notices.kinds import MCP_UNAVAILABLE
from ..notices.store import Event, is_wanted, raise_once
from ..runtime.bridge import database_call


async def note_unreachable(name: str, cause: str) -> None:
    """Raise a notice, at most once in an hour of the clock for a server and a tenant."""
    if is_wanted(MCP_UNAVAILABLE):
        await database_call(_raise_unless_told, name, cause)


def _raise_unless_told(name: str, cause: str) -> None:
    occasion = json.dumps([name, current_tenant(), int(time.time() // 3_600)])
    key = f"{MCP_UNAVAILABLE.name}:{hashlib.sha256(occasion.encode()).hexdigest()}"
    # Read first: every run finds it down, and on SQLite a transaction takes the write lock.
    if not Notice.objects.filter(key=key).exists():
        details = {"server": name, "cause": cause}
        writes(raise_once)(key, Event(MCP_UNAVAILABLE, details=details, tenant=current_tenant()))
