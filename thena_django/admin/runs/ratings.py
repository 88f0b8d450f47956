"""Ratings in the run list, and the filter by them."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from ...models import Rating, Run
from ..generic.display import excerpt
from ..generic.icons import icon


class RatingFilter(admin.SimpleListFilter):
    title = _("rating")
    parameter_name = "rated"
    _CONDITIONS = {
        "yes": Q(rating__isnull=False),
        "comment": Q(rating__comment__gt=""),
        **{value: Q(rating__value=value) for value in Rating.Value.values},
    }

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("yes", _("Rated")), *Rating.Value.choices, ("comment", _("With a comment"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (value := self.value()) is None:
            return queryset
        if value not in self._CONDITIONS:
            raise IncorrectLookupParameters(value)
        return queryset.filter(self._CONDITIONS[value])


def rating_line(run: Run) -> str:
    """Render a run's thumb and the start of its comment, or "" if it has no rating."""
    if (rating := getattr(run, "rating", None)) is None:
        return ""
    return format_html(
        '<span class="thena-line thena-quiet">{} {}{}<bdi>{}</bdi></span>',
        icon(f"thumb-{rating.value}"),
        rating,
        ": " if rating.comment else "",
        excerpt(rating.comment),
    )
