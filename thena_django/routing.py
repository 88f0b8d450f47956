"""What a site's asgi.py needs: `router`, or its parts for a router of the site's own."""

from typing import Any

from channels.routing import ChannelNameRouter, ProtocolTypeRouter

from .execution.consumer import RunConsumer
from .execution.embedded import embedded_worker
from .execution.relay import WAKE

__all__ = ["RunConsumer", "channel_routes", "embedded_worker", "router"]

channel_routes = {WAKE: RunConsumer.as_asgi()}


def router(http_application: Any) -> Any:
    """The site's ASGI application, with our sockets and the embedded worker."""
    embedded_worker.attach_to_daphne()
    return ProtocolTypeRouter(
        {
            "http": http_application,
            "lifespan": embedded_worker,
            "channel": ChannelNameRouter(channel_routes),
        }
    )
