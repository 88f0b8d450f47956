"""Turns speech into text, through OpenAI's `/audio/transcriptions` or a server like it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from .guard import real_models
from .transport.connection import Connection, Server
from .transport.failures import Failure, refuse_call
from .transport.post import Post, encode_body

__all__ = ["OpenAITranscriber", "Transcriber"]

#: Servers tell the format by the file's name.
_EXTENSIONS = {"mpeg": "mp3", "mp4": "m4a", "x-m4a": "m4a", "x-wav": "wav"} | {
    each: each for each in ("aac", "amr", "flac", "wav", "webm")
}
#: WhatsApp carries these, and only servers other than OpenAI's take them.
_NOT_AT_OPENAI = ("aac", "amr")


class Transcriber(ABC):
    @abstractmethod
    async def transcribe(self, audio: bytes, content_type: str) -> str:
        """Return what was said in the audio, or raise ProviderError."""

    def check(self) -> list[str]:
        """What is wrong with the options, for the system check."""
        return []


class OpenAITranscriber(Transcriber):
    """Asks OpenAI's `/audio/transcriptions`, or a server like it."""

    def __init__(
        self,
        *,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        language: str = "",
        prompt: str = "",
        timeout: float = 60,
        languages: Sequence[str] = (),
        client: Any = None,
    ) -> None:
        self.model = model
        self._connection = Connection("openai", base_url, api_key, None, client)
        self._language, self._prompt = language, prompt
        self._languages = [languages] if isinstance(languages, str) else list(languages)
        self._timeout = timeout

    def check(self) -> list[str]:
        both = (
            ["Give language or languages, not both."] if self._language and self._languages else []
        )
        return self._connection.problems() + both

    async def transcribe(self, audio: bytes, content_type: str) -> str:
        real_models.check(self.model)
        refuse_call(self.model, self.check())
        server = await self._connection.open()
        extension = _EXTENSIONS.get(content_type.rpartition("/")[2], "ogg")
        try:
            return await self._ask(server, (f"audio.{extension}", audio, content_type))
        except Failure as caught:
            failure = caught
        is_unknown = failure.is_refusal and extension in _NOT_AT_OPENAI
        advice = f"It may not take {extension.upper()} audio." if is_unknown else ""
        # Outside the `except`, so that our error has no context in which a key could lie.
        raise failure.as_error(self.model, server.endpoint, 1, advice)

    async def _ask(self, server: Server, file: tuple[str, bytes, str]) -> str:
        async def post(language: str, languages: list[str]) -> object:
            fields = {"language": language, "languages": languages, "prompt": self._prompt}
            body = encode_body({"model": self.model} | {k: v for k, v in fields.items() if v})
            return await server.fetch(Post("/audio/transcriptions", body, self._timeout, file))

        try:
            answer = await post(self._language, self._languages)
        except Failure as failure:
            if not (self._language and failure.is_refusal and "language" in failure.words):
                raise
            answer = await post("", [self._language])  # The successors of whisper-1 take a list.
        if isinstance(answer, dict) and isinstance(text := answer.get("text"), str):
            return text.strip()
        raise Failure("sent no transcript")
