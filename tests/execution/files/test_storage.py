"""`FILE_STORAGE`: files leave the database, and no way of deleting leaves one behind."""

import asyncio
import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import transaction
from django.utils import timezone

from tests.checks.helpers import found
from tests.execution.helpers import agent, in_thread, row, said
from tests.support.waiting import PATIENCE, eventually, reaches
from tests.support.workers import WorkerThread
from thena_django import aerase, arun, erase, run, start, tool
from thena_django.models import Attachment, Conversation, Message, Run, StoredFile
from thena_django.testing import call, run_queued, scripted

from .helpers import EXAM, PDF, PHOTO, PNG, be_down, note, parts

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def desk(configure):
    configure(POLL_SECONDS=0.05)
    agent(tools=[tool(name="scan")(lambda: EXAM)])
    with scripted(default="Seen") as provider:
        yield provider


def in_database():
    return [bytes(each) for each in Attachment.objects.values_list("content", flat=True) if each]


def let_an_hour_pass():
    past = timezone.now() - timedelta(hours=1)
    StoredFile.objects.update(kept_until=past)
    Attachment.objects.exclude(move_at=None).update(move_at=past)


@pytest.mark.parametrize("way", [run, arun])
@pytest.mark.parametrize("files", [[], [PHOTO]])
def test_an_inline_run_moves_its_files_with_no_worker(desk, vault, way, files):
    desk.answers.append(call("scan"))
    if asyncio.iscoroutine(begun := way("desk", "Oi", files=files, session_id="s")):
        asyncio.run(begun)
    assert (vault.held(), in_database()) == ([PDF] + [PNG] * len(files), [])
    assert all(re.fullmatch(r"thena/\w\w/\w{46}", f.path) for f in StoredFile.objects.all())
    run("desk", "And?", session_id="s")
    assert parts(desk.requests[-1]) == [*files, EXAM]


def test_a_worker_moves_files_and_removes_those_of_any_delete(vault, worker):
    start("desk", "Oi", files=[PHOTO]).result(timeout=PATIENCE)
    eventually(lambda: not in_database())
    assert vault.held() == [PNG]
    Message.objects.all().delete()
    eventually(lambda: not StoredFile.objects.exists())
    assert vault.held() == []


def test_files_stay_readable_when_the_setting_changes(desk, vault, configure):
    for alias, file in [(None, PHOTO), ("vault", EXAM), (None, PHOTO)]:
        configure(FILE_STORAGE=alias)
        run("desk", "Oi", files=[file], session_id="s")
    assert (parts(desk.requests[-1]), vault.held()) == ([PHOTO, EXAM, PHOTO], [PDF])
    erase(session_id="s")
    assert vault.held() == []


@pytest.mark.parametrize(
    "delete",
    [
        lambda: erase(session_id="ana"),
        lambda: asyncio.run(aerase(session_id="ana")),
        lambda: call_command("thena_prune", days=1),
    ],
)
def test_erasing_and_pruning_remove_that_persons_files_at_once(vault, delete):
    run("desk", "Oi", files=[PHOTO], session_id="ana")
    Run.objects.update(finished_at=timezone.now() - timedelta(days=2))
    run("desk", "Oi", files=[EXAM], session_id="bia")
    delete()
    assert (vault.held(), StoredFile.objects.count()) == ([PDF], 1)


def test_a_rollback_neither_leaves_a_file_nor_loses_one(vault):
    run("desk", "Oi", files=[PHOTO], session_id="ana")
    with transaction.atomic():
        run("desk", "Oi", files=[EXAM], session_id="bia")
        erase(session_id="ana")
        transaction.set_rollback(True)
    run_queued()
    assert (vault.held(), Attachment.objects.get().read()) == ([PNG], PNG)


def test_a_storage_that_is_down_loses_no_file(desk, vault):
    vault.before["save"] = be_down
    run("desk", "Oi", files=[PHOTO])
    assert (parts(desk.requests[0]), in_database()) == ([PHOTO], [PNG])
    vault.before.clear()
    let_an_hour_pass()
    run_queued()
    assert (vault.held(), in_database()) == ([PNG], [])


