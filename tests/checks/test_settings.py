import re
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from thena_django import (
    Middleware,
    register,
)

from .helpers import LOCAL, agent, found, ids_of

ROOT = Path(__file__).parents[2]


class SyncLayer(Middleware):
    def tool_call(self, call):
        return self.get_response(call)


def sync_layer(get_response):
    return lambda request: get_response(request)


async def async_function(value):
    pass


@asynccontextmanager
async def async_scope():
    yield


def undecorated_scope():
    yield


NOT_IMPORTED = (
    "'nowhere.thing' cannot be imported: No module named 'nowhere'. "
    "| Correct the dotted path, or install the package."
)
NOT_ASYNC = "is not async. | Write it with `async def`, and await get_response."
NOT_PLAIN = (
    "'async_function' is not a plain function. "
    "| Write it with `def`; it is called on the event loop, so it must not block."
)
NO_SCOPE = (
    "makes no sync context manager. "
    "| Write a plain generator function, and decorate it with @contextmanager."
)
SETTINGS = [
    (
        {"TOOL_THREAD": 4},
        "E001 THENA: There is no key 'TOOL_THREAD'. | Did you mean 'TOOL_THREADS'?",
    ),
    (
        {"PROVIDERS": {"a": {"OPTION": {}}}},
        "E001 THENA['PROVIDERS']['a']: There is no key 'OPTION'. | Did you mean 'OPTIONS'?",
    ),
    (
        {"LEASE_SECONDS": 0},
        "E001 THENA['LEASE_SECONDS']: Input should be greater than 0. "
        "| Correct it in your settings.",
    ),
    *(
        ({key: ["nowhere.thing"]}, f"E002 THENA['{key}']: {NOT_IMPORTED}")
        for key in ("MIDDLEWARE", "LISTENERS")
    ),
    *(
        ({key: "nowhere.thing"}, f"E002 THENA['{key}']: {NOT_IMPORTED}")
        for key in ("MASK_SECRETS", "RUN_SCOPE", "ACCESS_POLICY")
    ),
    (
        {"PROVIDERS": {"a": {"BACKEND": "nowhere.thing"}}},
        f"E002 THENA['PROVIDERS']['a']['BACKEND']: {NOT_IMPORTED}",
    ),
    ({"MIDDLEWARE": [SyncLayer]}, f"E003 THENA['MIDDLEWARE']: 'SyncLayer' {NOT_ASYNC}"),
    ({"MIDDLEWARE": [sync_layer]}, f"E003 THENA['MIDDLEWARE']: 'sync_layer' {NOT_ASYNC}"),
    (
        {"MIDDLEWARE": [lambda get_response: {}["url"]]},
        "E003 THENA['MIDDLEWARE'] could not be set up: KeyError: 'url' "
        "| Correct the setting, or the code that it names.",
    ),
    ({"LISTENERS": [async_function]}, f"E003 THENA['LISTENERS']: {NOT_PLAIN}"),
    ({"MASK_SECRETS": async_function}, f"E003 THENA['MASK_SECRETS']: {NOT_PLAIN}"),
    ({"RUN_SCOPE": async_scope}, f"E003 THENA['RUN_SCOPE']: 'async_scope' {NO_SCOPE}"),
    ({"RUN_SCOPE": undecorated_scope}, f"E003 THENA['RUN_SCOPE']: 'undecorated_scope' {NO_SCOPE}"),
    (
        {"PROVIDERS": {"a": {"OPTIONS": LOCAL | {"temprature": 0}}}},
        "E004 THENA['PROVIDERS']['a']['OPTIONS']: There is no option 'temprature'. "
        "| Did you mean 'temperature'?",
    ),
    (
        {"PROVIDERS": {"a": {"BACKEND": lambda: None}}},
        "E004 THENA['PROVIDERS']['a']['BACKEND'] is not a subclass of Provider. "
        "| Correct it in your settings.",
    ),
    (
        {"PROVIDERS": {"spare": {"OPTIONS": LOCAL}, "a": {"OPTIONS": LOCAL, "FALLBACK": "spar"}}},
        "E005 THENA['PROVIDERS']['a']['FALLBACK'] is 'spar', which is no alias. "
        "| Did you mean 'spare'?",
    ),
    (
        {"PROVIDERS": {"judge": {"OPTIONS": LOCAL}}, "JUDGE_PROVIDER": "jugde"},
        "E005 THENA['JUDGE_PROVIDER'] is 'jugde', which is no alias. | Did you mean 'judge'?",
    ),
    (
        {"PROVIDERS": {"a": {"OPTIONS": {"model": "large"}}}},
        "W001 THENA['PROVIDERS']['a']: There is no API key. | Give api_key, or leave base_url "
        "out and set the environment variable OPENAI_API_KEY.",
    ),
]


@pytest.mark.parametrize(("keys", "message"), SETTINGS, ids=ids_of(SETTINGS))
def test_a_bad_setting(configure, monkeypatch, keys, message):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    configure(**keys)
    assert found() == [message]


def test_an_invalid_setting_is_reported_once_whatever_is_registered(configure):
    register("desk")(agent())
    configure(TOOL_THREADS=0)
    assert [message[:4] for message in found()] == ["E001"]


def test_the_docs_list_every_id():
    source = "".join(path.read_text() for path in (ROOT / "thena_django").rglob("*.py"))
    listed = re.findall(
        r"^\| ([EW]\d{3}) ", (ROOT / "docs/reference/checks.md").read_text(), re.MULTILINE
    )
    assert sorted(listed) == sorted(set(re.findall(r'[".]([EW]\d{3})"', source)))
