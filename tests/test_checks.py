import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

import pytest
from django.contrib.auth.models import Group
from django.core import checks
from django.db import connections

from thena_django import (
    Agent,
    Budget,
    Middleware,
    Workflow,
    as_tool,
    loop,
    parallel,
    register,
    tool,
)
from thena_django.engine.registry import registry
from thena_django.providers import OpenAIProvider

ROOT = Path(__file__).parents[1]
LOCAL = {"model": "small", "base_url": "http://127.0.0.1:1/v1"}


@pytest.fixture(autouse=True)
def _begin_with_no_workflows():
    registry.clear()


def found():
    """Each message as `manage.py check` words it, on one line."""
    messages = checks.run_checks(tags=["thena_django"])
    ours = [each for each in messages if re.fullmatch(r"thena_django\.[EW]0\d\d", each.id)]
    assert all(each.is_serious() == (".E" in each.id) for each in ours)
    return sorted(f"{each.id[-4:]} {each.msg} | {each.hint}" for each in ours)


def agent(**attributes):
    return type("Desk", (Agent,), {"__module__": "clinic.agents", **attributes})


def flow(*steps, **attributes):
    return type("Flow", (Workflow,), {"steps": steps, **attributes})


@pytest.fixture
def sqlite(monkeypatch):
    def use(name="db.sqlite3", **options):
        monkeypatch.setattr(connections["default"], "vendor", "sqlite")
        monkeypatch.setattr(
            connections["default"], "settings_dict", {"NAME": name, "OPTIONS": options}
        )

    return use


def test_a_new_site_with_no_workflows_and_no_setting_passes(settings, sqlite):
    settings.THENA = {}  # Deleting alone sends no signal.
    del settings.THENA
    sqlite()
    assert checks.run_checks() == []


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
        "E004 THENA['PROVIDERS']['a']['BACKEND'] is not a subclass of thena_django.Provider. "
        "| Correct it in your settings.",
    ),
    (
        {"PROVIDERS": {"spare": {"OPTIONS": LOCAL}, "a": {"OPTIONS": LOCAL, "FALLBACK": "spar"}}},
        "E005 THENA['PROVIDERS']['a']['FALLBACK'] is 'spar', which is no alias. "
        "| Did you mean 'spare'?",
    ),
    (
        {"PROVIDERS": {"a": {"OPTIONS": {"model": "large"}}}},
        "W001 THENA['PROVIDERS']['a']: There is no API key. | Give api_key, or leave base_url "
        "out and set the environment variable OPENAI_API_KEY.",
    ),
]


def ids_of(cases):
    return [message[:4] for _, message in cases]


@pytest.mark.parametrize(("keys", "message"), SETTINGS, ids=ids_of(SETTINGS))
def test_a_bad_setting(configure, monkeypatch, keys, message):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    configure(**keys)
    assert found() == [message]


def test_an_invalid_setting_is_reported_once_whatever_is_registered(configure):
    register("desk")(agent())
    configure(TOOL_THREADS=0)
    assert [message[:4] for message in found()] == ["E001"]


@tool
def book(slot_id: int, headphones: bool, session: str) -> None:
    pass


@tool
def untyped(day) -> None:
    pass


@tool
def by_instance(group: Group) -> None:
    pass


class Patient(TypedDict):
    tenantId: int


@tool
def nested(patient: Patient) -> None:
    pass


@tool
def look_up(patient_phone: str) -> None:
    pass


@dataclass
class Account:
    plan: str


@dataclass
class Live:
    group: Group | None = None


@dataclass
class Draft:
    lines: list[str] = field(default_factory=list)


def publish(ctx, channel):
    pass


