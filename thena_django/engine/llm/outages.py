"""What the engine knows of providers that are down, and how it asks to wait for one."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..errors import ContextOverflow, ProviderDown, ProviderError
from ..provider import Provider
from ..state.host import OutageWatch


@dataclass
class WatchedProvider:
    """A provider, as one run's calls to it are reported."""

    provider: Provider
    watch: OutageWatch
    #: Whether the last call was answered. Middleware may make several.
    _has_answered: bool = False

    @contextmanager
    def call(self) -> Iterator[None]:
        """Report how the block's call goes. If the run can wait, one that must fail is spared."""
        key, model = self.key, self.provider.model
        self._has_answered = False
        if self.watch.should_skip(key):
            message = f"The model {model!r} was not called: the last calls to it failed."
            raise NotCalled(message, transient=True)
        try:
            yield
        except ProviderError as error:
            if is_passing(error):
                self.watch.failed(key, model, error.retry_after)
            raise
        self._has_answered = True

    def close(self) -> None:
        """Report a success only now, as it starts the run's wait anew."""
        if self._has_answered:
            self.watch.succeeded(self.key)

    @property
    def key(self) -> str:
        # A digest, as the key may hold a credential.
        named = self.provider.outage_key().encode(errors="replace")
        return hashlib.sha256(named).hexdigest()[:32]

    def down(self, error: BaseException) -> ProviderDown | None:
        """Describe the outage that `error` tells of, if the run may wait for its end."""
        if not (isinstance(error, ProviderError) and is_passing(error) and self.watch.may_wait()):
            return None
        if self._has_answered:  # The error is the middleware's own.
            return None
        key, was_called = self.key, not isinstance(error, NotCalled)
        retry_after = (error.retry_after or 0) if was_called else self.watch.retry_after(key)
        return ProviderDown(key, self.provider.model, error.summary, retry_after)


class NotCalled(ProviderError):
    """A call was not made, because its provider is down."""


def is_passing(error: ProviderError) -> bool:
    """Whether time alone may mend it. A request that is too large stays so."""
    return error.transient and not isinstance(error, ContextOverflow)
