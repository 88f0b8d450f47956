import pytest

from tests.api.helpers import Api, make_user, refusal
from thena_django.memory import MemoryScope, add_entry
from thena_django.models import Conversation, MemoryEntry

EVERYTHING = [f"{verb}_memoryentry" for verb in ("view", "add", "change", "delete")]
SCAN = {"dataset": "prices", "key": "scan", "text": "A scan costs 100."}


def all_but_south_and_vip(user, rows):
    rows = rows.exclude(tenant="south")
    return rows.exclude(session_id="vip") if rows.model is Conversation else rows


def test_add_search_edit_and_delete(boss):
    def found(query):
        return boss.post("memory/search", {"dataset": "prices", "query": query}).json()["items"]

    added = boss.post("memory", SCAN | {"source": "Desk", "expires_at": "2999-01-01T00:00:00Z"})
    assert added.status_code == 201
    route = f"memory/{added.json()['id']}"
    assert [(hit["source"], hit["score"]) for hit in found("costs")] == [("Desk", 1)]
    edited = boss.send("PATCH", route, {"text": "It is free.", "expires_at": None}).json()
    assert (edited["key"], edited["source"], edited["expires_at"]) == ("scan", "Desk", None)
    assert (found("costs"), len(found("free"))) == ([], 1)
    assert boss.items("memory?dataset=prices") == [edited] == [boss.get(route).json()]
    assert boss.send("DELETE", route).status_code == 204
    assert found("free") == []


def test_replacing_an_entry_takes_the_permission_to_change_it(boss):
    boss.post("memory", SCAN)
    adder, free = (
        Api(make_user("adder", "add_memoryentry")),
        SCAN | {"key": " scan", "text": "Free"},
    )
    assert refusal(adder.post("memory", free)) == (409, "entry_exists")
    assert MemoryEntry.objects.get().text == SCAN["text"]
    assert boss.post("memory", free).status_code == 200
    assert MemoryEntry.objects.get().text == "Free"


@pytest.mark.parametrize("scope", [{"tenant": "south", "dataset": "faq"}, {"session_id": "vip"}])
def test_a_hidden_scope_can_be_neither_written_nor_read(db, configure, scope):
    configure(ACCESS_POLICY=all_but_south_and_vip)
    entry, clerk = add_entry(MemoryScope(**scope), "Secret"), Api(make_user("clerk", *EVERYTHING))
    assert refusal(clerk.post("memory", scope | {"text": "Mine"})) == (403, "forbidden")
    for method in ("PATCH", "DELETE"):
        assert clerk.send(method, f"memory/{entry.pk}", {"text": "Mine"}).status_code == 404
    assert clerk.post("memory/search", scope | {"query": "secret"}).json() == {"items": []}
    assert clerk.items("memory") == []
    assert [each.text for each in MemoryEntry.objects.all()] == ["Secret"]


def test_bad_input_stores_nothing(boss):
    for change, status in [
        ({"text": " "}, 422),
        ({"text": "x" * 2001}, 413),
        ({"dataset": "no spaces"}, 422),
        ({"session_id": "both"}, 422),
        ({"dataset": "", "session_id": "unknown"}, 403),
        ({"expires_at": "0001-01-01T00:00:00Z"}, 422),
    ]:
        assert boss.post("memory", SCAN | change).status_code == status, change
    assert not MemoryEntry.objects.exists() and not Conversation.objects.exists()
    boss.start(state=["A run's note"])
    edited = boss.send("PATCH", f"memory/{MemoryEntry.objects.get().pk}", {"text": "Mine"})
    assert refusal(edited) == (422, "invalid_input")
