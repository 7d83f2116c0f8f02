"""The served workspace is a real filesystem, in step with the host's, and outlives its server."""

import os
import re
import select
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harness import DEADLINE, wait_until
from rows import only, world_of

pytestmark = pytest.mark.skipif(
    not os.access("/dev/fuse", os.R_OK | os.W_OK), reason="this user cannot open /dev/fuse"
)
RANDOM_OPERATIONS = (Path(__file__).parent / "random_operations.py").read_text()
SHARING = only("confined", "container", "rootless", "gvisor")

# Runs each line that it is sent, and answers with its value or its error.
INTERPRETER = """
import errno, fcntl, mmap, os, sqlite3, sys
for line in sys.stdin:
    try:
        print(eval(line), flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
    except sqlite3.Error as error:
        print("refused:", error, flush=True)
"""


class Python:
    """One long-lived program, inside a session or, with none, on the host."""

    def __init__(self, world, session=None):
        inside = [world.program, "exec", session.name, "--"] if session else []
        self.process = world.spawn([*inside, "python3", "-c", INTERPRETER])

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def answer(self):
        return self.process.stdout.readline().rstrip("\n")

    def __call__(self, line):
        self.send(line)
        return self.answer()

    def until(self, line, value):
        wait_until(lambda: self(line) == value, lambda: f"{line} to be {value}, not {self(line)}")


@pytest.fixture
def session(world):
    return world.start("--transport", "served")


def server_of(session):
    def find():
        found = [pid for pid, name in session.processes().items() if name == "bellglass-fileserver"]
        return len(found) == 1 and found[0]

    return wait_until(find, "one file server")


def snapshot(top):
    def describe(path):
        st = path.lstat()
        if path.is_symlink():
            return os.readlink(path)
        return st.st_mode, st.st_nlink, stat.S_ISREG(st.st_mode) and path.read_bytes()

    return {path.relative_to(top): describe(path) for path in top.rglob("*")}


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_do_what_they_do_in_a_bare_directory(world, seed):
    bare = world.write(world.home / "bare/.keep", "").parent
    world.write(".keep", "")
    command = ["python3", "-c", RANDOM_OPERATIONS, seed, 3000]
    expected = world.call(command, cwd=bare).stdout.splitlines()
    served = world.run("--headless", "--transport", "served", "--", *command).stdout.splitlines()
    assert served == expected
    assert sum(not re.search(r" E[A-Z]+$", line) for line in expected) > 500
    assert snapshot(world.workspace) == snapshot(bare)


@pytest.mark.parametrize("case", SHARING)
def test_gits_habits_work_and_the_hosts_git_agrees(program, case):
    row, who = case
    with world_of(program, who) as world:
        for number in range(30):
            world.write(f"src/{number}.c", f"{number}\n")
        world.git_init()
        script = """set -e
            git checkout -qb topic; echo a >src/1.c; git commit -qam a
            git mv src lib; git commit -qm b
            git checkout -q main; echo c >top; git add top; git commit -qm c
            git checkout -q topic; git rebase -q main
            echo d >lib/2.c; git stash -q; git stash pop -q; git commit -qam d
            git worktree add -q trees/one main; git -C trees/one commit -qm e --allow-empty
            git worktree remove trees/one; git clone -q . copy; rm -rf copy
            git gc -q --prune=now; git fsck --strict; git status --short"""
        assert world.sh(script, "--row", row.name).stdout == ""
        assert world.host("git fsck --strict; git status --short") == ""
        assert world.host("git log --format=%s").split() == ["d", "b", "a", "c", "first"]


def test_inode_numbers_times_and_holes_are_the_hosts(world, session):
    world.host("mkdir d; echo x >d/f; ln d/f g; truncate -s 1G holes")
    describe = "stat -c '%i %h %s %b %y %z %a' d d/f g holes"
    assert session.sh(describe).stdout == world.host(describe)
    session.sh("cp holes copy; echo end >>copy")
    assert (world.workspace / "copy").stat().st_blocks < 100


def test_a_running_program_sees_each_kind_of_host_change(world, session):
    world.host("mkdir d; echo one >d/f")
    inside = Python(world, session)
    assert inside("(f := open('d/f', 'rb', 0)).read()") == r"b'one\n'"
    assert inside("os.listdir('d'), os.path.exists('d/new')") == "(['f'], False)"
    world.host("printf 'two\n' 1<>d/f")
    inside.until("os.pread(f.fileno(), 9, 0)", r"b'two\n'")
    world.host("chmod 600 d/f")
    inside.until("oct(os.stat('d/f').st_mode)", "0o100600")
    world.host("echo new >d/new")
    inside.until("sorted(os.listdir('d')), os.path.exists('d/new')", "(['f', 'new'], True)")
    inside("os.chdir('d')")
    world.host("rm d/f; mv d e")
    inside.until("os.listdir(), os.listdir('..')", "(['new'], ['e'])")
    assert inside("os.pread(f.fileno(), 9, 0)") == r"b'two\n'"


