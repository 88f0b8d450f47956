"""The forms for a reply with files or choices, and for an approved template."""

import re
from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...conf.messaging import TemplateSettings
from ...messaging import Buttons, Choice, Menu, Template, TemplateButton
from ...transports.base import Transport

_GAP = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_BUTTON_LABELS = {
    "quick_reply": _("Button %s: what the agent reads when it is tapped"),
    "url": _("Button %s: the end of its link"),
    "copy_code": _("Button %s: the code to copy"),
}


class _FilesInput(forms.FileInput):
    allow_multiple_selected = True


class _FilesField(forms.FileField):
    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        return [super(_FilesField, self).clean(each) for each in data or ()]


class ComposeForm(forms.Form):
    """A form whose `message()` gives the arguments of `messaging.reply`."""

    #: This page does not show the chat, so what the contact writes meanwhile is still unanswered.
    last_seen = forms.IntegerField(required=False, min_value=0, widget=forms.HiddenInput)

    def message(self) -> dict[str, Any]:
        raise NotImplementedError


class RichReplyForm(ComposeForm):
    text = forms.CharField(
        label=_("Message"), required=False, widget=forms.Textarea({"rows": 4, "dir": "auto"})
    )
    uploads = _FilesField(label=_("Images and documents"), required=False, widget=_FilesInput)
    options = forms.CharField(
        label=_("Options to choose from"),
        required=False,
        widget=forms.Textarea({"rows": 4, "dir": "auto"}),
        help_text=_("One on each line. In a list, “|” and a description may follow."),
    )
    kind = forms.ChoiceField(
        label=_("Show them as"),
        required=False,
        choices=[(Buttons.kind, _("Buttons")), (Menu.kind, _("A list"))],
    )

    def __init__(self, transport: Transport | None, *args: Any) -> None:
        super().__init__(*args)
        if transport and not transport.has_files:
            del self.fields["uploads"]
        if transport and not transport.has_choices:
            del self.fields["kind"]
            self.fields["options"].help_text = _(
                "One on each line. They go as numbered lines, and the contact types a number."
            )

    def message(self) -> dict[str, Any]:
        given = self.cleaned_data
        attachments = list(given.get("uploads", ()))
        if lines := [line for line in given["options"].splitlines() if line.strip()]:
            if given.get("kind") == Buttons.kind:
                attachments.append(Buttons(lines))
            else:
                rows = (line.partition("|") for line in lines)
                attachments.append(Menu(Choice(title, "", more) for title, _bar, more in rows))
        return {"text": given["text"].replace("\r\n", "\n"), "attachments": attachments}


class TemplateForm(ComposeForm):
    def __init__(self, template: TemplateSettings, *args: Any) -> None:
        super().__init__(*args)
        self.template = template
        if template.HEADER_FILE:
            accepted = {"image": "image/*", "video": "video/*"}.get(template.HEADER_FILE, "")
            self.fields["file"] = forms.FileField(
                label=_("The header's file"), widget=forms.FileInput({"accept": accepted})
            )
        for gap in _gaps(template.HEADER):
            label = gettext("In the header: %s") % f"{{{{{gap}}}}}"
            self.fields[f"header_{gap}"] = forms.CharField(label=label)
        for gap in _gaps(template.TEXT):
            self.fields[f"body_{gap}"] = forms.CharField(label=f"{{{{{gap}}}}}")
        for number, kind in enumerate(template.BUTTONS, 1):
            if kind:
                self.fields[f"button_{number}"] = forms.CharField(
                    label=_BUTTON_LABELS[kind] % number, required=kind != "quick_reply"
                )

    def message(self) -> dict[str, Any]:
        given, declared = self.cleaned_data, self.template
        header, heading = self._filled("header", declared.HEADER)
        params, body = self._filled("body", declared.TEXT)
        values = (given.get(f"button_{n + 1}") for n in range(len(declared.BUTTONS)))
        template = Template(
            name=declared.NAME,
            language=declared.LANGUAGE,
            params=params,
            header=given.get("file") or (header[0] if isinstance(header, list) else header or None),
            buttons=[
                TemplateButton(kind, value) if kind and value else None
                for kind, value in zip(declared.BUTTONS, values, strict=True)
            ],
        )
        return {"text": f"{heading}\n\n{body}".strip(), "template": template}

    def _filled(self, part: str, text: str) -> tuple[list[str] | dict[str, str], str]:
        """Return a part's parameters, and its text as the contact will read it."""
        values = {gap: self.cleaned_data[f"{part}_{gap}"] for gap in _gaps(text)}
        is_positional = values and all(map(str.isdecimal, values))
        params = [values[gap] for gap in sorted(values, key=int)] if is_positional else values
        return params, _GAP.sub(lambda gap: values[gap[1]], text)


def _gaps(text: str) -> list[str]:
    return list(dict.fromkeys(_GAP.findall(text)))
