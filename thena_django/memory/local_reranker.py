"""A cross-encoder in this process, run by fastembed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .index.rerank import Reranker
from .local_model import LocalModel


class LocalReranker(LocalModel, Reranker):
    """A reranker that runs its model in this process.

    `model` is one that fastembed lists, or any repository that has an ONNX file. It has no
    default, since a model for the wrong language is worse than none.
    """

    def __init__(
        self,
        *,
        model: str,
        path: str | Path | None = None,
        cache_dir: str | Path | None = None,
        model_file: str = "onnx/model.onnx",
        threads: int | None = None,
    ) -> None:
        super().__init__(model, path, cache_dir, model_file, threads)

    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        # A batch is padded to its longest text, which on a CPU costs more than batching saves.
        return list(self._model().rerank(query, texts, batch_size=1))

    def _fastembed_class(self) -> Any:
        from fastembed.rerank.cross_encoder import TextCrossEncoder

        return TextCrossEncoder

    def _add_to_list(self) -> None:
        from fastembed.common.model_description import ModelSource

        self._fastembed_class().add_custom_model(
            self.model, sources=ModelSource(hf=self.model), model_file=self._model_file
        )
