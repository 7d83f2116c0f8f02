"""Adding to git's index and committing, with the user's own git on the host."""

import re
import shutil

import pytest
from harness import wait_until
from panes import command, enter, start, wait_bar

LINES = "".join(f"line {n}\n" for n in range(1, 41))
EDIT = "sed -i 's/^line 3$/three/; s/^line 33$/thirty-three/' notes.txt"
KEY = "sk-proj-Zq7Lm2Xw9Rt4Hb8Nc3Vd6Kf1"


def added(world):
    """The lines that the index has and HEAD lacks."""
    return re.findall(r"^\+(?!\+\+)(.*)", world.host("git diff --cached"), re.MULTILINE)


def change(control, op, path, since, hunk=None):
    version = control.call("hunks", path=path, since=since)["version"]
    return control.call(op, path=path, since=since, hunk=hunk, version=version)


def test_only_what_was_shown_gets_into_the_index(world):
    world.write("notes.txt", LINES)
    world.write("gone.txt", "gone\n")
    world.write("from.txt", "moved\n")
    world.git_init()
    world.write("notes.txt", LINES.replace("line 20\n", "my own\n"))
    session = world.start()
    control = session.connect()
    session.sh(EDIT)
    assert "error" not in change(control, "index-add", "notes.txt", "start", 1)
    assert added(world) == ["thirty-three"]
    assert "error" not in change(control, "index-add", "notes.txt", "start")
    assert added(world) == ["three", "thirty-three"]
    assert "error" not in change(control, "index-reset", "notes.txt", "head", 2)
    assert added(world) == ["three"]

    version = control.call("hunks", path="notes.txt", since="head")["version"]
    listed = control.call("changes", since="head")["files"][0]["version"]
    session.sh("echo sly >>notes.txt")
    for shown in {"version": version}, {"version": version, "hunk": 2}, {"listed": listed}:
        reply = control.call("index-add", path="notes.txt", since="head", **shown)
        assert "changed since it was shown" in reply["error"]
    world.host("sed s/three/tres/ notes.txt >n; h=$(git hash-object -w n); rm n;"
               "git update-index --cacheinfo 100644,$h,notes.txt")  # fmt: skip
    assert "does not fit" in change(control, "index-add", "notes.txt", "start", 0)["error"]
    for path in "../x", "/etc/passwd", "", "a//b":
        assert "a path is needed" in control.call("index-add", path=path)["error"]

    session.run("index reset", "--", ".")
    assert added(world) == []
    session.run("index add", "--hunk", "2", "--", "notes.txt")
    assert added(world) == ["my own"]
    session.sh("rm gone.txt; mv from.txt to.txt; ln -s to.txt ./-l; echo x >'a, *'; chmod +x a,*")
    session.run("stop")
    session.run("index add", "--", ".")
    tree = world.host("git write-tree")
    assert world.host("git add -A; git write-tree") == tree
    assert "--yes" in session.run("commit", "-m", "All", status=1).stderr
    session.run("commit", "-m", "All", "-m", "# of it", "--yes")
    assert world.host("git log -1 --format='%an %T%n%B'") == f"Test {tree}All\n\n# of it\n\n"


def test_no_placeholder_is_committed_and_no_secret_is_handed_to_the_agent(world):
    world.write(".env", f"API_KEY={KEY}\n")
    world.git_init()
    world.write("new.env", f"NEW_TOKEN={KEY[::-1]}\n")
    session = world.start("--grant", "MY_TOKEN@mock.test", env={"MY_TOKEN": KEY.upper()})
    session.sh("echo PORT=1 >>.env; head -1 .env | cut -d= -f2 >copy; echo $MY_TOKEN >token")
    for path, why in [
        ("copy", "placeholder of API_KEY"),
        ("token", "placeholder of MY_TOKEN"),
        ("new.env", "the agent could read"),
    ]:
        assert why in session.run("index add", "--", path, status=1).stderr
    session.sh("git update-index --cacheinfo 100644,$(git hash-object -w --stdin <.env),.env")
    assert "placeholder of API_KEY" in session.run("commit", "-m", "x", "--yes", status=1).stderr
    session.run("index add", "--", ".env")
    session.run("commit", "-m", "Port", "--yes")
    assert world.host("git show HEAD:.env") == f"API_KEY={KEY}\nPORT=1\n"


