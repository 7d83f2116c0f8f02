"""fork: a new staged session from a checkpoint of another."""

import contextlib
import os
import signal
import subprocess

import pytest
from harness import DEADLINE, Session, alive, descendants, wait_until
from test_checkpoints import fsck
from test_shared import LINES, SECRET, UNTOUCHED, changed, servers, share
from two_machines import free_port


def fork(session, *args):
    return Session(session.world, session.run("fork", *args).stdout.strip())


def test_a_plain_session_is_forked_with_its_options_and_grants(each_world):
    world = each_world
    world.write("f", LINES)
    world.write(".env", f"API_KEY={SECRET}\n")
    world.write("node_modules/dep", "dep\n")
    world.git_init()
    own = "--record", world.home / "cast", "--publish", f"{free_port()}:80"
    parent = world.start("--env", "COLOUR=green", *own)
    parent.run("grants add", "example.test")
    parent.sh("sed -i '1s/$/ one/' f; git commit -qam one")
    first = parent.run("checkpoint").stdout.strip()
    parent.sh("sed -i '20s/$/ two/' f; git commit -qam two; touch later")
    real = world.host(UNTOUCHED)

    early = fork(parent, first, "--name", "early")
    assert early.name == "early" and changed(early) == []
    seen = early.sh("echo $COLOUR; ls; git log --format=%s; git status -s; cat node_modules/dep")
    assert seen.stdout == "green\nf\nnode_modules\none\nfirst\ndep\n"
    assert "API_KEY" in (shown := early.sh("cat .env").stdout) and SECRET not in shown
    assert "example.test" in early.run("grants").stdout
    assert early.json("checkpoints")[0]["label"] == f"fork of {parent.name} at checkpoint {first}"
    early.sh("sed -i '40s/$/ fork/' f")
    assert "later" in fork(parent).sh("ls").stdout
    assert world.host(UNTOUCHED) == real
    early.run("apply", "--yes")
    assert world.host("grep -c 'one\\|two\\|fork' f; ls later") == "3\nlater\n"

    parent.run("stop")
    sessions = len(world.sessions())
    assert "no checkpoint 99" in parent.run("fork", 99, status=1).stderr
    assert "already" in parent.run("fork", "--name", "early", status=1).stderr
    assert "follows --" in parent.run("fork", "true", status=2).stderr
    assert "contains nothing" in parent.run("fork", "--row", "process", status=1).stderr
    assert len(list(world.state.glob("sessions/*"))) == sessions
    start = fork(parent, 0, "--", "sh", "-c", "cp f copy")
    start.run("wait")
    assert changed(start) == ["copy"] and " one" not in start.run("diff").stdout


@pytest.mark.parametrize("how", ["always", "never"])
def test_a_fork_of_a_staged_session_merges_against_its_parents_base(world, how):
    share(world, how)
    world.write("f", LINES)
    world.write("node_modules/dep", "dep\n")
    parent = world.start("--staged")
    parent.sh("sed -i '1s/$/ applied/' f")
    parent.run("apply", "--yes")
    parent.sh("sed -i '10s/$/ kept/' f; echo 2 >> node_modules/dep")
    at = parent.run("checkpoint").stdout.strip()
    parent.sh("sed -i '20s/$/ dropped/' f")
    world.host("sed -i '1s/applied/mine/' f")

    child = fork(parent, at)
    parent.run("stop")
    assert "dropped" in fork(parent).sh("cat f").stdout
    parent.run("rm", "--yes")
    world.run("gc", "--keep", "0")
    assert child.sh("sed -i '30s/$/ child/' f; cat node_modules/dep").stdout == "dep\n2\n"
    grandchild = fork(child)
    grandchild.run("apply", "--yes")
    assert world.host("grep -o '[a-z]*$' f | xargs") == "mine kept child\n"
    applied = grandchild.json("checkpoints")[-1]["id"]
    grandchild.run("undo", "--yes")
    for source, at, want in (grandchild, applied, "mine kept child"), (child, 0, "mine kept"):
        again = fork(source, at)
        again.run("apply", "--yes")
        assert world.host("grep -o '[a-z]*$' f | xargs") == want + "\n"
        again.run("undo", "--yes")
    child.run("stop")
    assert "staged changes" in child.run("rm", status=1).stderr
    fsck(world)


