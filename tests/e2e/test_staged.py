"""--staged: the agent works on a copy, and the real tree changes only on apply."""

import os

from test_checkpoints import fsck, snapshot

LINES = "".join(f"line {n}\n" for n in range(40))


def staged_paths(session):
    return [file["path"] for file in session.connect().call("changes")["files"]]


def test_the_real_tree_changes_only_on_apply(each_world):
    world = each_world
    for path in ["edited", "gone/f", "to-dir", "to-file/f", "program", "node_modules/dep"]:
        world.write(path, path)
    world.write(".gitignore", "node_modules\n")
    world.git_init()
    world.host("truncate -s 5G node_modules/sparse")
    edits = (
        "echo 2 >> edited; rm -r gone to-dir to-file; mkdir -p to-dir empty; ln -s x to-dir/l;"
        "echo 3 | tee to-file Makefile; chmod 750 program;"
    )
    world.host(f"mkdir ../model; cp -a edited gone to-* program ../model; cd ../model; {edits}")
    session = world.start("--staged")
    assert session.sh("pwd; cat node_modules/dep; git status --short").stdout == (
        f"{world.workspace}\nnode_modules/dep"
    )
    session.sh(f"{edits} git commit -qam staged")
    assert world.host("git status --short; git log --format=%s") == "first\n"
    assert "Makefile  ! runs on your host" in session.run("apply", "--dry-run").stdout
    assert "--yes" in session.run("apply", status=1).stderr
    assert world.host("git status --short") == ""

    assert "1 commit on main" in session.run("apply", "--yes").stdout
    world.host("diff -r --no-dereference -x '.git*' -x node_modules . ../model")
    assert world.host("stat -c '%a %u' program") == f"750 {world.uid}\n"
    assert world.host("git log --format=%s") == "staged\nfirst\n"
    assert staged_paths(session) == []
    fsck(world)


def test_two_agents_and_the_user_merge_and_conflict(world):
    world.write("f", LINES)
    world.write("deleted", "1\n")
    first, second = world.start("--staged"), world.start("--staged")
    assert second.journal("notice") == []
    first.sh("sed -i '1s/$/ first/' f")
    second.sh("sed -i '20s/$/ second/' f; echo 2 > deleted; echo 2 > new")
    world.host("sed -i '40s/$/ mine/' f; rm deleted")
    first.run("apply", "--yes")
    assert "deleted: it has been deleted" in second.run("apply", "--yes", status=1).stdout
    assert world.host("grep -c 'first\\|second\\|mine' f; ls") == "2\nf\n"
    second.run("apply", "--yes", "--", "f", "new")
    assert world.host("grep -c 'first\\|second\\|mine' f; ls") == "3\nf\nnew\n"
    assert staged_paths(second) == ["deleted"]

    first.sh("sed -i '1s/first/again/' f")
    first.run("apply", "--yes")
    first.sh("sed -i '40s/$/ clash/' f")
    first.run("stop")
    before = snapshot(world.workspace)
    assert "the same lines" in first.run("apply", "--yes", status=1).stdout
    assert snapshot(world.workspace) == before
    first.run("apply", "--yes", "--markers", status=1)
    assert world.read("f").startswith("line 0 again\n")
    assert "<<<<<<< yours\nline 39 mine\n=======\nline 39 clash\n>>>>>>> staged" in world.read("f")


def test_a_file_or_a_hunk_is_applied_and_the_rest_discarded(world):
    world.write("f", LINES)
    session = world.start("--staged")
    control = session.connect()
    session.sh("sed -i '1s/$/ one/; 40s/$/ two/' f; mkdir d; echo 1 | tee d/a d/b")
    session.run("apply", "--yes", "--", "d/a")
    shown = control.call("hunks", path="f")
    assert "has changed" in control.call("apply", path="f", hunk=1, version="stale")["error"]
    assert "no such" in control.call("apply", path="f", hunk=2, version=shown["version"])["error"]
    assert "needs a path" in control.call("apply", hunk=0)["error"]
    assert control.call("apply", path="f", hunk=1, version=shown["version"])["failed"] == 0
    assert world.host("ls d; grep 'one\\|two' f") == "a\nline 39 two\n"
    assert len(control.call("hunks", path="f")["hunks"]) == 1
    assert staged_paths(session) == ["d/b", "f"]
    assert "not among" in session.run("apply", "--yes", "--", "typo", status=1).stderr

    before = snapshot(world.workspace)
    session.run("discard", "--yes")
    assert staged_paths(session) == [] and session.sh("cat f").stdout == world.read("f")
    session.run("undo", "--yes")
    assert staged_paths(session) == ["d/b", "f"]
    session.run("stop")
    assert session.record()["summary"]["file_count"] == 2
    world.run("gc", "--keep", "0")
    assert session.json("apply", "--dry-run")["file_count"] == 2
    session.run("rm", "--yes")
    assert snapshot(world.workspace) == before
    assert not any(world.state.glob("stores/*/objects/pack/*"))


def test_a_linked_worktrees_repository_does_not_change(world):
    world.git_init()
    world.host("git worktree add -q ../side")
    script = "git status && touch f && git add f"
    world.sh(script, "--staged", cwd=world.home / "side")
    assert os.listdir(world.home / "side") == [".git"]
    assert world.host("git -C ../side status --short") == ""


def test_what_cannot_be_staged_or_saved_is_refused(world):
    assert (
        "contains nothing" in world.sh("touch f", "--staged", "--row", "process", status=125).stderr
    )
    session = world.start()
    for command in ("apply", "discard"):
        assert "not started with --staged" in session.run(command, "--yes", status=1).stderr
    assert "files only" in session.run("checkpoint", "--memory", status=1).stderr
    assert len(session.json("checkpoints")) == 1 and session.sh("ls").stdout == ""


def test_work_that_checkpoints_leave_out_counts_as_unapplied(world):
    world.write("db/PG_VERSION", "16\n")
    session = world.start("--staged")
    control = session.connect()

    def unapplied():
        reply = control.call("unapplied")
        return reply["files"], reply["left_out"], reply["commits"]

    session.sh("mkdir __pycache__; touch __pycache__/x")
    assert unapplied() == (0, 0, False)
    session.sh("echo row > db/table")
    assert unapplied() == (0, 1, False)
    session.run("discard", "--yes")
    assert session.sh("ls . db").stdout == ".:\ndb\n\ndb:\nPG_VERSION\n"
