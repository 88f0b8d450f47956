"""Settings, checks, a site's own transport, and a site's own tests."""

import json

import pytest
from django.core import checks
from django.core.exceptions import ImproperlyConfigured

from thena_django.conf import get_settings
from thena_django.messaging import Contact, Incoming, Transport
from thena_django.messaging.checks import check_inboxes
from thena_django.messaging.testing import process_messages, receive_text
from thena_django.models import InboundMessage, OutboundMessage, Run

from .helpers import WORKFLOW, exchange


def problems():
    return [
        (each.id[-4:], each.msg.removeprefix("THENA['INBOXES']['clinic']"))
        for each in check_inboxes()
    ]


@pytest.mark.parametrize(
    ("service", "secret"), [("cloud", "app_secret"), ("evolution", "webhook_secret")]
)
@pytest.mark.parametrize("value", ["", None, "\n"])
def test_an_inbox_with_no_secret_is_an_error(request, open_inbox, service, secret, value):
    stand_in = request.getfixturevalue(service)
    assert problems() == []
    open_inbox(stand_in, {secret: value})
    assert problems() == [("E202", f"['OPTIONS']: {secret} is empty.")]


@pytest.mark.parametrize(
    ("options", "keys", "number", "words"),
    [
        ({"app_secrte": "x"}, {}, "E201", "Did you mean 'app_secret'?"),
        ({}, {"BACKEND": "thena_django.messaging.Meta"}, "E201", "cannot be imported"),
        ({}, {"BACKEND": "argparse.Namespace"}, "E201", "not a subclass of Transport"),
        ({"base_url": "127.0.0.1"}, {}, "E202", "not an http or https URL"),
        ({}, {"WORKFLOW": "messaging_dsek"}, "E203", "messaging_desk"),
        ({}, {"NUMBERS": {"1": {"DATA": {"a": object()}}}}, "E203", "data must be JSON"),
        ({}, {"TRANSCRIBER": {"OPTIONS": {"model": "m", "base_url": "x"}}}, "E204", "base_url"),
    ],
)
def test_a_mistake_is_named(cloud, open_inbox, options, keys, number, words):
    open_inbox(cloud, options, **keys)
    ((found, message),) = problems()
    assert (found, words in message) == (number, True)


def test_an_inbox_needs_its_url(cloud, settings):
    settings.ROOT_URLCONF = "django.contrib.auth.urls"
    assert [number for number, _ in problems()] == ["W201"]


@pytest.mark.parametrize(
    ("site", "inbox", "warns"), [(0, None, True), (900, None, False), (0, 60, False), (60, 0, True)]
)
def test_a_deployed_inbox_should_wait_out_an_outage(
    cloud, open_inbox, configure, site, inbox, warns
):
    configure(OUTAGE_WAIT_SECONDS=site)
    open_inbox(cloud, OUTAGE_WAIT_SECONDS=inbox)
    found = checks.run_checks(tags=["thena_django"], include_deployment_checks=True)
    assert ("thena_django.W202" in {each.id for each in found}) == warns
    assert problems() == []


def test_names_and_keys_are_checked(configure):
    configure(INBOXES={"a:b": {"WORKFLOW": WORKFLOW}})
    with pytest.raises(ImproperlyConfigured, match="cannot name an inbox"):
        get_settings()
    configure(INBOXES={"a": {"WORKFLOW": WORKFLOW, "DEBOUNCE": 1}})
    with pytest.raises(ImproperlyConfigured, match="DEBOUNCE_SECONDS"):
        get_settings()


def test_a_site_tests_its_inbox_with_no_service(cloud, model):
    receive_text("clinic", "Oi", phone_number="+5521987650001", contact_name="Ana")
    (sent,) = process_messages()
    assert (sent.text, sent.conversation.contact_name, cloud.paths) == ("Olá!", "Ana", [])
    assert process_messages() == []


class Pager(Transport):
    max_length = 20

    def __init__(self, *, sent):
        self.sent = sent

    def verify(self, request, body):
        return True

    def parse(self, body):
        for each in json.loads(body):
            yield Incoming(id=each["id"], contact=Contact(user_id=each["from"]), text=each["text"])

    def format(self, markdown):
        return markdown.encode("ascii").decode().upper()

    async def send(self, outgoing):
        self.sent((outgoing.to, outgoing.text))
        return outgoing.reference


@pytest.fixture
def paged(db, configure):
    sent = []
    inbox = {"BACKEND": Pager, "OPTIONS": {"sent": sent.append}, "WORKFLOW": WORKFLOW}
    configure(INBOXES={"clinic": inbox})
    return sent


def test_a_site_adds_a_transport_with_three_methods(paged, model):
    model.answers.append("Good morning. How can I help?")
    exchange([{"id": "1", "from": "p7", "text": "Oi"}])
    assert paged == [("p7", "GOOD MORNING."), ("p7", "HOW CAN I HELP?")]


def test_a_transport_that_raises_loses_nothing(paged, model):
    exchange([{"id": "1", "from": "p7", "text": "Oi"}, {"text": "no id"}])
    assert "no id" in InboundMessage.objects.with_problem().get().payload
    assert Run.objects.get().status == "completed"
    failed = OutboundMessage.objects.with_problem().get()
    assert (failed.text, "UnicodeEncodeError" in failed.error) == ("Olá!", True)
