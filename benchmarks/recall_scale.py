"""PostgresSearch over a large dataset: a fresh process's first search, latency, memory and recall.

    DATABASE_URL=postgres://... python -m benchmarks.recall_scale [--entries 500000]

It fills the database that DATABASE_URL names, which must be one of its own, and leaves it filled:
a later run only measures. Words are those of `recall_speed`. Vectors lie around 2,000 topics, as a
model's cluster; among uniformly random ones no index finds the nearest. Each query is 3 to 10
words of one entry, and a vector near that entry's. Embedding the query is not timed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time

import dj_database_url
import django
import numpy as np
from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction

from benchmarks.recall_speed import WORDS, ZIPF, report
from thena_django.providers.embeddings import Embedder

DIMENSIONS, TOPICS, BATCH = 384, 2_000, 5_000
LABEL = f"given / {DIMENSIONS}"


class GivenEmbedder(Embedder):
    name = "given"
    vector = [1.0] * DIMENSIONS

    def embed(self, texts):
        return [self.vector for _ in texts]


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype("<f4")


def fill(tenant, count):
    from thena_django.models import MemoryEntry

    # Every tenant has the same topics, and they overlap, being mixtures of 48 directions.
    shared = np.random.default_rng(0)
    basis = shared.standard_normal((48, DIMENSIONS), "f")
    topics, words = shared.standard_normal((TOPICS, 48), "f"), np.array(WORDS, object)
    for start in range(MemoryEntry.objects.filter(tenant=tenant).count(), count, BATCH):
        chance, size = np.random.default_rng([count, start]), min(BATCH, count - start)
        mixtures = topics[chance.integers(TOPICS, size=size)] + chance.normal(0, 0.7, (size, 48))
        vectors = unit(mixtures.astype("f") @ basis)
        drawn = words[np.searchsorted(ZIPF, chance.random((size, 60)) * ZIPF[-1])]
        columns = "tenant, text, vector, dataset, embedded_with, bucket, key, source, file, stamp"
        sql = f"COPY thena_django_memoryentry ({columns}, created_at, updated_at) FROM STDIN"
        with transaction.atomic(), connection.cursor() as cursor, cursor.copy(sql) as copy:
            for row, length, vector in zip(
                drawn, chance.integers(20, 61, size), vectors, strict=True
            ):
                same = ("shop", LABEL, "memory", "", "", "", 1, "now", "now")
                copy.write_row((tenant, " ".join(row[:length]), vector.tobytes(), *same))


def questions(tenant, count):
    from thena_django.models import MemoryEntry

    chance, noise = random.Random(2), np.random.default_rng(2)
    ids = list(
        MemoryEntry.objects.filter(tenant=tenant).order_by("pk").values_list("pk", flat=True)
    )
    for entry in MemoryEntry.objects.filter(pk__in=chance.sample(ids, min(count, len(ids)))):
        words = chance.sample(entry.text.split(), chance.randint(3, 10))
        vector = np.frombuffer(entry.vector, "<f4") + 0.8 * unit(noise.standard_normal(DIMENSIONS))
        yield entry.pk, " ".join(words), vector.tolist()


def ask(tenant, mode, cases):
    """Search in this process, which is a fresh one that has not yet connected."""
    from thena_django.memory import MemoryScope, search

    scope, seconds, found = MemoryScope(tenant=tenant, dataset="shop"), [], 0
    for id, query, GivenEmbedder.vector in cases:
        began = time.perf_counter()
        hits = search(scope, query, mode="keyword" if mode == "exact" else mode)
        seconds.append(time.perf_counter() - began)
        found += id in [hit.id for hit in hits]
    report(f"{tenant}, {mode}", seconds[1:])
    with open("/proc/self/status") as status:  # noqa: PTH123
        peak = next(line for line in status if line.startswith("VmHWM")).split()[1]
    print(
        f"  first search {seconds[0] * 1000:.0f} ms; its entry in the best five "
        f"{found / len(cases):.3f}; peak memory {int(peak) // 1024} MB; "
        f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=500_000)
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--exact", action="store_true", help="also by keyword in the process")
    parser.add_argument("--ask", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    is_exact = bool(given.ask) and given.ask[1] == "exact"
    settings.configure(
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "thena_django"],
        DATABASES={"default": dj_database_url.parse(os.environ["DATABASE_URL"])},
        THENA={}
        if is_exact
        else {
            "EMBEDDER": {"BACKEND": GivenEmbedder},
            "SEARCH": {"BACKEND": "thena_django.memory.PostgresSearch"},
        },
    )
    django.setup()
    if given.ask:
        sys.exit(ask(*given.ask, json.load(sys.stdin)))
    tenants = {"large": given.entries, "medium": given.entries // 50, "small": 60}
    call_command("migrate", verbosity=0)
    for tenant, count in tenants.items():
        fill(tenant, count)
    call_command("thena_search_index")
    connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum would.
    for tenant in tenants:
        cases = json.dumps(list(questions(tenant, given.queries))).encode()
        others = ["keyword", "vector", *["exact"] * given.exact] if tenant == "large" else []
        for mode in ("combined", *others):
            child = [sys.executable, "-m", "benchmarks.recall_scale", "--ask", tenant, mode]
            subprocess.run(child, input=cases, check=True)
