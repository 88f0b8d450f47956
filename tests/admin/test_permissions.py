"""Every page, button, list action and socket, tried by every kind of caller."""

from types import SimpleNamespace

import pytest
from asgiref.sync import async_to_sync
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission
from django.db import transaction
from django.test import Client
from django.urls import resolve

from tests.execution.helpers import agent
from thena_django import notify_staff, prompts
from thena_django.evals import keep_case
from thena_django.memory import MemoryScope, add_document, add_entry
from thena_django.memory.uploads.queue import version_of
from thena_django.models import (
    ApiKey,
    Approval,
    Conversation,
    MemoryEntry,
    MissingAnswer,
    OutboundMessage,
    Presence,
    PrivateNote,
    Replay,
    Run,
    SavedReply,
    Worker,
)

from .helpers import ADMIN, UPDATE, by_tenant, confirm, failed, make_user, queued, text_of, waiting
from .sockets import close_code, open_socket

PATIENT = {"tenant": "north", "contact_name": "Ana Souza", "phone_number": "+5511900000001"}
CALLERS = ["anonymous", "owner", "other_user", "bare", "viewer", "rival", "actor", "manager"]
#: The site turns the first three away. `rival` may do everything, but in another tenant.
STAFF = CALLERS[3:]

OPEN, LOGIN, FORBIDDEN, HIDDEN = 200, 302, 403, 404
# The outcomes for: bare, viewer, rival, actor, manager.
LIST = (FORBIDDEN, OPEN, OPEN, FORBIDDEN, OPEN)
ROW = (FORBIDDEN, OPEN, HIDDEN, FORBIDDEN, OPEN)
ACT = (FORBIDDEN, FORBIDDEN, HIDDEN, FORBIDDEN, OPEN)
OWN_KEY = (FORBIDDEN, HIDDEN, HIDDEN, FORBIDDEN, OPEN)

