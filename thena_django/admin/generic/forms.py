"""What keeps a form from losing or repeating work: acting once, versions, and warnings."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from django import forms
from django.db import DatabaseError
from django.http import HttpRequest

from ...db.transactions import writes
from ...models.submission import Submission

#: The hidden field that `{% submission_token %}` renders.
TOKEN_FIELD = "submission"


class AlreadySubmitted(Exception):
    """This very form has acted, or is acting now."""


def posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


@contextmanager
def acting_once(request: HttpRequest) -> Iterator[None]:
    """Raise AlreadySubmitted for a repeat of a form that has `{% submission_token %}`.

    A block that raises does not count. Nor is it a repeat to go back, change a value and send.
    The block is no transaction, as it may ask an embedder or act on a thousand rows.
    """
    if TOKEN_FIELD not in request.POST:
        yield
        return
    values = {name: each for name, each in request.POST.lists() if name != "csrfmiddlewaretoken"}
    digest = _digest([request.user.pk, request.path, values])
    if not writes(Submission.objects.get_or_create)(digest=digest)[1]:
        raise AlreadySubmitted
    try:
        yield
    except Exception:
        with suppress(DatabaseError):  # The first error is the one to report.
            Submission.objects.filter(digest=digest).delete()
        raise


class LinesField(forms.CharField):
    """A text of several lines, which a browser's line ends do not change."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.to_python(initial), data)


class VersionedForm(forms.Form):
    """A form that is invalid if its `initial` has changed since the page was shown.

    It then carries the present version, so that to send it again is to overwrite on purpose.
    """

    version = forms.CharField(required=False, widget=forms.HiddenInput)
    is_stale = False

    def __init__(self, data: Any = None, *, initial: Mapping[str, Any], **options: Any) -> None:
        version = _digest(initial)
        if data is not None:
            self.is_stale = data.get("version", version) != version
            data = data.copy()
            data["version"] = version
        super().__init__(data, initial={**initial, "version": version}, **options)

    @property
    def changes(self) -> dict[str, Any]:
        """The cleaned values that differ from `initial`."""
        names = [name for name in self.changed_data if name in self.initial]
        return {name: self.cleaned_data[name] for name in names if name in self.cleaned_data}

    @property
    def has_conflict(self) -> bool:
        # With nothing to change, it is the same edit sent twice.
        return self.is_stale and bool(self.errors or self.changes)

    def is_valid(self) -> bool:
        return super().is_valid() and not self.has_conflict


class WarningForm(forms.Form):
    """A form whose `clean` may `warn`. It is valid once it is sent with each warning shown."""

    warned = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.warnings: list[str] = []
        self._has_new_warning = False
        self._shown = self.data.get("warned", "").split()

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self._has_new_warning |= _digest(text) not in self._shown
        self.data = data = self.data.copy()  # type: ignore[attr-defined]
        data["warned"] = " ".join(map(_digest, self.warnings))

    def is_valid(self) -> bool:
        return super().is_valid() and not self._has_new_warning


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
