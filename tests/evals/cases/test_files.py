"""Cases as JSON Lines, and conversations in OpenAI's message format."""

import json
import re
from dataclasses import dataclass

import pytest
from openai.types.chat import ChatCompletionMessageParam
from pydantic import TypeAdapter

from tests.engine.test_docs import DOCS, code_in
from tests.execution.helpers import agent
from thena_django import erase, run
from thena_django.evals import BadCaseFile, evaluate, keep_case, read_cases, write_cases
from thena_django.evals.cases import files
from thena_django.memory.facts import as_note
from thena_django.models import EvalCase, Run
from thena_django.testing import call, scripted

from .conftest import as_lines, command

SHORT = {"message": "Olá, é amanhã?", "expectations": [{"kind": "says", "text": "amanhã"}]}
USER = {"role": "user", "content": "Hi"}


def exported(content):
    return "".join(write_cases(read_cases(content, "clinic")))


def test_export_and_import_lose_nothing(clinic, tmp_path, admin_user):
    awkward = "cafe\u0301\xa0\u200b\x1b[2J\x85\u2028\ufeff 😀"
    with scripted("Hi", call("book", day=awkward, time="10"), awkward):
        for message in ("Olá", awkward):
            run("clinic", message, session_id="s", data={"n": 1.5}, user=admin_user)
    kept = [keep_case(each) for each in Run.objects.order_by("created_at")]
    path = tmp_path / "cases.jsonl"
    assert command("thena_cases", "export", path).out == "Cases exported: 2.\n"
    assert "Olá" in (text := path.read_text()) and "\x1b" not in text
    assert command("thena_cases", "import", path).out == "Cases imported: 0. Stored already: 2.\n"

    EvalCase.objects.all().delete()
    assert command("thena_cases", "export", path).status == 2
    assert command("thena_cases", "import", path).out == "Cases imported: 2.\n"
    for old, new in zip(kept, EvalCase.objects.order_by("pk"), strict=True):
        assert (new.recording, new.user) == (old.recording, admin_user)
        assert (new.name, new.expectations, new.session_id) == (old.name, old.expectations, "s")
    assert exported(command("thena_cases", "export", "-").out.encode()) == exported(text.encode())
    assert erase(user=admin_user)["thena_django.EvalCase"] == 2


def test_a_file_chooses_a_user_only_if_it_is_trusted_and_the_user_is_here(clinic, admin_user):
    lines = as_lines(*({"message": "Hi", "username": name} for name in ("admin", "nobody")))
    cases = read_cases(lines, "clinic", with_users=True) + read_cases(lines, "clinic")
    users = [(c.user, c.recording["user_id"], c.recording["approximations"]) for c in cases]
    assert users == [(admin_user, str(admin_user.pk), []), *[(None, "", ["user"])] * 3]


def test_an_export_masks_the_secrets_in_hidden_data(clinic):
    data = {"account": 7, "crm": {"api_key": "hunter2"}, "url": "https://a:hunter2@localhost"}
    line = exported(as_lines({"message": "Hi", "data": data}))
    assert "hunter2" not in line and json.loads(line)["data"]["account"] == 7


def test_an_edited_case_is_not_imported_as_a_second_one(clinic, tmp_path):
    def imported(lines, *options):
        (path := tmp_path / "cases.jsonl").write_bytes(as_lines(*lines))
        return command("thena_cases", "import", path, "--workflow", "clinic", *options).out

    def stored():
        cases = EvalCase.objects.order_by("name", "pk")
        return [(c.name, [each["kind"] for each in c.expectations], c.run) for c in cases]

    with scripted("Hello"):
        run("clinic", "123", session_id="s", data={"token": "hunter2"})
    kept = keep_case(Run.objects.get(), "Kept")
    lines = [json.loads(*write_cases([kept])), SHORT | {"name": "A"}, SHORT | {"name": "B"}]
    assert imported(lines) == "Cases imported: 2. Stored already: 1.\n"
    EvalCase.objects.filter(name="A").update(name="Renamed")
    lines[0]["expectations"] = [{"kind": "hands_off"}]
    lines.append(SHORT | {"name": "B", "expectations": []})
    assert imported(lines).splitlines() == [
        "Cases imported: 1. Stored already: 1.",
        "Left as they are stored, though the file differs: 2. Give --replace to take the file's.",
    ]
    both = [("B", ["says"], None), ("B", [], None)]
    assert stored() == [*both, ("Kept", ["never_hands_off"], kept.run), ("Renamed", ["says"], None)]
    assert imported(lines, "--replace") == "Cases imported: 0. Stored already: 2. Replaced: 2.\n"
    assert stored() == [("A", ["says"], None), *both, ("Kept", ["hands_off"], kept.run)]
    assert kept.run.cases.get().recording == kept.recording


