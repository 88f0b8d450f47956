"""An embedding model in this process, run by fastembed."""

import json
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..engine.errors import ProviderError
from ..providers.embeddings import Embedder, Vectors

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# For the whole process, as fastembed's list of models is.
_loading = threading.Lock()


class LocalEmbedder(Embedder):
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
        self.model = model
        self.name = f"{model} {text_prefix}".strip() + ("" if pooling == "mean" else f" {pooling}")
        self._path = Path(path) if path else None
        # fastembed's own default is under /tmp, where it would be downloaded after every reboot.
        self._cache_dir = Path(cache_dir or "~/.cache/fastembed").expanduser()
        self._model_file, self._pooling, self._threads = model_file, pooling, threads
        self._query_prefix, self._text_prefix = query_prefix, text_prefix
        self._loaded: Any = None

    def check(self) -> list[str]:
        problems = []
        if not find_spec("fastembed"):
            problems.append("fastembed is missing. Run: pip install 'thena-django[embeddings]'")
        if self._path and not self._path.is_dir():
            problems.append(f"path is {str(self._path)!r}, which is not a folder.")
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

    def _model(self) -> Any:
        with _loading:
            if self._loaded is None:
                try:
                    self._loaded = self._load()
                except Exception as error:
                    cause = " ".join(self.check()) or f"{type(error).__name__}: {error}"
                    problem = f"The model {self.model!r} could not be loaded. {cause}"
                    raise ProviderError(problem, transient=True) from error
            return self._loaded

    def _load(self) -> Any:
        from fastembed import TextEmbedding

        listed = {each["model"].lower() for each in TextEmbedding.list_supported_models()}
        if self.model.lower() not in listed:
            self._add_to_list()
        return TextEmbedding(
            self.model,
            cache_dir=str(self._cache_dir),
            threads=self._threads,
            specific_model_path=self._path and str(self._path),
        )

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
