"""Every change has an author, and a rollback takes back the agent's, whatever it destroyed."""

import os
import shutil
import signal

import pytest
from harness import SOURCE, alive, wait_until
from rows import only, world_of
from test_checkpoints import BARE, checkpoint, configure, fsck, preview, roll_back, snapshot

LINES = "".join(f"line {n}\n" for n in range(40))


def authors(session, **bounds):
    return {f["path"]: f.get("by") for f in session.connect().call("changes", **bounds)["files"]}


def actions(report):
    return {file["path"]: file["action"] for file in report["files"]}


def edit_side_by_side(world, *args):
    for name in ["agents", "mine", "shared", "clash"]:
        world.write(name, LINES)
    session = world.start(*args)
    session.sh("sed -i '1s/$/ agent/' agents shared clash; echo agent | tee made taken")
    world.host("sed -i '40s/$/ mine/' mine shared; sed -i '1s/$/ mine/' clash; echo me >> taken")
    return session


@pytest.mark.parametrize("ended", [False, True], ids=["running", "ended"])
def test_a_rollback_keeps_the_users_edits(each_world, ended):
    world = each_world
    session = edit_side_by_side(world)
    expected = {"agents": "agent", "made": "agent", "mine": "user"}
    expected |= dict.fromkeys(["shared", "clash", "taken"], "both")
    assert authors(session) == authors(session, to=checkpoint(session)) == expected
    if ended:
        session.run("stop")
        assert {f["path"]: f["by"] for f in session.record()["summary"]["files"]} == expected
    before, planned = snapshot(world.workspace), preview(session)
    assert snapshot(world.workspace) == before
    for report in (planned, session.json("rollback", 0, "--yes")):
        assert actions(report) == {"agents": "restore", "made": "delete", "shared": "merge"}
        assert (report["kept"], report["merged"]) == (["mine"], ["shared"])
        assert {c["path"]: c["why"] for c in report["conflicts"]} == {
            "clash": "you changed the same lines",
            "taken": "the agent made it, and you have changed it since",
        }
    assert world.read("agents") == LINES
    assert world.read("mine") == world.read("shared") == LINES.replace("39", "39 mine")
    assert world.read("clash") == LINES.replace("line 0", "line 0 agent mine")
    assert preview(session)["files"] == []
    session.run("undo", "--yes")
    assert snapshot(world.workspace) == before


def test_everything_takes_back_the_users_edits_too(world):
    session = edit_side_by_side(world)
    before = snapshot(world.workspace)
    report = session.json("rollback", 0, "--yes", "--everything")
    marked = [file["path"] for file in report["files"] if file["outside"]]
    assert marked == ["clash", "mine", "shared", "taken"] and report["conflicts"] == []
    assert [world.read(name) for name in os.listdir(world.workspace)] == [LINES] * 4
    session.run("undo", "--yes")
    assert snapshot(world.workspace) == before
    assert authors(session, **{"from": 0})["mine"] == "user"


def files_of(world):
    return {name: world.read(name) for name in os.listdir(world.workspace)}


@pytest.mark.parametrize("how", ["everything", "revert"])
def test_discarded_edits_stay_discarded(world, how):
    for name in ["overwritten", "deleted", "binary"]:
        world.write(name, LINES)
    session = edit_side_by_side(world)
    world.host("echo mine | tee overwritten new; rm deleted")
    session.sh("echo agent > overwritten; printf 'a\\0' > binary")
    middle = checkpoint(session)
    world.host("printf 'b\\0' > binary; echo later >> mine")
    if how == "everything":
        roll_back(session, 0, "--everything")
    for path in authors(session) if how == "revert" else []:
        assert session.connect().call("revert", path=path)["failed"] == 0
    start = files_of(world)
    assert set(start.values()) == {LINES} and len(start) == 7
    session.sh("echo again | tee -a mine shared binary")
    assert authors(session, **{"from": 0}) == dict.fromkeys(["mine", "shared", "binary"], "agent")
    assert session.json("rollback", 0, "--yes")["conflicts"] == []
    assert files_of(world) == start
    roll_back(session, middle)
    assert world.read("shared") == LINES.replace("line 0", "line 0 agent")
    assert world.read("mine") == LINES


