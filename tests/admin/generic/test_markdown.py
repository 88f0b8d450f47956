"""The bot's Markdown in a transcript."""

import re

import pytest
from django.utils.html import escape

from tests.admin.helpers import executed, run_url


def bubbles(desk, said):
    page = desk.get(run_url(executed(said, message=said))).text
    return re.findall(r'<div class="thena-bubble[^>]*>(.*?)</div>', page, re.DOTALL)


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("**Monday**, `9:00`", "<strong>Monday</strong>, <code>9:00</code>"),
        ("# Hours", "<p><strong>Hours</strong></p>"),
        ("1. Tea\n5. Milk", '<li value="5">Milk</li>'),
        ("|a|b|\n|-:|-|\n|1|2|", "<th>a</th>"),
        ("It is 2*3*4", "It is 2*3*4"),
        ("[Pay](https://a.example/)", 'title="https://a.example/" target="_blank" rel="noopener'),
        ("![Map](https://a.example/?q=ana)", 'nofollow">Map</a>'),
        ('[x](https://a.example "\\" onclick=\\"y")', "&quot; onclick=&quot;y"),
        ("*a* <script>b</script>", "<em>a</em> &lt;script&gt;b"),
        ("[a](javascript:b) [c](/admin/logout/)", "[a](javascript:b) [c](/admin/logout/)"),
        ("[dose]: none", "[dose]: none"),
        ("|a|\n|-|\n|1|not twice|", "not twice"),
        (">" * 40 + " deep", "deep"),
        ("**long**" + "x" * 10_000, "**long**"),
    ],
    ids=lambda text: text[:20],
)
def test_the_bots_is_rendered_and_the_contacts_stays_as_typed(desk, said, shown):
    contacts, bots = bubbles(desk, said)
    assert contacts == escape(said)
    assert shown in bots
    assert not re.search("<img|<script|style=", bots)
