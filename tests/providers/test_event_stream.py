"""The framing of a streamed answer, in every form that servers and networks give it."""

import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.model_server import DONE, Reply, chunk
from thena_django.providers.transport.body import EventStream

from .helpers import ask

OLA = json.dumps(chunk(content="Olá\u2028\x85", finish_reason="stop"), ensure_ascii=False).encode()
FORMS = {
    "CRLF": b"data: " + OLA + b"\r\n\r\n",
    "CR": b"data: " + OLA + b"\r\r",
    "no space": b"data:" + OLA + b"\n\n",
    "byte order mark": b"\xef\xbb\xbfdata: " + OLA + b"\n\n",
    "other fields": b"retry: 5\nevent: message\nid: 1\ndata: " + OLA + b"\n\n",
    "several lines": b"data: " + OLA.replace(b", ", b",\ndata: ") + b"\n\n",
    "empty events": b"data:\n\n\n\ndata: " + OLA + b"\n\n",
    "no end": b"data: " + OLA,
    "no blank line": b"data: " + OLA + b"\r",
}


@pytest.mark.parametrize("form", FORMS)
async def test_every_form_of_event_is_read(server, form):
    server.script(Reply(chunks=[FORMS[form]]))
    assert (await ask(server)).text.startswith("Olá")
    assert len(server.requests) == 1


@settings(derandomize=True, deadline=None, database=None)
@given(
    events=st.lists(st.lists(st.sampled_from([b"a", b"data: \xc3\xa1", b" {}"]), min_size=1)),
    line_end=st.sampled_from([b"\n", b"\r", b"\r\n"]),
    sizes=st.lists(st.integers(1, 9)),
)
def test_events_do_not_depend_on_where_the_network_cuts(events, line_end, sizes):
    lines = [line for event in events for line in (b": ping", *(b"data: " + e for e in event), b"")]
    rest, stream, found = b"".join(line + line_end for line in lines), EventStream(), []
    for size in [*sizes, len(rest)]:
        found += stream.feed(rest[:size]) if rest else []
        rest = rest[size:]
    assert found == [b"\n".join(event) for event in events]
    assert stream.finish() == []


async def test_an_event_may_be_larger_than_any_buffer(server):
    server.script(Reply(["word " * 400_000]))
    assert (await ask(server)).text.count("word") == 400_000


async def test_a_stream_that_stays_open_after_it_is_done_is_not_waited_for(server):
    stop = chunk(content="Hi", finish_reason="stop")
    server.script(Reply(chunks=[stop, DONE], hold=threading.Event(), hold_after=2))
    assert (await ask(server, timeout=600)).text == "Hi"
