"""The commands of each page of docs/guide, in order, with stand-ins for the programs they name."""

import re

import pytest
from harness import SOURCE, wait_until

GUIDE = SOURCE / "docs/guide"
SECRETS = {"ANTHROPIC_API_KEY": "sk-ant-Made0Up1Made0Up1", "SHOP_TOKEN": "Made0Up1Made0Up2"}
AGENT = """#!/bin/sh
echo "edited with $ANTHROPIC_API_KEY $SHOP_TOKEN $GH_TOKEN $RUST_LOG" >> cart.py
case $BELLGLASS_SESSION in try-*) echo "# $BELLGLASS_SESSION" >> cart.py; exec bash --norc ;; esac
"""

# What each page's commands print, and how often the agent's edit is in the workspace afterwards.
PAGES = {
    "getting-started": (["row confined", " done "], 2),
    "review": (["+edited with sk-ant-", "tests pass"], 1),
    "network": (["docs.example.org"], 3),
    "secrets": (["GH_TOKEN", "DB_PASSWORD="], 3),
    "sandbox": (["egress.allow", "api.example.org", "unprivileged"], 1),
    "unattended": (["docs"], 2),
    "attempts": (["try-3", "-# try-1\n+# try-2"], 1),
    "troubleshooting": (["row confined", "status=0"], 1),
}


def test_every_page_is_run():
    elsewhere = {"kubernetes", "remote"}  # By `make test-cluster`, and test_remote.py.
    assert {page.stem for page in GUIDE.glob("*.md")} == set(PAGES) | elsewhere


@pytest.mark.parametrize("page", PAGES)
def test_every_command_works(world, page):
    world.write("cart.py", "")
    world.write("Makefile", "test:\n")
    world.git_init()
    world.write(".env", "DB_PASSWORD=Made0Up1Made0Up3\n")
    world.write(world.home / "bin/claude", AGENT, 0o755)
    world.write(world.home / "bin/gh", "#!/bin/sh\necho ghp_Made0Up1Made0Up1\n", 0o755)
    env = {
        "PATH": f"{world.program.parent}:{world.home}/bin:{world.env['PATH']}",
        "BELLGLASS_PASSPHRASE_FILE": world.write(world.root / "words", "correct horse\n", 0o600),
        "SSH_AUTH_SOCK": world.root / "ssh-agent",
        **SECRETS,
    }
    ssh_agent = world.spawn(["ssh-agent", "-Da", env["SSH_AUTH_SOCK"]])
    assert ssh_agent.stdout.readline()
    if page in ("review", "troubleshooting"):  # These begin after a session.
        world.host("bellglass claude", env=env)

    blocks = re.findall(r"```sh\n(.*?)```", (GUIDE / f"{page}.md").read_text(), re.DOTALL)
    shown = ""
    for block in blocks:
        shown += world.host(block, env=env)
        if "run -n" in block:  # The reader watches the board meanwhile.
            for session in world.sessions():
                wait_until(lambda s=session: "# try" in s.run("diff").stdout, "the attempt")
    texts, edits = PAGES[page]
    assert [text for text in texts if text not in shown] == []
    assert world.read("cart.py").count("edited with sk-ant-") == edits
    assert "Made0Up1" not in shown + world.read("cart.py")
