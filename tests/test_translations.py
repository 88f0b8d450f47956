"""The catalogues are complete, and staff and contacts get their language."""

import gettext
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from django.core.management import call_command
from django.test import Client
from django.utils import timezone, translation

import thena_django
from tests.admin.helpers import (
    ADMIN,
    UPDATE,
    between_turns,
    executed,
    failed,
    make_user,
    queued,
    run_url,
    text_of,
    waiting,
)
from tests.messaging.conftest import cloud, model, open_inbox  # noqa: F401
from tests.messaging.helpers import exchange, post
from tests.messaging.payloads import meta, status, text
from tests.support.needs import need_program
from tests.support.waiting import eventually
from thena_django import Agent, Budget, FatalToolError, RunHandle, register, start, tool
from thena_django.messaging import resend, take_over
from thena_django.models import Approval, Conversation, InboundMessage, OutboundMessage, Run, Step
from thena_django.testing import call, run_queued, scripted

PACKAGE = Path(thena_django.__file__).parent
CATALOGUE = PACKAGE / "locale/pt_BR/LC_MESSAGES/django.po"
PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[sd]|\{\w*\}|</?\w+>")


def run(program, *arguments):
    done = subprocess.run([need_program(program), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def entries(compiled):
    with compiled.open("rb") as file:
        return gettext.GNUTranslations(file)._catalog


def test_every_message_in_the_source_is_translated(tmp_path, monkeypatch):
    need_program("xgettext")
    copy = tmp_path / "source"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("locale", "__pycache__"))
    (copy / "locale").mkdir()
    monkeypatch.chdir(copy)
    call_command("makemessages", locale=["pt_BR"], verbosity=0)
    fresh = copy / CATALOGUE.relative_to(PACKAGE)
    # It fails on a message that is missing, empty or fuzzy; the other way, on one that is unused.
    run("msgcmp", "--no-fuzzy-matching", CATALOGUE, fresh)
    run("msgcmp", "--no-fuzzy-matching", "--use-untranslated", fresh, CATALOGUE)


def test_the_compiled_catalogue_is_current(tmp_path):
    run("msgfmt", "--check-format", "-o", tmp_path / "fresh.mo", CATALOGUE)
    assert entries(CATALOGUE.with_suffix(".mo")) == entries(tmp_path / "fresh.mo")


def test_translations_keep_their_placeholders_and_tags():
    for key, ours in entries(CATALOGUE.with_suffix(".mo")).items():
        if english := key[0] if isinstance(key, tuple) else key:
            assert sorted(PLACEHOLDER.findall(ours)) == sorted(PLACEHOLDER.findall(english))


@pytest.fixture
def recepcao(admin_client, settings):
    settings.LANGUAGE_CODE, settings.USE_THOUSAND_SEPARATOR = "pt-br", True
    return admin_client


def test_abort_and_stop_read_differently(recepcao):
    run = queued()
    page = text_of(recepcao.get(run_url(run)))
    assert "Parar" in page and "Abortar" in page
    recepcao.post(run_url(run, "abort"))
    assert "Abortada por admin" in text_of(recepcao.get(run_url(run)))


def test_our_stored_reasons_are_translated_only_where_they_are_shown(recepcao):
    cut = between_turns(session_id="ana")
    take_over("ana")
    held = start("admin_desk", "Oi?", session_id="ana")
    assert "A equipe assumiu a conversa." in text_of(recepcao.get(run_url(cut)))
    assert "A conversa está com a equipe." in text_of(recepcao.get(run_url(held)))
    assert "A equipe assumiu a conversa." in text_of(recepcao.get(f"{ADMIN}/run/"))
    assert Run.objects.get(pk=cut.pk).abort_reason == "Staff took over the conversation."


def test_an_interruption_is_translated(recepcao):
    first = waiting(session_id="ana")
    with translation.override("pt-br"):
        start("admin_desk", "Oi?", session_id="ana", on_busy="interrupt")
    assert Run.objects.get(pk=first.pk).abort_reason == "A newer message interrupted it."
    assert "Uma mensagem mais nova a interrompeu." in text_of(recepcao.get(run_url(first)))


def test_refusals_are_translated(recepcao, configure):
    configure(MAX_MESSAGE_LENGTH=1000)
    executed("Olá", session_id="ana")
    url = f"{ADMIN}/conversation/{Conversation.objects.get().pk}/reply/"
    for message, expected in {" ": "está vazia.", "a" * 1001: "tem 1.001 caracteres"}.items():
        answer = recepcao.post(url, {"message": message}, headers=UPDATE).json()
        assert answer["text"].startswith(f"Não enviada. A mensagem {expected}")
    for dataset, expected in {"": "Informe só uma das duas.", "preços": "não pode ser"}.items():
        form = {"text": "Abre às 8h.", "new_dataset": dataset}
        assert expected in text_of(recepcao.post(f"{ADMIN}/memoryentry/add/", form))


def test_a_spent_budget_is_translated(recepcao):
    budget = Budget(max_chat_calls=1)
    run = executed(call("look_up", query="x"), "Olá", budget=budget)
    assert "O limite max_chat_calls do orçamento, de 1," in text_of(recepcao.get(run_url(run)))


@pytest.mark.parametrize("verb", ["abort", "stop"])
@pytest.mark.parametrize(
    "typed",
    [
        "Nothing yet.",
        "Staff took over the conversation.",
        "The budget's max_chat_calls of 1 was reached.",
    ],
)
def test_a_typed_reason_is_shown_as_typed(recepcao, verb, typed):
    run = queued()
    recepcao.post(run_url(run, verb), {"reason": typed})
    assert typed in text_of(recepcao.get(run_url(run)))
    assert typed in text_of(recepcao.get(f"{ADMIN}/run/"))


def test_our_reason_for_an_approval_is_translated_and_a_typed_one_is_not(recepcao):
    clerk = Client()  # Whoever may see runs is sent from an approval's page to its run's.
    clerk.force_login(make_user("clerk", "view_approval"))
    late, typed = waiting(), waiting()
    late.approvals.update(expires_at=timezone.now().replace(year=2000))
    for each in (late, typed):
        RunHandle(each.pk).reject(each.approvals.get().call_id, "Nobody decided in time.")
    assert {each.reason for each in Approval.objects.all()} == {"Nobody decided in time."}
    for each, expected in {late: "Ninguém decidiu a tempo.", typed: "Nobody decided in"}.items():
        assert expected in text_of(recepcao.get(run_url(each)))
        assert expected in text_of(clerk.get(f"{ADMIN}/approval/{each.approvals.get().pk}/change/"))


def test_a_budgets_reason_keeps_its_code_in_a_stored_position(recepcao):
    faults = [FatalToolError("Down.")]

    @tool(idempotent=True)
    def flaky() -> str:
        """Fail once."""
        if faults:
            raise faults.pop()
        return "Done."

    @register("flaky_desk")
    class Desk(Agent):
        tools = [flaky]

    budget = Budget(max_tool_calls=1)
    run = executed([call(flaky), call(flaky)], workflow="flaky_desk", budget=budget)
    assert run.status == "failed" and "was reached" in run.position
    RunHandle(run.pk).retry()
    with scripted():
        run_queued()
    assert "O limite max_tool_calls do orçamento, de 1," in text_of(recepcao.get(run_url(run)))


@pytest.fixture
def service(request):
    request.getfixturevalue("model")
    return request.getfixturevalue("cloud")


def pages_of(client, row):
    listing = f"{ADMIN}/{row._meta.model_name}/"
    urls = [listing, f"{listing}{row.pk}/change/"]
    if row.conversation_id:
        urls.append(f"{ADMIN}/conversation/{row.conversation_id}/change/")
    return [text_of(client.get(url)) for url in urls]


def failed_delivery(service):
    exchange(meta(text("Oi")))
    exchange(meta(status(OutboundMessage.objects.get().external_id, "failed"), key="statuses"))
    return OutboundMessage.objects.get()


def test_a_delivery_error_is_in_each_readers_language(recepcao, settings, service):
    row = failed_delivery(service)
    assert row.error == "The service gave no reason."
    assert all("O serviço não informou" in page for page in pages_of(recepcao, row))
    settings.LANGUAGE_CODE = "en"
    assert all(row.error in page for page in pages_of(recepcao, row))
    resend(row)
    assert OutboundMessage.objects.values_list("error", "coded_error").get() == ("", None)


def test_an_inbound_problem_is_in_each_readers_language(recepcao, settings, service):
    exchange(meta(text("Oi") | {"type": "hologram"}))
    row = InboundMessage.objects.get()
    assert row.problem == "A message of the kind “hologram” could not be read."
    assert all("do tipo “hologram”" in page for page in pages_of(recepcao, row))
    settings.LANGUAGE_CODE = "en"
    assert all(row.problem in page for page in pages_of(recepcao, row))


def test_a_problem_keeps_its_code_while_the_message_is_put_off(recepcao, service, request):
    request.getfixturevalue("open_inbox")(service, WORKFLOW="missing")
    exchange(meta(text("Oi") | {"type": "hologram"}))
    assert "UnknownWorkflow" in pages_of(recepcao, InboundMessage.objects.get())[0]
    request.getfixturevalue("open_inbox")(service)
    exchange()
    assert "do tipo “hologram”" in pages_of(recepcao, InboundMessage.objects.get())[0]


def test_a_sentence_within_another_is_translated(recepcao, service):
    exchange(meta(status("wamid.stray", "failed"), key="statuses"))
    for page in pages_of(recepcao, InboundMessage.objects.get()):
        assert re.search(r"falhou: (\d+ )?O serviço não informou", page)


@pytest.mark.parametrize(
    "change",
    [{"coded_error": None}, {"error": "The service is closed."}, {"coded_error": "unknown code"}],
    ids=["an old row", "changed by an old worker", "from a later release"],
)
def test_a_text_without_a_fitting_code_is_shown_as_stored(recepcao, service, change):
    row = failed_delivery(service)
    if change.get("coded_error"):
        change = {"coded_error": row.coded_error | {"code": "yet_to_come"}}
    OutboundMessage.objects.update(**change)
    row.refresh_from_db()
    assert all(row.error in page for page in pages_of(recepcao, row))


def test_a_codes_parameters_keep_no_secret(recepcao, service):
    error = {"title": "Bad password=hunter2"}
    exchange(meta(status("wamid.stray", "failed") | {"errors": [error]}, key="statuses"))
    coded = InboundMessage.objects.get().coded_problem
    assert coded["params"] == {"error": "Bad password=***"}


def test_text_has_decimal_commas_and_markup_has_none(recepcao):
    done = executed(call("look_up", query="x"), "Olá", session_id="ana")
    Run.objects.update(cost_usd="1234.5")
    Step.objects.update(cost_usd="0.25")
    assert "US$1.234,50" in text_of(recepcao.get(f"{ADMIN}/dashboard/"))
    pages = [run_url(each) for each in (done, waiting(), failed())]
    pages += [f"{ADMIN}/{name}/" for name in ("run", "dashboard", "inbox", "approval")]
    for page in pages:
        markup = recepcao.get(page).text
        assert not re.findall(r' (?!title=|d=|points=)[\w-]+="-?\d+,\d[^"]*"', markup), page


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([RuntimeError("The model is away.")], "Desculpe, não consegui responder."),
        ([call("transfer_to_human", reason="Dor"), RuntimeError()], "Alguém da nossa equipe"),
    ],
    ids=["fallback", "hand-off"],
)
def test_a_worker_answers_in_the_sites_language(settings, request, answers, expected):
    settings.LANGUAGE_CODE = "pt-br"
    service = request.getfixturevalue("cloud")
    with scripted(*answers):
        request.getfixturevalue("worker")
        post(meta(text("Oi")))
        eventually(lambda: service.texts)
    assert service.texts[0].startswith(expected)
