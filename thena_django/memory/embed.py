"""The configured embedder, and carrying on by keyword while it is down."""

import logging
import math
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import NamedTuple

from django.core.exceptions import ImproperlyConfigured

from ..conf import build_backend, from_settings, get_settings
from ..engine.errors import FatalError, ProviderError
from ..providers.embeddings import Embedder, Vectors

logger = logging.getLogger("thena_django")

#: After an outage begins, so that not every search and write waits for the same timeout.
REST_SECONDS = 30
SETTING = "THENA['EMBEDDER']"


class Embedded(NamedTuple):
    """A vector, as `MemoryEntry`'s columns hold it."""

    vector: bytes
    #: The embedder's name and the vector's size. Only vectors that agree in it are compared.
    embedded_with: str


class Embedding:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self.label_prefix = f"{embedder.name} / "
        self._resting_until = 0.0

    def of_texts(self, texts: Sequence[str]) -> list[Embedded]:
        """Embed the texts, or raise ProviderError if the embedder fails."""
        return self._call(lambda: self.embedder.embed(texts), len(texts))

    def try_text(self, text: str) -> Embedded | None:
        return self._try(lambda: self.embedder.embed([text]))

    def try_query(self, query: str) -> Embedded | None:
        return self._try(lambda: [self.embedder.embed_query(query)])

    def fits(self, text: str) -> bool:
        """Return whether the embedder reads the text whole. While it is down, any text fits."""
        if not self.is_resting:
            with suppress(ProviderError), self.noting_failure():
                return self.embedder.fits(text)
        return True

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._resting_until

    def _try(self, embed: Callable[[], Vectors]) -> Embedded | None:
        if not self.is_resting:
            with suppress(ProviderError), self.noting_failure():
                return self._call(embed, 1)[0]
        return None

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Log the embedder's failure, and leave it alone for a while if it may pass."""
        try:
            yield
        except ProviderError as error:
            if error.transient:
                self._resting_until = time.monotonic() + REST_SECONDS
            logger.warning("Memory goes on by keyword alone. %s", error.summary)
            raise

    def _call(self, embed: Callable[[], Vectors], count: int) -> list[Embedded]:
        name = self.embedder.name
        try:
            embedded = [self._pack(vector) for vector in embed()]
        except (ProviderError, FatalError):
            raise
        except Exception as error:
            problem = f"The embedder {name!r} raised {type(error).__name__}."
            transient = isinstance(error, OSError)
            raise ProviderError(problem, transient=transient, details=str(error)) from error
        if len(embedded) != count:
            raise ProviderError(f"{name!r} gave {len(embedded)} vectors for {count} texts.")
        return embedded

    def _pack(self, vector: Sequence[float]) -> Embedded:
        length = math.hypot(*vector)
        if not math.isfinite(length) or not len(vector):
            raise ProviderError(f"{self.embedder.name!r} gave an empty or not finite vector.")
        packed = struct.pack(f"<{len(vector)}f", *(each / (length or 1) for each in vector))
        return Embedded(packed, f"{self.label_prefix}{len(vector)}")


@from_settings
def get_embedding() -> Embedding | None:
    if (configured := get_settings().EMBEDDER) is None:
        return None
    if not find_spec("numpy"):
        raise ImproperlyConfigured(
            f"{SETTING} needs NumPy. Install 'thena-django[embeddings]', or numpy alone."
        )
    embedder = build_backend(configured, Embedder, SETTING)
    if not getattr(embedder, "name", ""):
        raise ImproperlyConfigured(f"{SETTING}['BACKEND'] has no name, which each vector needs.")
    return Embedding(embedder)
