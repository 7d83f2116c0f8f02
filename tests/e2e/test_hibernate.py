"""Hibernation: the same processes come back, or else the conversation, and always the files."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import Session, alive, wait_until
from rows import ROOT, only, world_of
from test_layers import image

# It keeps its lines in a variable alone.
KEEPER = (
    "sh",
    "-c",
    r"printf '\033[1;31mready\033[m\n'; while read -r line; do kept=$kept$line;"
    ' echo "kept <$kept>"; done',
)
KEY = "sk-made-up-0123456789-Zq7Lm2Xw9Rt4"
PASSED = "passed-made-up-9f8e7d6c5b4a"


def row_fixture(params):
    @pytest.fixture(params=params)
    def fixture(request, program):
        row, who = request.param
        with world_of(program, who) as world:
            world.row = ["--row", row.name]
            yield world

    return fixture


def as_user(*names):
    return [case for case in only(*names) if case.values[0][1] == "user"]


saving = row_fixture([*only("gvisor"), *as_user("qemu-disk", "firecracker")])
gvisor = row_fixture(as_user("gvisor"))
machine = row_fixture(as_user("qemu-disk"))


def screen(session):
    return session.connect().call("screen-text", history=True)["lines"]


def say(session, line, kept):
    done = session.run("send", line)
    wait_until(lambda: any(f"kept <{kept}>" in line for line in screen(session)), f"<{kept}>")
    return done


def start_keeper(world, *options, **more):
    session = world.start(*world.row, *options, command=KEEPER, **more)
    say(session, "a", "a")
    return session


def folder(session):
    return session.world.state / "sessions" / session.name


def hibernated(session):
    record = session.record()
    return record["state"] == "ended" and record.get("hibernated")


def test_it_comes_back_after_a_reboot_with_everything(saving):
    world = saving
    for name in ("edited", "deleted", "disguised", "same"):
        world.write(name, "first\n")
    options = ("--grant", "TOKEN@mock.test", "--env", f"PASSED={PASSED}")
    session = start_keeper(world, *options, env={"TOKEN": KEY})
    look = 'echo $TOKEN $PASSED; cat /tmp/note; openssl x509 -pubkey -noout <"$DENO_CERT" || :'
    before = session.sh(f"echo mine > agents; echo noted > /tmp/note; {look}").stdout
    shown, processes = screen(session), session.processes()

    assert "processes saved" in session.run("hibernate").stderr
    wait_until(lambda: not any(map(alive, processes)), "every process to end")
    assert "hibernated" in world.run("ls").stdout
    for path in world.home.glob(".local/**/*"):
        if path.is_file() and not path.is_symlink():
            assert not any(s.encode() in path.read_bytes() for s in (KEY, PASSED, "kept <a>")), path
    assert [p.stat().st_mode & 0o77 for p in folder(session).glob("memory/*/*")] == [0, 0]

    shutil.rmtree(world.state / "run")
    times = (world.workspace / "disguised").stat()
    world.write("disguised", "other\n")
    os.utime(world.workspace / "disguised", ns=(times.st_atime_ns, times.st_mtime_ns))
    world.host("echo users >> edited; rm deleted; echo new > added")
    assert "+mine" in session.run("diff").stdout and hibernated(session)

    assert session.sh(look).stdout == before and KEY not in before
    assert screen(session) == shown
    listing = session.sh("ls; cat edited disguised added").stdout.split()
    assert listing == "added agents disguised edited same first users other new".split()
    say(session, "b", "ab")
    assert session.run("diff", "--by", "agent", "--name-only").stdout == "agents\n"
    wait_until(lambda: not list(folder(session).glob("memory/*")), "the used image to go")
    assert not (folder(session) / "environment").exists()


def test_a_running_program_still_trusts_the_gate_and_has_its_key_and_addresses(machine, serve):
    server = serve()
    client = (
        'cp "$SSL_CERT_FILE" /tmp/ca; at=$(getent ahostsv4 mock.test | head -1 | cut -d" " -f1);'
        ' echo ready; while read -r _; do echo "kept <$(curl -sS --cacert /tmp/ca --resolve'
        f' "mock.test:443:$at" -H "Authorization: Bearer $TOKEN" {server.url})>"; done'
    )
    options = (*machine.row, "--grant", "TOKEN@mock.test", *server.options)
    session = machine.start(*options, command=("sh", "-c", client), env={"TOKEN": KEY})
    wait_until(lambda: "ready" in screen(session), "the client")
    number = session.run("checkpoint", "--memory").stdout.strip()
    session.sh("touch later /tmp/later")
    session.run("hibernate")
    session.sh("getent hosts other.test")
    say(session, "go", "hello from mock.test")
    assert server.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    session.run("rollback", number, "--yes")
    assert session.sh("ls . /tmp | grep -c later", status=1).stdout == "0\n"


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
def test_a_key_hibernates_and_attach_shows_the_same_screen(gvisor, size):
    session = start_keeper(gvisor)
    terminal = gvisor.tui("attach", session.name, size=size)
    terminal.wait("kept <a>")
    ready = next(line for line in terminal.screen(styles=True).split("\n") if "ready" in line)
    terminal.prefix("Z")
    terminal.wait("Hibernate")
    terminal.keys("y")
    terminal.wait("is hibernated", "[exit 0]")
    terminal = gvisor.tui("attach", session.name, size=size)
    terminal.wait("kept <a>")
    assert ready.partition("ready")[0] + "ready" in terminal.screen(styles=True)
    terminal.type("b\r")
    terminal.wait("kept <ab>")


def test_memory_outlives_its_session_until_gc(gvisor):
    session = start_keeper(gvisor)
    number = session.run("checkpoint", "--memory").stdout.strip()
    say(session, "b", "ab")
    session.run("stop")
    assert "hibernated" in session.run("rollback", number, "--yes").stdout
    assert session.run("resume").stdout == f"{session.name}\n"
    say(session, "c", "ac")

    session.run("hibernate")
    gvisor.run("rm", "--ended")
    assert "is hibernated" in session.run("rm", status=1).stderr
    assert "saved memory" in gvisor.run("gc", "--keep", "0").stderr
    assert len(list(folder(session).glob("memory/*"))) == 1
    assert session.json("checkpoints")[0]["id"] == 0
    waiter = gvisor.spawn([gvisor.program, "wait", session.name])
    assert "waiting until" in waiter.stderr.readline()
    say(session, "d", "acd")
    session.run("hibernate")
    session.run("stop")
    assert waiter.wait(30) == 143
    assert not hibernated(session) and not list(folder(session).glob("memory/*"))


def test_a_damaged_or_outdated_image_is_refused_and_the_files_come_back(gvisor):
    world = gvisor
    shell = world.write(world.root / "tools/sh", Path("/bin/sh").read_bytes(), 0o755)
    wait_until(lambda: time.time() > shell.stat().st_ctime + 1, "the next second")
    session = world.start(*world.row, "--ro", shell.parent, command=(shell, *KEEPER[1:]))
    say(session, "a", "a")
    session.sh("echo mine > work")
    session.run("hibernate")

    def refused(path, change, why):
        whole, times = path.read_bytes(), path.stat()
        path.write_bytes(change(whole))
        assert why in session.sh("true", status=1).stderr and hibernated(session)
        path.write_bytes(whole)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))

    [image] = folder(session).glob("memory/*/image")
    refused(image, lambda b: b[:-30], "damaged")
    refused(image, lambda b: b[:5000] + bytes([b[5000] ^ 1]) + b[5001:], "damaged")
    refused(image.with_name("state"), lambda b: b[:-1], "damaged")
    refused(shell, lambda b: b + b"\0", f"{shell} has changed")
    say(session, "b", "ab")

    session.run("hibernate")
    said = session.run("resume", "--network", "none").stderr
    assert "--network has changed" in said and "restarted" in said
    say(session, "c", "c")
    assert session.sh("cat work").stdout == "mine\n"


def test_it_runs_on_when_it_cannot_hibernate(gvisor):
    session = start_keeper(gvisor)
    other = session.spawn("echo up; read end")
    other.stdout.readline()
    assert "an exec" in session.run("hibernate", status=1).stderr
    other.communicate("\n")

    control = session.connect()
    control.socket.sendall(
        b'{"call":1,"op":"hibernate"}\n{"call":2,"op":"screen-send","text":"b\\r"}\n'
    )
    assert "used meanwhile" in [control.receive(), control.receive()][1]["error"]
    say(session, "c", "abc")

    # Whoever asked may go.
    control.socket.sendall(b'{"call":1,"op":"hibernate"}\n')
    control.close()
    wait_until(lambda: hibernated(session), "its hibernation")
    say(session, "d", "abcd")


@pytest.mark.slow
def test_a_kill_at_each_step_loses_no_file_and_no_complete_image(gvisor):
    session = start_keeper(gvisor)
    here, kept = folder(session), "a"

    def mark():
        return json.loads((here / "session.json").read_text()).get("hibernated") or {}

    def images():
        return {path for path in here.glob("memory/*") if path.name.isdigit()}

    steps = {
        "the variables": (here / "environment").exists,
        "the mark": mark,
        "the engine's save": lambda: list(here.glob("scratch/disks-*")),
        "the draft": lambda: (here / "memory/new/image").exists() or images() - earlier,
        "the image": lambda: images() - earlier,
        "the image's mark": lambda: "checkpoint" in mark(),
    }
    for number, (step, reached) in enumerate(steps.items()):
        session.sh(f"echo {number} >> work")
        wait_until(lambda: not (here / "environment").exists(), "the last waking's end")
        earlier, processes = images(), session.processes()
        supervisor = os.pidfd_open(session.record()["pid"])
        session.connect().socket.sendall(b'{"call":1,"op":"hibernate"}\n')
        # It spins, because a step may take only a millisecond.
        wait_until(lambda reached=reached: any(reached() for _ in range(2000)), step)
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(supervisor, signal.SIGKILL)
        os.close(supervisor)
        wait_until(lambda gone=processes: not any(map(alive, gone)), "every process to end")
        kept = (kept if "checkpoint" in mark() else "") + "x"
        assert f"+{number}" in session.run("diff").stdout, step
        session.run("resume", "--detach")
        say(session, "x", kept)
    assert len(kept) > 1
    assert session.sh("cat work").stdout.split() == list("012345")


@pytest.mark.skipif(not ROOT, reason="only root can mount a small disk")
def test_a_disk_that_fills_at_any_step_loses_nothing(gvisor):
    gvisor.write(gvisor.config / "config", "[limit]\ndisk-floor = 0\n")
    state = gvisor.state
    gvisor.host(f"mkdir -p {state}")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "small", state], check=True)
    try:
        gvisor.own(state)
        session = start_keeper(gvisor)
        kept, outcomes = "a", []
        for pages in (0, 1, 2, 4, 16, 4096):
            free = shutil.disk_usage(state).free
            (state / "filler").write_bytes(bytes(free - 4096 * pages))
            done = session.run("hibernate", status=None)
            (state / "filler").unlink()
            outcomes.append(done.returncode)
            assert done.returncode == 0 or "No space" in done.stderr
            kept += "x"
            say(session, "x", kept)
        assert outcomes[0] == 1 and outcomes[-1] == 0
        session.run("stop")
    finally:
        subprocess.run(["umount", "-l", state], check=True)


def test_only_a_session_that_is_idle_and_detached_hibernates_by_itself(gvisor):
    world = gvisor
    options = (*world.row, "--idle", "600ms")
    busy = world.start(*options, command=("sh", "-c", "sleep 1000; echo later"))
    published = world.start(*options, "--publish", "8123")
    spinning = world.start(*options, command=("sh", "-c", "while :; do :; done"))
    session = start_keeper(world, "--idle", "600ms")
    assert wait_until(lambda: hibernated(session), "its hibernation")["idle"]
    assert not hibernated(spinning)
    spinning.run("stop")

    world.tui("attach", session.name).wait("kept <a>")
    idle = world.start(*options)
    wait_until(lambda: hibernated(idle), "a later session's hibernation")
    assert not any(map(hibernated, (session, busy, published)))


def test_on_other_rows_the_agent_restarts_in_its_own_conversation(world, serve):
    server = serve()
    agent = world.write(
        world.root / "bin/tool",
        f'#!/bin/sh\ncurl -s -H "X-Chat: chat-of-$BELLGLASS_SESSION" {server.url}\n'
        r'printf "\033[?2004h"; '
        'echo "kept <$* $MINE>"; while read -r line; do line=${line#*0~};'
        ' echo "kept <${line%?[[]201~}>"; done\n',
        0o755,
    )
    world.write(
        world.config / "profiles/tool",
        "[conversation]\nresume = --chat ${ID}\nheader = x-chat\n[sandbox]\nenv = MINE\n",
    )
    options = ("--grant", "TOKEN@mock.test", *server.options, "--ro", agent.parent)
    command = (agent, "--model", "big", "the first prompt")
    for name in ("one", "two"):
        world.start(*options, "--name", name, command=command, env={"TOKEN": KEY, "MINE": name})
        say(Session(world, name), "a", "a")
    session = Session(world, "one")
    assert "without its memory" in session.run("hibernate").stderr
    assert "in its own conversation" in say(session, "b", "b").stderr
    assert "kept <--chat chat-of-one --model big one>" in screen(session)

    session.run("stop")
    assert "in its own conversation" in session.run("resume", "--detach", env={"TOKEN": KEY}).stderr
    session = world.start(command=KEEPER)
    assert "--restart" in session.run("hibernate", status=1).stderr
    session.run("hibernate", "--restart")
    assert "from its beginning" in say(session, "c", "c").stderr


@pytest.mark.parametrize(
    "setting", ["[checkpoint]\nshare = always", "[sandbox]\ntransport = synced"]
)
def test_a_staged_session_keeps_its_tree_and_its_open_files(gvisor, setting):
    gvisor.write(gvisor.config / "config", setting + "\n")
    gvisor.write("log", "first\n")
    gvisor.git_init()
    script = 'exec 3>> log; while read -r line; do echo "$line" >&3; echo "kept <$line>"; done'
    session = gvisor.start(*gvisor.row, "--staged", command=("sh", "-c", script))
    say(session, "a", "a")
    session.run("hibernate")
    assert "restarted" not in say(session, "b", "b").stderr
    assert session.sh("cat log; git status -s").stdout == "first\na\nb\n M log\n"
    assert gvisor.read("log") == "first\n"


def test_a_program_in_the_kept_layer_is_watched_too(gvisor):
    options = image(gvisor, "sh cp mv")
    gvisor.sh("cp /usr/bin/sh /usr/bin/mine", *gvisor.row, *options)
    session = gvisor.start(*gvisor.row, *options, command=("mine", *KEEPER[1:]))
    say(session, "a", "a")
    session.run("hibernate")
    say(session, "b", "ab")
    session.run("hibernate")
    gvisor.sh("cp /usr/bin/cp /usr/bin/mine", *gvisor.row, *options)
    assert "/usr/bin/mine has changed" in session.sh("true", status=1).stderr


@pytest.mark.slow
def test_a_machine_that_is_stopped_while_hibernated_keeps_what_it_installed(machine):
    options = (*machine.row, *image(machine, "sh cat"))
    session = machine.start(*options, command=KEEPER)
    session.sh("echo installed > /usr/bin/mine")
    session.run("hibernate")
    session.run("stop")
    assert not hibernated(session) and not list(folder(session).glob("memory/*"))
    assert machine.sh("cat /usr/bin/mine", *options, timeout=200).stdout == "installed\n"
