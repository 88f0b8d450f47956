import re

import pytest
from django.contrib.admin.models import LogEntry
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.memory.helpers import found, read_uploads
from thena_django import Agent, register
from thena_django.memory import MemoryScope, add_document, search_tool
from thena_django.models import Correction, Document, MemoryEntry

from .helpers import ADMIN, by_tenant, confirm, make_user, text_of

DOCUMENTS = f"{ADMIN}/document"
FEES = "Exam,Fee\nScan,{}\n<b>Vaccine</b>,90\n"


def file(name="fees.csv", text=None):
    return SimpleUploadedFile(name, (FEES.format(100) if text is None else text).encode())


def upload(client, *files, **values):
    return client.post(f"{DOCUMENTS}/add/", {"new_dataset": "faq", "uploads": files} | values)


def url(view="change", name="fees.csv"):
    return f"{DOCUMENTS}/{Document.objects.get(name=name).pk}/{view}/"


def test_upload_correct_replace_settle_and_delete(desk):
    assert upload(desk, file(), file("Horário.md", "# Hours\nAll day.")).url == f"{DOCUMENTS}/"
    assert "fees.csv faq 0 passages Queued" in text_of(desk.get(f"{DOCUMENTS}/"))
    read_uploads()
    assert "fees.csv faq 2 passages Ready" in text_of(desk.get(f"{DOCUMENTS}/"))
    page = desk.get(url())
    assert b"Exam: &lt;b&gt;Vaccine" in page.content

    edit_url = re.search(r'href="([^"]*memoryentry/\d+[^"]*)"', page.text)[1]
    assert desk.post(edit_url, {"text": "A scan costs 110.", "source": "fees.csv"}).url == url()
    confirm(desk, "memoryentry", "delete", MemoryEntry.objects.filter(text__contains="Vaccine"))
    desk.post(url("replace"), {"file": file("fees-2027.csv", FEES.format(120))})
    read_uploads()
    assert found("scan vaccine", dataset="faq") == ["A scan costs 110."]
    assert "fees.csv faq 1 passage Ready 1 conflict" in text_of(
        desk.get(f"{DOCUMENTS}/?show=conflicts")
    )
    page = desk.get(url())
    assert (
        "Fee: 100 Corrected to A scan costs 110. The file now says Exam: Scan Fee: 120"
        in text_of(page)
    )

    follow = re.search(r'formaction="([^"]*/follow/)"', page.text)[1]
    assert "The choice was saved" in text_of(desk.post(follow, follow=True))
    assert "no longer as you saw it" in text_of(desk.post(follow, follow=True))
    assert found("scan vaccine", dataset="faq") == ["Exam: Scan\nFee: 120"]
    log = LogEntry.objects.filter(object_repr="fees.csv").order_by("pk")
    assert [each.get_change_message() for each in log] == [
        "Added.",
        "Replace: fees-2027.csv",
        "Follow the file",
    ]

    confirm(desk, "document", "delete", Document.objects.filter(name="fees.csv"))
    assert [each.file for each in MemoryEntry.objects.all()] == ["Horário.md"]
    assert not Correction.objects.exists()


def test_a_refused_replacement_says_why_and_leaves_the_passages(desk, settings):
    upload(desk, file())
    read_uploads()
    desk.post(url("replace"), {"file": file("new.csv", "Exam,Fee\n")})
    read_uploads()
    shown = text_of(desk.get(url()))
    assert "new.csv could not be read. The dataset is as it was. It has no entries." in shown
    assert "Exam: Scan Fee: 100" in shown
    settings.LANGUAGE_CODE = "pt-br"
    assert "Não tem conteúdo." in text_of(desk.get(f"{DOCUMENTS}/"))


@pytest.mark.parametrize(
    ("files", "values", "cause"),
    [
        ([], {}, "This field is required"),
        ([("a.txt", "A"), ("b.png", "B")], {}, "b.png: Only these kinds"),
        ([("a.txt", "")], {}, "a.txt is empty"),
        ([("a.txt", "A"), ("a.txt", "B")], {}, "Two of the files are named a.txt"),
        ([("a.txt", "A")], {"new_dataset": ""}, "Choose a dataset"),
        ([("a.txt", "A")], {"new_dataset": "", "session_id": "ana"}, "Choose a dataset"),
        ([("a.txt", "A")], {"new_dataset": "a b"}, "a b"),
    ],
)
def test_a_bad_upload_is_refused_whole(desk, files, values, cause):
    shown = text_of(upload(desk, *(file(*each) for each in files), **values))
    assert cause in shown and "Nothing was uploaded" in shown
    assert not Document.objects.exists()


def test_staff_upload_and_replace_only_within_their_reach(db, client, configure):
    def policy(user, rows):
        rows = by_tenant(user, rows)
        return rows.exclude(source="secret.txt") if rows.model is MemoryEntry else rows

    configure(ACCESS_POLICY=policy)
    for name in ("secret.txt", "open.txt"):
        add_document(MemoryScope(tenant="north", dataset="faq"), "Theirs.", name)
    client.force_login(make_user("ana", "add_document", "view_document", tenant="north"))
    assert "no such tenant" in text_of(upload(client, file(), new_tenant="south", new_dataset="x"))
    assert "may not replace" in text_of(upload(client, file("open.txt"), tenant="north"))
    upload(client, file(), tenant="north", new_dataset="brand-new")
    shown = text_of(client.get(f"{DOCUMENTS}/"))
    assert ["fees.csv" in shown, "open.txt" in shown, "secret.txt" in shown] == [True, True, False]
    client.force_login(make_user("bia", "add_document", "change_document", tenant="north"))
    assert "may not replace" in text_of(upload(client, file("secret.txt"), tenant="north"))
    assert upload(client, file("open.txt"), tenant="north").status_code == 302


def test_datasets_show_their_size_and_who_searches_them(desk):
    @register("front_desk")
    class Clerk(Agent):
        prompt = "Help."
        tools = [search_tool("faq", name="look_up"), search_tool("empty")]

    add_document(MemoryScope(tenant="north", dataset="faq"), "Parking is free.\n\nNo dogs.", "a")
    add_document(MemoryScope(dataset="unused"), "Hi.", "a")
    shown = text_of(desk.get(f"{ADMIN}/dataset/"))
    assert "faq north Entries 2 (24 characters) Documents 1 Searched by Clerk front_desk" in shown
    assert "empty Entries 0 Documents 0 Searched by Clerk" in shown
    assert "unused Entries 1 (3 characters) Documents 1 Searched by No agent" in shown
