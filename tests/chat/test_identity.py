"""One person's data must never be in another's chat."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from asgiref.sync import async_to_sync
from django.db import connection
from django.urls import reverse

from tests.api.helpers import Api, chat, make_user, refusal, session_cookie
from thena_django import Identity, erase, export_person, messaging
from thena_django.models import Attachment, ChatVisitor, Conversation, Message, Run
from thena_django.testing import run_queued, scripted

from .helpers import Guest, photo

pytestmark = pytest.mark.usefixtures("open_chat")
ANA, BIA = "+5511900000001", "+5511900000002"


@pytest.fixture(params=["db", "signed_cookies"])
def _any_sessions(request, settings):
    settings.SESSION_ENGINE = f"django.contrib.sessions.backends.{request.param}"
    settings.ROOT_URLCONF = "tests.chat.site"


def sign_in(guest, name):
    assert guest.get(f"/in/{name}").status_code == 200


def test_reading_sets_no_cookie_and_stores_nothing():
    guest = Guest()
    response = guest.get(guest.root + "transcript")
    assert (response.json()["visitor"], response.json()["items"]) == ("", [])
    assert not response.cookies and "no-store" in response["Cache-Control"]


def test_nothing_of_a_conversation_is_reached_from_outside_it():
    ana = Guest(tenant="north")
    run_id = ana.say("Ana's secret", files=[photo()])
    messaging.reply(Conversation.objects.get(), "Pick", attachments=[messaging.Buttons(["Yes"])])
    offer, file = ana.transcript()["items"][-1]["id"], Attachment.objects.get().pk
    in_other_tenant, in_other_chat, staff, bia = (
        ana.twin(),
        ana.twin(),
        Guest(),
        Guest(tenant="north"),
    )
    in_other_tenant.cookies["tenant"] = "south"
    in_other_chat.root = Guest("sales").root
    staff.force_login(make_user("boss", is_superuser=True))
    bia.say("Mine", session_id=Conversation.objects.get().session_id, tenant="south")
    for other in (Guest(tenant="north"), bia, in_other_tenant, in_other_chat, staff):
        assert set(other.texts()) <= {"Mine"}
        tries = [
            other.get(f"{other.root}files/{file}"),
            other.stop(run_id),
            other.rate(run_id, value="up"),
            other.send(option_of=offer, option=0),
        ]
        assert [each.status_code for each in tries] == [404] * 4
    assert ana.get(f"{ana.root}files/{file}").status_code == 200
    assert ana.texts() == ["Ana's secret", "Pick"]
    assert set(Run.objects.values_list("tenant", flat=True)) == {"north"}


@pytest.mark.usefixtures("_any_sessions")
def test_the_chat_follows_a_sign_in_and_the_anonymous_token_ends():
    ana, phone = Guest(), Guest()
    first = ana.say("Before", key="k")
    thief = ana.twin()
    sign_in(ana, "ana")
    assert thief.texts() == []
    sign_in(phone, "ana")
    assert phone.texts() == ana.texts() == ["Before"]
    assert ana.say("Before", key="k") == first
    thief.say("Let me in")
    ana.say("After")
    assert (ana.texts(), thief.texts()) == (["Before", "After"], ["Let me in"])
    assert Run.objects.filter(conversation__user__username="ana").count() == 2


@pytest.mark.usefixtures("_any_sessions")
@pytest.mark.parametrize("opens_the_chat", [True, False])
def test_after_a_sign_out_it_is_gone_and_a_stale_tab_cannot_send(opens_the_chat):
    shared = Guest()
    shared.say("Ana's")
    stale = shared.transcript()["visitor"]
    sign_in(shared, "ana")
    if opens_the_chat:
        stale = shared.transcript()["visitor"]
    shared.get("/out")
    assert shared.texts() == []
    sign_in(shared, "bia")
    assert refusal(shared.send("Typed by Ana", visitor=stale)) == (409, "visitor_changed")
    assert shared.texts() == []
    sign_in(shared, "ana")
    assert shared.texts() == ["Ana's"]


def test_it_follows_only_within_its_tenant():
    guest = Guest(tenant="north")
    guest.say("In the north")
    guest.force_login(make_user("ana"))
    guest.cookies["tenant"] = "south"
    guest.say("In the south")
    assert guest.texts() == ["In the south"]
    assert Conversation.objects.get(tenant="north").user is None
    guest.cookies["tenant"] = "north"
    assert guest.texts() == ["In the north"]


def test_one_who_had_a_conversation_goes_on_in_it_and_the_model_knows_both():
    user, earlier, later = make_user("ana"), Guest(), Guest()
    earlier.force_login(user)
    with scripted("One", "Two", "Three") as model:
        earlier.say("Monday")
        run_queued()
        later.say("Tuesday")
        run_queued()
        later.force_login(user)
        later.say("Wednesday")
        run_queued()
    assert earlier.texts() == ["Monday", "One", "Tuesday", "Two", "Wednesday", "Three"]
    assert all(day in repr(model.requests[-1].messages) for day in ("Monday", "Tuesday"))
    assert Conversation.objects.get(continued_in=None).runs.count() == 2


def test_people_whom_the_site_knows_by_its_own_id_or_by_phone_are_kept_apart():
    kiosk = Guest()
    kiosk.say("Nobody yet")
    kiosk.cookies["id"] = "7"
    assert kiosk.texts() == Guest(id="7").texts() == ["Nobody yet"]
    for other in ("8", ""):
        kiosk.cookies["id"] = other
        assert kiosk.texts() == []
    kiosk.cookies["phone_number"] = ANA
    kiosk.say("Ana's")
    for other in ("", BIA):
        kiosk.cookies["phone_number"] = other
        assert kiosk.texts() == []
    kiosk.force_login(bia := make_user("bia"))
    assert kiosk.texts() == [] and "Ana's" not in json.dumps(export_person(user=bia))


def test_a_refused_or_deactivated_visitor_loses_the_chat():
    ana = Guest()
    ana.force_login(user := make_user("ana"))
    ana.say()
    banned = ana.twin()
    banned.cookies["banned"] = "1"
    assert refusal(banned.get(ana.root + "transcript")) == (403, "forbidden")
    user.is_active = False
    user.save()
    assert ana.texts() == []


@pytest.mark.parametrize("given", [True, "north", {"tenant": None}, {"tenat": "north"}])
def test_a_function_that_answers_amiss_lets_nobody_in(open_chat, given):
    open_chat(IDENTIFY=lambda request: given)
    guest = Guest()
    guest.raise_request_exception = False
    assert guest.send().status_code == 500
    assert not Conversation.objects.exists()


def test_erasing_a_user_takes_what_they_wrote_before_signing_in():
    ana = Guest()
    ana.say("Ana's")
    Guest().say("Bia's")
    ana.force_login(user := make_user("ana"))
    exported = json.dumps(export_person(user=user))
    assert "Ana's" in exported and "Bia's" not in exported and "token_digest" not in exported
    erase(user=user)
    assert ana.texts() == [] and ChatVisitor.objects.count() == Run.objects.count() == 1


@pytest.mark.parametrize("seed", range(3))
def test_in_any_order_of_events_each_sees_exactly_their_own(seed, settings):
    """Beside a plain model: words belong to a browser until it signs in, and then to the user."""
    settings.ROOT_URLCONF = "tests.chat.site"
    dice, browsers, owners = random.Random(seed), [Guest(), Guest()], {}
    who = {0: "nobody 0", 1: "nobody 1"}
    for step in range(30):
        guest = browsers[at := dice.randrange(2)]
        guest.cookies["tenant"] = tenant = dice.choice("ab")
        action = dice.choice(["say", "say", "say", "ana", "bia", "out"])
        if action == "say":
            guest.say(str(step))
            owners[str(step)] = who[at], tenant
        elif action == "out":
            guest.get("/out")
            who[at] = f"nobody {step + 2}"
        else:
            sign_in(guest, action)
            if who[at].startswith("nobody"):
                owners |= {text: (action, t) for text, (by, t) in owners.items() if by == who[at]}
            who[at] = action
        if dice.random() < 0.7:
            assert guest.texts() == [text for text in owners if owners[text] == (who[at], tenant)]


@pytest.mark.django_db(transaction=True)
def test_tabs_that_write_at_once_share_one_conversation_and_one_limit(open_chat):
    open_chat(VISITOR_RATE_LIMIT="3/h")
    (ana := Guest()).post(ana.root + "begin")
    together = threading.Barrier(5)

    def send(tab):
        together.wait(20)
        try:
            return tab.send().status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(5) as pool:
        statuses = sorted(pool.map(send, [ana.twin() for _ in range(5)]))
    assert statuses == [202, 202, 202, 429, 429]
    assert Conversation.objects.get().runs.count() == 3


def by_host(request):
    if (name := request.user.username) == "banned":
        return None
    return Identity(tenant=request.get_host(), name=name, phone_number=ANA, data={"plan": 1})


def test_the_api_asks_its_own_function_for_an_ordinary_users_run(configure):
    ana, back_end = Api(make_user("ana")), Api(make_user("back end", "act_as"))
    assert Run.objects.get(pk=ana.start()["id"]).tenant == ""
    configure(API_IDENTIFY=by_host)
    run = Run.objects.get(pk=ana.start(session_id="s")["id"])
    assert (run.tenant, run.contact_name, run.phone_number) == ("testserver", "ana", ANA)
    assert run.data == {"plan": 1} and len(ana.items("conversations")) == 1
    assert Run.objects.get(pk=back_end.start()["id"]).tenant == ""
    body = {"workflow": "api.chat", "message": "Hi"}
    assert refusal(Api(make_user("banned")).post("runs", body)) == (403, "forbidden")


@pytest.mark.django_db(transaction=True)
def test_so_does_the_apis_socket(configure):
    configure(API_IDENTIFY=by_host)
    cookie = session_cookie(make_user("ana"))

    async def start():
        async with chat(cookie) as socket:
            await socket.ask("start", workflow="api.chat", message="Hi")

    async_to_sync(start)()
    assert Run.objects.values_list("tenant", "contact_name").get() == ("testserver", "ana")


@pytest.mark.parametrize("way", ["python", "api", "admin"])
def test_a_person_is_erased_by_the_sites_own_id(way, admin_client, admin_user):
    ana, profile = Guest(tenant="north"), Guest(id="7", tenant="north")
    ana.say("Ana, before")
    ana.cookies["id"] = "7"
    ana.say("Ana, after")
    Guest("sales", id="7", tenant="north").say("Ana, elsewhere")
    profile.force_login(make_user("bia"))  # Here the id only tells one user's profiles apart.
    for other in (profile, Guest(id="8", tenant="north"), Guest(id="7"), Guest(tenant="north")):
        other.say("Another's")
    who = {"person_id": "7", "tenant": "north"}
    exported = json.dumps(export_person(**who))
    assert exported.count('"content": "Ana, ') == 3 and "Another's" not in exported
    if way == "python":
        erase(**who)
    elif way == "api":
        assert Api(admin_user).post("erase", who).status_code == 200
    else:
        own = Conversation.objects.earliest("pk").pk
        page = admin_client.get(reverse("admin:thena_django_conversation_person", args=[own]))
        searched = {name: value or "" for name, value in page.context["searched"].items()}
        form = searched | {"erase": page.context["holdings"].fingerprint}
        assert admin_client.post(page.context["form_url"], form).status_code == 302
    assert list(Message.objects.values_list("content", flat=True)) == ["Another's"] * 4
