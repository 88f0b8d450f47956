"""Turns speech into text, through OpenAI's `/audio/transcriptions` or a server like it."""

from abc import ABC, abstractmethod

from .endpoint import Endpoint
from .failures import Failure
from .guard import real_models

#: Servers tell the format by the file's name.
_EXTENSIONS = {"mpeg": "mp3", "mp4": "m4a", "aac": "aac", "amr": "amr", "wav": "wav"}


class Transcriber(ABC):
    @abstractmethod
    async def transcribe(self, audio: bytes, content_type: str) -> str:
        """What was said. Raises ProviderError."""

    def check(self) -> list[str]:
        """What is wrong with the options, for the system check."""
        return []


class OpenAITranscriber(Transcriber):
    def __init__(
        self,
        *,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        language: str = "",
        prompt: str = "",
        timeout: float = 60,
    ) -> None:
        self.model = model
        self._endpoint = Endpoint(base_url, api_key, {})
        self._fields = {"model": model, "language": language, "prompt": prompt}
        self._timeout = timeout

    def check(self) -> list[str]:
        return self._endpoint.problems()

    async def transcribe(self, audio: bytes, content_type: str) -> str:
        real_models.check(self.model)
        try:
            answer = await self._post(audio, content_type)
            if isinstance(answer, dict) and isinstance(text := answer.get("text"), str):
                return text.strip()
            failure = Failure("sent no transcript")
        except Failure as caught:
            failure = caught
        # Outside the `except`, so that our error has no context in which a key could lie.
        raise failure.as_error(self.model, self._endpoint, attempts=1)

    async def _post(self, audio: bytes, content_type: str) -> object:
        from aiohttp import FormData  # Here, as it would slow down every `manage.py`.

        from .exchange import fetch

        form = FormData({name: value for name, value in self._fields.items() if value})
        extension = _EXTENSIONS.get(content_type.rpartition("/")[2], "ogg")
        form.add_field("file", audio, filename=f"audio.{extension}", content_type=content_type)
        return await fetch(self._endpoint, "audio/transcriptions", form, self._timeout)
