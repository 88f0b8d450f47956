import pytest

from .helpers import AgUi, AiSdk


@pytest.fixture(params=[AgUi, AiSdk])
def kind(request):
    return request.param


@pytest.fixture
def ana(kind, open_chat, transactional_db):
    """Not in a transaction, as a stream reads on other threads."""
    return kind()
