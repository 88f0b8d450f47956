"""Staff take over, reply and hand back, with Meta's stand-in at the other end."""

from tests.api.helpers import refusal
from tests.messaging.helpers import exchange
from tests.messaging.payloads import meta, text
from thena_django.models import Conversation


def test_take_over_reply_and_hand_back(boss, cloud, model):
    exchange(meta(text("Hi")))
    route = f"conversations/{Conversation.objects.get().pk}"
    first, again = (boss.post(f"{route}/take_over", {"reason": "Pain"}).json() for _ in range(2))
    assert (first["held_by"], first["changed"], again["changed"]) == ("boss", True, False)
    assert boss.items("conversations?waiting=true") == []
    exchange(meta(text("Anyone?")))
    assert [each["hold_reason"] for each in boss.items("conversations?waiting=true")] == ["Pain"]

    key = {"Idempotency-Key": "k"}
    first, again = (boss.post(f"{route}/reply", {"message": "Yes"}, key) for _ in range(2))
    assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
    other = boss.post(f"{route}/reply", {"message": "No"}, key)
    assert refusal(other) == (409, "idempotency_conflict")
    assert refusal(boss.post(f"{route}/reply", {"message": " "})) == (422, "invalid_input")

    assert [boss.post(f"{route}/hand_back").json()["changed"] for _ in range(2)] == [True, False]
    assert boss.items("conversations?held=true") == []
    exchange(meta(text("Thanks")))
    assert cloud.texts == ["Olá!", "Yes", "Olá!"]
    sent = boss.items("outbound_messages?status=sent")
    assert [each["origin"] for each in sent] == ["bot", "staff", "bot"]


def test_mark_done_goes_only_as_far_as_its_sender_has_read(boss, cloud, model):
    exchange(meta(text("Hi")))
    conversation = Conversation.objects.get()
    route = f"conversations/{conversation.pk}"
    boss.post(f"{route}/take_over")
    exchange(meta(text("Thanks")), meta(text("It is bleeding")))
    thanks, last = (
        conversation.messages.get(content=said).pk for said in ("Thanks", "It is bleeding")
    )
    stale = boss.post(f"{route}/mark_done", {"last_seen": thanks}).json()
    assert not stale["changed"] and stale["waiting_since"]
    assert boss.post(f"{route}/mark_done", {"last_seen": -1}).status_code == 422
    assert boss.post(f"{route}/mark_done", {"last_seen": last}).json()["waiting_since"] is None
    exchange(meta(text("Bye")))
    assert boss.post(f"{route}/mark_done").json()["changed"]


def test_a_web_user_reads_the_reply_and_not_the_reason(boss, ana):
    route = f"conversations/{ana.start(session_id='web')['conversation_id']}"
    boss.post(f"{route}/take_over", {"reason": "Rude"})
    assert boss.post(f"{route}/reply", {"message": "I am Rita."}).json()["outbound_messages"] == []
    assert [each["content"] for each in ana.items(f"{route}/messages")] == ["Hello", "I am Rita."]
    seen = ana.get(route).json()
    assert (seen["is_held"], seen["hold_reason"]) == (True, None)
    for caller, author in ((ana, None), (boss, "boss")):
        said = caller.items(f"{route}/messages?for_contact=true")
        assert [(m["is_from_staff"], m["author"]) for m in said] == [(False, None), (True, author)]
