"""How long `recall` takes over many entries, apart from embedding the query.

    python -m benchmarks.recall_speed [--entries 50000] [--dimensions 384] [--facts]

Entries have 20 to 60 words and queries 3 to 10, drawn by Zipf's law from 30,000 words, so most
queries have words that most entries have. Vectors are random. `--dimensions 0` is no embedder.
"""

import argparse
import asyncio
import itertools
import os
import random
import resource
import string
import time
import zlib

import numpy as np
from asgiref.sync import sync_to_async
from django.db import connection, connections

from benchmarks.recall_site import site
from thena_django.providers.embeddings import Embedder

chance = random.Random(1)
WORDS = ["".join(chance.choices(string.ascii_lowercase, k=4 + n % 7)) for n in range(30_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


class RandomEmbedder(Embedder):
    name = "random"

    def __init__(self, dimensions):
        self.dimensions = dimensions

    def embed(self, texts):
        seeded = (np.random.default_rng(zlib.crc32(text.encode())) for text in texts)
        return [each.standard_normal(self.dimensions).tolist() for each in seeded]


def sentence(fewest, most):
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=chance.randint(fewest, most)))


def fill(count, dataset):
    from thena_django import remember
    from thena_django.memory.embed import get_embedding
    from thena_django.models import MemoryEntry

    first, embedding = remember(sentence(20, 60), dataset=dataset), get_embedding()
    owner = {"dataset": first.dataset, "conversation": first.conversation}
    for start in range(1, count, 1000):
        texts = [sentence(20, 60) for _ in range(min(1000, count - start))]
        MemoryEntry.objects.bulk_create(
            MemoryEntry(text=t, **owner, **embedding.try_text(t)._asdict() if embedding else {})
            for t in texts
        )
    if connection.vendor == "postgresql":  # As autovacuum would, within a minute.
        connection.cursor().execute("VACUUM ANALYZE thena_django_memoryentry")


def report(name, seconds):
    p50, p95, most = np.percentile(seconds, [50, 95, 100]) * 1000
    print(f"{name:28} n={len(seconds):<5} p50 {p50:7.1f}  p95 {p95:7.1f}  max {most:7.1f} ms")


def time_recalls(name, count, dataset, before=lambda: None):
    from thena_django import recall

    seconds = []
    for _ in range(count):
        before()
        query, began = sentence(3, 10), np.array([time.perf_counter(), time.thread_time()])
        hits = recall(query, dataset=dataset)
        seconds.append([time.perf_counter(), time.thread_time()] - began)
        assert len(hits) == 5
    wall, cpu = np.transpose(seconds)
    report(name, wall)
    report("  this thread's CPU", cpu)


async def loop_delays(dataset):
    from thena_django import arecall

    async def search():
        for _ in range(100):
            await arecall(sentence(3, 10), dataset=dataset)
        await sync_to_async(connections.close_all)()

    searching, delays = asyncio.create_task(search()), []
    while not searching.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        delays.append(time.perf_counter() - began - 0.001)
    await searching
    return delays


def measure(count, dataset):
    from thena_django import remember

    def write(key=None):
        remember(sentence(20, 60), key, dataset=dataset)

    fill(count, dataset)
    time_recalls("first, which indexes", 1, dataset)
    time_recalls("recall", 300, dataset)
    time_recalls("just after an addition", 40, dataset, write)
    time_recalls("just after a replacement", 40, dataset, lambda: write("key"))
    report("event loop's delay", asyncio.run(loop_delays(dataset)))
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


if __name__ == "__main__":
    from thena_django import ambient

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=50_000)
    parser.add_argument("--dimensions", type=int, default=384)
    parser.add_argument("--facts", action="store_true", help="one conversation's, not a dataset")
    given = parser.parse_args()
    embedder = {"BACKEND": RandomEmbedder, "OPTIONS": {"dimensions": given.dimensions}}
    with site(EMBEDDER=embedder if given.dimensions else None), ambient(session_id="benchmark"):
        measure(given.entries, None if given.facts else "benchmark")
