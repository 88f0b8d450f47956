"""Read-only tools over the site's own tables."""

from .tools import queryset_tools

__all__ = ["queryset_tools"]
