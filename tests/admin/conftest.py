import pytest

from tests.messaging.conftest import cloud, model, open_inbox  # noqa: F401
from tests.support.browser import browser, chromium, page  # noqa: F401

from .helpers import make_user


@pytest.fixture
def boss(db):
    return make_user("boss", is_superuser=True)


@pytest.fixture
def desk(client, boss):
    """A client that is signed in and may do everything."""
    client.force_login(boss)
    return client