def test_state_and_facts_that_are_written_by_hand_reach_the_model_as_a_runs_do(db):
    @dataclass
    class Cart:
        items: int = 0

    def before_prompt(self, ctx, prompt):
        return f"Items: {ctx.conversation_state.items}"

    agent(conversation_state_class=Cart, before_prompt=before_prompt, allow_replay=True)
    line = {"message": "Hi", "conversation_state": {"items": 2}, "facts": ["Likes tea"]}
    (case,) = read_cases("".join(write_cases(read_cases(as_lines(line), "desk"))).encode())
    with scripted(lambda request: request.messages[0].content):
        prompt = evaluate(case).behaviour.reply
    assert prompt.startswith("Items: 2") and prompt.endswith(as_note("", "Likes tea"))


def test_a_recorded_hand_off_that_is_repeated_is_no_difference(clinic):
    asked = {"name": "transfer_to_human", "arguments": {"reason": "Asked"}}
    messages = [USER, {"role": "assistant", "function_call": asked}]
    messages += [{"role": "function", "content": "Done"}, {"role": "assistant", "content": "Bye"}]
    calls = [{"name": "book", "hands_off": True}]
    lines = {"messages": messages}, {"message": "Hi", "original": {"calls": calls, "reply": "Bye"}}
    with scripted(call("transfer_to_human", reason="Asked"), "Bye", call("book"), "Bye"):
        results = [evaluate(case) for case in read_cases(as_lines(*lines), "clinic")]
    assert [(each.behaviour.hands_off, each.differences) for each in results] == [(True, [])] * 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(clinic, encoding):
    clean = as_lines(SHORT, SHORT)
    saved = ("\r\n" + clean.decode().replace("\n", "\r\n\r\n")).encode(encoding)
    assert exported(saved) == exported(clean)
    first = json.loads(exported(clean).splitlines()[0])
    assert first == {"name": SHORT["message"], "workflow": "clinic", **SHORT}


def test_a_conversation_gives_a_case_for_each_turn(clinic):
    def function(id, arguments):
        return {"id": id, "type": "function", "function": {"name": "book", "arguments": arguments}}

    def text(words):
        return {"type": "text", "text": words}

    custom = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    messages = [
        {"role": "developer", "content": [text("Their prompt")]},
        USER,
        {"role": "user", "content": [text("Book"), text("Monday")]},
        {
            "role": "assistant",
            "name": "bot",
            "content": "Wait",
            "tool_calls": [function("a", '{"day": "Mon"}'), function("b", "{oops"), custom],
        },
        {"role": "tool", "tool_call_id": "b", "content": "Bad JSON"},
        {"role": "tool", "tool_call_id": "a", "content": [text("Booked")]},
        {"role": "assistant", "content": [text("Done")]},
        {"role": "system", "content": "A note"},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]},
        {"role": "assistant", "content": None, "function_call": {"name": "see", "arguments": ""}},
        {"role": "function", "name": "see", "content": "A rash"},
        {"role": "assistant", "content": None, "refusal": "I cannot say"},
        USER,
    ]
    TypeAdapter(list[ChatCompletionMessageParam]).validate_python(messages)
    line = {"messages": messages, "tools": [], "expectations": [{"kind": "hands_off"}]}
    cases = read_cases(as_lines(line | {"name": "Ana", "session_id": "s"}), "clinic", "a")
    assert [(c.name, c.tenant, c.session_id, len(c.expectations)) for c in cases] == [
        ("Ana (1/3)", "a", "s", 0),
        ("Ana (2/3)", "a", "s", 0),
        ("Ana (3/3)", "a", "s", 1),
    ]
    first, second, third = (case.recording for case in cases)
    assert (first["message"], first["history"]) == ("Hi\nBook\nMonday", [])
    assert (first["original"]["interim"], first["original"]["reply"]) == (["Wait"], "Done")
    assert [
        (c["arguments"], c["result"][:8], c["is_error"]) for c in first["original"]["calls"]
    ] == [
        ({"day": "Mon"}, "Booked", False),
        ({}, "Bad JSON", False),
        ({"input": "SELECT 1"}, "This cal", True),
    ]
    assert [each["role"][0] for each in second["history"]] == list("uuattas")
    assert (second["message"], second["original"]["reply"]) == ("[Image]", "I cannot say")
    assert second["original"]["calls"][0]["result"] == "A rash"
    assert (first["approximations"], second["approximations"]) == ([], ["files"])
    assert third["original"]["status"] == "unrecorded"


