import re

from tests.admin.helpers import (
    ADMIN,
    between_turns,
    executed,
    failed,
    make_user,
    queued,
    run_url,
    text_of,
    waiting,
)
from thena_django import Budget, RunHandle
from thena_django.admin.runs import timeline
from thena_django.messaging import take_over
from thena_django.models import Run, Step
from thena_django.testing import call


def test_the_transcript_reads_as_a_conversation(desk):
    contact = {"session_id": "s1", "contact_name": "Ana", "phone_number": "+551190000"}
    executed("Which day?", message="I need a doctor.", **contact)
    run = executed(call("look_up", query="Friday"), "Friday is free.", message="Fri.", **contact)
    executed("Bye.", message="A later message", **contact)
    text = text_of(desk.get(run_url(run)))
    said = [
        "I need a doctor.",
        "Which day?",
        "This run",
        "Fri.",
        "look_up",
        "Friday for +551190000",
    ]
    assert re.search(".*".join(map(re.escape, [*said, "Friday is free."])), text)
    assert "A later message" not in text


def test_steps_show_arguments_results_errors_and_meta(desk):
    run = executed([call("look_up", query="Friday"), call("crash")], "Sorry.")
    text = text_of(desk.get(run_url(run)))
    assert 'Arguments { "query": "Friday" } Result Friday for Meta { "asked": "Friday" }' in text
    assert "Failed ValueError: The diary is locked." in text
    assert "Traceback (most recent call last)" in text


def test_the_tree_keeps_each_branch_together(desk):
    response = desk.get(run_url(executed(*["Fine."] * 4, workflow="admin_tree")))
    rows = response.context["timeline"].rows
    assert [(row.depth, row.step.kind) for row in rows] == [
        (0, "workflow"),
        (1, "parallel"),
        *[(2, "agent"), (3, "model")] * 2,
        (1, "loop"),
        *[(2, "agent"), (3, "model")] * 2,
        (1, "function"),
    ]
    assert (rows[0].start, rows[0].width) == ("0.00%", "100.00%")
    assert all(float(row.start[:-1]) + float(row.width[:-1]) <= 100.02 for row in rows)
    prompts = [(each.agent, each.text) for each in response.context["timeline"].prompts]
    assert sorted(prompts) == [
        ("Checker", "You check drafts."),
        ("Desk", "You work at the front desk."),
    ]
    assert 'Output { "signed": true }' in text_of(response)


def test_a_very_long_run_shows_its_latest_steps_and_says_so(desk, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_STEPS", 3)
    response = desk.get(run_url(executed(*["Fine."] * 4, workflow="admin_tree")))
    assert [row.step.kind for row in response.context["timeline"].rows][-1] == "function"
    assert "Only the latest steps are shown." in text_of(response)


def test_the_prompt_and_the_memory_are_shown(desk):
    text = text_of(desk.get(run_url(executed("Hi", state=["Prefers mornings"]))))
    assert "You work at the front desk." in text and "Memory Prefers mornings" in text


def test_gauges_use_the_tighter_of_the_two_budgets(desk):
    budget = Budget(max_chat_calls=2, max_tool_calls=100)
    response = desk.get(run_url(executed(call("look_up", query="x"), "Hi", budget=budget)))
    assert "Model calls 2 of 2 Tool calls 1 of 4" in text_of(response)
    assert [gauge.share for gauge in response.context["gauges"]] == [
        "",
        "100.00%",
        "25.00%",
        "",
        "",
    ]


def test_an_end_that_the_app_caused_is_not_put_down_to_the_site(desk, settings):
    cut = between_turns(session_id="s1")
    take_over("s1")
    held = queued(session_id="s1")
    assert re.search(r"Aborted · \S+ Staff took over", text_of(desk.get(run_url(cut))))
    assert re.search(r"Stopped · \S+ Staff hold", text_of(desk.get(run_url(held))))
    settings.LANGUAGE_CODE = "pt-br"
    assert re.search(r"Abortada · \S+ A equipe assumiu", text_of(desk.get(run_url(cut))))
    assert re.search(r"Parada · \S+ A conversa está", text_of(desk.get(run_url(held))))


def test_it_says_why_a_run_ended_and_who_ended_it(desk, boss):
    spent = executed(call("look_up", query="x"), budget=Budget(max_chat_calls=1))
    broken, aborted, stopped = failed(), queued(), queued()
    RunHandle(aborted.pk).abort("Wrong patient", by=boss)
    RunHandle(stopped.pk).stop(by=boss)
    for run, pattern in {
        aborted: r"Aborted by boss · \S+ Wrong patient",
        stopped: r"Stopped by boss · \S+ No reason was given",
        spent: r"or a budget · \S+ The budget's max_chat_calls of 1 was reached",
        broken: r"RuntimeError: The model is away\. Traceback",
    }.items():
        assert re.search(pattern, text_of(desk.get(run_url(run))))


def test_a_run_whose_worker_died_does_not_look_busy(desk):
    run = queued()
    Run.objects.update(status="running", lease_expires_at=run.created_at)
    assert "Its worker has gone silent." in text_of(desk.get(run_url(run)))
    assert "Stalled" in text_of(desk.get(f"{ADMIN}/run/"))


def test_the_approval_list_hides_no_argument_from_whoever_decides(desk):
    executed(call("refund", amount=30, note="Please. " * 100 + "To another account."))
    assert "To another account." in text_of(desk.get(f"{ADMIN}/approval/"))


def test_a_pending_approval_shows_what_would_be_done(desk):
    text = text_of(desk.get(run_url(waiting())))
    assert re.search(r"refund needs approval · expires .* amount 30 Approve ?Reject", text)


def test_data_needs_a_permission_of_its_own(client, db):
    run = executed("Hi", data={"card": "4111-hidden"}, session_id="s1")
    client.force_login(make_user("viewer", "view_run", "view_message", "view_conversation"))
    assert b"4111-hidden" not in client.get(run_url(run)).content
    for guess in ("run/?data__card__startswith=4", "message/?run__data__card=4", "run/?position=x"):
        assert client.get(f"{ADMIN}/{guess}").status_code == 400
    client.force_login(make_user("trusted", "view_run", "view_run_data"))
    assert "4111-hidden" in text_of(client.get(run_url(run)))


def test_secrets_in_tool_traffic_are_masked(desk):
    run = executed(call("look_up", query="password=hunter2"), "Hi")
    urls = [run_url(run), f"{ADMIN}/message/"]
    urls += [f"{ADMIN}/message/{message.pk}/change/" for message in run.messages.all()]
    assert all("hunter2" not in text_of(desk.get(url)) for url in urls)


def test_it_works_without_recorded_steps_and_for_a_removed_workflow(desk, configure):
    configure(RECORD_STEPS=False)
    run = executed("Good morning.")
    Run.objects.update(workflow="removed")
    text = text_of(desk.get(run_url(run)))
    assert not Step.objects.exists()
    assert "Good morning." in text and "No steps were recorded." in text


def test_a_conversation_shows_tool_traffic_only_to_those_who_may_see_runs(client, db):
    run = executed(call("look_up", query="Friday"), "It is free.", session_id="s1")
    url = f"{ADMIN}/conversation/{run.conversation_id}/change/"
    for permissions, sees_tools in [(["view_run"], True), ([], False)]:
        client.force_login(make_user(str(sees_tools), "view_conversation", *permissions))
        text = text_of(client.get(url))
        assert "It is free." in text
        assert ("Friday" in text) == sees_tools
