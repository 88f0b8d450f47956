import pytest

from tests.support.browser import browser, chromium, page

from .helpers import SUPPORT

__all__ = ["browser", "chromium", "page"]


@pytest.fixture
def open_chat(db, configure):
    """Configure the chat "support", with these keys over the usual ones."""

    def lay_over(**keys):
        configure(CHATS={"support": SUPPORT | keys, "sales": SUPPORT})

    lay_over()
    return lay_over