def test_a_bad_line_is_refused_with_its_number_and_cause(clinic):
    def expecting(expectation):
        return {"message": "Hi", "expectations": [expectation]}

    image, offered = {"content_type": "image/png", "base64": "x"}, {"name": "a", "parameters": "{"}
    for line, cause in [
        (b'{"message": "Hi"},', "not JSON at column 18"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"message": "Hi", "data": {"n": NaN}}', "['data']['n'] is not a finite number"),
        (b'{"message": "a", "message": "b"}', "“message” is there twice"),
        (["Hi"], "not a JSON object"),
        ({"name": "x"}, "message: Field required"),
        ({"message": " ", "original": {"reply": "Hi"}}, "The message is empty"),
        ({"message": "Hi", "expectation": []}, "Did you mean 'expectations'?"),
        ({"message": "Hi", "user_id": "1"}, "no key “user_id”"),
        ({"message": "Hi", "workflow": "clinc"}, "Did you mean 'clinic'?"),
        ({"message": "Hi", "tenant": "t" * 256}, "tenant has 256 characters"),
        ({"message": "Hi", "original": {"answer": "x"}}, "original.answer"),
        ({"message": "Hi", "original": {"status": "done"}}, "original.status"),
        ({"message": "Hi", "budget": {"tokens": 1}}, "budget: "),
        ({"message": "Hi", "conversation_state": {"items": 1}}, "no conversation_state_class"),
        ({"message": "Hi", "inputs": [USER | {"files": [image]}]}, "base64: "),
        ({"message": "Hi", "toolsets": {"Desk": {"tools": [offered]}}}, "parameters: "),
        (expecting({"kind": "said"}), "Expectation 1: It must be an object whose “kind”"),
        (expecting({"kind": "never_says", "text": " "}), "“text” must be text"),
        (expecting({"kind": "calls", "tool": "x", "args": {}}), "no key “args”"),
        (expecting({"kind": "calls", "tool": "x", "arguments": "{}"}), "a JSON object"),
        ({"messages": [USER], "Expectation": []}, "Did you mean 'expectations'?"),
        ({"messages": [{"role": "system", "content": "x"}]}, "no message from the user"),
        ({"messages": [USER, {"role": "bot"}]}, "Message 2: It must be an object whose “role”"),
        ({"messages": [USER, {"role": "tool", "tool_call_id": "a"}]}, "result of no call"),
        ({"messages": [USER, {"role": "assistant", "tool_calls": [1]}]}, "no “function”"),
        ({"messages": [{"role": "user", "content": [{"type": "video"}]}]}, "list of parts"),
    ]:
        content = as_lines(SHORT) + b"\n" + (line if isinstance(line, bytes) else as_lines(line))
        with pytest.raises(BadCaseFile, match=r"^Line 3: ") as refused:
            read_cases(content, "clinic")
        assert cause in refused.value.cause


def test_a_file_that_is_bad_or_past_a_limit_stores_nothing(clinic, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_CASES", 2)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    for content, cause in [
        (as_lines(SHORT, SHORT, SHORT), "Line 3: The file makes more than 2 cases"),
        (b" " * 1001, "The file is larger than"),
        (b"\n", "no cases"),
        (b"PK\x03\x04", "a ZIP archive. Save it as text in UTF-8."),
        (as_lines(SHORT, {"\x1b[2J": 1}), "Line 2: There is no key “\\x1b[2J”"),
    ]:
        (path := tmp_path / "cases.jsonl").write_bytes(content)
        done = command("thena_cases", "import", path, "--workflow", "clinic")
        assert done.status == 2 and cause in done.err
    assert not EvalCase.objects.exists()


def test_the_examples_in_the_docs_work(clinic, tmp_path, monkeypatch):
    how_to, reference = (DOCS / "how-to/evals.md", DOCS / "reference/case-files.md")
    blocks = re.findall(r"```json\n(.*?)```", reference.read_text(), re.DOTALL)
    short = re.findall(r'^\{"message".*\n', how_to.read_text(), re.MULTILINE)
    (tmp_path / "cases.jsonl").write_bytes(
        "".join(short).encode() + as_lines(*map(json.loads, blocks))
    )
    monkeypatch.chdir(tmp_path)
    exec("\n".join(code_in("evals")), page := {"__name__": "docs_evals"})
    script = [call("transfer_to_human", reason="Asked"), "Bye", call("book", time="10:00"), "Done"]
    with scripted(*script, call("free_slots", day="Mon"), default="At 10:00."):
        page["test_the_receptionist"]()
        run("clinic", "Hi")
        case = page["keep_latest"]()
        names = ["fits_one_screen", "books_once"]
        case.expectations = [{"kind": "scorer", "name": name} for name in names]
        assert [each.passed for each in evaluate(case).scores] == [True, False]


def test_a_case_with_results_but_no_reply_is_compared_by_its_calls(clinic):
    original = {"calls": [{"name": "free_slots", "arguments": {"day": "Mon"}, "result": "9:00"}]}
    (case,) = read_cases(exported(as_lines({"message": "Hi", "original": original})).encode())
    with scripted(call("free_slots", day="Mon"), lambda request: request.messages[-1].content):
        result = evaluate(case)
    assert (result.behaviour.reply, result.differences) == ("9:00", [])


def test_the_model_reads_an_opening_message_from_the_assistant(clinic):
    line = {"messages": [{"role": "assistant", "content": "Can you come on Monday?"}, USER]}
    (case,) = read_cases(exported(as_lines(line)).encode())
    with scripted("Booked") as model:
        evaluate(case)
    assert [each.role for each in model.requests[0].messages[1:]] == ["user", "assistant", "user"]
