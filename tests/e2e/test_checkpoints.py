"""Checkpoints, rollback and undo, through the command line."""

import struct
import hashlib
import json
import os
import shutil
import signal
import stat
import tarfile
from pathlib import Path

import pytest
from harness import SOURCE, alive, wait_until

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="mounting a filesystem needs root")
BARE = ("--weaken", "workspace")


def snapshot(top):
    """Every path below top, with its mode and its contents or target."""
    found = {}
    for folder, folders, files in os.walk(os.fsencode(top)):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            found[path] = (mode, os.readlink(path) if stat.S_ISLNK(mode) else None)
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[path] = (mode, hashlib.file_digest(file, "sha1").digest())
    return found


def configure(world, **keys):
    lines = "".join(f"{key.replace('_', '-')} = {value}\n" for key, value in keys.items())
    world.write(world.config / "config", "[checkpoint]\n" + lines)


def store_of(world):
    (store,) = world.state.glob("stores/*")
    return store


def fsck(world):
    said = world.call(["git", "-C", store_of(world), "fsck", "--strict", "--no-dangling"]).stderr
    assert all(line.startswith("notice:") for line in said.splitlines()), said


def worker_of(session):
    return next(pid for pid, name in session.processes().items() if name == "bellglass-worker")


def checkpoint(session, *args):
    return int(session.run("checkpoint", *args).stdout)


def roll_back(session, number=0, *args, **options):
    return session.run("rollback", number, "--yes", *args, **options).stdout


def preview(session, number=0):
    return session.json("rollback", number, "--dry-run")


@pytest.mark.parametrize("how", [(), BARE], ids=["guarded", "bare"])
def test_shell_edits_in_a_plain_folder_are_reversed_and_undone(each_world, how):
    world = each_world
    world.write("dir/a", "one\n", 0o640)
    world.write("gone", "two\n", 0o755)
    untouched = world.write("untouched", "three\n")
    world.host("mkdir empty; ln -s dir/a link; printf x > \"$(printf 'odd\\n\\377')\"")
    before, stamp = snapshot(world.workspace), untouched.stat().st_ctime_ns
    session = world.start(*how)
    session.sh("sed -i s/one/1/ dir/a; rm gone odd*; mv dir dir2; rmdir empty; ln -sfn / link")
    after = snapshot(world.workspace)
    assert "bellglass undo" in roll_back(session)
    assert snapshot(world.workspace) == before
    assert session.sh("cat dir/a; echo more >> gone").stdout == "one\n"
    assert (untouched.stat().st_ctime_ns, (world.workspace / "gone").stat().st_uid) == (
        stamp,
        world.uid,
    )
    session.run("undo", "--yes")
    assert snapshot(world.workspace) == after
    assert "no rollback to undo" in session.run("undo", "--yes", status=1).stderr
    fsck(world)


@pytest.mark.parametrize("how", [(), BARE], ids=["guarded", "bare"])
def test_undo_passes_over_a_rollback_that_changed_nothing(world, how):
    session = world.start(*how)
    roll_back(session)
    assert "no rollback to undo" in session.run("undo", "--yes", status=1).stderr
    session.sh("echo work > made")
    assert "bellglass undo" in roll_back(session)
    assert "bellglass undo" not in roll_back(session)
    assert "bellglass undo" not in roll_back(session, 0, "--everything")
    session.run("undo", "--yes")
    assert world.read("made") == "work\n"


def test_a_rollback_happens_only_on_yes(world):
    world.sh("touch made")
    for answer, status in ("\r", 1), ("no\r", 1), ("Y\r", 0):
        assert (world.workspace / "made").exists()
        terminal = world.tui("rollback", "0")
        terminal.wait("[y/N]")
        terminal.type(answer)
        terminal.wait(f"[exit {status}]")
    assert not (world.workspace / "made").exists()


def test_a_deleted_workspace_comes_back_as_the_error_says(world):
    world.write("kept", "mine")
    session = world.start()
    world.host("rm -r project", cwd=world.home)
    said = session.run("checkpoint", cwd=world.home, status=1).stderr
    assert "make the directory again" in said and "--everything" in said
    world.host("mkdir project", cwd=world.home)
    session.run("stop")
    roll_back(session, 0, "--everything")
    assert world.read("kept") == "mine"


