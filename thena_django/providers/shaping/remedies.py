"""What to change when a server refuses a request.

Names of models and hosts go stale, and a gateway hides both. So a request first goes as it is, and
only a refusal changes it. The server's words say how; if they say nothing that we know, the
history is made plainer step by step. A refusal costs no tokens.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...engine.errors import ContextOverflow
from ..transport.failures import Failure
from .quirks import Quirk, Quirks


@dataclass(frozen=True)
class Remedy:
    quirks: Quirks
    #: Whether the cause is the server's nature, and not something in one conversation.
    is_lasting: bool = False
    #: The server's words did not point to it.
    is_guess: bool = False


def _lasting(*quirks: Quirk) -> Remedy:
    return Remedy(frozenset(quirks), is_lasting=True)


def _once(*quirks: Quirk) -> Remedy:
    return Remedy(frozenset(quirks))


_FILES = (_once(Quirk.NO_OLD_FILES), _once(Quirk.NO_DOCUMENTS), _once(Quirk.NO_IMAGES))
#: Each pattern's remedies, to be tried in turn.
_BY_WORDS: dict[str, tuple[Remedy, ...]] = {
    # OpenAI, and gateways that pass its words on
    r"v1/responses|responses (api|endpoint)|not a chat model": (_lasting(Quirk.RESPONSES_API),),
    r"use .{0,3}max_completion_tokens": (_lasting(Quirk.MAX_COMPLETION_TOKENS),),
    r"encrypted content is not supported|\binclude\W+(is )?(not|un)": (_lasting(Quirk.NO_INCLUDE),),
    r"cache_control": (_lasting(Quirk.NO_CACHE_MARKS),),
    r"json_schema.{0,200}strict|strict.{0,200}json_schema|additionalProperties": (
        _lasting(Quirk.STRICT_SCHEMA),
    ),
    r"response.format|json_schema|text\.format|output_config|json_validate|grammar": (
        _lasting(Quirk.NO_SCHEMA),
    ),
    # Chat templates, and Mistral
    r"system.{0,30}not supported|developer instruction": (_lasting(Quirk.NO_SYSTEM_ROLE),),
    r"alternat|expected (last )?role|successive|consecutive|first message must|prefill": (
        _lasting(Quirk.ALTERNATING_ROLES),
        _once(Quirk.CALLS_AS_TEXT),
    ),
    r"length of 9|length 9": (_lasting(Quirk.NINE_CHARACTER_IDS),),
    r"(\.|call_)id\W.{0,80}(too long|pattern|length)": (_lasting(Quirk.SHORT_IDS),),
    r"(function.|\]\.)name\b": (_lasting(Quirk.PLAIN_NAMES),),
    # DeepSeek and Kimi demand the field, and Groq, Cerebras and Mistral refuse it.
    r"reasoning_content.{0,60}(passed back|missing)|missing.{0,20}reasoning_content": (
        _lasting(Quirk.REASONING_ON_EVERY_ANSWER),
    ),
    r"reasoning_(content|details).{0,120}(unsupported|not permitted|cannot find)": (
        _lasting(Quirk.NO_REASONING),
    ),
    # Gemini
    r"missing.{0,20}thought.signature": (_lasting(Quirk.SIGNATURE_ON_EVERY_CALL),),
    r"thought.signature": (_once(Quirk.NO_CALL_FIELDS, Quirk.SIGNATURE_ON_EVERY_CALL),),
    # Claude binds its thinking to the prompt and history of the time, which change between runs.
    r"bound to a different conversation": (_lasting(Quirk.NO_OLD_REASONING),),
    r"expected .thinking.": (_once(Quirk.NO_THINKING, Quirk.NO_REASONING),),
    r"signature|thinking. block|encrypted.content|type .reasoning.|item with id": (
        _once(Quirk.NO_REASONING),
    ),
    r"\bimages?\b|image_|_image|\bpdf\b|\bfile\b|_file|file_|\bdocument\b|multimodal": _FILES,
}
_PATTERNS = {re.compile(words, re.IGNORECASE): each for words, each in _BY_WORDS.items()}
#: From the harmless to the lossy.
_GUESSES = [
    Remedy(frozenset(quirks), is_guess=True)
    for quirks in (
        [Quirk.ALTERNATING_ROLES, Quirk.PLAIN_NAMES, Quirk.SHORT_IDS, Quirk.NO_CALL_FIELDS],
        [Quirk.NO_REASONING, Quirk.NINE_CHARACTER_IDS, Quirk.NO_OLD_FILES, Quirk.NO_SCHEMA],
        [Quirk.CALLS_AS_TEXT, Quirk.NO_DOCUMENTS, Quirk.NO_IMAGES],
    )
]
#: llama.cpp answers 500 when a model's chat template refuses a history.
_TEMPLATE = re.compile("jinja|chat template", re.IGNORECASE)


def remedies_for(failure: Failure, options: Iterable[str]) -> Iterator[Remedy]:
    """Yield what may mend a failure, likeliest first. `options` names those that the site set."""
    if failure.kind is ContextOverflow:
        # The agent cuts a long history, but the file of the message in hand stays.
        yield from _FILES if failure.status == 413 else _FILES[:2]
        return
    if failure.status in (0, 401, 402, 403, 408, 409, 429):
        return
    for pattern, remedies in _PATTERNS.items():
        if pattern.search(failure.words):
            # A passing fault may speak of a file by chance, and must not cost the model its sight.
            is_chance = failure.transient and remedies is _FILES and "support" not in failure.words
            yield from () if is_chance else remedies
    is_refusal = failure.is_refusal or _TEMPLATE.search(failure.words)
    if is_refusal and not option_named_in(failure, options):
        yield from _GUESSES


def option_named_in(failure: Failure, options: Iterable[str]) -> str:
    named = (name for name in options if re.search(rf"\b{re.escape(name)}\b", failure.words))
    return next(named, "")
