"""What happens to a running session's stream, token, pod, node and client."""

import contextlib
import os
import signal
import time

from cluster import wait_slowly

ROW = ("--row", "kubernetes")


def kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def drop_stream(session):
    def streams():
        return [pid for pid, name in session.processes().items() if name.endswith("kubectl")]

    kill(wait_slowly(streams, "a stream"))


def wait_notice(session, text):
    def notices():
        return [entry["text"] for entry in session.journal("notice")]

    wait_slowly(lambda: text in str(notices()), lambda: f"{text!r} in {notices()}")


def wait_ended(session):
    """Returns the journal, which has the reason."""
    session.run("wait", status=125)
    return session.run("log").stdout


def the_pod(cluster, namespace):
    (pod,) = [p for p in cluster.list("Pod", namespace) if "deletionTimestamp" not in p["metadata"]]
    return pod["metadata"]


def test_dropped_streams_and_an_expired_token_lose_nothing(world, cluster, namespace):
    session = world.start(*ROW)
    pod, echo = the_pod(cluster, namespace), session.spawn("tee heard")

    def say(line):
        print(line, file=echo.stdin, flush=True)

    for line in ("one", "two"):
        say(line)
        assert echo.stdout.readline() == f"{line}\n"
        drop_stream(session)
    say("three")
    assert echo.stdout.readline() == "three\n"

    cluster.admit(world, namespace=namespace, token=cluster.token_until(time.time() - 1))
    drop_stream(session)
    say("four")
    wait_notice(session, "logged in")
    cluster.admit(world, namespace=namespace, token=cluster.token_until(time.time() + 3600))
    assert echo.communicate()[0] == "four\n"
    session.run("checkpoint")
    assert world.read("heard") == "one\ntwo\nthree\nfour\n"
    assert the_pod(cluster, namespace)["uid"] == pod["uid"]


def test_a_client_that_never_returns_leaves_no_pod(world, cluster, namespace):
    """The policy must be the last to go, or the agent would have the network for a while."""
    cluster.settle_in(world, namespace, "linger = 30s")
    processes = world.start(*ROW).processes()
    for pid in processes:  # None of them gets the chance to tidy up.
        os.kill(pid, signal.SIGSTOP)
    kill(processes)
    assert [pod["status"]["phase"] for pod in cluster.list("Pod", namespace)] == ["Running"]
    wait_slowly(lambda: not cluster.list("NetworkPolicy", namespace), "the policy's end")
    assert cluster.list("Pod", namespace) == []


def test_an_evicted_command_ends_with_the_reason_and_can_be_resumed(world, cluster, namespace):
    session = world.start(*ROW)
    session.sh("echo one > work; echo kept > ~/note")
    cluster.evict(namespace)
    assert "Eviction API" in wait_ended(session)
    assert world.read("work") == "one\n"
    session.run("resume", "--detach")
    assert session.sh("cat work ~/note").stdout == "one\nkept\n"


def test_an_agent_goes_on_by_itself_after_an_eviction_and_a_lost_node(world, cluster, namespace):
    script = '#!/bin/sh\necho "($*)" >> runs; echo "run $(wc -l < runs)"; exec sleep 9999\n'
    agent = world.write(world.root / "tools/tool", script, 0o755)
    profile = "[conversation]\nresume = --chat ${ID}\nheader = x-chat\n"
    world.write(world.config / "profiles/tool", profile)
    window = world.tui(*ROW, "--ro", agent.parent, agent, "the prompt")
    window.wait("run 1")
    (session,) = world.sessions()
    session.sh("echo one > work; echo kept > ~/note")
    number = session.run("checkpoint").stdout.strip()
    session.sh("echo two >> work")
    first = cluster.evict(namespace)
    window.wait("run 2")
    assert the_pod(cluster, namespace)["name"] != first
    assert session.sh("cat work ~/note; echo three >> work").stdout == "one\ntwo\nkept\n"

    assert "+three" in session.run("diff").stdout
    (node,) = cluster.nodes()
    node.cut_power()
    cluster.delete("Node", node.name)  # As a cloud's controller does once the machine is gone.
    cluster.add_node()
    window.wait("run 3")
    assert session.sh("cat work ~/note").stdout == "one\ntwo\nthree\nkept\n"
    assert world.read("runs") == "(the prompt)\n()\n()\n"
    moves = [n["text"] for n in session.journal("notice") if "goes on in a new pod" in n["text"]]
    assert len(moves) == 2 and "Eviction API" in moves[0]
    session.run("rollback", number, "--yes")
    assert session.sh("cat work").stdout == "one\n"
