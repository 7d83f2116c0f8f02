"""The checkpoint worker: its jail, its replacement, and how long it may keep the agent frozen."""

import os
import signal
import time

import pytest
from harness import alive, wait_until
from test_checkpoints import BARE, checkpoint, configure, roll_back, store_of, worker_of

GUARDS = pytest.mark.parametrize("how", [(), BARE], ids=["guarded", "bare"])


def hold_store(world):
    holder = world.spawn(["flock", store_of(world), "sh", "-c", "echo; read x"])
    holder.stdout.readline()
    return holder


def refs_of(world):
    (refs,) = store_of(world).glob("refs/sessions/*")
    return refs


def notices(session):
    return "\n".join(entry["text"] for entry in session.journal("notice"))


def begin(session, request):
    """Sends a call, and returns once the supervisor has taken it up."""
    control = session.connect()
    control.socket.sendall(request + b"\n")
    control.get("session")
    return control


@GUARDS
@pytest.mark.parametrize("signo", [signal.SIGSTOP, signal.SIGKILL], ids=["hung", "died"])
def test_a_worker_that_is_lost_is_replaced_and_no_work_with_it(world, how, signo):
    world.write("f", "old\n")
    session = world.start(*how)
    session.sh("echo first > f")
    first, worker = checkpoint(session), worker_of(session)
    os.kill(worker, signo)
    session.sh("echo second > f")
    if signo == signal.SIGSTOP:
        # It succeeds if the board's count of the changes was ahead of it, and failed in its place.
        done = session.run("checkpoint", status=None)
        assert "worker hung; try again" in done.stderr or "worker hung" in notices(session)
    wait_until(lambda: "was started again" in notices(session) and not alive(worker))
    second = checkpoint(session)
    for number, text in [(first, "first\n"), (0, "old\n"), (second, "second\n")]:
        roll_back(session, number)
        assert session.sh("cat f").stdout == text


def test_a_worker_that_is_stuck_is_replaced_and_the_freeze_ends_sooner(world):
    configure(world, timeout="1s")
    session = world.start()
    checkpoint(session)
    worker, control = worker_of(session), session.connect()
    # It blocks in opening this, which it does only once the sandbox is frozen.
    stuck = store_of(world) / "rollback.json"
    os.mkfifo(stuck)
    control.socket.sendall(b'{"call": 9, "op": "checkpoint"}\n')
    wait_until(lambda: "checkpoint is taking too long" in notices(session))
    stuck.unlink()
    assert session.sh("echo runs").stdout == "runs\n"
    assert "worker hung" in control.receive()["error"]
    assert checkpoint(session) == 2 and worker_of(session) != worker


def test_a_rollback_cannot_keep_the_agent_frozen(world):
    configure(world, timeout="1s")
    world.write("f", "old\n")
    session = world.start()
    session.sh("echo new > f")
    checkpoint(session)
    # The worker reads the journal for its report, and this time the read never ends.
    (journal,) = world.state.glob("sessions/*/journal.jsonl")
    kept = journal.rename(journal.with_suffix(".kept"))
    os.mkfifo(journal)
    os.kill(worker_of(session), signal.SIGKILL)
    control = session.connect()
    wait_until(lambda: "started again" in str(control.get("notices")))
    wait_until(lambda: "files" in control.call("changes"))
    assert "worker hung" in control.call("rollback", id=0)["error"]
    assert "rollback is taking too long" in str(control.get("notices"))
    assert session.sh("cat f").stdout == "new\n"
    kept.rename(journal)


def test_a_rollback_that_loses_its_worker_is_finished_in_the_same_freeze(world):
    for name in "a", "m", "z":
        world.write(name, "old\n")
    session = world.start()
    checkpoint(session)
    session.sh("echo new > a; seq 400000 > m; echo new > z")
    # With a second name, m must be copied before it is replaced, and opening the copy blocks.
    os.link(world.workspace / "m", world.home / "second")
    (log,) = world.state.glob("sessions/*/changes")
    world.call(["mkfifo", log / "unfinished"])
    agent = session.spawn("echo; until grep -q old a; do :; done; cat m z")
    agent.stdout.readline()
    control = begin(session, b'{"call": 9, "op": "rollback", "id": 0}')
    wait_until(lambda: world.read("a") == "old\n")
    assert world.read("z") == "new\n"
    worker = worker_of(session)
    os.kill(worker, signal.SIGSTOP)
    (log / "unfinished").unlink()
    os.kill(worker, signal.SIGKILL)
    assert "worker died" in control.receive()["error"]
    assert agent.stdout.read() == "old\nold\n"
    assert "finished a rollback that was cut short" in notices(session)


