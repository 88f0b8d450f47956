"""Turns speech into text, through OpenAI's `/audio/transcriptions` or a server like it."""

import json
from abc import ABC, abstractmethod

from ..engine.errors import ProviderError
from .endpoint import Endpoint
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
        status, body = await self._post(audio, content_type)
        if status != 200:
            said = self._endpoint.redact(body.decode(errors="replace"))[:300]
            raise ProviderError(
                f"{self._endpoint.host} answered {status}: {said}",
                transient=status in (408, 429) or status >= 500,
            )
        try:
            return str.strip(json.loads(body)["text"])
        except (ValueError, LookupError, TypeError):
            raise ProviderError(f"{self._endpoint.host} sent no transcript.") from None

    async def _post(self, audio: bytes, content_type: str) -> tuple[int, bytes]:
        import aiohttp  # Here, as it would slow down every `manage.py`.

        form = aiohttp.FormData({name: value for name, value in self._fields.items() if value})
        extension = _EXTENSIONS.get(content_type.rpartition("/")[2], "ogg")
        form.add_field("file", audio, filename=f"audio.{extension}", content_type=content_type)
        try:
            async with (
                aiohttp.ClientSession(trust_env=True) as session,
                session.post(
                    f"{self._endpoint.base_url}/audio/transcriptions",
                    data=form,
                    params=self._endpoint.query,
                    headers=self._endpoint.headers,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(total=self._timeout),
                ) as response,
            ):
                return response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            problem = f"{self._endpoint.host} could not be reached: {type(error).__name__}."
            raise ProviderError(problem, transient=True) from None
