"""What changed in the workspace: the live list, hunks, patches and the timeline."""

import os

from harness import wait_until

LINES = "".join(f"line {n}\n" for n in range(40))


def by_path(changes):
    return {file["path"]: file for file in changes["files"]}


def test_the_list_follows_edits(world):
    for name in ["edited", "deleted", "moved", "reworked", "program", "retyped"]:
        world.write(name, LINES.replace("line", name))
    world.git_init()
    session = world.start()
    control = session.connect()
    control.call("watch", topics=["changes"])
    session.sh(
        "sed -i '3d; 30s/$/!/' edited; rm deleted; mv moved new-name; chmod +x program;"
        "mv reworked similar; echo more >> similar; ln -sf x retyped; printf '\\0' > binary;"
        "mkdir -p .github/workflows; echo x > .github/workflows/ci.yml; git add -A;"
        "echo 'key = \"ghp_MadeUp0123456789abcdefghijklmnopqrst\"' > leak;"
        "echo 'token = fetch_the_token_from_v2_api(x)' > zz"
    )
    changes = control.wait_event("changes", lambda c: by_path(c).get("zz", {}).get("added"))
    files = by_path(changes)
    assert {
        p: (f["status"], f["added"], f["removed"], f.get("flag")) for p, f in files.items()
    } == {
        ".github/workflows/ci.yml": ("A", 1, 0, "runs on your host"),
        "binary": ("A", 0, 0, None),
        "deleted": ("D", 0, 40, None),
        "edited": ("M", 1, 2, None),
        "leak": ("A", 1, 0, "looks like a credential"),
        "new-name": ("R", 0, 0, None),
        "program": ("M", 0, 0, None),
        "retyped": ("T", 1, 40, None),
        "similar": ("R", 1, 0, None),
        "zz": ("A", 1, 0, None),
    }
    assert files["binary"]["binary"] and files["program"]["mode"] == "0755"
    assert files["similar"]["old_path"] == "reworked" and changes["git"]

    number = control.call("checkpoint")["id"]
    control.call("base", **{"from": number})
    control.wait_event("changes", lambda c: c["pinned"] and not c["files"])
    world.write("later", "x\n")
    control.call("base", **{"from": 0, "to": number})
    assert by_path(control.wait_event("changes", lambda c: "to" in c)).keys() == files.keys()
    assert "no checkpoint 9" in control.call("base", **{"from": 9})["error"]


def test_one_hunk_or_one_file_is_reverted(world):
    world.write("f", LINES + "no newline", 0o640)
    session = world.start()
    control = session.connect()
    session.sh("sed -i '2s/$/ first/; 20d' f; echo ' now' >> f; echo x > added")
    shown = control.call("hunks", path="f")
    assert [h["old_start"] for h in shown["hunks"]] == [1, 17, 38]
    assert {"kind": "+", "text": "line 1 first"} in shown["hunks"][0]["lines"]
    edited = world.read("f")
    assert "saved" in control.call("revert", path="f", hunk=1, version=shown["version"])
    assert world.read("f") == LINES.replace("line 1\n", "line 1 first\n") + "no newline now\n"
    assert (world.workspace / "f").stat().st_mode & 0o777 == 0o640
    stale = control.call("revert", path="f", hunk=1, version=shown["version"])
    assert "has changed since" in stale["error"]
    control.call("undo")
    assert world.read("f") == edited
    control.call("revert", path="f", hunk=2, version=shown["version"])
    assert world.read("f").endswith("line 39\nno newline")
    control.call("revert", path="f")
    assert (world.read("f"), world.read("added")) == (LINES + "no newline", "x\n")
    control.call(
        "revert", path="added", hunk=0, version=control.call("hunks", path="added")["version"]
    )
    assert os.listdir(world.workspace) == ["f"]


