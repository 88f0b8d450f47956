"""Keeping, editing, importing and exporting test cases."""

import json

from django.contrib.admin.models import LogEntry
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.admin.helpers import ADMIN, UPDATE, by_tenant, confirm, make_user, run_url, text_of
from thena_django.evals import keep_case
from thena_django.models import EvalCase, Run
from thena_django.testing import call

from .helpers import asked, filled, replay_url, replayed

CASES = f"{ADMIN}/evalcase/"


def upload(client, *lines, **choices):
    text = "\r\n".join(each if isinstance(each, str) else json.dumps(each) for each in lines)
    file = SimpleUploadedFile("cases.jsonl", text.encode("utf-8-sig"))
    return text_of(client.post(f"{CASES}add/", {"file": file, **choices}, follow=True))


def test_one_click_keeps_a_run_and_its_data_stays_hidden(desk):
    asked("Earlier", "Noted.", session_id="ana")
    run = asked("Books", call("book", slot=3), "Done.", session_id="ana", data={"pin": "s3cret"})
    assert "Keep as test case" in text_of(desk.get(run_url(run)))
    answers = [desk.post(run_url(run, "keep"), headers=UPDATE).json()["level"] for _ in range(2)]
    assert answers == ["success", "warning"]
    url = f"{CASES}{EvalCase.objects.get().pk}/change/"
    assert url in desk.get(run_url(run)).text
    assert "s3cret" in desk.get(url).text and "Earlier" in desk.get(url).text

    desk.force_login(make_user("clerk", "view_evalcase"))
    page = text_of(desk.get(url))
    assert "book(slot=3)" in page and "s3cret" not in page and "Earlier" not in page
    assert desk.post(url, {"name": "Mine"}).status_code == 403
    assert desk.post(f"{CASES}export/").status_code == 403


def test_a_case_does_not_show_earlier_messages_that_the_policy_hides(desk, configure):
    hidden = asked("Confidential", "Noted.", session_id="ana")
    case = keep_case(asked("Hi", "Hello.", session_id="ana"))
    pages = [f"{CASES}{case.pk}/change/", replay_url(replayed(desk, "Oi.", "?cases=1"))]
    viewing = ("evalcase", "replay", "conversation", "run_data")
    desk.force_login(make_user("clerk", *(f"view_{name}" for name in viewing)))

    def quoting():
        answers = [*map(desk.get, pages), desk.post(f"{CASES}export/", follow=True)]
        return [(each.status_code, "Confidential" in each.text) for each in answers]

    configure(ACCESS_POLICY=lambda user, rows: rows)
    assert quoting() == [(200, True)] * 3
    configure(
        ACCESS_POLICY=lambda _, rows: rows.exclude(pk=hidden.pk) if rows.model is Run else rows
    )
    assert quoting() == [(200, False)] * 3


def test_expectations_are_edited_without_json(desk):
    case = keep_case(asked("Books", call("book", slot=3, room=" A\n1"), "Done."))
    url, before = f"{CASES}{case.pk}/change/", case.expectations
    first_page = page = desk.get(url)
    assert "Nothing was changed." in text_of(desk.post(url, filled(page), follow=True))

    for wanted in ("never_calls:book", "says", "rubric"):
        page = desk.post(url, filled(page) | {"add": wanted})
    typed = {
        "expectation-0-argument-0": "three",
        "expectation-1-remove": "on",
        "expectation-2-argument-1": "12",
        "expectation-2-argument-2": "return",
        "expectation-2-argument-3": "false",
        "expectation-4-text": "Polite.\r\nBrief.",
    }
    page = desk.post(url, filled(page) | typed)
    assert "Write a whole number." in page.text and "This field is required." in page.text
    assert EvalCase.objects.get().expectations == before

    mended = {"expectation-0-argument-0": "4", "expectation-3-text": "done"}
    assert desk.post(url, filled(page) | mended).status_code == 302
    never = {"room": "12", "kind": "return", "is_urgent": False}
    saved = [
        {"kind": "calls", "tool": "book", "arguments": {"slot": 4, "room": " A\n1"}},
        {"kind": "never_calls", "tool": "book", "arguments": never},
        {"kind": "says", "text": "done"},
        {"kind": "rubric", "text": "Polite.\nBrief."},
    ]
    assert EvalCase.objects.get().expectations == saved

    assert desk.post(url, filled(first_page) | {"name": "Late"}).status_code == 409
    for bad in ("{", "[]", '{"kind": []}', '{"kind": "calls"}'):
        assert desk.post(url, filled(first_page) | {"expectation": bad}).status_code == 400
    assert EvalCase.objects.get().expectations == saved


