import pytest
from django.contrib.admin.models import LogEntry

from tests.api.routes.test_memory import EVERYTHING, all_but_south_and_vip
from thena_django.memory import MemoryScope, add_entry, search
from thena_django.models import MemoryEntry
from thena_django.testing import call

from .helpers import ADMIN, confirm, executed, listed, make_user, run_url, text_of

MEMORY = f"{ADMIN}/memoryentry"
PRICES = MemoryScope(dataset="prices")
SCAN = {"new_dataset": "prices", "key": "scan", "text": "A <b>scan</b>\r\ncosts 100."}


def test_add_search_edit_and_delete(desk):
    assert desk.post(f"{MEMORY}/add/", SCAN | {"expires": "2999-01-01T10:00"}).url == f"{MEMORY}/"
    entry = MemoryEntry.objects.get()
    assert (entry.text, entry.expires_at.year) == ("A <b>scan</b>\ncosts 100.", 2999)
    found = desk.get(f"{MEMORY}/search/", {"dataset": "prices", "q": "costs"})
    assert "A <b>scan</b> costs 100. scan 1.00" in text_of(found)

    page = f"{MEMORY}/{entry.pk}/change/"
    assert b'value="2999-01-01T10:00:00"' in desk.get(page).content
    desk.post(page, {"text": "It is free.", "key": "scan", "expires": "2999-01-01T10:00"})
    assert [hit.id for hit in search(PRICES, "free")] == [entry.pk]
    log = [each.get_change_message() for each in LogEntry.objects.order_by("pk")]
    assert log == ["Added.", "Changed text."]
    confirm(desk, "memoryentry", "delete", [entry])
    assert search(PRICES, "free") == []


def test_each_kind_is_listed_and_a_runs_note_is_read_only(desk):
    run = executed("Hi.", session_id="s1", state=["Shy"])
    kinds = {
        "note": run.memory_entries.get(),
        "fact": add_entry(MemoryScope(session_id="s1"), "Likes mornings"),
        "dataset": add_entry(PRICES, "Free"),
    }
    for kind, entry in kinds.items():
        assert listed(desk.get(f"{MEMORY}/?kind={kind}")) == [entry]
        assert entry.text in text_of(desk.get(f"{MEMORY}/{entry.pk}/change/"))
    assert desk.post(f"{MEMORY}/{kinds['note'].pk}/change/", {"text": "x"}).status_code == 403
    conversation = desk.get(f"{ADMIN}/conversation/{run.conversation_id}/change/")
    assert "Likes mornings" in text_of(conversation)
    desk.force_login(make_user("viewer", "view_memoryentry"))
    assert desk.post(f"{MEMORY}/{kinds['fact'].pk}/change/", {"text": "x"}).status_code == 403


def test_a_refusal_names_the_cause_and_keeps_the_text(desk):
    add_entry(PRICES, "Old", "taken")
    for change, cause in [
        ({"key": "taken"}, "There is such an entry already"),
        ({"new_dataset": ""}, "Give one of them"),
        ({"new_dataset": "", "session_id": "unknown"}, "no such conversation"),
        ({"new_dataset": "", "dataset": "Prices"}, "There is no “Prices” within your reach"),
        ({"dataset": "prices"}, "not both"),
        ({"source": "x" * 2001}, "the limit is 2,000"),
        ({"expires": "soon"}, "valid date"),
    ]:
        page = text_of(desk.post(f"{MEMORY}/add/", SCAN | change))
        assert cause in page and "costs 100" in page
    assert MemoryEntry.objects.get().text == "Old"


@pytest.mark.parametrize("scope", [{"tenant": "south", "dataset": "faq"}, {"session_id": "vip"}])
def test_a_hidden_scope_can_be_neither_written_nor_read(client, db, configure, scope):
    configure(ACCESS_POLICY=all_but_south_and_vip)
    entry = add_entry(MemoryScope(**scope), "Secret")
    client.force_login(make_user("clerk", *EVERYTHING))
    spelt = {name if name == "session_id" else f"new_{name}": scope[name] for name in scope}
    for form in (scope, spelt):
        assert "your reach" in text_of(client.post(f"{MEMORY}/add/", form | {"text": "Mine"}))
    assert "south" not in client.get(f"{MEMORY}/add/").text
    assert client.post(f"{MEMORY}/{entry.pk}/change/", {"text": "Mine"}).status_code == 404
    assert "Secret" not in text_of(client.get(f"{MEMORY}/search/", scope | {"q": "secret"}))
    assert [each.text for each in MemoryEntry.objects.all()] == ["Secret"]


def test_a_runs_page_shows_what_it_recalled(desk):
    add_entry(PRICES, "A scan costs 100.", source="prices.md")
    run = executed(call("search_prices", query="scan"), "100.", workflow="admin_librarian")
    assert "scan prices A scan costs 100. prices.md 1.00" in text_of(desk.get(run_url(run)))
