"""Files that tools return, and what hooks and middleware make of them."""

import json
from dataclasses import replace

import pytest
from pydantic import BaseModel

from tests.execution.helpers import agent, workflow
from thena_django import File, Image, Middleware, ToolResult, run, tool
from thena_django.models import Attachment, Message, Run, Step
from thena_django.testing import call, scripted

from .helpers import EXAM, PDF, PHOTO, PNG

pytestmark = pytest.mark.django_db(transaction=True)


def result_of(value, **attributes):
    agent(tools=[scan := tool(name="scan")(lambda: value)], **attributes)
    with scripted(call(scan), "Done") as model:
        run("desk", "Oi")
    return model.requests[1].messages[-1]


def layer(change):
    class Layer(Middleware):
        async def tool_call(self, call):
            return change(await self.get_response(call))

    return Layer


class Report(BaseModel):
    exam: File


def test_files_are_taken_from_wherever_they_are_in_a_result():
    value = {"count": 2, "pages": [Image("", PNG), (PHOTO,)], "report": Report(exam=EXAM)}
    result = result_of(value)
    assert json.loads(result.content) == {
        "count": 2,
        "pages": ["[Image]", ["[Image: rash.png]"]],
        "report": {"exam": "[File: exam.pdf]"},
    }
    assert (result.images, result.files) == ((Image("image/png", PNG, "image.png"), PHOTO), (EXAM,))


def test_a_tool_result_that_a_tool_returns_is_read_as_its_fields():
    assert json.loads(result_of(ToolResult("Oi")).content) == {
        "content": "Oi",
        "is_error": False,
        "name": "",
        "call_id": "",
    }


CHANGES = {
    "itself": (lambda r: r, [PHOTO, EXAM]),
    "rebuilt": (lambda r: ToolResult(r.content, r.is_error, r.name, r.call_id), [PHOTO, EXAM]),
    "flagged": (lambda r: replace(r, is_error=True), [PHOTO, EXAM]),
    "redacted anew": (lambda r: ToolResult("***"), []),
    "redacted in a copy": (lambda r: replace(r, content=r.content.replace("Ana", "***")), []),
    "reworded on purpose": (lambda r: ToolResult("New", images=r.images), [PHOTO]),
    "one kind dropped": (lambda r: replace(r, images=()), [EXAM]),
    "dropped anew": (lambda r: ToolResult(r.content, images=(), files=()), []),
    "swapped": (lambda r: replace(r, content="New", files=(File("", PDF, "exam.pdf"),)), [EXAM]),
}


@pytest.mark.parametrize("where", ["hook", "middleware"])
@pytest.mark.parametrize("case", CHANGES)
def test_files_are_kept_unless_the_text_is_changed_or_they_are(configure, where, case):
    change, expected = CHANGES[case]
    configure(MIDDLEWARE=[layer(change)] * (where == "middleware"))
    hook = {"after_tool": lambda self, ctx, result: change(result)} if where == "hook" else {}
    result = result_of(["Ana", PHOTO, EXAM], **hook)
    assert [*result.images, *result.files] == expected
    assert Attachment.objects.count() == len(expected)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda r: None, [PHOTO]),
        (lambda r: r.content, [PHOTO]),
        (lambda r: "***", []),
        (lambda r: ["Instead", EXAM], [EXAM]),
    ],
)
def test_a_hook_may_return_only_content(change, expected):
    result = result_of(PHOTO, after_tool=lambda self, ctx, result: change(result))
    assert [*result.images, *result.files] == expected


def test_an_outer_layer_does_not_bring_back_what_an_inner_one_dropped(configure):
    configure(MIDDLEWARE=[layer(CHANGES["rebuilt"][0]), layer(CHANGES["one kind dropped"][0])])
    assert result_of(PHOTO).images == ()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([PHOTO, Image("image/svg+xml", b"<svg>", "a.svg")], "'a.svg' is not a JPEG"),
        (File("application/pdf", b""), "File 1 is empty"),
        ([PHOTO] * 21, "MAX_FILES"),
    ],
)
def test_a_bad_file_fails_the_call_and_staff_see_why(value, cause):
    result = result_of(value)
    assert (result.is_error, Attachment.objects.count()) == (True, 0)
    assert cause in Step.objects.get(kind="tool").error


def test_bytes_are_in_no_step_event_log_or_output(caplog):
    def draw(ctx) -> File:
        ctx.meta(history=ctx.state.history)
        return EXAM

    events = []
    caplog.set_level("DEBUG")
    workflow(agent("inner", tools=[scan := tool(name="scan")(lambda: [PHOTO, EXAM])]), draw)
    with scripted(call(scan), "Done"):
        run("desk", "Oi", files=[PHOTO], on_event=events.append)
    rows = [list(model.objects.values()) for model in (Run, Step, Message)]
    assert Run.objects.get().output == "[File: exam.pdf]"
    assert "private" not in repr([rows, events]) + caplog.text
