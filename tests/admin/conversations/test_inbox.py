"""The inbox and a conversation's page, with Meta's stand-in at the other end."""

from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.utils import timezone

from tests.admin.helpers import ADMIN, UPDATE, executed, listed, make_user, text_of
from tests.messaging.helpers import exchange, post
from tests.messaging.payloads import item, meta, status, text
from tests.messaging.stand_ins import meta_error
from thena_django import ProviderError, erase, start
from thena_django.messaging import take_over
from thena_django.messaging.inbound import route
from thena_django.models import Attachment, Conversation, InboundMessage, OutboundMessage, Summary
from thena_django.testing import call, scripted


def url(view="change", conversation=None):
    return f"{ADMIN}/conversation/{(conversation or Conversation.objects.get()).pk}/{view}/"


def act(client, view, **form):
    answer = client.post(url(view), form, headers=UPDATE).json()
    return answer["level"], answer["text"]


def test_the_longest_wait_comes_first_with_its_reason(desk, boss):
    for name in ("Ana", "Bia"):
        with_reason = call("transfer_to_human", reason=f"<b>{name} is in pain</b>")
        contact = {"session_id": name, "contact_name": name, "workflow": "messaging_desk"}
        executed(with_reason, "One moment.", message="It hurts", **contact)
    for name in ("Caio", "Duda"):
        executed("Hello.", session_id=name, contact_name=name)
    take_over("Caio", by=boss)
    page = text_of(desk.get(f"{ADMIN}/inbox/"))
    parts = ["Waiting for a person 2", "<b>Ana is in pain</b> It hurts", "<b>Bia is in pain</b>"]
    parts += ["With staff 1", "Caio", "With boss", "Latest with the bot", "Duda"]
    assert sorted(parts, key=page.index) == parts
    for choice, names in {"waiting": ["Bia", "Ana"], "staff": ["Caio"], "bot": ["Duda"]}.items():
        assert list(map(str, listed(desk.get(f"{ADMIN}/conversation/?with={choice}")))) == names


def test_each_action_says_what_happened_and_is_logged(desk, cloud, model):
    exchange(meta(text("Hi")))
    assert act(desk, "hand_back") == ("warning", "Ana: Nothing changed: the bot had it already.")
    take_over(Conversation.objects.get(), by=make_user("nurse"))
    assert act(desk, "take_over") == ("success", "Ana: You took over from nurse.")
    assert act(desk, "take_over") == ("warning", "Ana: Nothing changed: you had it already.")
    assert act(desk, "reply", message="One\r\nTwo") == ("success", "Your reply is on its way.")
    assert act(desk, "reply", message=" ") == ("error", "Not sent. The message is empty.")
    assert act(desk, "hand_back")[0] == "success"
    exchange()
    assert cloud.texts == ["Olá!", "One\nTwo"]
    log = LogEntry.objects.order_by("pk")
    assert [each.change_message for each in log] == ["Take over", "Reply", "Hand back"]
    erase(session_id=Conversation.objects.get().session_id)
    assert "Ana" not in repr(list(log.values()))


def test_a_form_that_is_submitted_twice_sends_once(desk, cloud, model):
    exchange(meta(text("Hi")))
    for token, message in [("a", "Yes"), ("a", "Yes"), ("a", "No"), ("b", "Yes")]:
        assert desk.post(url("reply"), {"message": message, "token": token}).url == url()
    exchange()
    assert cloud.texts == ["Olá!", "Yes", "No", "Yes"]


def test_a_late_failure_is_shown_and_can_be_sent_again(desk, cloud, model):
    exchange(meta(text("Hi")))
    assert "Olá! Sent" in text_of(desk.get(url()))
    row = OutboundMessage.objects.get()
    exchange(meta(status(row.external_id, "failed", 131026), key="statuses"))
    for page in (url(), f"{ADMIN}/run/{row.run_id}/change/"):
        assert "Olá! Failed 131026" in text_of(desk.get(page))
    assert "1 message of the last 24 hours failed" in text_of(desk.get(f"{ADMIN}/inbox/"))
    problems = f"{ADMIN}/outboundmessage/?problem=yes"
    assert listed(desk.get(problems)) == [row]
    for level in ("success", "warning"):
        answer = desk.post(f"{ADMIN}/outboundmessage/{row.pk}/resend/", headers=UPDATE)
        assert answer.json()["level"] == level
    exchange()
    assert (cloud.texts, listed(desk.get(problems))) == (["Olá!", "Olá!"], [])


