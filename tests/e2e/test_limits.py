"""The limits that every session has. Each load is bounded, at a little over a small limit."""

import os
import re
import time
from pathlib import Path

import pytest
from harness import wait_until
from test_checkpoints import mount, needs_root  # noqa: F401
from test_rows import on, on_rows  # noqa: F401
from wire_servers import python

HOG = "import time\n{1}\nheld = b'x' * {0}\ntime.sleep(60)"
WAIT = "import os; os.mkfifo('/tmp/go'); print('up'); open('/tmp/go').read()"
THREADS = """import threading, time
threading.stack_size(1 << 16)
try:
    for made in range({}):
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
except RuntimeError:
    pass
print(made)
sum(range(3_000_000))
time.sleep(60)"""


def configure(world, text="share = 1"):
    world.write(world.config / "config", f"[limit]\n{text}\n")


def limits(session):
    return session.connect().get("isolation")["limits"]


def wait_notice(session, words):
    def found():
        return [n["text"] for n in session.journal("notice") if words in n["text"]]

    return wait_until(found, f"a notice with {words!r}")[0]


def wait_idle(session):
    status = Path(f"/proc/{session.record()['pid']}/status")

    def sleeps_through():
        before = re.findall(r"ctxt_switches:.*", status.read_text())
        time.sleep(1.2)
        return re.findall(r"ctxt_switches:.*", status.read_text()) == before

    wait_until(sleeps_through, "a second with no wake-up")


@on_rows("confined", who="user")
def test_defaults_are_shown_and_leave_address_space_alone(on):  # noqa: F811
    session = on.start()
    shown = limits(session)
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0 < shown["memory"] <= machine * 0.75 and 0 < shown["disk_floor"] <= 1 << 30
    script = "bash -c 'ulimit -Hu; ulimit -v; ulimit -d'; cat /proc/self/oom_score_adj"
    *ulimits, score = session.sh(script).stdout.split()
    assert ulimits == [str(shown["pids"]), "unlimited", "unlimited"] and int(score) >= 500
    terminal = on.tui("attach", session.name)
    terminal.wait("confined")
    terminal.prefix("m")
    terminal.wait(f"of memory, {shown['pids']} processes, leaves")
    configure(on, "share = 100\ndisk-floor = 0")
    assert limits(on.start()) == {}


@on_rows("confined", "rootless", who="user")
def test_the_program_that_passes_the_memory_limit_is_killed(on):  # noqa: F811
    configure(on)
    session = on.start(*on.row)
    most = limits(session)["memory"]
    hog = session.spawn(python(HOG.format(most + (20 << 20), "")))
    assert "killed " in wait_notice(session, "passed its memory limit")
    assert hog.wait(30) != 0
    assert int(session.sh("cat /proc/self/oom_score_adj").stdout) >= 500


@on_rows("gvisor")
def test_gvisor_ends_at_the_memory_limit(on):  # noqa: F811
    configure(on)
    most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 100
    hog = f"import time\nheld = b'x' * {most + (20 << 20)}\ntime.sleep(30)"
    done = on.sh(f"echo runs; {python(hog)}", *on.row, status=None)
    assert done.stdout == "runs\n" and "memory limit" in done.stderr


@on_rows("confined", who="user")
def test_an_idle_session_sleeps_until_a_program_grows(on):  # noqa: F811
    configure(on)
    session = on.start()
    most = limits(session)["memory"]
    # Six processes share pages, which would pass the limit if each were charged for them.
    shares = f"import os, time\nheld = b'x' * {most // 4}\nfor _ in range(5):\n"
    sharer = session.spawn(python(shares + " if not os.fork(): break\ntime.sleep(60)"))
    hog = session.spawn(python(HOG.format(most, WAIT)))
    assert hog.stdout.readline() == "up\n"
    opener = session.spawn("read go; : >/tmp/go; read end")
    wait_idle(session)
    opener.stdin.write("\n")
    opener.stdin.flush()
    assert hog.wait(30) == 137 and sharer.poll() is None
    assert "killed python3" in wait_notice(session, "passed its memory limit")


@on_rows("confined", "container")
def test_forks_fail_at_the_limit(on):  # noqa: F811
    configure(on)
    session = on.start(*on.row)
    most = limits(session)["pids"]
    made = session.spawn(python(THREADS.format(most + 20))).stdout.readline()
    assert most - 10 < int(made) < most
    assert str(most) in wait_notice(session, "processes and threads")


def test_a_session_whose_forks_cannot_fail_ends_past_the_limit(world):
    configure(world)
    said = world.sh(python(THREADS.format(250)), "--row", "process", status=125).stderr
    assert "passed its limit of" in said and "limit.share" in said


def test_a_large_sandbox_gives_way_when_the_machine_runs_out(world):
    sizes = "MemTotal: 200000 kB\nMemAvailable: {} kB\nAnonPages: 190000 kB\n"
    lie = 'mount --bind meminfo /proc/meminfo; exec "$0" --headless --row process sh -c "$1"'
    for spare, seconds, status in ((100000, 0.5, 0), (1000, 30, 137)):
        world.write("meminfo", sizes.format(spare))
        hog = python(f"import time\nheld = b'x' * (60 << 20)\ntime.sleep({seconds})")
        done = world.call(["unshare", "-rm", "sh", "-ec", lie, world.program, hog], status=status)
        assert ("the machine is out of memory" in done.stderr) == bool(status)


@on_rows("confined", who="user")
def test_tmp_has_a_size(on):  # noqa: F811
    configure(on)
    session = on.start()
    most = limits(session)["memory"]
    assert "No space" in session.sh(f"head -c {most} /dev/zero >/tmp/x", status=1).stderr
    wait_notice(session, "/tmp in the sandbox is full")
    session.sh("rm /tmp/x; echo fits >/tmp/x")


@needs_root
@pytest.mark.parametrize("fill", ["head -c 12M /dev/zero >big", "fallocate -l 12M big"])
def test_the_guard_leaves_the_floor_free(world, mount, fill):  # noqa: F811
    mount(world.workspace, "16m")
    configure(world, "disk-floor = 8M")
    script = f"{fill} || echo refused; stat -fc '%a' .; rm big; head -c 2M /dev/zero >small"
    done = world.sh(script, "--transport", "served")
    word, blocks = done.stdout.split()
    assert word == "refused" and int(blocks) * 4096 >= 8 << 20
    assert "limit.disk-floor" in done.stderr


def test_a_program_that_fills_a_disk_past_the_guard_is_killed(world):
    if world.host("stat -fc %T .").strip() == "tmpfs":
        pytest.skip("the kernel does not count writes to a tmpfs")
    configure(world, "disk-floor = 1000T")
    writer = """import os, time
with open(os.environ["HOME"] + "/big", "wb", 0) as file:
    for _ in range({}):
        file.write(bytes({}))
        time.sleep(0.01)"""
    world.sh(python(writer.format(50, 1000)))
    said = world.sh(python(writer.format(300, 1 << 20)), status=137).stderr
    assert "killed python3: it was filling the disk" in said