IMPERSONATION = "so a contact can talk it into acting as someone else. | Remove the parameter, and"
NO_EFFECT = "so it has no effect. |"
DEFINITIONS = [
    (
        flow(parallel(agent(), "publish")),
        "E010 'publish' cannot be a step. | A step is an Agent or Workflow class (not an "
        "instance), a function of ctx, or the result of parallel(), loop() or route().",
    ),
    (
        flow(book),
        "E010 The tool 'book' cannot be a step. "
        "| List it in an agent's tools, or call it from a function of ctx.",
    ),
    *(
        (
            flow(step),
            "E010 The function publish cannot be called with the context alone. "
            "| Give it one parameter, ctx.",
        )
        for step in (publish, loop(agent(), until=publish))
    ),
    (flow(), "E010 The workflow has no steps. | List them in steps = [...]."),
    (flow(steps=agent()), "E010 Flow.steps is not a list. | Write steps = [...]."),
    (agent(tools=book), "E010 Desk.tools is not a list. | Write tools = [...]."),
    (
        agent(tools=[book, book]),
        "E011 Desk has two tools named 'book'. | Remove one, or rename it with @tool(name=...).",
    ),
    (
        agent(tools=[publish]),
        "E011 'publish' in Desk.tools is not a tool. "
        "| Decorate a function with @tool, or wrap an agent or workflow in as_tool().",
    ),
    (
        agent(tools=[as_tool(agent(tools=[untyped]))]),
        "E012 The parameter 'day' of the tool 'untyped' has no type. "
        "| Annotate it, as in `day: str`.",
    ),
    (
        agent(tools=[by_instance]),
        "E012 The tool 'by_instance' has a parameter that JSON cannot express: Unable to generate "
        "pydantic-core schema for <class 'django.contrib.auth.models.Group'>. "
        "| Take an id or plain values, and look the object up inside the tool.",
    ),
    (
        agent(tools=[tool(name="pay", needs_approval=lambda call: True)(lambda: None)]),
        "E012 needs_approval of the tool 'pay' has the wrong parameters. "
        "| Give True, or a function of (ctx, call).",
    ),
    (
        agent(provider="defualt"),
        "E013 THENA['PROVIDERS'] has no alias 'defualt'. | Did you mean 'default'?",
    ),
    (
        agent(provider=lambda self: "default"),
        "E013 provider is not an alias, a Provider or a factory. "
        "| A factory takes no arguments, not even self; it may call context().",
    ),
    (
        agent(prompt_template="prompts/gone.txt"),
        "E014 The template 'prompts/gone.txt' does not exist. "
        "| Put it in an app's templates directory, or in one of TEMPLATES' DIRS.",
    ),
    (agent(max_turns=0), "E015 max_turns is 0. | Give a whole number from 1 up."),
    (agent(max_history=None), "E015 max_history is None. | Give a whole number from 0 up."),
    (agent(budget={}), "E015 budget is not a Budget. | Write budget = Budget(...)."),
    (
        agent(model_options=None),
        "E015 model_options is not a dict. | Write it like {'temperature': 0}.",
    ),
    (
        agent(prompt=("Be brief.",)),
        "E015 prompt is a tuple. "
        "| Give a string. To compute the prompt, use before_prompt or prompt_template.",
    ),
    (
        agent(before_tool=lambda self, call: None),
        "E015 The hook before_tool has the wrong parameters. "
        "| Write def before_tool(self, ctx, call).",
    ),
    (
        agent(output_type=Group),
        "E015 output_type cannot be described in JSON Schema. "
        "| Give a dataclass or pydantic model whose fields hold plain values.",
    ),
    (
        agent(data_class=Group),
        "E016 data_class is not a dataclass, TypedDict or pydantic model. "
        "| Give such a class, not an instance.",
    ),
    (
        agent(data_class=Live),
        "E016 data_class Live has a field that cannot be read from JSON. "
        "| Use plain values, such as the id of a model instance.",
    ),
    (
        flow(agent(data_class=Account)),
        "E016 data_class has no effect inside Flow: a run has one `data`. "
        "| Set data_class = Account on Flow.",
    ),
    (
        agent(workflow_state_class=Patient),
        "E017 workflow_state_class is not a dataclass or pydantic model. "
        "| Decorate the class with @dataclass.",
    ),
    (
        agent(workflow_state_class=Account),
        "E017 workflow_state_class Account has no default for plan. "
        "| Give every field a default: each run makes its own.",
    ),
    (
        flow(agent(provider=OpenAIProvider(**LOCAL)), budget=Budget(max_cost_usd=1)),
        "E018 The budget sets max_cost_usd, but the model 'small' has no price. | Add 'small': "
        "{'input': ..., 'output': ...} to THENA['PRICES'], in dollars for a million tokens.",
    ),
    (
        agent(provider=OpenAIProvider(**LOCAL | {"model": ""})),
        "W001 provider: model is empty. | Give the name that the server knows it by.",
    ),
    *(
        (agent(**{name: 1}), f"W010 Agent has no attribute {name!r}, {NO_EFFECT} {hint}")
        for name, hint in {
            "tool": "Did you mean 'tools'?",
            "max_turn": "Did you mean 'max_turns'?",
            "before_tools": "Did you mean 'before_tool'?",
            "instructions": "Did you mean 'prompt'?",
            "steps": "Move it to a subclass of Workflow.",
        }.items()
    ),
    (
        flow(agent(), tools=[]),
        f"W010 Workflow has no attribute 'tools', {NO_EFFECT} Move it to a subclass of Agent.",
    ),
    (
        agent(workflow_state_class=Live),
        "W011 workflow_state_class Live is not JSON, so no run can pause or resume. "
        "| Annotate fields with plain types, and keep live objects in ctx._name attributes.",
    ),
    (
        agent(tools=[look_up]),
        f"W012 The tool 'look_up' lets the model choose 'patient_phone', {IMPERSONATION} "
        "call current_phone() in the tool.",
    ),
    (
        agent(tools=[nested]),
        f"W012 The tool 'nested' lets the model choose 'tenantId', {IMPERSONATION} "
        "call current_tenant() in the tool.",
    ),
]


