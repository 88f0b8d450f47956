"""Opt in with THENA_REAL_MODEL_URL. docs/tutorial/demo.md has the other variables."""

import os

import pytest

from tests.support.waiting import eventually
from thena_django import RunAborted, start
from thena_django.models import Message, Step

from .helpers import ANA, booked, slot_at

BASE_URL = os.environ.get("THENA_REAL_MODEL_URL")
#: A small model on a busy CPU takes minutes over a prompt.
PATIENCE = 900

pytestmark = [
    pytest.mark.skipif(not BASE_URL, reason="Set THENA_REAL_MODEL_URL to call a real model."),
    pytest.mark.timeout(2 * PATIENCE),
    pytest.mark.usefixtures("real_model", "worker", "clinic"),
]


@pytest.fixture(params=os.environ.get("THENA_REAL_MODEL_APIS", "auto").split(","))
def real_model(request, configure, transactional_db):
    options = {
        "base_url": BASE_URL,
        "model": os.environ.get("THENA_REAL_MODEL", "default"),
        "api_key": os.environ.get("THENA_REAL_MODEL_KEY"),
        "temperature": 0,
        "max_tokens": 400,
        "timeout": PATIENCE,
    }
    provider = {"OPTIONS": options | {"api": request.param}}
    if request.param == "anthropic":
        provider = {"BACKEND": "thena_django.providers.AnthropicProvider", "OPTIONS": options}
    configure(PROVIDERS={"default": provider})
    yield
    for message in Message.objects.in_order():  # Shown with -s, and on failure.
        print(message.role, repr(message.content), message.tool_calls or "")


def test_a_real_tool_call_reaches_the_database():
    slot = slot_at(2)
    result = start("clinic", f"Please book slot {slot.pk} for me.", phone_number=ANA).result(
        PATIENCE
    )
    assert booked(ANA) == [slot]
    assert result.reply and result.usage.tokens


def test_abort_cuts_a_real_generation_and_keeps_its_text():
    question = (
        "Without using a tool, tell me in twenty sentences what a clinic's receptionist does."
    )
    handle = start("clinic", question, phone_number=ANA)
    writing = Step.objects.filter(run=handle.run_id, draft__regex=r"(\S+\s+){5}")
    seen = eventually(writing.first, PATIENCE).draft
    assert handle.abort("Enough")
    with pytest.raises(RunAborted, match="Enough"):
        handle.result(30)
    assert Message.objects.get(is_partial=True).content.startswith(seen)
