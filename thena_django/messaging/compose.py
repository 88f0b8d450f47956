"""Checks a message that the site or staff write, and then stores and queues it."""

import mimetypes
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from django.core.files import File as DjangoFile
from django.utils.functional import Promise

from ..engine.errors import InvalidInput, LimitExceeded
from ..engine.messages import File, Image
from ..engine.state.files import PDF, Part, check_count, clean_name, content_type_of
from ..engine.support.values import to_text
from ..engine.wording import Code
from ..execution.files.input import get_limits, read_file
from ..execution.files.save import save_files
from ..execution.intake.request import read_message
from ..models import Conversation, Message
from ..outbox import enqueue
from ..transports.base import Transport
from ..transports.content import Buttons, Choices, Menu, Template, TemplateButton

Attachable = Buttons | Menu | Image | File | Path | DjangoFile  # type: ignore[type-arg]


@dataclass(frozen=True)
class Draft:
    """A message that its transport can send."""

    text: str
    choices: Choices | None = None
    files: Sequence[Part] = ()
    template: Template | None = None

    @property
    def rich(self) -> dict[str, Any]:
        """Its `Message.rich`."""
        choices, names = self.choices and self.choices.as_json(), [f.name for f in self.files]
        return {name: value for name, value in (("choices", choices), ("files", names)) if value}

    def post(self, conversation: Conversation, origin: str, **columns: Any) -> Message:
        """Add it to the history and, in an inbox, to the outbox. The caller holds the lock."""
        columns |= {"rich": self.rich or None, "has_files": bool(self.files)}
        message = conversation.add_message(Message.Role.ASSISTANT, self.text, **columns)
        save_files([(message.pk, self.files)])
        if conversation.inbox:
            enqueue.enqueue(
                enqueue.parts_of(conversation, origin, self.text, self.template, message=message)
            )
        return message


def compose(
    transport: Transport | None, text: object, attachments: object, template: Template | None
) -> Draft:
    """Check a message. Where there are no templates, `text` goes with any file of the header."""
    if not isinstance(attachments, list | tuple):
        raise InvalidInput(f"attachments must be a list, not {type(attachments).__name__}.")
    text = str(text) if isinstance(text, Promise) else text
    if template is None:
        draft = read_attachments(transport, attachments)
        return replace(draft, text=read_message(text, may_be_empty=bool(draft.files)))
    if attachments:
        raise InvalidInput("A template takes no attachments. Give it a header or buttons.")
    template = _checked_template(template)
    files = [template.header] if isinstance(template.header, Image | File) else []
    if not (transport and transport.has_templates):
        return compose(transport, text, files, None)
    transport.check_content(template)
    return Draft(read_message(text or _describe(template)), None, files, template)


def read_attachments(
    transport: Transport | None, given: Sequence[object], earlier: Sequence[Part] = ()
) -> Draft:
    """Return a draft with no text. `earlier` files count towards the limits, and come first."""
    offers = [each for each in given if isinstance(each, Choices)]
    if len(offers) > 1:
        raise InvalidInput("A message has one Buttons or one Menu at most.")
    new = _read_files([each for each in given if not isinstance(each, Choices)], earlier)
    if transport:
        for content in [*offers * transport.has_choices, *new * transport.has_files]:
            transport.check_content(content)
    return Draft("", offers[0] if offers else None, [*earlier, *new])


def _read_files(given: Sequence[object], earlier: Iterable[Part] = ()) -> list[Part]:
    limits, files, sizes = get_limits(), [], [len(each.content) for each in earlier]
    check_count(len(sizes) + len(given), limits)
    room = limits.size - sum(sizes)
    for number, each in enumerate(given, 1):
        file = _named(read_file(each, number, room + 1), getattr(each, "content_type", ""))
        if (room := room - len(file.content)) < 0:
            raise LimitExceeded(Code.FILES_TOO_LARGE(name=file.name, limit=limits.size))
        files.append(file)
    return files


def _named(file: Part, declared: object) -> Part:
    """Return the file with a name and a type. An image's type is the one that its bytes show."""
    name = clean_name(file.name)
    if not isinstance(file.content, bytes | bytearray | memoryview):
        raise InvalidInput(f"The file {name!r} does not hold bytes. Read it in binary mode.")
    if not (content := bytes(file.content)):
        raise InvalidInput(Code.EMPTY_FILE(name=name))
    if kind := content_type_of(content):
        cls = File if kind == PDF else Image
    else:
        cls, kind = File, mimetypes.guess_type(name)[0] or str(declared or "")
        if not re.fullmatch(r"(?!image/)[a-z]{1,20}/[\w.+-]{1,100}", kind, re.ASCII):
            kind = "application/octet-stream"
    stem = "image" if cls is Image else "document"
    return cls(kind, content, name or f"{stem}{mimetypes.guess_extension(kind) or ''}")


def _checked_template(template: Template) -> Template:
    if not isinstance(template, Template):
        raise InvalidInput(f"template must be a Template, not {type(template).__name__}.")
    name, params, buttons = template.name, template.params, template.buttons
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InvalidInput("template must be the name of an approved template.")
    if not isinstance(params, Mapping | list | tuple):
        raise InvalidInput(f"params must be a list or a dict, not {type(params).__name__}.")
    is_list = isinstance(buttons, list | tuple)
    if not (is_list and all(isinstance(each, TemplateButton | None) for each in buttons)):
        raise InvalidInput("buttons must be a list, with a TemplateButton or None for each.")
    return replace(
        template,
        language=to_text(template.language),
        params=_named_texts(params) if isinstance(params, Mapping) else list(map(to_text, params)),
        header=_checked_header(template.header),
    )


def _checked_header(header: object) -> str | dict[str, str] | Part | None:
    if isinstance(header, Image | File | Path | DjangoFile):
        return _read_files([header])[0]
    if isinstance(header, bytes | list | tuple):
        raise InvalidInput(f"header must be a text, a dict or a file, not {type(header).__name__}.")
    if isinstance(header, Mapping):
        return _named_texts(header)
    return None if header is None else to_text(header) or None


def _named_texts(given: Mapping[Any, Any]) -> dict[str, str]:
    return {to_text(key): to_text(value) for key, value in given.items()}


def _describe(template: Template) -> str:
    params = to_text(template.params) if template.params else ""
    return f"[Template {template.name}] {params}".strip()