@pytest.mark.parametrize(("runnable", "message"), DEFINITIONS, ids=ids_of(DEFINITIONS))
def test_a_bad_definition(runnable, message):
    register("bad")(runnable)
    assert found() == [message]


def test_a_template_that_does_not_parse(settings, tmp_path):
    (tmp_path / "bad.txt").write_text("{% %}")
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    register("bad")(agent(prompt_template="bad.txt"))
    (message,) = found()
    assert re.fullmatch(r"E014 The template 'bad.txt' is not valid: .*Empty block tag.*", message)


def test_an_agent_that_workflows_share_is_reported_once_by_its_path():
    shared = agent(max_turns=0)
    register("one")(flow(shared))
    register("two")(shared)
    assert [each.obj for each in checks.run_checks(tags=["thena_django"])] == ["clinic.agents.Desk"]


def test_a_sound_definition_passes(configure):
    desk = agent(
        tools=[book],
        prompt_template="prompts/desk.txt",
        data_class=Account,
        output_type=list[Patient],
        on_error=staticmethod(lambda ctx, error: None),
        greeting="Oi",
        tool_names=lambda self: [],
    )
    made = agent(provider=lambda: "default")
    options = {"data_class": Account, "workflow_state_class": Draft}
    register("good")(flow(desk, made, print, budget=Budget(max_cost_usd=1), **options))
    configure(
        PROVIDERS={"default": {"OPTIONS": LOCAL}}, PRICES={"small": {"input": 1, "output": 1}}
    )
    assert found() == []


def test_a_fallback_needs_a_price_too(configure):
    register("desk")(agent(budget=Budget(max_cost_usd=1)))
    first = {"OPTIONS": LOCAL | {"model": "large"}, "FALLBACK": "spare"}
    configure(
        PROVIDERS={"default": first, "spare": {"OPTIONS": LOCAL}},
        PRICES={"large": {"input": 1, "output": 1}},
    )
    (message,) = found()
    assert message.startswith("E018 The budget sets max_cost_usd, but the model 'small' has no")


