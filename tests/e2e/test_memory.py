"""Memory checkpoints: on gVisor they resume processes, and no refusal costs the session."""

import pytest
from harness import wait_until
from rows import commands, only, world_of

# It keeps its lines in a variable alone, and shows them when it gets another.
KEEPER = 'echo ready; while read -r line; do kept="$kept$line"; echo "kept <$kept>"; done'


@pytest.fixture
def world(request, program):
    with world_of(program, request.param[1]) as made:
        yield made


AS_USER = [case for case in only("gvisor") if case.values[0][1] == "user"]


@pytest.mark.parametrize("world", only("gvisor"), indirect=True)
def test_a_rollback_resumes_the_process_with_its_terminal_and_files(world, serve):
    server = serve(tls=False)
    options = ["--row", "gvisor", "--allow", server.host, *server.options]
    session = world.start(*options, command=["sh", "-c", KEEPER])
    terminal = world.tui("attach", session.name)

    def say(line, kept):
        terminal.type(line + "\r")
        terminal.wait(f"kept <{kept}>")

    terminal.wait("ready")
    say("a", "a")
    session.sh("echo before | tee file > /tmp/file")
    number = session.run("checkpoint", "--memory").stdout.strip()
    say("b", "ab")
    session.sh("echo after | tee file > /tmp/file")
    later = session.spawn("echo up; sleep 1000")
    later.stdout.readline()
    session.run("rollback", number, "--yes")
    say("c", "ac")
    assert later.wait(30) == 137
    own = "cd /run/bellglass; test -S git-filter.sock && ! touch new && ! (echo >>gitconfig)"
    done = session.sh(f"cat file /tmp/file; curl -sS {server.url}; {own}")
    assert done.stdout == "before\nbefore\nhello from mock.test\n"


@pytest.mark.parametrize("world", AS_USER, indirect=True)
def test_what_would_stop_the_sandbox_is_refused_beforehand(world, serve):
    server = serve(tls=False)
    session = world.start("--row", "gvisor", "--allow", server.host, *server.options)
    holder = session.spawn("exec 3> gone; rm gone; echo up; sleep 1000")
    holder.stdout.readline()
    assert "deleted file" in session.run("checkpoint", "--memory", status=1).stderr
    holder.terminate()
    holder.wait(30)
    wait_until(lambda: commands(session) == ["sleep infinity"], "its end")

    session.sh(f"curl -sS {server.url}")
    flags = world.call(["runsc", "flags"])
    if "net-disconnect-ok" in flags.stdout + flags.stderr:
        session.run("checkpoint", "--memory")
    else:
        assert "20240729" in session.run("checkpoint", "--memory", status=1).stderr
    assert session.sh("echo alive").stdout == "alive\n"


@pytest.mark.parametrize("world", AS_USER, indirect=True)
def test_a_sandbox_on_the_hosts_network_is_not_saved_and_runs_on(world):
    session = world.start("--row", "gvisor", "--weaken", "host-network")
    assert "host's network" in session.run("checkpoint", "--memory", status=1).stderr
    assert session.sh("echo alive").stdout == "alive\n"


@pytest.mark.parametrize("world", only("confined")[-1:], indirect=True)
def test_a_shared_kernel_row_says_that_it_saves_files_only(world):
    session = world.start()
    assert "saves files only" in session.run("checkpoint", "--memory", status=1).stderr
    session.run("checkpoint")
