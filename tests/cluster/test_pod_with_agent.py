"""Claude Code in a real pod, with a mock for its model."""

import json

import pytest
from agents import AGENTS, KEY, Model
from cluster import wait_slowly
from node_disk import AGENT, AGENT_IMAGE


@pytest.mark.skipif(not AGENT.exists(), reason="needs Claude Code, which make test-agents installs")
def test_claude_code_edits_in_a_pod_and_keeps_its_conversation_in_the_next(
    world, ca, cluster, namespace
):
    agent = AGENTS[0]
    cluster.settle_in(world, namespace, "user-namespace = never")
    world.write("notes.txt", "first\n")
    world.git_init()
    model = Model(world, ca, agent.host, "echo edited >> notes.txt", say="all-is-said")
    options = ("--row", "kubernetes", "--image", AGENT_IMAGE, *model.options)
    options += ("--grant", f"{agent.variable}@{agent.host}")
    command = ("claude", "remember marmalade", *agent.interactive)
    window = world.tui(*options, *command, env={agent.variable: KEY})
    print(window.wait("all-is-said"))
    (session,) = world.sessions()
    assert session.sh("stat -c %a /tmp").stdout == "1777\n"
    assert "+edited" in session.run("diff").stdout

    first = cluster.evict(namespace)

    def others():
        return [pod for pod in cluster.list("Pod", namespace) if pod["metadata"]["name"] != first]

    wait_slowly(others, "the next pod")
    wait_slowly(lambda: "socket" in session.record(), "the session to wake")
    session.sh("true")
    control = session.connect()
    wait_slowly(lambda: "all-is-said" in str(control.call("screen-text")), "the conversation")
    session.run("send", "what was it")

    def asked():
        bodies = [json.dumps(turn["body"]) for turn in model.turns()]
        return [body for body in bodies if "what was it" in body and "all-is-said" in body]

    assert wait_slowly(asked, "the next request")[0].count("remember marmalade") == 1
    print(window.wait("what was it"))
    assert world.read("notes.txt") == "first\nedited\n"
