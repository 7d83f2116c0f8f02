"""Each real agent is restarted in its own conversation, though a later one shares its project."""

import json
import re

import pytest
from agents import AGENTS, Model, environment
from harness import Session, wait_until
from test_agents import PATIENCE, prepare

FIRST_PROMPT = {"gemini": ("-i",), "opencode": ("--prompt",)}


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_it_goes_on_in_its_own_conversation(world, ca, agent):
    if agent.name == "opencode":
        pytest.skip("started detached with --prompt, opencode shows no answer from the mock model")
    prepare(world)
    model = Model(world, ca, agent.host, say="all-is-said")
    options = (*model.options, "--grant", f"{agent.variable}@{agent.host}")

    def shows(session, text):
        control = session.connect()

        def screen():
            return "\n".join(control.call("screen-text", history=True)["lines"])

        def missing():
            return f"{text} on\n{screen()}\nwith {control.get('pending')} pending"

        wait_until(lambda: text in screen(), missing, PATIENCE)

    def ask(session, text):
        if agent.name == "aider":
            session.connect().call("screen-send", text=text + "\r")
        else:
            session.run("send", text)

    def start(task):
        prompt = () if agent.name == "aider" else (*FIRST_PROMPT.get(agent.name, ()), task)
        command = (agent.name, *prompt, *agent.interactive)
        session = world.start(*options, command=command, env=environment(world, agent))
        if not prompt:
            shows(session, agent.ready)
            ask(session, task)
        shows(session, "all-is-said")
        return session

    session = start("remember marmalade")
    if agent.name != "aider":  # Its history is the workspace's.
        start("remember gooseberry").run("stop")
    session.run("hibernate")
    assert "in its own conversation" in session.run("resume").stderr
    shows(session, "Restored previous" if agent.name == "aider" else "all-is-said")

    def remembers(session, question):
        def asked():
            bodies = [json.dumps(turn["body"]) for turn in model.turns()]
            return [body for body in bodies if question in body and "all-is-said" in body]

        ask(session, question)
        body = wait_until(asked, "the next request", PATIENCE)[0]
        assert body.count("remember marmalade") == 1 and "gooseberry" not in body

    remembers(session, "what was it")
    world.run("fork", session.name, "--name", "copy", "--detach", env=environment(world, agent))
    copy = Session(world, "copy")
    shows(copy, "Restored previous" if agent.name == "aider" else "what was it")
    remembers(copy, "and in the copy")


@pytest.mark.parametrize("agent", AGENTS[:2], ids=lambda agent: agent.name)
def test_on_gvisor_the_same_process_goes_on(world, ca, agent):
    flags = world.call(["sh", "-c", "runsc flags 2>&1"], status=None).stdout
    if "net-disconnect-ok" not in flags:
        pytest.skip("saving after TCP needs runsc 20240729 or later")
    prepare(world)
    model = Model(world, ca, agent.host, say="all-is-said")
    options = ("--row", "gvisor", *model.options, "--grant", f"{agent.variable}@{agent.host}")
    command = (agent.name, "remember marmalade", *agent.interactive)
    session = world.start(*options, command=command, env=environment(world, agent))
    control = session.connect()
    wait_until(lambda: "all-is-said" in str(control.call("screen-text")), "its answer", PATIENCE)
    assert "processes saved" in session.run("hibernate").stderr
    assert "restarted" not in session.run("send", "what was it").stderr
    wait_until(lambda: "what was it" in json.dumps(model.turns()), "the next request", PATIENCE)

    # A torn epoll reports a closed socket for ever, and a thread spins on it.
    def threads():
        return session.sh("for n in 1 2 3 4 5; do ps -eLo stat,comm; sleep 0.1; done").stdout

    wait_until(lambda: not re.search(r"^R\S* +(?!ps$)\S", threads(), re.M), threads)
