"""Review comments, and what has been reviewed, as a script uses them."""

import json
import shutil
from pathlib import Path

import pytest
from harness import wait_until

FIXTURES = Path(__file__).parent.parent / "fixtures/review"
LINES = "".join(f"line {n}\n" for n in range(1, 41))
CODE = "a() {\n\tone\n}\nb() {\n\ttwo\n}\nc() {\n\tthree\n}\n"
SECRET = "sk-proj-Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"
LISTEN = ("sh", "-c", "exec cat >> /tmp/heard")


def heard(session, last):
    return wait_until(lambda: last in (t := session.sh("cat /tmp/heard").stdout) and t, last)


def places(session):
    return [(c["path"], c.get("line"), c.get("changed", False)) for c in session.json("comments")]


def unreviewed(session):
    return session.run("diff", "--since", "unreviewed", "--name-only").stdout.split()


def revert(control, path, hunk=None):
    version = control.call("hunks", path=path)["version"]
    more = {} if hunk is None else {"hunk": hunk, "version": version}
    assert "error" not in control.call("revert", path=path, **more)


def test_comments_follow_their_lines_and_outlast_the_session(world):
    world.write("src/x.sh", CODE)
    session = world.start(command=LISTEN)
    inside = {"cwd": world.workspace / "src"}
    assert session.run("comment", "x.sh:6", "this brace", **inside).stdout == "1\n"
    session.run("comment", "src/x.sh:7-8", "wrong")
    session.run("comment", "src/x.sh:2", "why one?")
    session.run("comment", "src/x.sh", "needs a test\r\nand docs")
    session.run("comment", "src/x.sh:1", "never mind")
    session.run("comment", "--edit", 2, "rename c")
    session.run("comment", "--remove", 5)
    for args, status, why in [
        (("src/x.sh:10", "t"), 1, "the file has 9"),
        (("src/x.sh:0", "t"), 2, "line"),
        (("nothing:1", "t"), 1, "no such file"),
        (("../x:1", "t"), 1, "workspace"),
        (("src/x.sh:1", " "), 1, "not empty"),
        (("--remove", 5), 1, "no such comment"),
    ]:
        assert why in session.run("comment", *args, status=status).stderr

    session.sh(r"sed -i 's/one/uno/; 1i z() {\n\tzero\n}' src/x.sh")
    session.run("stop")
    assert [place[1:] for place in places(session)] == [(9, 0), (10, 0), (5, 1), (None, 0)]
    assert "has ended" in session.run("comment", "--send", status=1).stderr
    session.run("comment", "src/x.sh:2", "added later")
    session.run("resume", "--detach")
    session.run("comment", "--send")
    assert heard(session, "added later").splitlines()[1:] == [
        *("|", "| src/x.sh:9", "| > }", "| this brace"),
        *("|", "| src/x.sh:10-11", "| > c() {", "| >     three", "| rename c"),
        *("|", "| src/x.sh:5 (changed since I wrote this)", "| >     one", "| why one?"),
        *("|", "| src/x.sh", "| needs a test", "| and docs"),
        *("|", "| src/x.sh:2", "| >     zero", "| added later"),
    ]
    assert session.json("comments") == []
    assert "no comments" in session.run("comment", "--send", status=1).stderr


def test_no_secret_and_no_hidden_line_is_quoted_or_stored(world):
    world.write(".env", f"PORT=1\nAPI_KEY={SECRET}\n")
    world.write("old.env", f"TOKEN={SECRET}\n")
    world.write("moved.env", "PASSWORD=hunter2\nsome words\n")
    world.write("private/plan", "the merger\n")
    world.write("plain", "ordinary\n")
    world.write("config/local", "some words\nPASSWORD=hunter2\n")
    world.host("ln -s config/local .env.local")
    session = world.start("--hide", world.workspace / "private", command=LISTEN)
    session.sh("sed -i s/PORT=1/PORT=2/ .env; rm old.env; mv moved.env notes")
    control = session.connect()
    version = control.call("hunks", path="old.env")["version"]
    assert "id" in control.call("comment", path="old.env", hunk=0, version=version, text="gone")
    revert(control, ".env", 0)
    for place in ".env:2", "notes:1", "config/local:2", "private/plan:1", "plain:1":
        session.run("comment", place, f"about {place}")
    stored = (world.state / "sessions" / session.name / "comments.json").read_text()
    session.run("comment", "--send")
    message = heard(session, "about plain")
    assert message.count("not quoted") == 6 and "> ordinary" in message
    assert "merger" not in message
    assert not [word for word in (SECRET[-12:], "hunter2") if word in message + stored]


