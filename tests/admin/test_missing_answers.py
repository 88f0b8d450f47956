"""What the datasets could not answer: how it is listed, answered and erased."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from tests.execution.helpers import agent, workflow
from thena_django import (
    RunHandle,
    ambient,
    erase,
    export_person,
    rate,
    recall,
    tool,
    transfer_to_human,
)
from thena_django.memory import MemoryScope, add_entry, cite, recall_facts, search, search_tool
from thena_django.models import MemoryEntry, MissingAnswer, Run
from thena_django.testing import call, run_queued, scripted

from .helpers import ADMIN, by_tenant, confirm, executed, listed, make_user, text_of

pytestmark = pytest.mark.django_db

LIST = f"{ADMIN}/missinganswer/"
ALL = ("view_missinganswer", "handle_missinganswer", "add_memoryentry")
ANSWER = {"question": "Parking?", "answer": "It is free.", "dataset": "clinic"}
PARKING = call("search_clinic", query="parking")


@tool(needs_approval=True)
def book() -> str:
    return "Booked"


@pytest.fixture(autouse=True)
def desk(configure):
    configure(ACCESS_POLICY=by_tenant)
    agent(tools=[search_tool("clinic"), recall_facts, transfer_to_human, book])


@pytest.fixture
def rita(client):
    client.force_login(make_user("rita", *ALL, tenant="north"))
    return client


def ask(*answers, session_id="ana", tenant="north", **options):
    options |= {"session_id": session_id, "tenant": tenant, "workflow": "desk"}
    return executed(*answers, message="Can I <b>park</b>?", **options)


def stored():
    return list(MissingAnswer.objects.order_by("pk").values_list("cause", "query", "status"))


def page_of(run):
    return f"{LIST}{run.missing_answers.get().pk}/change/"


def test_each_cause_is_listed_once_with_its_question(rita):
    run = ask([PARKING, call(recall_facts, query="car")], PARKING, call(book))
    confirm(rita, "missinganswer", "dismiss", run.missing_answers.all())
    RunHandle(run.pk).approve(run.approvals.get().call_id)
    with scripted(call(transfer_to_human, reason="Wants a\nspace"), "One moment."):
        run_queued()
    rate(run.pk, "down")
    rate(run.pk, "down", comment="No help")
    assert stored() == [
        ("not_found", "parking", "dismissed"),
        ("hand_off", "Wants a space", "open"),
        ("thumb_down", "", "open"),
    ]
    page = text_of(rita.get(LIST, {"q": "park"}))
    assert page.count("Can I <b>park</b>?") == 2 and "No help" in page and "Wants a space" in page
    assert len(listed(rita.get(LIST, {"show": "dismissed"}))) == 1
    rate(run.pk, "up")
    assert len(listed(rita.get(LIST))) == 1


def test_an_answer_is_found_and_closes_the_same_search_in_its_tenant(rita):
    run = ask(PARKING, "I do not know.", contact_name="Ana Souza", phone_number="+5511987654321")
    ask(call("search_clinic", query="Parking"), "No idea.", session_id="bia")
    south = ask(PARKING, "No idea.", tenant="south")
    assert len(listed(rita.get(LIST))) == 2
    assert rita.post(page_of(south), ANSWER).status_code == 404
    assert rita.get(page_of(run)).context["form"].initial == {
        "question": "parking",
        "dataset": "clinic",
    }
    refused = {
        "Ask Ana.": "name or phone",
        "Call 98765-4321.": "name or phone",
        "x" * 3_000: "2,000",
    }
    for answer, problem in refused.items():
        assert problem in text_of(rita.post(page_of(run), ANSWER | {"answer": answer}))
    assert not MemoryEntry.objects.exists()

    for _ in range(2):
        assert rita.post(page_of(run), ANSWER).url == LIST
    north = MemoryScope(tenant="north", dataset="clinic")
    assert [hit.text for hit in search(north, "parking")] == ["Parking?\nIt is free."]
    ask(PARKING, "It is free.", session_id="caio")
    assert [status for *_, status in stored()] == ["answered", "answered", "open"]


def test_answering_takes_both_permissions_and_a_dataset_within_reach(client, configure):
    page = page_of(ask(PARKING, "No idea."))
    for lacking in ALL[1:]:
        client.force_login(make_user(lacking, *set(ALL) - {lacking}, tenant="north"))
        assert "Add an answer" not in text_of(client.get(LIST)) + text_of(client.get(page))
        assert client.post(page, ANSWER).status_code == 403
    configure(ACCESS_POLICY=lambda user, rows: rows.none() if rows.model is MemoryEntry else rows)
    client.force_login(make_user("rita", *ALL))
    assert "not within your reach" in text_of(client.post(page, ANSWER))
    assert not MemoryEntry.objects.exists()


def test_they_go_with_their_person_and_with_old_runs():
    ask(PARKING, "No idea.")
    rate(ask("Hi", session_id="bia").pk, "down")
    exported = export_person(session_id="ana")["rows"]["thena_django.MissingAnswer"]
    assert [row["query"] for row in exported] == ["parking"]
    erase(session_id="ana")
    assert stored() == [("thumb_down", "", "open")]
    Run.objects.update(finished_at=timezone.now() - timedelta(days=40))
    call_command("thena_prune", "--days", "30", verbosity=0)
    assert stored() == []


def test_a_search_whose_hits_the_reply_does_not_cite_is_listed():
    add_entry(MemoryScope(dataset="clinic"), "Parking is free.", source="Desk")
    agent("citing", tools=[search_tool("clinic", cite=True)])
    executed(PARKING, f"It is free {cite('Desk')}.", workflow="citing")
    executed(PARKING, RuntimeError("Down"), workflow="citing")
    executed(PARKING, "It is free.", workflow="desk")
    assert stored() == []
    executed(PARKING, "I do not know.", workflow="citing")
    assert stored() == [("uncited", "parking", "open")]


def test_the_playground_stays_out(admin_client):
    admin_client.post(f"{ADMIN}/playground/", {"workflow": "desk", "message": "Hi"})
    with scripted(PARKING, call(transfer_to_human, reason="Parking"), "One moment."):
        run_queued()
    rate(Run.objects.get(status="completed", is_playground=True).pk, "down")
    assert stored() == []


def test_a_run_lists_few_and_none_of_another_person_even_if_it_fails():
    def look(ctx):
        with ambient(session_id="bia"):
            recall("Bia's car", dataset="clinic")
        for number in range(9):
            recall(f"{number} \x00" + "é" * 500, dataset="clinic")
        raise RuntimeError

    workflow(look, registered_as="looking")
    assert executed(workflow="looking", session_id="ana").status == "failed"
    assert [(query[0], len(query)) for _, query, _ in stored()] == [(n, 300) for n in "01234"]