def test_an_export_imports_again_and_a_bad_file_is_refused_whole(desk):
    case = keep_case(asked("Olá", call("book", slot=3), "Done.", tenant="north"))
    keep_case(asked("Other", "Fine.", tenant="south"))
    [line] = desk.post(f"{CASES}export/?tenant=north").text.splitlines()
    assert LogEntry.objects.get().change_message == "Export"
    confirm(desk, "evalcase", "delete", EvalCase.objects.all())

    assert "Line 3: It is not JSON" in upload(desk, line, "", "{nope")
    assert not EvalCase.objects.exists()
    assert "Imported: 1. Stored already: 0." in upload(desk, line)
    chat = {"messages": [{"role": "user", "content": "Hi"}]}
    assert "Imported: 1. Stored already: 1." in upload(desk, line, chat, workflow="diary")
    edited = json.loads(line) | {"expectations": []}
    assert "Left as they are stored, though the file differs: 1." in upload(desk, edited)
    assert EvalCase.objects.get(name="Olá", tenant="north").expectations == case.expectations
    assert "No answer was recorded." in text_of(
        desk.get(f"{CASES}{EvalCase.objects.get(name='Hi').pk}/change/")
    )


def test_staff_import_only_into_their_tenants_and_as_nobody(client, db, configure):
    asked("Hi", "Hello.", tenant="north")
    client.force_login(make_user("clerk", "add_evalcase", "view_evalcase", tenant="north"))
    line = {"workflow": "diary", "message": "Hi"}
    for someone in ({"phone_number": "+5511900000001"}, {"data": {"patient": 7}}):
        assert "you may not act as a contact" in upload(client, line | someone)

    configure(ACCESS_POLICY=by_tenant)
    foreign = line | {"tenant": "south"}
    assert "cannot import into the tenant “south”" in upload(client, line, foreign, tenant="north")
    assert "cannot import into the tenant" in upload(client, line)
    assert "Select a valid choice" in upload(client, line, tenant="south")
    assert "names a contact" in upload(client, line | {"contact_name": "Ana"}, tenant="north")
    assert not EvalCase.objects.exists()
    upload(client, line | {"username": "clerk"}, tenant="north")
    assert EvalCase.objects.get(tenant="north", user=None).recording["tenant"] == "north"


def test_a_superuser_imports_a_case_with_its_user(desk, boss):
    upload(desk, {"workflow": "diary", "message": "Hi", "username": boss.username})
    assert EvalCase.objects.get().user == boss


def test_a_page_reads_the_tenants_of_restricted_staff_once_and_the_next_reads_them_again(
    desk, configure
):
    keep_case(asked("Hi", "Hello.", tenant="north"))
    url = replay_url(replayed(desk, "Oi.", "?cases=1"))
    configure(ACCESS_POLICY=by_tenant)
    desk.force_login(make_user("clerk", "view_evalcase", "view_replay", tenant="north"))
    for _ in range(2):
        with CaptureQueriesContext(connection) as queries:
            assert "Oi." in desk.get(url).text
        passes = [each for each in queries if 'DISTINCT "thena_django_run"."tenant"' in each["sql"]]
        assert len(passes) == 1
