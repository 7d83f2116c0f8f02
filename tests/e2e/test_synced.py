"""The `synced` transport: the sandbox has a copy of the workspace, which is kept in step."""

import os
import signal
import socket

import pytest
from harness import DEADLINE, alive, wait_until
from rows import only, world_of

SYNCED = ("--transport", "synced")
TOKEN = "ghp_" + "madeUp0123456789" * 2 + "abcd"


def one_user(*names):
    return [case for case in only(*names) if case.values[0][1] == "user"]


@pytest.fixture(params=one_user("confined", "qemu-disk"))
def copied(request, program):
    row, who = request.param
    with world_of(program, who) as world:
        world.row = ["--row", row.name, *SYNCED]
        yield world


def syncer(session):
    (pid,) = [
        p for p, name in session.processes().items() if name == "bellglass-filesync" and alive(p)
    ]
    return pid


def notices(session):
    return "\n".join(entry["text"] for entry in session.journal("notice"))


def copies(world):
    return list(world.state.glob("sessions/*/copies/*/files"))


def test_work_arrives_and_the_copy_goes(each_world):
    world = each_world
    world.write("src/old.c", "old\n")
    world.git_init()
    world.sh(
        """set -e; git diff-files --quiet; git mv src lib; echo new > lib/new.c; ln lib/new.c twin
        git add -A; git commit -qm second; git gc -q
        mkdir -p cache/module; echo x > cache/module/f; chmod 0 cache/module/f
        chmod -R a-w cache""",
        *SYNCED,
    )
    assert world.host("git fsck --no-progress; git log --format=%s") == "second\nfirst\n"
    assert world.host("git diff-files; stat -c %a cache/module cache/module/f") == "555\n0\n"
    assert (world.workspace / "twin").samefile(world.workspace / "lib/new.c")
    assert [p.name for p in world.state.glob("sessions/*/copies/*/*")] == ["lock"]
    world.run("rm")


def test_edits_flow_both_ways_unasked_and_a_conflict_keeps_both(world):
    world.write("f", "base\n")
    script = "until [ -e go ]; do sleep 0.05; done; echo theirs > f; exec sleep infinity"
    session = world.start(*SYNCED, command=("sh", "-c", script))
    world.write("go", "")
    wait_until(lambda: world.read("f") == "theirs\n", "the agent's edit")

    writer = session.spawn("echo up; read go; echo agent > f; echo done; read end")
    assert writer.stdout.readline() == "up\n"
    os.kill(pid := syncer(session), signal.SIGSTOP)
    world.write("f", "host\n")
    print(file=writer.stdin, flush=True)
    assert writer.stdout.readline() == "done\n"
    os.kill(pid, signal.SIGCONT)
    assert session.sh("cat f f.guest-conflict").stdout == "host\nagent\n"
    assert world.host("cat f f.guest-conflict") == "host\nagent\n"
    assert "f.guest-conflict" in notices(session)


def test_lines_that_both_sides_add_at_once_are_all_kept(world):
    add = """import sys, time
for n in range(1500):
    with open("log", "a") as f: print(sys.argv[1], n, file=f)
    time.sleep(0.001)"""
    world.write("add.py", add)
    session = world.start(*SYNCED)
    agent = session.spawn("echo up; python3 add.py agent")
    agent.stdout.readline()
    world.host("python3 add.py user")
    assert agent.wait() == 0
    session.run("stop")
    lines = set(world.host("cat log*").splitlines())
    assert {f"{who} {n}" for who in ("agent", "user") for n in range(1500)} - lines == set()


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_a_process_that_fails_is_replaced_and_no_work_is_lost(world, harm):
    for name in "edited", "removed", "users":
        world.write(name, "base\n")
    session = world.start(*SYNCED)
    writer = session.spawn("echo up; read go; echo work > edited; rm removed; echo done; read end")
    writer.stdout.readline()
    os.kill(first := syncer(session), signal.SIGSTOP)
    print(file=writer.stdin, flush=True)
    writer.stdout.readline()
    world.write("users", "mine\n")
    os.kill(first, harm)
    wait_until(lambda: not (world.workspace / "removed").exists(), "the removal")
    assert session.sh("ls; cat users").stdout == "edited\nusers\nmine\n"
    assert world.read("edited") == "work\n" and not alive(first)


def test_a_hang_is_noticed_from_an_edit_alone_and_leaves_no_temporary_file(world):
    world.write("d/.bellglass-sync-notes", "the user's\n")
    session = world.start(*SYNCED)
    (copy,) = [path / "files" for path in world.state.glob("sessions/*/copies/*")]
    os.kill(first := syncer(session), signal.SIGSTOP)
    for top in world.workspace, copy:
        world.write(top / f"d/.bellglass-sync-{first}", "half")
    world.write("new", "")
    wait_until((copy / "new").exists, "another process to take over")
    assert session.sh("ls -A d").stdout == ""
    assert os.listdir(world.workspace / "d") == [".bellglass-sync-notes"]
    assert [entry["why"] for entry in session.journal("file-sync")] == ["hung"]


