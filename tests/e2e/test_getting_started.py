"""The commands of docs/getting-started.md, in order, with stand-ins for the programs they name."""

import re

from harness import SOURCE


def test_every_command_works(world):
    page = (SOURCE / "docs/getting-started.md").read_text()
    world.write("notes", "")
    world.git_init()
    world.write(world.home / "bin/claude", "#!/bin/sh\necho $ANTHROPIC_API_KEY >> notes\n", 0o755)
    world.write(world.home / "bin/gh", "#!/bin/sh\necho ghp_Made0Up1Made0Up1\n", 0o755)
    env = {
        "PATH": f"{world.program.parent}:{world.home}/bin:{world.env['PATH']}",
        "ANTHROPIC_API_KEY": "sk-ant-Made0Up1Made0Up1",
        "BELLGLASS_PASSPHRASE_FILE": world.write(world.root / "words", "correct horse\n", 0o600),
    }
    for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
        world.host(block, env=env)
    assert "+sk-ant-" in (world.home / "agent.patch").read_text()
    assert len(world.read("notes").split()) == 4 and "Made0Up1" not in world.read("notes")
