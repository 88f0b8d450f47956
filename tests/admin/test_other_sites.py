"""The admin inside sites that are set up otherwise."""

import re

import pytest
from asgiref.sync import async_to_sync
from django.core.management import call_command
from django.db import connection

from thena_django.admin.runs import list
from thena_django.testing import call

from .helpers import ADMIN, confirm, executed, make_user, queued, run_url, text_of, waiting
from .sockets import close_code, open_socket

OFFICE = "/clinic/office/thena_django"
pytestmark = pytest.mark.urls("tests.admin.strict_site")


def pages_of(run):
    lists = ["dashboard", "run", "approval", "conversation", "message", "memoryentry", "worker"]
    rows = [f"run/{run.pk}/change", f"conversation/{run.conversation_id}/change"]
    return [f"{page}/" for page in [*lists, *rows, "inbox", "apikey", "playground"]]


def test_a_custom_site_links_only_to_itself(desk):
    run = waiting(session_id="s1", tenant="north")
    for page in pages_of(run):
        response = desk.get(f"{OFFICE}/{page}")
        assert response.status_code == 200
        assert b'="/admin/' not in response.content, page
    assert "Cost Tenant" in text_of(desk.get(f"{OFFICE}/run/"))
    assert desk.post(f"{OFFICE}/run/{run.pk}/abort/").url == f"{OFFICE}/run/"


def test_a_site_may_register_runs_alone(desk):
    run = waiting(session_id="s1")
    for page in ("run/", f"run/{run.pk}/change/"):
        assert "refund needs approval" in text_of(desk.get(f"/annex/thena_django/{page}"))


def test_a_socket_obeys_the_custom_sites_own_rule(client, transactional_db):
    async def try_socket(root):
        async with open_socket(f"{root}/run/socket/", client) as socket:
            return await close_code(socket)

    client.force_login(make_user("banned", "view_run"))
    assert [async_to_sync(try_socket)(root) for root in (ADMIN, OFFICE)] == [None, 4403]


@pytest.mark.parametrize(
    "changes",
    [{"USE_TZ": False}, {"LANGUAGE_CODE": "pt-br", "USE_THOUSAND_SEPARATOR": True}],
    ids=["naive times", "decimal commas"],
)
def test_other_conventions(desk, settings, changes):
    for name, value in changes.items():
        setattr(settings, name, value)
    run = executed(call("look_up", query="x"), "Hi", session_id="s1")
    for page in [*pages_of(run), "run/?period=hour", "dashboard/?period=month"]:
        response = desk.get(f"{ADMIN}/{page}")
        assert response.status_code == 200, page
        assert not re.search(rb' (x|y|width|height)="\d+,\d', response.content), page


def test_every_asset_is_in_the_manifest(desk, settings, tmp_path):
    settings.STATIC_ROOT = tmp_path
    manifest = "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"
    settings.STORAGES = settings.STORAGES | {"staticfiles": {"BACKEND": manifest}}
    call_command("collectstatic", interactive=False, verbosity=0, ignore=["vendor", "ninja"])
    assert re.search(rb"/live\.[0-9a-f]{12}\.js", desk.get(run_url(queued())).content)


def test_assets_carry_the_sites_nonce(desk, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.give_nonce"]
    tags = re.findall(r"<[^<]*/static/thena_django/[^>]*>", desk.get(run_url(queued())).text)
    assert tags and all('nonce="abc"' in tag for tag in tags)


def give_nonce(get_response):
    def middleware(request):
        request.csp_nonce = "abc"
        return get_response(request)

    return middleware


def test_a_list_action_is_not_one_transaction_under_atomic_requests(
    transactional_db, desk, monkeypatch
):
    in_transaction = []
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    monkeypatch.setattr(
        list.RunAdmin, "badge_of", lambda *_: in_transaction.append(connection.in_atomic_block)
    )
    confirm(desk, "run", "abort", [queued(), queued()])
    assert in_transaction == [False, False]