def test_messages_that_have_no_answer_yet_are_marked(desk, cloud, model):
    exchange(meta(text("Hi")))
    assert "not yet answered" not in text_of(desk.get(url()))
    act(desk, "take_over")
    exchange(meta(text("Anyone?")))
    post(meta(text("Hello?")))
    route.route_next()
    page = text_of(desk.get(url()))
    assert "not yet answered Anyone?" in page and "not yet answered Hello?" in page


def test_staff_are_warned_outside_the_24_hours(desk, cloud, model):
    exchange(meta(text("Hi")))
    assert "will refuse" not in text_of(desk.get(url()))
    Conversation.objects.update(contact_wrote_at=timezone.now() - timedelta(hours=25))
    assert "will refuse" in text_of(desk.get(url()))


def test_an_odd_item_is_listed_with_its_payload_as_text(desk, cloud):
    exchange(meta("<script>odd</script>"))
    assert "1 item that came" in text_of(desk.get(f"{ADMIN}/inbox/"))
    (row,) = listed(desk.get(f"{ADMIN}/inboundmessage/?problem=yes"))
    assert row.kind == InboundMessage.Kind.ODD
    assert "<script>odd</script>" in text_of(desk.get(f"{ADMIN}/inboundmessage/{row.pk}/change/"))


@pytest.mark.parametrize(
    ("declared", "served"),
    [("image/png", "image/png"), ("image/svg+xml", "application/octet-stream")],
)
def test_a_file_takes_a_permission_and_cannot_run(desk, cloud, model, declared, served):
    cloud.files["f1"], cloud.about_file = b"<svg onload='x'/>", {"mime_type": declared}
    exchange(meta(item("image", {"id": "f1", "mime_type": declared})))
    address = f"{ADMIN}/conversation/attachments/{Attachment.objects.get().pk}/"
    markup, file = desk.get(url()).content.decode(), desk.get(address)
    assert f'href="{address}"' in markup
    assert (f'<img src="{address}"' in markup) == (served == "image/png")
    assert file["Content-Type"] == served and "sandbox" in file["Content-Security-Policy"]
    desk.force_login(make_user("clerk", "view_conversation"))
    markup = desk.get(url()).content.decode()
    assert address not in markup and "/reply/" not in markup and "/take_over/" not in markup
    assert desk.get(address).status_code == 403


def test_a_web_chat_can_be_answered(desk):
    start("admin_desk", "Hello", session_id="web")
    assert act(desk, "reply", message="Hi, I am Rita.") == ("success", "Your reply is in the chat.")
    assert "Hi, I am Rita." in text_of(desk.get(url()))
    assert Conversation.objects.get().is_held and not OutboundMessage.objects.exists()


def test_the_summary_is_shown_to_those_who_may_see_runs(desk):
    conversation = executed("Hello.", session_id="s1").conversation
    message = conversation.add_message("system", "She has two cats.", is_injected=True)
    Summary.objects.create(conversation=conversation, message=message)
    assert "Written by the model She has two cats." in text_of(desk.get(url()))
    desk.force_login(make_user("clerk", "view_conversation"))
    assert "two cats" not in text_of(desk.get(url()))


def test_only_an_answer_that_has_left_clears_the_mark(desk, cloud, open_inbox):
    def marked():
        return text_of(desk.get(url())).count("not yet answered")

    with scripted(default=RuntimeError("Broken.")):
        exchange(meta(text("Oi")))
    open_inbox(cloud, OUTAGE_WAIT_SECONDS=900)
    with scripted(default=ProviderError("It answered 503.", transient=True)):
        exchange(meta(text("Hello?")))
    cloud.faults.append(meta_error(131026))
    act(desk, "reply", message="Refused")
    exchange()
    sent = OutboundMessage.objects.order_by("pk").values_list("origin", "status")
    assert list(sent) == [("fallback", "sent"), ("notice", "sent"), ("staff", "failed")]
    assert marked() == 2
    act(desk, "reply", message="Here.")
    exchange()
    assert marked() == 0