@pytest.mark.parametrize("back", [["undo"], ["rollback", 1]], ids=["undo", "rollback"])
def test_discarded_edits_that_were_brought_back_are_the_users_again(world, back):
    session = edit_side_by_side(world)
    before = files_of(world)
    roll_back(session, 0, "--everything")
    session.run(*back, "--yes")
    assert files_of(world) == before
    roll_back(session)
    assert world.read("mine") == world.read("shared") == LINES.replace("39", "39 mine")
    assert world.read("agents") == LINES


def test_discarding_some_edits_keeps_the_others(world):
    world.write("f", LINES)
    session = world.start()
    world.host("sed -i '1s/$/ early/' f")
    session.sh("sed -i '10s/$/ agent/' f")
    base = checkpoint(session)
    world.host("sed -i '20s/$/ dropped/' f")
    roll_back(session, base, "--everything")
    world.host("sed -i '30s/$/ hunk/; 40s/$/ kept/' f")
    control, bounds = session.connect(), {"path": "f", "from": base}
    version = control.call("hunks", **bounds)["version"]
    assert control.call("revert", hunk=0, version=version, **bounds)["failed"] == 0
    assert session.json("rollback", 0, "--yes")["conflicts"] == []
    assert world.read("f") == LINES.replace("line 0", "line 0 early").replace("39", "39 kept")


@pytest.mark.parametrize(
    ("how", "words"), [((), "but a rollback covers them"), (BARE, "no rollback can restore them")]
)
def test_the_summary_says_whether_left_out_paths_can_go_back(world, how, words):
    world.write("node_modules/a", "old\n")
    said = world.run(*how, "--headless", "sh", "-c", "echo new > node_modules/a").stderr
    assert f"{words}: node_modules" in said
    assert ("to roll back" in said) == (not how)


def test_a_patch_names_its_authors_and_can_be_split(world):
    world.write("shared", LINES)
    world.host("cp -a . ../copy")
    session = world.start()
    session.sh("sed -i '1s/$/ agent/' shared; echo 1 > agents; printf '\\0' > binary")
    world.host("sed -i '40s/$/ mine/' shared; echo 2 > mine")
    whole = session.run("diff").stdout
    assert "# changed by the agent and you\ndiff --git a/shared" in whole
    assert "# changed by you\ndiff --git a/mine" in whole
    users, agents = (session.run("diff", "--by", by).stdout for by in ("user", "agent"))
    assert "agent" not in users and "mine" not in agents
    for patch, reverse in [(users, []), (agents, []), (whole, ["-R"]), (whole, [])]:
        world.call(["git", "apply", *reverse], input=patch, cwd=world.home / "copy")
    world.host("diff -r . ../copy")
    assert "must be agent or user" in session.connect().call("diff", by="me")["error"]


def test_an_unguarded_session_names_no_authors(world):
    session = edit_side_by_side(world, *BARE)
    assert set(authors(session).values()) == {None}
    assert "is not known" in session.run("diff", "--by", "agent", status=1).stderr


def test_the_users_edits_follow_a_directory_back(world):
    for name in ["old/a", "old/b", "old/node_modules/c"]:
        world.write(name, LINES)
    session = world.start()
    session.sh("mv old new; echo agent >> new/a")
    world.host("echo mine >> new/b; mkdir old; echo mine > old/later")
    assert session.json("rollback", 0, "--yes")["conflicts"] == []
    assert world.host("ls . old") == ".:\nold\n\nold:\na\nb\nlater\nnode_modules\n"
    assert (world.read("old/a"), world.read("old/b")) == (LINES, LINES + "mine\n")


