"""Images that the user pastes or drops."""

import base64
import hashlib

import pytest
from rows import only, world_of
from terminals import Pty, wait_file

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 1200
DIGEST = hashlib.sha256(PNG).hexdigest()
AGENT = """#!/bin/sh
stty -iexten; echo ready
while read -r line; do
    printf "$SAY"
    { echo "$line"; eval "sha256sum $line </dev/null"; echo end; } >tmp 2>&1; mv tmp got
done
"""


def open_agent(world, *options, name="agent", env=None):
    world.write(name, AGENT, 0o755)
    world.write(world.config / "profiles/agent", "")
    pty = Pty(world, [world.program, *options, f"./{name}"], env=env)
    pty.wait(b"ready")
    return pty


def answer(world, pty, keys):
    (world.workspace / "got").unlink(missing_ok=True)
    pty.send(keys + b"\r")
    return wait_file(world, "got", lambda got: got.endswith(b"end\n")).decode()


def paste(text):
    return f"\033[200~{text}\033[201~".encode()


@pytest.mark.parametrize("case", only("confined", "gvisor")[1::2] or only("confined"))
def test_a_dropped_image_reaches_the_agent(program, case):
    row, who = case
    with world_of(program, who) as world:
        shot = str(world.write(world.home / "Pictures/a shot.png", PNG))
        pty = open_agent(world, "--row", row.name)
        for text in [shot, f"'{shot}' ", "file://" + shot.replace(" ", "%20")]:
            assert DIGEST in answer(world, pty, paste(text))
        escaped = shot.replace(" ", "\\ ")
        assert answer(world, pty, paste(f"{escaped} {escaped}")).count(DIGEST) == 2
        assert world.sessions()[0].json("pending") == []
        seen = world.write("seen.png", PNG)
        assert answer(world, pty, paste(seen)).startswith(f"{seen}\n")


def test_nothing_else_of_the_hosts_is_brought_in(world):
    shot = world.write(world.home / "shot.png", PNG)
    chosen = world.write(world.home / "chosen.png", PNG)
    (world.workspace / "link.png").symlink_to(shot)
    copy = base64.b64encode(f"{chosen}\n".encode()).decode()
    pty = open_agent(world, "--env", f"SAY=\\033]52;c;{copy}\\a")
    answer(world, pty, b"copy")  # Only now is the window sure to be attached.
    pty.wait(b"]52;")
    key = world.write(world.home / "key.png", "this is no image at all")
    for keys in [paste(key), paste(world.workspace / "link.png"), paste(chosen), bytes(shot)]:
        assert "No such file" in answer(world, pty, keys)
    assert DIGEST in answer(world, pty, paste(shot))


@pytest.mark.parametrize("name", ["agent", "editor"])
def test_the_paste_key_brings_an_agent_the_clipboards_image(world, name):
    held = world.write(world.home / "clipboard", PNG)
    world.write(world.home / "bin/wl-paste", f"#!/bin/sh\nexec cat {held}\n", 0o755)
    env = {"WAYLAND_DISPLAY": "none", "PATH": f"{world.home}/bin:{world.env['PATH']}"}
    pty = open_agent(world, name=name, env=env)
    assert (DIGEST in answer(world, pty, b"\x16")) == (name == "agent")
    held.write_text("only some words")
    assert answer(world, pty, b"a\x16b").startswith("a\x16b\n")
