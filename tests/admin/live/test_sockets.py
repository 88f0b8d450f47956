import pytest
from asgiref.sync import sync_to_async

from tests.admin.helpers import ADMIN, by_tenant, make_user, queued, run_url
from tests.admin.sockets import PATIENCE, close_code, open_socket
from thena_django import RunHandle
from thena_django.admin.live.changes import ChangeToken
from thena_django.admin.live.consumer import difference
from thena_django.models import Run, Step


@pytest.fixture
def clerk(transactional_db, client, configure):
    configure(ACCESS_POLICY=by_tenant, POLL_SECONDS=0.05)
    user = make_user("clerk", "view_run", tenant="north")
    client.force_login(user)
    return user


@pytest.fixture
def run(clerk):
    return queued(tenant="north")


async def test_a_change_is_announced_without_waiting_for_the_poll(client, run, configure):
    configure(POLL_SECONDS=600)
    for url, change in [
        (run_url(run, "socket"), RunHandle(run.pk).abort),
        (f"{ADMIN}/run/socket/", lambda: queued(tenant="north")),
    ]:
        async with open_socket(url, client) as socket:
            assert await socket.receive_json_from(PATIENCE) == {"stale": True}
            await sync_to_async(change)()
            assert await socket.receive_json_from(PATIENCE) == {"stale": True}


async def test_text_that_nobody_announced_arrives_by_the_poll_and_only_once(client, run):
    await Run.objects.aupdate(status="running")
    step = {"number": 3, "kind": "model", "status": "running", "started_at": run.created_at}
    await Step.objects.acreate(run=run, draft="Good ", **step)
    key = f"{run.pk}-3"
    async with open_socket(run_url(run, "socket"), client) as socket:
        assert await socket.receive_json_from(PATIENCE) == {"stale": True, "append": {key: "Good "}}
        await Step.objects.aupdate(draft="Good morning")
        assert await socket.receive_json_from(PATIENCE) == {"append": {key: "morning"}}


def test_text_that_was_taken_back_is_sent_afresh():
    frame = difference(ChangeToken(1, {"a": "Good mor", "b": "Hi"}), ChangeToken(1, {"a": "Hello"}))
    assert frame == {"stale": True, "forget": ["a", "b"], "append": {"a": "Hello"}}


async def test_another_tenants_runs_make_no_sound(client, run):
    async with open_socket(f"{ADMIN}/run/socket/", client) as socket:
        await socket.receive_json_from(PATIENCE)
        await sync_to_async(queued)(tenant="south")
        assert await socket.receive_nothing(0.3)


@pytest.mark.parametrize(
    ("lose_access", "code"),
    [
        (lambda client, user: client.logout(), 4403),
        (lambda client, user: user.user_permissions.clear(), 4403),
        (lambda client, user: type(user).objects.update(is_active=False), 4403),
        (lambda client, user: type(user).objects.update(is_staff=False), 4403),
        (lambda client, user: type(user).objects.update(password="changed"), 4403),
        (lambda client, user: type(user).objects.update(last_name="south"), 4404),
        (lambda client, user: Run.objects.all().delete(), 4404),
    ],
    ids=["logout", "permission", "inactive", "not staff", "password", "tenant", "erased"],
)
async def test_losing_access_ends_the_updates(client, clerk, run, lose_access, code):
    async with open_socket(run_url(run, "socket"), client) as socket:
        await socket.receive_json_from(PATIENCE)
        await sync_to_async(lose_access)(client, clerk)
        # A reading that was under way may still say that the page is stale.
        assert (await close_code(socket) or await close_code(socket)) == code


async def test_any_frame_from_the_browser_closes_the_socket(client, run):
    for frame in ({"text_data": "{nope"}, {"bytes_data": b"\xff"}):
        async with open_socket(run_url(run, "socket"), client) as socket:
            await socket.receive_json_from(PATIENCE)
            await socket.send_to(**frame)
            assert await close_code(socket) == 4400


async def test_another_sites_page_and_a_bad_id_are_refused(client, run):
    async with open_socket(run_url(run, "socket"), client, "http://elsewhere.test") as socket:
        assert not socket.is_accepted
    async with open_socket(f"{ADMIN}/run/nope/socket/", client) as socket:
        assert not socket.is_accepted


async def test_a_user_has_only_so_many_live_pages(client, run, configure):
    configure(MAX_WATCHERS_PER_USER=1)
    async with open_socket(run_url(run, "socket"), client) as first:
        await first.receive_json_from(PATIENCE)
        async with open_socket(run_url(run, "socket"), client) as second:
            assert await close_code(second) == 4429
