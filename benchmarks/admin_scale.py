"""How the admin answers with a million runs, and how soon a change shows in a browser.

    DATABASE_URL=postgres://... REDIS_URL=redis://... python -m benchmarks.admin_scale

It makes a database of its own on that server, and drops it at the end.
"""

import argparse
import os
import statistics
import time
import urllib.request
from contextlib import contextmanager

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.conf import settings  # noqa: E402
from django.db import connection, connections  # noqa: E402
from django.test import Client, override_settings  # noqa: E402
from django.test.utils import CaptureQueriesContext  # noqa: E402

from tests.admin.helpers import ADMIN, make_user, queued, run_url  # noqa: E402
from tests.support.browser import Browser, expect, launch_chromium, sign_in  # noqa: E402
from tests.support.model_server import ModelServer  # noqa: E402
from tests.support.processes import daphne  # noqa: E402
from thena_django import RunHandle  # noqa: E402
from thena_django.models import Run  # noqa: E402

RUNS_PER_CONVERSATION = 10
DAYS = 90
WITH_STEPS = 100_000
PROMPTS = "promptversion/results/?agent=Desk"
REPLAY = "replay/1/change/"

FILL = """
INSERT INTO thena_django_conversation {conversation}
FROM generate_series(1, %(conversations)s) c;

INSERT INTO thena_django_run {run}
FROM (
    SELECT n, 1 + n * 7919::bigint %% %(conversations)s AS c,
        now() - (%(runs)s - n) * (interval '{days} days' / %(runs)s) AS at,
        CASE WHEN n > %(runs)s - 200 THEN 'waiting' WHEN n %% 50 = 0 THEN 'failed'
            WHEN n %% 97 = 0 THEN 'stopped' WHEN n %% 4999 = 0 THEN 'aborted'
            ELSE 'completed' END AS status
    FROM generate_series(1, %(runs)s) n
) generated;

CREATE TEMPORARY TABLE latest AS SELECT * FROM thena_django_run ORDER BY id DESC LIMIT {with_steps};
INSERT INTO thena_django_message {message} FROM latest, generate_series(1, 2) n;
INSERT INTO thena_django_step {step} FROM latest, generate_series(1, 4) n;

INSERT INTO thena_django_rating {rating} FROM thena_django_run WHERE exchange %% 11 = 0;

INSERT INTO thena_django_promptversion {promptversion} FROM generate_series(1, 3) n;
INSERT INTO thena_django_runprompt {runprompt} FROM thena_django_run ORDER BY id;

INSERT INTO thena_django_replay {replay};
INSERT INTO thena_django_replayresult {replayresult}
FROM thena_django_run WHERE tenant = 'small' LIMIT 1000;
"""
CONTACT = {
    # One tenant in a thousand is small, which is the hard case for an access policy.
    "tenant": "CASE WHEN c %% 1000 = 0 THEN 'small' ELSE 'large' END",
    "session_id": "'clinic:' || c",
    "phone_number": "'+55119' || (10000000 + c)",
    "phone_key": "(10000000 + c)::text",
    "contact_name": "(ARRAY['Ana ', 'João ', 'Bia '])[1 + c %% 3] || left(md5(c::text), 9)",
}
COLUMNS = {
    "Conversation": CONTACT
    | {"id": "c", "last_number": "2000000"}
    | {"held_at": "CASE WHEN c %% 100 = 0 THEN now() END"}
    | {"waiting_since": "CASE WHEN c %% 200 = 0 THEN now() END"},
    "Run": CONTACT
    | {
        "id": "(lpad(to_hex((extract(epoch FROM at) * 1000)::bigint), 12, '0')"
        " || left(md5(n::text), 20))::uuid",
        "workflow": "CASE WHEN n %% 9973 = 0 THEN 'admin_tree' ELSE 'admin_desk' END",
        "status": "status",
        "conversation_id": "c",
        "exchange": "n",
        **dict.fromkeys(["created_at", "due_at", "started_at"], "at"),
        "finished_at": "CASE WHEN status <> 'waiting' THEN at END",
        "reply": "repeat('You are booked for Thursday. ', 4)",
        "tokens": "500 + n %% 3000",
        "cost_usd": "(1 + n %% 20) / 10000.0",
        "elapsed": "exp(2 * random())",
    },
    "Message": {
        "run_id": "id",
        "conversation_id": "conversation_id",
        "exchange": "exchange",
        "sequence": "lpad(n::text, 6, '0')",
        "role": "(ARRAY['user', 'assistant'])[n]",
        "content": "reply",
    },
    "Rating": {
        "run_id": "id",
        "value": "CASE WHEN exchange %% 7 = 0 THEN 'down' ELSE 'up' END",
        "comment": "CASE WHEN exchange %% 13 = 0 THEN 'That is not what I asked.' ELSE '' END",
        "rated_at": "created_at",
    },
    "PromptVersion": {"id": "n", "agent": "'Desk'", "number": "n", "text": "'Be brief.'"}
    | {"published_at": "now()", "is_live": "n = 3"},
    # The code's prompt and three versions, each for a quarter of the runs.
    "RunPrompt": {
        "run_id": "id",
        "agent": "'Desk'",
        "tenant": "tenant",
        "version_id": "NULLIF((exchange - 1) * 4 / %(runs)s, 0)",
    },
    "Replay": {"id": "1", "version_id": "3", "status": "'completed'", "finished_at": "now()"},
    "ReplayResult": {"replay_id": "1", "run_id": "id", "status": "'done'", "repeat": "1"}
    | dict.fromkeys(["old", "new"], "jsonb_build_object('status', 'completed', 'reply', reply)"),
    "Step": {
        "run_id": "id",
        "number": "n",
        "parent_number": "NULLIF(1, n)",
        "kind": "(ARRAY['agent', 'model', 'tool', 'model'])[n]",
        "name": "CASE WHEN n = 1 THEN 'Desk' ELSE 'step_' || tokens %% 5 END",
        "status": "CASE WHEN tokens %% 31 = 0 THEN 'failed' ELSE 'completed' END",
        "started_at": "started_at",
        "ended_at": "started_at + interval '1 second'",
        "tool_calls": "(n IN (1, 3))::int",
    },
}
BLANKS = {"JSONField": "'[]'", "DateTimeField": "now()", "BooleanField": "false"}