def crash(session, script, with_syncer):
    """Kills the supervisor while what the script has done is only in the copy."""
    writer = session.spawn(f"echo up; read go; {script}; echo done; read end")
    writer.stdout.readline()
    pid, supervisor = syncer(session), session.record()["pid"]
    os.kill(pid, signal.SIGSTOP)
    print(file=writer.stdin, flush=True)
    writer.stdout.readline()
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not alive(supervisor), "the supervisor to die")
    os.kill(pid, signal.SIGKILL if with_syncer else signal.SIGCONT)
    wait_until(lambda: not alive(pid), "the syncing process to end")


def test_work_is_delivered_though_the_supervisor_is_killed(world):
    crash(world.start(*SYNCED), "echo work > new", with_syncer=False)
    assert world.read("new") == "work\n" and copies(world) == []


def test_work_that_nobody_could_deliver_is_kept_until_a_resume(world):
    session = world.start(*SYNCED)
    crash(session, "echo work > new", with_syncer=True)
    assert "resume" in session.run("rm", status=1).stderr
    world.write("users", "mine\n")
    done = world.run("resume", session.name, "--headless", "--", "cat", "users")
    assert (done.stdout, world.read("new"), copies(world)) == ("mine\n", "work\n", [])
    session.run("rm")


def test_removing_a_session_that_still_delivers_deletes_nothing_of_the_users(world):
    world.write("src/f", "base\n")
    session = world.start(*SYNCED)
    pid, supervisor = syncer(session), session.record()["pid"]
    os.kill(pid, signal.SIGSTOP)
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not alive(supervisor), "the supervisor to die")
    session.run("rm", "--yes")
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: not alive(pid), "the syncing process to end")
    assert world.read("src/f") == "base\n"


def test_deleting_a_live_copy_ends_the_session_and_nothing_of_the_users(world):
    world.write("src/f", "base\n")
    agent = world.spawn([world.program, "--headless", *SYNCED, "--", "sh", "-c", "echo up; cat"])
    assert agent.stdout.readline() == "up\n"
    (copy,) = copies(world)
    world.host(f"chmod 700 {copy.parent}; rm -r {copy.parent}", status=None)
    said = agent.stderr.read() if agent.wait(DEADLINE) == 125 else ""
    assert "deleted from outside" in said and "resume" not in said
    assert world.read("src/f") == "base\n"


def test_a_subdirectory_and_a_linked_worktree_can_commit(world):
    world.write("top", "top\n")
    world.write("sub/f", "base\n")
    world.git_init()
    script = "echo edit > f; git commit -qam $(cat ../top); echo x > ../top || echo refused"
    assert world.sh(script, *SYNCED, "-C", "sub").stdout == "refused\n"
    world.host("git worktree add -qb side ../side")
    world.sh("echo edit > top; git commit -qam side", *SYNCED, "-C", "../side")
    assert world.host("git status -s; git log --format=%s side") == "side\ntop\nfirst\n"


def test_a_staged_session_leaves_the_workspace_alone_until_it_is_applied(world):
    world.write("f", "base\n")
    world.sh("cat f > g", *SYNCED, "--staged")
    assert os.listdir(world.workspace) == ["f"]
    world.run("apply", "--yes")
    assert world.read("g") == "base\n"


def test_hidden_and_read_only_paths_stay_so(world):
    world.write("private/key", "canary")
    world.write("docs/page", "base\n")
    session = world.start(*SYNCED, "--hide", "private", "--ro", "docs")
    assert "Read-only" in session.sh("echo x > docs/page", status=2).stderr
    # The directory may be taken back before the file is written.
    session.sh("mkdir private && { echo evil > private/key || true; }")
    world.write("docs/page", "edit\n")
    assert session.sh("ls; cat docs/page").stdout == "docs\nedit\n"
    assert world.read("private/key") == "canary" and "refused" in notices(session)


WRITER = """import sqlite3, sys
c = sqlite3.connect("db", isolation_level=None, timeout=30)
c.execute("pragma journal_mode=wal"); c.execute("pragma synchronous=off")
c.execute("pragma wal_autocheckpoint=20"); c.execute("create table if not exists t(who, data)")
for n in range(int(sys.argv[2])):
    c.execute("insert into t values(?, randomblob(900))", [sys.argv[1]])
print("written", flush=True); sys.stdin.read()"""
COUNT = """import glob, sqlite3
most = {}
for path in glob.glob("db") + glob.glob("db.guest-conflict*"):
    c = sqlite3.connect(path)
    assert c.execute("pragma integrity_check").fetchall() == [("ok",)]
    for who, n in c.execute("select who, count(*) from t group by who"):
        most[who] = max(n, most.get(who, 0))
print(sorted(most.items()))"""


