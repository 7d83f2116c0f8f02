"""apply: all or nothing, with the agent's commits, as a branch, and taken back."""

import re
import subprocess

import pytest
from panes import command, start, wait_bar
from test_checkpoints import configure, snapshot

LINES = "".join(f"line {n}\n" for n in range(40))
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
STATE = "git status --short --branch; git log --format=%s; git branch --format='%(refname:short)'"


def make_repository(world, refs="files"):
    world.write("f", LINES)
    world.write("g", LINES)
    world.write(".gitignore", "*.log\n")
    world.write(world.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.test\n")
    if world.call(["git", "init", "-qb", "main", f"--ref-format={refs}"], status=None).returncode:
        if refs != "files":
            pytest.skip("this git has no reftable")
        world.host("git init -qb main")
    world.host("git add -A; git commit -qm first")


def files(world):
    return {k: v for k, v in snapshot(world.workspace).items() if ".git" not in str(k).split("/")}


def fsck(world):
    assert (
        world.host("git fsck --strict --no-dangling 2>&1; find . -name '*.lock' -o -name '.bellg*'")
        == ""
    )


@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_one_attempt_is_applied_undone_and_another_applied(each_world, refs):
    world = each_world
    make_repository(world, refs)
    configure(world, share="always" if refs == "files" else "auto")
    before, state = files(world), world.host(STATE)
    one = "sed -i '1s/$/ one/' f; git commit -qam one; git tag v1; echo 1 > loose"
    two = "git switch -qc try/two; sed -i '1s/$/ two/' f; git commit -qam two; git rev-parse @"
    world.sh(one + "; git config user.name Agent", "--staged", "--name", "one")
    tip = world.sh(two, "--staged", "--name", "two").stdout

    patch = world.run("diff", "one", "--against", "two").stdout
    assert "-line 0 one\n+line 0 two\n" in patch and "--- a/loose" in patch
    assert world.run("diff", "two", "--against", "one", "--name-only").stdout == "f\nloose\n"

    assert "1 commit on main" in world.run("apply", "one", "--yes").stdout
    assert world.host(STATE) == "## main\n?? loose\none\nfirst\nmain\n"
    assert world.host("git tag; git config user.name; git reflog -1 --format=%gs") == (
        "Test\nbellglass apply one\n"
    )
    applied = snapshot(world.workspace)
    error = world.run("apply", "two", "--yes", status=1).stderr
    assert "nothing was applied: f conflicts with what was applied from one" in error
    assert snapshot(world.workspace) == applied

    world.run("undo", "one", "--yes")
    assert (files(world), world.host(STATE)) == (before, state)
    assert "no apply or rollback" in world.run("undo", "one", "--yes", status=1).stderr
    assert world.json("apply", "one", "--dry-run")["commits"] == 1
    assert "HEAD moves from main to try/two" in world.run("apply", "two", "--yes").stdout
    assert world.host(STATE) == "## try/two\ntwo\nfirst\nmain\ntry/two\n"
    assert world.host("git rev-parse @") == tip
    assert "applied from two" in world.run("apply", "one", "--yes", status=1).stderr
    world.host("git gc -q")
    world.run("undo", "two", "--yes")
    assert (files(world), world.host(STATE)) == (before, state)
    world.host("git commit -q --allow-empty -m later; git gc -q")
    fsck(world)


def test_commits_go_on_top_of_the_users_and_come_off_again(world):
    make_repository(world)
    session = world.start("--staged")
    session.sh("sed -i '1s/$/ a/' f; git commit -qam a; git mv g h; git commit -qm b")
    world.host("sed -i '10s/$/ mine/' f; git commit -qam mine; sed -i '20s/$/ added/' f")
    world.host("git add f; sed -i '30s/$/ loose/' f; echo 1 > n; git add -N n")
    edits = "git diff --cached -U0 | grep ^+l; echo; git diff -U0 | grep ^+l"
    kept = world.host(edits)
    session.run("apply", "--yes")
    assert world.host(STATE) == "## main\nMM f\n A n\nb\na\nmine\nfirst\nmain\n"
    assert world.host(edits) == kept == "+line 19 added\n\n+line 29 loose\n"
    assert not session.connect().call("unapplied")["commits"]

    session.sh("echo c > c; git add c; git commit -qm c")
    assert session.json("apply", "--yes")["commits"] == 1
    world.host("echo 1 > later; git add later; git commit -qm later later")
    session.run("undo", "--yes")
    session.run("undo", "--yes")
    assert world.host(STATE) == "## main\nMM f\n A n\nlater\nmine\nfirst\nmain\n"
    assert world.host(edits) == kept and world.host("ls") == "f\ng\nlater\nn\n"
    assert [entry["commits"] for entry in session.journal("apply-undone")] == [1, 2]

    session.run("apply", "--yes")
    world.host("sed -i '1s/ a$/ changed/' f")
    before = snapshot(world.workspace)
    assert "nothing was undone: f conflicts" in session.run("undo", "--yes", status=1).stderr
    assert snapshot(world.workspace) == before
    fsck(world)


def test_what_git_cannot_take_stops_the_whole_apply(world):
    make_repository(world)
    world.host("git branch other; git worktree add -q ../side other")
    session = world.start("--staged")
    session.sh("echo 1 >> f; git commit -qam one")

    def refused(why):
        before = files(world)
        assert why in session.run("apply", "--yes", status=1).stderr
        assert files(world) == before
        assert world.host("git log --all --format=%s | grep -c one || true") == "0\n"

    world.host("touch .git/index.lock")
    refused("index.lock exists")
    world.host("rm .git/index.lock; git rev-parse @ > .git/MERGE_HEAD")
    refused("in the middle of a merge")
    world.host("rm .git/MERGE_HEAD; echo 2 >> f; git add f; git show @:f > f")
    refused("f conflicts with your own changes")
    world.host("git reset -q")
    session.sh("git update-ref refs/heads/other @; git symbolic-ref HEAD refs/heads/other")
    refused("checked out in another worktree")
    session.sh("git symbolic-ref HEAD refs/heads/main; git tag good")

    commit = "git update-ref HEAD $(git commit-tree -p good -m bad $tree)"
    entry = "tree=$(printf '%s\\t%s\\n' \"{}\" '{}' | git mktree --missing)"
    blob = "100644 blob $(git rev-parse good:f)"
    session.sh(f"{entry.format('040000 tree $(git rev-parse good:)', '.GIT')}; {commit}")
    refused("an entry that git refuses: .GIT")
    session.sh(f"{entry.format('100644 blob ' + 'a' * 40, 'x')}; {commit}")
    refused("is missing or damaged")
    twice = "$(printf '040000 tree %s\\t%s\\n' $tree a $tree b | git mktree)"
    session.sh(f"{entry.format(blob, 'x')}; for i in $(seq 30); do tree={twice}; done; {commit}")
    refused("too many files")
    path = "$(git rev-parse {} | sed 's,..,.git/objects/&/,')"
    session.sh(f"git update-ref HEAD good; cp -f {path.format('@:g')} {path.format('@:f')}")
    refused("is damaged")

    session.run("apply", "--yes", "--keep-git")
    assert world.host("git status --short; git log --format=%s") == " M f\nfirst\n"
    assert session.connect().call("unapplied")["commits"]


def test_head_does_not_move_without_a_file_that_checkpoints_leave_out(world):
    world.write("vendor/v", "1\n")
    make_repository(world)
    world.host("seq 20000 > vendor/new; ln -s v vendor/link")
    session = world.start("--staged", "--skip", "vendor")
    session.sh("git add -A; git rm -q --cached vendor/v; git commit -qm same; echo 2 >> vendor/v")
    assert "vendor is not applied" in session.run("apply", "--yes").stdout
    session.sh("echo 2 >> vendor/new; git commit -qam more")
    assert "commits change vendor/new" in session.run("apply", "--yes", status=1).stderr
    assert world.host(STATE) == "## main\n?? vendor/v\nsame\nfirst\nmain\n"
    session.run("apply", "--yes", "--branch", "b")
    assert world.host("git merge -q b; tail -1 vendor/new") == "2\n"


def test_a_branch_has_the_work_and_nothing_private(world):
    world.write("app/.env", f"KEY={TOKEN}\n")
    world.write(".gitattributes", "*.txt text\n")
    make_repository(world)
    world.write(".env", f"OTHER={TOKEN[::-1]}\n")
    world.write("notes", "mine\n")
    world.write(world.home / ".config/git/ignore", "*.swp\n")
    session = world.start("--staged")
    session.sh(
        "echo 1 >> f; git commit -qm one f; rm g; printf 'a\\r\\n' | tee new.txt x.log x.swp;"
        "echo A=1 | tee -a .env app/.env; chmod +x f; git branch side $(git commit-tree -m s @:)"
    )
    before = files(world), (world.workspace / ".git/index").read_bytes()
    said = session.run("apply", "--yes", "--branch", "try/it").stdout
    assert "2 commits on try/it" in said and ".env is not committed: it holds a secret" in said
    assert "not its side" in said
    assert (files(world), (world.workspace / ".git/index").read_bytes()) == before
    assert world.host(
        "git show --name-status --format=%an try/it; git log -1 --format=%s try/it~"
    ) == ("Test\n\nM\tapp/.env\nM\tf\nD\tg\nA\tnew.txt\none\n")
    assert world.host("git show try/it:app/.env try/it:new.txt") == f"KEY={TOKEN}\nA=1\na\n"
    for name, why in (
        ("try/it", "already"),
        ("try", "in the way"),
        ("a..b", "not a valid"),
        ("", "name"),
    ):
        assert why in session.run("apply", "--yes", "--branch", name, status=1).stderr
    session.run("undo", "--yes")
    assert world.host("git branch") == "* main\n"

    session.sh(
        "git update-index --cacheinfo 100644,$(git hash-object -w --stdin < app/.env),app/.env"
    )
    # The guard refuses such a commit by itself, unless it is packed.
    commit = (
        "c=$(git commit-tree -p {} -m masked $(git write-tree)); "
        "echo $c | git pack-objects -q --revs .git/objects/pack/pack; "
        "git prune-packed; git update-ref HEAD $c"
    )
    session.sh(commit.format("@"))
    for more in [], ["--branch", "b"]:
        error = session.run("apply", "--yes", *more, status=1).stderr
        assert "a placeholder instead of KEY in app/.env" in error
    foreign = f"$(echo KEY=ghp_{'Z9y8X7' * 6} | git hash-object -w --stdin)"
    session.sh(f"git update-index --cacheinfo 100644,{foreign},app/.env")
    session.sh(commit.format("@~"))
    assert "a placeholder instead of KEY" in session.run("apply", "--yes", status=1).stderr
    fsck(world)


def test_what_git_would_run_is_not_applied_unseen(world):
    make_repository(world)
    session = world.start("--staged")
    session.sh(
        "mkdir hooks; echo 'echo surprise' | tee hooks/pre-commit linked; git init -q nested;"
        "echo 1 | tee nested/file hooks/README.md"
    )
    world.host("git config --global core.hooksPath hooks; ln -s ../../linked .git/hooks/pre-push")
    assert "would run hooks/pre-commit, linked;" in session.run("apply", "--yes", status=1).stderr
    assert world.host("ls") == "f\ng\n"
    shown = session.run("apply", "--dry-run").stdout
    assert "use hooks/pre-commit, which reads:\n  | echo surprise\n" in shown
    assert "nested/.git is not applied" in shown
    control = session.connect()
    preview = control.call("apply", dry_run=True, paths=["linked"])["preview"]
    assert control.call("apply", preview=preview, paths=["linked"])["file_count"] == 1
    session.run("apply", "--yes", "--hooks")
    session.sh("echo 1 > GIT~1")
    assert "would run GIT~1" in session.run("apply", "--yes", status=1).stderr
    assert world.host("ls -A hooks nested") == "hooks:\nREADME.md\npre-commit\n\nnested:\nfile\n"


@pytest.mark.parametrize("place, refs", [("side", "reftable"), ("project/sub", "files")])
def test_a_repository_outside_the_workspace_gets_the_commits(world, place, refs):
    world.write("sub/f", LINES)
    make_repository(world, refs)
    world.host("git worktree add -q ../side")
    there = {"cwd": world.home / place}
    script = "echo 1 >> f; git commit -qam agent; echo 2 > loose"
    world.sh(script, "--staged", "--name", "s", **there)
    world.host("git commit -q --allow-empty -m mine", **there)
    show = "git status --short; git log --format=%s"
    world.run("apply", "s", "--yes", "--branch", "kept")
    assert world.host("git show --name-only --relative --format= kept", **there) == "loose\n"
    world.run("apply", "s", "--yes")
    assert world.host(show, **there) == "?? loose\nagent\nmine\nfirst\n"
    assert world.json("apply", "s", "--dry-run")["commits"] == 0
    world.run("undo", "s", "--yes")
    assert world.host(show, **there) == "mine\nfirst\n"
    assert world.json("apply", "s", "--dry-run")["commits"] == 1
    fsck(world)


def test_an_endless_chain_of_includes_stops_the_apply(world):
    make_repository(world)
    session = world.start("--staged")
    world.host("git config include.path ../0.conf")
    chain = "for n in $(seq 0 {}); do echo [include]path=$((n + 1)).conf >$n.conf; done"
    session.sh(chain.format(9))
    assert "use 9.conf" in session.run("apply", "--dry-run").stdout
    session.sh(chain.format(400))
    assert "too many" in session.run("apply", "--yes", "--hooks", status=1).stderr
    assert not (world.workspace / "0.conf").exists()


def test_running_sessions_are_compared_as_they_are(world):
    one, two = world.start("--staged"), world.start()
    one.sh("echo one > f")
    two.sh("echo two | tee f g")
    tree = two.connect().call("tree")["tree"]
    control = one.connect()
    assert [file["path"] for file in control.call("changes", against=tree)["files"]] == ["f", "g"]
    assert len(control.call("hunks", against=tree, path="f")["hunks"]) == 1
    assert one.run("diff", "--against", two.name, "--name-only", "--", "g").stdout == "g\n"
    assert "not with a base" in one.run("diff", "0", "--against", two.name, status=1).stderr
    assert len(one.json("checkpoints")) == 1
    world.write(world.home / "elsewhere/x", "x")
    world.sh("true", "--name", "far", cwd=world.home / "elsewhere")
    assert "same workspace" in one.run("diff", "--against", "far", status=1).stderr


def test_of_applies_at_once_each_sees_the_last(world):
    make_repository(world)
    for name, line in ("a", 1), ("b", 1), ("c", 30):
        script = f"sed -i '{line}s/$/ {name}/' f; touch {name}; git add -A; git commit -qm {name}"
        world.sh(script, "--staged", "--name", name)
    running = {
        name: world.spawn([world.program, "apply", name, "--yes"], stdout=subprocess.DEVNULL)
        for name in "abc"
    }
    won = sorted(name for name, process in running.items() if process.wait() == 0)
    assert won in (["a", "c"], ["b", "c"])
    assert world.host("git status --short; git log --format=%s | sort").split() == [*won, "first"]
    fsck(world)


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
def test_the_window_applies_shows_conflicts_and_undoes(world, size):
    make_repository(world)
    world.sh("sed -i '1s/$/ other/' f", "--staged", "--name", "rival")
    terminal, session = start(world, "--staged", size=size)
    session.sh("sed -i '1s/$/ agent/' f; git commit -qam agent")
    world.run("apply", "rival", "--yes")
    terminal.prefix("A")
    terminal.wait(
        "Nothing was applied", "f: the same lines have changed, by the apply of session rival"
    )
    terminal.keys("q")
    world.run("undo", "rival", "--yes")
    terminal.prefix("A")
    terminal.wait("Applying changes 1 file; 1 commit on main", re.compile("update +f"))
    terminal.keys("y")
    wait_bar(terminal, "Applied 1 file; 1 commit on main", "^] u takes it back")
    assert world.host(STATE) == "## main\nagent\nfirst\nmain\n"
    terminal.prefix("u")
    wait_bar(terminal, "Undid the apply: 1 file; 1 commit off main")
    assert world.host(STATE) == "## main\nfirst\nmain\n"
    command(terminal, "apply kept")
    terminal.wait("The new branch changes 1 file; 1 commit on kept")
    terminal.keys("y")
    wait_bar(terminal, "Committed 1 file")
    assert world.host("git log -1 --format=%s kept; git status --short") == "agent\n"
