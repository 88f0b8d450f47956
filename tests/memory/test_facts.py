"""`remember`, `recall` and `forget`, and the functions for a given scope."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.test import TestCase

from tests.memory.helpers import found
from thena_django import (
    DefinitionError,
    InvalidInput,
    MissingAmbientValue,
    aforget,
    ambient,
    arecall,
    aremember,
    erase,
    forget,
    recall,
    remember,
)
from thena_django.memory import (
    MemoryScope,
    add_entry,
    delete_entry,
    edit_entry,
    search,
    search_tool,
)
from thena_django.models import Conversation, MemoryEntry

ANA = MemoryScope(session_id="ana")


def test_a_key_replaces_the_earlier_fact_and_its_expiry(ana):
    remember("Prefers mornings", "time", expires=timedelta(days=1))
    remember("Prefers evenings", key="time")
    assert found("prefers") == ["Prefers evenings"]
    assert MemoryEntry.objects.get().expires_at is None


def test_the_same_text_is_stored_once(ana):
    assert remember("Has a dog").pk == remember(" Has a dog\n").pk


@pytest.mark.parametrize("use_tz", [True, False])
def test_an_expired_fact_is_not_found(ana, settings, use_tz):
    settings.USE_TZ = use_tz
    remember("Away in May", expires=datetime.now(UTC) - timedelta(minutes=1))
    remember("Away in June", expires=timedelta(minutes=1))
    assert found("away") == ["Away in June"]
    assert MemoryEntry.objects.expired().get().text == "Away in May"


def test_forget_by_key_text_id_or_everything(ana):
    remember("fact a", "a")
    ids = [remember(f"fact {letter}").pk for letter in "bcde"]
    assert [forget(""), forget("other")] == [0, 0]
    assert [forget("a"), forget(text="fact b"), forget(id=ids[1])] == [1, 1, 1]
    assert sorted(found("fact")) == ["fact d", "fact e"]
    assert forget(everything=True) == 2


@pytest.mark.parametrize("call", [remember, recall, forget])
def test_without_a_session_the_error_names_the_way_out(db, call):
    with pytest.raises(MissingAmbientValue, match=r"no session_id here.*ambient\(session_id"):
        call("mornings")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: remember(" \x00"), "text is empty"),
        (lambda: remember(None), "text must be a string"),
        (lambda: remember("x" * 2001), "2,000 .MAX_MEMORY_ENTRY_LENGTH"),
        (lambda: remember("x", "k" * 256), "key has 256"),
        (lambda: remember("x", expires=5), "expires must be"),
        (lambda: remember("x", expires=timedelta.max), "out of range"),
        (lambda: remember("x", dataset="price list"), "cannot be a dataset's name"),
        (lambda: remember("x", dataset=""), "session_id or to a dataset"),
        (lambda: recall("x", limit=0), "limit must be"),
        (lambda: recall(None), "query must be a string"),
        (lambda: search(ANA, "x", mode="vectors"), "Did you mean 'vector'"),
        (lambda: search(ANA, "x", mode="vector"), "needs THENA"),
        (lambda: forget(), "takes one of"),
        (lambda: forget("k", everything=True), "takes one of"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(ana, call, cause):
    with pytest.raises(InvalidInput, match=cause):
        call()
    assert not Conversation.objects.exists()


def test_text_that_a_database_would_refuse_is_cleaned(db):
    with ambient(session_id="a\x00"):
        remember("Ma\x00ria \ud800", "k\x00")
        assert found("maria\x00") == ["Maria \ufffd"]


def test_an_edit_changes_only_what_is_given(db):
    entry = add_entry(ANA, "Prefers mornings", "time", source="phone call")
    add_entry(ANA, "Has a dog", "pet")
    edit_entry(ANA, entry.pk, text="Prefers evenings")
    (hit,) = search(ANA, "evenings")
    assert (hit.id, hit.key, hit.source, hit.score) == (entry.pk, "time", "phone call", 1)
    with pytest.raises(InvalidInput, match="Another entry has the key 'pet'"):
        edit_entry(ANA, entry.pk, key="pet")
    assert MemoryScope.of(entry) == ANA
    assert [delete_entry(ANA, entry.pk), delete_entry(ANA, entry.pk)] == [True, False]


def test_erase_by_phone_finds_facts_from_before_any_run(db):
    with ambient(session_id="ana", phone_number="+5511900000001"):
        remember("Prefers mornings")
        remember("Open on Sundays", dataset="faq")
    erase(phone_number="+5511900000001")
    assert MemoryEntry.objects.get().dataset == "faq"


@pytest.mark.parametrize("scope", [ANA, MemoryScope(dataset="faq")])
def test_writers_of_one_key_at_once_leave_one_entry(transactional_db, scope):
    together = Barrier(4)

    def write(number):
        together.wait(20)
        try:
            return add_entry(scope, f"version {number}", "key").pk
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write, range(4))) == {MemoryEntry.objects.get().pk}


class InsideTestCase(TestCase):
    async def test_async_twins_join_the_transaction(self):
        with ambient(session_id="ana"):
            await aremember("Prefers mornings", "time")
            assert await MemoryEntry.objects.acount() == 1
            assert [str(hit) for hit in await arecall("mornings")] == ["Prefers mornings"]
            assert await aforget("time") == 1


@pytest.mark.parametrize("id", ["abc", True, 1.5])
def test_an_id_that_is_no_whole_number_is_refused(db, id):
    with ambient(session_id="s1"), pytest.raises(InvalidInput, match="is a whole number"):
        forget(id=id)


def test_a_search_tool_with_a_bad_limit_is_refused_where_it_is_written():
    with pytest.raises(DefinitionError, match="limit must be from 1"):
        search_tool("faq", limit=0)
