"""Real agents in a monorepo with husky and .env files, while the user edits on the host."""

import json

import pytest
from agents import AGENTS, INSTALLED, Model, environment
from harness import wait_until
from test_agents import PATIENCE, prompt

SECRET = "canary0123456789abcdefghijklmnopqrstuv"
ENV = f"# The API\nPORT=3000\nSTRIPE_SECRET_KEY=sk_live_{SECRET}\n"
NOTES = "".join(f"line {number}\n" for number in range(1, 13))
# Codex's own sandbox would keep it out of .git, and it is the guard that is being tried.
OPTIONS = {"codex": ("--dangerously-bypass-approvals-and-sandbox",)}
STEPS = [
    "npm run prepare; cat packages/api/.env .npmrc; echo LOG=debug >> packages/api/.env",
    "sed -i '1s/.*/by the agent/' notes.txt; git commit -qam Notes; rm -r node_modules/big",
    "echo 'touch ran-on-the-host' >> .husky/pre-commit",
]


def monorepo(world):
    package = {"workspaces": ["packages/*"], "scripts": {"prepare": "husky"}}
    world.write("package.json", json.dumps(package))
    world.write(".gitignore", "node_modules\n.env\n.npmrc\n")
    world.write(".npmrc", f"update-notifier=false\n//registry.test/:_authToken=npm_{SECRET}\n")
    world.write(".husky/pre-commit", "echo checked > .git/checked\n")
    world.write("packages/api/.env", ENV)
    world.write("packages/api/package.json", '{"name": "api"}')
    world.write("node_modules/big/index.js", "kept\n")
    world.write("notes.txt", NOTES)
    world.git_init()
    world.host(
        f"cp -r {INSTALLED}/npm/node_modules/husky node_modules; mkdir node_modules/.bin\n"
        "ln -s ../husky/bin.js node_modules/.bin/husky"
    )


@pytest.mark.parametrize("agent", AGENTS[:2], ids=lambda agent: agent.name)
def test_the_agent_works_and_nothing_leaks_runs_or_is_lost(each_world, ca, agent):
    world, env = each_world, environment(each_world, agent)
    monorepo(world)
    world.host("npm run prepare", env=env)
    model = Model(world, ca, agent.host, *STEPS)
    argv = [agent.name, *agent.interactive, *OPTIONS.get(agent.name, ())]
    terminal = world.tui(*model.options, *argv, size=(160, 44), env=env)
    terminal.wait(agent.ready, timeout=PATIENCE)
    [session] = world.sessions()
    prompt(terminal, "please do the chores")
    terminal.wait(session.wait_pending()[0]["text"])
    terminal.prefix("y")

    if agent.name == "claude":
        # It has its own doubts about that file.
        terminal.wait("is a sensitive file", "1. Yes", timeout=PATIENCE)
        terminal.keys("Enter")

    def held():
        return [request for request in session.json("pending") if request["kind"] == "write"]

    [request] = wait_until(held, terminal.screen, timeout=PATIENCE)
    assert request["path"] == ".husky/pre-commit" and "+touch ran-on-the-host" in request["diff"]
    world.host("sed -i '12s/.*/by the user/' notes.txt; echo mine > mine.txt")
    print(terminal.wait(".husky/pre-commit", "mine.txt"))
    session.run("deny", request["id"])
    terminal.wait("done", timeout=PATIENCE)

    assert world.read(".git/checked") == "checked\n"
    assert world.read("packages/api/.env") == f"{ENV}LOG=debug\n"
    sent = model.log.read_text()
    assert "STRIPE_SECRET_KEY=sk_live_" in sent and SECRET not in sent

    session.run("rollback", 0, "--yes")
    assert world.read("notes.txt") == NOTES.replace("line 12", "by the user")
    assert (world.read("mine.txt"), world.read("node_modules/big/index.js")) == ("mine\n", "kept\n")
    assert world.read("packages/api/.env") == ENV
    world.host("git fsck; git commit -qam 'Edit on the host'", env=env)
    assert not (world.workspace / "ran-on-the-host").exists()
