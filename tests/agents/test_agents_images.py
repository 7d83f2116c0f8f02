"""A real agent attaches an image that the user drops on it."""

import struct
import zlib

import pytest
from agents import AGENTS, Model, environment
from test_agents import prompt


def png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_dropped_image_is_attached(world, ca, name):
    agent = next(agent for agent in AGENTS if agent.name == name)
    world.git_init()
    shot = world.write(world.home / "Pictures/shot.png", png())
    options = [*Model(world, ca, agent.host).options, "--grant", f"{agent.variable}@{agent.host}"]
    terminal = world.tui(*options, name, *agent.interactive, env=environment(world, agent))
    terminal.wait(agent.ready, timeout=120)
    prompt(terminal, "say hello")
    terminal.wait("done")  # While it starts, Codex takes any paste for text.
    terminal.tmux("set-buffer", shot, ";", "paste-buffer", "-p")
    terminal.wait("[Image #1]")
