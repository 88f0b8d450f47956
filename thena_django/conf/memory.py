"""The keys of `THENA` for memory and search."""

from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt

from .section import Importable, Section


class EmbedderSettings(Section):
    BACKEND: Importable = "thena_django.memory.OpenAIEmbedder"
    OPTIONS: dict[str, Any] = Field(default={}, repr=False)
    #: An entry that shares no word with the query is a hit only above this cosine.
    MIN_SIMILARITY: float = Field(default=0, ge=-1, lt=1)


class MemorySettings(Section):
    EMBEDDER: EmbedderSettings | None = None
    #: Characters of a conversation's facts that enter a run's `memory` bucket.
    MEMORY_PROMPT_LENGTH: NonNegativeInt = 4_000
    MAX_MEMORY_ENTRY_LENGTH: int = Field(default=2_000, ge=200)
    #: Entries that one process keeps indexed, over all scopes.
    MEMORY_INDEX_SIZE: PositiveInt = 200_000
    #: Characters of a conversation's rolling summary.
    MAX_SUMMARY_LENGTH: int = Field(default=4_000, ge=200)
