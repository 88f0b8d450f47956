"""Why a replay did not begin, or did not end."""

from ...engine.errors import ProviderDown, ThenaError


class CannotReplay(ThenaError):
    """The run or its workflow cannot be replayed. The text says why, and what to do."""


class CeilingReached(ThenaError):
    """A tenant's or the site's spending ceiling refused a replay's model call."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class ProviderUnavailable(ThenaError):
    """A replay met an outage that a live run would wait out. It may be tried again later."""

    def __init__(self, down: ProviderDown) -> None:
        super().__init__(down.problem)
        self.down = down
