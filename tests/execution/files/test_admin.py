"""What staff see of files, reasoning, cuts and refusals."""

import pytest

from tests.admin.helpers import ADMIN, by_tenant, make_user, run_url, text_of
from tests.execution.helpers import agent
from thena_django import ChatResponse, Reasoning, run, tool
from thena_django.models import Attachment, Conversation, Message
from thena_django.testing import call, scripted

from .helpers import EXAM, PDF, photo

pytestmark = pytest.mark.django_db

THOUGHT = Reasoning("<b>Try</b> password=hunter2", "acme", {"signature": "sealed"})
REFUSED = "The content filter refused this {}. The model no longer gets it."


def visit(thought=THOUGHT, **options):
    agent(tools=[tool(name="scan")(lambda: EXAM)])
    with scripted(call("scan"), ChatResponse("Olá", reasoning=thought)):
        return run("desk", "", files=[photo('"><script>.png')], **options)


def addresses():
    ids = Attachment.objects.order_by("pk").values_list("pk", flat=True)
    return [f"{ADMIN}/conversation/attachments/{pk}/" for pk in ids]


def conversation_url():
    return f"{ADMIN}/conversation/{Conversation.objects.get().pk}/change/"


@pytest.mark.parametrize("where", ["run", "conversation", "playground"])
def test_a_transcript_shows_every_file_and_folds_the_reasoning(admin_client, admin_user, where):
    result = visit(session_id=None if where == "run" else "playground:c", user=admin_user)
    urls = {"run": run_url(result), "playground": f"{ADMIN}/playground/c/"}
    markup = admin_client.get(urls.get(where) or conversation_url()).text
    image, exam = addresses()
    assert f'<img src="{image}"' in markup and f'<a href="{exam}" download>' in markup
    assert admin_client.get(exam).content == PDF
    assert markup.count('<details class="thena-reasoning" data-key="reasoning">') == 1
    assert "&lt;b&gt;Try&lt;/b&gt; password=***" in markup
    assert not any(word in markup for word in ("sealed", "hunter2", "<script>.png"))


def test_reasoning_with_no_text_shows_nothing(admin_client):
    result = visit(Reasoning("", "acme", {"signature": "sealed"}))
    assert "thena-reasoning" not in admin_client.get(run_url(result)).text


def test_files_need_the_permission_and_the_policy(client, configure):
    result = visit(tenant="north")
    configure(ACCESS_POLICY=by_tenant)
    client.force_login(make_user("clerk", "view_run", tenant="north"))
    assert text_of(client.get(run_url(result))).count("permission to open files") == 2
    assert [client.get(url).status_code for url in addresses()] == [403, 403]
    for tenant, status in [("north", 200), ("south", 404)]:
        client.force_login(make_user(tenant, "view_attachment", tenant=tenant))
        assert [client.get(url).status_code for url in addresses()] == [status] * 2


def test_who_may_not_see_tool_traffic_sees_no_reasoning_and_no_tools_file(client):
    visit(session_id="s")
    client.force_login(make_user("clerk", "view_conversation", "view_attachment"))
    markup = client.get(conversation_url()).text
    assert [url in markup for url in addresses()] == [True, False]
    assert "Try" not in markup


def test_cuts_and_refusals_are_flagged(admin_client):
    result = visit()
    Message.objects.exclude(role="assistant").update(is_refused=True)
    Message.objects.filter(content="Olá").update(is_cut=True)
    page = text_of(admin_client.get(run_url(result)))
    assert all(
        w in page for w in ("cut short", REFUSED.format("message"), REFUSED.format("result"))
    )
    rows = text_of(admin_client.get(f"{ADMIN}/message/"))
    counts = [rows.count(w) for w in ("cut short", "refused by the content filter", "with files")]
    assert counts == [1, 2, 2]


def test_a_messages_page_shows_its_files_and_reasoning(admin_client):
    visit()
    first, *_, last = (
        admin_client.get(f"{ADMIN}/message/{each.pk}/change/").text
        for each in Message.objects.in_order()
    )
    assert f'<img src="{addresses()[0]}"' in first
    assert "&lt;b&gt;Try&lt;/b&gt; password=***" in last and "sealed" not in last
