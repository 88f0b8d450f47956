"""Erasing and exporting a person from the admin."""

import json
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection, models
from django.test.utils import isolate_apps
from django.utils import timezone

from tests.admin.helpers import ADMIN, by_tenant, choose, executed, make_user, queued, text_of
from tests.admin.test_browser import STRICT, wsgi_server
from tests.messaging.helpers import everything_stored, exchange
from tests.messaging.payloads import ANA, BIA, BIA_ID, meta, text
from tests.support.browser import expect, sign_in
from thena_django.evals import keep_case
from thena_django.models import Conversation, InboundMessage, Replay, Run

PERSON = f"{ADMIN}/conversation/person/"
PHONE = {"phone_number": f"+{ANA}"}
ERASING = ("view_conversation", "delete_conversation", "delete_run")
READING = (
    "view_run",
    "view_run_data",
    "view_attachment",
    "view_inboundmessage",
    "view_memoryentry",
    "view_notice",
)


def erase(client, form, shown=None):
    shown = shown or client.post(PERSON, form)
    return client.post(PERSON, form | {"erase": shown.context["holdings"].fingerprint}, follow=True)


def test_deleting_says_what_stays_and_erasing_removes_it(
    transactional_db, settings, cloud, model, page, boss
):
    exchange(meta(text("by id", phone=None)), meta(text("by phone", user=None)))
    exchange(meta(text("by both")), f"Unreadable, from {ANA}".encode())
    queued("Remind Ana", run_at=timezone.now() + timedelta(days=1), **PHONE)
    ana = Conversation.objects.get(continued_in=None)
    exchange(meta(text("Bia's words", phone=BIA, user=BIA_ID)))
    settings.ROOT_URLCONF, settings.MIDDLEWARE = STRICT.values()
    left = ["Joined conversation", "Scheduled run", "Not understood"]
    with wsgi_server() as server:
        sign_in(page, server.url, boss)
        page.goto(f"{server.url}{ADMIN}/conversation/{ana.pk}/delete/")
        expect(page.locator("#thena-stays .thena-tag")).to_have_text(left)
        page.get_by_role("link", name="Erase the person instead").click()
        for kind in left:
            expect(page.locator("#thena-goes")).to_contain_text(kind)
        with page.expect_download() as download:
            page.get_by_role("button", name="Export as JSON").click()
        rows = json.loads(download.value.path().read_text())["rows"]
        assert len(rows["thena_django.Conversation"]) == 2
        # What is typed after the search is not what was shown, and so is not erased.
        page.get_by_label("Phone").fill(f"+{BIA}")
        page.get_by_role("button", name="Erase").click()
        expect(page.get_by_text("The person's data was erased.")).to_be_visible()
        page.close()
    assert ANA[-8:] not in everything_stored() and "Bia's words" in everything_stored()
    assert [entry.object_repr for entry in LogEntry.objects.all()] == ["A person's data"]


def test_the_counts_shown_are_those_erased_and_only_what_was_shown_goes(desk):
    executed("Hi", session_id="ana", **PHONE)
    shown = desk.post(PERSON, PHONE)
    assert "Conversations: 1" in text_of(shown) and "Messages: 2" in text_of(shown)
    queued(session_id="ana again", **PHONE)
    again = erase(desk, PHONE, shown)
    assert "this list has changed" in text_of(again) and Run.objects.count() == 2
    assert "was erased" in text_of(erase(desk, PHONE, again)) and not Run.objects.exists()
    assert "Nothing was left to erase" in text_of(erase(desk, PHONE, again))
    assert LogEntry.objects.count() == 1


def test_the_page_lists_former_owners_and_other_tenants_as_staying(desk, cloud, model):
    exchange(meta(text("Mine", at=1_790_000_000)), meta(text("Moved", phone=BIA, at=1_790_000_010)))
    exchange(meta(text("Now mine", user="BR.55", at=1_790_000_020)))
    south = queued(tenant="south", **PHONE)
    former, owner = Conversation.objects.order_by("pk")
    page = desk.get(f"{ADMIN}/conversation/{owner.pk}/person/")
    assert list(page.context["former_owners"]["conversations"]) == [former]
    assert f"In other tenants: {south} south" in text_of(page)


def test_the_page_says_that_notices_with_text_stay_where_they_went(desk, configure):
    for includes_text in (False, True):
        configure(NOTICES={"desk": {"EMAIL": ["a@clinic.example"], "INCLUDE_TEXT": includes_text}})
        assert ("left by e-mail" in text_of(desk.post(PERSON, PHONE))) is includes_text


