"""What staff correct outlives a new version of the file."""

import pytest

from thena_django import forget
from thena_django.memory import MemoryScope, add_document, delete_entry, edit_entry
from thena_django.memory.uploads.queue import drop_correction, keep_correction, version_of
from thena_django.models import Correction, MemoryEntry

pytestmark = pytest.mark.django_db
FAQ = MemoryScope(dataset="faq")
MINE = "Scan: 110"


def add(options=None, **fees):
    rows = "".join(f"{name},{fee}\n" for name, fee in fees.items())
    add_document(FAQ, f"Exam,Fee\n{rows}", "fees.csv", **options or {})


def texts():
    found = FAQ.entries().values_list("text", flat=True)
    return sorted(text.replace("Exam: ", "").replace("\nFee:", "") for text in found)


def id_of(word):
    return FAQ.entries().get(text__contains=word).pk


def conflicts():
    rows = Correction.objects.filter(has_conflict=True).order_by("pk")
    return [each.incoming and each.incoming["text"] for each in rows]


def settle(side):
    correction = Correction.objects.get()
    assert side(correction, version_of(correction))


@pytest.fixture
def edited():
    add(Scan=100, Vaccine=90)
    edit_entry(FAQ, id_of("Scan"), text=MINE)


def test_an_edit_and_a_deletion_outlive_changes_elsewhere(edited):
    delete_entry(FAQ, id_of("Vaccine"))
    add(Blood=100, Vaccine=90, Scan=100)
    assert (texts(), conflicts()) == (["Blood 100", MINE], [])
    add({"keep_edits": False}, Vaccine=90, Scan=100)
    assert (texts(), Correction.objects.count()) == (["Scan 100", "Vaccine 90"], 0)


def test_a_changed_passage_is_held_back_until_staff_choose(edited):
    for _ in "ab":
        add(Vaccine=100, Scan=120)
        assert (texts(), conflicts()) == ([MINE, "Vaccine 100"], ["Exam: Scan\nFee: 120"])
    settle(keep_correction)
    add(Vaccine=100, Scan=120)
    assert (texts(), conflicts()) == ([MINE, "Vaccine 100"], [])
    add(Vaccine=100, Scan=130)
    settle(drop_correction)
    assert (texts(), Correction.objects.count()) == (["Scan 130", "Vaccine 100"], 0)


def test_a_choice_about_an_earlier_version_is_refused(edited):
    add(Scan=120)
    seen = Correction.objects.get()
    add(Scan=130)
    assert not drop_correction(seen, version_of(seen))
    assert not keep_correction(seen, version_of(seen))
    assert (texts(), conflicts()) == ([MINE], ["Exam: Scan\nFee: 130"])


def test_a_conflict_ends_when_the_file_goes_back_or_agrees(edited):
    add(Scan=120)
    add(Scan=100)
    assert (texts(), conflicts()) == ([MINE], [])
    edit_entry(FAQ, pk := id_of("Scan"), text="Exam: Scan\nFee: 110")
    add(Scan=110)
    assert (id_of("110"), Correction.objects.count()) == (pk, 0)


@pytest.mark.parametrize(("side", "left"), [(keep_correction, [MINE]), (drop_correction, [])])
def test_an_edited_passage_that_the_file_dropped(edited, side, left):
    add(Blood=70, Vaccine=90)
    assert (texts(), conflicts()) == (["Blood 70", MINE, "Vaccine 90"], [None])
    settle(side)
    add(Blood=70, Vaccine=90)
    assert (texts(), conflicts()) == (["Blood 70", *left, "Vaccine 90"], [])


def test_a_deleted_passage_that_the_file_changes_and_then_drops():
    add(Scan=100, Vaccine=90)
    delete_entry(FAQ, id_of("Scan"))
    add(Scan=120, Vaccine=90)
    assert (texts(), conflicts()) == (["Vaccine 90"], ["Exam: Scan\nFee: 120"])
    add(Blood=70, Vaccine=90)
    assert (texts(), Correction.objects.count()) == (["Blood 70", "Vaccine 90"], 0)


SCAN, BRING = "A scan costs 100.", "Bring your referral letter, your card and any earlier results."


@pytest.mark.parametrize("price", [SCAN, f"{SCAN} Pay at the desk."])
def test_a_corrected_sentence_stays_out_when_the_file_is_split_anew(price, admin_client):
    def add_page(*paragraphs):
        return add_document(FAQ, "\n\n".join(["# Scans", *paragraphs]), "scans.md")

    add_page(SCAN, BRING)
    edit_entry(FAQ, id_of("scan"), text=MINE)
    more = "Fast well. " * 66 + "Thanks."
    document = add_page(price, BRING, more)
    assert texts() == [MINE, f"Scans\n{more}"]
    page = admin_client.get(f"/admin/thena_django/document/{document.pk}/change/").text
    assert f"{price}\n\nScans\n{BRING}" in page and "Cited as <bdi>Scans" in page
    settle(keep_correction)
    add_page(price, BRING, more)
    assert (texts(), conflicts()) == ([MINE, f"Scans\n{more}"], [])
    settle(drop_correction)
    assert texts() == [f"Scans\n{each}" for each in (price, BRING, more)]


def test_an_edit_that_was_undone_and_forgetting_are_no_corrections(edited):
    edit_entry(FAQ, id_of("Scan"), text="Exam: Scan\nFee: 100")
    forget(everything=True, dataset="faq")
    add(Scan=100)
    assert texts() == ["Scan 100"]


def test_the_command_keeps_edits_only_when_asked_and_reports_conflicts(manage, tmp_path):
    def ingest(*options):
        return manage("thena_ingest", "faq", tmp_path, *options)

    (path := tmp_path / "faq.md").write_text("# Parking\nIt is free.\n# Pets\nNo dogs.")
    (tmp_path / "other.txt").write_text("Hello.")
    ingest()
    edit_entry(FAQ, id_of("Parking"), text="Parking costs 5.")
    assert "0 added, 0 removed, 2 unchanged, 1 kept as corrected" in ingest("--keep-edits")
    path.write_text("# Parking\nIt is free on Sundays.\n# Pets\nNo dogs.")
    before = list(MemoryEntry.objects.values())
    assert "Conflict in faq.md" in ingest("--keep-edits", "--dry-run")
    assert conflicts() == []
    assert "corrected ('Parking It is free.')" in ingest("--keep-edits")
    assert list(MemoryEntry.objects.values()) == before
    path.unlink()
    ingest("--keep-edits", "--prune")
    assert (texts(), conflicts()) == (["Hello.", "Parking costs 5."], [None])
    ingest("--prune")
    assert (texts(), FAQ.documents().count()) == (["Hello."], 1)