def test_one_path_goes_back_across_a_rename(world):
    world.write("old/a", "a\n")
    world.write("old/b", "b\n")
    session = world.start()
    session.sh("echo 1 >> old/a; mv old new; echo 2 | tee -a new/a new/b")
    roll_back(session, 0, "--", "old/a")
    assert world.host("grep -r . old new") == "old/a:a\nnew/b:b\nnew/b:2\n"


def test_what_checkpoints_leave_out_comes_back(each_world):
    world = each_world
    for path in ["node_modules/p/index.js", "node_modules/q/x", "db/PG_VERSION", "a.log"]:
        world.write(path, "old\n")
    world.host("seq 400000 | tee db/table grows > gone; truncate -s 150M gone")
    before = snapshot(world.workspace)
    session = world.start("--skip", "*.log")
    session.sh("echo new | tee node_modules/p/index.js a.log 1<> db/table; echo more >> grows")
    checkpoint(session)
    session.sh("rm -r gone node_modules/q; truncate -s 120M made; mkdir .venv; touch .venv/x")
    after = snapshot(world.workspace)
    assert actions(session.json("rollback", 0, "--yes")) == {
        ".venv/": "delete",
        "a.log": "restore",
        "db/": "restore",
        "gone": "create",
        "grows": "restore",
        "made": "delete",
        "node_modules/": "restore",
    }
    assert snapshot(world.workspace) == before
    session.run("undo", "--yes")
    assert snapshot(world.workspace) == after
    session.run("stop")
    assert "node_modules" in session.record()["summary"]["left_out"]
    session.run("rm")
    assert not any(world.state.glob("sessions/*"))


def test_a_write_through_another_name_is_the_agents(world):
    world.write("linked", "old\n")
    world.write("node_modules/twin", "old\n")
    world.host("ln node_modules/twin other; seq 30000 > open")
    before = snapshot(world.workspace)
    session = world.start()
    session.sh("ln linked x; echo new >> x; rm x; echo new >> other")
    session.sh("exec 3<> open; rm open; echo wrecked >&3")
    assert set(authors(session).values()) == {"agent"}
    roll_back(session)
    assert snapshot(world.workspace) == before


def test_a_masked_file_is_saved_sealed_and_merged(world):
    token = "ghp_MadeUp0123456789abcdefghijklmnopqrst"
    text = f"GITHUB_TOKEN={token}\n" + "".join(f"N{n}=1\n" for n in range(9))
    world.write(".env", text)
    session = world.start()
    session.sh("sed -i s/N3=1/N3=2/ .env")
    world.host("echo MINE=1 >> .env")
    assert session.json("rollback", 0, "--yes")["merged"] == [".env"]
    assert world.read(".env") == text + "MINE=1\n"
    saved = world.state.glob("sessions/*/changes/*")
    assert not any(token.encode() in file.read_bytes() for file in saved)


def commit(name):
    return f"echo {name} > {name}; git add {name}; git commit -qm {name}"


def git_state(world):
    return world.host("git fsck --no-dangling; git log --format=%s; git status --short").split()


def test_the_agents_commit_goes_back_though_the_user_looked(world):
    world.git_init()
    session = world.start()
    world.host(commit("mine"))
    session.sh(commit("agents"))
    world.host("touch mine; git status")
    assert session.json("rollback", 0, "--yes")["conflicts"] == []
    assert git_state(world) == ["mine", "first"]


@pytest.mark.parametrize("then", ["true", commit("later"), "rm -rf .git/objects .git/refs"])
def test_the_users_commit_stays_with_what_it_builds_on(world, then):
    world.git_init()
    session = world.start()
    session.sh("git checkout -qb work; " + commit("agents"))
    world.host(commit("mine"))
    session.sh(then)
    assert [c["path"] for c in session.json("rollback", 0, "--yes")["conflicts"]] == [".git"]
    assert git_state(world) == ["mine", "agents", "first", "D", "agents"]
    assert world.host("git branch --show-current") == "work\n"


