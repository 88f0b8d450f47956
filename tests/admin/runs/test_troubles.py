"""Staff, and whoever reads `health`, are told what is delaying answers."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.admin.helpers import (
    ADMIN,
    by_tenant,
    choose,
    confirm,
    executed,
    failed,
    listed,
    make_user,
    queued,
    run_url,
    text_of,
)
from tests.messaging.conftest import cloud, open_inbox  # noqa: F401
from thena_django import ProviderError, send, start_many
from thena_django.models import OutboundMessage, ProviderOutage, Run, Worker
from thena_django.testing import run_queued, scripted

pytestmark = pytest.mark.django_db
PAGES = [f"{ADMIN}/dashboard/", f"{ADMIN}/inbox/"]


def ago(minutes):
    return timezone.now() - timedelta(minutes=minutes)


def live_worker(**columns):
    times = {"heartbeat_at": timezone.now(), "expires_at": ago(-5)}
    return Worker.objects.create(name="w", capacity=1, workflows=["admin_desk"], **times | columns)


def badges_of(client):
    return client.get(f"{ADMIN}/notice/badges/").json()["badges"]


@pytest.fixture
def parked(configure):
    configure(OUTAGE_WAIT_SECONDS=900)
    run = executed(ProviderError("It answered 503.", transient=True), tenant="north")
    times = dict.fromkeys(["started_at", "noticed_at", "release_at"], ago(3))
    ProviderOutage.objects.create(key=run.parked_on, model="gpt-x", **times)
    return run


def test_each_trouble_shows_in_health_on_the_dashboard_and_in_the_inbox(
    admin_client,
    parked,
    cloud,  # noqa: F811
):
    live_worker(stuck_threads=3)
    Run.objects.filter(pk=queued().pk).update(due_at=ago(2))
    send("clinic", "+5511900000001", "Hello")
    OutboundMessage.objects.update(created_at=ago(4))
    for page in PAGES:
        text = text_of(admin_client.get(page))
        assert "The model gpt-x has been failing for 3 min." in text
        assert "1 run is parked, and goes on when its model is back." in text
        assert "3 threads are stuck" in text
        assert "The oldest queued run has been due for 2 min." in text
        assert "1 message has not left yet, after 4 min." in text
    send("clinic", "+5511900000002", "Just now")
    (badge,) = (each for each in badges_of(admin_client) if each["kind"] == "send.delayed")
    assert [each.text for each in listed(admin_client.get(badge["url"]))] == ["Hello"]
    health = admin_client.get("/thena/api/v1/health").json()
    assert [(each["model"], each["parked"]) for each in health["providers_down"]] == [("gpt-x", 1)]
    assert (health["parked"], health["stuck_threads"], health["late_sends"]) == (1, 3, 1)
    assert (health["oldest_queued_seconds"] >= 120, health["is_ok"]) == (True, True)


def test_a_quiet_site_shows_none(admin_client):
    live_worker()
    queued()
    for page in PAGES:
        assert admin_client.get(page).context["troubles"] == []


def test_a_stuck_worker_is_shown(admin_client):
    live_worker(is_healthy=False)
    assert "1 worker is stuck" in text_of(admin_client.get(PAGES[0]))
    assert "Stuck" in text_of(admin_client.get(f"{ADMIN}/worker/"))


@pytest.mark.parametrize(("tenant", "is_told"), [("north", True), ("south", False)])
def test_a_tenants_staff_learn_nothing_of_anothers_outage(
    client, configure, parked, tenant, is_told
):
    configure(ACCESS_POLICY=by_tenant)
    client.force_login(make_user("nurse", "view_run", "view_conversation", tenant=tenant))
    for page in PAGES:
        text = text_of(client.get(page))
        assert ("gpt-x" in text, "is parked" in text) == (is_told, is_told)


def test_whoever_gets_the_outage_badge_is_told_what_it_means(client, parked):
    Run.objects.all().delete()
    client.force_login(make_user("nurse", "view_conversation"))
    assert [each["kind"] for each in badges_of(client)] == ["provider.down"]
    assert "gpt-x has been failing" in text_of(client.get(PAGES[1]))


def test_a_parked_run_says_why_on_its_page_in_the_list_and_in_the_api(admin_client, parked):
    queued()
    listing = admin_client.get(f"{ADMIN}/run/?status=parked")
    assert listed(listing) == [parked]
    for response in (listing, admin_client.get(run_url(parked))):
        assert "Waiting for the model scripted to come back." in text_of(response)
    body = admin_client.get(f"/thena/api/v1/runs/{parked.pk}").json()
    assert (body["status"], body["is_parked"]) == ("queued", True)
    assert "It answered 503." in body["queue_reason"]


def test_a_run_links_to_its_batch(admin_client):
    queued()
    batch = start_many("admin_desk", ["One", "Two"])
    link = f"{ADMIN}/run/?batch_id={batch.batch_id}"
    assert link in admin_client.get(run_url(batch.handles()[0])).content.decode()
    assert len(listed(admin_client.get(link))) == 2


def test_retrying_many_goes_oldest_first_and_warns_of_a_conversation_that_moved_on(admin_client):
    texts = ["book Monday", "hello?", "hello??"]
    runs = [failed(message=each, session_id="s1", contact_name="Ana") for each in texts]
    assert "moved on" not in text_of(choose(admin_client, "run", "retry", runs))
    executed("Cancelled.", message="never mind, cancel", session_id="s1")
    other = failed(session_id="s2")
    warning = text_of(choose(admin_client, "run", "retry", [*runs, other]))
    assert "The conversations of 3 of these runs have moved on." in warning
    assert "More has been said since." in text_of(admin_client.get(run_url(runs[0])))
    assert "More has been said since." not in text_of(admin_client.get(run_url(other)))
    confirm(admin_client, "run", "retry", runs[::-1])
    with scripted(default="Yes.") as model:
        run_queued()
    assert [request.messages[-1].content for request in model.requests] == texts
