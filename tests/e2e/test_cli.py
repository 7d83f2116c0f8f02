"""The command line: usage, exit statuses, headless relaying and the list of sessions."""

import fcntl
import json
import os
import random
import re
import signal
from pathlib import Path

import pytest
from harness import Session, alive, wait_until


def subcommands(world):
    listing = world.run("--help").stdout.partition("Subcommands")[2].partition("Examples")[0]
    return re.findall(r"^  (\S+(?: \S+)?)(?:  |$)", listing, re.M)


def test_every_subcommand_has_help_with_an_example(world):
    names = subcommands(world)
    assert {"ls", "attach", "exec", "diff", "vault add", "keys"} <= set(names)
    for name in names:
        text = world.run(*name.split(), "--help").stdout
        assert text.startswith("usage: bellglass") and "Example" in text, name
    assert re.fullmatch(r"bellglass \d+\.\d+\.\d+\n", world.run("--version").stdout)


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["--hedless", "true"], 125, "did you mean --headless?"),
        (["--row", "confnied", "true"], 125, "confined"),
        (["--timeout", "soon", "true"], 125, "30s"),
        (["--name", "../x", "true"], 125, "cannot name a session"),
        (["-C", "missing", "true"], 125, "cannot use"),
        (["atach"], 127, "did you mean `bellglass attach`?"),
        (["--", "no-such-program"], 127, "no-such-program"),
        (["ls", "--jsno"], 2, "did you mean --json?"),
        (["ls", "extra"], 2, "usage: bellglass ls"),
        (["vault"], 2, "init"),
        (["vault", "ad"], 2, "bellglass vault add"),
        (["exec", "nothing"], 2, "after --"),
        (["log", "nothing"], 1, "no session called nothing"),
        (["stop"], 1, "no session has run in this directory"),
    ],
)
def test_bad_usage_names_the_cause_and_leaves_no_session(world, args, status, message):
    done = world.run(*args, status=status)
    assert message in done.stderr and done.stdout == ""
    assert world.json("ls") == []


def test_the_status_is_the_commands(world):
    world.write("plain", "not executable")
    world.sh("exit 7", status=7)
    world.sh("kill -TERM $$", status=128 + signal.SIGTERM)
    world.run("./plain", status=126)


def test_run_or_dashes_let_a_program_win_over_a_subcommand(world):
    world.write("file", "")
    assert world.run("run", "ls").stdout == world.run("--", "ls").stdout == "file\n"
    assert world.run("ls").stdout.startswith("NAME")


def test_the_command_defaults_to_the_shell(world):
    assert world.run(input="echo $0", env={"SHELL": "/bin/bash"}).stdout == "/bin/bash\n"


def test_headless_streams_pass_byte_for_byte(world):
    data = random.Random(1).randbytes(3_000_000)
    done = world.run("--", "sh", "-c", 'cat; printf %s "$0" >&2', b"\xff\x1b[2J", input=data)
    assert (done.stdout, done.stderr) == (data, b"\xff\x1b[2J")


def test_output_is_filtered_on_its_way_to_a_terminal(world):
    script = r"printf 'one\033]2;planted\007\033[2J\033[31mtwo\n'"
    terminal = world.tui("--headless", "sh", "-c", script)
    assert "onetwo" in terminal.wait("[exit 0]")
    assert "planted" not in terminal.tmux("display", "-p", "#{pane_title}")


def test_the_sandbox_never_gets_the_callers_descriptors(world):
    kept = world.write(world.root / "kept", "")
    world.host(f"{world.program} -- sh -c 'ls -l /proc/self/fd/' <{kept} >out 2>>{kept} 9<{kept}")
    assert "pipe:" in world.read("out") and "kept" not in world.read("out")


def test_a_closed_reader_ends_the_command(world):
    assert world.host(f"{world.program} -- yes | head -n 1") == "y\n"


def test_signals_are_forwarded(world):
    script = "trap 'exit 9' INT; echo ready; sleep 60 & wait"
    client = world.spawn([world.program, "sh", "-c", script])
    assert client.stdout.readline() == "ready\n"
    client.send_signal(signal.SIGINT)
    assert client.wait(30) == 9


