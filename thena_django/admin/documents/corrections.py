"""A document's corrections on its page, and the buttons that settle one."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...audit import documents
from ...memory.merge import Version, passages_in
from ...memory.uploads.queue import version_of
from ...models import Correction, Document
from ..generic.actions import Action, Outcome, button
from ..generic.display import admin_url, excerpt

#: Conflicts come first, so the rest show as those are settled.
SHOWN = 50


def _action(name: str, settle: Callable[[Any, Correction, int], bool], **options: Any) -> Action:
    def perform(seen: tuple[Correction, int], reason: str, user: Any) -> Outcome:
        if settle(user, *seen):
            return Outcome(True, gettext("The choice was saved."))
        return Outcome(False, changed_since())

    return Action(name=name, permission="change", list_label="", perform=perform, **options)


def changed_since() -> str:
    return gettext("Nothing changed: this correction is no longer as you saw it.")


KEEP = _action(
    "keep",
    documents.keep_correction,
    label=_("Keep the correction"),
    icon="tick",
    explanation=_("It stands until the file changes this passage again."),
)
FOLLOW = _action(
    "follow",
    documents.drop_correction,
    label=_("Follow the file"),
    icon="retry",
    explanation=_("The correction is dropped, and agents find what the file says."),
)


def shown_corrections(request: HttpRequest, document: Document, may_change: bool) -> list[Any]:
    corrections = list(document.corrections.order_by("-has_conflict", "-pk")[:SHOWN])
    edited = document.passages().filter(pk__in=[each.entry_id for each in corrections])
    texts = dict(edited.values_list("pk", "text"))
    shown = []
    for each in corrections:
        text = texts.get(each.entry_id)
        sides = {"original": _text_of(each.original), "incoming": _text_of(each.incoming)}
        about = excerpt(text or sides["original"], 60)
        ids = (document.pk, each.pk, version_of(each))
        offered = [KEEP, FOLLOW] if each.has_conflict else [FOLLOW]
        buttons = [
            button(
                request, action, each, about, url=admin_url(request, Document, action.name, *ids)
            )
            for action in offered
            if may_change
        ]
        shown.append({"row": each, "text": text, "buttons": buttons, **sides})
    return shown


def _text_of(version: Version) -> str:
    return "\n\n".join(each.text for each in passages_in(version))