def test_a_wrecked_repository_and_its_ignored_files_come_back(world):
    world.write(".gitignore", "notes\n")
    world.write(".gitattributes", "* text eol=crlf ident\n")
    world.write("a", "$Id$\n")
    world.git_init()
    world.write("notes", "unsaved\n")
    world.host(
        "git init -q empty; git init -q full; cd full; echo 1 > f; git add f; git commit -qm f"
    )
    configure(world, max_file=200)  # A repository's own files are kept whatever their size.
    before, nested = snapshot(world.workspace), (world.workspace / "full/.git").stat().st_ino
    session = world.start()
    session.sh("echo 2 | tee full/f > empty/f; rm .gitignore; git clean -fdx")
    session.sh("rm -rf .git/objects .git/refs")
    roll_back(session)
    assert snapshot(world.workspace) == before
    assert (world.workspace / "full/.git").stat().st_ino == nested
    world.host("git fsck --strict")
    fsck(world)


def test_a_commit_is_named_in_the_preview_and_can_still_be_had(world):
    world.git_init()
    session = world.start()
    commit = session.sh("echo 1 > f; git add f; git commit -qm f; git rev-parse HEAD").stdout
    said = session.run("rollback", 0, "--dry-run").stdout
    assert f"branch main moves from {commit[:10]}" in said and world.read("f") == "1\n"
    roll_back(session, 0, "--keep-git")
    assert world.host("git rev-parse HEAD; ls") == commit
    roll_back(session)
    assert world.host("git rev-parse HEAD") != commit
    assert world.host(f"git fsck --no-dangling; git show {commit.strip()}:f") == "1\n"


@pytest.mark.parametrize("packing", ["true", "git pack-refs --all"])
def test_another_worktrees_branch_stays(world, packing):
    world.git_init()
    world.host("git worktree add -qb side/b ../side")
    session = world.start()
    commit = world.host(
        f"cd ../side; echo 1 > f; git add f; git commit -qm f; {packing}; git rev-parse HEAD"
    )
    assert "side/b stays" in roll_back(session, 0, "--everything")
    assert world.host("cd ../side; git status --short; git rev-parse HEAD") == commit


def test_a_subdirectory_leaves_the_rest_of_its_repository_alone(world):
    world.write("a/f", "1\n")
    world.write("b/f", "1\n")
    world.git_init()
    session = world.start(cwd=world.workspace / "a")
    session.sh("echo 2 > f")
    world.write("b/f", "mine\n")
    roll_back(session)
    assert (world.read("a/f"), world.read("b/f")) == ("1\n", "mine\n")
    assert session.sh("git status --short").stdout == " M ../b/f\n"


def test_unguarded_large_files_are_named_and_never_lost(world):
    world.write("grows", "small\n")
    world.host("truncate -s 5G huge")
    configure(world, max_file="3M")
    session = world.start(*BARE)
    assert session.connect().get("changes")["left_out"] == [{"path": "huge", "why": "large"}]
    session.sh("truncate -s 300M new; seq 900000 > grows")
    assert "left alone: new (large)" in roll_back(session)
    assert world.read("grows") == "small\n"
    session.run("undo", "--yes")
    world.host("seq 900000 | cmp - grows")
    assert (world.workspace / "new").stat().st_size == 300 << 20
    assert session.connect().get("checkpoints")["size"] < 4 << 20
    fsck(world)


def test_unguarded_caches_and_databases_are_left_alone_and_reported(world):
    kept = ["node_modules/p/deep/x", "rust/target/x", "db/base/x", "logs/a.log"]
    covered = ["src/target/x", "node_modules/mine/x", "src/x"]
    for path in [*kept, *covered, "rust/Cargo.toml", "db/PG_VERSION", ".venv/x"]:
        world.write(path, "old\n")
    session = world.start(*BARE, "--skip", "*.log", "--cover", "node_modules/mine")
    session.sh(f"echo new | tee {' '.join(kept + covered)} src/PG_VERSION")
    (note,) = preview(session)["notes"]
    assert all(
        n in note for n in ["node_modules/p", "rust/target (cache)", "db (database)", "a.log"]
    )
    assert ".venv" not in note
    roll_back(session)
    assert [world.read(p) for p in kept + covered] == ["new\n"] * 4 + ["old\n"] * 3
    session.run("stop")
    assert "rust/target" in session.record()["summary"]["left_out"]
    assert "names nothing" in world.sh("true", "--skip", "../x", status=125).stderr