@pytest.mark.parametrize("later", [run_queued, lambda: call_command("thena_prune", days=30)])
def test_a_file_that_could_not_be_removed_is_removed_later(vault, later):
    run("desk", "Oi", files=[PHOTO], session_id="ana")
    vault.before["delete"] = be_down
    erase(session_id="ana")
    assert (Conversation.objects.count(), vault.held()) == (0, [PNG])
    vault.before.clear()
    let_an_hour_pass()
    later()
    assert (vault.held(), StoredFile.objects.count()) == ([], 0)


def test_a_crash_after_an_upload_leaves_one_copy(vault):
    def die():
        raise SystemExit

    vault.after_save = die
    with pytest.raises(SystemExit):
        run("desk", "Oi", files=[PHOTO])
    vault.after_save = bool
    let_an_hour_pass()
    run_queued()
    assert (vault.held(), in_database(), Attachment.objects.get().read()) == ([PNG], [], PNG)


@pytest.mark.parametrize("is_given_up_on", [False, True])
def test_an_erasure_during_an_upload_leaves_nothing(vault, gate, is_given_up_on):
    vault.before["save"] = gate.hold
    running = in_thread(run, "desk", "Oi", files=[PHOTO], session_id="ana")
    gate.wait()
    erase(session_id="ana")
    if is_given_up_on:
        let_an_hour_pass()
        run_queued()
    gate.open()
    running.result(PATIENCE)
    assert (vault.held(), StoredFile.objects.count()) == ([], 0)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(PNG[:5])])
def test_a_file_that_is_gone_becomes_a_note(desk, vault, damage):
    run("desk", "", files=[PHOTO], session_id="s")
    damage(Path(vault.path(StoredFile.objects.get().path)))
    assert run("desk", "And?", session_id="s").reply == "Seen"
    assert (said(desk.requests[1])[0], parts(desk.requests[1])) == (("user", note("rash.png")), [])


@pytest.mark.parametrize("operation", ["open", "save"])
def test_a_storage_that_hangs_delays_no_other_run(vault, gate, operation):
    run("desk", "Oi", files=[PHOTO], session_id="ana")
    vault.before[operation] = gate.hold
    with WorkerThread():
        slow = start("desk", "Oi", files=[EXAM], session_id="ana")
        gate.wait()
        # A new file may be moved before its run is claimed, and that run would then open it.
        files = [PHOTO] if operation == "save" else []
        assert start("desk", "Oi", files=files).result(timeout=PATIENCE / 2).reply == "Seen"
        assert row(slow).status == "running" or operation == "save"
        gate.open()
        assert slow.result(timeout=PATIENCE).reply == "Seen"


def test_a_run_that_waits_for_the_storage_can_be_aborted(desk, vault, gate, worker):
    run("desk", "Oi", files=[PHOTO], session_id="ana")
    eventually(lambda: not in_database())
    vault.before["open"] = gate.hold
    handle = start("desk", "And?", session_id="ana")
    gate.wait()
    handle.abort()
    reaches(handle, "aborted")
    assert len(desk.requests) == 1


def test_a_run_does_not_wait_for_ever(desk, vault, gate, monkeypatch):
    monkeypatch.setattr("thena_django.execution.files.load.PATIENCE_SECONDS", 0)
    run("desk", "", files=[PHOTO], session_id="ana")
    vault.before["open"] = gate.hold
    run("desk", "And?", session_id="ana")
    assert said(desk.requests[1])[0] == ("user", note("rash.png"))


def test_a_bad_storage_fails_the_check(vault, configure, settings):
    assert found() == []
    configure(FILE_STORAGE="valut")
    assert found() == [
        "E006 THENA['FILE_STORAGE'] is 'valut', which is no alias in STORAGES. | "
        "Did you mean 'vault'?"
    ]
    settings.STORAGES = settings.STORAGES | {"valut": {"BACKEND": "nowhere.Storage"}}
    assert found()[0].startswith("E006 STORAGES['valut'] could not be set up")
