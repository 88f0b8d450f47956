"""A provider that turns to the next one when the first is down."""

from dataclasses import replace
from decimal import Decimal

from ..engine.errors import ContextOverflow, IncompleteAnswer, ProviderError
from ..engine.llm.cost import note_for_staff
from ..engine.llm.whole_answer import whole_answer
from ..engine.provider import ChatRequest, ChatResponse, Provider, TextSink, TokenUsage


class FallbackProvider(Provider):
    """Tries each provider in turn, after a transient failure or an incomplete answer.

    Any other error, such as a 401, is raised.
    """

    def __init__(self, first: Provider, *others: Provider) -> None:
        self.providers = (first, *others)
        self.model = first.model

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(model for provider in self.providers for model in provider.models)

    async def chat(self, request: ChatRequest, sink: TextSink) -> ChatResponse:
        failures: list[ProviderError] = []
        cut_texts: list[str] = []
        is_too_long = False
        for provider in self.providers:
            try:
                response = await whole_answer(provider, request, sink)
            except ProviderError as error:
                if isinstance(error, IncompleteAnswer):
                    cut_texts.append(error.text)
                elif not error.transient:
                    raise
                is_too_long |= isinstance(error, ContextOverflow)
                failures.append(error)
                sink.reset()
            else:
                for failure in failures:
                    note_for_staff("fell_back_after", str(failure))
                return replace(response, model=response.model or provider.model)
        message = f"Every provider failed. {' Then: '.join(map(str, failures))}"
        if len(cut_texts) == len(failures):
            raise IncompleteAnswer(message, text=cut_texts[-1])
        outage = (ContextOverflow if is_too_long else ProviderError)(message, transient=True)
        outage.summary = f"Every provider failed. {' Then: '.join(f.summary for f in failures)}"
        outage.retry_after = min(each.retry_after or 0 for each in failures) or None
        raise outage

    def outage_key(self) -> str:
        return " ".join(provider.outage_key() for provider in self.providers)

    def list_price(self, model: str, usage: TokenUsage) -> Decimal | None:
        # A hosted model and a copy of one's own may have the same name.
        prices = [each.list_price(model, usage) for each in self.providers if model in each.models]
        return None if None in prices else next(iter(prices), None)

    def check(self) -> list[str]:
        return [problem for provider in self.providers for problem in provider.check()]
