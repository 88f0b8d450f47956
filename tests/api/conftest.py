import pytest

from tests.messaging.conftest import cloud, model, open_inbox
from tests.support.browser import browser, chromium, page

from .helpers import Api, make_user

__all__ = ["browser", "chromium", "cloud", "model", "open_inbox", "page"]


@pytest.fixture
def backend(db):
    return Api(make_user("backend", "act_as"))


@pytest.fixture
def ana(db):
    return Api(make_user("ana"))


@pytest.fixture
def boss(db):
    return Api(make_user("boss", is_superuser=True, is_staff=True))
