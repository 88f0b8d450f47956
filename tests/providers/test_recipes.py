"""The manual's recipes work, and the models that it and the demo name are current."""

import inspect
import re
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from anthropic._data.deprecated_models import DEPRECATED_MODELS
from anthropic.types import model
from openai.types import audio_model
from openai.types.shared import chat_model

from tests.execution.helpers import agent
from tests.support.backends import Backends
from tests.support.model_server import call, calls
from thena_django import run, tool

ROOT = Path(__file__).parents[2]
VENDORS = {
    "OpenAI": "openai",
    "Azure OpenAI": "azure",
    "Anthropic": "claude",
    "Gemini": "gemini",
    "DeepSeek": "deepseek",
    "OpenRouter": "openrouter",
    "Ollama": "",
    "vLLM and llama.cpp": "vllm-template",
}


def recipe(heading):
    page = (ROOT / "docs/how-to/vendors.md").read_text()
    code = re.search(rf"## {heading}\n.*?```python\n(.*?)```", page, re.DOTALL)[1]
    return eval(code, {"os": SimpleNamespace(environ=defaultdict(lambda: "test-key"))})


@pytest.mark.parametrize("heading", VENDORS)
def test_a_recipe_calls_a_tool(heading, configure, db):
    @tool
    def book(slot_id: int) -> str:
        return f"Booked {slot_id}."

    with Backends() as serve:
        server, entry = serve(VENDORS[heading]), recipe(heading)
        entry["OPTIONS"]["base_url"] = server.base_url
        configure(PROVIDERS={"default": entry})
        server.script(calls(call("book", slot_id=4), reasoning="Free."), "Done.")
        agent(tools=[book])
        assert run("desk", "Book 4").reply == "Done."
        assert server.heard[-1] == ("result", "Booked 4.")


def current_in(module):
    listed, _, deprecated = inspect.getsource(module).partition("Deprecated values:")
    return set(re.findall(r'"([\w.-]+)"', listed)) - set(re.findall(r'"([\w.-]+)"', deprecated))


def test_every_model_named_is_on_its_sdks_list_and_not_deprecated():
    pages = [ROOT / "README.md", ROOT / "project/settings.py", *ROOT.glob("docs/**/*.md")]
    pattern = r'[`"]((?:gpt|claude|whisper)-[\w.-]+)[`"]'
    named = {name for page in pages for name in re.findall(pattern, page.read_text())}
    current = current_in(chat_model) | current_in(audio_model) | current_in(model)
    assert named
    assert named - (current - DEPRECATED_MODELS.keys()) == set()
