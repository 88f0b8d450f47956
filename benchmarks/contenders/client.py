"""The OpenAI client that every peer uses: on aiohttp, as ours is."""

from openai import AsyncOpenAI, DefaultAioHttpClient

from ..harness.workload import API_KEY
from .setup import SETUP


def openai_client() -> AsyncOpenAI:
    return AsyncOpenAI(
        base_url=SETUP.model_url, api_key=API_KEY, http_client=DefaultAioHttpClient()
    )
