"""--host-command: the agent may ask for exactly that command, and each run is a request."""

from pathlib import Path

import pytest
from harness import alive, wait_until


@pytest.fixture
def tool(world):
    """A host program, out of the sandbox's sight, that reports where and how it ran."""
    script = (
        '#!/bin/sh\necho "$* in $PWD, input [$(cat)]" | tee -a ~/ran\necho warned >&2\nexit 3\n'
    )
    return world.write(world.root / "secret/tool", script, 0o755)


def test_each_run_is_a_request(world, tool):
    session = world.start("--host-command", f"{tool} logs 'a b'")
    for answer, status in [("approve", 3), ("deny", 126)]:
        run = session.spawn(f"echo typed | bellglass-host {tool} logs 'a b'")
        [request] = session.wait_pending()
        assert request["kind"] == "command" and f"{tool} logs 'a b'" in request["text"]
        assert "warning" not in request
        session.run(answer, request["id"])
        output, errors = run.communicate(timeout=30)
        assert run.returncode == status
        if answer == "approve":
            assert (output, errors) == (f"logs a b in {world.workspace}, input []\n", "warned\n")
    assert len((world.home / "ran").read_text().splitlines()) == 1
    assert [entry["status"] for entry in session.journal("host-command")] == [3]
    preview = session.run("rollback", "0", "--dry-run")
    assert f"1 run on the host of {tool} logs" in preview.stdout + preview.stderr


def test_other_arguments_never_reach_the_host(world, tool):
    session = world.start("--host-command", f"{tool} logs", "--host-command", "uname -n")
    for words in ["logs --all", "", "'logs; id'", "log s"]:
        refused = session.sh(f"bellglass-host {tool} {words}", status=127)
        assert f"bellglass-host {tool} logs\n" in refused.stderr
    assert session.sh("uname -s").stdout == "Linux\n"
    assert session.json("pending") == [] and not (world.home / "ran").exists()


def test_nonsense_is_hung_up_on_and_the_next_request_is_served(world, tool):
    session = world.start("--host-command", tool)
    script = """read port token < /run/bellglass-host/address; exec 3<>/dev/tcp/127.0.0.1/$port
        echo "GET / HTTP/1.0" >&3; cat <&3"""
    assert session.run("exec", "--", "bash", "-c", script).stdout == ""
    session.spawn(f"bellglass-host {tool}")
    assert len(session.wait_pending()) == 1


def test_a_headless_run_is_refused(world, tool):
    world.sh(f"bellglass-host {tool}", "--host-command", tool, "--unanswered", "allow", status=126)
    assert not (world.home / "ran").exists()


def test_the_request_warns_of_changed_files_and_is_asked_again_if_they_change(world):
    world.write("Makefile", "all:\n\t@echo first\n")
    session = world.start("--host-command", "make")
    run = session.spawn("sed -i s/first/second/ Makefile; make")
    [request] = session.wait_pending()
    assert "Makefile" in request["warning"]
    session.sh("sed -i s/second/third/ Makefile")
    session.run("approve", request["id"])
    [again] = session.wait_pending()
    assert run.poll() is None
    session.run("approve", again["id"])
    assert run.communicate(timeout=30)[0] == "third\n"


def test_what_reads_the_caller_is_a_fresh_program_in_a_jail(world):
    session = world.start("--host-command", "sleep 1000")
    session.spawn("bellglass-host sleep 1000")
    session.run("approve", session.wait_pending()[0]["id"])

    def jailed():
        found = [pid for pid, name in session.processes().items() if "bellglass-runne" in name]
        return [pid for pid in found if "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()]

    [runner] = wait_until(jailed, "the runner's jail")
    assert b"/bellglass-runner\0" in Path(f"/proc/{runner}/cmdline").read_bytes()


def test_the_program_is_not_taken_from_the_workspace(world):
    world.write("bin/uname", "#!/bin/sh\necho planted\n", 0o755)
    path = {"PATH": f"{world.workspace}/bin:{world.env['PATH']}"}
    session = world.start("--host-command", "uname -s", env=path)
    run = session.spawn("uname -s")
    session.run("approve", session.wait_pending()[0]["id"])
    assert run.communicate(timeout=30)[0] == "Linux\n"


def test_the_host_program_ends_with_the_session(world):
    tool = world.write(world.root / "tool", "#!/bin/sh\nsleep 600 & echo $!\nwait\n", 0o755)
    session = world.start("--host-command", tool)
    run = session.spawn(f"bellglass-host {tool}")
    session.run("approve", session.wait_pending()[0]["id"])
    pid = int(run.stdout.readline())
    assert alive(pid)
    session.run("stop")
    wait_until(lambda: not alive(pid), "the host program to end")


def test_shell_syntax_is_refused_at_the_start(world):
    assert "no shell reads" in world.sh("true", "--host-command", "ps | head", status=125).stderr
    world.sh("true", "--host-command", "grep 'a|b' log")
