"""The real front-end clients, in a Node process. `.ci/front-end-clients` installs them."""

import json
import shutil
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.support.needs import need
from tests.support.waiting import eventually

CLIENTS = Path(__file__).parent / "clients"
HOW = ": run .ci/front-end-clients"


def find_node():
    path = shutil.which("node", path=CLIENTS / ".node" / "bin") or shutil.which("node")
    version = path and subprocess.check_output([path, "--version"], text=True)
    need(version and int(version[1:].partition(".")[0]) >= 22, f"Node 22 or later{HOW}")
    need((CLIENTS / "node_modules" / "ai").is_dir(), f"the packages ai and @ag-ui/client{HOW}")
    return path


@contextmanager
def node_process(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([path, CLIENTS / "driver.js"], text=True, **pipes) as process:
        process.heard = heard = []
        reader = threading.Thread(target=lambda: heard.extend(map(json.loads, process.stdout)))
        reader.start()
        try:
            yield process
        finally:
            process.kill()
            reader.join()
    assert [each for each in heard if "warning" in each] == []


class Tab:
    """A page with a client in it. The tabs of one protocol share their cookies."""

    def __init__(self, process, root, protocol):
        self._process = process
        self._about = {"root": root, "protocol": protocol, "tab": id(self)}

    def begin(self, action, text=""):
        self._since = len(self._process.heard)
        print(json.dumps(self._about | {"action": action, "text": text}), file=self._process.stdin)
        self._process.stdin.flush()

    def shows(self, *expected):
        eventually(lambda: list(expected) in [lines_of(each["messages"]) for each in self._news()])

    def outcome(self):
        """Wait for the action's end, and return the transcript with any error as its last line."""
        eventually(lambda: any("isDone" in each for each in self._news()))
        (last,) = [each for each in self._news() if "isDone" in each]
        return lines_of(last["messages"]) + ([f"error: {last['error']}"] if "error" in last else [])

    def do(self, action, text=""):
        self.begin(action, text)
        return self.outcome()

    def _news(self):
        assert self._process.poll() is None
        heard = self._process.heard[self._since :]
        return [each for each in heard if each.get("tab") == id(self)]


def lines_of(messages):
    """What a page would show of either protocol's messages."""
    lines = []
    for message in messages:
        content = message.get("content")
        for part in message.get(
            "parts", [{"data" if isinstance(content, dict) else "text": content}]
        ):
            if part.get("text"):
                lines.append(f"{message['role']}: {part['text']}")
            elif "isActive" in (data := part.get("data", {})):
                lines.append(f"{'busy' if data['isActive'] else 'was busy'}: {data['text']}")
    return lines
