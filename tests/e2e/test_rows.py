"""What the rows add to the conformance suite: their guards, limits and faults."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import alive, wait_until
from rows import ROOT, commands, only, world_of

needs_root = pytest.mark.skipif(not ROOT, reason="only root can make cgroups on every machine")


@pytest.fixture
def on(request, program):
    """A world, whose `row` holds the options that choose the parameter's row."""
    row, who = request.param
    with world_of(program, who) as world:
        world.row = ["--row", row.name]
        yield world


def on_rows(*names, who=None):
    chosen = [case for case in only(*names) if who in (None, case.values[0][1])]
    return pytest.mark.parametrize("on", chosen, indirect=True)


CALLS = """import ctypes, errno, fcntl, os, pty, socket, termios
libc = ctypes.CDLL(None, use_errno=True)
def attempt(name, action):
    try:
        failed = action() == -1 and ctypes.get_errno()
    except OSError as error:
        failed = error.errno
    print(name, errno.errorcode.get(failed, "ok"))
terminal = pty.openpty()[1]
attempt("size", lambda: fcntl.ioctl(terminal, termios.TIOCGWINSZ, bytes(8)))
attempt("inject", lambda: fcntl.ioctl(-1 % 2**20, termios.TIOCSTI, b"x"))
attempt("plain", lambda: os.open("plain", os.O_CREAT, 0o755))
attempt("setuid", lambda: os.open("setuid", os.O_CREAT, 0o4755))
attempt("fifo", lambda: os.mkfifo("fifo"))
attempt("whiteout", lambda: os.mknod("node", 0o020600, 0))
attempt("caps", lambda: os.setxattr("plain", "security.capability", b"\\0\\0\\0\\2" + bytes(16)))
attempt("userns", lambda: libc.unshare(0x10020000))
attempt("vsock", lambda: socket.socket(socket.AF_VSOCK))
"""


@on_rows("confined", "container", "rootless")
def test_the_filter_refuses_and_the_activity_shows_it(on):
    session = on.start(*on.row)
    said = session.run("exec", "--", "python3", "-Sc", CALLS).stdout.split()
    assert dict(zip(said[::2], said[1::2], strict=True)) == {
        **dict.fromkeys(["size", "plain", "fifo"], "ok"),
        **dict.fromkeys(["inject", "setuid", "whiteout", "caps", "userns"], "EPERM"),
        "vsock": "EAFNOSUPPORT",
    }
    session.sh("env true marker")
    activity = session.connect().get("activity")
    assert [p["command"] for p in activity["processes"]] == ["sleep infinity"]
    assert [c["command"] for c in activity["commands"]] == ["env true marker", "true marker"]
    assert {"ioctl", "unshare"} <= {b["call"] for b in activity["blocked"]}


def test_confined_gives_no_power_even_to_root(each_world):
    tool = each_world.write(each_world.home / "bin/tool", "#!/bin/sh\necho tool\n", 0o700)
    each_world.home.chmod(0o700)
    script = """id -u; tool; grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status | cut -f2
        for path in /etc/shadow /sys/kernel /proc/1/environ; do test -r $path && echo $path; done
        for path in /proc/sys/kernel/core_pattern /usr / ~/bin; do test -w $path && echo $path; done
        ls /proc/self/fd | wc -l"""
    path = f"{tool.parent}:{each_world.env['PATH']}"
    with open(tool) as leaked:
        argv = [each_world.program, "--headless", "--", "sh", "-c", script]
        done = each_world.spawn(argv, env={"PATH": path}, pass_fds=[leaked.fileno()])
        said = done.communicate("")[0].split()
    assert said == [str(each_world.uid or 1000), "tool", "0" * 16, "0" * 16, "1", "4"]


@needs_root
@on_rows("confined", "container", who="root")
def test_root_in_a_users_folder_makes_that_users_files(on):
    os.chown(on.workspace, 4321, 4322)
    on.sh("touch made", *on.row)
    made = (on.workspace / "made").stat()
    assert (made.st_uid, made.st_gid) == (4321, 4322)


