import pytest
from django.core.files.storage import storages

from tests.messaging.conftest import cloud, model, open_inbox

__all__ = ["cloud", "model", "open_inbox"]


@pytest.fixture
def vault(settings, configure, tmp_path):
    """The storage that FILE_STORAGE names."""
    options = {"location": tmp_path / "vault"}
    entry = {"BACKEND": "tests.execution.files.helpers.Vault", "OPTIONS": options}
    settings.STORAGES = settings.STORAGES | {"vault": entry}
    configure(FILE_STORAGE="vault")
    return storages["vault"]
