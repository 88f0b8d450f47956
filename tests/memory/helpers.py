from thena_django import recall
from thena_django.memory.index.in_process import MIN_KEPT
from thena_django.memory.uploads import steps
from thena_django.models import MemoryEntry


def found(query, limit=5, **options):
    return [hit.text for hit in recall(query, limit, **options)]


def pad(**owner):
    """Make a scope large enough for its index to be kept between searches."""
    MemoryEntry.objects.bulk_create(
        MemoryEntry(text=f"filler {number}", **owner) for number in range(MIN_KEPT)
    )


def system_of(request):
    return request.messages[0].content


def read_uploads():
    """Do what a worker does to the documents that are due."""
    while document := steps.claim():
        steps.work_on(document)
