"""A site's own transport, access policy or validator delays only what needs it."""

import asyncio
import json

import pytest
from django.test import AsyncClient
from pydantic import BaseModel, field_validator

from tests.api.helpers import Socket, bearer, make_user
from tests.execution.helpers import agent, row, workflow
from tests.messaging.helpers import URL, WORKFLOW, post
from tests.messaging.payloads import credentials, encode, meta, text
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django import start
from thena_django.messaging import Contact, Incoming, Transport
from thena_django.models import OutboundMessage, Run
from thena_django.runtime.pools import control_pool, webhook_pool
from thena_django.runtime.threads import is_on_reserved_thread
from thena_django.testing import scripted

from .test_shared_threads import SOON, all_at_once, soon

pytestmark = pytest.mark.django_db(transaction=True)
PAGER_URL = "/thena/webhooks/pager/"
PAGE = {"id": "1", "text": "Oi"}


class Pager(Transport):
    def __init__(self, *, on_verify=lambda: None, on_format=lambda text: None):
        self.on_verify, self.on_format = on_verify, on_format

    def verify(self, request, body):
        return not self.on_verify()

    def parse(self, body):
        yield Incoming(contact=Contact(user_id="p7"), **json.loads(body))

    def format(self, markdown):
        self.on_format(markdown)
        return markdown.upper()

    async def send(self, outgoing):
        return outgoing.reference


@pytest.fixture
def add_pager(settings, configure):
    def add(options=None, **keys):
        pager = {"BACKEND": Pager, "OPTIONS": options or {}, "WORKFLOW": WORKFLOW}
        inboxes = {"pager": pager | {"DEBOUNCE_SECONDS": 0} | keys}
        configure(INBOXES=settings.THENA.get("INBOXES", {}) | inboxes)

    return add


def test_a_slow_format_delays_no_other_run(gate, add_pager):
    add_pager({"on_format": lambda text: text == "Slow" and gate.hold()})
    agent()
    with scripted("Slow", "Quick"), WorkerThread():
        post(PAGE, url=PAGER_URL)
        gate.wait()
        assert start("desk", "Oi").result(SOON).reply == "Quick"
        gate.open()
        eventually(OutboundMessage.objects.filter(text="SLOW", status="sent").exists)


def test_a_fallback_reply_is_formatted_off_reserved_threads(add_pager):
    threads = []
    add_pager({"on_format": lambda text: threads.append(is_on_reserved_thread())})
    with scripted(RuntimeError("Broken")), WorkerThread():
        post(PAGE, url=PAGER_URL)
        eventually(OutboundMessage.objects.filter(text__startswith="SORRY").exists)
    assert threads and not any(threads)


def test_a_slow_verify_delays_no_built_in_webhook(gate, cloud, add_pager):
    add_pager({"on_verify": gate.hold})
    client, body = AsyncClient(), encode(meta(text("Oi")))
    count = webhook_pool.size()
    slow = all_at_once([client.post(PAGER_URL, PAGE, "application/json") for _ in range(count)])
    gate.wait(count)
    posting = client.post(URL, body, "application/json", headers=credentials(body))
    assert soon(posting).status_code == 200
    gate.open()
    assert {each.status_code for each in slow.result(SOON)} == {200}


def test_a_slow_access_policy_delays_no_other_abort(gate, configure):
    configure(ACCESS_POLICY=lambda user, rows: gate.hold() or rows)
    agent()
    headers, count = bearer(make_user("staff", "abort_run")), control_pool.size()
    other, slow = start("desk", "Oi"), start("desk", "Oi")

    async def abort_by_socket():
        socket = Socket(headers)
        await socket.connect(SOON)
        await socket.ask("abort", run_id=slow.run_id)
        await socket.disconnect(SOON)

    blocked = all_at_once([abort_by_socket() for _ in range(count)])
    gate.wait(count)
    assert asyncio.run(asyncio.wait_for(other.aabort(), SOON))
    gate.open()
    blocked.result(SOON)
    assert row(slow).status == "aborted"


def test_an_inboxs_data_is_not_validated_for_each_message(add_pager):
    checked = []

    class Data(BaseModel):
        clinic: int

        @field_validator("clinic")
        @classmethod
        def note(cls, value):
            checked.append(is_on_reserved_thread())
            return value

    workflow(lambda ctx: "Done", data_class=Data)
    add_pager(WORKFLOW="desk", DATA={"clinic": 1})
    with WorkerThread():
        for number in range(3):
            post(PAGE | {"id": str(number)}, url=PAGER_URL)
            eventually(lambda n=number: Run.objects.filter(status="completed").count() > n)
    assert sum(checked) == 1
