"""Assignments, private notes, saved replies and presence, without a browser."""

from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.core.management import call_command
from django.utils import timezone

from tests.admin.helpers import ADMIN, by_tenant, executed, listed, make_user, text_of
from tests.messaging.helpers import everything_stored, exchange
from tests.messaging.payloads import ANA, meta, text
from thena_django import InvalidInput, erase, export_person
from thena_django.messaging import add_private_note, assign, hand_back, reply, take_over
from thena_django.models import Conversation, Presence, PrivateNote, SavedReply

from .test_inbox import act, url

ANSWERS = ("view_conversation", "take_over_conversation")
SAVED = f"{ADMIN}/savedreply/"


@pytest.fixture
def chat(db):
    return executed("Hello.", session_id="ana", contact_name="Ana", tenant="north").conversation


def assignee():
    return Conversation.objects.get().assigned_to


def test_whoever_acts_first_is_assigned_until_nothing_is_left_to_do(chat):
    rita, rui = make_user("rita"), make_user("rui")
    reply(chat, "Here.", by=rita)
    reply(chat, "Me too.", by=rui)
    assert assignee() == rita
    assert [assign(chat, rui), assign("ana", rui), assignee()] == [True, False, rui]
    take_over(chat, by=rita)
    assert assignee() == rita
    hand_back(chat)
    assert assignee() is None
    with pytest.raises(InvalidInput, match="saved user or None, not 'rita'"):
        assign(chat, "rita")


def test_the_contacts_of_someone_who_has_left_are_unassigned(desk, chat):
    assign(chat, rita := make_user("rita"))
    unassigned = f"{ADMIN}/conversation/?assigned=nobody"
    assert listed(desk.get(unassigned)) == []
    rita.is_active = False
    rita.save()
    Conversation.objects.update(waiting_since=timezone.now())
    assert listed(desk.get(unassigned)) == [chat]
    assert "Unassigned 1" in text_of(desk.get(f"{ADMIN}/inbox/"))


def test_only_a_colleague_who_could_answer_can_be_chosen(desk, chat, configure):
    configure(ACCESS_POLICY=by_tenant)
    rita = make_user("rita", *ANSWERS, tenant="north")
    unable = [
        make_user("rival", *ANSWERS, tenant="south"),
        make_user("reader", "view_conversation", tenant="north"),
        make_user("former", *ANSWERS, tenant="north", is_active=False),
        make_user("patient", *ANSWERS, tenant="north", is_staff=False),
    ]
    offered = desk.get(url("assign")).context["colleagues"]
    assert [str(user) for _, user in offered] == ["boss", "rita"]
    for to in [*(user.pk for user in unable), "x"]:
        assert "Choose someone" in text_of(desk.post(url("assign"), {"to": to, "current": ""}))
    assert desk.post(url("assign"), {"to": rita.pk, "current": ""}).url == url()
    assert "assigned otherwise" in text_of(desk.post(url("assign"), {"to": "", "current": ""}))
    assert assignee() == rita
    assert act(desk, "assign_to_me")[1] == "Ana: Assigned to boss, in place of rita."
    found = [listed(desk.get(f"{ADMIN}/conversation/?assigned={who}")) for who in ("me", "nobody")]
    assert found == [[chat], []]
    assert [each.change_message for each in LogEntry.objects.order_by("pk")] == [
        "Assign to rita",
        "Assign to boss",
    ]


def test_a_note_reaches_neither_contact_nor_model_and_goes_with_the_person(desk, cloud, model):
    exchange(meta(text("Hi")))
    for _ in range(2):
        assert act(desk, "notes", message="Owes us 40", token="a")[0] == "success"
    assert act(desk, "notes", message=" ") == ("error", "Not saved. The message is empty.")
    desk.post(url("presence"))
    exchange(meta(text("Again")))
    assert "Owes" not in repr([model.requests, cloud.texts])
    page = text_of(desk.get(url()))
    assert page.index("Olá!") < page.index("Owes us 40") < page.index("Again")
    assert ("Private notes", 1) in desk.get(url("person")).context["totals"]
    (exported,) = export_person(phone_number=f"+{ANA}")["rows"]["thena_django.PrivateNote"]
    assert exported["text"] == "Owes us 40"
    erase(phone_number=f"+{ANA}")
    assert "Owes" not in everything_stored() and not Presence.objects.exists()


