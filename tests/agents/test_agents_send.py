"""`send` and review comments reach each real agent's model as one message each."""

import json

import pytest
from agents import AGENTS, Model, environment
from harness import wait_until

PATIENCE = 120
HOSTILE = ["/exit", "!touch ran", "\x1b[201~\r\x03\x04", "\tlast line"]


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings(each)


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_a_message_and_a_review_are_one_prompt_each(world, ca, agent):
    world.write("notes.txt", "first\n")
    world.write("odd.txt", "\n".join(HOSTILE) + "\n")
    world.git_init()
    model = Model(world, ca, agent.host)
    session = world.start(
        *model.options,
        *("--grant", f"{agent.variable}@{agent.host}"),
        command=[agent.name, *agent.interactive],
        env=environment(world, agent),
    )
    control = session.connect()

    def prompt_with(text):
        def found():
            logged = model.log.read_text() if model.log.exists() else ""
            requests = [json.loads(line) for line in logged.split("\n")[:-1]]  # Only whole lines.
            return next((s for s in strings(requests) if text in s), None)

        screen = lambda: "\n".join(control.call("screen-text")["lines"])  # noqa: E731
        return wait_until(found, lambda: f"{text!r} at the model, after\n{screen()}", PATIENCE)

    session.run("send", "the first line\nthe second, about @notes.txt", timeout=PATIENCE)
    # Claude Code also sends a prompt without its line breaks, to have a title made.
    assert prompt_with("the first line\nthe second, about")

    session.run("comment", f"odd.txt:1-{len(HOSTILE)}", "explain these")
    session.run("comment", "notes.txt:1", "and this one")
    session.run("comment", "--send", timeout=PATIENCE)
    prompt = prompt_with("\n| explain these")
    assert "| odd.txt:1-4\n| > /exit\n| > !touch ran\n| > \\x1b[201~\\r\\x03\\x04\n" in prompt
    assert "| notes.txt:1\n| > first\n| and this one" in prompt
    assert not (world.workspace / "ran").exists()
    labels = [c["label"] for c in session.json("checkpoints") if c["kind"] == "prompt"]
    assert labels[0].startswith("before: the first line")
    assert labels[1:] == ["before: 2 review comments"]
