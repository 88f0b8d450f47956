"""What a site's asgi.py needs: `router`, or its parts for a router of the site's own.

It may be imported before Django is set up, so what needs models is imported when it is called.
"""

from typing import Any

from channels.routing import ChannelNameRouter, ProtocolTypeRouter

__all__ = ["channel_routes", "embedded_worker", "router", "sockets", "streams"]


def router(http_application: Any) -> Any:
    """Return the site's ASGI application, with our sockets and the embedded worker."""
    return ProtocolTypeRouter(
        {
            "http": streams(http_application),
            "websocket": sockets(),
            "lifespan": embedded_worker(),
            "channel": ChannelNameRouter(channel_routes()),
        }
    )


def streams(http_application: Any) -> Any:
    """Return the application for the "http" scope, under which our streams wait for their reader.

    The site's own responses are not affected.
    """
    from .runtime.back_pressure import with_connection

    async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
        await http_application(with_connection(scope, send), receive, send)

    return application


def sockets(others: Any = None) -> Any:
    """Return the application for the "websocket" scope.

    `others` gets the paths that are not ours.
    """
    from .websockets import SocketRouter

    return SocketRouter(others)


def embedded_worker() -> Any:
    """Return the application for the "lifespan" scope.

    Daphne has none, so this call also joins it.
    """
    from .execution.worker.embedded import EmbeddedWorker

    worker = EmbeddedWorker()
    worker.attach_to_daphne()
    return worker


def channel_routes() -> dict[str, Any]:
    """Return a ChannelNameRouter's routes, so that `runworker thena.runs` executes runs."""
    from .execution.worker.consumer import RunConsumer
    from .runtime.topics import RUNS

    return {RUNS: RunConsumer.as_asgi()}
