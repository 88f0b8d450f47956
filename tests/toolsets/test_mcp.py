"""Real MCP servers, over both transports. They are shared, so the tests that kill come last."""

import json
import os
import signal
import socket
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.utils import translation
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.engine.helpers import results
from tests.evals.replay.helpers import Live, Replayed
from tests.execution.helpers import agent
from tests.support.processes import Child, free_port, is_listening
from tests.support.waiting import eventually, reaches
from tests.support.workers import WorkerThread
from thena_django import (
    DefinitionError,
    RunFailed,
    current_phone,
    current_tenant,
    current_user,
    run,
    start,
    tool,
)
from thena_django.admin.runs.timeline import toolset_notes
from thena_django.evals.replay.recording import Change
from thena_django.mcp import MCPServer
from thena_django.models import Approval, Notice, RunSetup
from thena_django.testing import call, run_queued, scripted

from .helpers import answers_to, desk, last_step, offered

COMMAND = [sys.executable, Path(__file__).with_name("shop_server.py")]
PHONE = "+5511900000001"
every_transport = pytest.mark.parametrize("transport", ["stdio", "old", "mcp"])


class Shop:
    def __init__(self, log, port):
        self.log, self.url = log, f"http://127.0.0.1:{port}"

    def __call__(self, transport="mcp", token="usual", **options):
        if transport == "stdio":
            place = {"command": COMMAND, "env": {"LOG": self.log, "TOKEN": token}}
        else:
            bearer = (lambda: f"Bearer {token()}") if callable(token) else f"Bearer {token}"
            place = {"url": f"{self.url}/{transport}", "headers": {"Authorization": bearer}}
        return MCPServer(**{"connect_timeout": 50} | place | options)

    def pids_of(self, event):
        return [pid for each, pid in map(json.loads, self.log.open()) if each == event]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    log, port = tmp_path_factory.mktemp("mcp") / "log", free_port()
    with Child("tests.toolsets.shop_server", str(port), env={"LOG": str(log)}) as child:
        from thena_django.mcp.pool import pool

        child.wait_until(lambda: is_listening(port))
        yield Shop(log, port)
        pool().close()


@pytest.fixture
def shop(servers, transactional_db):
    """Tests are sorted by how they use the database. With two ways, servers would start twice."""
    servers.log.write_text("")
    return servers


@every_transport
def test_chosen_tools_are_called_with_hidden_arguments_from_the_run(model, shop, transport):
    chosen, hidden = ["orders", "photo", "gone", "report"], {"customer": current_phone}
    desk(shop(transport, tools=chosen, prefix="shop_", hidden_arguments=hidden))
    found, another, failed, photo = answers_to(
        model,
        call("shop_orders"),
        call("shop_orders", customer="+5511900000002"),
        call("shop_orders", status="lost"),
        call("shop_photo"),
        phone_number=PHONE,
    )
    assert found == "1 open order of ***"
    assert another == "Invalid arguments: customer: Extra inputs are not permitted"
    assert failed.endswith("*** has no lost orders")
    assert "The parcel" in photo and "image/svg+xml was left out" in photo
    assert [len(each.content) for each in model.requests[-1].messages[-1].images] == [1_100_008]
    assert list(offered(model)) == ["shop_orders", "shop_photo"]
    assert offered(model)["shop_orders"].description == "List a customer's orders."
    assert "customer" not in str(offered(model)["shop_orders"].parameters)
    gone, nested = last_step("agent").meta["left_out_tools"]
    assert gone == "shop/gone: The server does not list it."
    assert "'shop_report' takes 'customer' inside an argument" in nested


def test_bound_values_are_masked_in_a_result_and_what_only_looks_like_one_is_not(model, shop):
    desk(shop(token="k-12345678", hidden_arguments={"account": 2027, "customer": "João Silva"}))
    me, balance, orders = answers_to(model, *map(call, ["who_am_i", "balance", "orders"]))
    assert "k-12345678" not in me and orders == "1 open order of ***"
    assert "".join(balance.split()) == '{"account":***,"owed":2027,"due":"2027-03-01"}'


