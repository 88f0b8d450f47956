import gc

import pytest
from asgiref.sync import SyncToAsync
from django.db import connections
from django.test import TransactionTestCase

from tests.support.flush import QuickFlush
from tests.support.model_server import ModelServer
from tests.support.passes import passes_of, this_pass
from tests.support.workers import WorkerThread
from thena_django.engine.definition.registry import registry
from thena_django.memory.rows.declaration import registered
from thena_django.providers.shaping import quirks


def pytest_collection_modifyitems(config, items):
    if name := this_pass():
        config.hook.pytest_deselected(items=[each for each in items if name not in passes_of(each)])
        items[:] = [each for each in items if name in passes_of(each)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_left_to_other_pass = report.skipped and "runs in the pass" in str(report.longrepr)
    if is_left_to_other_pass and len(passes_of(item)) == 1:
        report.outcome = "failed"
        report.longrepr = "No pass runs this test. See tests/support/passes.py."
    return report


def pytest_collection_finish():
    """What was imported lives to the end, so the garbage collector need not look at it again."""
    gc.freeze()


@pytest.fixture(scope="session")
def django_db_modify_db_settings_parallel_suffix():
    """The settings already give each of xdist's workers a database, which its children know."""


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        flush = QuickFlush()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", lambda case: flush(case))
        yield
    # The async ORM leaves a connection on this thread, and PostgreSQL drops no database in use.
    SyncToAsync.single_thread_executor.submit(connections.close_all).result()


@pytest.fixture(autouse=True)
def _forget_workflows_that_a_test_registers():
    before, searchable_before = dict(registry), list(registered)
    yield
    registered[:] = searchable_before
    registry.clear()
    registry.update(before)


@pytest.fixture(autouse=True)
def _forget_what_servers_needed():
    """A later test's server may get the same port."""
    quirks.forget_all()


@pytest.fixture
def configure(settings):
    """Lay keys over THENA for this test."""

    def lay_over(**keys):
        settings.THENA = settings.THENA | keys

    return lay_over


@pytest.fixture
def model_server(configure):
    """A real model server on loopback, as the default provider."""
    with ModelServer() as server:
        configure(PROVIDERS={"default": server.provider_settings()})
        yield server
    assert server.invalid_requests == []


@pytest.fixture
def worker(transactional_db):
    """A worker in this process, on a thread and event loop of its own."""
    with WorkerThread() as running:
        yield running
