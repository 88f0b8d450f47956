from datetime import timedelta

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.admin.helpers import (
    ADMIN,
    UPDATE,
    executed,
    failed,
    listed,
    queued,
    run_url,
    text_of,
    waiting,
)
from thena_django.models import Run, Worker
from thena_django.testing import call

RUNS = f"{ADMIN}/run/"


def test_a_row_says_who_what_and_how_much(desk, configure):
    configure(PRICES={"scripted": {"input": 100, "output": 100}})
    done = executed("See you then.", contact_name="Ana", phone_number="+5511900000001")
    waiting(contact_name="Bia")
    failed(contact_name="Caio")
    text = text_of(desk.get(RUNS))
    assert f"Ana +5511900000001 Completed admin_desk {done.short_id} See you then." in text
    assert f"≈${done.cost_usd.normalize()} ≈{done.tokens} tokens" in text
    assert "refund needs approval" in text
    assert "RuntimeError: The model is away." in text
    assert text.index("Caio") < text.index("Bia") < text.index("Ana")


def test_a_phone_is_found_however_it_is_typed(desk):
    ana = queued(phone_number="+5511987654321", session_id="a")
    no_ninth_digit = queued(phone_number="+551187654321")
    elsewhere = queued(phone_number="+5521987654321", session_id="b")
    american = queued(phone_number="+14155550123")
    mexican = queued(phone_number="+5215512340001")
    landline = queued(phone_number="+554133650001")
    for typed, wanted in {
        "+5511987654321": {ana, no_ninth_digit},
        "+55 (11) 98765-4321": {ana, no_ninth_digit},
        "011 8765.4321": {ana, no_ninth_digit},
        "0 15 11 98765 4321": {ana, no_ninth_digit},
        "\u202a+55\u00a011\u00a098765\u20114321\u202c": {ana, no_ninth_digit},
        "https://wa.me/5511987654321": {ana, no_ninth_digit},
        "551187654321@s.whatsapp.net": {ana, no_ninth_digit},
        "(21) 98765-4321": {elsewhere},
        "98765-4321": {ana, no_ninth_digit, elsewhere},
        "4321": {ana, no_ninth_digit, elsewhere},
        "98765": {ana, no_ninth_digit, elsewhere},
        "+5511987": {ana},
        "+55 11 98765": {ana, no_ninth_digit},
        "+11": set(),
        "(415) 555-0123": {american},
        "001 415 555 0123": {american},
        "(31) 98765-4321": set(),
        "+52 55 1234 0001": {mexican},
        "(41) 3365-0001": {landline},
        "(41) 93365-0001": set(),
    }.items():
        assert set(listed(desk.get(RUNS, {"q": typed}))) == wanted, typed


def test_search_by_id_session_and_name(desk):
    joao = queued(contact_name="João Ângelo", session_id="web:17")
    alone = queued(contact_name="Joana (mãe)")
    for typed, wanted in {
        str(joao.pk): {joao},
        joao.pk.hex.upper(): {joao},
        alone.short_id: {alone},
        str(alone): {alone},
        "web:17": {joao},
        "angelo JOAO": {joao},
        "ÂNGELO": {joao},
        "joa": {joao, alone},
        "(mae)": {alone},
        "%": set(),
        ".*[\\": set(),
    }.items():
        assert set(listed(desk.get(RUNS, {"q": typed}))) == wanted, typed


def test_a_run_is_found_by_the_name_that_it_shows(desk):
    before = queued(contact_name="Ana Souza", session_id="s1")
    queued(contact_name="Aninha", session_id="s1")
    assert before in listed(desk.get(RUNS, {"q": "souza"}))


def test_filters(desk):
    done, broken = executed("Hi", tenant="north"), failed(workflow="admin_two_steps")
    fresh = queued(session_id="s1")
    Run.objects.filter(pk=done.pk).update(created_at=timezone.now() - timedelta(hours=2))
    for query, wanted in {
        "status=failed": [broken],
        "status=queued": [fresh],
        "status=unfinished": [fresh],
        "workflow=admin_two_steps": [broken],
        "workflow=removed": [],
        "tenant=north": [done],
        "tenant=nobody": [],
        "period=hour": [fresh, broken],
        "period=day&status=completed": [done],
        f"conversation={fresh.conversation_id}": [fresh],
    }.items():
        assert listed(desk.get(f"{RUNS}?{query}")) == wanted, query


def test_paging_reaches_every_run_without_counting_them_all(desk):
    runs = Run.objects.bulk_create(Run(workflow="admin_desk") for _ in range(560))
    assert "More than 200 runs" in text_of(desk.get(RUNS))
    last = desk.get(RUNS, {"p": 12})
    assert listed(last) == sorted(runs, key=lambda run: run.pk, reverse=True)[550:]
    assert "560 runs Previous Page 12" in text_of(last) and "Next" not in text_of(last)


def test_an_update_holds_only_the_live_regions(desk):
    queued(contact_name="Ana")
    text = text_of(desk.get(RUNS, headers=UPDATE))
    assert "Ana" in text and "Log out" not in text


def test_the_number_of_queries_does_not_grow_with_the_rows(desk):
    def add_runs(times):
        for _ in range(times):
            waiting(session_id=f"s{Run.objects.count()}", state=["A note"])
        return executed(*[call("look_up", query="x")] * times, "Done.", session_id="same")

    def count_queries(run):
        lists = ("run", "dashboard", "approval", "conversation", "message", "memoryentry")
        conversation = f"{ADMIN}/conversation/{run.conversation_id}/change/"
        counts = []
        for url in [run_url(run), conversation, *(f"{ADMIN}/{name}/" for name in lists)]:
            desk.get(url)  # Content types are cached from now on.
            with CaptureQueriesContext(connection) as queries:
                assert desk.get(url).status_code == 200
            counts.append(len(queries))
        return counts

    add_runs(1)  # With no earlier messages, a run's page would not ask for their files.
    assert count_queries(add_runs(1)) == count_queries(add_runs(4))


@pytest.mark.parametrize("page", ["run/", "dashboard/", "worker/", "run/{}/change/"])
def test_a_warning_while_queued_runs_have_no_worker(desk, page):
    now = timezone.now()
    url = f"{ADMIN}/{page.format(queued().pk)}"
    queued(run_at=now + timedelta(days=1))
    assert "1 run is queued and no worker is alive." in text_of(desk.get(url))

    soon = now + timedelta(minutes=5)
    Worker.objects.create(name="w", capacity=9, heartbeat_at=now, expires_at=soon)
    assert "no live worker knows: admin_desk." in text_of(desk.get(url))

    Worker.objects.update(workflows=["admin_desk"])
    assert "is queued" not in text_of(desk.get(url))


def test_no_column_is_hidden_by_a_relation_of_the_same_name():
    for model, each in admin.site._registry.items():
        related = {field.name for field in model._meta.related_objects}
        assert not {name for name in each.list_display if hasattr(each, str(name))} & related, model
