"""Staff read an inbox's bracketed lines in their own language, and the agent in English."""

import pytest
from django.utils import translation

from tests.admin.helpers import ADMIN, executed, run_url, text_of
from tests.messaging.helpers import exchange, transcript
from tests.messaging.payloads import meta, text
from tests.transports.test_context import REFERRAL
from thena_django.admin.conversations.labels import translate_labels
from thena_django.messaging.inbound.as_text import render
from thena_django.models import InboundMessage, Run
from thena_django.transports import labels

from .test_inbox import url


def with_file(kind, filename="", **details):
    media = {"kind": kind, "filename": filename}
    return render(InboundMessage(details={"media": media, **details}))


def about(kind, **details):
    return render(InboundMessage(kind=kind, about_id="1", conversation_id=0, details=details))


def test_every_label_is_translated(db):
    expected = {
        labels.choice("9:00", "slot-4").text: "9:00\n[Escolhido em um menu. id: slot-4]",
        labels.location("1", "2", "Home", "A\nB").text: "[Localização: Home; A\nB; 1, 2]",
        labels.contact_cards([("Ana", ["+55"])]).text: "[Cartão de contato: Ana; +55]",
        labels.form("100%s").text: "[Formulário: 100%s]",
        labels.order([("2", "gel")]).text: "[Pedido: 2 x gel]",
        labels.advert("post", "Hi", "", ""): '[Da publicação: "Hi"]',
        labels.product("gel"): "[Sobre o produto: id: gel]",
        labels.unsupported("x").text: "[Uma mensagem que não pode ser mostrada aqui. Tipo: x]",
        labels.FORWARDED: "[Encaminhada]",
        labels.OPENED_CHAT: "[O contato abriu a conversa e ainda não escreveu]",
        labels.UNAVAILABLE: "[Uma mensagem que não chegou até nós]",
        render(InboundMessage()): "[Uma mensagem vazia]",
        with_file("image"): "[Imagem]",
        with_file("document", "a.pdf"): '[Documento: "a.pdf"]',
        with_file("voice note"): "[Mensagem de voz]",
        with_file("audio", transcript="Oi"): "[Transcrição: Áudio]\nOi",
        about("message"): "[Em resposta a uma mensagem anterior]",
        about("message", quoted_text="50% [off]"): '[Em resposta a "50% [off]"]',
        about("edit"): "[Editou uma mensagem anterior para]",
        about("edit", quoted_text="Monday"): '[Editou "Monday" para]',
    }
    with translation.override("pt-br"):
        assert {stored: translate_labels(stored) for stored in expected} == expected


@pytest.mark.parametrize("typed", ["See [Image]", "[Images]", "[Order](https://x.test)", "[", ""])
def test_other_brackets_stay(typed):
    with translation.override("pt-br"):
        assert translate_labels(typed) == typed


def test_each_page_that_shows_the_message_translates_it(desk, cloud, model, settings):
    exchange(meta(text("Oi", referral=REFERRAL)))
    exchange(meta(text("Quanto?", referral=REFERRAL)))
    assert transcript()[0].startswith("[From the advert")
    settings.LANGUAGE_CODE = "pt-br"
    for address in (url(), f"{ADMIN}/inbox/", run_url(Run.objects.latest("pk"))):
        page = text_of(desk.get(address))
        assert "[Do anúncio: " in page and "From the advert" not in page
    web = executed("Hello.", message="[Image]", session_id="web").conversation
    assert "[Image]" in text_of(desk.get(url(conversation=web)))
