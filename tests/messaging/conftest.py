import pytest

from thena_django.messaging.inbound import media, start_run
from thena_django.outbox import deliver
from thena_django.testing import scripted

from . import stand_ins
from .helpers import WORKFLOW


@pytest.fixture
def open_inbox(configure):
    """Make the inbox "clinic", on a stand-in."""

    def open_on(service, options=None, **keys):
        inbox = service.inbox(**options or {}) | {"WORKFLOW": WORKFLOW, "DEBOUNCE_SECONDS": 0}
        configure(INBOXES={"clinic": inbox | keys})

    return open_on


@pytest.fixture
def cloud(db, open_inbox):
    with stand_ins.Meta() as service:
        open_inbox(service)
        yield service


@pytest.fixture
def evolution(db, open_inbox):
    with stand_ins.Evolution() as service:
        open_inbox(service)
        yield service


@pytest.fixture
def model():
    with scripted(default="Olá!") as provider:
        yield provider


@pytest.fixture
def quick_retries(monkeypatch):
    for module in (start_run, deliver, media):
        monkeypatch.setattr(module, "RETRY_SECONDS", 0.01)


@pytest.fixture
def nurse(django_user_model):
    return django_user_model.objects.create_user("nurse", is_staff=True)
