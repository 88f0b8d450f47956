from tests.messaging.conftest import cloud, evolution, model, nurse, open_inbox, quick_retries

__all__ = ["cloud", "evolution", "model", "nurse", "open_inbox", "quick_retries"]
