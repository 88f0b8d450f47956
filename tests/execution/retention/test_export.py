"""`export_person`."""

import base64
import json

import pytest
from django.apps import apps
from django.db import models

from tests.execution.helpers import agent
from tests.messaging.conftest import cloud, model, open_inbox  # noqa: F401
from tests.messaging.helpers import exchange
from tests.messaging.payloads import ANA, BIA, BIA_ID, item, meta, text
from thena_django import InvalidInput, aexport_person, erase, export_person, run, start, tool
from thena_django.models import Conversation, InboundMessage, Run
from thena_django.models.evals.run_setup import pass_on_or_delete
from thena_django.testing import call, scripted

#: Add a model here only if no row of it can say anything about a contact.
ABOUT_NOBODY = {
    "ChatCounter",
    "ApiKey",
    "IndexedRow",
    "PromptRelease",
    "PromptVersion",
    "ProviderOutage",
    "Replay",
    "RowChange",
    "LedgerEntry",
    "SavedReply",
    "Schedule",
    "StoredFile",
    "Submission",
    "Correction",
    "Document",
    "Worker",
}
DELETING = (models.CASCADE, pass_on_or_delete)


def test_every_model_is_erased_and_exported_or_is_about_nobody():
    ours = set(apps.get_app_config("thena_django").get_models())
    reached, more = set(), {Conversation, Run, InboundMessage}
    while more:
        reached |= more
        more = {
            each
            for each in ours - reached
            for field in each._meta.concrete_fields
            if field.related_model in reached and field.remote_field.on_delete in DELETING
        }
    assert {each.__name__ for each in ours - reached} == ABOUT_NOBODY


def test_the_export_has_what_erase_deletes_and_nobody_elses(request):
    service, _ = request.getfixturevalue("cloud"), request.getfixturevalue("model")
    service.files["f1"] = b"\xff scan"
    exchange(meta(item("image", {"id": "f1", "caption": "My knee"})))
    exchange(meta(text("Bia's words", phone=BIA, user=BIA_ID)))
    exchange(f"Unreadable, from {ANA} and with Bia's words".encode())
    start("messaging_desk", "Remind", phone_number=f"+{ANA}")
    exported = json.loads(json.dumps(export_person(phone_number=ANA)))
    rows = exported["rows"]
    assert {"My knee", "Olá!", "Remind"} <= {
        row.get("content") or row.get("text")
        for row in rows["thena_django.Message"] + rows["thena_django.InboundMessage"]
    }
    assert base64.b64decode(rows["thena_django.Attachment"][0]["content"]) == b"\xff scan"
    assert "Bia" not in str(exported)
    assert {label: len(each) for label, each in rows.items()} == erase(phone_number=ANA)
    assert export_person(phone_number=ANA)["rows"] == {}


def test_the_sites_secrets_are_masked_and_the_persons_words_are_not(db):
    agent(tools=[tool(name="log_in")(lambda: "password=hunter2")])
    with scripted(call("log_in"), "Done"):
        run("desk", "My password=rosebud", session_id="ana", data={"api_key": "k-1", "plan": "A"})
    exported = export_person(session_id="ana")
    assert exported["rows"]["thena_django.Run"][0]["data"] == {"api_key": "***", "plan": "A"}
    assert "hunter2" not in str(exported) and "My password=rosebud" in str(exported)


async def test_exporting_nobody_in_particular_is_refused():
    with pytest.raises(InvalidInput, match="Give a session_id"):
        await aexport_person(tenant="north")
