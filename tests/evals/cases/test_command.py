"""`thena_eval`."""

import asyncio
import json
import signal
import threading
from xml.etree import ElementTree

from thena_django import Agent, ChatResponse, TokenUsage, Workflow, register, run
from thena_django.evals import read_cases
from thena_django.models import EvalCase, LedgerEntry, Run
from thena_django.testing import ScriptedProvider, call, scripted, use_provider

from .conftest import as_lines, command


def says(message, text="yes", **more):
    return {"message": message, "expectations": [{"kind": "says", "text": text}], **more}


def store(*lines):
    EvalCase.objects.bulk_create(read_cases(as_lines(*lines), "clinic"))


def echo(request):
    return request.messages[-1].content


def test_it_reports_as_text_and_as_junit_whatever_the_contact_wrote(clinic, tmp_path):
    hostile = "\x1b]0;x\x07\x9b<a>&]]>\uffff\r"
    path, junit = tmp_path / "cases.jsonl", tmp_path / "reports" / "junit.xml"
    lines = [says("yes"), says("yes"), says(hostile), says("no", tenant="b")]
    path.write_text("\n".join(map(json.dumps, lines)))
    with scripted(default=echo):
        done = command("thena_eval", "clinic", "--cases", path, "--junit", junit, "--tenant", "a")
    assert done.status == 1 and done.err.endswith("1 of 3 did not pass.")
    assert "[3/3]" in done.err and "other workflows or tenants: 1" in done.err
    assert "  Not met: Says “yes”. It said: \\x1b]0;x" in done.out
    assert done.out.endswith("2 of 3 passed, 1 failed. Cost: unknown for 3 calls.\n")
    assert not {*"\x1b\x07\x9b\r"} & {*done.out, *done.err}
    (suite,) = ElementTree.parse(junit).getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert [case.get("name") for case in suite][:2] == ["yes", "yes #2"]
    assert "<a>&]]>" in suite[2].find("failure").text
    assert not EvalCase.objects.exists() and not Run.objects.exists()


def test_it_tries_a_prompt_and_a_provider_on_the_latest_runs(clinic, configure, tmp_path):
    with scripted(default="Hello"):
        for message, tenant in [("old", "a"), ("new", "a"), ("other", "b")]:
            run("clinic", message, tenant=tenant)
    configure(PROVIDERS={"small": {"BACKEND": ScriptedProvider}})
    (prompt := tmp_path / "prompt.txt").write_text("Sê breve. {% now %}", "utf-16")
    options = ["clinic", "--last", 1, "--tenant", "a", "--prompt-file", prompt]
    options += ["--provider", "small"]
    script = [call("free_slots", day="Mon"), "Hi"]
    with use_provider({"small": (small := ScriptedProvider(*script * 3))}):
        done = command("thena_eval", *options)
        assert (done.status, clinic) == (0, []) and "Template code is not run" in done.err
        assert 'New call: free_slots(day="Mon")\n  Answer: was "Hello", is "Hi"' in done.out
        assert command("thena_eval", *options, "--fail-on-difference").status == 1
        command("thena_eval", *options, "--run-read-only-tools")
    assert [each.content for each in small.requests[0].messages] == ["Sê breve. {% now %}", "new"]
    assert clinic == ["free_slots"]
    with scripted(ValueError("No model")):
        done = command("thena_eval", "clinic", "--last", 1)
    assert done.status == 1 and "The replay failed: ValueError: No model" in done.out


def test_repeats_show_what_is_unsteady(clinic):
    store(says("first"), says("second"))
    with scripted("yes", "no", "yes", "yes", "Yes!", "Oh yes"):
        done = command("thena_eval", "clinic", "--repeats", 3, "--concurrency", 1)
    assert done.status == 1
    assert done.out.splitlines() == [
        "FAILED, unsteady, 2 of 3 passed: first",
        "  [1 of 3] Not met: Says “yes”. It said: no",
        "",
        "1 of 2 passed, 1 failed, 1 unsteady. Cost: unknown for 6 calls.",
    ]