def blank_for(field):
    if field.default is dict:
        return "'{}'"
    return BLANKS.get(field.get_internal_type(), "'0'" if field.has_default() else "''")


def select_for(name):
    """The columns and values of an INSERT. Required columns that nothing reads get a blank."""
    fields = django.apps.apps.get_model("thena_django", name)._meta.concrete_fields
    values = {
        field.column: blank_for(field) for field in fields if not (field.null or field.primary_key)
    } | COLUMNS[name]
    columns = ", ".join(f'"{column}"' for column in values)
    return f"({columns}) SELECT {', '.join(values.values())}"


def fill(runs):
    selects = {name.lower(): select_for(name) for name in COLUMNS}
    script = FILL.format(days=DAYS, with_steps=WITH_STEPS, **selects)
    sizes = {"runs": runs, "conversations": runs // RUNS_PER_CONVERSATION}
    with connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica")  # No foreign-key checks.
        cursor.execute(script, sizes)
        cursor.execute("RESET session_replication_role")
        cursor.execute("VACUUM ANALYZE")


def pages():
    run = Run.objects.filter(status="completed").latest("pk")
    old = Run.objects.earliest("pk")
    return {
        "Run list": "run/",
        "Run list, page 200": "run/?p=200",
        "Run list, failed (1 in 50)": "run/?status=failed",
        "Run list, aborted (1 in 5,000)": "run/?status=aborted",
        "Run list, a rare workflow": "run/?workflow=admin_tree",
        "Run list, not helpful (1 in 77)": "run/?rated=down",
        "Run list, comments of 30 days": "run/?rated=comment&ended=month",
        "Search by phone": f"run/?q={old.phone_key}",
        "Search by name": f"run/?q={old.contact_name.split()[1]}",
        "Search by a common name": "run/?q=joao",
        "Search by id": f"run/?q={old.pk}",
        "Search by the short id": f"run/?q={old.short_id}",
        "A run's page": f"run/{run.pk}/change/",
        "Inbox": "inbox/",
        "Inbox, mine": "inbox/?assigned=me",
        "Search by part of a phone": f"run/?q={old.phone_key[:5]}",
        "Search by a phone that nobody has": "run/?q=11998765432",
        "Badges": "notice/badges/",
        "Dashboard, 24 hours": "dashboard/",
        "Dashboard, 30 days": "dashboard/?period=month",
        "Four prompts side by side": PROMPTS,
        "A replay of 1,000 runs": REPLAY,
    }


def time_page(server, client, path, repeats):
    """Milliseconds for each request to Daphne, and the number of queries."""
    cookie = client.cookies[settings.SESSION_COOKIE_NAME].OutputString(attrs=[])
    request = urllib.request.Request(f"{server.url}{ADMIN}/{path}", headers={"Cookie": cookie})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with CaptureQueriesContext(connection) as queries:
        assert client.get(f"{ADMIN}/{path}").status_code == 200
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        with opener.open(request) as response:
            assert response.url == request.full_url and response.read()
        times.append(1000 * (time.perf_counter() - began))
    return times[1:], len(queries)


def time_changes(server, user, url_of, repeats):
    """Milliseconds from before an abort in this process until the page shows it."""
    shown = """(id) => { window.shownAt = new Promise((resolve) => new MutationObserver(() => {
        const part = document.querySelector(`tr:has([value="${id}"]), #thena-status`);
        if (part.textContent.includes("Aborted")) resolve(Date.now());
    }).observe(document.body, {subtree: true, childList: true, characterData: true})); }"""
    times = []
    with launch_chromium() as chromium:
        page = Browser(chromium).new_page()
        sign_in(page, server.url, user)
        for _ in range(repeats):
            run = queued()
            page.goto(server.url + url_of(run))
            expect(page.locator("#thena-live")).to_have_text("Live")
            page.evaluate(shown, str(run.pk))
            time.sleep(1.3)  # The page has settled, and the socket is between two polls.
            began = time.time()
            RunHandle(run.pk).abort()
            times.append(page.evaluate("window.shownAt") - 1000 * began)
    return times


def report(name, times, queries=""):
    print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} | {queries} |", flush=True)


