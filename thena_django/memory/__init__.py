"""Memory that lasts: facts about a contact, and a tenant's datasets."""

from ..providers.embeddings import Embedder, OpenAIEmbedder
from .ambient import aforget, arecall, aremember, forget, recall, recalled_by, remember
from .citing import cite
from .documents import add_document, delete_document
from .entries import add_entry, delete_entry, edit_entry
from .index.in_process import InProcessSearch
from .index.postgres.backend import PostgresSearch
from .index.ranking import Hit
from .index.rerank import Reranker
from .local_embedder import LocalEmbedder
from .local_reranker import LocalReranker
from .rows.changes import reindex, searchable
from .rows.hits import search
from .rows.searchable import SearchableModel
from .scope import MemoryScope
from .tools import forget_fact, recall_facts, remember_fact, search_tool, write_tool

__all__ = [
    "Embedder",
    "Hit",
    "InProcessSearch",
    "LocalEmbedder",
    "LocalReranker",
    "MemoryScope",
    "OpenAIEmbedder",
    "PostgresSearch",
    "Reranker",
    "SearchableModel",
    "add_document",
    "add_entry",
    "aforget",
    "arecall",
    "aremember",
    "cite",
    "delete_document",
    "delete_entry",
    "edit_entry",
    "forget",
    "forget_fact",
    "recall",
    "recall_facts",
    "recalled_by",
    "reindex",
    "remember",
    "remember_fact",
    "search",
    "search_tool",
    "searchable",
    "write_tool",
]
