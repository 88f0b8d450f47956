"""Which of CI's passes a test runs in. THENA_TEST_PASS names the pass; without it, all run.

Every test runs in at least one, and on both databases if that could change its outcome.
"""

import os

#: The last has a server of its own, so the second shows that nothing else needs the extension.
SQLITE, POSTGRESQL, PGVECTOR = "sqlite", "postgresql", "pgvector"
#: These use a database only to hold a run while they test something else, or bring their own.
_ANY_DATABASE = (
    "tests/api/test_openapi.py",
    "tests/chat/front_ends/test_real_clients.py",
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
    if name not in (None, SQLITE, POSTGRESQL, PGVECTOR):
        raise ValueError(f"THENA_TEST_PASS is {name!r}. Use {SQLITE}, {POSTGRESQL} or {PGVECTOR}.")
    return name


def passes_of(test):
    if _needs_pgvector(test):
        return {PGVECTOR}
    if "chromium" in test.fixturenames:
        # The demo's own database is SQLite, and it has no channel layer.
        return {SQLITE} if test.nodeid.startswith("tests/demo/") else {POSTGRESQL}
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
