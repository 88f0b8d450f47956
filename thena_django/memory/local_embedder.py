"""An embedding model in this process, run by fastembed."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..providers.embeddings import Embedder, Vectors
from .local_model import LocalModel

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class LocalEmbedder(LocalModel, Embedder):
    """An embedder that runs its model in this process.

    `model` is one that fastembed lists, or any repository that has an ONNX file.
    """

    def __init__(
        self,
        *,
        model: str = DEFAULT_MODEL,
        path: str | Path | None = None,
        cache_dir: str | Path | None = None,
        model_file: str = "onnx/model.onnx",
        pooling: str = "mean",
        query_prefix: str = "",
        text_prefix: str = "",
        threads: int | None = None,
    ) -> None:
        super().__init__(model, path, cache_dir, model_file, threads)
        self.name = f"{model} {text_prefix}".strip() + ("" if pooling == "mean" else f" {pooling}")
        self._pooling = pooling
        self._query_prefix, self._text_prefix = query_prefix, text_prefix

    def check(self) -> list[str]:
        problems = super().check()
        if self._pooling not in ("mean", "cls"):
            problems.append(f"pooling must be 'mean' or 'cls', not {self._pooling!r}.")
        return problems

    def embed(self, texts: Sequence[str]) -> Vectors:
        return list(self._model().embed([self._text_prefix + text for text in texts]))

    def embed_query(self, query: str) -> Sequence[float]:
        vectors: Vectors = list(self._model().query_embed(self._query_prefix + query))
        return vectors[0]

    def fits(self, text: str) -> bool:
        # The model's own tokenizer, which fastembed has set to cut where the model stops reading.
        return not self._model().model.tokenizer.encode(self._text_prefix + text).overflowing

    def _fastembed_class(self) -> Any:
        from fastembed import TextEmbedding

        return TextEmbedding

    def _add_to_list(self) -> None:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        TextEmbedding.add_custom_model(
            self.model,
            pooling=PoolingType[self._pooling.upper()],
            normalization=True,
            sources=ModelSource(hf=self.model),
            dim=json.loads(self._config_file().read_bytes())["hidden_size"],
            model_file=self._model_file,
        )

    def _config_file(self) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if self._path:
            return self._path / "config.json"
        cached = try_to_load_from_cache(self.model, "config.json", cache_dir=self._cache_dir)
        if isinstance(cached, str):
            return Path(cached)
        return Path(hf_hub_download(self.model, "config.json", cache_dir=self._cache_dir))
