"""The forms that upload documents."""

from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...memory.access import may_write
from ...memory.readers import SUFFIXES, Unreadable, as_name, check_file
from ...models.access import visible_to
from ..generic.display import translated
from ..memory_forms import NewScopeForm

_ACCEPT = ",".join(SUFFIXES)
_KINDS = _("PDF, Word, Excel, HTML, Markdown, text, CSV or JSON Lines.")


class _ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


def name_of(file: "UploadedFile") -> str:
    return as_name(file.name or "").strip()


def _problems_of(file: "UploadedFile") -> list[str]:
    try:
        check_file(name_of(file), file.size or 0)
    except Unreadable as error:
        return [f"{name_of(file)}: {translated(error)}"]
    return [] if file.size else [gettext("%s is empty.") % name_of(file)]


class _FilesField(forms.Field):
    widget = _ManyFilesInput({"accept": _ACCEPT})

    def validate(self, files: list["UploadedFile"]) -> None:
        super().validate(files)
        problems = [problem for file in files for problem in _problems_of(file)]
        names = [name_of(file) for file in files]
        for name in sorted({name for name in names if names.count(name) > 1}):
            problems.append(gettext("Two of the files are named %s. Rename one.") % name)
        if problems:
            raise forms.ValidationError(problems)


class ReplaceForm(forms.Form):
    file = forms.FileField(
        label=_("File"),
        help_text=_KINDS,
        allow_empty_file=True,
        widget=forms.FileInput({"accept": _ACCEPT}),
    )

    def clean_file(self) -> Any:
        if problems := _problems_of(self.cleaned_data["file"]):
            raise forms.ValidationError(problems)
        return self.cleaned_data["file"]


class UploadForm(NewScopeForm):
    uploads = _FilesField(label=_("Files"), help_text=_KINDS)

    def clean(self) -> None:
        self.cleaned_data["session_id"] = ""
        if not self.errors and not (self.data.get("dataset") or self.data.get("new_dataset")):
            self.add_error("dataset", gettext("Choose a dataset, or start a new one."))
        super().clean()
        if self.errors:
            return
        scope, names = self.cleaned_data["scope"], map(name_of, self.cleaned_data["uploads"])
        if not may_write(self.user, scope):
            raise forms.ValidationError(gettext("There is no such tenant within your reach."))
        taken = scope.documents().filter(name__in=list(names))
        may_replace = self.user.has_perm("thena_django.change_document")
        replaceable = set(visible_to(self.user, taken)) if may_replace else set()
        for document in taken:
            if document not in replaceable:
                text = gettext("There is a document named %s already, which you may not replace.")
                self.add_error("uploads", text % document.name)
