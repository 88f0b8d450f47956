import json
from urllib.parse import urlencode

import pytest
from django.db import OperationalError, connection

from thena_django import DefinitionError, Workflow, register
from thena_django.models import Message, Run
from thena_django.testing import run_queued, scripted

from .helpers import HELLO, ROOT, refusal


def nested(depth):
    return json.dumps(HELLO)[:-1] + ', "data": ' + '{"a":' * depth + "1" + "}" * (depth + 1)


MALFORMED, INVALID = (400, "malformed_request"), (422, "invalid_input")
TOO_BIG = (413, "limit_exceeded")
BODIES = [
    ("", INVALID, "Field required"),
    ("{", MALFORMED, "not valid JSON"),
    (b'{"message": "\xff"}', MALFORMED, "not valid JSON"),
    ("[]", MALFORMED, "must be an object"),
    ("null", MALFORMED, "must be an object"),
    ('{"data": {"a": NaN}}', MALFORMED, "NaN"),
    ('{"data": {"a": ' + "9" * 5000 + "}}", MALFORMED, "not valid JSON"),
    (json.dumps(HELLO)[:-1] + ', "data": {"a": 1e999}}', INVALID, "not a finite number"),
    (nested(65), TOO_BIG, "MAX_JSON_DEPTH"),
    (nested(500), TOO_BIG, "MAX_JSON_DEPTH"),
    (nested(100_000), TOO_BIG, "MAX_JSON_DEPTH"),
    (" " * 3_000_000, TOO_BIG, "DATA_UPLOAD_MAX_MEMORY_SIZE"),
    ({"workflow": "api.cht"}, (422, "unknown_workflow"), "Did you mean 'api.chat'?"),
    ({"workflow": "\ud800\x00" * 9999}, (422, "unknown_workflow"), "No workflow"),
    ({"message": " \x00"}, INVALID, "empty"),
    ({"message": 7}, INVALID, "body.message"),
    ({"message": "x" * 100_001}, TOO_BIG, "MAX_MESSAGE_LENGTH"),
    ({"sesion_id": "s"}, INVALID, "body.sesion_id"),
    ({"\ud800": 1}, INVALID, "body"),
    ({"session_id": "x" * 256}, TOO_BIG, "session_id"),
    ({"session_id": "x" * 250, "act_as": False}, TOO_BIG, "session_id has 250"),
    ({"data": ["only-for-tools"]}, INVALID, "body.data"),
    ({"data": {"a": "only-for-tools" * 20_000}}, TOO_BIG, "MAX_DATA_BYTES"),
    ({"state": "one"}, INVALID, "body.state"),
    ({"on_busy": "later"}, INVALID, "'merge'"),
    ({"on_busy": "\ud800"}, INVALID, "body.on_busy"),
    ({"run_at": "soon"}, INVALID, "body.run_at"),
    ({"run_at": "0001-01-01T00:00:00+14:00"}, INVALID, "out of range"),
    ({"budget": {"max_tokens": -1}}, INVALID, "body.budget.max_tokens"),
    ({"budget": {"max_tokens": 10**400}}, INVALID, "max_tokens"),
    ({"budget": {"max_cost_usd": "1e999999"}}, INVALID, "max_cost_usd"),
    ({"budget": {"max_cost_usd": "\ud800"}}, INVALID, "max_cost_usd"),
]


def test_bad_body_is_refused_with_its_cause_and_nothing_is_stored(backend):
    for body, expected, cause in BODIES:
        response = backend.post("runs", HELLO | body if isinstance(body, dict) else body)
        assert refusal(response) == expected, ascii(body)[:80]
        assert cause in response.json()["detail"]
        assert b"only-for-tools" not in response.content and len(response.content) < 2_000
    assert not Run.objects.exists()


def test_bad_address_is_refused(boss):
    run_id = boss.start()["id"]
    missing = (404, "not_found")
    expected = {
        "": missing,
        "nothing": missing,
        "runs/": missing,
        "docs/../settings.py": missing,
        f"runs/{'0' * 32}": missing,
        f"conversations/{10**30}/messages": missing,
        f"approvals/{10**30}": missing,
        "runs/7": INVALID,
        "runs/%00": INVALID,
        "conversations/x": INVALID,
        "runs?cursor=x": INVALID,
        "runs?cursor=%00%ff:%ed%a0%80": INVALID,
        f"runs?conversation_id={10**30}": INVALID,
        "runs?limit=0": INVALID,
        "runs?limit=201": INVALID,
        "runs?status=busy": INVALID,
        "runs?" + "a=1&" * 2000: MALFORMED,
        f"runs/{run_id}?wait=nan": INVALID,
        f"runs/{run_id}?wait=301": INVALID,
        f"runs/{run_id}/events?after=%00": INVALID,
        "chat": (426, "websocket_required"),
        "erase": (405, "method_not_allowed"),
    }
    assert {route: refusal(boss.get(route)) for route in expected} == expected
    assert boss.send("PUT", "runs")["Allow"] == "GET, POST"
    assert refusal(boss.post("runs", HELLO, {"Idempotency-Key": "k" * 256})) == TOO_BIG
    assert refusal(boss.client.post(ROOT + "runs", HELLO)) == MALFORMED  # A form.


def test_odd_filters_match_nothing(boss):
    boss.start()
    for query in ("workflow=%00", "tenant=%00", "session_id=%ff"):
        assert boss.items(f"runs?{query}") == []


def test_nul_and_lone_surrogates_are_cleaned_and_the_run_works(backend):
    odd = "a\x00b\ud800"
    fields = dict.fromkeys(("message", "session_id", "contact_name", "tenant"), odd)
    run = backend.start(**fields, data={odd: odd}, state=[odd])
    with scripted("Fine."):
        run_queued()
    assert Message.objects.get(role="user").content == "ab\ufffd"
    (found,) = backend.items(f"runs?{urlencode({'session_id': run['session_id']})}")
    assert found["reply"] == "Fine."


def test_longest_message_fits_however_it_is_escaped(backend):
    backend.start(message="😀" * 100_000)
    assert len(Message.objects.get().content) == 100_000


def test_fault_of_the_sites_own_is_reported_to_django_and_not_to_the_caller(ana, caplog):
    register("broken", allow_users=True)(type("Broken", (Workflow,), {"steps": ["inner detail"]}))
    with pytest.raises(DefinitionError):
        ana.post("runs", HELLO | {"workflow": "broken"})
    ana.client.raise_request_exception = False
    response = ana.post("runs", HELLO | {"workflow": "broken"})
    assert refusal(response) == (500, "server_error")
    assert b"inner detail" not in response.content and "inner detail" in caplog.text


def test_database_that_is_away_is_a_503(ana):
    def refuse(*query):
        raise OperationalError("connection refused")

    with connection.execute_wrapper(refuse):
        assert refusal(ana.get("runs")) == (503, "unavailable")