def test_it_stops_at_its_cost_limit_and_at_a_tenants_ceiling(clinic, configure):
    configure(PRICES={"dear": {"input": 1, "output": 0}})
    store(*(says(f"case {number}", tenant=tenant) for number, tenant in enumerate("aaab")))
    answer = ChatResponse("yes", usage=TokenUsage(1_000_000))
    with use_provider(model := ScriptedProvider(default=answer, model="dear")):
        done = command("thena_eval", "clinic", "--max-cost", "1.5", "--concurrency", 1, "--json")
        report = json.loads(done.out)
        assert (done.status, len(model.requests), float(report["cost_usd"])) == (1, 2, 2)
        assert not report["passed"] and not report["counts"]["failed"]
        assert report["results"][3]["problem"] == "The cost limit of $1.5 was reached."

        configure(CEILINGS={"EACH_TENANT": {"DAILY_USD": 2}})
        done = command("thena_eval", "clinic")
    assert done.status == 1 and "1 of 4 passed, 3 could not run. Cost: $1.00." in done.out


def test_ctrl_c_cuts_the_replays_and_leaves_a_report(transactional_db, clinic, tmp_path):
    judged = {"message": "yes", "expectations": [{"kind": "rubric", "text": "It agrees."}]}
    store(says("yes"), judged, says("interrupt"), says("never"))
    both_asked = asyncio.Barrier(2)

    async def answer(request):
        if echo(request) != "yes":
            await both_asked.wait()
            if echo(request) == "interrupt":
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.Event().wait()
        return "yes"

    before, junit = signal.getsignal(signal.SIGINT), tmp_path / "junit.xml"
    with scripted(default=answer) as model:
        done = command("thena_eval", "clinic", "--concurrency", 2, "--junit", junit)
    assert done.status == 130 and done.out.startswith("1 of 4 passed, 3 skipped.")
    assert ElementTree.parse(junit).getroot()[0].get("skipped") == "3"
    assert len(model.requests) == sum(each.calls for each in LedgerEntry.objects.all()) == 4
    assert signal.getsignal(signal.SIGINT) is before


def test_what_cannot_run_is_refused_before_any_model_is_called(clinic, tmp_path):
    class Router(Agent):
        def before_prompt(self, ctx, prompt): ...

    class Seller(Agent): ...

    @register("shop")
    class Shop(Workflow):
        steps = [Router, Seller]

    (prompt := tmp_path / "prompt.txt").write_text("Be brief.")
    (empty := tmp_path / "empty.txt").touch()
    store(says("yes"))
    with scripted() as model:
        for arguments, cause in [
            (["clinc"], "Did you mean 'clinic'?"),
            (["clinic", "--tenant", "z"], "nothing to run"),
            (["clinic", "--last", 5], "no completed runs"),
            (["clinic", "--cases", tmp_path / "none"], "No such file"),
            (["clinic", "--junit", tmp_path], "Is a directory"),
            (["clinic", "--provider", "defualt"], "Did you mean 'default'?"),
            (["clinic", "--prompt-file", empty], "not empty"),
            (["clinic", "--agent", "Desk"], "no prompt is given"),
            (["shop", "--prompt-file", prompt], "Those of shop are: Router, Seller."),
            (["shop", "--prompt-file", prompt, "--agent", "Seler"], "Did you mean 'Seller'?"),
            (["shop", "--prompt-file", prompt, "--agent", "Seller"], "allow_replay"),
        ]:
            done = command("thena_eval", *arguments)
            assert done.status == 2 and cause in done.err, done.err
        for option in ("--last=0", "--repeats=x", "--max-cost=nan"):
            assert "Error: argument" in command("thena_eval", "clinic", option).err
    assert model.requests == []


def test_a_run_that_aborts_itself_fails_and_the_rest_go_on(db):
    @register("clinic")
    class Desk(Agent):
        allow_replay = True

        def after_response(self, ctx, text):
            ctx.abort("Rude") if text == "no" else ctx.stop()

    rubric = {"message": "yes", "expectations": [{"kind": "rubric", "text": "It agrees."}]}
    store(says("no"), rubric)
    with scripted(default=echo, by_agent={"rubric_judge": [{"reason": "Yes", "passed": True}]}):
        done = command("thena_eval", "clinic")
    assert "The replay failed: Rude" in done.out and "1 of 2 passed, 1 failed" in done.out


def test_it_warns_of_a_misspelt_tool_that_is_never_to_be_called(clinic):
    never = [{"kind": "never_calls", "tool": name} for name in ("book", "bok")]
    store({"message": "Hi", "expectations": never})
    with scripted("Hello"):
        done = command("thena_eval", "clinic", "--verbosity", 0)
    assert done.err == (
        "clinic has no tool 'bok', so its never_calls tests nothing. Did you mean 'book'?\n"
    )
