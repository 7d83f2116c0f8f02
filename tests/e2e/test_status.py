"""What `ls` says of a session, the check command, and starting several."""

import gzip
import re
import threading

from harness import SOURCE, Session, wait_until
from panes import SHELL


def wait_status(session, **wanted):
    """A key such as check_result stands for a member of a member."""

    def member(record, key):
        outer, _, inner = key.partition("_")
        return (record[outer] or {}).get(inner) if inner else record[outer]

    def met():
        record = session.record()
        return all(member(record, key) == value for key, value in wanted.items()) and record

    return wait_until(met, lambda: f"{wanted} in {session.record()}")


def test_activity_follows_the_agent_and_the_check_follows_its_changes(world):
    world.write("notes", "one\n")
    world.git_init()
    check = "echo looked; echo own >> report; ! test -e ~/host-only && grep -q good notes"
    world.write(world.home / "host-only", "")
    session = world.start("--check", check, *SHELL[:2], command=["sh"])
    control = session.connect()

    def enter(text):
        control.call("screen-send", text=text + "\r")

    record = wait_status(session, activity="idle")
    assert [record[key] for key in ("agent", "staged", "state")] == ["sh", False, "running"]
    assert record["branch"] == world.host("git branch --show-current").strip()
    assert [record[key] for key in ("task", "tokens", "check", "host")] == [None] * 4

    session.run("send", "echo bad >> notes")
    wait_status(session, activity="working", task="echo bad >> notes")
    record = wait_status(session, activity="idle", check_result="failed")
    assert record["changes"] == {"files": 2, "added": 2, "removed": 0}
    assert not record["check"]["stale"]
    assert session.run("check", "--show", status=1).stdout == "looked\n"

    world.write("notes", "good\n")
    wait_status(session, activity="idle", check_stale=True)
    assert re.search(r"idle +sh .* failed, stale +echo bad", world.run("ls").stdout)
    assert session.run("check").stdout == "looked\n"
    assert session.record()["check"]["result"] == "passed"
    assert len(session.journal("check")) == 2

    enter(r"printf '\a'")
    wait_status(session, activity="waiting")
    enter("")
    wait_status(session, activity="working")
    enter("printf 'Go on? [y/N] '; read answer")
    wait_status(session, activity="waiting")
    enter("y")
    wait_status(session, activity="working")
    session.spawn("curl -s http://ask.test")
    wait_status(session, activity="waiting", requests=1)
    [request] = world.json("pending", "--all")
    assert (request["session"], request["host"]) == (session.name, "ask.test")
    assert "no name" in world.run("pending", "--all", session.name, status=2).stderr

    enter("echo worse > notes; exit 3")
    session.run("wait", status=3)
    record = wait_status(session, activity="done", state="ended", requests=0)
    assert (record["check"]["result"], record["check"]["stale"]) == ("failed", False)
    session.run("rollback", "0", "--yes", "--everything")
    wait_status(session, changes_files=0, check_stale=True)


def test_a_check_has_a_deadline_and_a_cap_and_runs_again_after_the_end(world):
    flood = "echo first; head -c 2000000 /dev/zero | tr '\\0' x; echo last; sleep 1000"
    done = world.sh("echo ran >> log; exit 4", "--check", flood, "--check-timeout", "2s", status=4)
    assert "ran out of time" in done.stderr
    [session] = world.sessions()
    assert session.record()["check"]["result"] == "timeout"
    output = session.run("check", "--show", status=1).stdout
    assert "not kept" in output[:40] and output.endswith("xlast\n") and len(output) < 270_000

    assert session.run("check", "--", "cat", "log").stdout == "ran\n"
    record = session.record()
    assert (record["status"], record["command"][0], world.read("log")) == (4, "sh", "ran\n")
    assert record["check"]["result"] == "passed"

    world.sh("true", "--name", "plain")
    assert "has no check" in world.run("check", "plain", status=1).stderr
    assert "above 0" in world.sh("true", "--check-timeout", "0", status=125).stderr


def test_an_edit_under_a_running_check_is_checked_at_the_exit(world):
    agent = "echo good > answer; until test -e /tmp/read; do sleep 1; done; echo bad > answer"
    check = "grep -q good answer && touch /tmp/read && until grep -q bad answer; do sleep 1; done"
    world.sh(agent, "--check", f"{check} && sleep 1")
    [session] = world.sessions()
    assert [entry["result"] for entry in session.journal("check")] == ["passed", "failed"]


def test_tokens_are_what_the_server_reports_where_a_secret_is_swapped(world, serve):
    asked, release = threading.Event(), threading.Event()

    def respond(handler, request):
        body = (
            b'{"usage": {"input_tokens": 1200, "cache_read_input_tokens": 5, "output_tokens": 34}}'
        )
        if request.path.endswith("slow"):
            asked.set()
            release.wait(60)
            handler.reply(gzip.compress(body), headers={"Content-Encoding": "gzip"})
        else:
            handler.reply(body)

    server = serve(respond=respond)
    session = world.start(*server.options, "--grant", "KEY@mock.test", env={"KEY": "k" * 30})
    post = f'curl -s --compressed -d x -H "Authorization: Bearer $KEY" {server.url}'
    session.sh(f"{post}/other; curl -s -d x {server.url}/v1/messages")
    assert wait_status(session, activity="idle")["tokens"] is None

    client = session.spawn(f"{post}/v1/messages; {post}/v1/messages?slow")
    assert asked.wait(30)
    wait_status(session, activity="working", tokens={"input": 1205, "cached": 5, "output": 34})
    release.set()
    assert client.communicate(timeout=30)[0].count("1200") == 2
    wait_status(session, tokens={"input": 2410, "cached": 10, "output": 68})
    assert " 2.5k " in world.run("ls").stdout


def test_several_start_staged_and_all_or_none(each_world):
    world = each_world
    world.write("file", "real\n")
    script = "echo $$ > file; exec sleep infinity"
    names = world.run("run", "-n", "2", "--name", "try", "sh", "-c", script).stdout
    assert names == "try-1\ntry-2\n"
    assert wait_status(Session(world, "try-2"), changes_files=1)["staged"]
    assert world.read("file") == "real\n"
    assert "this directory too" not in world.sh("true", "--name", "plain").stderr

    failed = world.run("run", "-n", "3", "--name", "try", "sleep", "infinity", status=125)
    assert failed.stdout == "" and "2 of the 3" in failed.stderr and "already" in failed.stderr
    assert {record["name"] for record in world.json("ls")} == {"try-1", "try-2", "plain"}
    for count in ("0", "101", "two"):
        assert "-n" in world.run("run", "-n", count, "true", status=125).stderr


def test_a_status_of_version_1_is_read_and_none_is_needed(world):
    world.sh("true", "--staged")
    path = world.state / "sessions/project/status.json"
    world.write(path, (SOURCE / "tests/fixtures/status-1/status.json").read_text())
    line = r"done +claude +main +2 files \+10 -1 +12.3k +failed, stale +add a health check"
    assert re.search(line, world.run("ls").stdout)
    path.unlink()
    [record] = world.json("ls")
    assert [record[key] for key in ("agent", "staged", "activity")] == ["sh", True, "done"]
