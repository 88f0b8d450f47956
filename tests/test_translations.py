"""The catalogues are complete, and staff and contacts get their language."""

import gettext
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from django.core.management import call_command
from django.utils import translation

import thena_django
from tests.admin.helpers import ADMIN, UPDATE, executed, failed, queued, run_url, text_of, waiting
from tests.messaging.conftest import cloud, open_inbox  # noqa: F401
from tests.messaging.helpers import post
from tests.messaging.payloads import meta, text
from tests.support.needs import need_program
from tests.support.waiting import eventually
from thena_django import Budget, start
from thena_django.admin.generic.sentences import translated
from thena_django.messaging import take_over
from thena_django.models import Conversation, Run, Step
from thena_django.testing import call, scripted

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
    cut = waiting(session_id="ana")
    take_over("ana")
    held = start("admin_desk", "Oi?", session_id="ana")
    assert "A equipe assumiu a conversa." in text_of(recepcao.get(run_url(cut)))
    assert "A conversa está com a equipe." in text_of(recepcao.get(run_url(held)))
    assert "A equipe assumiu a conversa." in text_of(recepcao.get(f"{ADMIN}/run/"))
    assert Run.objects.get(pk=cut.pk).abort_reason == "Staff took over the conversation."


def test_an_interruption_is_translated():
    with translation.override("pt-br"):
        assert (stored := Run.EndCause.INTERRUPTED.reason) == "A newer message interrupted it."
        assert translated(stored) == "Uma mensagem mais nova a interrompeu."


def test_refusals_are_translated(recepcao, configure):
    configure(MAX_MESSAGE_LENGTH=1000)
    executed("Olá", session_id="ana")
    url = f"{ADMIN}/conversation/{Conversation.objects.get().pk}/reply/"
    for message, expected in {" ": "está vazia.", "a" * 1001: "tem 1.001 caracteres"}.items():
        answer = recepcao.post(url, {"message": message}, headers=UPDATE).json()
        assert answer["text"].startswith(f"Não enviada. A mensagem {expected}")
    for dataset, expected in {"": "Informe só uma das duas.", "preços": "não pode ser"}.items():
        form = {"text": "Abre às 8h.", "dataset": dataset}
        assert expected in text_of(recepcao.post(f"{ADMIN}/memoryentry/add/", form))


def test_a_spent_budget_is_translated(recepcao):
    budget = Budget(max_chat_calls=1)
    run = executed(call("look_up", query="x"), "Olá", budget=budget)
    assert "O limite max_chat_calls do orçamento, de 1," in text_of(recepcao.get(run_url(run)))


def test_a_typed_reason_is_shown_as_typed(recepcao):
    run = queued()
    recepcao.post(run_url(run, "abort"), {"reason": "Nothing yet."})
    assert "Nothing yet." in text_of(recepcao.get(run_url(run)))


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