@pytest.mark.parametrize("how", [(), BARE], ids=["guarded", "bare"])
def test_pipes_sockets_and_unreadable_paths_do_not_stop_it(world, how):
    for path in ["replaced", "sealed", "shut/f", "locked/f"]:
        world.write(path, "old\n")
    world.host("mkfifo pipe; chmod 555 locked")
    before = snapshot(world.workspace)
    session = world.start(*how)
    session.sh("rm replaced; mkfifo replaced; echo new | tee sealed shut/f locked/f")
    session.sh("chmod 0 sealed shut")
    checkpoint(session)
    left_out = {i["path"]: i["why"] for i in session.connect().call("changes")["left_out"]}
    assert left_out == {
        "pipe": "special",
        "replaced": "special",
        "sealed": "unreadable",
        "shut": "unreadable",
    }
    session.sh("chmod 0 .")
    roll_back(session, cwd="/")
    assert snapshot(world.workspace) == before
    session.run("undo", "--yes")
    world.host("chmod u+rwX . sealed shut")
    assert world.read("sealed") == world.read("shut/f") == "new\n"


def test_planted_links_lead_nowhere(each_world):
    world = each_world
    canary = world.write(world.home / "outside/f", "canary\n", 0o600)
    world.write("dir/f", "old\n")
    world.write("file", "old\n")
    world.write("hard", "canary\n", 0o644)
    before = snapshot(world.workspace)
    session = world.start()
    session.sh(f"rm -r dir file; ln -s {canary.parent} dir; ln -s {canary} file")
    assert "+canary" not in session.run("diff").stdout
    world.host(f"ln -f {canary} hard")
    roll_back(session, 0, "--everything")
    assert snapshot(world.workspace) == before
    assert (canary.read_text(), canary.stat().st_mode & 0o777) == ("canary\n", 0o600)


def test_paths_longer_than_the_kernel_takes_at_once(world):
    dig = (
        "import os\nfor _ in range(30):\n os.makedirs('d'*200, exist_ok=True); os.chdir('d'*200)\n"
    )
    world.call(["python3", "-c", dig + "open('f', 'w').write('deep')"])
    session = world.start()
    session.sh("rm -r d*")
    roll_back(session)
    assert world.call(["python3", "-c", dig + "print(open('f').read())"]).stdout == "deep\n"


def test_repeated_writes_through_a_mapping_are_seen(world):
    world.write("mapped", "0")
    world.write(
        "map.py",
        "import mmap, sys\nf = open('mapped', 'r+b'); m = mmap.mmap(f.fileno(), 1)\n"
        "for line in sys.stdin:\n m[0] = ord(line[0]); print(flush=True)\n",
    )
    session = world.start()
    writer, taken = session.spawn("python3 map.py"), {}
    for value in "123":
        print(value, file=writer.stdin, flush=True)
        writer.stdout.readline()
        taken[value] = checkpoint(session)
    for value, number in taken.items():
        roll_back(session, number)
        assert world.read("mapped") == value