def test_a_database_that_is_open_on_both_sides_is_not_corrupted(world):
    world.write("w.py", WRITER)
    world.host("python3 w.py first 1")
    session = world.start(*SYNCED)
    agent = session.spawn("read go; python3 w.py agent 4000")
    user = world.spawn(["python3", "w.py", "user", "4000"])
    print(file=agent.stdin, flush=True)
    for writer in agent, user:
        assert writer.stdout.readline() == "written\n"
    session.run("checkpoint")
    session.run("stop")
    user.communicate()
    counts = world.call(["python3", "-c", COUNT]).stdout
    assert counts == "[('agent', 4000), ('first', 1), ('user', 4000)]\n"


SERVER = """import sqlite3, sys
c = sqlite3.connect("db", isolation_level=None)
c.execute("pragma journal_mode=wal"); c.execute("create table t(n)")
for line in sys.stdin:
    c.execute("insert into t values(?)", [line.strip()]); print(flush=True)"""


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_rollback_under_an_open_database_is_announced_and_loses_no_later_commit(world, goes_on):
    world.write("server.py", SERVER)
    session = world.start(*SYNCED)
    control, server = session.connect(), session.spawn("exec python3 server.py")

    def insert(value):
        print(value, file=server.stdin, flush=True)
        assert server.stdout.readline() == "\n"

    def rows(name):
        query = f"print(*(n for n, in sqlite3.connect('{name}').execute('select n from t')))"
        return world.call(["python3", "-c", f"import sqlite3; {query}"]).stdout

    insert("kept")
    number = control.call("checkpoint")["id"]
    insert("undone")
    holders = control.call("rollback", id=number, dry_run=True)["holders"]
    assert [(h["path"], h["program"]) for h in holders] == [("db", "python3")]
    session.run("rollback", number, "--yes")
    if goes_on:
        insert("later")
    server.communicate()
    session.run("stop")
    assert rows("db") == "kept\n"
    if goes_on:
        assert rows("db.guest-conflict") == "kept undone later\n"
        assert "db.guest-conflict" in notices(session)


def test_secrets_are_masked_and_their_real_values_survive(copied):
    world = copied
    world.write(".env", f"GITHUB_TOKEN={TOKEN}\nPORT=1\n")
    session = world.start(*world.row)
    world.write("deep/.env", f"GITHUB_TOKEN={TOKEN}\n")
    seen = session.sh("cat .env deep/.env; sed -i s/PORT=1/PORT=2/ .env; mv deep/.env moved").stdout
    assert seen.count("GITHUB_TOKEN=") == 2 and TOKEN not in seen
    assert world.read(".env") == f"GITHUB_TOKEN={TOKEN}\nPORT=2\n"
    assert world.read("moved") == f"GITHUB_TOKEN={TOKEN}\n"
    assert TOKEN not in session.sh("cat moved").stdout
    (copy,) = copies(world)
    world.call(["grep", "-r", TOKEN, copy], status=1)

    control = session.connect()
    control.call("reveal", id=next(m["id"] for m in control.get("masks") if m["path"] == ".env"))
    wait_until(lambda: TOKEN in session.sh("cat .env").stdout, "the revealed value")


def test_a_write_that_would_run_code_waits_while_others_go(copied):
    world = copied
    world.git_init()
    hook = world.workspace / ".git/hooks/pre-commit"
    session = world.start(*world.row, "--unanswered", "hold")
    session.sh("""echo 'echo ran' > .git/hooks/pre-commit; echo work > f
        git remote add origin https://example.test/r; git init -q nested""")
    (request,) = session.wait_pending()
    session.run("checkpoint")
    # The hook may have been carried over while it was still empty, and so runs nothing.
    assert world.read("f") == "work\n" and not (hook.exists() and hook.read_text())
    assert world.host("git remote; git -C nested status -s") == "origin\n"
    session.run("approve", request["id"])
    wait_until(lambda: hook.exists() and hook.read_text(), "the approved hook")

    session.sh("git config core.fsmonitor evil")
    (request,) = session.wait_pending()
    session.run("deny", request["id"])
    wait_until(lambda: "evil" not in session.sh("cat .git/config").stdout, "the undoing")
    assert "evil" not in world.read(".git/config")