def test_huge_changes_are_capped_with_a_note(world):
    world.host("mkdir old; cd old; seq 30 | xargs touch")
    session = world.start()
    control = session.connect()
    session.sh(
        "rm -r old; truncate -s 1G giant; head -c 50M /dev/zero | tr '\\0' x > line;"
        "seq 9000 > long; mkdir many; cd many; seq 2500 | xargs touch; echo x > ../package.json"
    )
    changes = control.call("changes")
    files = by_path(changes)
    assert (changes["file_count"], len(files)) == (2534, 2001)
    assert files["giant"]["large"] and files["line"]["large"] and files["package.json"]["flag"]
    assert changes["warning"] == "30 files were deleted"
    notes = [control.call("hunks", path=path)["note"] for path in ("giant", "line", "long")]
    assert "left out" in notes[0] and "larger than" in notes[1] and "4000 more lines" in notes[2]


def test_endless_names_cannot_burst_a_reply(world):
    session = world.start()
    dig = (
        "import os\n"
        "for _ in range(100): os.mkdir(b'\\xff' * 250); os.chdir(b'\\xff' * 250)\n"
        "for n in range(200): open(f'{n}.mk', 'w'); os.mkfifo(str(n))\n"
    )
    session.run("exec", "--", "python3", "-c", dig)
    assert session.connect().call("changes")["file_count"] == 200
    assert session.json("rollback", 0, "--yes")["file_count"] == 400
    session.run("stop")
    assert session.journal("notice") == [] and os.listdir(world.workspace) == []


def test_patches_apply_with_git(world):
    odd = ["s p", 'q"uote', "t\tab", "new\nline", "caf\xe9", "\udcff", "back\\slash"]
    for name in ["text", "gone", "mode", "to-link", "to-dir", "to-file/f", *odd]:
        world.write(name, LINES)
    world.write("crlf", "a\r\nb")
    world.write("binary", os.urandom(3000) + b"\0")
    world.write("empty-gone", "")
    world.host("ln -s text link; cp -a . ../copy")
    world.git_init()
    session = world.start()
    for name in odd:
        world.write(name, "changed\n")
    session.sh(
        "sed -i 5d text; rm -r gone empty-gone to-dir to-file; chmod +x mode; ln -sf x to-link;"
        "mkdir to-dir; echo 1 | tee to-dir/f to-file 'new file'; printf 'c\\r\\n' >> crlf;"
        "printf '\\0\\1' | tee -a binary > binary2; touch empty; ln -sfn mode link; git add -A;"
        "mkdir node_modules"
    )
    live = session.run("diff", input=b"")
    assert b"leave them out: node_modules" in live.stderr
    assert session.run("checkpoint").stdout == "1\n"
    assert world.run("diff", 0, 1, input=b"").stdout == live.stdout
    compare = "diff -r --no-dereference -x .git -x node_modules . ../project; test -x mode"
    world.call(["git", "apply"], input=live.stdout, cwd=world.home / "copy")
    world.host(compare, cwd=world.home / "copy")
    world.call(["git", "apply"], input=session.run("diff", 1, 0, input=b"").stdout)
    assert world.read("to-file/f") == world.read("new\nline") == LINES
    assert "nothing" not in session.run("diff", 1, 1).stdout


def test_a_patch_is_escaped_on_a_terminal_only(world):
    world.sh("printf 'safe\\033]2;title\\007\\rhidden\\n' > f")
    assert b"+safe\033]2;title\007\rhidden\n" in world.run("diff", input=b"").stdout
    world.tui("diff").wait("+safe\\x1b]2;title\\x07", "hidden", "[exit 0]")


def test_the_preview_says_what_cannot_be_undone(world, serve):
    server = serve(tls=False)
    session = world.start(
        "--allow", "mock.test", "--connect-to", f"mock.test:80:127.0.0.1:{server.port}"
    )
    session.sh("echo 1 > f; curl -s http://mock.test/; curl -s http://mock.test/")
    session.run("checkpoint", "-m", "later")
    note = "cannot be undone, since #0: 2 connections to mock.test"
    wait_until(lambda: session.json("rollback", 0, "--dry-run")["notes"] == [note])
    assert session.json("rollback", 1, "--dry-run")["notes"] == []
    entries = session.connect().call("timeline")["entries"]
    assert [(e["type"], e["text"], e["checkpoint"], e.get("count", 1)) for e in entries] == [
        ("checkpoint", "#0 start of session", 0, 1),
        ("net", "allowed mock.test:80", 0, 2),
        ("files", "changed f", 0, 1),
        ("checkpoint", "#1 later", 1, 1),
    ]
