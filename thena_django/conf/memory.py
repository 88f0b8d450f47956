"""The keys of `THENA` for memory and search."""

from .section import Section


class MemorySettings(Section):
    pass