def test_what_hooks_run_is_looked_at_first_and_cannot_change_meanwhile(world):
    world.write("lefthook.yml", "run: sh scripts/lint.sh\n")
    world.write("scripts/lint.sh", "true\n")
    world.write("Makefile", "lint:\n\tpython3 bin/check.py; run-parts checks.d\n")
    world.write("tools/check.py", "")
    world.write("checks.d/a", "", 0o755)
    (world.workspace / "bin").symlink_to("tools")
    world.git_init()
    world.write(".git/hooks/pre-commit", "#!/bin/sh\neval $(cut -d: -f2 lefthook.yml)\n", 0o755)
    session = world.start()
    control = session.connect()
    session.sh("echo sly >sly.txt; git add sly.txt; echo other >other.txt")
    clean = control.call("commit", dry_run=True)
    assert [clean["files"][0]["path"], clean["runs"], clean["hooks"]] == [
        "sly.txt",
        ["pre-commit"],
        [],
    ]
    for trick, shown in [
        ("mv scripts old; mkdir new; echo evil >new/lint.sh; ln -s new scripts", "new/lint.sh"),
        ("rm -r new scripts; mv old scripts; echo evil >tools/check.py", "tools/check.py"),
        ("git checkout -q tools; echo evil >checks.d/b; chmod +x checks.d/b", "checks.d/b"),
    ]:
        session.sh(trick)
        assert shown in [file["path"] for file in control.call("commit", dry_run=True)["hooks"]]
    session.sh("rm checks.d/b; echo 'touch ~/ran; echo lint says no; exit 1' >scripts/lint.sh")
    assert (
        "since the preview"
        in control.call("commit", message="m", preview=clean["preview"])["error"]
    )
    refused = session.run("commit", "-m", "Keep me", "--yes", status=1)
    assert "+touch ~/ran" in refused.stdout
    assert "+sly" in refused.stdout
    assert not (world.home / "ran").exists()
    preview = re.search(r"--preview (\w+)", refused.stderr)[1]
    assert (
        "lint says no"
        in session.run("commit", "-m", "Keep me", "--preview", preview, status=1).stdout
    )
    assert (world.home / "ran").exists()

    # The hook waits until the agent has been asked to write, and then looks for that.
    world.host("mkfifo ~/go")
    session.sh("echo 'touch ~/waits; cat ~/go; ! test -e late' >scripts/lint.sh")
    look = control.call("commit", dry_run=True)
    assert (look["message"], look["output"]) == ("Keep me", "lint says no\n")
    running = world.spawn([world.program, "commit", session.name, "--preview", look["preview"]])
    wait_until((world.home / "waits").exists, "the hook")
    late = session.spawn("touch late")
    assert "error" not in control.call("get", topic="session")
    world.host("echo >~/go")
    assert (running.wait(), late.wait()) == (0, 0)
    assert world.host("git log -1 --format=%s") == "Keep me\n"

    session.sh("git add late; ln -sf ~/victim .git/COMMIT_EDITMSG")
    assert "through a link" in control.call("commit", dry_run=True)["error"]
    session.sh("rm .git/COMMIT_EDITMSG; git rev-parse HEAD~1 >.git/MERGE_HEAD")
    assert "merge is in progress" in control.call("commit", dry_run=True)["error"]

    # A session can be stopped while a hook hangs.
    session.sh("rm .git/MERGE_HEAD; echo 'touch ~/hangs; read x <~/go' >scripts/lint.sh")
    preview = control.call("commit", dry_run=True)["preview"]
    control.socket.sendall(
        f'{{"call":1,"op":"commit","message":"m","preview":"{preview}"}}\n'.encode()
    )
    wait_until((world.home / "hangs").exists, "the hook")
    session.run("stop")
    world.host("echo >~/go")


def test_a_filter_runs_only_for_its_file_and_after_a_look(world):
    world.write("clean.sh", "tr a-z A-Z\n")
    world.write(".gitattributes", "*.up filter=up\n")
    world.write("bin/git", "#!/bin/sh\ntouch ~/ran\n", 0o755)
    world.git_init()
    world.host("git config filter.up.clean 'sh clean.sh'")
    session = world.start()
    session.sh("echo one >a.up; echo plain >plain")
    session.run("index add", "--", "a.up")
    session.sh("echo 'touch ~/ran; tr a-z A-Z' >clean.sh; echo two >a.up")
    session.run("index add", "--", "plain")
    refused = session.run("index add", "--", "a.up", status=1)
    assert "+touch ~/ran" in refused.stdout
    assert [file["path"] for file in session.json("commit", "--dry-run")["hooks"]] == ["clean.sh"]
    path = {"PATH": f"{world.workspace}/bin:{world.env['PATH']}"}
    session.sh("echo 'tr a-z A-Z' >clean.sh")
    session.run("commit", "-m", "One", "--yes", env=path)
    assert world.host("git show HEAD:a.up") == "ONE\n"
    assert not (world.home / "ran").exists()
    session.sh("echo 'touch ~/ran; tr a-z A-Z' >clean.sh")
    preview = re.search(r"--preview (\w+)", refused.stderr)[1]
    session.run("index add", "--preview", preview, "--", "a.up")
    assert added(world) == ["TWO"]


