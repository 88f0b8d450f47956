"""A provider that turns to the next one when the first is down."""

from dataclasses import replace

from ..engine.chat import ChatRequest, ChatResponse, Provider, TextSink
from ..engine.errors import ProviderError


class FallbackProvider(Provider):
    """Tries each provider in turn. An error that is not transient, such as a 401, is raised."""

    def __init__(self, first: Provider, *others: Provider) -> None:
        self.providers = (first, *others)
        self.model = first.model

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(model for provider in self.providers for model in provider.models)

    async def chat(self, request: ChatRequest, sink: TextSink) -> ChatResponse:
        failures: list[str] = []
        for provider in self.providers:
            try:
                response = await provider.chat(request, sink)
            except ProviderError as error:
                if not error.transient:
                    raise
                failures.append(str(error))
                sink.reset()
            else:
                return replace(response, model=response.model or provider.model)
        raise ProviderError(f"Every provider failed. {' Then: '.join(failures)}", transient=True)

    def check(self) -> list[str]:
        return [problem for provider in self.providers for problem in provider.check()]