def test_a_repository_that_the_agent_began_stays_whole_for_the_user(world):
    world.git_init()
    session = world.start()
    session.sh("git init -q used; git init -q unused")
    world.host("cd used; " + commit("mine"))
    roll_back(session)
    assert world.host("ls; cd used; git fsck; git log --format=%s") == "used\nmine\n"


SERVER = """
import sqlite3, sys
db = sqlite3.connect("app.db", isolation_level=None)
db.execute(f"pragma journal_mode={sys.argv[1]}")
db.execute("create table t (n)")
for line in sys.stdin:
    try:
        db.execute("insert into t values (?)", (line.strip(),))
        print("accepted", flush=True)
    except sqlite3.Error:
        print("refused", flush=True)
"""


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_database_is_not_pulled_from_under_its_server_unsaid(world, journal):
    world.write("server.py", SERVER)
    session = world.start()
    server = session.spawn(f"exec python3 server.py {journal}")

    def insert(value):
        print(value, file=server.stdin, flush=True)
        return server.stdout.readline() == "accepted\n"

    assert insert("kept")
    number = checkpoint(session)
    assert insert("taken back")
    holders = preview(session, number)["holders"]
    assert {h["program"] for h in holders} == {"python3"}
    assert all(h["path"].startswith("app.db") and alive(h["pid"]) for h in holders)
    roll_back(session, number)
    accepted = insert("later")
    server.stdin.close()
    server.wait()
    session.run("stop")
    query = "import sqlite3; print(*sqlite3.connect('app.db').execute('select n from t'))"
    rows = world.call(["python3", "-c", query]).stdout
    assert rows == ("('kept',) ('later',)\n" if accepted else "('kept',)\n")


SQL = """
import os, sqlite3, sys
db = sqlite3.connect("app.db", isolation_level=None)
db.executescript("pragma journal_mode=wal;" + sys.argv[1])
if sys.argv[2:] == ["crash"]:
    os._exit(0)  # What it wrote stays in app.db-wal.
print(*(n for (n,) in db.execute("select n from t")), *db.execute("pragma integrity_check"))
db.close()
"""


def start_with_database(world):
    world.write("sql.py", SQL)
    world.host("python3 sql.py 'create table t (n); insert into t values (0)'")
    return world.start()


def test_a_database_is_not_taken_back_from_under_the_users_journal(world):
    session = start_with_database(world)
    session.sh("python3 sql.py 'create table u (n); insert into u values (1)'; touch made")
    session.run("stop")
    world.host("python3 sql.py 'insert into u values (2); insert into t select * from u' crash")
    before = snapshot(world.workspace)
    report = session.json("rollback", 0, "--yes")
    assert actions(report) == {"made": "delete"}
    assert [c["path"] for c in report["conflicts"]] == ["app.db"]
    session.run("undo", "--yes")
    assert snapshot(world.workspace) == before
    assert session.json("rollback", 0, "--yes", "--everything")["conflicts"] == []
    assert world.host("python3 sql.py ''") == "0 ('ok',)\n"


def test_a_database_takes_its_journal_back_with_it(world):
    session = start_with_database(world)
    session.sh("python3 sql.py 'insert into t values (1)'")
    session.sh("python3 sql.py 'insert into t values (2)' crash")
    session.run("stop")
    roll_back(session, 0, "--", "app.db")
    assert world.host("python3 sql.py ''") == "0 ('ok',)\n"