def test_a_holder_is_found_behind_many_descriptors(world):
    world.write(
        "hold.py",
        "import os, resource\n"
        "most = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 20000)\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))\n"
        "for _ in range(most - 20): os.dup(0)\n"
        "held = open('held', 'w'), open('held')\n"
        "print(flush=True); input()\n",
    )
    session = world.start()
    holder = session.spawn("exec python3 hold.py")
    holder.stdout.readline()
    holders = session.json("rollback", 0, "--dry-run")["holders"]
    assert [(h["path"], h["program"]) for h in holders] == [("held", "python3")]
    holder.stdin.close()


def test_a_worker_that_is_at_work_for_long_is_left_to_it(world):
    configure(world, timeout="1s")
    world.sh("true")
    holder = hold_store(world)
    session = world.start()
    worker, control, end = worker_of(session), session.connect(), time.monotonic() + 9
    # Longer than a silent worker is given. The first checkpoint waits all that time.
    wait_until(lambda: time.monotonic() > end or not alive(worker))
    assert control.get("changes")["starting"]
    holder.stdin.close()
    assert checkpoint(session) == 1 and worker_of(session) == worker


@GUARDS
@pytest.mark.parametrize("op", [b'"checkpoint"', b'"rollback", "id": 0'], ids=["save", "rollback"])
def test_a_busy_store_does_not_freeze_the_agent(world, how, op):
    session = world.start(*how)
    checkpoint(session)
    holder = hold_store(world)
    control = begin(session, b'{"call": 9, "op": %s}' % op)
    session.connect().call("screen-prompted", text="go on")
    assert session.sh("echo runs").stdout == "runs\n"
    holder.stdin.close()
    assert "error" not in control.receive()


def test_a_prompt_does_not_wait_for_a_busy_store(world):
    session = world.start()
    session.sh("echo first > f")
    checkpoint(session)
    holder = hold_store(world)
    session.connect().call("screen-prompted", text="go on")
    session.sh("echo second > f")
    holder.stdin.close()
    assert "-first\n+second\n" in session.run("diff", 2).stdout


def test_a_store_that_stays_busy_is_an_error(world):
    configure(world, timeout="1s")
    session = world.start()
    session.sh("echo new > f")
    checkpoint(session)
    holder = hold_store(world)
    for command in (["checkpoint"], ["rollback", 0, "--yes"]):
        said = session.run(*command, status=1).stderr
        assert "store is busy" in said and "checkpoint.timeout" in said
    assert session.sh("cat f").stdout == "new\n"
    holder.stdin.close()
    holder.wait()
    roll_back(session)
    assert os.listdir(world.workspace) == []


@pytest.mark.parametrize(
    ("folder", "allowed"), [("sessions/*", False), ("masks/*", False), ("sessions/*/changes", True)]
)
def test_the_worker_writes_only_where_it_must(world, folder, allowed):
    session = world.start()
    assert checkpoint(session) == 1
    (target,) = world.state.glob(folder)
    # With its refs moved here, the next checkpoint's is written among the session's own files.
    refs = refs_of(world)
    refs.rename(refs.with_name("aside"))
    refs.symlink_to(target)
    before = set(os.listdir(target))
    said = session.run("checkpoint", status=0 if allowed else 1).stderr
    assert ("2" in set(os.listdir(target)) - before) == allowed
    assert allowed or "Permission denied" in said or "cross-device" in said
    refs.unlink()
    refs.with_name("aside").rename(refs)


def test_only_the_worker_loads_libgit2(world):
    def loads(name):
        return "libgit2" in world.call(["ldd", world.program.parent / name]).stdout

    assert loads("bellglass-worker")
    assert not loads("bellglass") and not loads("bellglass-supervisor")
