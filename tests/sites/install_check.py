"""Installs the package as a newcomer would, and follows the README and the tutorial.

`.ci/install-check` runs this. It is no part of the test suite, since it downloads packages.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import requests

from tests.support.model_server import ModelServer, Reply, call, calls
from tests.support.processes import ROOT, free_port, is_listening
from tests.support.waiting import PATIENCE, eventually

from .visitor import Visitor, addresses

PASSWORD = "only for tests"
# Neither page uses memory, and its queries have met a difference between Django's versions.
USE_MEMORY = """
from thena_django import ambient, recall, remember
with ambient(session_id="s1"):
    remember("Prefers mornings", key="time")
    assert recall("morning")[0].text == "Prefers mornings"
"""
STARTED = time.monotonic()


class Newcomer:
    """A directory outside the checkout, with a virtual environment of its own."""

    def __init__(self, scratch, python, django, model):
        self.home, self.model = scratch / "site", model
        self.home.mkdir()
        subprocess.run([python, "-m", "venv", scratch / "venv"], check=True)
        pins = re.sub(r"(?im)^django==.*$", django, (ROOT / "requirements.txt").read_text())
        (scratch / "pins.txt").write_text(pins)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("DJANGO", "PYTHON"))}
        self.env = inherited | {
            "PATH": f"{scratch / 'venv/bin'}{os.pathsep}{os.environ['PATH']}",
            "MODEL_URL": model.base_url,
            "MODEL_NAME": "test-model",
            "MODEL_KEY": "test-key",
            "DJANGO_SUPERUSER_PASSWORD": PASSWORD,
        }
        self.pip_options = f"--quiet --no-compile --constraint {scratch / 'pins.txt'}"

    def shell(self, command):
        say(f"$ {command}")
        done = subprocess.run(
            command, shell=True, cwd=self.home, env=self.env, stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout
        return done.stdout

    def follow(self, page, in_the_admin, package=""):
        """Do what the page's blocks say. Only the package, the login and the port are ours."""
        said = []
        for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text()):
            if language == "python" and (file := re.match(r"# (\S+\.py)\n", block)):
                with (self.home / file[1]).open("a") as source:
                    source.write(f"\n\n{block}")
            for line in block.splitlines() if language == "sh" else []:
                if line.endswith(" runserver"):
                    with self.serving(line) as visitor:
                        in_the_admin(visitor, self.model)
                    in_the_admin = None
                    continue
                line = line.replace("path/to/thena-django", f"{self.pip_options} {package}")
                login = "createsuperuser --no-input --username ana --email ana@example.com"
                said.append(self.shell(line.replace("createsuperuser", login)))
        assert in_the_admin is None, f"{page.name} never starts the server."
        return "".join(said)

    @contextmanager
    def serving(self, command):
        port = free_port()
        say(f"$ {command}")
        with tempfile.TemporaryFile("w+") as log:
            server = subprocess.Popen(
                [*command.split(), f"127.0.0.1:{port}"], cwd=self.home, env=self.env,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0,
            )  # fmt: skip
            try:
                eventually(lambda: is_listening(port) or server.poll() is not None, patience=120)
                yield Visitor(f"http://127.0.0.1:{port}/admin/", "ana", PASSWORD)
            except BaseException:
                log.seek(0)
                print(log.read())
                raise
            finally:
                if server.poll() is None:
                    os.killpg(server.pid, signal.SIGKILL)  # The reloader has a child.
                server.wait()


def abort_a_first_run(visitor, model):
    story = Reply(["Once upon a time", " there was more."], hold=threading.Event())
    model.script(story)
    chat = visitor.chat("storyteller", "A lighthouse")
    visitor.sees(chat, "Once upon a time")
    page = visitor.get(chat)
    assets = addresses(page, "(?:src|href)", "^/static/thena_django/")
    assert assets
    for asset in assets:
        visitor.get(asset)
    visitor.press(chat, "abort")
    assert story.client_closed.wait(PATIENCE), "The abort left the model's connection open."
    visitor.sees("thena_django/run/?status=aborted", "/change/")
    assert model.requests[-1].headers["Authorization"] == "Bearer test-key"
    write_in_the_bubble(visitor, model)