@pytest.mark.parametrize("shell", [("sh",), ("bash", "--norc")], ids=["lines", "paste"])
def test_a_shell_runs_nothing_that_is_quoted(world, shell):
    name = "$(touch ran)\ntouch ran;'"
    hostile = [
        *("touch ran", "$(touch ran)", "`touch ran`", "'; touch ran", '"; touch ran', "\\"),
        *("; touch ran", "> ran", "\x1b[201~\rtouch ran\r", "\x15touch ran", "\x03touch ran"),
        *("\x9b201~ !!", "\x01" * 300 + "; touch ran", "\t" * 380 + "; touch ran"),
    ]
    world.write(name, "\n".join(hostile) + "\n")
    session = world.start("--env", "PS1=ready> ", command=shell)
    control = session.connect()
    wait_until(lambda: "ready>" in control.call("screen-text")["lines"], "the prompt")
    session.run("comment", f"{name}:1-{len(hostile)}", "look\ntouch ran")
    session.run("comment", "--send")
    session.run("send", "touch after")
    wait_until((world.workspace / "after").exists, lambda: str(control.call("screen-text")))
    assert sorted(path.name for path in world.workspace.iterdir()) == [name, "after"]


def test_only_what_is_new_since_a_review_is_left_to_review(world):
    world.write("a", LINES)
    world.write("gone", "old\n")
    session = world.start(command=["sh"])
    control = session.connect()
    session.sh("sed -i 's/^line 3$/three/' a; rm gone; mkdir -p d/e; echo 1 >d/e/f; echo 2 >d/g")
    world.host("sed -i 's/^line 20$/mine/' a")
    session.run("send", "echo a follow-up")
    assert unreviewed(session) == ["a", "d/e/f", "d/g", "gone"]

    assert "since it was shown" in control.call("reviewed", path="a", version="0-644")["error"]
    assert "no typo" in session.run("reviewed", "--", "typo", status=1).stderr
    for path in "a", "gone", "d":
        session.run("reviewed", "--", path)
    assert unreviewed(session) == []
    assert [c["kind"] for c in session.json("checkpoints")].count("review") == 1
    session.run("reviewed", "--unmark", "--", "d/g")
    assert unreviewed(session) == ["d/g"]

    session.sh("sed -i 's/^line 33$/thirty-three/' a")
    changes = control.call("changes")
    file = changes["files"][0]
    assert (file["added"], file["by"], file["again"], changes["reviewed"]) == (1, "agent", True, 3)
    everything = control.call("changes", since="start")["files"]
    assert [f["path"] for f in everything if f.get("reviewed")] == ["d/e/f", "gone"]
    revert(control, "a")
    assert world.read("a") == LINES.replace("line 3\n", "three\n").replace("line 20\n", "mine\n")
    assert [c["kind"] for c in session.json("comments")] == ["revert"]
    session.run("undo", "--yes")
    assert session.json("comments") == []

    session.run("rollback", 0, "--everything", "--yes")
    assert unreviewed(session) == []
    session.run("undo", "--yes")
    session.run("stop")
    world.run("gc")
    assert unreviewed(session) == ["a", "d/g"]
    session.run("reviewed")
    assert unreviewed(session) == []
    session.run("rm")
    assert not list(world.state.glob("**/reviewed-*"))


def test_what_is_applied_leaves_the_review(world):
    session = world.start("--staged")
    session.sh("echo 1 > a; echo 1 > b")
    session.run("reviewed", "--", "a", "b")
    session.sh("echo 2 >> a; echo 2 >> b")
    session.run("apply", "--yes", "--", "a")
    patch = session.run("diff", "--since", "unreviewed").stdout
    assert "b/a" not in patch and "\n 1\n+2\n" in patch


def test_version_1_of_the_stored_review_is_read(world):
    world.write("a", "one\n")
    world.sh("echo two >> a; echo new > b", "--name", "old")
    [session] = world.sessions()
    session.run("reviewed")
    [marks] = world.state.glob("**/reviewed-*.json")
    last = session.json("checkpoints")[-1]["id"]
    assert json.loads((FIXTURES / "reviewed-1.json").read_text())["marks"]["a"]["id"] <= last
    shutil.copyfile(FIXTURES / "reviewed-1.json", marks)
    comments = world.state / "sessions/old/comments.json"
    world.write(comments, (FIXTURES / "comments-1.json").read_text())
    assert unreviewed(session) == ["b"]
    assert [(c["id"], c["kind"], c["quote"]) for c in session.json("comments")] == [
        (1, "comment", ["two"]),
        (2, "revert", ["+three"]),
    ]
    comments.write_text('{"version": 2}')
    assert "version" in session.run("comment", "a:1", "text", status=1).stderr
    assert comments.read_text() == '{"version": 2}'
