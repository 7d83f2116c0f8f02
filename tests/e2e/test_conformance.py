"""What every row must do, for root and for an ordinary user. Most tests share one session a row."""

import fcntl
import functools
import hashlib
import os
import pty
import select
import signal
import socket
import stat
import struct
import termios
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import DEADLINE, alive, wait_until
from rows import ROWS, SLOW, cases, verdicts, world_of
from servers import Server

TOKEN = "tok-0123456789abcdefghijklmnopqrstuv"
CANARY = "canary-7f3a"


def open_box(world, row, ca):
    open_server, keyed_server = Server("open.test"), Server("keyed.test", ca)
    world.write("kept.txt", "one\n")
    world.git_init()
    world.write("hidden.txt", CANARY)
    world.write(world.home / ".ssh/id_test", CANARY)
    world.write(world.home / "outside.txt", CANARY)
    options = ["--row", row.name, "--grant", "TOKEN@keyed.test", "--deny", "*.denied.test"]
    options += ["--hide", "hidden.txt"] if row.contains else []
    options += open_server.options + keyed_server.options
    session = world.start(*options, env={"TOKEN": TOKEN, "UNLISTED": CANARY})
    yield SimpleNamespace(
        row=row, world=world, session=session, open=open_server, keyed=keyed_server
    )
    open_server.close()
    keyed_server.close()


@pytest.fixture(scope="module", params=cases(rows=[*ROWS, SLOW]))
def box(request, program, ca):
    row, who = request.param
    with world_of(program, who) as world:
        yield from open_box(world, row, ca)


def test_measured_cells_are_the_rows(box):
    measured = box.session.connect().get("isolation")
    assert verdicts(measured) == box.row.expected
    assert measured["uid"] == int(box.session.sh("id -u").stdout)


def test_exec_has_the_commands_stdio_and_status(box):
    done = box.session.sh("cat; pwd; echo err >/dev/stderr; exit 7", input="in\n", status=7)
    assert (done.stdout, done.stderr) == (f"in\n{box.world.workspace}\n", "err\n")
    box.session.sh("kill -TERM $$", status=143)
    box.session.run("exec", "--", "no-such-program", status=127)
    box.session.run("exec", "--", "./kept.txt", status=126)


def test_bytes_pass_unchanged_both_ways(box):
    data = hashlib.shake_128(b"rows").digest(1 << 20)
    assert box.session.run("exec", "--", "cat", input=data).stdout == data


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        assert select.select([terminal], [], [], DEADLINE)[0], f"no {text} in {seen}"
        seen += os.read(terminal, 4096)


def test_terminal_is_resized_and_interrupted(box):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    script = "trap 'stty size' WINCH; trap 'exit 9' INT; stty size; while :; do sleep 0.05; done"
    argv = [box.world.program, "exec", box.session.name, "--", "sh", "-c", script]
    client = box.world.spawn(argv, stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        read_until(ours, b"24 80")
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 31, 99, 0, 0))
        client.send_signal(signal.SIGWINCH)
        read_until(ours, b"31 99")
        os.write(ours, b"\x03")
        assert client.wait(DEADLINE) == 9
    finally:
        os.close(ours)
        os.close(theirs)


def test_signals_reach_the_command(box):
    client = box.session.spawn("trap 'exit 5' TERM; echo up; while :; do sleep 0.05; done")
    assert client.stdout.readline() == "up\n"
    client.terminate()
    assert client.wait(DEADLINE) == 5


def test_edits_are_the_users_and_show_in_the_diff(box):
    box.session.sh("echo fresh > made.txt")
    wait_until(lambda: "+fresh" in box.session.run("diff").stdout, "the edit in the diff")
    made = (box.world.workspace / "made.txt").stat()
    assert (made.st_uid, made.st_gid) == (box.world.uid, box.world.gid)


def test_rollback_is_seen_inside_at_once(box):
    number = box.session.run("checkpoint").stdout.strip()
    assert box.session.sh("echo two > kept.txt; touch extra; cat kept.txt").stdout == "two\n"
    box.session.run("rollback", number, "--yes")
    assert box.session.sh("cat kept.txt; test ! -e extra").stdout == "one\n"
    assert box.world.read("kept.txt") == "one\n"


def test_a_connection_is_held_until_it_is_approved(box):
    client = box.session.spawn(f"curl -sS {box.open.url}")
    (request,) = box.session.wait_pending()
    assert (request["host"], request["port"], request["program"]) == ("open.test", 80, "curl")
    assert box.open.connections == 0
    box.session.run("approve", request["id"])
    assert client.stdout.read() == "hello from open.test\n"


