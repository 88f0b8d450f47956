"""The ledger as CSV, in which no text becomes a formula, a number or a date."""

import codecs
import csv
import re

from django.db.models import QuerySet
from django.http import HttpResponse

from ...ledger.entries import AMOUNTS, Key, totals_by
from ...models import LedgerEntry

#: A spreadsheet that splits at semicolons or tabs sees no quotes, and begins a cell after each.
_INNER_FORMULA = re.compile(r"""([;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def as_csv(entries: QuerySet[LedgerEntry], filename: str) -> HttpResponse:
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = f'attachment; filename="{filename}"'
    response.write(codecs.BOM_UTF8)  # Without it, Excel reads accents in the system's encoding.
    writer = csv.writer(response)
    writer.writerow([*Key._fields, *AMOUNTS])
    for (day, *names), amounts in totals_by(entries, *Key._fields):
        figures = vars(amounts) | {"cost_usd": f"{amounts.cost_usd:f}"}
        writer.writerow([day.isoformat(), *map(_as_text, names), *figures.values()])
    return response


def _as_text(text: str) -> str:
    text = _INNER_FORMULA.sub(r"\1'", text)
    return text if not text or text[0].isalpha() else f"'{text}"