def test_changes_lost_in_an_overflow_are_seen(world):
    world.write("quiet", "old\n")
    session = world.start()
    worker = worker_of(session)
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    os.kill(worker, signal.SIGSTOP)
    with open(world.write("a", ""), "wb", 0) as a, open(world.write("b", ""), "wb", 0) as b:
        for _ in range(limit // 2 + 1):
            a.write(b"x"), b.write(b"x")
    world.write("quiet", "new\n")
    os.kill(worker, signal.SIGCONT)
    assert "+new" in session.run("diff", 0, checkpoint(session)).stdout


def test_caches_cost_no_watches(world):
    world.host("mkdir src node_modules; cd node_modules; seq 2000 | xargs mkdir")
    session = world.start()
    if os.getuid() != 0:
        pytest.skip("only root can look into the jailed worker")
    watches = "".join(f.read_text() for f in Path(f"/proc/{worker_of(session)}/fdinfo").iterdir())
    assert watches.count("inotify wd:") == 2


@pytest.mark.parametrize("limit", ["max_inotify_watches", "max_inotify_instances"])
def test_without_inotify_it_scans_and_says_so(world, limit):
    world.write("a/b/f", "old\n")
    script = f'echo 0 > /proc/sys/user/{limit}; exec "$@"'
    start = [world.program, "--row", "process", "--detach", "--", "sleep", "infinity"]
    inner = ["unshare", f"--map-user={world.uid}", f"--map-group={world.gid}", *start]
    world.call(["unshare", "-Ur", "sh", "-ec", script, "sh", *inner])
    (session,) = world.sessions()
    control = session.connect()
    control.call("watch", topics=["changes"])
    world.write("a/b/f", "new\n")
    assert "fs.inotify" in control.wait_event("changes", lambda c: c["files"])["scanning"]
    assert any("scanning the workspace" in n["text"] for n in session.journal("notice"))
    roll_back(session)
    assert world.read("a/b/f") == "old\n"


def test_being_killed_in_a_checkpoint_leaves_no_litter(world):
    session = world.start()
    for round_ in range(3):
        worker = worker_of(session)
        world.host(f"head -c 3M /dev/urandom | base64 > data{round_}")
        taking = world.spawn([world.program, "checkpoint"])
        wait_until(lambda t=taking: any(store_of(world).glob("scratch/*")) or t.poll() is not None)
        os.kill(session.record()["pid"] if round_ == 2 else worker, signal.SIGKILL)
        taking.wait()
        wait_until(lambda w=worker: not alive(w))
        session.run("checkpoints")
    wait_until(lambda: session.record()["state"] == "ended")
    before, number = snapshot(world.workspace), checkpoint(session)
    # The worker may still be saving its stat cache, which also goes by way of that folder.
    wait_until(lambda: not any(store_of(world).glob("scratch/*")), "the litter to go")
    roll_back(session, 0, "--everything")
    roll_back(session, number, "--everything")
    assert snapshot(world.workspace) == before
    fsck(world)


@pytest.fixture
def mount(world):
    """mount(path, size) puts a small filesystem there for the length of the test."""
    mounted = []

    def make(path, size):
        world.host(f"mkdir -p {path}")
        options = f"size={size},uid={world.uid},gid={world.gid},mode=700"
        assert os.system(f"mount -t tmpfs -o {options} small {path}") == 0
        mounted.append(path)

    yield make
    for path in mounted:
        os.system(f"umount -l {path}")


@needs_root
def test_a_full_disk_fails_a_checkpoint_and_a_rollback_loses_nothing(world, mount):
    mount(world.state / "stores", "1m")
    session = world.start()
    session.sh("head -c 2M /dev/urandom > data")
    assert "No space left" in session.run("checkpoint", status=1).stderr
    assert "No space left" in session.connect().get("checkpoints")["error"]
    assert "No space left" in session.run("rollback", 0, "--yes", status=1).stderr
    assert [c["id"] for c in session.json("checkpoints")] == [0]
    assert "was not started" in world.sh("touch ran", status=125).stderr
    assert session.sh("ls; truncate -s 1k data").stdout == "data\n"
    assert checkpoint(session) == 1
    assert "error" not in session.connect().get("checkpoints")


@needs_root
def test_a_mount_point_is_left_out_unless_covered(world, mount):
    mount(world.workspace / "mounted", "1m")
    for args, expected in [((), ["f"]), (("--cover", "mounted"), ["f"])]:
        session = world.start("--row", "process", *args)
        session.sh(f"touch mounted/{'g' if args else 'f'}")
        assert ("mounted (mount)" in roll_back(session)) == (not args)
        assert os.listdir(world.workspace / "mounted") == expected


def test_two_sessions_in_one_directory(world):
    world.write("f", "0\n")
    first = world.start()
    first.sh("echo 1 > f")
    second = world.start()
    assert f"{first.name} is running in this directory" in second.journal("notice")[0]["text"]
    second.sh("echo 2 > f")
    both = [world.spawn([world.program, "checkpoint", s.name]) for s in (first, second)]
    assert [p.communicate()[0] for p in both] == ["1\n", "1\n"]
    assert [c["path"] for c in first.json("rollback", 0, "--yes")["conflicts"]] == ["f"]
    assert world.read("f") == "2\n"
    roll_back(first, 0, "--everything")
    assert world.read("f") == "0\n"
    first.run("stop")
    first.run("rm")
    for number, content in [(0, "1\n"), (1, "2\n")]:
        roll_back(second, number, "--everything")
        assert world.read("f") == content
    fsck(world)
    second.run("stop")
    second.run("rm")
    assert not any(store_of(world).glob("objects/pack/*"))


def test_an_unguarded_session_rolls_back_and_marks_later_edits(world):
    world.write("agents", "old\n")
    world.write("mine", "old\n")
    said = world.sh("echo new > agents; echo x > Makefile", *BARE).stderr
    assert "M agents  +1 -1" in said and "Makefile  +1 -0  ! runs on your host" in said
    (session,) = world.sessions()
    world.write("mine", "new\n")
    marks = {f["path"]: f["outside"] for f in preview(session)["files"]}
    assert marks == {"Makefile": False, "agents": False, "mine": True}
    assert "--yes" in session.run("rollback", 0, status=1).stderr
    roll_back(session, 0, "--keep-outside")
    assert (world.read("agents"), world.read("mine")) == ("old\n", "new\n")
    marks = {f["path"]: f["outside"] for f in preview(session, 1)["files"]}
    assert marks == {"Makefile": False, "agents": False, "mine": True}
    assert [c["kind"] for c in session.json("checkpoints")] == ["start", "end", "rollback"]
    shutil.rmtree(world.workspace)
    assert "make it again" in session.run("rollback", 1, "--yes", status=1, cwd="/").stderr


def test_an_edit_while_an_unguarded_sandbox_is_idle_is_marked(world):
    session = world.start(*BARE)
    session.sh("echo 1 > agents")

    def marks():
        preview(session)
        world.write("mine", os.urandom(8))
        found = {f["path"]: f["outside"] for f in preview(session)["files"]}
        assert not found["agents"]
        return found["mine"]

    wait_until(marks, "the user's edit to be marked")


def test_only_the_named_paths_go_back(world):
    world.write("src/a", "old\n")
    world.write("src/b", "old\n")
    session = world.start()
    session.sh("echo new | tee src/a src/b src/c > top")
    roll_back(session, 0, "--", "./a", "../top", cwd=world.workspace / "src")
    assert world.host("cat src/a src/b; ls . src") == "old\nnew\n.:\nsrc\n\nsrc:\na\nb\nc\n"
    before = snapshot(world.workspace)
    for path, why in [("../x", "not in the workspace"), ("", "not in the"), ("typo", "neither in")]:
        assert why in session.run("rollback", 0, "--yes", "--", path, status=1).stderr
    assert "the latest is 1" in session.run("rollback", 9, "--yes", status=1).stderr
    assert "no checkpoint number" in session.run("rollback", "x", status=2).stderr
    control = session.connect()
    for paths in ("src", [""], [7], ["/src"], ["src/../.."]):
        assert "path" in control.call("rollback", id=0, paths=paths)["error"]
    assert snapshot(world.workspace) == before


def test_prompts_and_pauses_take_checkpoints_and_gc_expires_them(world):
    configure(world, quiet="100ms")
    session = world.start()
    control = session.connect()
    control.call("watch", topics=["checkpoints"])

    def edit_and_rest(name):
        count = len(control.get("checkpoints")["checkpoints"])
        world.write(name, os.urandom(100_000))
        control.wait_event("checkpoints", lambda data: len(data["checkpoints"]) > count)

    edit_and_rest("passing")
    control.call("screen-prompted", text="add rate\n limiting")
    control.wait_event("checkpoints", lambda data: len(data["checkpoints"]) == 3)
    (world.workspace / "passing").unlink()
    control.wait_event("checkpoints", lambda data: len(data["checkpoints"]) == 4)
    control.call("screen-prompted", text="now test it")
    control.wait_event("checkpoints", lambda data: len(data["checkpoints"]) == 5)
    edit_and_rest("lasting")
    checkpoint(session, "-m", "mine")
    listed = session.json("checkpoints")
    kinds = ["start", "quiet", "prompt", "quiet", "prompt", "quiet", "manual"]
    assert [c["kind"] for c in listed] == kinds
    assert listed[2]["label"] == "before: add rate limiting"
    changes = control.call("changes", since="prompt")
    assert (changes["from"], [f["path"] for f in changes["files"]]) == (4, ["lasting"])

    assert world.json("gc")[0]["removed"] == 0
    (result,) = world.json("gc", "--max-size", "150k")
    assert result["freed"] > 100_000
    world.json("gc", "--keep", "0")
    assert "has expired" in session.run("rollback", 1, "--yes", status=1).stderr
    assert [c["id"] for c in session.json("checkpoints")] == [0, 4, 6]
    roll_back(session, 0, "--everything")
    roll_back(session, 6, "--everything")
    assert os.listdir(world.workspace) == ["lasting"]
    fsck(world)
    session.run("stop")
    assert world.json("gc", "--max-size", "1")[0]["size"] > 100_000  # The last session is spared.
    assert world.json("gc", "--keep", "0")[0]["size"] == 0
    assert "no checkpoints" in session.run("diff", status=1).stderr


def test_the_stat_cache_hides_no_edit_and_may_be_damaged(world):
    world.write("same", "1\n")
    edited = world.write("edited", "1\n")
    world.sh("true")
    times = edited.stat()
    edited.write_text("2\n")
    os.utime(edited, ns=(times.st_atime_ns, times.st_mtime_ns))
    world.sh("true")  # By now, no stamp is too recent to be trusted.
    cache = store_of(world) / "stat-cache"
    for damage in (cache.read_bytes(), cache.read_bytes()[:-9] + b"\0" * 9):
        cache.write_bytes(damage)
        os.utime(world.workspace / "same")
        session = world.start()
        session.sh("rm same edited")
        roll_back(session)
        assert world.read("same") + world.read("edited") == "1\n2\n"
        session.run("stop")


def test_the_store_survives_a_curious_git_gc(world):
    world.write("f", "line\n" * 5000)
    session = world.start()
    session.sh("echo more >> f")
    checkpoint(session)
    world.host(f"git -C {store_of(world)} gc -q; git -C {store_of(world)} repack -adfq --window=9")
    session.sh("rm f")
    for number, lines in [(0, 5000), (1, 5001)]:
        roll_back(session, number)
        assert world.read("f").count("\n") == lines


@pytest.mark.parametrize(
    ("meddling", "words", "mending"),
    [
        ("git repack -adfq --window=9", "has deltas", "git repack -adfq"),
        ("touch packed-refs", "packed the refs", "rm packed-refs"),
        (
            "cd refs/sessions/*; printf '%040d\\n' 1 > 99",
            "cannot be read",
            "rm refs/sessions/*/99",
        ),
    ],
    ids=["deltas", "packed", "unreadable"],
)
def test_gc_prunes_no_store_that_it_cannot_read_whole(world, meddling, words, mending):
    world.write("f", "line\n" * 5000)
    session = world.start()
    for _ in range(2):
        session.sh("echo more >> f")
        checkpoint(session)
    world.host(meddling, cwd=store_of(world))
    world.host("rm refs/sessions/*/1", cwd=store_of(world))  # So that there is garbage.
    assert words in world.run("gc", status=1).stderr
    roll_back(session, 0)
    assert world.read("f") == "line\n" * 5000
    world.host(mending, cwd=store_of(world))
    world.run("gc")


def test_a_store_of_version_1_opens_and_a_newer_one_is_refused(world):
    world.sh("true")
    (session,) = world.sessions()
    shutil.rmtree(store_of(world))
    with tarfile.open(SOURCE / "tests/fixtures/store/1.tar") as fixture:
        fixture.extraction_filter = lambda member, _: member
        fixture.extractall(world.state / "stores")
    saved = world.state / "sessions" / session.name / "workspace.json"
    shutil.copy(SOURCE / "tests/fixtures/store/workspace-1.json", saved)
    world.own(world.state)
    assert [c["label"] for c in session.json("checkpoints")][:2] == ["start of session", "second"]
    roll_back(session, 1)
    assert world.host("cat .hidden/f; stat -c %a .hidden/f; readlink link") == "two\n600\nx\n"
    for file in (store_of(world) / "bellglass.json", saved):
        file.write_text(json.dumps({**json.loads(file.read_text()), "version": 3}))
        before = snapshot(store_of(world))
        assert f"{file.name} has format version 3" in session.run("checkpoint", status=1).stderr
        assert snapshot(store_of(world)) == before


@pytest.mark.parametrize("options", [[], ["--everything"]])
def test_a_rollback_keeps_a_files_attributes_and_acl(world, options):
    # Only the owner and user 4243 may read it, though its mode shows a right for the group.
    entries = ((1, 6, -1), (2, 4, 4243), (4, 0, -1), (16, 4, -1), (32, 0, -1))
    acl = b"\2\0\0\0" + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    attributes = {"user.tag": b"red", "system.posix_acl_access": acl}
    path = world.write("notes", "mine\n")
    try:
        for name, value in attributes.items():
            os.setxattr(path, name, value)
    except OSError:
        pytest.skip("this filesystem has no extended attributes")
    session = world.start()
    session.sh("echo theirs >notes")
    session.run("rollback", "0", "--yes", *options)
    assert world.read("notes") == "mine\n"
    assert {name: os.getxattr(path, name) for name in attributes} == attributes
