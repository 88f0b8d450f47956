import html
import re

from django.contrib.auth.models import Permission, User
from django.utils.html import strip_tags

from thena_django import RunHandle, start
from thena_django.models import Run
from thena_django.testing import call, run_queued, scripted

ADMIN = "/admin/thena_django"
UPDATE = {"X-Thena-Live": "quick"}


def by_tenant(user, rows):
    """An access policy. A user's tenant is their last name."""
    return rows if user.is_superuser else rows.filter(tenant=user.last_name)


def make_user(name, *permissions, tenant="", is_staff=True, **columns):
    user = User.objects.create(username=name, last_name=tenant, is_staff=is_staff, **columns)
    found = Permission.objects.filter(codename__in=permissions)
    assert len(found) == len(permissions)
    user.user_permissions.set(found)
    return user


def queued(message="Hello", workflow="admin_desk", **options):
    return Run.objects.get(pk=start(workflow, message, **options).run_id)


def executed(*answers, message="Hello", workflow="admin_desk", **options):
    """A run that has gone as far as the model's answers take it."""
    with scripted(*answers):
        run = queued(message, workflow, **options)
        run_queued()
    run.refresh_from_db()
    return run


def waiting(**options):
    return executed(call("refund", amount=30), **options)


def between_turns(**options):
    """A run that has begun, and that no worker has just now."""
    run = waiting(**options)
    RunHandle(run.pk).reject(run.approvals.get().call_id)
    return run


def failed(**options):
    return executed(RuntimeError("The model is away."), **options)


def run_url(run, view="change"):
    return f"{ADMIN}/run/{getattr(run, 'run_id', None) or run.pk}/{view}/"


def text_of(response):
    """What the page says, with its white space evened out."""
    assert response.status_code == 200
    markup = re.sub(r"<(dt|dd|li|td|th|div|p|strong)\b", r" \g<0>", response.content.decode())
    return " ".join(html.unescape(strip_tags(markup)).split())


def listed(response):
    assert response.status_code == 200
    return list(response.context["cl"].result_list)


def choose(client, model, action, rows, query="", **more):
    """The first half of a list action."""
    form = {"action": f"{action}_selected", "index": 0, "_selected_action": [r.pk for r in rows]}
    return client.post(f"{ADMIN}/{model}/{query}", form | more)


def confirm(client, model, action, rows, query="", **more):
    ids = [str(row.pk) for row in rows]
    form = {"action": f"{action}_selected", "_selected_action": ids[0], "confirmed": " ".join(ids)}
    return client.post(f"{ADMIN}/{model}/{query}", form | more)
