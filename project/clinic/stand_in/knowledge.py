"""Questions for the knowledge base, and answers that quote it."""

import re
from typing import Any

from thena_django import ToolCall

from .dialogue import Dialogue, simplify

#: How people ask, and the words in English and Portuguese that the passages use for it.
TOPICS = {
    r"cancellation|cancelamento|multa|miss(ed)? (an|my|the)|(fee|pay|charge\w*)( \w+){0,3} cancel"
    r"|(taxa|pagar|cobra\w*)( \w+){0,3} cancelar": ("cancellation fee", "cancelamento multa"),
    r"insurance|health plan|convenios?|plano de saude": ("insurance", "convênio"),
    r"how much|prices?|costs?|fees?|quanto (custa|e|fica|sai)|precos?|valor(es)?": (
        "prices costs",
        "preços custa",
    ),
    r"pay|payment|pix|credit card|pagar|pagamento|cartao|parcela\w*": ("payment", "pagamento"),
    r"fasting|to fast|i fast|i eat|jejum|comer": ("fasting", "jejum"),
    r"child|children|kids?|criancas?": ("children", "crianças"),
    r"bring|documents?|levar|trazer|documentos?": ("bring", "levar"),
    r"prepare|preparation|wear|preparo|preparar": ("preparation", "preparo"),
    r"(am|im|arrive|be|running) late|atras\w+": ("arriving late", "atraso"),
    r"opening hours|you (open|close)|funcionamento|abrem?|fecham?": ("opening", "funcionamento"),
    r"address|where (are you|is the clinic)|park|parking|endereco|onde fica\w*|estacion\w+": (
        "address",
        "endereço",
    ),
    r"policy|policies|politica|regras": ("policies", "regras"),
}


def topic_of(dialogue: Dialogue) -> str:
    found = (words for pattern, words in TOPICS.items() if dialogue.says(pattern))
    return next(found, ("", ""))[dialogue.language == "pt"]


def look_up(dialogue: Dialogue) -> ToolCall:
    return ToolCall("search_clinic", {"query": f"{topic_of(dialogue)} {dialogue.text}".strip()})


def quote(dialogue: Dialogue, hits: Any) -> str:
    """The best passage that is on the topic and not in the other language."""
    other = "en/" if dialogue.language == "pt" else "pt/"
    wanted = topic_of(dialogue).split()[:1] or re.findall(r"[a-z]{5,}", dialogue.text)
    for hit in hits if isinstance(hits, list) else ():
        is_on_topic = any(simplify(word) in simplify(hit["text"]) for word in wanted)
        if is_on_topic and not hit["source"].startswith(other):
            passage = hit["text"].split("\n", 1)[-1].strip()  # Without its headings.
            return f"{passage} {hit.get('cite', '')}"
    return dialogue.phrase("unknown")