@on_rows("container", "rootless", "gvisor")
def test_the_system_has_a_layer_that_is_thrown_away(on):
    script = "test ! -e $f && echo new > $f && cat $f && stat -c %s $f"
    for _ in range(2):
        assert on.sh(f"f=/usr/local/bin/layered; {script}", *on.row).stdout == "new\n4\n"
    assert not Path("/usr/local/bin/layered").exists()


SHORT_LIVED = """
bash -c 'echo > /dev/udp/203.0.113.9/9' 2>/dev/null || echo refused
getent hosts brief.test > /dev/null
python3 -Sc 'import socket; socket.create_connection(("2001:db8::1", 7)).close()'
"""


def test_programs_that_have_ended_are_still_named(world):
    session = world.start("--unanswered", "deny")
    assert session.sh(SHORT_LIVED).stdout == "refused\n"
    wanted = {("203.0.113.9", "bash"), ("brief.test", "getent"), ("2001:db8::1", "python3")}

    def seen():
        return {(entry.get("host"), entry.get("program")) for entry in session.journal()}

    wait_until(lambda: wanted <= seen(), lambda: f"{wanted} in {seen()}")


@on_rows("confined", "rootless", "gvisor", who="user")
def test_network_none_leaves_only_the_loopback(on):
    script = """import socket
socket.create_connection((server := socket.create_server(("127.0.0.1", 0))).getsockname())
print(socket.socket().connect_ex(("203.0.113.9", 80)) != 0)"""
    done = on.run(*on.row, "--network", "none", "--", "python3", "-Sc", script)
    assert done.stdout == "True\n"
    (session,) = on.sessions()
    assert session.journal("isolation")[0]["network"]["verdict"] == "none"
    assert session.journal("net") == []


def test_the_process_row_reports_what_it_cannot_enforce(world, serve):
    assert "no boundary" in world.sh("true", "--row=process", "--network=none", status=125).stderr
    server = serve(tls=False)
    world.sh(f"curl -s --noproxy '*' http://127.0.0.1:{server.port}", "--row", "process")
    entries = world.sessions()[-1].journal()
    assert [e["program"] for e in entries if e.get("port") == server.port] == ["curl"]


WRITER = """import os, signal, threading
signal.signal(signal.SIGCONT, lambda *_: open("continued", "w"))
def write():
    n = 0
    while n := n + 1:
        for name in "a", "z":
            with open("next", "w") as file:
                file.write(str(n))
            os.rename("next", name)
threading.Thread(target=write).start()
"""


@on_rows("process", "confined")
def test_a_checkpoint_is_cut_while_every_thread_is_still(on):
    """Root freezes by cgroup and a user by ptrace. Between a and z lies much else to read."""
    session = on.start(*on.row, command=["python3", "-Sc", WRITER])
    wait_until((on.workspace / "z").exists, "the writer")
    on.write("m", os.urandom(4 << 20))
    number = session.run("checkpoint").stdout.strip()
    after = on.read("z")
    wait_until(lambda: on.read("z") != after, "the writer to go on")
    session.run("stop")
    assert not (on.workspace / "continued").exists()
    session.run("rollback", number, "--yes")
    assert int(on.read("a")) - int(on.read("z")) in (0, 1)


@needs_root
@on_rows("confined", "rootless", "gvisor", who="root")
def test_limits_hold_and_leave_no_cgroup(on):
    limits = ["--memory", "200M", "--pids", "12", "--cpus", "1.5"]
    session = on.start(*on.row, *limits)
    supervisor, processes = session.record()["pid"], session.processes()
    forks = "for i in $(seq {}); do sleep 0.3 & done; wait"
    session.sh(forks.format(5))
    assert "fork" in session.sh(forks.format(20), status=None).stderr
    wait_until(lambda: commands(session) == ["sleep infinity"], "their end")
    session.sh("python3 -Sc 'b\"x\" * (20 << 20)'")
    groups = list(Path("/sys/fs/cgroup").glob(f"**/bellglass-{supervisor}-*"))
    quotas = [f.read_text() for g in groups for f in g.glob("cpu.*") if f.name in QUOTAS]
    assert [quota.split()[0] for quota in quotas] == ["150000"]
    assert session.sh("python3 -Sc 'b\"x\" * (400 << 20)'", status=None).returncode != 0
    if alive(supervisor):
        os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not any(map(alive, processes)), "the sandbox to end")
    wait_until(lambda: not any(map(Path.exists, groups)), "the cgroups to go")