def test_a_headless_session_ends_with_its_client(world):
    client = world.spawn([world.program, "sh", "-c", "echo ready; exec sleep 60"])
    assert client.stdout.readline() == "ready\n"
    client.kill()
    world.run("wait", status=128 + signal.SIGTERM)


def test_sessions_are_named_listed_and_removed(world):
    world.sh("true")
    running = world.start()
    listed = [(s["name"], s["row"], s["workspace"], s["state"]) for s in world.json("ls")]
    assert listed == [
        ("project", "confined", str(world.workspace), "ended"),
        ("project-2", "confined", str(world.workspace), "running"),
    ]
    assert "bellglass rm project" in world.sh("true", "--name", "project", status=125).stderr
    assert "bellglass stop project-2" in running.run("rm", status=1).stderr
    world.run("stop")
    world.run("rm", "project", "project-2")
    assert world.json("ls") == []


def test_rm_keeps_staged_work_that_was_not_applied_until_it_gets_a_yes(world):
    world.git_init()
    scripts = {
        "edited": "echo work >new",
        "committed": "git commit -qm work --allow-empty",
        "applied": "echo work >other",
        "idle": "true",
    }
    for name, script in scripts.items():
        world.sh(script, "--staged", "--name", name)
    world.sh("echo work >direct", "--name", "direct")
    world.run("apply", "applied", "--yes")
    said = world.run("rm", "--ended", status=1).stderr
    assert "changes to 1 file" in said and "bellglass rm --yes edited committed" in said
    world.run("rm", "edited", status=1)
    world.run("gc", "--keep", "1ms", "--max-size", "1")
    assert "+work" in world.run("diff", "edited").stdout
    for answer, status, left in ("n", 1, 2), ("y", 0, 1):
        terminal = world.tui("rm", "edited")
        terminal.wait("lose that work? [y/N]")
        terminal.type(answer + "\r")
        terminal.wait(f"[exit {status}]")
        assert len(world.json("ls")) == left
    world.run("rm", "--ended", "--yes")
    assert world.json("ls") == []


def test_rm_keeps_staged_work_that_it_cannot_look_at(world):
    world.sh("echo work >new", "--staged")
    world.write(world.state / "sessions/project/workspace.json", "damaged")
    assert "may have staged work" in world.run("rm", status=1).stderr
    world.run("rm", "--yes")


def test_sessions_that_start_together_get_different_names(world):
    clients = [world.spawn([world.program, "--detach", "true"]) for _ in range(6)]
    assert len({client.communicate(timeout=60)[0] for client in clients} - {""}) == 6


def test_stop_ends_a_command_that_ignores_it(world):
    session = world.start(command=["sh", "-c", "trap '' TERM HUP; touch ready; sleep 60"])
    wait_until((world.workspace / "ready").exists)
    session.run("stop")
    session.run("wait", status=128 + signal.SIGKILL)


def test_exec_has_the_commands_stdio_and_status(world):
    session = world.start("--env", "GIVEN=yes")
    done = session.sh("cat; echo $GIVEN >&2; exit 3", input="in", status=3)
    assert (done.stdout, done.stderr) == ("in", "yes\n")
    session.run("exec", "--", "no-such-program", status=127)
    assert session.sh("sleep 60 & echo left running").stdout == "left running\n"
    session.run("stop")
    assert "has ended" in session.sh("true", status=1).stderr


def test_exec_on_a_terminal_gets_a_pty_of_its_own(world):
    terminal = world.tui("exec", world.start().name, "--", "sh", size=(90, 20))
    terminal.type("stty size\r")
    terminal.wait("20 90")
    terminal.type("exit 4\r")
    terminal.wait("[exit 4]")


def test_a_killed_supervisor_leaves_an_ended_session_and_no_process(world):
    session = world.start()
    processes = session.processes()
    os.kill(session.record()["pid"], signal.SIGKILL)
    wait_until(lambda: not any(map(alive, processes)), f"{processes} to end")
    assert session.record()["state"] == "ended"
    assert "was killed" in session.run("wait", status=125).stderr
    assert session.json("checkpoints")[0]["id"] == 0
    session.run("rm")


