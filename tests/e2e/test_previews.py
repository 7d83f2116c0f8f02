"""A yes covers what its preview showed, and nothing that happened while the question was open."""

import fcntl
import os
import signal

import pytest
from harness import Session
from panes import command, start, wait_bar, wait_file
from test_checkpoints import snapshot

STALE = "since the preview"


def ask(world, *args):
    terminal = world.tui(*args, size=(200, 30))
    terminal.wait("[y/N]")
    return terminal


def prepare(world, verb):
    """A running session in which `verb` has something to do, and that verb's arguments."""
    world.write("file", "old\n")
    session = world.start(*(["--staged"] if verb in ("apply", "discard") else []))
    session.sh("echo new > file")
    if verb == "undo":
        session.run("rollback", 0, "--yes")
    return session, [verb, session.name, *(["0"] if verb == "rollback" else [])]


@pytest.mark.parametrize("verb", ["rollback", "undo", "apply", "discard"])
def test_a_question_left_open_changes_nothing_once_the_session_is_resumed(world, verb):
    session, args = prepare(world, verb)
    session.run("stop")
    terminal = ask(world, *args)
    session.run("resume", "--detach")
    before = snapshot(world.workspace), session.sh("cat file").stdout
    terminal.type("y\r")
    terminal.wait("has been resumed", "[exit 1]")
    assert (snapshot(world.workspace), session.sh("cat file").stdout) == before


def test_nor_once_it_has_run_and_ended_again(world):
    world.sh("touch made", "--name", "twice")
    terminal = ask(world, "rollback", "0")
    Session(world, "twice").run("resume", "--", "true")
    terminal.type("y\r")
    terminal.wait("has been resumed", "[exit 1]")
    assert (world.workspace / "made").exists()


def test_a_session_is_not_resumed_in_the_midst_of_a_rollback(world):
    world.sh("touch made", "--name", "held")
    session = Session(world, "held")
    with (world.state / "sessions/held/lock").open() as lock:
        fcntl.lockf(lock, fcntl.LOCK_SH)  # As the command that rolls back does.
        assert session.record()["state"] == "ended"
        assert "another command" in session.run("resume", "--", "true", status=125).stderr
    session.run("resume", "--", "true")


@pytest.mark.parametrize(
    ("verb", "meanwhile"),
    [
        ("rollback", "touch later"),
        ("undo", "touch later"),
        ("discard", "touch later"),
        ("apply", "touch later"),
        ("apply", "echo unseen > file"),
    ],
)
def test_a_yes_does_not_cover_what_changed_after_the_preview(world, verb, meanwhile):
    session, args = prepare(world, verb)
    terminal = ask(world, *args)
    session.sh(meanwhile)
    before = snapshot(world.workspace), session.sh("ls; cat file").stdout
    terminal.type("y\r")
    terminal.wait(STALE, "[exit 1]")
    assert (snapshot(world.workspace), session.sh("ls; cat file").stdout) == before
    terminal = ask(world, *args)
    terminal.type("y\r")
    terminal.wait("[exit 0]")
    assert (snapshot(world.workspace), session.sh("ls; cat file").stdout) != before


def test_more_edits_to_a_listed_file_do_not_stop_its_rollback(world):
    session, args = prepare(world, "rollback")
    terminal = ask(world, *args)
    session.sh("echo more >> file")
    terminal.type("y\r")
    terminal.wait("[exit 0]")
    assert world.read("file") == "old\n"


@pytest.mark.parametrize("verb", ["apply", "discard"])
def test_a_question_in_the_bar_covers_only_what_was_there(world, verb):
    terminal, session = start(world, "--staged")
    session.sh("touch first")
    terminal.wait("A first")
    command(terminal, verb)
    wait_bar(terminal, "all staged changes")
    session.sh("touch later")
    terminal.keys("y")
    terminal.wait(STALE)
    assert (os.listdir(world.workspace), session.sh("ls").stdout) == ([], "first\nlater\n")


def test_the_picker_refuses_a_stale_preview_and_says_when_it_no_longer_will(world):
    terminal, session = start(world, "--weaken", "workspace")
    supervisor = session.record()["pid"]
    world.write("0", "")
    for count in 1, 2, 3:
        command(terminal, "rollback 0")
        screen = terminal.wait(f"changes {count} file")
        assert ("Files keep changing" in screen) == (count == 3)
        os.kill(supervisor, signal.SIGSTOP)
        try:
            world.write(str(count), "")
            terminal.keys("y")
            terminal.wait("ready>")
        finally:
            os.kill(supervisor, signal.SIGCONT)
        terminal.wait(STALE if count < 3 else "Rolled back 4 files")
    wait_file(world, "0", None)
