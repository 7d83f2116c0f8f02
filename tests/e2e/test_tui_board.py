"""The board of sessions, on the screen."""

import os
import re
import signal

import pytest
from harness import Session, wait_until
from panes import SHELL, command, enter, start, wait_bar
from rows import only, world_of

each_size = pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=["80x24", "200x50"])


def row(*cells):
    return re.compile(" +".join(cells))


def choose(terminal, name):
    """A session's row, which comes after any request of its."""
    terminal.keys("g", "?")
    enter(terminal, name)


@each_size
def test_attempts_are_compared_and_one_is_applied(world, size):
    world.write("answer", "none\n")
    terminal = world.tui("board", size=size)
    terminal.wait("No sessions yet")
    check = "cat answer; grep -q good answer"
    world.run("run", "-n", "1", "--name", "try", "--check", check, *SHELL)
    Session(world, "try-1").run("send", "echo bad > answer; exit")
    terminal.wait(row("try-1", "done", "sh", r".*\+1 -1", "failed", "echo bad"))
    terminal.keys("o")
    terminal.wait("│ bad", "check of try-1: failed")
    terminal.keys("q", "+")
    wait_bar(terminal, "Task for a new session like try-1")
    enter(terminal, "echo good > answer")
    terminal.wait(row("project", "idle", "sh", r".*\+1 -1", "passed", "echo good"))

    terminal.keys("c", "k", "c")
    terminal.wait("-bad", "+good")
    terminal.keys("q", "d")
    terminal.wait("-none", "+good")
    terminal.keys("q", "A")
    terminal.wait("answer", "y yes")
    terminal.keys("n")
    terminal.wait("activity")
    assert world.read("answer") == "none\n"
    terminal.keys("A")
    terminal.wait("y yes")
    terminal.keys("y")
    terminal.wait(row("bellglass apply project", "│"))  # It has ended.
    assert world.read("answer") == "good\n"
    terminal.keys("q", "x")
    wait_bar(terminal, "project is running; stop it first")

    terminal.keys("t")
    terminal.wait("check of project: passed")

    terminal.keys("Enter")
    terminal.wait("ready>", "Now in project")
    terminal.prefix("s")
    terminal.wait("● project")
    terminal.keys("s")
    terminal.wait("Stop project and everything in it?")
    terminal.keys("y")
    terminal.wait(row("project", "done"))

    choose(terminal, "try-1")
    terminal.keys("x")
    terminal.wait("Forget try-1")
    terminal.keys("y")
    terminal.wait("lose that work?", "staged changes to 1 file")
    terminal.keys("y")
    terminal.wait_screen(lambda s: "activity" in s and "try-1" not in s, "the board without it")
    assert [record["name"] for record in world.json("ls")] == ["project"]
    terminal.keys("f")
    terminal.wait("Started project-", "1 done")
    assert [record["staged"] for record in world.json("ls")] == [True, True]


@each_size
def test_one_queue_has_every_request_and_an_answer_goes_to_the_one_shown(world, serve, size):
    server = serve("ask.test", tls=False)
    terminal, _ = start(world, size=size)
    first, second = (world.start("--staged", "--name", name, *server.options) for name in "ab")
    terminal.prefix("w")
    wait_bar(terminal, "No other session is waiting")
    terminal.prefix("s")
    terminal.wait("● work")
    clients = [session.spawn(f"curl -s {server.url}") for session in (first, second)]
    terminal.wait("2 requests", row(r"\? a", "curl wants ask.test:80"), row("b", "waiting"))
    terminal.keys("y")
    wait_bar(terminal, "The cursor is not on a request")

    terminal.keys("w")
    terminal.wait(row("session", r"a\b"))
    terminal.type("wy")  # In one write, so that no frame has shown the second request.
    terminal.wait(row("session", r"b\b"), "Not answered")
    assert len(world.json("pending", "--all")) == 2
    terminal.keys("y")
    assert "hello" in clients[1].communicate(timeout=30)[0]
    assert [request["session"] for request in world.json("pending", "--all")] == ["a"]

    terminal.wait("1 request ")
    terminal.prefix("w")
    assert " a " in terminal.wait("Now in a", "curl wants ask.test:80").splitlines()[0]
    command(terminal, "sessions work")
    terminal.wait("ready>", "Now in work")
    terminal.prefix("s")
    terminal.wait("1 request ")
    os.kill(first.record()["pid"], signal.SIGKILL)
    assert "wants" not in terminal.wait(row("a", r"done \(lost\)"))


@pytest.mark.parametrize("case", only("rootless"))
def test_a_held_write_is_answered_and_a_hibernated_session_is_woken(program, case):
    with world_of(program, case[1]) as world:
        world.write("a", "1\n")
        world.git_init()
        session = world.start("--name", "work", *SHELL[:2], command=("sh",))
        terminal = world.tui("board", size=(120, 40))
        for key, name in ("n", "pre-push"), ("y", "pre-commit"):
            writer = session.spawn(f"echo true > hook; mv hook .git/hooks/{name}")
            terminal.wait("1 request ", name)
            terminal.keys("w")
            terminal.wait("true")
            wait_until(lambda key=key, w=writer: terminal.keys(key) or w.poll() is not None, key)
            assert (world.workspace / ".git/hooks" / name).exists() == (key == "y")
            terminal.wait(row("work", "(idle|working)"))

        session.run("hibernate", "--restart")
        terminal.wait(row("work", "hibernated"))
        choose(terminal, "work")
        terminal.keys("s")
        terminal.wait("Stop work")
        terminal.keys("n", "Enter")
        terminal.wait("ready>")
