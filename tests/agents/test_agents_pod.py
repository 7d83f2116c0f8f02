"""A real agent in a pod of the stand-in for kubectl."""

import json
import os
import signal

from agents import AGENTS, INSTALLED, Model, environment
from harness import wait_until
from pods import StandIn
from test_agents import EDIT, PATIENCE, prepare


def test_claude_code_edits_in_a_pod_and_keeps_its_conversation_in_the_next(world, ca):
    agent, cluster = AGENTS[0], StandIn(world)
    prepare(world)
    model = Model(world, ca, agent.host, EDIT, say="all-is-said")
    # The stand-in's image is the host's /usr, which has no agent.
    tools = world.root / "tools"
    program = (INSTALLED / "npm/node_modules/.bin/claude").resolve()
    world.write(tools / "claude", program.read_bytes(), 0o755)
    options = ("--row", "kubernetes", "--ro", tools, *model.options)
    options += ("--grant", f"{agent.variable}@{agent.host}")
    command = (tools / "claude", "remember marmalade", *agent.interactive)
    session = world.start(*options, command=command, env=environment(world, agent))

    def shows_answer():
        control = session.connect()

        def screen():
            return "\n".join(control.call("screen-text", history=True)["lines"])

        wait_until(lambda: "all-is-said" in screen(), screen, PATIENCE)

    shows_answer()
    assert "+edited-by-the-agent" in session.run("diff").stdout
    pod = cluster.change_pod(status={"reason": "Evicted", "message": "low on memory"})
    os.kill(pod["first"], signal.SIGTERM)
    wait_until(lambda: len(cluster.made("job")) == 2, "a new pod", PATIENCE)
    session.run("exec", "--", "true", timeout=PATIENCE)
    shows_answer()
    session.run("send", "what was it")

    def asked():
        bodies = [json.dumps(turn["body"]) for turn in model.turns()]
        return [body for body in bodies if "what was it" in body and "all-is-said" in body]

    assert wait_until(asked, "the next request", PATIENCE)[0].count("remember marmalade") == 1
    assert world.read("notes.txt") == "first\nedited-by-the-agent\n"
