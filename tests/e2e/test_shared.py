"""Staged trees that share their unchanged files, as an overlay over the checkpoint store."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import SOURCE, alive, wait_until
from test_checkpoints import fsck

LINES = "".join(f"line {n}\n" for n in range(40))
LISTING = r"find . -printf '%p %y %m %T@ %l\n' -type f -exec cksum {} + | sort"
UNTOUCHED = r"find . -printf '%p %m %n %i %T@ %C@\n' -type f -exec cksum {} + | sort"
SECRET = "sk-made-up-0123456789abcdefghijklmnop"


def share(world, how="always"):
    world.write(world.home / ".config/bellglass/config", f"[checkpoint]\nshare = {how}\n")


def folder(session):
    return session.world.state / "sessions" / session.name


def upper_files(session):
    top = folder(session) / "staged"
    return sorted(str(path.relative_to(top)) for path in top.rglob("*") if path.is_file())


def servers(world):
    def serves(path):
        try:
            words = path.read_bytes().split(b"\0")
        except OSError:
            return False
        return words[0].endswith(b"/bellglass-lower") and bytes(world.state) in words[1]

    return [int(path.parent.name) for path in Path("/proc").glob("[0-9]*/cmdline") if serves(path)]


def changed(session):
    return session.run("diff", "--name-only").stdout.split()


def plant(world):
    share(world)
    for path in ["src/deep/a", "src/b", "gone", "node_modules/dep/index.js", "node_modules/x/y"]:
        world.write(path, path + "\n")
    world.write("f", LINES)
    world.write(".gitignore", "node_modules\n.env\nbig\n")
    world.write("src/.env", f"API_KEY={SECRET}\n")
    world.host("ln -s src/b link; ln src/b twin; mkdir -m 750 empty; touch -d 1960-01-01 old")
    world.host("truncate -s 200M big; echo end >> big")
    world.git_init()


def test_neither_the_real_tree_nor_the_view_moves(each_world):
    world = each_world
    plant(world)
    real, listing = world.host(UNTOUCHED), world.host(LISTING)
    session, sibling = world.start("--staged"), world.start("--staged")
    assert upper_files(session) == ["src/.env"]
    kept = [path for path in (folder(session) / "staged.lower").iterdir() if path.is_file()]
    assert sorted(path.stat().st_nlink for path in kept)[-2:] == [3, 3]  # The list, and `big`.

    sibling.sh(
        "echo x | tee -a f big node_modules/dep/index.js twin; chmod 600 src/b; touch old;"
        "rm -r gone node_modules/x; git mv src moved; git commit -qam staged; git gc -q"
    )
    assert world.host(UNTOUCHED) == real
    assert sibling.sh("cat moved/b; tail -c 6 big").stdout == "src/b\nend\nx\n"
    assert (folder(sibling) / "staged/big").stat().st_blocks < 1000
    assert SECRET not in sibling.sh("cat moved/.env").stdout

    # Nothing of the view has been read yet, so nothing of it is in a cache.
    world.host(
        "sed -i '40s/$/ mine/' f; echo mine | tee -a src/b big node_modules/dep/index.js new;"
        "chmod 700 gone; rm -r node_modules/x; git add -A; git commit -qm mine;"
        "git gc -q --prune=now"
    )
    world.run("gc", "--keep", "0")

    def visible(text):
        return [line for line in text.splitlines() if not line.endswith(" ./src/.env")]

    assert visible(session.sh(LISTING).stdout) == visible(listing)
    assert session.sh("git status --short; git log --format=%s").stdout == "first\n"
    session.sh("sed -i '1s/$/ agent/' f")
    assert changed(session) == ["f"]
    session.run("apply", "--yes")
    assert world.host("grep -c 'mine\\|agent' f; cat src/b") == "2\nsrc/b\nmine\n"
    fsck(world)


def test_the_work_outlasts_its_mount_and_rm_leaves_nothing(world):
    plant(world)
    real = world.host(UNTOUCHED)
    session = world.start("--staged")
    session.sh(
        "echo 2 | tee -a f node_modules/dep/index.js; chmod 600 old; mv gone went;"
        "ln twin linked; echo 2 >> linked; exec 3>> src/b; chmod 555 src/deep;"
        'python3 -c \'import os; os.rename("src", "lib")\'; echo 2 >> lib/deep/a; echo 2 >&3'
    )
    assert session.sh("cat twin lib/b; stat -c %a lib/deep").stdout == "src/b\n2\n" * 2 + "555\n"
    before = session.sh(LISTING).stdout
    files = session.connect().call("changes")["files"]
    assert {file["by"] for file in files} == {"agent"}

    # As at a loss of power, for all but the disk.
    (server,) = servers(world)
    os.kill(server, signal.SIGKILL)
    assert "shared files has died" in session.run("wait", status=125).stderr
    readers = [world.spawn([world.program, "diff", session.name]) for _ in range(3)]
    patches = {reader.communicate()[0] for reader in readers}
    assert len(patches) == 1 and "lib/deep/a" in str(patches.pop())
    wait_until(lambda: not servers(world), "the server to end with its last lease")

    refusal = session.run("resume", "--weaken", "workspace", "--", "true", status=125)
    assert "needs the guard" in refusal.stderr
    assert session.run("resume", "--transport", "synced", "--", "cat", "went").stdout == "gone\n"
    session.run("resume", "--detach", "--transport", "served", "--", "sleep", "infinity")
    assert session.sh(LISTING).stdout == before
    session.sh("mv node_modules/x node_modules/z")
    report = session.json("rollback", 0, "--yes")
    assert not report.get("conflicts") and not report["failed"] and changed(session) == []
    assert session.sh("cat node_modules/*/*; git status --short").stdout == (
        "node_modules/dep/index.js\nnode_modules/x/y\n"
    )
    session.run("stop")

    manifest = folder(session) / "staged.lower/manifest"
    manifest.write_bytes(manifest.read_bytes()[:-1])
    wait_until(lambda: not servers(world), "the server to end")
    assert "damaged" in session.run("diff", status=1).stderr
    session.run("rm", "--yes")
    assert world.host(UNTOUCHED) == real
    assert not any(world.state.glob("sessions/*"))
    assert not any(world.state.glob("stores/*/objects/pack/*"))
    assert not any(world.state.glob("stores/*/pool/*"))


def test_only_a_large_tree_is_shared_and_holds_still_hold(world):
    world.write("f", "1\n")
    world.git_init()
    assert "f" in upper_files(small := world.start("--staged"))
    small.run("stop")
    world.host("mkdir node_modules; cd node_modules; seq 1000 | xargs touch")
    session = world.start("--staged")
    assert upper_files(session) == []
    assert session.sh("ls node_modules | wc -l").stdout == "1000\n"
    # A rename replaces the directory by an equal one first, even if it is then refused.
    mover = session.spawn("mkdir d; mv .git/info .git/moved; mv .git/hooks d/hooks")
    wait_until(lambda: mover.poll() is not None or session.json("pending"), "the renames")
    for request in session.json("pending"):
        session.run("deny", request["id"])
    mover.wait()
    assert session.sh("ls .git/moved; ls -a .git d | grep -c moving || :").stdout == "exclude\n0\n"
    writer = session.spawn("git config core.fsmonitor ./run-me")
    session.run("deny", session.wait_pending()[0]["id"])
    assert writer.wait() != 0 and "run-me" not in session.sh("cat .git/config").stdout
    assert "f" in upper_files(world.start("--staged", "--transport", "synced"))


@pytest.mark.parametrize("how", ["always", "never"])
def test_an_agent_commits_in_a_linked_worktree(world, how):
    share(world, how)
    world.write("f", "1\n")
    world.git_init()
    world.host("git worktree add -q ../side")
    real = world.host(UNTOUCHED)
    session = world.start("--staged", cwd=world.home / "side")
    session.sh("echo 2 >> f; git commit -qam staged; git gc -q")
    assert world.host(UNTOUCHED) == real
    world.host("git commit -q --allow-empty -m mine", cwd=world.home / "side")
    assert session.sh("git status --short; git log --format=%s").stdout == "staged\nfirst\n"
    fork = session.run("fork").stdout.strip()
    assert world.run("exec", fork, "--", "git", "log", "--format=%s").stdout == "staged\nfirst\n"
    (server, *_) = servers(world) or [None]
    assert (how == "always") == (server is not None and alive(server))

    side, show = {"cwd": world.home / "side"}, "git status -sb; git log --format=%s"
    world.run("apply", fork, "--yes")
    assert world.host(show, **side) == "## side\nstaged\nmine\nfirst\n"
    world.run("undo", fork, "--yes")

    session.sh("git switch -qc try; echo 3 > g; git add g; git commit -qm more")
    early = session.run("fork", 0).stdout.strip()
    assert world.run("exec", early, "--", "sh", "-c", show).stdout == "## side\nfirst\n"
    assert "HEAD moves from try" in session.run("discard", "--yes").stdout
    assert session.sh(show).stdout == "## side\nfirst\n"
    for name in early, session.name:
        world.run("apply", name, "--yes")
        assert world.host(show, **side) == "## side\nmine\nfirst\n"
    session.run("rollback", 0, "--yes")
    session.sh("git commit -q --allow-empty -m empty")
    session.run("rollback", 0, "--yes")
    assert session.sh(show).stdout == "## side\nfirst\n"
    session.run("undo", "--yes")
    assert session.sh(show).stdout == "## side\nempty\nfirst\n"


def test_an_agent_commits_from_a_subdirectory(world):
    share(world)
    world.write("part/f", "1\n")
    world.git_init()
    real = world.host(UNTOUCHED)
    script = "echo 2 >> f; git commit -qam staged; git log --format=%s"
    assert world.sh(script, "--staged", cwd=world.workspace / "part").stdout == "staged\nfirst\n"
    assert world.host(UNTOUCHED) == real

    world.sh("echo 3 >> f; git commit -qam plain", "--name", "plain", cwd=world.workspace / "part")
    world.run(
        "fork", "plain", 0, "--name", "b", "--", "sh", "-c", "touch g; git add .; git commit -m b"
    )
    world.run("wait", "b")
    world.run("apply", "b", "--yes")
    assert world.host("git status -s; git log --format=%s") == "b\nplain\nfirst\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a filesystem needs root")
def test_a_filesystem_that_is_no_upper_layer_gets_a_copy(world):
    share(world)
    world.write("d/f", "1\n")
    world.state.mkdir(parents=True)
    subprocess.run(["mount", "-t", "ramfs", "-o", "mode=700", "plain", world.state], check=True)
    try:
        world.own(world.home / ".local")
        done = world.sh("cat d/f; rm -r d; mkdir d", "--staged")
        assert done.stdout == "1\n" and "copied in full" in done.stderr
        assert changed(world.sessions()[0]) == ["d/f"]
    finally:
        subprocess.run(["umount", "-l", world.state], check=True)


def test_stored_trees_of_each_version_open(world):
    world.write("d/f", "1\n")
    world.host("ln -s d/f link")
    for how in ["never", "always"]:
        share(world, how)
        world.sh("echo 2 > new", "--staged", "--name", how)
    copy, shared = world.sessions()
    record = folder(copy) / "workspace.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 1}))
    manifest = folder(shared) / "staged.lower/manifest"
    stored = (SOURCE / "tests/fixtures/lower/manifest-1").read_bytes()
    manifest.write_bytes(stored[:32] + manifest.read_bytes()[32:40] + stored[40:])  # The owner.
    for session in (copy, shared):
        assert changed(session) == ["new"]
        assert session.run("resume", "--", "cat", "link", "new").stdout == "1\n2\n"
