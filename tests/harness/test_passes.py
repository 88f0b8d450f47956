import os
from types import SimpleNamespace

import pytest

from tests.support.passes import NEWEST_DJANGO, POSTGRESQL, SQLITE, passes_of, this_pass


@pytest.fixture
def asking(request):
    return request.node


@pytest.fixture
def chromium():
    """Only its name counts."""


@pytest.fixture(scope="module")
def passes(pytestconfig):
    """The passes of the test that is running."""
    collected = pytestconfig.pluginmanager.get_plugin("session").items
    by_id = {each.nodeid: each for each in collected}
    return lambda: passes_of(by_id[os.environ["PYTEST_CURRENT_TEST"].split()[0]])


def test_a_test_without_a_database_runs_once(passes):
    assert passes() == {POSTGRESQL}


def test_a_test_in_a_browser_runs_once(passes, db, chromium):
    assert passes() == {POSTGRESQL}


@pytest.mark.django_db
def test_a_marked_test_runs_on_both(passes):
    assert passes() == {SQLITE, POSTGRESQL}


def test_a_test_whose_fixture_has_a_database_runs_on_both(passes, admin_user):
    assert passes() == {SQLITE, POSTGRESQL}


def test_a_test_that_could_ask_for_a_database_runs_on_both(passes, request):
    assert passes() == {SQLITE, POSTGRESQL}


def test_a_test_whose_fixture_could_ask_for_one_runs_on_both(passes, asking):
    assert passes() == {SQLITE, POSTGRESQL}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("execution/worker/test_load.py", {SQLITE, NEWEST_DJANGO}),
        ("execution/journal/test_statement_counts.py", {SQLITE, POSTGRESQL, NEWEST_DJANGO}),
        ("admin/test_menu.py", {POSTGRESQL}),
        ("admin/dashboard/test_dashboard.py", {SQLITE, POSTGRESQL}),
    ],
)
def test_a_layer_has_its_passes(path, expected):
    test = SimpleNamespace(nodeid=f"tests/{path}::test_it", fixturenames=["django_db_setup"])
    assert passes_of(test) == expected


def test_a_misspelt_pass_does_not_leave_every_test_out(monkeypatch):
    monkeypatch.setenv("THENA_TEST_PASS", "postgres")
    with pytest.raises(ValueError, match="THENA_TEST_PASS is 'postgres'"):
        this_pass()
