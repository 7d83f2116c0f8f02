"""What the board says of real agents. The mock reports one token each way for each turn."""

import pytest
from agents import AGENTS, Model, environment
from harness import Session, wait_until
from test_agents import EDIT, PATIENCE, each_agent, model_for, prepare


def wait_record(session, condition):
    def met():
        return condition(record := session.record()) and record

    def seen():
        return f"{session.record()}\n" + "\n".join(session.connect().call("screen-text")["lines"])

    return wait_until(met, seen, PATIENCE)


@each_agent
def test_task_tokens_and_check(world, ca, agent):
    prepare(world)
    model = model_for(world, ca, agent, agent.host)
    env = environment(world, agent)
    options = [*model.options, "--headless", "--check", "grep edited notes.txt"]
    world.run(*options, agent.name, *agent.headless, env=env, timeout=PATIENCE)
    [record] = world.json("ls")
    turns = len(model.turns())
    assert turns and record["tokens"] == {"input": turns, "cached": 0, "output": turns}
    assert (record["agent"], record["task"]) == (agent.name, "go")
    assert record["check"]["result"] == "passed"


@each_agent
def test_a_new_session_gets_its_task_and_comes_to_rest(world, ca, agent):
    prepare(world)
    model = model_for(world, ca, agent, agent.host)
    env = environment(world, agent)
    grant = ["--grant", f"{agent.variable}@{agent.host}", "--check", "grep edited notes.txt"]
    first = world.start(*model.options, *grant, command=[agent.name, *agent.interactive], env=env)
    first.run("stop")
    name = first.run("new", "please edit the notes", env=env, timeout=PATIENCE).stdout.strip()
    record = wait_record(
        Session(world, name), lambda record: record["check"] and record["activity"] == "idle"
    )
    assert (record["task"], record["check"]["result"]) == ("please edit the notes", "passed")
    assert world.read("notes.txt") == "first\n"


@pytest.mark.parametrize(
    "words", [("claude", "--permission-mode", "default"), ("gemini", "-m", "gemini-2.5-pro", "-i")]
)
def test_an_agents_own_question_is_waiting(world, ca, words):
    agent = next(agent for agent in AGENTS if agent.name == words[0])
    prepare(world)
    options = [
        *Model(world, ca, agent.host, EDIT).options,
        "--grant",
        f"{agent.variable}@{agent.host}",
    ]
    session = world.start(*options, command=[*words, "go"], env=environment(world, agent))
    wait_record(session, lambda r: r["activity"] == "waiting" and r["tokens"] and not r["requests"])
    session.connect().call("screen-send", text="1")
    wait_record(session, lambda r: r["activity"] == "idle" and r["changes"]["files"])