def test_sqlite_should_be_in_wal_mode_with_immediate_transactions(sqlite):
    register("desk")(agent())
    sqlite()
    assert found() == [
        "W030 SQLite is not set to WAL mode, so every reader holds up the runs that are writing. "
        "| Add 'init_command': 'PRAGMA journal_mode=WAL' to DATABASES['default']['OPTIONS'].",
        "W031 SQLite's transactions are deferred, so a tool that reads and then writes can fail "
        "at once with 'database is locked'. "
        "| Add 'transaction_mode': 'IMMEDIATE' to DATABASES['default']['OPTIONS'].",
    ]
    sqlite(
        init_command="pragma foreign_keys=1; pragma journal_mode = 'wal'",
        transaction_mode="immediate",
    )
    assert found() == []
    sqlite("file:memorydb_default?mode=memory&cache=shared")
    assert found() == []


@pytest.mark.parametrize(
    ("vendor", "problem"),
    [
        (
            "mysql",
            "MySQL and MariaDB are not supported. They have no partial unique constraints, which "
            "keep a conversation to one run at a time, and they compare session ids without "
            "regard to case, which would mix two people's chats.",
        ),
        (
            "oracle",
            "Oracle is not supported. It has no partial unique constraints, which keep a "
            "conversation to one run at a time.",
        ),
    ],
    ids=["mysql", "oracle"],
)
def test_an_unsupported_database_is_refused_with_the_reason(monkeypatch, vendor, problem):
    monkeypatch.setattr(connections["default"], "vendor", vendor)
    assert found() == [f"E030 {problem} | Use PostgreSQL, or SQLite for a small site."]


@pytest.mark.parametrize(
    "methods",
    [
        {"db_for_read": lambda self, model: "replica" if model.__name__ == "Run" else None},
        {"db_for_write": lambda self, model: "other" if model.__name__ == "Run" else None},
        {"allow_migrate": lambda self, db, app, model_name, **hints: model_name != "run"},
    ],
)
def test_a_router_may_not_move_our_models(settings, methods):
    settings.DATABASE_ROUTERS = [type("Router", (), methods)()]
    assert found() == [
        "E031 A database router takes Run away from the 'default' database, where runs are "
        "claimed and locked. "
        "| Have the router choose 'default' for the app thena_django, for reads too."
    ]


URL = "redis://127.0.0.1:1"


@pytest.mark.parametrize(
    ("hosts", "is_sound"),
    [
        (None, False),
        ([URL], False),
        ([("127.0.0.1", 1)], False),
        ([{"address": URL, "socket_timeout": 5}], False),
        ([{"address": URL, "socket_timeout": 30}, URL], False),
        ([{"address": URL, "socket_timeout": 30}], True),
        ([{"address": URL, "socket_timeout": None}], True),
        ([f"{URL}?socket_timeout=30"], True),
    ],
)
def test_the_redis_layer_needs_a_socket_timeout(settings, hosts, is_sound):
    layer = {"BACKEND": "channels_redis.core.RedisChannelLayer", "CONFIG": {"hosts": hosts}}
    settings.CHANNEL_LAYERS = {"default": layer}
    warning = (
        "W032 RedisChannelLayer has no socket_timeout above 5 seconds, so with redis-py 8 it fails "
        "whenever it has been idle for that long. | Use "
        "'channels_redis.pubsub.RedisPubSubChannelLayer', or write each host as "
        "{'address': URL, 'socket_timeout': 30}."
    )
    assert found() == ([] if is_sound else [warning])


def test_the_docs_list_every_id():
    source = "".join(path.read_text() for path in (ROOT / "thena_django/checks").glob("*.py"))
    listed = re.findall(r"^\| ([EW]0\d\d) ", (ROOT / "docs/checks.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(set(re.findall(r'"([EW]0\d\d)"', source)))
