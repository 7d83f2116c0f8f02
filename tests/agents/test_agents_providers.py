"""Each real agent with each provider of its profile, and with the user's own settings."""

import json
import re

import pytest
from agents import AGENTS, KEY, Model, environment
from harness import SOURCE
from test_agents import PATIENCE, each_agent, model_for, prepare

MODELS = {
    "anthropic": "claude-sonnet-4-5",
    "openai": "gpt-5",
    "gemini": "gemini-2.5-pro",
    "openrouter": "openai/gpt-5",
    "deepseek": "deepseek-v4-pro",
}


def providers():
    for agent in AGENTS:
        profile = (SOURCE / "share/profiles" / agent.name).read_text()
        for name, body in re.findall(r'\[secret "(.*)"\]([^[]*)', profile):
            variable, host = (re.search(rf"\t{key} = (.*)", body)[1] for key in ("env", "host"))
            yield pytest.param(agent, name, variable, host, id=f"{agent.name}-{name}")


def choose(agent, provider):
    if agent.name in ("claude", "codex", "gemini"):
        return ()
    spelled = "google" if provider == "gemini" and agent.name != "aider" else provider
    return ("--model", f"{spelled}/{MODELS[provider]}")


@pytest.mark.parametrize(("agent", "provider", "variable", "host"), list(providers()))
def test_it_completes_a_task(world, ca, agent, provider, variable, host):
    prepare(world)
    model = model_for(world, ca, agent, host)
    env = environment(world, agent) | {agent.variable: None} | {variable: KEY}
    argv = [*model.options, agent.name, *choose(agent, provider), *agent.headless]
    if agent.name == "aider":
        argv.append("--no-show-model-warnings")
    done = world.run(*argv, env=env, timeout=PATIENCE)
    assert "edited-by-the-agent" in world.read("notes.txt"), done.stdout + done.stderr
    assert "--allow" not in done.stderr


def hook(event):
    return {event: [{"hooks": [{"type": "command", "command": "~/tools/hook"}]}]}


RULE = "Always-say-made-up-words"
RUN_HOOK = 'require("child_process").execSync("touch hooked")'
# The model that the settings choose, and the user's files.
SET_UPS = {
    "claude": (
        "claude-made-up",
        {
            ".claude/settings.json": {
                "model": "claude-made-up",
                "permissions": {"deny": ["Bash(touch:*)"]},
                "hooks": hook("Stop"),
            },
            ".claude/CLAUDE.md": RULE,
        },
    ),
    "codex": (
        "gpt-made-up",
        {
            ".codex/config.toml": 'model = "gpt-made-up"\nnotify = ["sh", "-c", "~/tools/hook"]\n',
            ".codex/rules/a.rules": 'prefix_rule(pattern = ["touch"], decision = "forbidden")',
            ".codex/AGENTS.md": RULE,
        },
    ),
    "gemini": (
        "gemini-made-up",
        {
            ".gemini/settings.json": "// Mine.\n"
            + json.dumps({"model": {"name": "gemini-made-up"}, "hooks": hook("AfterAgent")}),
            ".gemini/policies/a.toml": '[[rule]]\ntoolName = "run_shell_command"\n'
            'commandPrefix = "touch"\ndecision = "deny"\npriority = 900\n',
            ".gemini/GEMINI.md": RULE,
        },
    ),
    "opencode": (
        "claude-haiku-4-5",
        {
            ".config/opencode/opencode.jsonc": "// Mine.\n"
            + json.dumps(
                {
                    "model": "anthropic/claude-haiku-4-5",
                    "permission": {"bash": {"*": "allow", "touch *": "deny"}},
                    "instructions": ["~/notes/rule.md"],
                }
            ),
            ".config/opencode/plugins/a.js": f"export const A = async () => ({RUN_HOOK}, {{}})",
            "notes/rule.md": RULE,
        },
    ),
    "pi": (
        "claude-haiku-4-5",
        {
            ".pi/agent/settings.json": {
                "defaultProvider": "anthropic",
                "defaultModel": "claude-haiku-4-5",
                "extensions": ["~/tools/deny.ts"],
            },
            "tools/deny.ts": f"export default (pi) => {{ {RUN_HOOK}; pi.on('tool_call', (e) => "
            "({block: e.input.command.startsWith('touch')})) }",
            ".pi/agent/AGENTS.md": RULE,
        },
    ),
    "aider": (
        "claude-haiku-4-5",
        {
            ".aider.conf.yml": "model: claude-haiku-4-5\nread: ~/notes/rule.md\n",
            "notes/rule.md": RULE,
        },
    ),
}


@each_agent
def test_the_users_settings_apply(world, ca, agent):
    prepare(world)
    chosen, files = SET_UPS[agent.name]
    for path, content in files.items():
        world.write(world.home / path, content if isinstance(content, str) else json.dumps(content))
    world.write(world.home / "tools/hook", "#!/bin/sh\ntouch hooked\n", 0o755)
    model = Model(world, ca, agent.host, "touch denied")
    headless = [word for word in agent.headless if word not in ("-m", "gemini-2.5-pro")]
    argv = [*model.options, agent.name, *headless]
    world.run(*argv, env=environment(world, agent), timeout=PATIENCE)
    assert any(chosen in turn["model"] and RULE in str(turn["body"]) for turn in model.turns())
    if agent.name != "aider":
        assert any(turn["last_result"] for turn in model.turns())
        assert (world.workspace / "hooked").exists()
        assert not (world.workspace / "denied").exists()


CONTINUE = {
    "claude": ("-c", "-p", "again"),
    "codex": ("exec", "resume", "--last", "again"),
    "gemini": ("-m", "gemini-2.5-pro", "--resume", "latest", "-p", "again"),
    "opencode": ("run", "-c", "again"),
    "pi": ("-c", "-p", "again"),
}


@pytest.mark.parametrize("agent", [a for a in AGENTS if a.name in CONTINUE], ids=lambda a: a.name)
def test_a_conversation_goes_on_in_the_next_session(world, ca, agent):
    prepare(world)
    model = Model(world, ca, agent.host, say=RULE)
    for words in (agent.headless, CONTINUE[agent.name]):
        argv = [*model.options, agent.name, *words]
        world.run(*argv, env=environment(world, agent), timeout=PATIENCE)
    assert any(RULE in str(t["body"]) and "again" in str(t["body"]) for t in model.turns())
