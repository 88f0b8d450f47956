"""The recipe in docs/how-to/tenants.md, run as it is written."""

import re
import sys
from types import ModuleType

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.test import Client

from tests.support.model_server import call, calls
from tests.support.processes import ROOT
from thena_django import Agent, RunFailed, RunHandle, register, start, tool
from thena_django.models import ApiKey, Conversation, Run

RUNS = "/thena/api/v1/runs"


def respond(request):
    last = request.messages[-1]
    return last["content"] if last["role"] == "tool" else calls(call("rows"), call("async_rows"))


@pytest.fixture(autouse=True)
def recipe(settings, configure, model_server, monkeypatch):
    code, keys = re.findall(
        r"(?s)```python\n(.*?)```", (ROOT / "docs/how-to/tenants.md").read_text()
    )
    module, thena = ModuleType("clinic.tenants"), {}
    exec(code, vars(module))
    exec(keys, {"THENA": thena})
    monkeypatch.setitem(sys.modules, "clinic", ModuleType("clinic"))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    configure(**thena)
    settings.TENANT_KEYS = {"north": "key-north", "south": "key-south"}
    settings.MODEL_NAME, settings.MODEL_URL = "test-model", model_server.base_url
    model_server.respond = respond

    # Any table with a `tenant` will do for the site's own.
    manager = module.TenantManager()
    manager.model = Conversation

    @tool
    def rows() -> str:
        """Whose rows there are."""
        return " ".join({row.tenant for row in manager.all()})

    @tool
    async def async_rows() -> str:
        """Whose rows there are."""
        return " ".join({row.tenant async for row in manager.all()})

    @register("branch")
    class Branch(Agent):
        provider = module.tenants_provider
        tools = [rows, async_rows]


def member_of(tenant, *permissions):
    user = User.objects.create(username=tenant, is_staff=True)
    user.groups.add(Group.objects.create(name=f"tenant:{tenant}"))
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    return user


def back_end_of(tenant):
    _, key = ApiKey.objects.issue(member_of(tenant, "act_as"))
    return Client(headers={"Authorization": f"Bearer {key}"})


def post(client, tenant):
    body = {"workflow": "branch", "message": f"From {tenant}", "session_id": "s1", "tenant": tenant}
    return client.post(RUNS, body, content_type="application/json")


def test_each_tenant_has_its_own_key_rows_and_history(worker, model_server):
    clients = {tenant: back_end_of(tenant) for tenant in ("north", "south")}
    started = [(tenant, post(clients[tenant], tenant).json()["id"]) for tenant in [*clients] * 2]
    for tenant, run_id in started:
        assert RunHandle(run_id).result(timeout=30).reply == tenant
    assert len(model_server.requests) == 8
    for request in model_server.requests:
        tenant = request.headers["Authorization"].removeprefix("Bearer key-")
        assert {each["content"] for each in request.messages if each["role"] == "tool"} <= {tenant}
        assert ({"north": "south", "south": "north"}[tenant]) not in str(request.messages)


def test_a_run_with_no_tenant_uses_nobodys_key(worker, model_server):
    with pytest.raises(RunFailed, match="tenant"):
        start("branch", "Hello").result(timeout=30)
    assert model_server.requests == []


def test_a_key_is_tied_to_its_tenant(db):
    north, theirs = back_end_of("north"), start("branch", "Hello", tenant="south").run_id
    assert [post(north, tenant).status_code for tenant in ("south", "")] == [403, 403]
    ours = post(north, "north").json()["id"]
    assert [run["id"] for run in north.get(RUNS).json()["items"]] == [ours]
    assert north.get(f"{RUNS}/{theirs}").status_code == 404
    assert north.post(f"{RUNS}/{theirs}/abort").status_code == 404
    assert Run.objects.filter(status="queued").count() == 2


def test_staff_see_only_their_tenant_in_the_admin(db, client):
    ours, theirs = (start("branch", "Hello", tenant=each).run_id for each in ("north", "south"))
    client.force_login(member_of("north", "view_run"))
    listed = client.get("/admin/thena_django/run/").content.decode()
    assert ours in listed
    assert theirs not in listed
    assert client.get(f"/admin/thena_django/run/{theirs}/change/").status_code == 404