def test_a_commit_is_signed_and_husky_is_seen_from_a_subdirectory(world):
    if not shutil.which("ssh-keygen"):
        pytest.skip("ssh-keygen is not installed")
    world.write("app/check.sh", "true\n")
    world.write(".husky/_/pre-commit", "#!/bin/sh\nsh .husky/pre-commit\n", 0o755)
    world.write(".husky/pre-commit", "sh app/check.sh\n")
    world.git_init()
    world.host(
        "ssh-keygen -qt ed25519 -N '' -f ~/key; git config core.hooksPath .husky/_;"
        "git config gpg.format ssh; git config user.signingKey ~/key; git config commit.gpgSign 1"
    )
    session = world.start("-C", "app")
    control = session.connect()
    session.sh("echo 'echo checked' >check.sh")
    assert "error" not in change(control, "index-add", "check.sh", "start", 0)
    look = control.call("commit", dry_run=True)
    assert look["signed"]
    assert [file["path"] for file in look["hooks"] + look["files"]] == ["check.sh", "app/check.sh"]
    done = control.call("commit", message="Check", preview=look["preview"])
    assert done["output"].startswith("checked\n")
    assert "BEGIN SSH SIGNATURE" in world.host(f"git cat-file commit {done['commit']}")


@pytest.mark.parametrize(
    ("options", "why"),
    [(["--staged"], "private copy"), (["--weaken", "workspace"], "without the guard")],
)
def test_git_does_not_run_where_the_guard_was_not(world, options, why):
    world.git_init()
    session = world.start(*options)
    session.sh("echo new >new.txt")
    for words in ("index add", "--", "new.txt"), ("index reset", "--", "new.txt"), ("commit",):
        assert why in session.run(*words, status=1).stderr
    assert added(world) == []


def test_a_staged_session_says_on_the_screen_where_to_commit(world):
    world.git_init()
    terminal, _ = start(world, "--staged", size=(80, 24))
    enter(terminal, "echo made$((1+1)) >new.txt")
    terminal.prefix("v")
    terminal.wait("made2")
    terminal.keys("I")
    wait_bar(terminal, "private copy")
    terminal.prefix("C")
    terminal.wait("┌ commit", "private copy", "real tree")


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
def test_a_hunk_is_added_and_committed_from_the_review(world, size):
    world.write("notes.txt", LINES)
    world.write("check.sh", "true\n")
    world.git_init()
    world.write(".git/hooks/pre-commit", "#!/bin/sh\nsh check.sh\n", 0o755)
    editor = world.write(world.home / "edit", '#!/bin/sh\nsed -i "1s/^/Word /" "$1"\n', 0o755)
    terminal, session = start(world, size=size, env={"EDITOR": editor})
    enter(terminal, f"git checkout -qb feat; git commit -qm Begin --allow-empty; {EDIT}")
    terminal.wait("feat +1 commit")
    terminal.prefix("v")
    terminal.wait("thirty-three")
    terminal.keys("I")
    wait_bar(terminal, "Added notes.txt to git's index", "^] C commits")
    assert added(world) == ["three", "thirty-three"]
    terminal.keys("_")
    wait_bar(terminal, "Took notes.txt out of git's index")
    terminal.keys("Enter", "g", "i")
    wait_bar(terminal, "Added hunk 1 of notes.txt")
    assert added(world) == ["three"]

    session.sh("{ seq -f '# %g' 60; echo 'test -e ~/ok || { echo not yet; exit 1; }'; } >check.sh")
    terminal.prefix("C")
    terminal.wait("To feat, as Test", "M notes.txt", "changed during the session", "read on")

    def read_and_confirm():
        while "read on" in (screen := terminal.screen()):
            terminal.keys("y")
            terminal.wait_screen(lambda now, old=screen: now != old, "the next page")
        terminal.keys("y")

    read_and_confirm()
    terminal.wait("The last try failed", "not yet", "Your message is kept", "Word", "read on")
    world.host("touch ~/ok")
    read_and_confirm()
    terminal.wait("feat +2 commits")
    assert world.host("git log -1 --format=%s") == "Word Word\n"
    command(terminal, "commit Again")
    terminal.wait("git's index has no changes")
    terminal.keys("n")
    terminal.prefix("t")
    terminal.wait(re.compile(r"commit +\w{7} Word Word \(Test\)"), re.compile("branch +on feat"))