def test_a_colleagues_note_cannot_be_deleted(client, chat):
    rita, rui = make_user("rita", *ANSWERS), make_user("rui", *ANSWERS)
    address = url(f"notes/{add_private_note(chat, 'Mine', by=rita).pk}/delete")
    for user, status, left in [(rui, 403, 1), (rita, 302, 0), (rita, 302, 0)]:
        client.force_login(user)
        assert (client.post(address).status_code, PrivateNote.objects.count()) == (status, left)


def test_pruning_takes_old_notes_and_spares_a_conversation_with_a_new_one(db, boss):
    long_ago = timezone.now() - timedelta(days=40)
    chat = Conversation.objects.create(session_id="ana", last_active_at=long_ago)
    chat.private_notes.create(text="Old", created_at=long_ago)
    chat.presences.create(user=boss, expires_at=long_ago)
    add_private_note(chat, "New")
    call_command("thena_prune", days=30)
    assert (PrivateNote.objects.get().text, Presence.objects.count()) == ("New", 0)


def test_a_page_that_stops_beating_is_soon_forgotten(desk, chat):
    chat.presences.create(user=make_user("rita"), expires_at=timezone.now() + timedelta(hours=1))
    desk.post(url("presence"), {"state": "typing"})
    page = text_of(desk.get(url()))
    assert "rita is in this chat" in page and "boss is" not in page
    Presence.objects.update(expires_at=timezone.now())
    assert "rita" not in text_of(desk.get(url()))


def test_a_saved_reply_is_its_tenants_alone(client, chat, configure):
    configure(ACCESS_POLICY=by_tenant)
    SavedReply.objects.create(tenant="south", shortcut="hours", text="South opens at 9.")
    executed("Hello.", session_id="bia", tenant="south")
    client.force_login(make_user("rita", *ANSWERS, "add_savedreply", tenant="north"))
    form = {"shortcut": "/Hours", "text": "{name}, we open at 8."}
    for tenant, status in [("south", 200), ("", 200), ("north", 302)]:
        assert client.post(f"{SAVED}add/", form | {"tenant": tenant}).status_code == status
    assert "Another saved reply" in text_of(client.post(f"{SAVED}add/", form | {"tenant": "north"}))
    offered = client.get(url(conversation=chat)).context["saved_replies"]
    assert offered == [("/hours", "Ana, we open at 8.")]


def test_a_saved_replys_form_loses_nothing(desk):
    for _ in range(2):
        desk.post(f"{SAVED}add/", {"shortcut": "hi", "text": "One", "submission": "a"})
    address = f"{SAVED}{SavedReply.objects.get().pk}/change/"
    form = {"shortcut": "hi", "version": desk.get(address).context["form"]["version"].value()}
    assert desk.post(address, form | {"text": "Two"}).status_code == 302
    assert desk.post(address, form | {"text": "Three"}).status_code == 409
    assert SavedReply.objects.get().text == "Two"
    SavedReply.objects.all().delete()
    gone = desk.post(address, form | {"text": "Four"})
    assert gone.status_code == 404 and "was deleted" in gone.text and "Four" in gone.text


@pytest.mark.parametrize("seen", ["x", "-1", "9" * 30])
def test_last_seen_must_be_an_id(desk, chat, seen):
    assert desk.post(f"{url('mark_done')}?last_seen={seen}").status_code == 400
    assert desk.post(url("reply"), {"message": "Hi", "last_seen": seen}).status_code == 400