PAGES = {
    "dashboard/": LIST,
    "ledgerentry/": LIST,
    "ledgerentry/csv/": LIST,
    "run/": LIST,
    "run/{run}/change/": ROW,
    "run/{run}/history/": ROW,
    "run/{run}/delete/": ACT,
    "approval/": LIST,
    "approval/{approval}/change/": ROW,
    "approval/{approval}/edit/": ACT,
    "conversation/": LIST,
    "conversation/{conversation}/change/": ROW,
    "conversation/{conversation}/delete/": ACT,
    "conversation/{conversation}/person/": ACT,
    "conversation/{held}/compose/": ACT,
    "conversation/person/": (FORBIDDEN, FORBIDDEN, OPEN, FORBIDDEN, OPEN),
    "conversation/attachments/{attachment}/": ROW,
    "conversation/{conversation}/assign/": ACT,
    "missinganswer/": LIST,
    "missinganswer/{missing}/change/": ROW,
    "savedreply/": LIST,
    "savedreply/{saved}/change/": ROW,
    "savedreply/{saved}/delete/": ACT,
    "savedreply/add/": (FORBIDDEN, FORBIDDEN, OPEN, FORBIDDEN, OPEN),
    "promptversion/": LIST,
    "promptversion/versions/?agent=Desk&tenant=north": ROW,
    "promptversion/results/?agent=Desk&tenant=north": ROW,
    "promptversion/add/?agent=Desk&tenant=north": ACT,
    "promptversion/roll_back/?agent=Desk&tenant=north": ACT,
    "promptversion/{prompt}/change/": ROW,
    "promptversion/{prompt}/history/": ROW,
    "promptversion/{draft}/edit/": ACT,
    "promptversion/{draft}/publish/": ACT,
    "promptversion/{draft}/delete/": ACT,
    "promptversion/{prompt}/review/": (FORBIDDEN, FORBIDDEN, 405, FORBIDDEN, 405),
    "replay/": LIST,
    "replay/add/": (FORBIDDEN, FORBIDDEN, OPEN, FORBIDDEN, OPEN),
    "replay/{replay}/change/": ROW,
    "replay/{replay}/delete/": ACT,
    "evalcase/": LIST,
    "evalcase/add/": (FORBIDDEN, FORBIDDEN, OPEN, FORBIDDEN, OPEN),
    "evalcase/{case}/change/": ROW,
    "evalcase/{case}/delete/": ACT,
    "inbox/": LIST,
    "inboundmessage/": LIST,
    "inboundmessage/{inbound}/change/": ROW,
    "outboundmessage/": LIST,
    "outboundmessage/{outbound}/change/": ROW,
    "message/": LIST,
    "message/{message}/change/": ROW,
    "memoryentry/": LIST,
    "memoryentry/{memory}/change/": ROW,
    "memoryentry/{memory}/delete/": ACT,
    "memoryentry/{fact}/change/": ROW,
    "memoryentry/add/": (FORBIDDEN, FORBIDDEN, OPEN, FORBIDDEN, OPEN),
    "memoryentry/search/?tenant=north&session_id=s1&q=mornings": LIST,
    "dataset/": LIST,
    "document/": LIST,
    "document/{document}/change/": ROW,
    "document/{document}/replace/": ACT,
    "document/{document}/delete/": ACT,
    "document/add/": (FORBIDDEN, FORBIDDEN, OPEN, FORBIDDEN, OPEN),
    "notice/": LIST,
    "notice/{notice}/change/": ROW,
    "notice/badges/": (OPEN,) * 5,
    "worker/": LIST,
    "worker/{worker}/change/": LIST,
    "apikey/": LIST,
    "apikey/{key}/change/": OWN_KEY,
    "apikey/{key}/delete/": OWN_KEY,
    "apikey/{key}/revoke/": ACT,
    "apikey/add/": (FORBIDDEN, FORBIDDEN, OPEN, FORBIDDEN, OPEN),
    "playground/": (FORBIDDEN, FORBIDDEN, OPEN, OPEN, OPEN),
    "playground/{chat}/": (FORBIDDEN, FORBIDDEN, HIDDEN, OPEN, HIDDEN),
}
BUTTONS = {
    "run/{run}/abort/": ACT,
    "run/{run}/stop/": ACT,
    "run/{run}/wake/": ACT,
    "run/{failed}/retry/": ACT,
    "run/{failed}/keep/": ACT,
    "replay/{replay}/abort/": ACT,
    "replay/{replay}/results/{result}/mark/worse/": ACT,
    "replay/{replay}/results/{result}/keep/": ACT,
    "evalcase/export/": ACT,
    "approval/{approval}/approve/": ACT,
    "approval/{approval}/reject/": ACT,
    "conversation/{conversation}/take_over/": ACT,
    "conversation/{conversation}/reply/": ACT,
    "conversation/{held}/hand_back/": ACT,
    "conversation/{held}/mark_done/": ACT,
    "conversation/{conversation}/assign_to_me/": ACT,
    "conversation/{held}/unassign/": ACT,
    "conversation/{held}/notes/": ACT,
    "conversation/{held}/notes/{note}/delete/": ACT,
    "conversation/{held}/presence/": ROW,
    "outboundmessage/{outbound}/resend/": ACT,
    "document/{document}/corrections/{correction}/{version}/keep/": ACT,
    "document/{document}/corrections/{correction}/{version}/follow/": ACT,
    "notice/{notice}/dismiss/": ACT,
    "missinganswer/{missing}/dismiss/": ACT,
    "notice/{notice}/resend/": ACT,
    "playground/{chat}/": PAGES["playground/{chat}/"],
    "playground/{chat}/{played}/stop/": PAGES["playground/{chat}/"],
    "playground/{chat}/{played}/abort/": PAGES["playground/{chat}/"],
    "playground/{chat}/{played}/wake/": PAGES["playground/{chat}/"],
    "playground/{chat}/{played}/hand_back/": PAGES["playground/{chat}/"],
}
LIST_ACTIONS = [
    ("run", "abort", "run"),
    ("run", "stop", "run"),
    ("run", "wake", "run"),
    ("run", "retry", "failed"),
    ("run", "delete", "run"),
    ("run", "keep", "failed"),
    ("replay", "abort", "replay"),
    ("replay", "delete", "replay"),
    ("evalcase", "export", "case"),
    ("evalcase", "delete", "case"),
    ("approval", "approve", "approval"),
    ("approval", "reject", "approval"),
    ("conversation", "delete", "conversation"),
    ("conversation", "take_over", "conversation"),
    ("conversation", "hand_back", "held"),
    ("conversation", "mark_done", "held"),
    ("conversation", "assign_to_me", "conversation"),
    ("conversation", "unassign", "held"),
    ("savedreply", "delete", "saved"),
    ("missinganswer", "dismiss", "missing"),
    ("outboundmessage", "resend", "outbound"),
    ("notice", "dismiss", "notice"),
    ("notice", "resend", "notice"),
    ("memoryentry", "delete", "memory"),
    ("document", "delete", "document"),
    ("apikey", "revoke", "key"),
    ("apikey", "delete", "key"),
]
#: These only open a form.
FORM_ACTIONS = [("run", "replay", "failed"), ("evalcase", "replay", "case")]
SOCKETS = {
    "replay/socket/": LIST,
    "replay/{replay}/socket/": ROW,
    "dashboard/socket/": LIST,
    "run/socket/": LIST,
    "run/{run}/socket/": ROW,
    "approval/socket/": LIST,
    "conversation/socket/": LIST,
    "conversation/{conversation}/socket/": ROW,
    "inbox/socket/": LIST,
    "inboundmessage/socket/": LIST,
    "outboundmessage/socket/": LIST,
    "document/socket/": LIST,
    "notice/socket/": LIST,
    "worker/socket/": LIST,
    "playground/{chat}/socket/": PAGES["playground/{chat}/"],
}


