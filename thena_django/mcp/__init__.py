"""The tools of Model Context Protocol servers. It needs the extra `mcp`."""

from .server import MCPServer

__all__ = ["MCPServer"]
