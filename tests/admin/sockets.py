"""Opens the admin's sockets in this process, through the site's router."""

from contextlib import asynccontextmanager

from channels.testing import WebsocketCommunicator
from django.conf import settings

from thena_django.routing import sockets

PATIENCE = 20


@asynccontextmanager
async def open_socket(path, client, origin="http://testserver"):
    """With the session of a test client."""
    headers = [(b"host", b"testserver"), (b"origin", origin.encode())]
    if cookie := client.cookies.get(settings.SESSION_COOKIE_NAME):
        headers.append((b"cookie", f"{cookie.key}={cookie.value}".encode()))
    socket = WebsocketCommunicator(sockets(), path, headers)
    socket.is_accepted, _ = await socket.connect(PATIENCE)
    try:
        yield socket
    finally:
        await socket.disconnect(timeout=PATIENCE)


async def close_code(socket):
    """None if a frame comes first."""
    return (await socket.receive_output(PATIENCE)).get("code")
