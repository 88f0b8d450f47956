from io import StringIO

import pytest
from django.core.management import call_command


@pytest.fixture
def manage(db):
    """Runs a command and returns what it printed."""

    def call(*arguments):
        call_command(*arguments, stdout=(out := StringIO()), no_color=True)
        return out.getvalue()

    return call
