"""Which days of the ledger, and whose, a page or an export covers."""

from datetime import date
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from ...ledger.entries import today
from ...models import LedgerEntry
from ...models.contact_columns import MAX_LENGTH

MAX_DAYS = 366


def _day_field(label: Any) -> forms.DateField:
    widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")
    return forms.DateField(label=label, input_formats=["%Y-%m-%d"], widget=widget)


class SpendingForm(forms.Form):
    since = _day_field(_("First day"))
    until = _day_field(_("Last day"))
    tenant = forms.CharField(label=_("Tenant"), max_length=MAX_LENGTH, required=False, strip=False)

    def __init__(self, query: QueryDict) -> None:
        this_month = {"since": today().replace(day=1).isoformat(), "until": today().isoformat()}
        super().__init__(this_month | {name: value for name, value in query.items() if value})

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and not 0 <= (until - since).days < MAX_DAYS:
            self.add_error("until", _("Choose from 1 to %s days.") % MAX_DAYS)

    @property
    def days(self) -> list[date]:
        since, until = (self.cleaned_data[name].toordinal() for name in ("since", "until"))
        return [date.fromordinal(number) for number in range(since, until + 1)]

    def narrow(self, entries: QuerySet[LedgerEntry]) -> QuerySet[LedgerEntry]:
        chosen = self.cleaned_data
        entries = entries.filter(day__range=(chosen["since"], chosen["until"]))
        return entries.filter(tenant=chosen["tenant"]) if chosen["tenant"] else entries