QUOTAS = ("cpu.max", "cpu.cfs_quota_us")


def test_a_limit_that_cannot_be_enforced_stops_the_start(world):
    done = world.sh("touch ran", "--io", "1M/s", "-C", "/dev/shm", status=125)
    assert "--io cannot be enforced" in done.stderr
    for option, value in (
        ("--cpus", "fast"),
        ("--memory", "1k"),
        ("--pids", "0"),
        ("--row", "confind"),
    ):
        assert option in world.sh("true", option, value, status=125).stderr


def test_usage_ticks_while_busy_and_then_rests(world):
    session = world.start()
    busy = session.spawn("echo up; while :; do :; done")
    busy.stdout.readline()
    control = session.connect()
    control.call("watch", topics=["usage"])
    assert control.wait_event("usage", lambda usage: usage["cpu"] > 0)["memory"] > 0
    busy.terminate()
    control.wait_event("usage", lambda usage: usage["cpu"] < 3)
    control.socket.settimeout(1.5)
    with pytest.raises(TimeoutError):
        control.receive()


@pytest.mark.parametrize(("row", "engine"), [("rootless", "runc"), ("gvisor", "runsc")])
def test_a_failing_engine_is_quoted_and_never_taken_from_the_workspace(world, row, engine):
    script = "#!/bin/sh\necho 'the engine is on fire' >&2\nexit 3\n"
    outside = world.write(world.root / "bin" / engine, script, 0o755)
    inside = world.write(f"bin/{engine}", script.replace("on fire", "planted"), 0o755)
    env = {"PATH": f"{inside.parent}:{outside.parent}:{world.env['PATH']}"}
    assert (
        "the engine is on fire" in world.sh("touch ran", "--row", row, env=env, status=125).stderr
    )
    assert not (world.workspace / "ran").exists()


@pytest.mark.slow
@on_rows("rootless", who="user")
def test_a_start_waits_for_a_slow_engine_and_a_slow_git(on):
    on.git_init()
    for name, seconds in ("runc", 35), ("git", 6):
        late = f'case "$*" in *--detach* | *--show-origin*) sleep {seconds} ;; esac'
        script = f'#!/bin/sh\n{late}\nexec {shutil.which(name, path=on.env["PATH"])} "$@"\n'
        on.write(on.root / "bin" / name, script, 0o755)
    env = {"PATH": f"{on.root}/bin:{on.env['PATH']}"}
    assert on.sh("/usr/bin/git config user.name", *on.row, env=env, timeout=300).stdout == "Test\n"


@on_rows("gvisor")
def test_a_path_that_no_bundle_can_spell_is_refused_with_a_row_that_can(on):
    folder = on.write(on.root / "odd-\udcff/file", "here").parent
    assert "--row confined" in on.sh("true", *on.row, "--ro", folder, status=125).stderr
    on.sh("cp file copy", *on.row, "-C", folder)
    assert (folder / "copy").read_text() == "here"
    assert on.sh("cat file", "-C", folder).stdout == "here"


def test_without_user_namespaces_the_cause_and_fix_are_named(world):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    argv = ["unshare", "-Ur", "sh", "-c", forbid, "sh", world.program, "--", "touch", "ran"]
    assert "sysctl user.max_user_namespaces" in world.call(argv, status=125).stderr
    assert not (world.workspace / "ran").exists()


def test_an_ordinary_user_is_told_that_container_needs_root(world):
    assert "--row rootless" in world.sh("true", "--row", "container", status=125).stderr
