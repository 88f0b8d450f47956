"""A reranker orders a search's best anew, and search goes on while it is down."""

import json
from importlib.util import find_spec

import pytest

from tests.memory.helpers import found
from tests.support.needs import need
from thena_django.memory import MemoryScope, Reranker, add_entry, search
from thena_django.memory.index.checks import check_search

FAQ = MemoryScope(dataset="faq")
TEXTS = ["price", "price of parking", "price of a scan with contrast", "price " + "long " * 9]


class Given(Reranker):
    def __init__(self, function):
        self.function = function

    def score(self, query, texts):
        return self.function(texts)


@pytest.fixture
def rerank_by(db, configure):
    for text in TEXTS:
        add_entry(FAQ, text)

    def choose(function, **keys):
        configure(RERANKER={"BACKEND": Given, "OPTIONS": {"function": function}} | keys)

    return choose


def test_the_candidates_are_reordered_and_the_weak_dropped(backend, rerank_by):
    rerank_by(lambda texts: map(len, texts), CANDIDATES=3)
    hits = search(FAQ, "price", 2)
    assert [(hit.text, hit.rerank_score) for hit in hits] == [(TEXTS[2], 29), (TEXTS[1], 16)]
    assert hits[0].score == 1 > hits[1].score > 0
    assert len(found("price", 4, dataset="faq")) == 4
    assert [(h.text, h.rerank_score) for h in search(FAQ, "price", 1, rerank=False)] == [
        ("price", None)
    ]
    rerank_by(lambda texts: map(len, texts), CANDIDATES=3, MIN_SCORE=20)
    assert (found("price", 2, dataset="faq"), found("parking", dataset="faq")) == ([TEXTS[2]], [])


@pytest.mark.parametrize(
    ("function", "warnings"),
    [
        (lambda texts: [1], 2),
        (lambda texts: [float("nan")] * len(texts), 2),
        (lambda texts: float(texts[1]), 2),
        (lambda texts: open(f"/absent/{texts[1]}"), 1),  # noqa: PTH123, SIM115
    ],
)
def test_a_failure_leaves_the_first_order(rerank_by, caplog, function, warnings):
    rerank_by(function)
    assert found("price", 2, dataset="faq") == found("price", 2, dataset="faq") == TEXTS[:2]
    assert caplog.text.count("without reranking") == warnings
    assert "parking" not in caplog.text


def test_a_check_names_a_bad_option(rerank_by, configure, tmp_path, caplog):
    absent = {"model": "ours/absent", "path": tmp_path / "absent", "cache_dir": tmp_path}
    for options, cause in (({}, "'model'"), (absent, "which is not a folder")):
        configure(RERANKER={"OPTIONS": options})
        assert [each.id for each in check_search() if cause in each.msg] == ["thena_django.E111"]
    assert found("price", 1, dataset="faq") == ["price"]
    assert "could not be loaded" in caplog.text


def _field(number, *values):
    """Encode a field of a protocol buffer, whose values and lengths are below 16,384."""

    def varint(n):
        return bytes([n] if n < 128 else [n & 127 | 128, n >> 7])

    if isinstance(values[0], int):
        return varint(number << 3) + varint(values[0])
    body = b"".join(each.encode() if isinstance(each, str) else each for each in values)
    return varint(number << 3 | 2) + varint(len(body)) + body


def _model_that_sums_token_ids():
    def attribute(name, value):
        return _field(5, _field(1, name), _field(3, value), _field(20, 2))

    def node(kind, source, target, *rest):
        return _field(1, _field(1, source), _field(2, target), _field(4, kind), *rest)

    def value(number, name, kind):
        return _field(number, _field(1, name), _field(2, _field(1, _field(1, kind))))

    graph = [
        node("Cast", "input_ids", "floats", attribute("to", 1)),
        node("ReduceSum", "floats", "logits"),
        *(_field(2, "sum"), value(11, "input_ids", 7), value(12, "logits", 1)),
    ]
    return _field(1, 8) + _field(7, *graph) + _field(8, _field(2, 17))


def test_a_local_model_is_run_from_a_folder(rerank_by, configure, tmp_path):
    need(find_spec("fastembed"), "fastembed: install the `embeddings` extra")
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"[UNK]": 0, "scan": 1, "parking": 2}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    config = json.dumps({"model_max_length": 32, "pad_token": "[UNK]", "pad_token_id": 0})
    for name in ("config", "tokenizer_config"):
        (tmp_path / f"{name}.json").write_text(config)
    (tmp_path / "special_tokens_map.json").write_text("{}")
    (tmp_path / "sum.onnx").write_bytes(_model_that_sums_token_ids())
    where = {"path": tmp_path, "cache_dir": tmp_path, "model_file": "sum.onnx", "threads": 1}
    configure(RERANKER={"OPTIONS": {"model": "ours/sum"} | where})
    hits = search(FAQ, "price", 2)
    assert [(hit.text, hit.rerank_score) for hit in hits] == [(TEXTS[1], 2), (TEXTS[2], 1)]
