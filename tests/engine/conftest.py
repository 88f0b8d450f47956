import pytest

from thena_django.testing import scripted

from .helpers import problems_of


@pytest.fixture
def model(db):
    """Every agent's model. Whatever the test does, each request to it must be valid."""
    with scripted() as provider:
        provider.script = lambda *answers: provider.answers.extend(answers)
        yield provider
    assert [problem for each in provider.requests for problem in problems_of(each)] == []
