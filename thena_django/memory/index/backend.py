"""What a search back end is, and the one that the settings choose."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from ...conf import build_backend, from_settings, get_settings
from ..embed import Embedded
from ..scope import MemoryScope

SETTING = "THENA['SEARCH']"


@dataclass(kw_only=True)
class Candidates:
    """The entries that a back end proposes, by id, and what is needed to scale their scores."""

    #: BM25.
    by_keyword: dict[int, float] = field(default_factory=dict)
    #: The BM25 of an entry of average length that has each query word once.
    full_score: float = 0
    #: The cosines of the nearest entries, and of those in `by_keyword`.
    by_vector: dict[int, float] = field(default_factory=dict)
    #: The lowest cosine in the scope.
    lowest: float = 0
    #: Whether some of the scope's vectors are from another model than the query's.
    has_other_vectors: bool = False


class SearchBackend(ABC):
    """Finds candidates. Combining their scores, reranking and reading the rows are done above."""

    @abstractmethod
    def candidates(
        self, scope: MemoryScope, words: str, vector: Embedded | None, count: int
    ) -> Candidates:
        """Return the scope's `count` best entries by `words`, and as many by `vector`."""

    def catch_up(self, scope: MemoryScope | None = None) -> None:  # noqa: B027
        """Index now, after a large write, what would be left to a worker. None is every scope."""


@from_settings
def get_backend() -> SearchBackend:
    backend: SearchBackend = build_backend(get_settings().SEARCH, SearchBackend, SETTING)
    return backend
