"""Search with an embedder, and without one that is down or has changed."""

import threading
from importlib.util import find_spec

import pytest
from django.core.management import CommandError

from tests.memory.helpers import found, pad
from tests.support.processes import free_port
from thena_django import ProviderError, recall, remember
from thena_django.memory import LocalEmbedder, MemoryScope, add_document, edit_entry, embed, search
from thena_django.memory.checks import check_embedder, check_vectors
from thena_django.models import MemoryEntry
from thena_django.testing import RealModelForbidden, forbid_real_models

ANA = MemoryScope(session_id="ana")


def test_keywords_and_vectors_are_combined(ana, embedder):
    for text in ("Free parking", "Free car wash", "Free coffee", "Has a dog"):
        remember(text)
    assert found("free car") == ["Free car wash", "Free parking", "Free coffee"]
    wash, parking = recall("car")
    assert (wash.vector_score, parking.vector_score, parking.keyword_score) == (1, 1, None)
    assert wash.keyword_score > 0
    assert [hit.text for hit in search(ANA, "car", mode="keyword")] == ["Free car wash"]
    assert search(ANA, "coffee", mode="vector") == []


def test_min_similarity_leaves_out_far_entries(ana, embedder, configure):
    remember("Parking costs little")
    assert found("car") == ["Parking costs little"]
    configure(EMBEDDER=embedder.settings() | {"MIN_SIMILARITY": 0.8})
    assert found("car") == []


def test_requests_carry_the_options_and_share_a_connection(ana, embedder, configure):
    options = {"api_key": "k", "dimensions": 4, "query_prefix": "q: ", "text_prefix": "p: "}
    configure(EMBEDDER=embedder.settings(**options))
    remember("Has a dog")
    recall("pets")
    sent = {
        "model": "small",
        "dimensions": 4,
        "path": "/v1/embeddings",
        "authorization": "Bearer k",
    }
    assert embedder.requests == [sent | {"input": ["p: Has a dog"]}, sent | {"input": ["q: pets"]}]
    assert len(embedder.client_ports) == 1


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ((500, {"error": {"message": "No room for: Has a dog"}}), "had an error (HTTP 500)"),
        ((401, {"error": {"message": "Bad key"}}), "refused the API key"),
        ((200, b"<html>"), "not JSON"),
        ((200, {"error": "Loading"}), "reported an error"),
        ((200, {"data": []}), "0 embeddings for 1 texts"),
        ((200, {"data": [{"embedding": None}]}), "not a list of embeddings"),
        ((200, {"data": [{"embedding": [float("nan")]}]}), "not finite"),
    ],
)
def test_with_the_embedder_down_an_entry_is_stored_and_found(ana, embedder, caplog, failure, cause):
    embedder.failure = failure
    remember("Has a dog")
    assert found("dog") == ["Has a dog"]
    assert cause in caplog.text
    assert "dog" not in caplog.text


def test_a_refused_connection_is_survived(ana, embedder, configure, caplog):
    configure(EMBEDDER=embedder.settings(base_url=f"http://127.0.0.1:{free_port()}/v1"))
    remember("Has a dog")
    assert found("dog") == ["Has a dog"]
    assert "refused the connection" in caplog.text


def test_a_hung_embedder_is_waited_for_once(ana, embedder, configure, caplog):
    configure(EMBEDDER=embedder.settings(timeout=0.2))
    embedder.on_request = (released := threading.Event()).wait
    remember("Has a dog")
    assert found("dog") == ["Has a dog"]
    released.set()
    assert caplog.text.count("timed out") == 1


def test_a_passing_failure_is_retried(ana, embedder, configure):
    configure(EMBEDDER=embedder.settings(max_retries=1))
    failures = [None, (503, {})]
    embedder.on_request = lambda: setattr(embedder, "failure", failures.pop())
    assert remember("Has a dog").embedded_with == "small / 4"


def test_an_entry_from_an_outage_ranks_by_keyword_until_reembedded(
    ana, embedder, manage, monkeypatch
):
    monkeypatch.setattr(embed, "REST_SECONDS", 0)
    for number in range(6):
        remember(f"Parking level {number}")
    embedder.failure = (503, {})
    remember("Drives a car")
    with pytest.raises(CommandError, match="HTTP 503"):
        manage("thena_reembed")
    embedder.failure = None
    assert found("car")[0] == "Drives a car"
    assert "Drives a car" not in found("parking", 10)
    assert manage("thena_reembed") == "Entries embedded: 1.\n"
    assert "Drives a car" in found("parking", 10)


