"""What a caller can make the server do is bounded before it is done."""

import json

import pytest
from asgiref.sync import sync_to_async
from django.db import connection
from pydantic import ValidationError

from thena_django.api.chat import consumer
from thena_django.api.parser import MAX_UNKNOWN_FIELDS, Input
from thena_django.models import ApiKey, Run
from thena_django.testing import run_queued, scripted

from .helpers import HELLO, Api, chat, make_user, refusal

TOO_BIG, TOO_OFTEN = (413, "limit_exceeded"), (429, "rate_limited")
TOO_MANY = (429, "too_many_watchers")
FLOOD = json.dumps(HELLO | {"state": [1] * 300_000})


def subclasses(cls):
    return {each for sub in cls.__subclasses__() for each in (sub, *subclasses(sub))}


def test_no_field_of_any_body_or_frame_draws_an_error_for_each_value():
    unknown = {f"k{number}": [] for number in range(20)}
    floods = [[None] * 20, [[]] * 20, [unknown] * 20, unknown]
    inputs = subclasses(Input)
    assert consumer.Start in inputs
    for cls in inputs:
        missing = sum(field.is_required() for field in cls.model_fields.values())
        for body in [unknown, *({name: flood} for name in cls.model_fields for flood in floods)]:
            try:
                cls.model_validate(body)
            except ValidationError as error:
                assert error.error_count() <= missing + MAX_UNKNOWN_FIELDS + 1, (cls, [*body])


def test_a_body_of_too_many_values_is_refused_unparsed_on_every_route(boss):
    run_id = boss.start()["id"]
    for body in (FLOOD, FLOOD.encode("utf-16")):
        for route in ("runs", f"runs/{run_id}/abort", "memory", "erase", "conversations/1/reply"):
            assert refusal(response := boss.post(route, body)) == TOO_BIG
            assert "272,144 values" in response.json()["detail"]
    response = boss.post("runs", HELLO | {"files": [{}] * 21})
    assert refusal(response) == TOO_BIG and "MAX_FILES" in response.json()["detail"]
    assert len(boss.post("runs", HELLO | {"budget": {"max_cost_usd": "9" * 99_999}}).content) < 3000


def test_the_fullest_valid_body_is_taken(backend):
    text = '\\",[{' * 20_000
    run = backend.start(message=text, data={"a": [0] * 131_000, "b": "\\"}, contact_name="\\")
    assert Run.objects.get(pk=run["id"]).messages.get().content == text


def test_a_state_of_many_notes_is_stored_in_order_by_few_statements(
    backend, django_assert_max_num_queries
):
    notes = [str(number) for number in range(5_000)]
    with django_assert_max_num_queries(20):
        backend.start(state=notes, tenant="north")
    assert Run.objects.get().memory_entries.filter(tenant="north").count() == 5_000
    with scripted("Hello.") as model:
        run_queued()
    assert model.requests[0].messages[0].content.endswith("\n- ".join(notes))


def test_refusals_count_towards_the_rate_limit(ana, backend, configure):
    configure(USER_RATE_LIMIT="3/h")
    run_id = ana.start()["id"]
    assert refusal(ana.post("runs", HELLO | {"message": 7}))[0] == 422
    assert refusal(ana.post(f"runs/{run_id}/stop", FLOOD)) == TOO_BIG
    assert refusal(ana.post("runs", HELLO)) == TOO_OFTEN
    assert refusal(ana.post("runs", "{"))[0] == 400

    for route in ("runs", f"runs/{run_id}/stop"):
        assert refusal(response := ana.post(route, FLOOD)) == TOO_OFTEN
        assert 3500 < int(response["Retry-After"]) <= 3600
    assert ana.post(f"runs/{run_id}/abort", {"reason": "Enough"}).status_code == 200
    Api(make_user("ben")).start()
    assert {refusal(backend.post("runs", FLOOD)) for _ in range(4)} == {TOO_BIG}


@pytest.mark.django_db(transaction=True)
async def test_refused_frames_count_too(ana, configure):
    configure(USER_RATE_LIMIT="2/h")
    async with chat(ana.headers) as socket:
        await socket.send_to(FLOOD)
        assert (await socket.next())["code"] == "limit_exceeded"
        assert (await socket.ask("start", workflow=7))["code"] == "invalid_input"
        assert (await socket.ask("start", workflow=7))["code"] == "rate_limited"
        await socket.send_to(FLOOD)
        assert (await socket.next())["code"] == "rate_limited"
        assert (await socket.ask("ping"))["type"] == "pong"
    assert refusal(await sync_to_async(ana.post)("runs", HELLO)) == TOO_OFTEN


@pytest.mark.django_db(transaction=True)
def test_a_user_has_only_so_many_streams_and_waits_and_a_back_end_more(ana, backend, configure):
    configure(MAX_WATCHERS_PER_USER=2, MAX_WATCHERS_PER_BACKEND=3)
    run = f"runs/{ana.start()['id']}"
    for caller, limit, name in ((ana, 2, "PER_USER"), (backend, 3, "PER_BACKEND")):
        streams = [caller.get(f"{run}/events") for _ in range(limit)]
        for route in (f"{run}/events", f"{run}?wait=1"):
            assert refusal(response := caller.get(route)) == TOO_MANY
            assert name in response.json()["detail"]
        assert refusal(caller.post("runs?wait=1", HELLO)) == TOO_MANY
        assert (caller.get(run).status_code, Run.objects.count()) == (200, 1)
        streams.pop().close()
        assert [caller.get(f"{run}?wait=0.01").status_code for _ in range(2)] == [200, 200]
        for stream in streams:
            stream.close()


@pytest.mark.django_db(transaction=True)
async def test_a_socket_counts_once_or_for_each_run_that_it_follows(ana, configure):
    configure(MAX_WATCHERS_PER_USER=2)
    async with chat(ana.headers) as socket:
        first, second = [(await socket.ask("start", **HELLO))["run"]["id"] for _ in range(2)]
        assert (await socket.ask("follow", run_id=second))["type"] == "run"
        assert (await socket.ask("start", **HELLO))["code"] == "too_many_watchers"
        async with chat(ana.headers) as other:
            assert (await other.next())["code"] == "too_many_watchers"
            assert (await other.receive_output(20))["code"] == 4429
        await socket.send_json_to({"type": "abort", "run_id": first})
        await socket.until("run.finished")
        while (answer := await socket.ask("start", **HELLO))["type"] != "run":
            assert answer["code"] == "too_many_watchers"  # Its follower is only just ending.
    async with chat(ana.headers) as one, chat(ana.headers) as other:
        assert [(await each.ask("ping"))["type"] for each in (one, other)] == ["pong"] * 2
    assert await Run.objects.acount() == 3


@pytest.mark.django_db(transaction=True)
def test_a_key_that_was_not_used_lately_reads_a_read_only_database(ana):
    is_sqlite = connection.vendor == "sqlite"
    switch = "PRAGMA query_only = " if is_sqlite else "SET default_transaction_read_only = "
    with connection.cursor() as cursor:
        cursor.execute(switch + "on")
        try:
            assert ana.get("runs").status_code == 200
            assert refusal(ana.post("runs", HELLO)) == (503, "unavailable")
        finally:
            cursor.execute(switch + "off")
    assert ApiKey.objects.get().last_used_at is None
