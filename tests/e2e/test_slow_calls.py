"""The supervisor serves its clients while a call to a guest or an engine is open.

Each test stops the process that has to answer, so the order of events is the proof.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import select
import signal
import struct
import termios
from pathlib import Path

import pytest
from harness import wait_until
from rows import ROOT, SLOW, only, world_of

PIDFD_GETFD = 438


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: "\nState:\tT" in Path(f"/proc/{pid}/status").read_text(), "the stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def unread(pid, fd):
    """How many bytes wait in a socket of another process."""
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, process := os.pidfd_open(pid))
        stack.callback(os.close, sock := ctypes.CDLL(None).syscall(PIDFD_GETFD, process, fd, 0))
        return struct.unpack("i", fcntl.ioctl(sock, termios.FIONREAD, bytes(4)))[0]


def with_word(session, word):
    """The session's processes that have this among their arguments."""
    found = []
    for pid in session.processes():
        with contextlib.suppress(OSError):
            found += [pid] * (word in Path(f"/proc/{pid}/cmdline").read_text().split("\0"))
    return found


def ask(session, op, **args):
    """Make a call on a connection of its own, without waiting for the answer."""
    control = session.connect()
    control.socket.sendall(json.dumps({"call": 1, "op": op, **args}).encode() + b"\n")
    return control


def answered(control):
    return bool(select.select([control.socket], [], [], 0)[0])


def assert_live(session):
    assert session.connect().get("session")["name"] == session.name
    terminal = session.world.tui("attach", session.name)
    terminal.wait("ready")
    terminal.keys("ping", "Enter")
    terminal.wait("got ping")


def start(world, row):
    script = 'echo ready; while read -r word; do echo "got $word"; done'
    session = world.start("--row", row, command=("sh", "-c", script))
    session.run("checkpoint")
    return session


def test_the_screen_and_the_socket_are_live_while_the_guest_is_called(world):
    session = start(world, SLOW.name)
    init = with_word(session, "slow")[0]
    with stopped(init):
        call = ask(session, "exec", argv=["true"])
        wait_until(lambda: unread(init, 0), "the call to reach the guest")
        assert_live(session)
        assert not answered(call)
    assert call.receive()["task"] == 1


ENGINES = {
    "gvisor": ("boot", lambda session, pid: with_word(session, "pause")),
    "qemu-virtiofs": ("-machine", lambda session, pid: unread(pid, 3)),
}


@pytest.mark.parametrize(
    "case", [c for c in only(*ENGINES) if c.values[0][1] == ("root" if ROOT else "user")]
)
def test_the_screen_and_the_socket_are_live_while_the_engine_is_called(program, case):
    row, who = case
    word, is_called = ENGINES[row.name]
    with world_of(program, who) as world:
        session = start(world, row.name)
        engine = with_word(session, word)[0]
        with stopped(engine):
            checkpoint = ask(session, "checkpoint")
            wait_until(lambda: is_called(session, engine), "the call to reach the engine")
            queued = ask(session, "exec", argv=["true"])
            assert session.connect().get("session")["name"] == session.name
            terminal = world.tui("attach", session.name)
            terminal.wait(session.name)
            assert not answered(checkpoint) and not answered(queued)
        assert "id" in checkpoint.receive() and queued.receive()["task"] == 1
        assert_live(session)


def test_a_session_that_ends_during_a_call_answers_it(world):
    session = start(world, SLOW.name)
    init = with_word(session, "slow")[0]
    os.kill(init, signal.SIGSTOP)
    call = ask(session, "exec", argv=["true"])
    wait_until(lambda: unread(init, 0), "the call to reach the guest")
    os.kill(init, signal.SIGKILL)
    answer = call.receive()
    assert answer["status"] == 125 and "first process is gone" in answer["why"]
    assert wait_until(lambda: session.record().get("status"), "the session's end") == 125


def test_a_stop_during_a_call_answers_it_and_those_queued_behind(world):
    session = start(world, SLOW.name)
    init = with_word(session, "slow")[0]
    with stopped(init):
        first = ask(session, "exec", argv=["true"])
        wait_until(lambda: unread(init, 0), "the call to reach the guest")
        queued = [ask(session, "exec", argv=["true"]), ask(session, "checkpoint")]
        session.connect().call("stop")
        assert first.receive()["why"] == queued[0].receive()["why"] == "the session has ended"
    assert "call" in queued[1].receive()
    assert wait_until(lambda: session.record().get("status"), "the session's end") == 137


def test_a_task_can_be_waited_for_after_its_first_waiter_has_left(world):
    session = world.start("--row", "confined")
    control = session.connect()
    task = control.call("exec", argv=["sleep", "infinity"], screen=True)["task"]
    first = ask(session, "task-wait", task=task)
    first.get("session")
    assert "another client" in control.call("task-wait", task=task)["error"]
    first.close()
    control.call("task-signal", task=task, signal=int(signal.SIGTERM))
    assert control.call("task-wait", task=task)["status"] == 128 + signal.SIGTERM


def test_users_are_not_shown_the_slow_row(world):
    refusal = world.sh("true", "--row", "test-slo", status=None).stderr
    texts = [refusal, world.run("manual").stdout, world.run("doctor", status=None).stdout]
    assert all("confined" in text and SLOW.name not in text for text in texts)
