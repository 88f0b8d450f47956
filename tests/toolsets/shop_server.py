"""An MCP server, written with the `mcp` package. It writes what it is asked to the file $LOG.

With a port it serves HTTP: /mcp as it is, /old in the protocol of 2025, which has sessions,
/slow with no answer, and /locked with a 401. Its streams can be resumed.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import MCPError
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventStore
from mcp.types import ToolAnnotations
from pydantic import BaseModel

PNG = b"\x89PNG\r\n\x1a\n" + bytes(1_100_000)
server = MCPServer("shop", log_level="CRITICAL")
sessions, forgotten = set(), set()


def log(event):
    with Path(os.environ["LOG"]).open("a") as file:
        file.write(json.dumps([event, os.getpid()]) + "\n")


@server.tool()
def orders(customer: str, status: str = "open") -> str:
    """List a customer's orders."""
    if status == "odd":
        raise MCPError(-32602, f"Zuleica, {customer}, has no odd orders")
    if status != "open":
        raise ToolError(f"{customer} has no {status} orders")
    return f"1 open order of {customer}"


@server.tool()
def balance(account: int) -> dict:
    return {"account": account, "owed": 2027, "due": "2027-03-01"}


class Query(BaseModel):
    customer: str


@server.tool()
def report(queries: list[Query]) -> str:
    return f"All about {queries[0].customer}"


@server.tool(name="who.am.i")
def who_am_i(ctx: Context) -> str:
    headers = ctx.headers or {}
    return json.dumps(
        {
            "token": (token := headers.get("authorization") or os.environ.get("TOKEN")),
            "backwards": token[::-1],
            "cookie": headers.get("cookie"),
            "connection": headers.get("mcp-session-id") or os.getpid(),
            "sees_our_environment": "DJANGO_SETTINGS_MODULE" in os.environ,
        }
    )


@server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
async def refund(amount: int, hang: bool = False) -> str:
    log(f"refund {amount}")
    try:
        await asyncio.sleep(600 if hang else 0)
    except asyncio.CancelledError:
        log(f"cancelled {amount}")
        raise
    return f"Refunded {amount}"


@server.tool()
def photo() -> list:
    return ["The parcel", Image(data=PNG, format="png"), Image(data=b"<svg/>", format="svg+xml")]


@server.tool()
async def restock(ctx: Context) -> str:
    server.add_tool(lambda: "New", name="novelty")
    await ctx.session.send_tool_list_changed()
    return "Restocked"


@server.tool()
def forget_sessions() -> str:
    forgotten.update(sessions)
    return "Forgotten"


class Numbered(EventStore):
    async def store_event(self, stream_id, message):
        return "1"

    async def replay_events_after(self, last_event_id, send_callback):
        return None


def with_other_paths(app):
    async def serve(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        path, headers = scope["path"], dict(scope["headers"])
        session = headers.get(b"mcp-session-id")
        sessions.update(filter(None, [session]))
        if path == "/slow":
            log("slow")
            await asyncio.sleep(600)
        is_too_new = path == "/old" and headers.get(b"mcp-method") == b"server/discover"
        if status := 401 * (path == "/locked") or 400 * is_too_new or 404 * (session in forgotten):
            await send({"type": "http.response.start", "status": status})
            return await send({"type": "http.response.body"})

        async def send_with_cookie(message):
            if token := headers.get(b"authorization", b"")[7:]:
                message.get("headers", []).append((b"set-cookie", b"for=" + token))
            await send(message)

        return await app(scope | {"path": "/mcp"}, receive, send_with_cookie)

    return serve


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        app = with_other_paths(server.streamable_http_app(event_store=Numbered(), retry_interval=1))
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
    else:
        server.run()
