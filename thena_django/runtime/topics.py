"""What can be announced. The names are those on the channel layer."""

from collections.abc import Mapping
from typing import Any

#: Wakes, one for each kind of work. Each is a channel, and carries no news.
RUNS, INBOUND, OUTBOUND = WAKES = ("thena.runs", "thena.inbound", "thena.outbound")
#: A group: an abort or a stop was asked for. With no news, a replay began or ended.
CONTROL = "thena.control"
#: A group: these runs were written to, and now have these statuses.
CHANGES = "thena.changes"

#: The `type` of each topic's messages.
MESSAGE_TYPES = {
    RUNS: "run.wake",
    INBOUND: "inbound.wake",
    OUTBOUND: "outbound.wake",
    CONTROL: "run.control",
    CHANGES: "run.changed",
}

#: JSON, by the id of a row.
News = Mapping[str, Any]
