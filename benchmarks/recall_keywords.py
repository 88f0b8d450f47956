"""recall@1 of keyword search on files in SQuAD's format, such as XQuAD's.

    python -m benchmarks.recall_keywords xquad.en.json xquad.es.json xquad.ar.json

Each paragraph is one entry, and each question is searched among those of its own file.
"""

import json
import sys
from pathlib import Path

from benchmarks.recall_site import site


def measure(path, dataset):
    from thena_django.memory import MemoryScope, search
    from thena_django.models import MemoryEntry

    articles = json.loads(path.read_bytes())["data"]
    paragraphs = [each for article in articles for each in article["paragraphs"]]
    MemoryEntry.objects.bulk_create(
        MemoryEntry(dataset=dataset, text=each["context"]) for each in paragraphs
    )
    scope = MemoryScope(dataset=dataset)
    found = [
        [hit.text for hit in search(scope, case["question"], 1)] == [each["context"]]
        for each in paragraphs
        for case in each["qas"]
    ]
    for name, rows in (("all", found), ("odd", found[::2]), ("even", found[1::2])):
        print(f"{path.name} {name:4} {sum(rows):5} of {len(rows):5}  {sum(rows) / len(rows):.3f}")


if __name__ == "__main__":
    with site(None):
        for number, name in enumerate(sys.argv[1:]):
            measure(Path(name), f"set{number}")
