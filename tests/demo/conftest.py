import pytest
from django.apps import apps
from django.core.management import call_command

from project.clinic.chats import CHATS
from project.clinic.stand_in import StandInModel
from tests.messaging.stand_ins import Meta
from tests.support.browser import browser, chromium, page
from tests.support.processes import ROOT
from thena_django.engine.definition.registry import registry
from thena_django.memory.rows.declaration import registered
from thena_django.testing import use_provider

__all__ = ["browser", "chromium", "page"]


@pytest.fixture(autouse=True)
def _demo_site(_forget_workflows_that_a_test_registers, settings, configure):
    """The demo's workflows, pages and templates, on the tests' own database and providers."""
    registry.update(apps.get_app_config("clinic").workflows)
    registered.extend(apps.get_app_config("clinic").searchable)
    configure(CHATS=CHATS)
    settings.ROOT_URLCONF = "project.urls"
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [ROOT / "templates"]}]


@pytest.fixture
def clinic(db):
    call_command("seed_clinic")


@pytest.fixture
def cloud(configure):
    """The live inbox, on a loopback server in place of Meta's."""
    with Meta() as service:
        service.templates = {"appointment_reminder": 3, "appointment_cancelled": 3}
        configure(INBOXES={"clinic": service.inbox() | {"WORKFLOW": "clinic"}})
        yield service


@pytest.fixture
def simulator(configure):
    inbox = {"BACKEND": "project.simulator.service.SimulatedCloud", "WORKFLOW": "clinic"}
    configure(INBOXES={"simulator": inbox})


@pytest.fixture
def stand_in():
    with use_provider(StandInModel()):
        yield