def test_a_row_is_not_sent_as_its_text(model, shop, django_user_model):
    desk(shop(hidden_arguments={"customer": current_user}))
    with pytest.raises(RunFailed, match=r"hidden_arguments is a User\. Give its key"):
        run("desk", "Oi", user=django_user_model.objects.create(username="ana"))


@every_transport
def test_the_packages_spans_hold_no_text_of_an_error(model, shop, transport, monkeypatch):
    tracers, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("mcp.shared._otel._tracer", tracers.get_tracer("mcp"))
    desk(shop(transport, hidden_arguments={"customer": PHONE}))
    (told,) = answers_to(model, call("orders", status="odd"))
    assert told == "The server refused the call: Zuleica, ***, has no odd orders"
    spans = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert "-32602" in spans and "Zuleica" not in spans and PHONE not in spans


def test_a_response_that_is_too_large_is_not_read(model, shop, monkeypatch):
    monkeypatch.setattr("thena_django.mcp.transports.MAX_MESSAGE_BYTES", 100_000)
    desk(shop(token="small"))
    (told,) = answers_to(model, call("photo"))
    assert told.startswith("The server's answer was too large to read. It may or may not")


@pytest.mark.parametrize("transport", ["stdio", "old"])
def test_a_connection_is_reused_and_never_across_credentials(model, shop, transport):
    def seen_as(tenant):
        desk(shop(transport, token=current_tenant))  # Another object, as a toolset would make.
        return json.loads(answers_to(model, call("who_am_i"), tenant=tenant)[0])

    first, other, again = map(seen_as, ["usual", "other", "usual"])
    assert first == again and first["connection"] != other["connection"]
    assert [each["backwards"][4::-1] for each in (first, other)] == ["usual", "other"]
    if transport == "stdio":
        assert not first["sees_our_environment"]
    else:
        assert (first["cookie"], other["cookie"]) == ("for=usual", "for=other")


def test_the_longest_idle_connection_makes_room(model, shop, monkeypatch):
    monkeypatch.setattr("thena_django.mcp.pool.MAX_HTTP_CONNECTIONS", 2)
    desk(shop("old", token=current_tenant))
    seen = [answers_to(model, call("who_am_i"), tenant=tenant) for tenant in "abacab"]
    assert seen[0] == seen[2] == seen[4] and seen[1] != seen[5]


def test_a_changed_list_is_read_again_and_a_forgotten_session_is_replaced(model, shop):
    desk(shop("old"))
    answers_to(model, call("restock"))
    assert "novelty" not in offered(model)
    eventually(lambda: answers_to(model) or "novelty" in offered(model))
    answers_to(model, call("forget_sessions"))
    assert answers_to(model, call("refund", amount=5)) == ["Refunded 5"]
    assert len(shop.pids_of("refund 5")) == 1


def test_a_call_waits_for_approval_whatever_the_servers_hints_and_can_be_edited(model, shop):
    desk(shop(prefix="shop_", needs_approval={"*": True, "orders": False}))
    model.script([call("shop_refund", amount=91), call("shop_orders", customer="Ana")], "Done.")
    handle = start("desk", "Oi")
    run_queued()
    assert shop.log.read_text() == ""
    handle.approve(Approval.objects.get(tool="shop_refund").call_id, arguments={"amount": 10})
    run_queued()
    refunded, listed = results(model.requests[-1])
    assert refunded.endswith("Refunded 10") and listed == "1 open order of Ana"


