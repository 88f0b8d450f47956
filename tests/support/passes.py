"""Which of CI's passes a test runs in. THENA_TEST_PASS names the pass; without it, all run.

Every test runs in at least one. Those of the code that stores and locks run on both databases.
"""

import os

SQLITE, POSTGRESQL = "sqlite", "postgresql"
#: It has a server of its own, so the other passes show that nothing else needs the extension.
PGVECTOR = "pgvector"
#: On PostgreSQL and Redis, of the code that uses Django's internals.
NEWEST_DJANGO = "newest-django"
PASSES = (SQLITE, POSTGRESQL, PGVECTOR, NEWEST_DJANGO)

_USES_INTERNALS = ("tests/db/", "tests/runtime/", "tests/execution/")
#: These store through the layers beneath, and PostgreSQL is the stricter with what they pass on.
_UPPER_LAYERS = ("tests/admin/", "tests/api/", "tests/chat/", "tests/demo/")
#: Those among them whose sums, dates, searches or errors differ on SQLite.
_OWN_SQL = (
    "tests/admin/dashboard/",
    "tests/admin/prompts/",
    "tests/admin/runs/test_list.py",
    "tests/admin/test_bad_input.py",
    "tests/api/test_limits.py",
    "tests/demo/test_tools.py",
)
#: These use a database only to hold a run while they test something else, or bring their own.
_ANY_DATABASE = (
    "tests/engine/definition/",
    "tests/engine/llm/",
    "tests/providers/",
    "tests/release/test_stored_data.py",
    "tests/telemetry/test_processes.py",
    "tests/telemetry/test_spans.py",
    "tests/test_translations.py",
    "tests/toolsets/test_mcp.py",
    "tests/toolsets/test_schema_tools.py",
)


def this_pass():
    name = os.environ.get("THENA_TEST_PASS")
    if name not in (None, *PASSES):
        raise ValueError(f"THENA_TEST_PASS is {name!r}. Use one of {', '.join(PASSES)}.")
    return name


def passes_of(test):
    if _needs_pgvector(test):
        return {PGVECTOR}
    if test.nodeid.startswith("tests/execution/") and "/journal/" not in test.nodeid:
        return {SQLITE, NEWEST_DJANGO}  # Between them, both databases and both Djangos.
    newest = {NEWEST_DJANGO} if test.nodeid.startswith(_USES_INTERNALS) else set()
    return _databases_of(test) | newest


def _databases_of(test):
    if "chromium" in test.fixturenames:
        # The demo's own database is SQLite, and it has no channel layer.
        return {SQLITE} if test.nodeid.startswith("tests/demo/") else {POSTGRESQL}
    if test.nodeid.startswith(_UPPER_LAYERS) and not test.nodeid.startswith(_OWN_SQL):
        return {POSTGRESQL}
    if _uses_database(test) and not test.nodeid.startswith(_ANY_DATABASE):
        return {SQLITE, POSTGRESQL}
    return {POSTGRESQL}


def _needs_pgvector(test):
    """CI's job for these collects only tests/memory."""
    if not test.nodeid.startswith("tests/memory/"):
        return False
    is_variant = "backend" in test.fixturenames and "postgres" in test.callspec.id
    return "embedder" in test.fixturenames and (is_variant or "postgres" in test.fixturenames)


def _uses_database(test):
    return bool(
        "django_db_setup" in test.fixturenames
        or test.get_closest_marker("django_db")
        or _may_ask_for_fixtures(test)
        or test.cls  # It may be one of Django's test cases.
        or test.nodeid.startswith("tests/sites/")  # Each site makes one of the pass's kind.
    )


def _may_ask_for_fixtures(test):
    """What `request.getfixturevalue` will fetch is not known until the test runs."""
    info = test._fixtureinfo
    fixtures = [each for found in info.name2fixturedefs.values() for each in found]
    ours = [each for each in fixtures if each.func.__module__.startswith("tests.")]
    return any("request" in each.argnames for each in [info, *ours])
