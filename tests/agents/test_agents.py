"""Each real agent at first use: an empty HOME, and nothing but its key in the environment."""

import pytest
from agents import AGENTS, INSTALLED, KEY, Model, environment
from harness import wait_until
from rows import cases, world_of

EDIT = "echo edited-by-the-agent >> notes.txt"
PATIENCE = 120
EMULATED_PATIENCE = 900

each_agent = pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)


def prepare(world):
    world.write("notes.txt", "first\n")
    world.git_init()


def model_for(world, ca, agent, host):
    """aider has no tools: it takes a file's new text from the reply."""
    say = "done\n\nnotes.txt\n```\nfirst\nedited-by-the-agent\n```\n"
    return Model(world, ca, host, EDIT, say=say if agent.name == "aider" else "done")


def prompt(terminal, text):
    """Agents take an Enter that comes with the text for part of a paste.

    Gemini CLI shows text a moment before its Enter knows of it, hence the full stop.
    """
    terminal.type(text)
    terminal.wait(text)
    terminal.type(".")
    terminal.wait(f"{text}.")
    terminal.keys("End")
    terminal.keys("Enter")


def everything_readable(session):
    return session.sh(
        'env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; echo "$HOME";'
        f'find "$HOME" /tmp /var/tmp /run /dev/shm -path {INSTALLED} -prune'
        " -o -type f -size -4M -exec cat {} +",
        status=None,
    ).stdout


@each_agent
def test_approve_edit_review_and_roll_back(each_world, ca, agent):
    world = each_world
    prepare(world)
    model = model_for(world, ca, agent, agent.host)
    terminal = world.tui(
        *model.options,
        agent.name,
        *agent.interactive,
        size=(160, 44),
        env=environment(world, agent),
    )
    terminal.wait(agent.ready, timeout=PATIENCE)
    [session] = world.sessions()
    prompt(terminal, "please edit the notes")

    [request] = session.wait_pending()
    assert (request["kind"], request["host"]) == ("secret", agent.host)
    assert not model.turns()
    terminal.wait(request["text"], "this session")
    terminal.prefix("y")
    terminal.wait("notes.txt", "+edited-by-the-agent", timeout=PATIENCE)
    terminal.wait("done")
    assert all(KEY in str(turn["auth"]) for turn in model.turns())
    assert not (more := session.json("pending")), str(more)

    seen = everything_readable(session)
    assert f"{agent.variable}=sk-" in seen
    assert KEY[-20:] not in seen

    terminal.prefix("r")
    terminal.wait("Rolling back to checkpoint")
    terminal.keys("y")
    wait_until(lambda: world.read("notes.txt") == "first\n", terminal.screen)


@each_agent
def test_headless(world, ca, agent):
    prepare(world)
    model = model_for(world, ca, agent, agent.host)
    argv = [*model.options, agent.name, *agent.headless]
    done = world.run(*argv, env=environment(world, agent), timeout=PATIENCE)
    assert "done" in done.stdout
    assert not [line for line in done.stderr.splitlines() if "--allow" in line]
    assert "edited-by-the-agent" in world.read("notes.txt")


@pytest.mark.parametrize("agent", [a for a in AGENTS if a.url_variable], ids=lambda a: a.name)
def test_base_url_is_followed(world, ca, agent):
    prepare(world)
    model = model_for(world, ca, agent, "models.test")
    env = environment(world, agent) | {agent.url_variable: f"https://models.test{agent.url_path}"}
    world.run(*model.options, agent.name, *agent.headless, env=env, timeout=PATIENCE)
    assert {turn["host"] for turn in model.turns()} == {"models.test"}
    assert "edited-by-the-agent" in world.read("notes.txt")


@pytest.mark.parametrize("case", cases(lambda row: row.name != "confined"))
def test_every_other_row(program, ca, case):
    row, who = case
    agent = AGENTS[0]
    with world_of(program, who) as world:
        prepare(world)
        model = model_for(world, ca, agent, agent.host)
        argv = ["--row", row.name, *model.options, agent.name, *agent.headless]
        world.run(*argv, env=environment(world, agent), timeout=EMULATED_PATIENCE)
        assert all(KEY in str(turn["auth"]) for turn in model.turns())
        assert "+edited-by-the-agent" in world.run("diff").stdout
