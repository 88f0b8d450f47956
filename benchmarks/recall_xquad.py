"""recall@1 and recall@5 on files in SQuAD's format, such as XQuAD's, beside bm25s.

    python -m benchmarks.recall_xquad xquad.en.json xquad.es.json xquad.ar.json
        [--postgres] [--bm25s] [--embedder [FOLDER]] [--reranker MODEL [FOLDER]] [--cache FILE]

Each paragraph is one entry, and each question is searched among those of its own file.
`--postgres` needs DATABASE_URL, and `--bm25s` needs `pip install bm25s`.
"""

import argparse
import json
import sqlite3
from pathlib import Path

from django.core.management import call_command

from benchmarks.recall_site import site

LANGUAGES = {"en": "english", "es": "spanish", "ar": "arabic"}


def cached(file, name, compute):
    """Wrap a model's function of strings, so that no later run computes the same answer."""
    store = sqlite3.connect(file, isolation_level=None, timeout=60)
    store.execute("PRAGMA synchronous = off")
    store.execute("CREATE TABLE IF NOT EXISTS answers (asked PRIMARY KEY, answer)")

    def answer(*texts):
        asked = json.dumps([name, *texts])
        if row := store.execute("SELECT answer FROM answers WHERE asked = ?", [asked]).fetchone():
            return json.loads(row[0])
        found = [float(each) for each in compute(*texts)]
        store.execute("REPLACE INTO answers VALUES (?, ?)", [asked, json.dumps(found)])
        return found

    return answer


def models(given):
    def embedder():
        from thena_django.memory import LocalEmbedder

        made = LocalEmbedder(path=given.embedder, threads=1)
        embed = made.embed
        one = cached(given.cache, made.name, lambda text: embed([text])[0])
        made.embed, made.embed_query = lambda texts: list(map(one, texts)), one
        return made

    def reranker():
        from thena_django.memory import LocalReranker

        model, path = [*given.reranker, None][:2]
        made = LocalReranker(model=model, path=path, threads=1)
        score = made.score
        one = cached(given.cache, model, lambda query, text: score(query, [text]))
        made.score = lambda query, texts: [one(query, text)[0] for text in texts]
        return made

    return {
        "EMBEDDER": None if given.embedder is None else {"BACKEND": embedder},
        "RERANKER": {"BACKEND": reranker, "CANDIDATES": given.candidates}
        if given.reranker
        else None,
    }


def report(path, name, cases, rankings):
    pairs = [(right, list(found)) for (_, right), found in zip(cases, rankings, strict=True)]
    shares = (sum(right in found[:k] for right, found in pairs) / len(pairs) for k in (1, 5))
    print("{} {:30} n={} @1 {:.3f}  @5 {:.3f}".format(path.name, name, len(pairs), *shares))


def with_bm25s(path, texts, cases):
    """As its README sets it up, and also told the language, which our search is not."""
    import bm25s
    from Stemmer import Stemmer

    language = LANGUAGES[path.suffixes[-2][1:]]
    stopwords = [] if language == "arabic" else language  # It has no Arabic list.
    told = {"stopwords": stopwords, "stemmer": Stemmer(language)}
    for name, options in (("bm25s, defaults", {}), (f"bm25s, {language} stems", told)):
        index = bm25s.BM25()
        index.index(bm25s.tokenize(texts, show_progress=False, **options), show_progress=False)
        asked = bm25s.tokenize([each for each, _ in cases], show_progress=False, **options)
        report(path, name, cases, index.retrieve(asked, k=5, show_progress=False).documents)


def measure(path, dataset, given):
    from thena_django.memory import MemoryScope, search
    from thena_django.models import MemoryEntry

    articles = json.loads(path.read_bytes())["data"]
    paragraphs = [each for article in articles for each in article["paragraphs"]]
    texts = [each["context"] for each in paragraphs]
    cases = [(case["question"], n) for n, each in enumerate(paragraphs) for case in each["qas"]]
    cases = cases[:: given.every]
    MemoryEntry.objects.bulk_create(
        MemoryEntry(dataset=dataset, text=text, source=n) for n, text in enumerate(texts)
    )
    scope, searches = MemoryScope(dataset=dataset), {"keyword": ("keyword", False)}
    if given.embedder is not None:
        call_command("thena_reembed", dataset=dataset)
        searches["combined"] = "combined", False
    if given.reranker:
        searches["reranked"] = "combined", True
    if given.postgres:
        call_command("thena_search_index")
    if given.bm25s:
        with_bm25s(path, texts, cases)
    for name, (mode, rerank) in searches.items():
        found = [search(scope, question, mode=mode, rerank=rerank) for question, _ in cases]
        if rerank and any(hit.rerank_score is None for hits in found for hit in hits):
            raise SystemExit("The reranker failed, so there is nothing to measure.")
        report(path, name, cases, [[int(hit.source) for hit in hits] for hits in found])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--postgres", action="store_true", help="search with PostgresSearch")
    parser.add_argument("--bm25s", action="store_true")
    parser.add_argument("--embedder", nargs="?", const="", help="the default model, or its folder")
    parser.add_argument("--reranker", nargs="+", help="a model, and optionally its folder")
    parser.add_argument("--candidates", type=int, default=10, help="how many are reranked")
    parser.add_argument("--cache", default=":memory:", help="a file for the models' answers")
    parser.add_argument("--every", type=int, default=1, help="ask only every Nth question")
    given = parser.parse_args()
    with site(postgres=given.postgres, **models(given)):
        for number, path in enumerate(given.files):
            measure(path, f"set{number}", given)