@pytest.fixture
def site(db, configure, cloud):
    configure(
        ACCESS_POLICY=by_tenant, NOTICES={"desk": {"EMAIL": ["a@clinic.example"], "EVENTS": []}}
    )
    ours = Permission.objects.filter(content_type__app_label="thena_django")
    everything = list(ours.values_list("codename", flat=True))
    viewing = [name for name in everything if name.startswith("view_") and name != "view_run_data"]
    users = {
        # Permissions without `is_staff` open nothing here.
        "owner": make_user("owner", *everything, tenant="north", is_staff=False),
        "other_user": make_user("other_user", tenant="north", is_staff=False),
        "bare": make_user("bare", tenant="north"),
        "viewer": make_user("viewer", *viewing, tenant="north"),
        "rival": make_user("rival", *everything, tenant="south"),
        "actor": make_user("actor", "act_as", tenant="north"),
        "manager": make_user("manager", *everything, tenant="north"),
    }
    clients = {name: Client() for name in CALLERS}
    for name, user in users.items():
        clients[name].force_login(user)
    return SimpleNamespace(clients=clients, rows=make_rows(users, clients["actor"]))


def make_rows(users, actor):
    run = waiting(session_id="s1", user=users["owner"], state=["Ana Souza is shy"], **PATIENT)
    since = dict.fromkeys(["held_at", "waiting_since"], run.created_at)
    held = Conversation.objects.create(
        session_id="s2", inbox="clinic", assigned_to=users["viewer"], **since, **PATIENT
    )
    inbound = held.inbound_messages.create(text="I am Ana Souza", written_at=run.created_at)
    notify_staff("Ana Souza did not confirm.", about=run)
    run.notices.get().deliveries.create(destination="desk", failed_at=run.created_at)
    document = add_document(MemoryScope(tenant="north", dataset="faq"), "Ask Ana Souza.", "who")
    correction = document.corrections.create(entry_id=0, has_conflict=True)
    agent("edited", editable_prompt=True)
    prompts.publish(prompt := prompts.create_draft("Desk", "Greet Ana Souza", tenant="north"))
    case = keep_case(failed(message="I am Ana Souza", **PATIENT))
    replay = Replay.objects.create(change={"prompts": {}})
    rows = {
        "case": case,
        "replay": replay,
        "result": replay.results.create(run=failed(**PATIENT), status="done", old={}, new={}),
        "prompt": prompt,
        "draft": prompts.create_draft("Desk", "Hi", tenant="north", note="For Ana Souza"),
        "document": document,
        "correction": correction,
        "version": SimpleNamespace(pk=version_of(correction)),
        "notice": run.notices.get(),
        "fact": add_entry(MemoryScope.of(run.conversation), "Ana Souza likes mornings"),
        "missing": run.missing_answers.create(cause="hand_off", query="Ana Souza asks"),
        "held": held,
        "note": held.private_notes.create(text="Ana Souza owes us"),
        "saved": SavedReply.objects.create(tenant="north", shortcut="hi", text="Hi, Ana Souza"),
        "inbound": inbound,
        "attachment": inbound.attachments.create(size=9, content=b"Ana Souza"),
        "outbound": held.outbound_messages.create(status="failed", text="Hello, Ana Souza"),
        "run": run,
        "failed": failed(**PATIENT),
        "approval": run.approvals.get(),
        "conversation": run.conversation,
        "message": run.messages.first(),
        "memory": run.memory_entries.get(),
        "key": ApiKey.objects.issue(users["manager"], "Kiosk")[0],
        "worker": Worker.objects.create(
            name="w", capacity=1, heartbeat_at=run.created_at, expires_at=run.created_at
        ),
    }
    chat = actor.post(f"{ADMIN}/playground/", {"workflow": "admin_desk", "message": "Hi"} | PATIENT)
    Conversation.objects.filter(is_playground=True).update(held_at=run.created_at)
    Run.objects.filter(is_playground=True).update(status="waiting")
    played = Run.objects.get(is_playground=True)
    Replay.objects.update(status="running", finished_at=None)
    for each in (run, played):
        each.waits.create(key="k", event_name="paid")
    return rows | {"chat": SimpleNamespace(pk=chat.url.split("/")[-2]), "played": played}


