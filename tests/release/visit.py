"""Fills the database at RELEASE_DATABASE_URL, or goes on with one that a release filled."""

import json
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.release.site"
django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.core.management import call_command  # noqa: E402

import thena_django as thena  # noqa: E402
from thena_django import prompts  # noqa: E402
from thena_django.evals import keep_case  # noqa: E402
from thena_django.evals.jobs.poller import work_off_replays  # noqa: E402
from thena_django.evals.jobs.start import start_replay  # noqa: E402
from thena_django.evals.replay.recording import Change  # noqa: E402
from thena_django.memory import MemoryScope, add_entry  # noqa: E402
from thena_django.messaging import Transport  # noqa: E402
from thena_django.messaging.testing import process_messages, receive_text  # noqa: E402
from thena_django.models import ApiKey, Approval, ReplayResult, Run  # noqa: E402
from thena_django.testing import call, run_queued, scripted  # noqa: E402

from .site import TOOL_CALLS  # noqa: E402

SHOPPING = [call("transfer_to_sales"), call("add_to_cart", item="tea"), "Added."]


class Offline(Transport):
    def verify(self, request, body):
        return False

    def parse(self, body):
        return []

    async def send(self, outgoing):
        raise AssertionError("Nothing is sent from here.")


def begin(session_id, workflow="desk", **options):
    return thena.start(workflow, "Oi", session_id=session_id, phone_number="+551100", **options)


def fill():
    ApiKey.objects.issue(User.objects.create(username="staff"), "Back end")
    add_entry(MemoryScope(dataset="prices"), "A visit costs 200.")
    with thena.ambient(session_id="queued"):
        thena.remember("Prefers mornings", key="time")
    for session_id, workflow, answers, options in [
        ("queued", "desk", [call("book"), "Booked."], {}),
        ("completed", "planner", [{"day": "2027-01-04"}], {}),
        ("stopped", "desk", [call("book")], {"budget": thena.Budget(max_chat_calls=1)}),
        ("failed", "desk", [call("book"), thena.ProviderError("Down")], {}),
        ("waiting", "nested", [call("desk", message="Do"), call("refund", amount=5)], {}),
    ]:
        with scripted(*answers):
            begin(session_id, workflow, state=["A note"], **options)
            run_queued()
    with scripted("Hello, Ana."):
        receive_text("clinic", "Hi", phone_number="+5511900000001", contact_name="Ana")
        process_messages()
    receive_text("clinic", "Not yet answered", phone_number="+5511900000001")
    fill_what_came_with_0_2()
    begin("aborted").abort("Wrong patient")
    begin("scheduled", run_at=datetime(2999, 1, 1, tzinfo=UTC))
    begin("queued")
    with scripted(call("desk", message="Do"), call("book")):  # The process ends inside the tool.
        thena.run("nested", "Oi", session_id="running", data={"crash": True})


def fill_what_came_with_0_2():
    prompts.publish(prompts.create_draft("Sales", "Sell tea."))
    with scripted(*SHOPPING):
        shopping = begin("shopping", "shop")
        begin("onboarding", "onboarding")
        begin("reminder", "reminder")
        run_queued()
    thena.rate(shopping.run_id, "down", comment="Slow")
    start_replay(cases=[keep_case(Run.objects.get(pk=shopping.run_id))], change=Change())


def go_on_with_what_came_with_0_2():
    thena.send_event("uploaded", {"file": 17}, session_id="onboarding")
    thena.RunHandle(Run.objects.get(workflow="reminder").pk).wake()
    with scripted(
        call("add_to_cart", item="rice"), default=lambda r: r.messages[-1].content
    ) as model:
        cart = thena.run("shop", "More", session_id="shopping").reply
    with scripted(*SHOPPING):
        work_off_replays()
    return {
        "cart": cart,
        "prompt": model.requests[0].messages[0].content,
        "replayed": list(ReplayResult.objects.values_list("status", "differences", "has_passed")),
    }


def go_on():
    def answer(request):
        """Tells what the model was shown: the last message, the earlier ones and the facts."""
        said = [each.content for each in request.messages if each.role != "system"]
        if "Oi" in said[1:] or said[-1] == "Not yet answered":
            return f"{said[-1]} after {said[-2]} {'mornings' in request.messages[0].content}"
        return said[-1][:35]

    is_newer = Run.objects.filter(workflow="shop").exists()
    newer = go_on_with_what_came_with_0_2() if is_newer else {}
    approval = Approval.objects.get()
    thena.RunHandle(approval.run_id).approve(approval.call_id)
    thena.RunHandle(Run.objects.get(status="failed").pk).retry()
    with scripted(default=answer):
        run_queued(include_scheduled=True)
        sent = [each.text for each in process_messages()]
    results = {}
    for run in Run.objects.order_by("created_at"):
        name = run.session_id.partition(":")[0]
        results[name] = [run.status, run.abort_reason]
        with suppress(thena.RunAborted, thena.RunFailed):
            results[name][1] = thena.RunHandle(run.pk).result(0).output
    print(json.dumps({"runs": results, "tools": TOOL_CALLS, "sent": sent} | newer, default=repr))


if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    {"fill": fill, "migrate": lambda: None, "go-on": go_on}[sys.argv[1]]()
