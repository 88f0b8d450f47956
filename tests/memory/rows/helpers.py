from datetime import timedelta

from django.utils import timezone

from thena_django.memory import MemoryScope, SearchableModel, search, searchable
from thena_django.models import IndexedRow, MemoryEntry
from thena_django.testing import run_queued

from .catalogue.models import Product


def declare(dataset="shop", **changes):
    usual = {
        "model": Product,
        "fields": ["description"],
        "file_fields": ["manual"],
        "tenant_field": "shop",
        "get_queryset": lambda self: Product.objects.filter(is_public=True),
    }
    return searchable(dataset)(type("Products", (SearchableModel,), usual | changes))


def product(name="Kettle", description="Boils water.", **columns):
    return Product.objects.create(name=name, description=description, **columns)


def hits(query, tenant="north", limit=5):
    return search(MemoryScope(tenant=tenant, dataset="shop"), query, limit)


def titles(query, *args, **options):
    return [hit.title for hit in hits(query, *args, **options)]


def indexed():
    """Let a worker work, and return the passages."""
    run_queued()
    return sorted(MemoryEntry.objects.values_list("text", flat=True))


def problems():
    return [each["text"] for row in IndexedRow.objects.all() for each in row.problems or ()]


def let_time_pass():
    IndexedRow.objects.exclude(due_at=None).update(due_at=timezone.now() - timedelta(seconds=1))