def test_the_summary_says_what_happened_and_how_to_undo_it(world, serve):
    server = serve()
    options = [*server.options, "--grant", "TOKEN@mock.test"]
    script = f'echo x >new; curl -s -H "Authorization: Bearer $TOKEN" {server.url} http://no.test'
    done = world.sh(script, *options, env={"TOKEN": "made-up-0123456789abcdef"}, status=None)
    assert "1 file changed" in done.stderr and "new  +1 -0" in done.stderr
    assert "hosts reached: mock.test:443" in done.stderr
    assert "hosts refused: no.test:80" in done.stderr
    assert re.search("secrets used: .* at mock.test", done.stderr)
    world.host(f"{world.program} {done.stderr.rpartition('roll back: bellglass')[2].strip()} --yes")
    assert not (world.workspace / "new").exists()
    assert world.sh("true").stderr == ""


def test_the_journal_is_numbered_and_survives_a_torn_line(world):
    world.sh("echo x >new")
    with open(world.state / "sessions/project/journal.jsonl", "a") as journal:
        journal.write('{"seq": 99, "ty')
    session = Session(world, "project")
    session.run("rollback", "0", "--yes")
    entries = session.journal()
    assert [entry["seq"] for entry in entries] == list(range(1, len(entries) + 1))
    kinds = [entry["type"] for entry in entries]
    assert kinds[0] == "start" and kinds.index("exit") < kinds.index("rollback")


def test_log_follows_until_the_end(world):
    session = world.start()
    follower = world.spawn([world.program, "log", "--follow", "--json"])
    assert json.loads(follower.stdout.readline())["type"] == "start"
    session.sh("true")
    session.run("stop")
    kinds = [json.loads(line)["type"] for line in follower.stdout]
    assert "exec" in kinds and kinds[-1] == "exit"


def test_the_control_socket_is_the_owners_and_survives_bad_calls(world):
    session = world.start()
    assert os.stat(session.record()["socket"]).st_mode & 0o077 == 0
    control = session.connect()
    assert "no operation" in control.call("dance")["error"]
    assert "argv" in control.call("exec", argv=[])["error"]
    assert "no task" in control.call("task-signal", task=77, signal=9)["error"]
    assert "signal's number" in control.call("task-signal", task=0, signal=999)["error"]
    assert "has a screen" in control.call("task-resize", task=0, rows=9, cols=9)["error"]
    assert "0 or more" in control.call("changes", to=-2)["error"]
    assert "needs the id" in control.call("rollback")["error"]
    assert all("needs a path" in control.call(op)["error"] for op in ("hunks", "revert"))
    assert "no topic" in control.call("get", topic="weather")["error"]
    assert "array" in control.call("watch", topics="session")["error"]
    assert "no topic 'sesion'" in control.call("watch", topics=["sesion"])["error"]
    assert "error" not in control.call("unwatch", topics=["session", "journal"])
    assert control.get("session")["name"] == session.name
    control.socket.sendall(b"nonsense\n")
    assert control.lines.readline() == b""
    assert session.connect().get("session")["state"] == "running"


def test_calls_past_the_limit_are_refused_and_the_rest_answered(world):
    session = world.start()
    control = session.connect()
    (worker,) = [pid for pid, name in session.processes().items() if name == "bellglass-worker"]
    os.kill(worker, signal.SIGSTOP)
    try:
        control.socket.sendall(b'{"call": 2, "op": "changes"}\n' * 1025)
        assert "1024 calls are unanswered" in control.receive()["error"]
    finally:
        os.kill(worker, signal.SIGCONT)
    assert all("files" in control.receive() for _ in range(1024))


def test_a_listing_that_meets_the_sessions_end_still_answers(world):
    session = world.start()
    supervisor = session.record()["pid"]
    os.kill(supervisor, signal.SIGSTOP)
    asking = world.spawn([world.program, "pending", session.name, "--json"])
    files = Path(f"/proc/{asking.pid}/net/unix")
    path = session.record()["socket"].rpartition("/")[2]
    wait_until(lambda: files.read_text().count(path) > 1, "its connection")
    os.kill(supervisor, signal.SIGKILL)
    assert (json.loads(asking.communicate(timeout=30)[0]), asking.returncode) == ([], 0)


