import pytest

from .helpers import Api, make_user


@pytest.fixture
def backend(db):
    return Api(make_user("backend", "act_as"))


@pytest.fixture
def ana(db):
    return Api(make_user("ana"))


@pytest.fixture
def boss(db):
    return Api(make_user("boss", is_superuser=True))
