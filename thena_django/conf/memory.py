"""The keys of `THENA` for memory and search."""

from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt

from .section import Importable, Section


class EmbedderSettings(Section):
    BACKEND: Importable = "thena_django.memory.OpenAIEmbedder"
    OPTIONS: dict[str, Any] = Field(default={}, repr=False)
    #: An entry that shares no word with the query is a hit only above this cosine.
    MIN_SIMILARITY: float = Field(default=0, ge=-1, lt=1)


class SearchSettings(Section):
    BACKEND: Importable = "thena_django.memory.InProcessSearch"
    OPTIONS: dict[str, Any] = Field(default={}, repr=False)


class RerankerSettings(Section):
    BACKEND: Importable = "thena_django.memory.LocalReranker"
    OPTIONS: dict[str, Any] = Field(default={}, repr=False)
    #: How many of a search's best it reads, or the search's limit if that is higher.
    CANDIDATES: int = Field(default=10, ge=1, le=500)
    #: A hit that it scores lower is dropped. The scale is the model's own.
    MIN_SCORE: float | None = Field(default=None, allow_inf_nan=False)


class MemorySettings(Section):
    EMBEDDER: EmbedderSettings | None = None
    SEARCH: SearchSettings = SearchSettings()
    RERANKER: RerankerSettings | None = None
    #: Characters of a conversation's facts that enter a run's `memory` bucket.
    MEMORY_PROMPT_LENGTH: NonNegativeInt = 4_000
    MAX_MEMORY_ENTRY_LENGTH: int = Field(default=2_000, ge=200)
    #: Entries that one process keeps indexed, over all scopes but the largest.
    MEMORY_INDEX_SIZE: PositiveInt = 200_000
    #: Characters of a conversation's rolling summary.
    MAX_SUMMARY_LENGTH: int = Field(default=4_000, ge=200)
