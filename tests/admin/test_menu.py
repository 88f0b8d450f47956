"""The menu leads with the pages of daily work."""

from django.contrib import admin

from thena_django.admin import register_on

from .helpers import ADMIN, make_user


def sections(client, path):
    apps = client.get(path).context["available_apps"]
    return {app["name"]: [row["name"] for row in app["models"]] for app in apps}


def test_daily_work_comes_first_and_raw_tables_apart(desk, settings):
    for path in ("/admin/", f"{ADMIN}/", f"{ADMIN}/inbox/"):
        menu = sections(desk, path)
        assert menu["Agents"][:4] == ["Inbox", "Dashboard", "Approvals", "Runs"]
        assert menu["Agents: raw tables"] == ["Inbound messages", "Messages", "Outbound messages"]
    desk.force_login(make_user("clerk", "view_conversation"))
    assert sections(desk, "/admin/") == {"Agents": ["Inbox", "Conversations"]}


def test_a_site_with_an_order_of_its_own_keeps_it(rf, boss):
    class Backwards(admin.AdminSite):
        def get_app_list(self, request, app_label=None):
            (app,) = super().get_app_list(request, app_label)
            return [app | {"models": app["models"][::-1]}]

    site, request = Backwards(name="admin"), rf.get("/")
    request.user = boss
    register_on(site)
    assert site.get_app_list(request)[0]["models"][0]["name"] == "Workers"