def test_headless_a_held_write_is_refused_and_leaves_nothing_to_keep(world):
    world.git_init()
    done = world.sh("echo work > f; git config core.fsmonitor evil", *SYNCED)
    assert "core.fsmonitor" in done.stderr and "evil" not in world.read(".git/config")
    assert world.read("f") == "work\n"
    world.run("rm")


def test_a_write_that_still_waits_at_the_end_is_kept_outside_the_workspace(world):
    world.git_init()
    done = world.sh("echo x > .git/hooks/pre-push", *SYNCED, "--unanswered", "hold")
    (kept,) = world.state.glob("sessions/*/copies/*/unsaved-*")
    assert str(kept) in done.stderr and not (world.workspace / ".git/hooks/pre-push").exists()
    assert world.host(f"cd {kept}; find . -type f") == "./.git/hooks/pre-push\n"


def test_a_rollback_takes_back_the_agents_changes_and_keeps_the_users(copied):
    world = copied
    for name in "agents", "users", "node_modules/lib/index.js":
        world.write(name, "base\n")
    world.write(".gitignore", "node_modules\n")
    world.git_init()
    session = world.start(*world.row)
    world.write("users", "mine\n")
    session.sh("echo edit >> agents; echo new > made; rm -r node_modules")
    session.run("rollback", "0", "--yes")
    show = "ls; cat agents users node_modules/lib/index.js"
    expected = "agents\nnode_modules\nusers\nbase\nmine\nbase\n"
    assert world.host(show) == session.sh(show).stdout == expected


def test_a_checkpoint_has_what_was_written_through_a_mapping(world):
    world.write("mapped", "0")
    world.write(
        "map.py",
        "import mmap, sys\nf = open('mapped', 'r+b'); m = mmap.mmap(f.fileno(), 1)\n"
        "for line in sys.stdin:\n m[0] = ord(line[0]); print(flush=True)\n",
    )
    session = world.start(*SYNCED)
    writer, taken = session.spawn("python3 map.py"), {}
    for value in "123":
        print(value, file=writer.stdin, flush=True)
        writer.stdout.readline()
        taken[value] = session.connect().call("checkpoint")["id"]
    for value, number in taken.items():
        session.run("rollback", number, "--yes")
        assert world.read("mapped") == session.sh("cat mapped").stdout == value


def test_a_preview_has_the_latest_writes_and_their_holders(world):
    world.write("log", "base\n")
    session = world.start(*SYNCED)
    control = session.connect()
    writer = session.spawn("exec 3>> log; echo more >&3; echo done; read end")
    writer.stdout.readline()
    report = control.call("rollback", id=0, dry_run=True)
    assert [holder["path"] for holder in report["holders"]] == ["log"]


def test_everyday_work(world):
    world.write("Makefile", "app: app.c\n\tcc -o app app.c\n")
    world.write("app.c", "int main(void) { return 7; }\n")
    world.write(".gitignore", "app\n.env\n")
    world.write(".env", f"GITHUB_TOKEN={TOKEN}\n")
    world.git_init()
    session = world.start(*SYNCED)
    session.sh("""set -e; git switch -qc topic
        for n in $(seq 20); do echo $n > f$n; git add -A; git commit -qm $n; done
        git switch -q main; echo x > base; git add -A; git commit -qm base
        git rebase -q main topic; echo y >> f1; git stash -q; git gc -q; git stash pop -q
        make -s""")
    show = (
        "git fsck --no-dangling; git status -sb; git log --oneline; ls -A . .git; ./app || echo $?"
    )
    assert world.host(show) == session.sh(show).stdout and world.host(show).endswith("\n7\n")
    world.host("git commit -qam user; git rebase -q --onto main~ main")
    assert world.host(show) == session.sh(show).stdout
    assert "guest-conflict" not in world.host("find .") and TOKEN in world.read(".env")


def test_a_named_socket_is_reached_and_stays_as_it_is(world):
    world.host("mkdir run")
    path = world.workspace / "run/s"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        path.chmod(0o777)
        connect = "import socket; socket.socket(socket.AF_UNIX).connect('run/s')"
        world.run(*SYNCED, "--", "python3", "-c", connect, status=1)
        world.run(*SYNCED, "--ro", path, "--", "python3", "-c", connect)
    assert os.listdir(path.parent) == ["s"] and path.is_socket()
    world.run("rm", "--ended")


def test_the_files_that_the_agent_reads_are_listed(world):
    for name in "read", "unread":
        world.write(name, "text\n")
    session = world.start(*SYNCED)
    session.sh("cat read")
    control = session.connect()
    files = wait_until(lambda: control.get("reads")["files"], "the read")
    assert [file["path"] for file in files] == ["read"]
