"""What an embedder is, and the one for servers that speak OpenAI's `/embeddings`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from ..runtime.loop import background_loop
from .guard import real_models
from .transport.connection import Connection
from .transport.failures import Failure, refuse_call, reported_failure
from .transport.post import Post, encode_body
from .transport.retries import RetryPolicy

Vectors = Sequence[Sequence[float]]
RETRY_SECONDS = 0.5


class Embedder(ABC):
    """Turns texts into vectors. Its methods block, and are called from many threads."""

    #: Stored with each vector. It must change whenever the same text would get another vector.
    name: str

    @abstractmethod
    def embed(self, texts: Sequence[str]) -> Vectors:
        """One vector for each text that is to be stored."""

    def embed_query(self, query: str) -> Sequence[float]:
        return self.embed([query])[0]

    def fits(self, text: str) -> bool:
        """Whether the model reads the text to its end. A passage that does not fit is split."""
        return True

    def check(self) -> list[str]:
        """What is wrong with the options, for a system check."""
        return []


class OpenAIEmbedder(Embedder):
    """Asks OpenAI's `/embeddings`, or a server like it."""

    def __init__(
        self,
        *,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        dimensions: int | None = None,
        query_prefix: str = "",
        text_prefix: str = "",
        timeout: float = 10,
        max_retries: int = 1,
        extra_headers: Mapping[str, str] | None = None,
        client: Any = None,
    ) -> None:
        self.model = model
        self.name = f"{model} {text_prefix}".strip()
        self.timeout = timeout
        self.max_retries = max_retries
        self._query_prefix, self._text_prefix = query_prefix, text_prefix
        self._connection = Connection("openai", base_url, api_key, extra_headers, client)
        self._options = {"dimensions": dimensions} if dimensions else {}

    def check(self) -> list[str]:
        problems = self._connection.problems()
        if self._connection.base_url.endswith("/embeddings"):
            problems.append("base_url ends with '/embeddings'. Leave that part out.")
        if not self.model:
            problems.append("model is empty. Give the name that the server knows it by.")
        if not isinstance(self.timeout, int | float) or not self.timeout > 0:
            problems.append(f"timeout must be more than 0 seconds, not {self.timeout!r}.")
        if not isinstance(self.max_retries, int) or self.max_retries < 0:
            problems.append(f"max_retries must be 0 or more, not {self.max_retries!r}.")
        return problems

    def embed(self, texts: Sequence[str]) -> Vectors:
        return self._request([self._text_prefix + text for text in texts])

    def embed_query(self, query: str) -> Sequence[float]:
        return self._request([self._query_prefix + query])[0]

    def _request(self, texts: list[str]) -> Vectors:
        real_models.check(self.model)
        refuse_call(self.model, self.check())
        fields = {"model": self.model, "input": texts} | self._options
        post = Post("/embeddings", encode_body(fields), self.timeout)
        # Connections belong to a loop, so one that lasts lets every thread reuse them.
        return background_loop().run(self._send(post, len(texts)))

    async def _send(self, post: Post, count: int) -> Vectors:
        policy = RetryPolicy(self.max_retries, RETRY_SECONDS, self.timeout)
        server, attempts = await self._connection.open(), 0
        while True:
            attempts += 1
            try:
                return _read_vectors(await server.fetch(post), count)
            except Failure as caught:
                failure = caught
            # Outside the `except`, so that our error has no context in which a key could lie.
            if not await policy.pause(failure, attempts, self.model):
                raise failure.as_error(self.model, server.endpoint, attempts)


def _read_vectors(answer: Any, count: int) -> Vectors:
    if isinstance(answer, dict) and answer.get("error"):
        raise reported_failure(answer["error"])
    try:
        # The sort is stable, so a server that numbers nothing keeps its order.
        items = sorted(answer["data"], key=lambda item: item.get("index") or 0)
        vectors = [[float(number) for number in item["embedding"]] for item in items]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Failure("sent something that is not a list of embeddings") from None
    if len(vectors) != count:
        raise Failure(f"sent {len(vectors)} embeddings for {count} texts")
    return vectors