def write_in_the_bubble(visitor, model):
    page = visitor.get("/")
    for asset in addresses(page, "(?:src|data-panel|data-stylesheet)"):
        visitor.get(asset)
    (chat,) = addresses(page, "data-url")
    model.script("There was a lighthouse.")
    guest = requests.Session()
    guest.trust_env = False
    chat = urljoin(page.url, chat)
    csrf = {"X-CSRFToken": guest.get(f"{chat}csrf", timeout=PATIENCE).json()["token"]}
    assert guest.post(f"{chat}messages", {"text": "Hi"}, headers=csrf, timeout=PATIENCE).ok
    eventually(lambda: "a lighthouse." in guest.get(f"{chat}transcript", timeout=PATIENCE).text)


def book_and_cancel(visitor, model):
    visit = "2031-03-03 for +5511900000001"
    model.script(calls(call("book", day="2031-03-03")), "See you then.")
    chat = visitor.chat("receptionist", "Monday, please", phone_number="+5511900000001")
    visitor.sees(chat, "See you then.")
    assert "Today is" in model.requests[-1].messages[0]["content"]

    model.script(calls(call("cancel", day="2031-03-03")), "It is off.")
    visitor.post(chat, message="Cancel it")
    visitor.sees(chat, "/approve/")
    assert visit in visitor.get("clinic/visit/").text
    visitor.press(chat, "approve")
    visitor.sees(chat, "It is off.")
    assert visit not in visitor.get("clinic/visit/").text


def build_wheel(scratch):
    """With no flag, `build` makes the sdist, and the wheel from that."""
    say("Building the sdist and the wheel")
    build = [sys.executable, "-m", "build", "--outdir", scratch / "dist", ROOT]
    done = subprocess.run(build, cwd=scratch, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (wheel,) = (scratch / "dist").glob("*.whl")
    return wheel


def check_contents(wheel):
    package = ROOT / "thena_django"
    wanted = [package / "py.typed"]
    for folder in ("templates", "static", "migrations"):
        found = [p for p in (package / folder).rglob("*.*") if "__pycache__" not in p.parts]
        assert found, f"There are no {folder}."
        wanted += found
    wanted += [source.with_suffix(".mo") for source in package.glob("locale/**/*.po")]
    with zipfile.ZipFile(wheel) as archive:
        shipped = set(archive.namelist())
    missing = {path.relative_to(ROOT).as_posix() for path in wanted} - shipped
    assert not missing, f"The wheel lacks {sorted(missing)}."
    assert all(name.startswith("thena_django") for name in shipped)


def say(text):
    print(f"[{time.monotonic() - STARTED:3.0f} s] {text}", flush=True)


def main(python, django):
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        wheel = build_wheel(Path(folder))
        check_contents(wheel)
        newcomer = Newcomer(Path(folder), python, django, model)
        newcomer.follow(ROOT / "README.md", abort_a_first_run, package=wheel)

        # The tutorial gets the last commit, by way of a git URL.
        newcomer.shell(f"pip install --quiet --force-reinstall --no-deps git+{ROOT.as_uri()}")
        said = newcomer.follow(ROOT / "docs/tutorial/tutorial.md", book_and_cancel)
        assert re.search(r"Ran [1-9]\d* tests", said), said
        newcomer.shell("python manage.py check --fail-level WARNING")
        (newcomer.home / "use_memory.py").write_text(USE_MEMORY)
        newcomer.shell("python manage.py shell --command 'import use_memory'")
        versions = newcomer.shell("python --version && python -m django --version").split()
        say(f"The README and the tutorial work on Python {versions[1]} and Django {versions[2]}.")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the server is ended too.
    main(*sys.argv[1:])
