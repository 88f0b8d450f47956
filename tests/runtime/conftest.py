from tests.execution.conftest import gate
from tests.messaging.conftest import cloud, open_inbox

__all__ = ["cloud", "gate", "open_inbox"]