@pytest.mark.parametrize("options", [[], ["--everything"]], ids=["agents", "everything"])
def test_a_servers_directory_goes_back_to_one_moment(world, options):
    for name in ["PG_VERSION", "base/a", "base/b", "base/c"]:
        world.write("db/" + name, "old\n")
    session = world.start()
    session.sh("echo agent > db/base/a; mv db data")
    checkpoint(session)
    world.host("echo mine > data/base/b")
    session.sh("echo later | tee data/base/a data/base/c")
    report = session.json("rollback", 0, "--yes", *options)
    assert [c["path"] for c in report["conflicts"]] == ["data"]
    assert world.host("cat db/base/*") == "agent\nmine\nold\n"


def test_a_servers_directory_that_only_the_agent_used_goes_back(world):
    for name in ["PG_VERSION", "changed", "same"]:
        world.write("db/" + name, "old\n")
    before = snapshot(world.workspace)
    session = world.start()
    session.sh("echo new > db/changed")
    checkpoint(session)
    session.sh("echo old > db/same")
    assert session.json("rollback", 0, "--yes")["conflicts"] == []
    assert snapshot(world.workspace) == before


def test_a_program_on_the_host_is_named_too(world):
    world.write("untouched", "")
    session = world.start()
    session.sh("echo 1 > followed")
    tail = world.spawn(["tail", "-qf", "untouched", "followed"])
    tail.stdout.readline()
    assert preview(session)["holders"] == [{"path": "followed", "program": "tail", "pid": tail.pid}]


@pytest.mark.parametrize("case", only("gvisor", "qemu-disk", "qemu-virtiofs"))
def test_a_program_under_another_kernel_is_named_too(program, case):
    row, who = case
    with world_of(program, who) as world:
        world.write("untouched", "")
        session = world.start("--row", row.name)
        session.sh("echo 1 > followed; echo 2 > closed")
        tail = session.spawn("echo $$; exec tail -qf untouched followed")
        pid = int(tail.stdout.readline())
        tail.stdout.readline()
        checkpoint(session)
        holder = {"path": "followed", "program": "tail", "pid": pid, "inside": True}
        assert preview(session)["holders"] == [holder]
        said = session.run("rollback", 0, "--dry-run").stdout
        assert f"tail (pid {pid} inside) has it open" in said


def server_of(session):
    return next(
        (p for p, name in session.processes().items() if name == "bellglass-fileserver"), None
    )


def test_killing_the_file_server_loses_nothing(world):
    world.host("mkdir node_modules; for n in $(seq 200); do seq $n > node_modules/$n; done")
    before = snapshot(world.workspace)
    session = world.start()
    wreck = "while :; do for f in node_modules/*; do echo x >> $f; mv $f $f.; echo; done; done"
    agent = session.spawn(wreck)
    for _ in range(2):
        for _ in range(50):
            agent.stdout.readline()
        killed = server_of(session)
        os.kill(killed, signal.SIGKILL)
        wait_until(lambda k=killed: server_of(session) not in (k, None), "a new file server")
    session.run("stop")
    assert session.json("rollback", 0, "--yes")["conflicts"] == []
    assert snapshot(world.workspace) == before


def test_the_files_that_were_read_are_listed(world):
    for name in ["first", "d/second", "unread"]:
        world.write(name, "x\n")
    world.git_init()
    session = world.start()
    control = session.connect()
    control.call("watch", topics=["reads"])
    session.sh("cat first .git/HEAD; cat d/second first; echo x > written")
    reads = control.wait_event("reads", lambda r: r["count"] == 2)
    assert [file["path"] for file in reads["files"]] == ["d/second", "first"]
    session.run("stop")
    assert "d/second" in session.run("reads").stdout