def test_an_open_gets_the_hosts_latest_save_at_once(world, session):
    inside = Python(world, session)
    world.write("f", "")
    inside.until("os.path.exists('f')", "True")
    for number in range(600):
        # With no fstat first, the read alone must find the size, which grows and shrinks.
        text = f"{number}," * (1 + number * 7 % 5)
        if number % 8 == 0:
            inside("(still_open := open('f'))")
        if number % 3 == 0:
            (world.workspace / "f").rename(world.workspace / "backup")
        saved = world.write("f" if number % 4 else "temporary", text)
        saved.rename(world.workspace / "f")
        assert inside("(os.read(f := os.open('f', 0), 99).decode(), os.close(f))[0]") == text
    # A program that has a replaced file open can still open it again.
    inside("(still_open := open('f'))")
    world.write("temporary", "new").rename(world.workspace / "f")
    inside.until("open('f').read()", "new")
    for _ in range(2):
        assert inside("open(f'/proc/self/fd/{still_open.fileno()}').read()") == text


def blocked_threads(session, where="request_wait_answer"):
    """How many threads of the session's Python programs wait there in the kernel."""
    pids = [pid for pid, name in session.processes().items() if "python" in name]
    tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
    return sum(where in (task / "wchan").read_text() for task in tasks)


@pytest.mark.parametrize(("threads", "exists"), [(100, True), (1, False)], ids=["open", "create"])
def test_no_open_fails_because_the_host_saves_under_it(world, threads, exists):
    saved = world.write("temporary", "new")
    if exists:
        world.write("f", "old")
    session = world.start("--transport", "served")
    inside = Python(world, session)
    assert inside("os.path.exists('temporary'), os.path.exists('f')") == f"(True, {exists})"
    inside(f"(pool := __import__('concurrent.futures').futures.ThreadPoolExecutor({threads}))")
    inside(f"(read := lambda _: os.read(os.open('f', {0 if exists else os.O_CREAT}), 9))")
    os.kill(server := server_of(session), signal.SIGSTOP)
    saved.rename(world.workspace / "f")
    inside.send(f"set(pool.map(read, range({threads})))")
    wait_until(lambda: blocked_threads(session) == threads, "the opens to wait")
    os.kill(server, signal.SIGCONT)
    assert inside.answer() == "{b'new'}"


def test_a_program_that_waits_behind_a_held_write_holds_up_no_other(world):
    world.write("f", "old")
    world.git_init()
    session = world.start("--transport", "served")
    held, behind, reader = (Python(world, session) for _ in range(3))
    assert [p("open('f').read()") for p in (held, behind, reader)] == ["old"] * 3

    # The second keeps .git locked while it waits for the first, so no name there can be dropped.
    held.send("os.symlink('x', '.git/hooks/pre-commit')")
    session.wait_pending()
    behind.send("os.rmdir('.git/hooks')")
    wait_until(lambda: blocked_threads(session, "rmdir") + blocked_threads(session, "rwsem"), "it")
    world.host("touch .git/new; echo -n newer >f")
    reader.send("open('f').read()")
    assert select.select([reader.process.stdout], [], [], DEADLINE)[0]
    assert reader.answer() == "newer"
    assert session.sh("cat f").stdout == "newer"
    assert len(session.wait_pending()) == 1
    session.run("stop")


def test_more_host_changes_than_inotify_queues_are_all_seen(world, session):
    world.host("mkdir d; echo old >d/kept; echo old >d/gone")
    inside = Python(world, session)
    look = "os.stat('d/kept').st_size, os.path.exists('d/gone'), os.path.exists('d/new')"
    assert inside(look) == "(4, True, False)"
    server = server_of(session)
    os.kill(server, signal.SIGSTOP)
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        os.utime(world.workspace / "d" / ("kept", "gone")[number % 2])
    world.host("echo longer >d/kept; rm d/gone; touch d/new")
    os.kill(server, signal.SIGCONT)
    inside.until(look, "(7, False, True)")


def test_appends_from_both_sides_all_arrive(world, session):
    world.write("log", "")
    loop = "exec 3>>log; for i in $(seq 2000); do echo {} >&3; done"
    inside = session.spawn(loop.format("in"))
    wait_until(lambda: world.read("log"))
    world.host(loop.format("out"))
    assert inside.wait() == 0
    assert sorted(world.read("log").split()) == ["in"] * 2000 + ["out"] * 2000


