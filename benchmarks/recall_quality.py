"""recall@5 of keyword, vector and combined search, with a real embedding model.

    python -m benchmarks.recall_quality [--model NAME] [--path FOLDER] [--keywords]

A language model wrote the passages and questions, so the set is model-labelled. Each question
has one right passage.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from django.core.management import call_command

from benchmarks.recall_site import site

HERE = Path(__file__).parent
MODES = ("keyword", "vector", "combined")


def measure(modes):
    from thena_django.memory import MemoryScope, search

    call_command("thena_ingest", "clinic", HERE / "recall_passages.jsonl", verbosity=0)
    scope, groups = MemoryScope(dataset="clinic"), defaultdict(list)
    if "vector" in modes and scope.entries().filter(vector=None).exists():
        raise SystemExit("The model gave no vectors, so there is nothing to measure.")
    for line in (HERE / "recall_questions.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        found = [
            case["answer"] in [hit.source for hit in search(scope, case["question"], mode=mode)]
            for mode in modes
        ]
        groups[f"{case['language']} question, {case['answer_language']} passage"].append(found)
        groups["all"].append(found)
    print(f"{'':26}{'questions':>10}" + "".join(f"{mode:>10}" for mode in modes))
    for name, rows in sorted(groups.items(), reverse=True):
        shares = "".join(f"{sum(column) / len(rows):10.2f}" for column in zip(*rows, strict=True))
        print(f"{name:26}{len(rows):10}{shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--path")
    parser.add_argument("--keywords", action="store_true", help="only these, with no model")
    options = {name: value for name, value in vars(parser.parse_args()).items() if value}
    embedder = {"BACKEND": "thena_django.memory.LocalEmbedder", "OPTIONS": options}
    with site(EMBEDDER=None if "keywords" in options else embedder):
        measure(MODES[:1] if "keywords" in options else MODES)
