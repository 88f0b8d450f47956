"""The configured reranker, and carrying on without it while it is down."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from ...conf import build_backend, from_settings, get_settings
from ...conf.memory import RerankerSettings
from ...engine.errors import FatalError, ProviderError
from ..embed import REST_SECONDS

logger = logging.getLogger("thena_django")

SETTING = "THENA['RERANKER']"


class Reranker(ABC):
    """Reads a query beside each of a search's best texts, to order them anew."""

    @abstractmethod
    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """Return a number for each text: the higher, the better it answers the query."""

    def check(self) -> list[str]:
        """Return what is wrong with the options, for `manage.py check`."""
        return []


class Reranking:
    def __init__(self, configured: RerankerSettings) -> None:
        self.reranker: Reranker = build_backend(configured, Reranker, SETTING)
        self.candidates, self.min_score = configured.CANDIDATES, configured.MIN_SCORE
        self._resting_until = 0.0

    def try_scores(self, query: str, texts: Sequence[str]) -> list[float] | None:
        """Return the texts' scores, or None if the reranker fails."""
        if time.monotonic() < self._resting_until:
            return None
        try:
            return self._scores(query, texts)
        except ProviderError as error:
            if error.transient:
                self._resting_until = time.monotonic() + REST_SECONDS
            logger.warning("Search goes on without reranking. %s", error.summary)
            return None

    def _scores(self, query: str, texts: Sequence[str]) -> list[float]:
        try:
            scores = [float(each) for each in self.reranker.score(query, texts)]
        except (ProviderError, FatalError):
            raise
        except Exception as error:
            # Not its text, which may quote the query.
            problem = f"The reranker raised {type(error).__name__}."
            raise ProviderError(problem, transient=isinstance(error, OSError)) from error
        if len(scores) != len(texts) or not all(map(math.isfinite, scores)):
            raise ProviderError("The reranker did not give one finite score for each text.")
        return scores


@from_settings
def get_reranking() -> Reranking | None:
    configured = get_settings().RERANKER
    return Reranking(configured) if configured else None