def address(site, pattern):
    return f"{ADMIN}/{pattern.format(**{name: row.pk for name, row in site.rows.items()})}"


def expected(table, caller, for_outsiders=LOGIN):
    return {
        pattern: outcomes[STAFF.index(caller)] if caller in STAFF else for_outsiders
        for pattern, outcomes in table.items()
    }


def stored():
    models = (Run, Approval, Conversation, MemoryEntry, OutboundMessage, ApiKey, LogEntry)
    models += (MissingAnswer, Presence, PrivateNote, SavedReply)
    return [list(model.objects.order_by("pk").values()) for model in models]


def changes_anything(attempt):
    """Try it, and take back whatever it did."""
    with transaction.atomic():
        before, response = stored(), attempt()
        has_changed = stored() != before
        transaction.set_rollback(True)
    return response, has_changed


def outcome(response):
    if response.redirect_chain and response.redirect_chain[-1][0].startswith("/admin/login/"):
        return LOGIN
    return response.status_code


def test_pages(site):
    for caller, client in site.clients.items():
        answers = {pattern: client.get(address(site, pattern), follow=True) for pattern in PAGES}
        assert {p: outcome(answer) for p, answer in answers.items()} == expected(PAGES, caller)
        shows_patient = any(b"Ana Souza" in answer.content for answer in answers.values())
        assert shows_patient == (caller in ("viewer", "actor", "manager")), caller


def test_buttons(site):
    form = {"message": "Hi", "reason": "Because"}
    for caller, client in site.clients.items():
        for pattern, wanted in expected(BUTTONS, caller).items():
            response, has_changed = changes_anything(
                lambda: client.post(address(site, pattern), form, headers=UPDATE)  # noqa: B023
            )
            assert (response.status_code, has_changed) == (wanted, wanted == OPEN), (
                caller,
                pattern,
            )


def test_list_actions(site):
    for caller, client in site.clients.items():
        for model, action, row in LIST_ACTIONS:
            _, has_changed = changes_anything(
                lambda: confirm(client, model, action, [site.rows[row]], post="yes")  # noqa: B023
            )
            assert has_changed == (caller == "manager"), (caller, model, action)
        for model, action, row in FORM_ACTIONS:
            page = confirm(client, model, action, [site.rows[row]]).text
            assert ("The selection (1)" in page) == (caller == "manager"), (caller, model)


def test_sockets(transactional_db, site):
    async def try_all(client):
        codes = {}
        for pattern in SOCKETS:
            async with open_socket(address(site, pattern), client) as socket:
                code = await close_code(socket)
                codes[pattern] = OPEN if code is None else code - 4000
        return codes

    for caller, client in site.clients.items():
        assert async_to_sync(try_all)(client) == expected(SOCKETS, caller, FORBIDDEN), caller


def test_the_tables_leave_nothing_out(site, rf, boss):
    tried = {
        resolve(address(site, p).partition("?")[0]).url_name for p in [*PAGES, *BUTTONS, *SOCKETS]
    }
    request = rf.get("/")
    request.user = boss
    for model, model_admin in admin.site._registry.items():
        if model._meta.app_label == "thena_django":
            own = {url.name for url in model_admin.get_own_urls()}
            assert {*own, model_admin._url_name("changelist")} <= tried
            listed = LIST_ACTIONS + FORM_ACTIONS
            actions = {f"{a}_selected" for m, a, _ in listed if m == model._meta.model_name}
            assert set(model_admin.get_actions(request)) == actions


def test_another_tenants_figures_are_not_counted(site):
    queued(**PATIENT)
    mine, theirs = (site.clients[c].get(f"{ADMIN}/dashboard/") for c in ("manager", "rival"))
    assert "Waiting 1 for approval" in text_of(mine) and "no worker is alive" in text_of(mine)
    assert "Waiting 0 for approval" in text_of(theirs) and "Runs ended 0" in text_of(theirs)
    assert "no worker is alive" not in text_of(theirs)
    assert "north" not in text_of(site.clients["rival"].get(f"{ADMIN}/run/"))


@pytest.mark.parametrize(("granted", "other"), [("abort", "stop"), ("stop", "abort")])
def test_each_button_has_a_permission_of_its_own(client, db, granted, other):
    run = waiting()
    client.force_login(make_user("clerk", "view_run", f"{granted}_run"))
    for url in (f"{ADMIN}/run/", f"{ADMIN}/run/{run.pk}/change/"):
        markup = client.get(url).content.decode()
        assert f"/{granted}/" in markup
        assert f"/{other}/" not in markup and "/approve/" not in markup
    assert client.post(f"{ADMIN}/run/{run.pk}/{other}/").status_code == FORBIDDEN