@pytest.mark.parametrize("change", ["name", "size"])
def test_a_change_of_model_is_detected_and_mended(ana, embedder, configure, manage, caplog, change):
    pad(conversation=remember("Free parking").conversation)
    manage("thena_reembed")
    assert (found("car"), check_vectors(["default"])) == (["Free parking"], [])
    if change == "name":
        configure(EMBEDDER=embedder.settings(model="large"))
        assert [each.id for each in check_vectors(["default"])] == ["thena_django.W101"]
    else:
        embedder.padding = 2
    assert (found("car"), found("parking")) == ([], ["Free parking"])
    assert caplog.text.count("thena_reembed") == 1
    assert manage("thena_reembed") == "Entries embedded: 51.\n"
    assert found("car") == ["Free parking"]
    assert manage("thena_reembed") == "Entries embedded: 0.\n"


def test_no_edit_leaves_the_old_texts_vector(ana, embedder, manage):
    entry = remember("Free parking")
    pad(conversation=entry.conversation)
    manage("thena_reembed")
    assert found("car") == ["Free parking"]
    entry = edit_entry(ANA, entry.pk, text="Has a dog")
    assert (found("car"), found("pets")) == ([], ["Has a dog"])
    entry.text = "Comes early"
    entry.save()
    assert found("pets") == []
    manage("thena_reembed")
    assert found("morning") == ["Comes early"]
    MemoryEntry.objects.filter(pk=entry.pk).update(text="Other")
    assert found("morning") == []


def test_an_edit_keeps_its_new_vector_even_if_it_equals_the_old(ana, embedder):
    edit_entry(ANA, remember("Free parking").pk, text="Paid parking")
    assert found("car") == ["Paid parking"]


def test_forbidding_real_models_covers_the_embedder(ana, embedder):
    with forbid_real_models(), pytest.raises(RealModelForbidden):
        remember("Has a dog")
    assert embedder.requests == []


@pytest.mark.parametrize(
    ("options", "id", "cause"),
    [
        ({"modle": "x"}, "E101", "Did you mean 'model'?"),
        ({"base_url": "http://127.0.0.1:1/v1/embeddings"}, "E102", "Leave that part out"),
        ({"timeout": 0}, "E102", "timeout must be"),
    ],
)
def test_a_check_names_a_bad_option(embedder, configure, options, id, cause):
    assert check_embedder() == []
    configure(EMBEDDER=embedder.settings(**options))
    (error,) = check_embedder()
    assert (error.id, cause in error.msg) == (f"thena_django.{id}", True)


def test_a_local_model_that_cannot_load_leaves_keywords(ana, embedder, configure, caplog, tmp_path):
    options = {"path": tmp_path / "absent", "cache_dir": tmp_path}
    configure(EMBEDDER={"BACKEND": LocalEmbedder, "OPTIONS": options})
    remember("Has a dog")
    assert found("dog") == ["Has a dog"]
    assert "which is not a folder" in caplog.text


def test_a_real_model_finds_by_meaning(ana, configure):
    if not find_spec("fastembed"):
        pytest.skip("This needs the `embeddings` extra.")
    options = {"model": "Xenova/all-MiniLM-L6-v2", "threads": 1}
    configure(EMBEDDER={"BACKEND": "thena_django.memory.LocalEmbedder", "OPTIONS": options})
    try:
        embed.get_embedding().of_texts(["load"])
    except ProviderError as error:
        if not type(error.__cause__).__module__.startswith(("huggingface_hub", "httpx")):
            raise
        pytest.skip(f"This needs the model, which could not be downloaded: {error}")
    for text in ("Allergic to penicillin", "Prefers morning appointments", "Drives an old Fiat"):
        remember(text)
    assert found("Which antibiotics are unsafe?")[0] == "Allergic to penicillin"
    assert found("What vehicle?")[0] == "Drives an old Fiat"
    text = " ".join(f"{n}-a-b-c-d-e-f." for n in range(100))
    passages = add_document(MemoryScope(dataset="long"), text, "codes").passages()
    tokenizer = embed.get_embedding().embedder._model().model.tokenizer
    assert tokenizer.encode(text[:800]).overflowing
    assert not any(tokenizer.encode(each.text).overflowing for each in passages)
