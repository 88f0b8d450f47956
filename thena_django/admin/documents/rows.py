"""The searchable models on the page of datasets: how many rows, and which have problems."""

from typing import Any

from django.contrib.admin.utils import quote
from django.db.models import Count, Q
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse

from ...memory.rows.declaration import Declaration, declarations
from ...models import IndexedRow, RowChange
from ...models.access import is_restricted, visible_to
from ..generic import display

#: The rest show as these are mended, and `thena_index` prints them all.
SHOWN = 10


def searchable_models(request: HttpRequest) -> list[dict[str, Any]]:
    declared, rows = declarations(), visible_to(request.user, IndexedRow.objects.all())
    counts = rows.values("dataset", "declaration").annotate(
        indexed=Count("pk", filter=Q(parts__has_key="")),
        waiting=Count("pk", filter=Q(due_at__isnull=False, problems__isnull=True)),
        troubled=Count("pk", filter=Q(problems__isnull=False)),
    )
    found = {(each["dataset"], each["declaration"]): each for each in counts}
    cards = []
    for dataset, name in sorted(declared.keys() | found.keys()):
        declaration = declared.get((dataset, name))
        card = {"indexed": 0, "waiting": 0, "troubled": 0} | found.get((dataset, name), {})
        own = {"dataset": dataset, "declaration": name}
        if not is_restricted(request.user):  # Until a worker looks, a change has no tenant.
            counted = rows.filter(**own, due_at__isnull=False, problems__isnull=True).values("key")
            changes = RowChange.objects.filter(**own).exclude(key__in=counted)
            card["waiting"] += changes.values("key").distinct().count()
        troubled = rows.filter(**own, problems__isnull=False).order_by("-pk").defer("parts")
        card["problems"] = [_shown(request, declaration, each) for each in troubled[:SHOWN]]
        card["more"] = card["troubled"] - len(card["problems"])
        card["label"] = declaration and declaration.model._meta.verbose_name_plural
        cards.append(card | own)
    return cards


def _shown(request: HttpRequest, declaration: Declaration | None, row: IndexedRow) -> Any:
    texts = [
        (each["file"], display.translated(each["text"], each["coded_text"]))
        for each in row.problems or ()
    ]
    url = declaration and _admin_url(request, declaration, row.key)
    return {"row": row, "url": url, "texts": texts}


def _admin_url(request: HttpRequest, declaration: Declaration, key: str) -> str:
    opts = declaration.model._meta
    permissions = (f"{opts.app_label}.{verb}_{opts.model_name}" for verb in ("view", "change"))
    if not any(map(request.user.has_perm, permissions)):
        return ""
    site = request.resolver_match and request.resolver_match.namespace
    try:
        return reverse(f"{site}:{opts.app_label}_{opts.model_name}_change", args=[quote(key)])
    except NoReverseMatch:  # The model is not in this admin.
        return ""
