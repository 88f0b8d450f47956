"""The whole product, on live sites unlike ours. The fixture `site` says how they differ."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import requests
from websockets.sync.client import connect

from tests.messaging import payloads
from tests.support.waiting import PATIENCE, eventually

from .visitor import addresses


def start(site, message, who="ana", wait=PATIENCE, **more):
    body = {"workflow": "desk", "message": message} | more
    return site.api("POST", f"runs?wait={wait}", body, who).json()


def ended(site, run_id):
    return site.api("GET", f"runs/{run_id}?wait={PATIENCE}").json()


def page_of(run):
    return f"thena_django/run/{run['id']}/change/"


def moment(text):
    found = datetime.fromisoformat(text)
    return found if found.tzinfo else found.replace(tzinfo=ZoneInfo("Asia/Kolkata"))


def test_a_users_run_knows_them_and_is_replayed(site):
    run = start(site, "identify", session_id="web")
    assert run["reply"] == "Known as ana@example.com"
    for name in ("created_at", "started_at", "finished_at"):
        assert abs(moment(run[name]) - datetime.now(UTC)) < timedelta(minutes=5)
    assert "event: run.finished" in site.api("GET", f"runs/{run['id']}/events", who="ana").text
    assert run["id"] in site.api("GET", "runs", who="ana").text


def test_a_run_is_due_at_its_time_in_any_zone(site):
    now, hour = datetime.now(UTC), timedelta(hours=1)
    coming = start(site, "identify", session_id="due", run_at=(now + hour).isoformat(), wait=0)
    past = start(site, "identify", session_id="due", run_at=(now - hour).isoformat())
    assert past["status"] == "completed"
    stopped = site.api("POST", f"runs/{coming['id']}/stop").json()
    assert (stopped["status"], stopped["started_at"]) == ("stopped", None)


def test_the_sites_own_api_runs_and_starts_in_its_transaction(site):
    assert site.boss.get(f"{site.url}/api/now").json() == "Known as boss@example.com"
    run_id = site.boss.get(f"{site.url}/api/later").json()
    assert ended(site, run_id)["reply"] == "Known as boss@example.com"
    assert len(site.boss.get(f"{site.url}/api/openapi.json").json()["paths"]) == 2


def test_staff_abort_a_chat_as_it_streams(site):
    chat = site.boss.chat("desk", "hold")
    site.boss.sees(chat, "One moment")
    (run,) = site.api("GET", "runs?status=running").json()["items"]
    site.boss.press(chat, "abort")
    assert ended(site, run["id"])["status"] == "aborted"


def test_staff_approve_a_call(site):
    run = start(site, "refund", wait=0)
    site.boss.press(page_of(run), "approve")
    assert ended(site, run["id"])["reply"] == "Refunded ana@example.com"


def test_a_whatsapp_message_is_answered(site):
    body = payloads.encode(payloads.meta(payloads.text("identify")))
    headers = payloads.credentials(body) | {"Content-Type": "application/json"}
    url = f"{site.url}/bots/ours/webhooks/desk/"
    assert requests.post(url, body, headers=headers, allow_redirects=False).status_code == 200
    assert eventually(lambda: site.whatsapp.texts) == [f"Known as +{payloads.ANA}"]


def test_every_admin_page_opens_with_collected_assets(site):
    start(site, "identify", session_id="pages")
    prefix = site.url.removeprefix(site.origin)
    lists = set(addresses(site.boss.get(""), "href", "/thena_django/"))
    assert len(lists) >= 10
    for url in lists:
        page = site.boss.get(url)
        rows = addresses(page, "href", "/thena_django/.*/change/$")
        for each in (page, *map(site.boss.get, rows[:1])):
            for found in addresses(each, "(?:href|src|formaction|data-socket)", "^/"):
                if found.startswith("/assets/"):
                    assert (site.home / found[1:]).is_file()
                else:
                    assert found.startswith(prefix), f"{each.url} leaves the prefix."
    site.boss.get("thena_django/run/?q=ana")
    site.boss.get(f"{site.url}/bots/ours/api/v1/docs")


def test_the_api_reads_and_erases_a_user(site):
    run = start(site, "identify", session_id="erased")
    for route in ("conversations", "approvals", "memory", "workers", "health", "workflows"):
        site.api("GET", route)
    assert site.api("GET", f"runs/{run['id']}/steps").json()["items"]
    _, user_id, _ = ended(site, run["id"])["session_id"].split(":")
    site.api("POST", "erase", {"user_id": user_id})
    assert site.api("GET", "runs", who="ana").json()["items"] == []


def test_our_sockets_and_the_sites_share_a_router(site):
    if site.server != "uvicorn":
        pytest.skip("WSGI has no sockets.")
    cookie = {"Cookie": f"sessionid={site.boss.session.cookies['sessionid']}"}

    def socket(path):
        url = site.origin.replace("http", "ws") + path
        return connect(url, origin=site.origin, additional_headers=cookie, proxy=None)

    with socket("/echo/") as echo:
        echo.send("Theirs")
        assert echo.recv(PATIENCE) == "Theirs"
    (pulse,) = addresses(site.boss.get("thena_django/run/"), "data-socket")
    with socket(pulse) as admin, socket("/bots/ours/api/v1/chat") as chat:
        asked = {"workflow": "desk", "message": "identify", "session_id": "socket"}
        chat.send(json.dumps({"type": "start"} | asked))
        while (frame := json.loads(chat.recv(PATIENCE)))["type"] != "run.finished":
            assert frame["type"] != "error", frame
        assert frame["details"]["reply"] == "Known as boss@example.com"
        assert json.loads(admin.recv(PATIENCE))
