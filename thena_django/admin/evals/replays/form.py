"""The forms that say what to replay, with which change, and at what cost at most."""

import math
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import BadRequest, ValidationError
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ....engine.definition.registry import registry
from ....evals.jobs.start import MAX_REPEATS
from ....models import EvalCase, PromptVersion, Run
from ....models.access import visible_to
from ....prompts.agents import editable_agents
from ...generic.actions import MAX_ROWS
from ...generic.choices import allowed_providers
from ...generic.display import count, excerpt

_MAX_VERSIONS = 100
_DEFAULTS = {"days": 7, "last": 50, "repeats": 1}


class IdsField(forms.CharField):
    """The ids of runs or of test cases, with spaces between."""

    widget = forms.HiddenInput

    def __init__(self, model: type[Run] | type[EvalCase]) -> None:
        super().__init__(required=False)
        self._column = model._meta.pk

    def clean(self, value: Any) -> list[Any]:
        texts = (value or "").split()
        if len(texts) > MAX_ROWS:
            raise BadRequest(f"A replay takes at most {MAX_ROWS} rows.")
        try:
            return [self._column.clean(text, None) for text in texts]
        except ValidationError:
            raise BadRequest("That is not a valid id.") from None


class ReplayForm(forms.Form):
    version = forms.ChoiceField(label=_("Prompt"), required=False)
    provider = forms.ChoiceField(label=_("Provider"), required=False)
    source = forms.ChoiceField(label=_("Try it on"), widget=forms.RadioSelect)
    days = forms.IntegerField(label=_("Days"), required=False, min_value=1, max_value=3650)
    last = forms.IntegerField(label=_("How many"), required=False, min_value=1, max_value=MAX_ROWS)
    workflow = forms.ChoiceField(label=_("Workflow"), required=False)
    repeats = forms.IntegerField(
        label=_("Repeats"),
        min_value=1,
        max_value=MAX_REPEATS,
        help_text=_("More than one shows which results are unsteady."),
    )
    runs_read_only_tools = forms.BooleanField(
        label=_("Let read-only tools run"),
        required=False,
        help_text=_("For calls that were not recorded. They read today's data."),
    )
    selected_runs = IdsField(Run)
    selected_cases = IdsField(EvalCase)
    #: More were selected than a replay takes.
    is_cut = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def __init__(self, request: HttpRequest, data: Any, initial: dict[str, Any]) -> None:
        given = initial if data is None else data
        self._versions = _versions(request, given.get("version", ""))
        sources = _sources(request, given)
        first = {"source": next(iter(sources), "")}
        super().__init__(data, initial=_DEFAULTS | first | initial)
        fields: Any = self.fields
        fields["source"].choices = sources.items()
        fields["version"].choices = [
            ("", gettext("The prompts in use")),
            *((pk, _label(version)) for pk, version in self._versions.items()),
        ]
        fields["provider"].choices = _named(gettext("Unchanged"), allowed_providers(request))
        fields["workflow"].choices = _named(gettext("All"), registry)

    def clean_version(self) -> PromptVersion | None:
        return self._versions.get(self.cleaned_data["version"])

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        for amount in ("days", "last"):
            if amount != values.get("source"):  # Its field is out of sight.
                self.errors.pop(amount, None)
            elif values.get(amount, 0) is None:
                self.add_error(amount, self.fields[amount].error_messages["required"])
        return values


class CeilingForm(forms.Form):
    max_cost_usd = forms.DecimalField(
        label=_("Ceiling (USD)"),
        required=False,
        min_value=Decimal("0.0001"),
        max_value=1_000_000,
        decimal_places=4,
        widget=forms.NumberInput({"step": "any"}),
        help_text=_("The replay stops when it has spent this much. Empty for no ceiling."),
    )


def suggested_ceiling(estimated: Decimal | None) -> Decimal | None:
    """Twice the estimate, rounded up to a cent."""
    return Decimal(math.ceil(estimated * 200)).scaleb(-2) if estimated else None


def _named(nothing: str, names: Any) -> list[tuple[str, str]]:
    return [("", nothing), *((name, name) for name in sorted(names))]


def _sources(request: HttpRequest, given: Any) -> dict[str, str]:
    sources = {}
    for name, permission in ("runs", "view_run"), ("cases", "view_evalcase"):
        ids = given.get(f"selected_{name}", "").split()
        if ids and request.user.has_perm(f"thena_django.{permission}"):
            sources[f"selected_{name}"] = gettext("The selection (%s)") % count(len(ids))
    if request.user.has_perm("thena_django.view_run"):
        sources["days"] = gettext("The conversations of the last days")
        sources["last"] = gettext("The latest runs")
        sources["down"] = gettext("The answers with a thumb down")
    if request.user.has_perm("thena_django.view_evalcase"):
        sources["cases"] = gettext("The test cases")
    return sources


def _versions(request: HttpRequest, wanted: str) -> dict[str, PromptVersion]:
    """Return the latest versions that the user may see, and the wanted one however old it is."""
    if not request.user.has_perm("thena_django.view_promptversion"):
        return {}
    rows = visible_to(request.user, PromptVersion.objects.filter(agent__in=editable_agents()))
    found = list(rows.order_by("-pk")[:_MAX_VERSIONS])
    if wanted.isascii() and wanted.isdecimal() and len(wanted) < 19:
        found += rows.filter(pk=wanted)
    return {str(version.pk): version for version in found}


def _label(version: PromptVersion) -> str:
    state = gettext("Draft") if version.is_draft else gettext("In use") if version.is_live else ""
    return " · ".join(filter(None, [str(version), state, excerpt(version.note, 50)]))