def test_deleting_many_says_what_stays_in_general(desk):
    rows = [queued(session_id=name).conversation for name in ("ana", "bia")]
    page = choose(desk, "conversation", "delete", rows)
    assert "such as reminders" in text_of(page) and PERSON in page.text


def test_a_playground_chat_does_not_stand_for_the_phone_that_it_borrowed(desk):
    queued(session_id="ana", **PHONE)
    desk.post(f"{ADMIN}/playground/", {"workflow": "admin_desk", "message": "Hi"} | PHONE)
    chat = Conversation.objects.exclude(session_id="ana").get()
    page = desk.get(f"{ADMIN}/conversation/{chat.pk}/person/")
    assert page.context["holdings"].conversations == [chat.pk]


def test_staff_reach_only_their_own_tenants_rows(client, db, configure):
    configure(ACCESS_POLICY=by_tenant)
    for tenant in ("north", "south"):
        queued(f"I am in the {tenant}", session_id="ana", tenant=tenant, **PHONE)
        queued(tenant=tenant, **PHONE)
    InboundMessage.objects.create(tenant="south", payload=ANA, written_at=timezone.now())
    client.force_login(make_user("clerk", *ERASING, *READING, tenant="north"))
    shown, exported = client.post(PERSON, PHONE), client.post(PERSON, PHONE | {"export": ""})
    assert "south" not in shown.text + exported.text and "in the north" in exported.text
    assert "outside your reach" in text_of(shown)
    assert LogEntry.objects.get().change_message == "Export"
    erase(client, PHONE)
    assert [run.tenant for run in Run.objects.all()] == ["south", "south"]
    assert InboundMessage.objects.exists()


@pytest.mark.parametrize(("granted", "refused"), [(ERASING[1:], "export"), (READING, "erase")])
def test_erasing_and_exporting_each_take_their_permissions(client, db, granted, refused):
    queued(**PHONE)
    client.force_login(make_user("clerk", "view_conversation", *granted))
    shown = client.post(PERSON, PHONE)
    assert shown.status_code == 200 and f'name="{refused}"' not in shown.text
    form = PHONE | {refused: shown.context["holdings"].fingerprint}
    assert client.post(PERSON, form).status_code == 403


def test_an_export_with_test_cases_or_replays_takes_the_permission_to_view_them(client, db):
    def is_exported(*more):
        client.force_login(make_user(f"clerk {len(tries)}", "view_conversation", *READING, *more))
        tries.append(answer := client.post(PERSON, PHONE | {"export": ""}))
        return "Content-Disposition" in answer

    tries, run = [], executed("Hi", **PHONE)
    assert is_exported()
    keep_case(run)
    Replay.objects.create(change={}).results.create(run=run)
    assert not is_exported("view_evalcase") and not is_exported("view_replay")
    assert "Nothing was exported" in text_of(tries[-1])
    assert is_exported("view_evalcase", "view_replay")


def test_bad_input_is_named(desk):
    for form, problem in [
        ({}, "Give a phone, a session or a user."),
        ({"phone_number": "+"}, "A phone needs digits."),
        ({"user": "nobody"}, "No user has that username."),
        ({"session_id": "a\x00"}, "Null characters"),
    ]:
        assert problem in text_of(desk.post(PERSON, form | {"erase": "x"}))


def test_a_record_that_protects_the_person_stops_erasing_and_not_exporting(desk, monkeypatch):
    conversation = queued(session_id="ana", **PHONE).conversation
    with isolate_apps("tests.site"):

        class Invoice(models.Model):  # noqa: DJ008
            conversation = models.ForeignKey(Conversation, models.PROTECT, related_name="+")

            class Meta:
                app_label = "site"

    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE site_invoice (id integer, conversation_id integer)")
    Invoice.objects.create(id=1, conversation=conversation)
    fields, key = Conversation._meta.get_fields, Invoice._meta.get_field("conversation")
    monkeypatch.setattr(
        Conversation._meta,
        "get_fields",
        lambda **options: (*fields(**options), *[key.remote_field][: "include_hidden" in options]),
    )
    assert "It cannot be erased" in text_of(erase(desk, PHONE))
    assert "thena_django.Run" in desk.post(PERSON, PHONE | {"export": ""}).json()["rows"]
