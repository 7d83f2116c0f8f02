"""The real agents, and a mock of each one's model API under its real host name."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

INSTALLED = Path(os.environ["BELLGLASS_AGENTS"])
KEY = "sk-made-up-0123456789-Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"


@dataclass(frozen=True)
class Agent:
    name: str
    host: str
    variable: str
    url_variable: str | None
    interactive: tuple[str, ...]
    headless: tuple[str, ...]
    ready: str
    """What its screen shows once it takes a prompt."""
    url_path: str = ""


CLAUDE_TOOLS = ("--permission-mode", "default", "--allowedTools", "Bash")
GEMINI_TOOLS = ("--yolo", "-m", "gemini-2.5-pro")
AIDER_FILES = ("--no-auto-commits", "--no-gitignore", "--edit-format", "whole", "notes.txt")
AGENTS = [
    Agent(
        "claude",
        "api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        CLAUDE_TOOLS,
        ("-p", "go", *CLAUDE_TOOLS),
        "for shortcuts",
    ),
    Agent(
        "codex",
        "api.openai.com",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        (),
        ("exec", "go"),
        "for shortcuts",
        "/v1",
    ),
    Agent(
        "gemini",
        "generativelanguage.googleapis.com",
        "GEMINI_API_KEY",
        "GOOGLE_GEMINI_BASE_URL",
        GEMINI_TOOLS,
        (*GEMINI_TOOLS, "-p", "go"),
        "Type your message",
    ),
    Agent("pi", "api.anthropic.com", "ANTHROPIC_API_KEY", None, (), ("-p", "go"), "claude-"),
    Agent(
        "opencode",
        "api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        (),
        ("run", "go"),
        "Ask anything",
        "/v1",
    ),
    Agent(
        "aider",
        "api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_API_BASE",
        AIDER_FILES,
        (*AIDER_FILES, "--message", "go"),
        "notes.txt",
    ),
]


def environment(world, agent):
    """What a user who has installed the agent and exported its key has."""
    folders = [INSTALLED / "npm/node_modules/.bin", Path(shutil.which("node")).parent]
    if agent.name == "aider":
        folders.append(INSTALLED / "aider/bin")
    return {"PATH": ":".join(map(str, [*folders, world.env["PATH"]])), agent.variable: KEY}


class Model:
    """Has an agent run `commands`. `options` lead `host` here."""

    def __init__(self, world, ca, host, *commands, say="done", after=()):
        script = world.root / "mock_model.py"
        world.write(script, Path(__file__).with_name("mock_model.py").read_text())
        self.log = world.root / "requests.jsonl"
        cert, key = ca.issue(host)
        python = "/usr/bin/python3" if Path("/usr/bin/python3").exists() else sys.executable
        argv = [python, script, "--cert", cert, "--key", key, "--key-value", KEY, "--log", self.log]
        argv += ["--after", *after] if after else []
        with open(world.write(world.root / "mock.err", ""), "a") as errors:
            server = world.spawn(
                [*argv, f"--say={say}", *(f"--run={c}" for c in commands)], stderr=errors
            )
        self.port = port = int(server.stdout.readline())
        self.options = ["--connect-to", f"{host}:443:127.0.0.1:{port}", "--upstream-ca", ca.path]

    def requests(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def turns(self):
        """The requests that the model accepted and answered."""
        return [request for request in self.requests() if "call" in request]