@pytest.mark.parametrize("ending", ["exit", "killed"])
def test_the_agent_does_not_wait_for_a_long_first_scan(world, ending):
    world.host("mkdir many; cd many; seq 3000 | xargs touch; head -c 20M /dev/urandom > data")
    for name in ["edited", "gone/f", "moved/f", "node_modules/f"]:
        world.write(name, name + "\n")
    before = snapshot(world.workspace)
    work = "echo new >> edited; rm -r gone node_modules; mv moved there; echo made > made"
    if ending == "exit":
        world.sh(work)
        (session,) = world.sessions()
    else:
        session = world.start(command=("sh", "-c", work + "; exec sleep infinity"))
        wait_until((world.workspace / "made").exists)
        os.kill(session.record()["pid"], signal.SIGKILL)
        wait_until(lambda: session.record()["state"] == "ended")
    patch = session.run("diff").stdout
    changed = [line.split()[2][2:] for line in patch.splitlines() if line.startswith("diff")]
    assert changed == ["edited", "gone/f", "made", "moved/f", "there/f"]
    assert " edited\n+new\n" in patch
    roll_back(session, 0, "--everything")
    assert snapshot(world.workspace) == before
    fsck(world)


def test_a_session_that_changed_nothing_ends_without_its_first_scan(world):
    world.write("f", "old\n")
    world.sh("true")
    (store,) = world.state.glob("stores/*")
    holder = world.spawn(["flock", store, "sh", "-c", "echo; read x"])
    holder.stdout.readline()
    assert world.sh("cat f", "--name", "brief").stdout == "old\n"
    holder.stdin.close()
    assert [c["kind"] for c in world.json("checkpoints", "brief")] == ["start"]


def test_the_agent_runs_while_another_holds_the_store(world):
    world.write("f", "old\n")
    world.sh("true")
    (store,) = world.state.glob("stores/*")
    holder = world.spawn(["flock", store, "sh", "-c", "echo; read x"])
    holder.stdout.readline()
    session = world.start()
    control = session.connect()
    session.sh("echo first > f")
    control.call("screen-prompted", text="go on")
    session.sh("echo second > f")
    assert control.get("changes")["starting"]
    holder.stdin.close()
    assert "-old\n+first\n" in session.run("diff", 0, 1).stdout
    assert "-first\n+second\n" in session.run("diff", 1).stdout


def test_copies_of_a_large_file_go_with_their_checkpoints(world):
    world.host("head -c 2M /dev/urandom > db")
    before = snapshot(world.workspace)
    configure(world, max_file="1M", max_store="5M", quiet=0)
    session = world.start()
    control = session.connect()

    def copies():
        return sum(f.stat().st_size == 2 << 20 for f in world.state.glob("sessions/*/changes/*"))

    for number in range(6):
        session.sh(f"echo {number} 1<> db")
        control.call("screen-prompted", text="more")
        control.call("checkpoints")
    assert copies() == 3
    world.run("gc", "--keep", "0")
    assert copies() == 1
    roll_back(session)
    assert snapshot(world.workspace) == before
    session.run("stop")
    world.run("gc", "--keep", "0")
    assert copies() == 0


@pytest.mark.parametrize("version", [1, 2])
def test_a_log_of_each_version_opens_and_a_newer_one_is_refused(world, version):
    """The fixture rewrote line 0 of `edited`, deleted `gone`, and renamed `old` to `new`."""
    world.write("edited", LINES.replace("line 0", "agent").replace("39", "39 mine"))
    world.write("new/f", "f\n")
    world.sh("true")
    (session,) = world.sessions()
    log = world.state / "sessions" / session.name / "changes"
    shutil.copytree(SOURCE / f"tests/fixtures/changes-{version}", log, dirs_exist_ok=True)
    world.own(log)
    assert "old/f" in session.run("reads").stdout
    assert session.json("rollback", 0, "--yes")["merged"] == ["edited"]
    assert world.read("edited") == LINES.replace("39", "39 mine")
    assert world.host("cat old/f gone; ls") == "f\ngone\nedited\ngone\nold\n"
    assert os.listxattr(world.workspace / "gone") == ["user.tag"] * (version - 1)
    segment = log / "1.log"
    segment.write_bytes(segment.read_bytes().replace(b"log %d\n" % version, b"log 3\n"))
    assert "newer format" in session.run("rollback", 0, "--yes", status=1).stderr
