"""Staff's page for files, options and templates."""

from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from tests.admin.helpers import ADMIN, by_tenant, make_user, text_of
from tests.execution.files.helpers import PDF, PNG
from tests.messaging.helpers import exchange, transcript
from tests.messaging.payloads import meta, text
from thena_django.messaging import take_over
from thena_django.models import Conversation, OutboundMessage

TEMPLATES = [
    {
        "NAME": "reminder",
        "TEXT": "At {{2}}, {{1}}.",
        "HEADER": "On {{1}}",
        "BUTTONS": [None, "url"],
    },
    {"NAME": "reminder", "LANGUAGE": "pt_BR", "TEXT": "{{a}} {{b}}", "HEADER_FILE": "document"},
]


@pytest.fixture
def url(cloud, model, open_inbox):
    open_inbox(cloud, TEMPLATES=TEMPLATES)
    exchange(meta(text("Oi")))
    cloud.sent.clear()
    return f"{ADMIN}/conversation/{Conversation.objects.get().pk}/compose/"


def test_a_resubmitted_form_sends_its_file_and_list_once(desk, url, cloud):
    form = {
        "token": "t",
        "text": "Which?",
        "options": "9:00 | Dr Reis\r\n\r\n10:00",
        "kind": "menu",
    }
    for said in ("on its way", "not repeated"):
        upload = {"uploads": SimpleUploadedFile("map.png", PNG)}
        assert said in text_of(desk.post(url, form | upload, follow=True))
    exchange()
    image, menu = (each.body for each in cloud.sent)
    assert cloud.files[image["image"]["id"]] == PNG
    assert menu["interactive"]["action"]["sections"][0]["rows"][0]["description"] == "Dr Reis"
    assert Conversation.objects.get().is_held


def test_a_refusal_keeps_what_was_typed_and_is_translated(desk, url, settings):
    settings.LANGUAGE_CODE = "pt-br"
    page = text_of(desk.post(url, {"text": "Qual?", "options": "a\nb\nc\nd", "kind": "buttons"}))
    assert "Há 4 opções" in page and "Qual?" in page
    assert not OutboundMessage.objects.filter(origin="staff").exists()


def test_a_template_goes_when_the_window_is_over(desk, url, cloud):
    Conversation.objects.update(contact_wrote_at=timezone.now() - timedelta(hours=25))
    page = desk.get(url.replace("compose", "change"))
    assert "not a template. Send a template" in text_of(page)
    form = {"header_1": "Monday", "body_1": "Ana", "body_2": "9:00", "button_2": "v/7"}
    assert "required" in text_of(desk.post(f"{url}?template=0", form | {"body_2": ""}))
    desk.post(f"{url}?template=0", form)
    named = {"body_a": "x", "body_b": "y", "file": SimpleUploadedFile("exam.pdf", PDF)}
    desk.post(f"{url}?template=1", named)
    exchange()
    first, second = (each.body["template"]["components"] for each in cloud.sent)
    texts = [[each["text"] for each in part["parameters"]] for part in first]
    assert (texts, first[2]["index"]) == ([["Monday"], ["Ana", "9:00"], ["v/7"]], 1)
    assert second[0]["parameters"][0]["document"]["filename"] == "exam.pdf"
    assert [each["parameter_name"] for each in second[1]["parameters"]] == ["a", "b"]
    assert transcript()[-2:] == ["On Monday\n\nAt 9:00, Ana.", "x y"]
    assert desk.get(f"{url}?template=2").status_code == 404


@pytest.mark.parametrize("writes_meanwhile", [False, True])
def test_a_contact_who_wrote_while_the_form_was_open_still_waits(desk, url, writes_meanwhile):
    take_over(Conversation.objects.get())
    exchange(meta(text("Where are you?")))
    last_seen = desk.get(url).context["form"]["last_seen"].value()
    if writes_meanwhile:
        exchange(meta(text("And the price?")))
    desk.post(url, {"uploads": SimpleUploadedFile("map.png", PNG), "last_seen": last_seen})
    exchange()
    assert Conversation.objects.waiting().exists() == writes_meanwhile


def test_what_was_read_is_what_the_chat_had_shown_whichever_form_is_opened(desk, url):
    take_over(Conversation.objects.get())
    exchange(meta(text("Where are you?")))
    link = desk.get(url.replace("compose", "change")).context["template_url"]
    exchange(meta(text("And the price?")))
    other_form = desk.get(desk.get(link).context["compose_url"])
    form = {"text": "Here.", "last_seen": other_form.context["form"]["last_seen"].value()}
    assert "so they still wait" in text_of(desk.post(url, form, follow=True))
    exchange()
    assert Conversation.objects.waiting().exists()


def test_it_takes_the_permission_and_the_access_policy(client, url, configure):
    configure(ACCESS_POLICY=by_tenant)
    client.force_login(make_user("reader", "view_conversation"))
    assert client.post(url, {"text": "Oi"}).status_code == 403
    client.force_login(make_user("far", "view_conversation", "take_over_conversation", tenant="b"))
    assert client.post(url, {"text": "Oi"}).status_code == 404
