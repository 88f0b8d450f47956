from django.db.models import QuerySet

from thena_django.memory import SearchableModel, searchable

from ..models import Doctor


@searchable("clinic")
class Doctors(SearchableModel):
    """What staff write about a doctor joins the knowledge base, which every patient can read."""

    model = Doctor

    def get_queryset(self) -> QuerySet[Doctor]:
        return Doctor.objects.exclude(about="")

    def get_text(self, row: Doctor) -> str:
        return f"{row.name}: {row.about}"