@pytest.fixture
def parent(world):
    """An ended staged session with work of its own, and a check that none of it is lost."""
    share(world)
    world.write("f", "1\n")
    world.write(".env", f"API_KEY={SECRET}\n")
    world.write("node_modules/dep", "dep\n")
    world.host("truncate -s 9M big")

    def start():
        world.sh("echo 2 >> f", "--staged", "--name", "parent")
        return Session(world, "parent")

    return start


def check_whole_or_gone(world, real, content):
    if "new" in [session.name for session in world.sessions()]:
        new = Session(world, "new")
        new.run("wait", status=None)
        assert new.run("resume", "--", "cat", "f", "node_modules/dep").stdout == content + "dep\n"
        new.run("rm", "--yes")
    assert os.listdir(world.state / "sessions") == ["parent"]
    assert len(list(world.state.glob("stores/*/refs/sessions/*"))) == 2
    assert world.host(UNTOUCHED) == real


STARTS = {
    "fork": (["fork", "parent", "1", "--name", "new", "--", "true"], "1\n2\n"),
    "staged": (["--staged", "--detach", "--name", "new", "--", "true"], "1\n"),
}
STEPS = ["workspace.json", "staged", "staged.lower/manifest", "staged.lower/work", "session.json"]


@pytest.mark.parametrize("start", STARTS)
def test_a_kill_at_each_step_leaves_nothing_half_made(world, parent, start):
    words, content = STARTS[start]
    session, real = parent(), world.host(UNTOUCHED)
    for number, step in enumerate(STEPS):
        client = world.spawn([world.program, *words])
        made = world.state / "sessions/new" / step
        # It spins, because a step takes a millisecond or two.
        wait_until(lambda made=made: any(made.exists() for _ in range(10_000)), step, DEADLINE)
        victims = descendants(client.pid)
        for pid in [client.pid, *victims]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        client.wait()
        wait_until(lambda gone=victims: not any(map(alive, gone)), "the start to be dead")
        if number % 2 or (world.state / "sessions/new/session.json").exists():
            world.run("gc")
        else:
            world.run(*words)  # The name is free, and nothing comes with it.
        check_whole_or_gone(world, real, content)
    assert changed(session) == ["f"]
    wait_until(lambda: not servers(world), "the servers to end")
    fsck(world)


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize(("start", "limit"), [("fork", "nr_inodes"), ("staged", "nr_blocks")])
def test_a_full_disk_at_each_step_leaves_nothing_half_made(world, parent, start, limit):
    words, content = STARTS[start]
    world.state.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=700", "small", world.state], check=True)
    try:
        world.own(world.home / ".local")
        session, real, failures = parent(), world.host(UNTOUCHED), 0

        def allow(count):
            subprocess.run(["mount", "-o", f"remount,{limit}={count}", world.state], check=True)

        for spare in range(1, 200):
            wait_until(lambda: not servers(world), "the servers to end")
            disk = os.statvfs(world.state)
            inodes, blocks = disk.f_files - disk.f_ffree, disk.f_blocks - disk.f_bfree
            allow(spare + (inodes if limit == "nr_inodes" else blocks))
            done = world.run(*words, status=None)
            allow(100_000)
            check_whole_or_gone(world, real, content)
            if done.returncode == 0:
                break
            assert "No space left" in done.stderr
            failures += 1
        assert failures > 3 and done.returncode == 0
        assert changed(session) == ["f"]
    finally:
        subprocess.run(["umount", "-l", world.state], check=True)


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
def test_the_window_forks_from_the_picker_and_edits_a_shared_file(world, size):
    share(world)
    world.write("f", "1\n")
    editor = world.write(world.root / "edit", '#!/bin/sh\nsed -i "s/2/edited/" "$1"\n', 0o755)
    session = world.start("--staged")
    terminal = world.tui("attach", session.name, size=size, env={"EDITOR": editor})
    session.sh("echo 2 >> f")
    terminal.wait("M f")
    terminal.prefix("r")
    terminal.wait("to checkpoint 0")
    print(terminal.screen())
    terminal.keys("f")
    terminal.wait("Started project-2")
    assert Session(world, "project-2").sh("cat f").stdout == "1\n"
    terminal.prefix("v")
    terminal.wait("+2")
    terminal.keys("e")
    terminal.wait("+edited")
    print(terminal.screen())
    assert session.sh("cat f").stdout == "1\nedited\n" and world.read("f") == "1\n"
