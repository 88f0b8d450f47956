import pytest

from thena_django.engine.definition.registry import registry


@pytest.fixture(autouse=True)
def _begin_with_no_workflows():
    registry.clear()