@pytest.mark.parametrize("lock", ["fcntl.flock", "fcntl.lockf"])
def test_locks_hold_across_the_boundary_and_inside(world, session, lock):
    world.write("lock", "")
    host, inside, other = Python(world), Python(world, session), Python(world, session)
    take = f"{lock}(f := open('lock', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    assert host(take) == "None"
    assert inside(take) == "EAGAIN"
    inside.send(f"{lock}(f, fcntl.LOCK_EX)")
    host("f.write('from the host'), f.close()")
    assert inside.answer() == "None"
    assert inside("f.read()") == "from the host"
    assert (host(take), other(take)) == ("EAGAIN", "EAGAIN")
    inside("f.close()")
    assert other(take) == "None"
    other.process.kill()
    host.until(take, "None")


def test_a_wait_for_a_lock_ends_with_a_signal(world, session):
    world.write("lock", "")
    assert Python(world)("fcntl.flock(f := open('lock'), fcntl.LOCK_EX)") == "None"
    session.sh("timeout 0.2 flock lock true", status=124)


@pytest.mark.parametrize("case", only("confined", "gvisor"))
@pytest.mark.parametrize("first", ["host", "inside"])
def test_a_wal_database_is_one_sides_at_a_time(program, case, first):
    row, who = case
    with world_of(program, who) as world:
        sides = [Python(world), Python(world, world.start("--row", row.name))]
        one, other = sides if first == "host" else reversed(sides)
        connect = "bool(db := sqlite3.connect('db', 0, isolation_level=None))"
        insert = "db.execute('insert into t values (1)').rowcount"
        one(connect)
        one("db.executescript('pragma journal_mode=wal; create table t(a)')")
        assert one(insert) == "1"
        other(connect)
        assert other(insert).startswith("refused")
        assert one(insert) == "1"
        other("db.close()"), one("db.close()")
        other.until(f"{connect} and {insert}", "1")
        assert other("db.execute('select count(*) from t').fetchall()") == "[(3,)]"
        assert other("db.execute('pragma integrity_check').fetchall()") == "[('ok',)]"


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_writers_on_both_sides_lose_no_commit(world, session, mode):
    script = """
import sqlite3
done = 0
while done < 100:
    db = sqlite3.connect("db", isolation_level=None)
    try:
        db.execute("pragma synchronous=off")
        db.execute("insert into t select count(*), randomblob(900) from t")
        done += 1
    except sqlite3.OperationalError:
        pass
    db.close()
"""
    world.write("insert.py", script)
    host = Python(world)
    schema = f"pragma journal_mode={mode}; create table t(n, b)"
    host(f"(db := sqlite3.connect('db')).executescript('{schema}'), db.close()")
    writers = [session.spawn("python3 insert.py") for _ in range(2)]
    world.host("python3 insert.py")
    assert [(writer.stderr.read(), writer.wait()) for writer in writers] == [("", 0)] * 2
    host("(db := sqlite3.connect('db'))")
    assert host("db.execute('select count(distinct n) from t').fetchall()") == "[(300,)]"
    assert host("db.execute('pragma integrity_check').fetchall()") == "[('ok',)]"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_a_server_that_dies_or_hangs_is_replaced_under_running_programs(world, session, how):
    world.write("d/.env", "API_TOKEN=canary-0123456789abcdefghij\n")
    inside = Python(world, session)
    inside("os.chdir('d'), (f := open('f', 'wb', 0)).write(b'before '), os.path.exists('new')")
    inside("(env := open('.env', 'ab', 0)).write(b'A=1\\n')")
    os.kill(server_of(session), how)
    world.write("d/new", "")
    assert inside("f.write(b'after'), env.write(b'B=2\\n'), env.close()") == "(5, 4, None)"
    inside.until("sorted(os.listdir()), os.path.exists('new')", "(['.env', 'f', 'new'], True)")
    assert "canary" not in inside("open('.env', 'rb').read()")
    assert world.read("d/f") == "before after"
    assert world.read("d/.env") == "API_TOKEN=canary-0123456789abcdefghij\nA=1\nB=2\n"
    assert len(session.journal("file-server")) == 1


def test_work_goes_on_while_the_server_is_killed_again_and_again(world, session):
    script = """set -e; i=0
        until [ -e stop ]; do i=$((i+1)); mkdir d$i; echo $i >d$i/t; mv d$i/t d$i/f; done
        echo $i"""
    worker = session.spawn(script)
    for kills in range(1, 6):
        ahead = len(os.listdir(world.workspace)) + 5
        wait_until((world.workspace / f"d{ahead}").exists)
        os.kill(server_of(session), signal.SIGKILL)
        wait_until(lambda kills=kills: len(session.journal("file-server")) == kills)
    world.write("stop", "")
    out, errors = worker.communicate()
    assert (worker.returncode, errors) == (0, "")
    assert all(world.read(f"d{i}/f") == f"{i}\n" for i in range(1, int(out) + 1))


