"""Three attempts by a real agent, steered from the window: comment, apply, undo, apply another."""

import pytest
from agents import AGENTS, Model, environment
from harness import wait_until

PATIENCE = 300
ATTEMPT = 'echo "DISCOUNT = $BELLGLASS_SESSION" >> cart.py && git commit -qam "Add a discount"'
FOLLOW_UP = ("can become negative", "echo 'FLOOR = 0' >> cart.py")
OPTIONS = {"claude": (), "codex": ("--dangerously-bypass-approvals-and-sandbox",)}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", OPTIONS)
def test_the_best_attempt_is_applied_undone_and_replaced(world, ca, name):
    agent = next(agent for agent in AGENTS if agent.name == name)
    env = environment(world, agent)
    world.write(world.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.test\n")
    world.write("cart.py", "TOTAL = 10\n")
    world.git_init()
    before = world.host("git log --format=%s")
    model = Model(world, ca, agent.host, ATTEMPT, after=FOLLOW_UP)
    options = [*model.options, "--grant", f"{agent.variable}@{agent.host}"]
    options += ["-n", "3", "--name", "try", "--check", "! grep try-3 cart.py"]
    argv = [name, "add a discount", *agent.interactive, *OPTIONS[name]]
    assert world.run("run", *options, *argv, env=env).stdout.split() == ["try-1", "try-2", "try-3"]

    def results():
        listed = {s["name"]: s for s in world.json("ls")}
        return [(listed[f"try-{n}"]["check"] or {}).get("result") for n in "123"]

    wait_until(lambda: results() == ["passed", "passed", "failed"], results, PATIENCE)
    assert all(s["tokens"]["output"] and s["task"] == "add a discount" for s in world.json("ls"))
    terminal = world.tui("board", size=(100, 30), env=env)
    print(terminal.wait("try-3", "failed"))
    terminal.keys("Enter")
    terminal.wait("M cart.py")
    terminal.prefix("v")
    terminal.wait("DISCOUNT = try-1")
    terminal.keys("c")
    terminal.type("the total can become negative")
    terminal.keys("Enter")
    print(terminal.wait("can become negative"))
    terminal.keys("m")
    terminal.wait("Send 1 comment")
    terminal.keys("y")
    print(terminal.wait("FLOOR = 0", timeout=PATIENCE))

    world.run("apply", "try-1", "--yes")
    assert world.read("cart.py") == "TOTAL = 10\nDISCOUNT = try-1\nFLOOR = 0\n"
    assert world.host("git log --format=%s") == "Add a discount\n" + before
    assert "try-1" in world.run("apply", "try-2", "--yes", status=1).stderr
    world.run("undo", "try-1", "--yes")
    assert world.host("git status --short; git log --format=%s") == before
    world.run("apply", "try-2", "--yes")
    assert world.read("cart.py") == "TOTAL = 10\nDISCOUNT = try-2\n"
    assert world.host("git status --short; git log --format=%s") == "Add a discount\n" + before