def measure(repeats):
    with ModelServer() as model:
        thena = {
            "PROVIDERS": {"default": model.provider_settings()},
            "EMBEDDED_WORKER": False,
            "ACCESS_POLICY": "tests.admin.helpers.by_tenant",
        }
        with override_settings(THENA=thena), daphne(THENA=thena) as server:
            print("| | Median, ms | Slowest, ms | Queries |\n|---|---|---|---|")
            boss, client = make_user("boss", is_superuser=True), Client()
            client.force_login(boss)
            for name, path in pages().items():
                report(name, *time_page(server, client, path, repeats))
            permissions = "view_run", "view_promptversion", "view_replay"
            client.force_login(make_user("clerk", *permissions, tenant="small"))
            own = {"Run list": "run/", "Dashboard": "dashboard/"}
            own |= {"Prompts side by side": PROMPTS, "A replay": REPLAY}
            for name, path in own.items():
                report(f"{name}, a small tenant", *time_page(server, client, path, repeats))
            for name, url_of in {
                "its page": run_url,
                "the list": lambda _: f"{ADMIN}/run/",
            }.items():
                report(f"An abort shows on {name}", time_changes(server, boss, url_of, repeats))


@contextmanager
def own_database():
    original = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, serialize=False)
    try:
        yield
    finally:
        connections.close_all()
        connection.creation.destroy_test_db(original, verbosity=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    if connection.vendor != "postgresql" or not os.environ.get("REDIS_URL"):
        parser.error("Set DATABASE_URL to a PostgreSQL server and REDIS_URL to a Redis server.")
    if options.runs < 10_000 or options.repeats < 1:
        parser.error("It takes at least 10,000 runs and one repeat.")
    with own_database():
        fill(options.runs)
        measure(options.repeats)
    print(f"Load average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