def test_a_program_whose_lock_died_with_the_server_cannot_write(world, session):
    inside = Python(world, session)
    assert inside("fcntl.lockf(f := open('db', 'w+b', 0), fcntl.LOCK_EX)") == "None"
    os.kill(server_of(session), signal.SIGKILL)
    assert inside("f.write(b'x')") == "ESTALE"
    assert inside("open('db', 'wb', 0).write(b'x')") == "1"


def test_the_supervisor_answers_while_a_reveal_waits_for_a_hung_server(world, session):
    world.write(".env", "API_TOKEN=canary-0123456789abcdefghij\n")
    assert "canary" not in session.sh("cat .env").stdout
    revealer, other = session.connect(), session.connect()
    (value,) = other.get("masks")
    os.kill(hung := server_of(session), signal.SIGSTOP)
    revealer.socket.sendall(b'{"call": 1, "op": "reveal", "id": "%s"}\n' % value["id"].encode())
    wait_until(lambda: other.get("masks")[0]["revealed"], "the reveal to be taken up")
    assert server_of(session) == hung and not session.journal("file-server")
    assert "error" not in revealer.receive()
    assert "canary" in session.sh("cat .env").stdout


def test_a_session_stops_though_its_server_hangs(world, session):
    inside = Python(world, session)
    inside("(f := open('f', 'w+b', 0))")
    os.kill(server_of(session), signal.SIGSTOP)
    session.run("stop")
    assert session.record()["state"] == "ended"


def test_the_server_is_jailed_and_keeps_no_descriptor_for_what_is_cached(each_world):
    for number in range(500):
        each_world.write(f"{number % 20}/{number}", "")
    session = each_world.start("--transport", "served")
    session.sh("cat */*")
    status = Path(f"/proc/{server_of(session)}/status").read_text()
    assert re.search(r"Seccomp:\s+2", status) and re.search(r"NoNewPrivs:\s+1", status)
    assert int(re.search(r"FDSize:\s+(\d+)", status)[1]) <= 256


@pytest.mark.skipif(os.getuid() != 0, reason="needs root")
def test_roots_agent_works_as_the_workspaces_owner_and_no_more(program):
    with world_of(program, "root") as world:
        world.write("others", "canary", 0o600)
        os.chown(world.write("set-id", "x"), 4243, 4243)
        os.chmod(world.workspace / "set-id", 0o4755)
        os.chown(world.workspace, 4243, 4243)
        done = world.sh("cat others; echo x >others; mkdir d; echo y | tee d/f >>set-id")
        assert done.stderr.count("Permission denied") == 2 and "canary" not in done.stdout
        assert [(world.workspace / name).stat().st_uid for name in ("d", "d/f")] == [4243] * 2
        assert (world.workspace / "set-id").stat().st_mode & 0o7777 == 0o755


def test_a_hidden_file_stays_hidden_however_the_host_saves_it(world):
    world.write("notes/private", "canary")
    world.write("notes/public", "hello")
    session = world.start("--hide", "notes/private")
    world.host("echo canary >notes/new; mv notes/new notes/private")
    assert session.sh("cat notes/*").stdout == "hello"
    for change in ("echo x >notes/private", "mv notes/public notes/private", "mv notes other"):
        assert session.sh(change, status=None).returncode != 0
    assert world.read("notes/private") == "canary\n"


def test_weaken_workspace_gives_the_bare_directory_and_says_so(world):
    world.write(".env", "API_TOKEN=canary-0123456789abcdefghij\n")
    for options, transport in [((), "served"), (("--weaken", "workspace"), "bare")]:
        session = world.start(*options)
        cell = session.connect().get("isolation")["filesystem"]
        assert (cell["via"], cell["transport"]) == ("bind", transport)
        assert ("canary" in session.sh("cat .env").stdout) == (transport == "bare")


def test_served_is_refused_where_it_cannot_be_had(world):
    if os.getuid() != 0:
        pytest.skip("needs root, to cover /dev/fuse")
    shut = world.write(world.root / "shut", "", 0)
    user = f"setpriv --reuid {world.uid} --regid {world.gid} --clear-groups"
    script = f'mount --bind {shut} /dev/fuse && exec {user} "$@"'

    def run(*options):
        argv = ["unshare", "--mount", "sh", "-c", script, "sh", world.program, *options, "true"]
        return subprocess.run(
            argv, env=world.env, cwd=world.workspace, capture_output=True, text=True, check=False
        )

    refused = run("--transport", "served", "--")
    assert refused.returncode == 125 and "chmod 666 /dev/fuse" in refused.stderr
    assert run("--").returncode == 0
    assert world.sessions()[-1].journal("isolation")[0]["filesystem"]["transport"] == "synced"
