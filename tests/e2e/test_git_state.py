"""The branch, new commits, git's commits as bases, and the files that came from upstream."""

import json
import shutil
from pathlib import Path

import pytest
from harness import Session, wait_until

LINES = "".join(f"line {n}\n" for n in range(1, 201))
KEY = "sk-proj-Zq7Lm2Xw9Rt4Hb8Nc3Vd6Kf1"

# main and origin/release have each gone on from their first commit. The packs have deltas.
HISTORY = """
git add -A; git commit -qm first
git checkout -qb release; echo r >release.txt; git rm -q old.txt; git add -A; git commit -qm release
git checkout -q main; echo more >>long.txt; git commit -qam more; echo m >main.txt; git add -A
git commit -qm main; git remote add origin https://mock.test/r
git update-ref refs/remotes/origin/release release; git branch -qD release; git gc -q
"""


def make_repository(world, options=""):
    world.write(world.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.test\n")
    world.write("long.txt", LINES)
    world.write("old.txt", "old\n")
    world.write("sub/inner.txt", "inner\n")
    world.write(".gitignore", "*.log\n")
    if world.call(["sh", "-c", f"git init -qb main {options}"], status=None).returncode:
        pytest.skip(f"this git has no {options}")
    world.host(HISTORY)


def wait_git(control, branch, *subjects):
    def now():
        git = control.get("git")
        return git.get("branch"), [commit["subject"] for commit in git["commits"]]

    wait_until(lambda: now() == (branch, list(subjects)), lambda: f"{branch}, not {now()}")


def files(control, since):
    reply = control.call("changes", since=since)
    assert "error" not in reply, reply
    return {file["path"]: file.get("source") for file in reply["files"]}


@pytest.mark.parametrize("options", ["", "--ref-format=reftable"])
def test_a_rebase_shows_its_commits_and_folds_only_what_the_host_had(world, options):
    make_repository(world, options)
    session = world.start()
    control = session.connect()
    wait_git(control, "main")
    session.sh("git checkout -qb feat origin/release; git rebase -q main")
    session.sh("echo mine >mine.txt; git add -A; git commit -qm 'My work'; echo x >>sub/inner.txt")
    wait_git(control, "feat", "My work", "release")
    upstream = dict.fromkeys(["release.txt", "old.txt"], "origin/release")
    listed = files(control, "start")
    listed.pop(".git/config")
    assert listed == {**upstream, "mine.txt": None, "sub/inner.txt": None}
    assert list(files(control, "head")) == ["sub/inner.txt"]
    told = [f"{e['type']} {e['text']}" for e in control.call("timeline")["entries"]]
    assert any(text.startswith("branch on feat at ") for text in told)
    assert any(text.startswith("commit ") and text.endswith(" My work (Test)") for text in told)

    # The agent calls its own commit upstream's, in every way that it can.
    session.sh(
        "git commit -qam Sly; git update-ref refs/remotes/origin/release HEAD; git branch -f main;"
        "git update-ref refs/remotes/origin/main HEAD; git checkout -q --detach; git gc -q"
    )
    wait_git(control, None, "Sly", "My work", "release")
    for since in "start", "merge-base":
        listed = files(control, since)
        assert listed["mine.txt"] is None
        assert listed["sub/inner.txt"] is None
    assert files(control, "head") == {}

    session.run("rollback", "0", "--yes")
    wait_git(control, "main")
    assert world.read("old.txt") == "old\n"
    assert not (world.workspace / "release.txt").exists()


def test_an_old_commit_or_a_lost_edit_is_not_passed_off_as_upstream(world):
    make_repository(world)
    world.write("old.txt", "my edit\n")
    session = world.start()
    control = session.connect()
    session.sh("git reset -q --hard HEAD~1")
    assert files(control, "start") == {"main.txt": None, "old.txt": None}
    session.sh("git checkout -q origin/release")
    listed = files(control, "start")
    assert listed["old.txt"] is None
    assert listed["release.txt"] == listed["long.txt"] == "origin/release"


def test_head_and_the_merge_base_give_what_git_diff_gives(world):
    world.write(".env", f"API_KEY={KEY}\n")
    world.write(".gitattributes", "*.bat eol=crlf\n")
    world.write("run.bat", LINES.replace("\n", "\r\n"))
    world.write("same.bat", "one\r\n")
    world.write("shared.txt", "group\n", 0o664)
    make_repository(world)
    world.host("git checkout -qb feat HEAD~2; echo f >feat.txt; git add -A; git commit -qm feat")
    world.write("debug.log", "ignored\n")
    session = world.start()
    control = session.connect()
    assert files(control, "head") == {}
    session.sh(
        "sed -i 's/line 7/seven/' long.txt run.bat; chmod +x old.txt; rm -r sub; echo n >new.txt;"
        "ln -s long.txt link; echo PORT=1 >>.env; echo hidden >>.gitignore; echo h >hidden"
    )
    changed = {".env", ".gitignore", "hidden", "link", "long.txt", "new.txt", "old.txt", "run.bat"}
    assert set(files(control, "head")) == {*changed, "sub/inner.txt"}
    assert set(files(control, "merge-base")) == {*changed, "sub/inner.txt", "feat.txt"}
    assert "with main" in control.call("changes", since="merge-base")["base"]["label"]
    for path in ".env", "run.bat":
        hunks = [control.call("hunks", path=path, since=s)["hunks"] for s in ("head", "start")]
        assert hunks[0] == hunks[1] != []

    session.run("stop")
    patch = session.run("diff", "--since", "merge-base", input=b"").stdout
    world.host("git clone -q . ../copy; cd ../copy; git checkout -q HEAD~1")
    world.call(["git", "apply", "--exclude=*.bat"], input=patch, cwd=world.home / "copy")
    world.host("diff -r --no-dereference -x .git -x '*.log' -x '*.bat' . ../copy")


@pytest.mark.parametrize(
    "place", ["worktree", "subdirectory", "staged", "staged worktree", "borrowed"]
)
def test_commits_are_followed_wherever_the_repository_is(world, place):
    make_repository(world)
    world.host("git worktree add -qb topic/one ../linked; git clone -qs . ../borrowed")
    options, branch = {
        "worktree": (("-C", world.home / "linked"), "topic/one"),
        "subdirectory": (("-C", "sub"), "main"),
        "staged": (("--staged",), "main"),
        "staged worktree": (("--staged", "-C", world.home / "linked"), "topic/one"),
        "borrowed": (("-C", world.home / "borrowed"), "main"),
    }[place]
    session = world.start(*options)
    control = session.connect()
    wait_git(control, branch)
    session.sh("echo new >new.txt; git add new.txt")
    assert list(files(control, "head")) == ["new.txt"]
    control.call("base", since="head")
    session.sh("git commit -qm Mine")
    wait_git(control, branch, "Mine")
    wait_until(lambda: control.get("changes")["files"] == [], "the changes to follow HEAD")
    assert list(files(control, "merge-base")) == ["new.txt"]
    if place == "staged":
        name = session.run("fork", "--", "sleep", "infinity").stdout.strip()
        wait_git(Session(world, name).connect(), branch, "Mine")


def test_a_broken_repository_is_an_error_and_the_other_bases_go_on(world):
    session = world.start()
    control = session.connect()
    assert "not in a git repository" in control.call("changes", since="head")["error"]
    session.sh("echo a >a; git init -qb trunk")
    wait_git(control, "trunk")
    assert list(files(control, "head")) == ["a"]
    session.sh("git add a; git -c user.name=A -c user.email=a@example.test commit -qm 'One\033[2J'")
    wait_git(control, "trunk", "One\033[2J")
    assert "no merge base" in control.call("changes", since="merge-base")["error"]
    tree = world.host("git rev-parse HEAD^{tree}").strip()
    path = f".git/objects/{tree[:2]}/{tree[2:]}"
    control.call("base", since="head")
    for damage in f"mkfifo {path}", f"ln -s $PWD/kept {path}", f"echo junk >{path}":
        session.sh(f"[ -e kept ] || cp {path} kept; rm -f {path}; {damage}")
        assert tree[:12] in control.call("changes", since="head")["error"]
        assert "a" in files(control, "start")
    wait_until(lambda: control.get("changes")["since"] != "head", "the pane to leave HEAD")


def test_the_stored_branches_of_version_1_are_read(world):
    make_repository(world)
    session = world.start(command=["git", "commit", "-qm", "Mine", "--allow-empty"])
    session.run("wait")
    assert [entry["subject"] for entry in session.journal("commit")] == ["Mine"]
    stored = world.state / "sessions" / session.name / "git.json"
    fixture = Path(__file__).parent.parent / "fixtures/git/git.json"
    assert json.loads(stored.read_text()).keys() == json.loads(fixture.read_text()).keys()
    shutil.copyfile(fixture, stored)
    main = world.host("git rev-parse HEAD~2").strip()
    stored.write_text(stored.read_text().replace("1" * 40, main))
    assert session.run("diff", "--since", "merge-base", "--name-only").stdout == "main.txt\n"
