"""A model that fastembed runs in this process, loaded on first use."""

import threading
from abc import ABC, abstractmethod
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..engine.errors import ProviderError

# For the whole process, as fastembed's lists of models are.
_loading = threading.Lock()


class LocalModel(ABC):
    def __init__(
        self,
        model: str,
        path: str | Path | None,
        cache_dir: str | Path | None,
        model_file: str,
        threads: int | None,
    ) -> None:
        self.model = model
        self._path = Path(path) if path else None
        # fastembed's own default is under /tmp, where it would be downloaded after every reboot.
        self._cache_dir = Path(cache_dir or "~/.cache/fastembed").expanduser()
        self._model_file, self._threads = model_file, threads
        self._loaded: Any = None

    def check(self) -> list[str]:
        problems = []
        if not find_spec("fastembed"):
            problems.append("fastembed is missing. Run: pip install 'thena-django[embeddings]'")
        if self._path and not self._path.is_dir():
            problems.append(f"path is {str(self._path)!r}, which is not a folder.")
        return problems

    def _model(self) -> Any:
        if self._loaded is not None:  # It need not wait while another model downloads.
            return self._loaded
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
        kind = self._fastembed_class()
        listed = {each["model"].lower() for each in kind.list_supported_models()}
        if self.model.lower() not in listed:
            self._add_to_list()
        return kind(
            self.model,
            cache_dir=str(self._cache_dir),
            threads=self._threads,
            specific_model_path=self._path and str(self._path),
        )

    @abstractmethod
    def _fastembed_class(self) -> Any: ...

    @abstractmethod
    def _add_to_list(self) -> None:
        """Describe to fastembed a model that it does not list."""