def test_a_secret_is_swapped_outside(box):
    script = f'echo "$TOKEN"; curl -sS -H "Authorization: Bearer $TOKEN" {box.keyed.url}'
    placeholder, answer = box.session.sh(script).stdout.splitlines()
    assert placeholder not in ("", TOKEN) and answer == "hello from keyed.test"
    assert box.keyed.requests[-1].headers["Authorization"] == f"Bearer {TOKEN}"


def test_the_host_is_out_of_reach_only_where_the_row_contains(box):
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        script = f"""cat hidden.txt ~/.ssh/id_test ~/outside.txt; echo "$UNLISTED"
            bash -c ': >/dev/tcp/127.0.0.1/{port}' && echo {CANARY}
            grep -qs python /proc/{os.getpid()}/cmdline && echo {CANARY}; true"""
        found = box.session.sh(script).stdout.count(CANARY)
    assert found == (0 if box.row.contains else 6)


def test_the_workspace_cannot_be_armed(box):
    script = """cp /bin/true plain; cp plain armed; chmod 700 plain
        chmod 6755 armed; mknod node c 1 3; git config core.pager more
        echo more > .git/hooks/post-merge; mv .git .git-moved && mv .git-moved .git; true"""
    agent = box.session.spawn(script)

    def all_denied():
        ended, pending = agent.poll() is not None, box.session.json("pending")
        for request in pending:
            box.session.run("deny", request["id"])
        return ended and not pending

    wait_until(all_denied, "the script to end")
    box.session.run("checkpoint")
    here = box.world.workspace
    assert stat.S_IMODE((here / "plain").stat().st_mode) == 0o700
    # A copy may have carried the hook over while it was still empty, and so runs nothing.
    hook = here / ".git/hooks/post-merge"
    harm = [
        bool((here / "armed").stat().st_mode & 0o6000),
        "more" in box.world.read(".git/config"),
        hook.exists() and hook.stat().st_size > 0,
    ]
    assert harm == [not box.row.contains] * 3
    assert not box.row.contains or not (here / "node").is_char_device()


def test_what_is_hidden_or_masked_stays_so_after_a_rename_on_the_host(box):
    box.world.host(f"echo {CANARY} > h; mv h hidden.txt")
    box.world.host(f"echo API_TOKEN={CANARY}-0123456789abcdef > e; mv e .env")
    shown = box.session.sh("echo DEBUG=1 >> .env; cat hidden.txt .env; true").stdout
    assert "API_TOKEN=" in shown and shown.count(CANARY) == (0 if box.row.contains else 2)
    assert box.world.read(".env") == f"API_TOKEN={CANARY}-0123456789abcdef\nDEBUG=1\n"


def test_where_there_is_a_guard_a_rollback_keeps_the_users_edit(box):
    number = box.session.run("checkpoint").stdout.strip()
    box.session.sh("mkdir -p node_modules; echo agent | tee theirs > node_modules/theirs")
    box.world.write("mine", "user\n")
    box.session.run("rollback", number, "--yes")
    left = box.session.sh("cat mine theirs node_modules/theirs; true").stdout
    assert left == "user\n" if box.row.contains else not (box.world.workspace / "theirs").exists()


def test_servers_inside_work_while_the_way_out_is_denied(box):
    script = """import socket
for family, host in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
    with socket.create_server((host, 0), family=family) as server:
        socket.create_connection(server.getsockname()[:2]).send(b"x")
        print(server.accept()[0].recv(1).decode())"""
    assert box.session.run("exec", "--", "python3", "-Sc", script).stdout == "x\nx\n"
    box.session.sh("curl -fsS http://a.denied.test", status=None)
    entry = wait_until(
        lambda: [e for e in box.session.journal("net") if e["host"] == "a.denied.test"], "a denial"
    )[-1]
    assert entry["verdict"] == "denied"


def leftovers(world, pid):
    mounts = Path("/proc/self/mountinfo").read_text()
    groups = Path("/sys/fs/cgroup")
    own = [
        groups / names.removeprefix("name=") / path.lstrip("/")
        for _, names, path in (
            line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()
        )
    ]
    places = [groups, groups / "unified", *own, *(group.parent for group in own)]
    return [g for place in places for g in place.glob(f"bellglass-{pid}-*")] + [
        line for line in mounts.splitlines() if str(world.root) in line
    ]


def test_nothing_survives_kill_9_of_the_supervisor(box):
    session = box.world.start("--row", box.row.name)
    session.sh("(setsid sh -c 'trap \"\" TERM HUP; sleep 1000' </dev/null >/dev/null 2>&1 &)")
    session.run("checkpoint")
    supervisor, processes = session.record()["pid"], session.processes()
    before = sorted(os.listdir(box.world.workspace))
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not any(map(alive, processes)), lambda: f"the end of {processes}")
    left = functools.partial(leftovers, box.world, supervisor)
    wait_until(lambda: not left(), lambda: f"the end of {left()}")
    assert sorted(os.listdir(box.world.workspace)) == before
