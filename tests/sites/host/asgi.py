"""The router is the deployment page's, around a socket of the site's own."""

import re
from pathlib import Path

from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import URLRouter
from django.urls import path


class Echo(AsyncWebsocketConsumer):
    async def receive(self, text_data):
        await self.send(text_data)


your_sockets = URLRouter([path("echo/", Echo.as_asgi())])
your_channels = {}

page = (Path(__file__).parents[3] / "docs/how-to/deployment.md").read_text()
exec(re.search(r"(?s)a Channels router\n.*?```python\n(.*?)```", page)[1])