def test_a_down_slow_or_unsafe_server_costs_only_its_tools(
    model, shop, caplog, configure, monkeypatch
):
    monkeypatch.setattr("thena_django.mcp.notice.time", SimpleNamespace(time=lambda: 0))
    configure(NOTICES={"desk": {"EMAIL": ["desk@shop.example"]}}, SITE_URL="https://shop.example")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        desk(
            MCPServer(name="down", url=f"http://me:secret@{host}/secret"),
            MCPServer(name="missing", command=[shop.log.with_name("nothing"), "secret"]),
            MCPServer(name="dies", command=[sys.executable, "-S", "-c", ""]),
            shop("slow", name="slow", connect_timeout=0.2),
            shop("locked", name="locked"),
            shop(name="nobody", hidden_arguments={"customer": current_phone}),
            shop(name="none", hidden_arguments={"customer": list}),
            shop(name="empty", token=current_tenant),
            shop(name="unguarded", needs_approval=["refunds"]),
            shop(name="unhidden", hidden_arguments={"custommer": "Ana"}),
            shop(tools=["refund"]),
            tool(name="hours")(lambda: "8 to 6"),
        )
        for _ in range(2):
            assert answers_to(model, call("hours"), call("refund", amount=1)) == [
                "8 to 6",
                "Refunded 1",
            ]
    assert list(offered(model)) == ["hours", "refund"]
    ours = shop.url.removeprefix("http://")
    assert last_step("agent").meta["unavailable_toolsets"] == [
        f"down: The server {host} could not be reached (ConnectError).",
        "missing: The server nothing could not be started: No such file or directory.",
        f"dies: The server {Path(sys.executable).name} exited. See the log.",
        f"slow: The server {ours} did not answer within 0.2 seconds.",
        f"locked: The server {ours} answered HTTP 401.",
        "nobody: This run has no value for 'customer' in hidden_arguments.",
        "none: This run has no value for 'customer' in hidden_arguments.",
        "empty: The header Authorization has a control character, or a space at one end.",
        "unguarded: needs_approval names 'refunds', which the server does not list. "
        "Did you mean 'refund'?",
        "unhidden: hidden_arguments names 'custommer', which no tool of the server takes. "
        "Did you mean 'customer'?",
    ]
    with translation.override("pt-br"):
        notes = list(toolset_notes(last_step("agent").meta))
    assert notes[4].endswith(f"locked: O servidor {ours} respondeu HTTP 401.")
    system = model.requests[-1].messages[0].content
    assert "unavailable right now" in system and "\n- down\n- missing\n" in system
    assert "goes on without down, missing" in caplog.text and "secret" not in caplog.text
    assert len(eventually(partial(shop.pids_of, "slow"))) == 1
    told = Notice.objects.filter(kind="mcp.unavailable").values_list("details__server", flat=True)
    assert sorted(told) == ["dies", "down", "locked", "missing", "slow"]


@every_transport
def test_abort_cancels_the_call_on_the_server_and_spares_others(shop, worker, transport):
    desk(shop(transport))
    with scripted(*(call("refund", amount=amount, hang=True) for amount in (1, 2))):
        handles = []
        for amount in (1, 2):
            handles.append(start("desk", "Oi"))
            eventually(partial(shop.pids_of, f"refund {amount}"))
        for amount, handle in enumerate(handles, 1):
            assert not shop.pids_of(f"cancelled {amount}")
            handle.abort()
            eventually(partial(shop.pids_of, f"cancelled {amount}"))
            assert reaches(handle, "aborted").steps.get(kind="tool").outcome == "interrupted"


def test_a_timeout_cancels_the_call_on_the_server(model, shop):
    desk(shop(timeout=1))
    (told,) = answers_to(model, call("refund", amount=3, hang=True))
    assert told == "The tool timed out after 1 seconds. It may still have taken effect."
    eventually(partial(shop.pids_of, "cancelled 3"))


