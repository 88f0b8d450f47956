"""What a transport takes from its surroundings: the language, proxies and `.netrc`."""

import os
import socketserver
import threading
from contextlib import contextmanager

import pytest

from tests.messaging.helpers import exchange
from tests.messaging.payloads import ANA
from thena_django import send
from thena_django.models import OutboundMessage
from thena_django.transports.whatsapp.languages import template_language_for

REFUSAL = b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n"


@contextmanager
def behind_a_proxy(monkeypatch, answer):
    """HTTPS goes to a loopback proxy that gives this answer once. Yields the methods it got."""
    asked = []

    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            asked.append(self.request.recv(4096).split()[0])
            self.request.sendall(answer)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socketserver.TCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.server_address[1]}")
        yield asked


def use_netrc(monkeypatch, folder):
    (netrc := folder / "netrc").write_text("default login someone password made-up\n")
    monkeypatch.setenv("NETRC", str(netrc))


def test_djangos_languages_become_metas():
    expected = {"de": "de", "de-de": "de", "fr": "fr", "fr-fr": "fr", "fr-ca": "fr_CA"}
    expected |= {"pt": "pt_PT", "pt-br": "pt_BR", "zh-hans": "zh_CN", "zh-hant": "zh_TW"}
    expected |= {"zh-hant-tw": "zh_TW", "sr-latn": "sr", "en-us": "en_US", "eo": "en_US"}
    assert {code: template_language_for(code) for code in expected} == expected


def test_a_template_goes_in_the_sites_language(cloud, open_inbox, settings):
    settings.LANGUAGE_CODE = "zh-hans"
    open_inbox(cloud, DEBOUNCE_SECONDS=1)
    send("clinic", f"+{ANA}", template="reminder", params=["a", "b"])
    exchange()
    assert cloud.sent[0].body["template"]["language"] == {"code": "zh_CN"}


@pytest.mark.parametrize("answer", [REFUSAL, b""])
def test_a_send_that_a_proxy_did_not_let_out_is_retried(cloud, open_inbox, monkeypatch, answer):
    open_inbox(cloud, {"base_url": cloud.url.replace("http", "https")})
    send("clinic", f"+{ANA}", "Oi")
    with behind_a_proxy(monkeypatch, answer) as asked:
        exchange()
    assert (asked, OutboundMessage.objects.get().status) == ([b"CONNECT"], "pending")


def test_netrc_is_ignored(cloud, monkeypatch, tmp_path):
    use_netrc(monkeypatch, tmp_path)
    send("clinic", f"+{ANA}", "Oi")
    exchange()
    assert cloud.texts == ["Oi"]