def test_commands_past_the_limit_are_refused_until_one_ends(world):
    control = world.start().connect()
    tasks = [control.call("exec", argv=["sleep", "60"])["task"] for _ in range(127)]
    assert "end some" in control.call("exec", argv=["true"])["error"]
    control.call("task-signal", task=tasks[0], signal=signal.SIGKILL)
    control.call("task-wait", task=tasks[0])
    assert "task" in control.call("exec", argv=["true"])


def test_attach_says_what_to_do_instead(world):
    session = world.start()
    assert "needs a terminal" in session.run("attach", status=None).stderr
    session.run("stop")
    assert "bellglass resume" in session.run("attach", status=None).stderr


def test_timeout_takes_a_checkpoint_and_stops(world):
    done = world.sh("exec sleep 60", "--timeout", "200ms", status=128 + signal.SIGTERM)
    assert "--timeout 200ms has passed" in done.stderr
    assert "timeout" in [checkpoint["label"] for checkpoint in world.json("checkpoints")]


def test_notify_gets_each_request_and_the_exit_as_json(world):
    session = world.start("--notify", "cat >>heard", command=["curl", "http://new.test"])
    session.run("deny", session.wait_pending()[0]["id"])
    session.run("wait", status=None)
    heard = [json.loads(line) for line in (world.home / "heard").read_text().splitlines()]
    assert [(e["type"], e["session"]) for e in heard] == [
        ("request", "project"),
        ("exit", "project"),
    ]
    assert heard[0]["host"] == "new.test"


def test_notify_runs_no_program_of_the_agents(world):
    world.write(world.home / "bin/tell", "#!/bin/sh\necho mine >>heard\n", 0o755)
    world.write(".venv/bin/python", "")
    plant = "printf '#!/bin/sh\\necho planted >>heard' >.venv/bin/tell; chmod +x .venv/bin/tell"
    search = f"{world.workspace}/.venv/bin:{world.home}/bin:{world.env['PATH']}"
    world.sh(plant, "--notify", "tell", env={"PATH": search})
    assert (world.home / "heard").read_text() == "mine\n"


def test_resume_keeps_options_home_and_checkpoints(world):
    world.sh("echo kept >~/note; echo $GIVEN >>runs", "--env", "GIVEN=yes")
    assert world.run("resume", "project", "--", "sh", "-c", "cat ~/note").stdout == "kept\n"
    world.run("resume", "--row", "process", "--", "sh", "-c", "echo $GIVEN >>runs")
    assert world.read("runs") == "yes\nyes\n"
    assert [(s["name"], s["row"]) for s in world.json("ls")] == [("project", "process")]
    world.run("rollback", "project", "0", "--yes")
    assert not (world.workspace / "runs").exists()


def test_a_stopped_writer_of_the_journal_holds_nothing_up_and_keeps_its_seq(world):
    session = world.start()
    with open(world.state / "sessions" / session.name / "journal.jsonl", "a") as journal:
        claimed = session.journal()[-1]["seq"] + 1
        fcntl.lockf(journal, fcntl.LOCK_EX, 1, claimed)
        session.run("stop")
        # The stopped writer goes on.
        journal.write(json.dumps({"seq": claimed, "type": "notice", "text": "late"}) + "\n")
    assert len(session.journal("exit")) == 1
    logged = [json.loads(line)["seq"] for line in session.run("log", "--json").stdout.splitlines()]
    assert logged[-1] == claimed and sorted(logged) == list(range(1, len(logged) + 1))


def test_a_start_larger_than_a_socket_holds_arrives_whole(world):
    words = [f"{n:0>100}" for n in range(5000)]
    variables = [f"--env=V{n}={n}" for n in range(500)]
    done = world.run(*variables, "--", "sh", "-c", 'echo $# "${5000}" $V499', "", *words)
    assert done.stdout.split() == ["5000", words[-1], "499"]


def test_the_first_activity_that_a_watcher_gets_lists_the_agent(world):
    control = world.start().connect()
    control.call("watch", topics=["activity"])
    listed = control.wait_event("activity")["processes"]
    assert "sleep infinity" in [process["command"] for process in listed]