def test_a_replay_has_the_servers_tools_and_never_reaches_it(shop, monkeypatch):
    from thena_django.mcp.pool import pool

    agent(tools=[shop(tools=["orders"])])
    live = Live("Oi", call("orders", customer="Ana"), "One")
    assert not live.recording.original.calls[0].is_error
    reached = []
    for method in ("list_tools", "call_tool"):
        monkeypatch.setattr(type(pool()), method, lambda *given: reached.append(given))
    assert live.is_replayed_exactly()
    change = Change(runs_read_only_tools=True)
    other = Replayed(live.recording, call("orders", customer="Bia"), "One", change=change)
    assert other.new.calls[0].source == "not_made"
    RunSetup.objects.all().delete()
    assert live.recording.approximations == ("toolsets",)
    (guessed,) = Replayed(live.recording, "One").requests[0].tools
    assert (guessed.name, [*guessed.parameters["properties"]]) == ("orders", ["customer"])
    assert reached == []


@pytest.mark.parametrize(("idempotent", "times"), [([], 1), (["refund"], 2)])
def test_only_the_site_makes_a_call_repeatable_after_its_worker_dies(shop, idempotent, times):
    desk(shop(idempotent=idempotent))
    with scripted(call("refund", amount=4, hang=True), "Done.") as model:
        with WorkerThread() as first:
            handle = start("desk", "Oi")
            eventually(partial(shop.pids_of, "refund 4"))
            first.crash()
        with WorkerThread():
            eventually(lambda: len(shop.pids_of("refund 4")) == 2 or len(model.requests) == 2)
            if idempotent:
                handle.abort()
            reaches(handle, "aborted" if idempotent else "completed")
    assert len(shop.pids_of("refund 4")) == times
    assert idempotent or results(model.requests[-1])[0].startswith("The outcome of this call is un")


@pytest.mark.parametrize("transports", [["stdio"], ["mcp", "old"]], ids=["stdio", "http"])
def test_a_call_whose_server_is_killed_is_not_repeated(shop, worker, transports):
    """Over /old the client tries to resume the stream, and cannot connect.

    It kills the module's HTTP server, so no later test can use `shop`.
    """
    desk(*(shop(each, prefix=f"{each}_") for each in transports))
    hanging = [call(f"{each}_refund", amount=9, hang=True) for each in transports]
    with scripted(hanging, call(f"{transports[0]}_refund", amount=8), "Done.") as model:
        handle = start("desk", "Oi")
        eventually(lambda: len(shop.pids_of("refund 9")) == len(hanging))
        os.kill(pid := shop.pids_of("refund 9")[0], signal.SIGKILL)
        steps = reaches(handle, "completed").steps.filter(kind="tool").order_by("number")
    *cut, next_one = results(model.requests[-1])
    assert all("lost during the call. It may or may not have taken effect" in each for each in cut)
    *outcomes, last = (each.outcome for each in steps)
    assert (shop.pids_of("refund 9"), outcomes) == ([pid] * len(cut), ["interrupted"] * len(cut))
    if transports == ["stdio"]:
        assert next_one == "Refunded 8" and shop.pids_of("refund 8") != [pid]
    else:
        assert next_one.startswith("This call was not made") and last == "not_made"


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"command": ["x"]}, "either url or command"),
        ({"url": "ftp://x"}, "url is not valid"),
        ({"url": "", "command": "npx server"}, "command is not a list"),
        ({"env": {"A": "b"}}, "option of the other transport"),
        ({"headers": current_tenant}, "headers is not a dict"),
        ({"tools": "refund"}, "tools is 'refund'"),
        ({"needs_approval": "refund"}, "needs_approval is 'refund'"),
        ({"tools": ["refund"], "needs_approval": ["x_refund"]}, "Did you mean 'refund'"),
        ({"prefix": "a b"}, "prefix is 'a b'"),
        ({"timeout": 0}, "timeout is 0"),
    ],
)
def test_a_bad_option_is_named(options, problem):
    with pytest.raises(DefinitionError, match=problem):
        MCPServer(**{"url": "http://127.0.0.1:1/mcp"} | options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(DefinitionError, match=r"pip install 'thena-django\[mcp\]'"):
        MCPServer(command=COMMAND)
