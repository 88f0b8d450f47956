import pytest

from tests.admin.conftest import boss, desk  # noqa: F401
from tests.messaging.conftest import cloud, model, open_inbox, quick_retries  # noqa: F401
from tests.support.browser import browser, chromium, page  # noqa: F401

from .helpers import SITE
from .receiver import Receiver


@pytest.fixture
def tell(transactional_db, configure):
    """Name the destinations."""
    return lambda **destinations: configure(NOTICES=destinations, SITE_URL=SITE)


@pytest.fixture
def hook(tell):
    with Receiver() as receiver:
        tell(crm=receiver.destination())
        yield receiver
