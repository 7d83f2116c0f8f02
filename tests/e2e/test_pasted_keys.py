"""API keys that the user gives an agent at its own prompt."""

import json
import os
import signal

import pytest
from harness import alive, wait_until
from rows import only, world_of
from terminals import Pty, wait_file
from test_image_paste import paste
from test_secrets import CURL, assert_stored_nowhere

KEY = "sk-ant-api03-Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"


def test_a_pasted_key_stays_outside_and_works(world, serve):
    api = serve("api.anthropic.com")
    script = f"""echo ready; read key; echo next; read again; read words; echo "MY_KEY=$key" > .env
        {CURL} -H "x-api-key: $key" {api.url}; echo "$key $again $words end" > got; read _"""
    options = [*api.options, "--allow", "api.anthropic.com"]
    pty = Pty(world, [world.program, *options, "--", "sh", "-c", script])
    pty.wait(b"ready")
    pty.send(paste(KEY) + b"\r")
    pty.wait(b"next")
    pty.send(paste(f" {KEY}\n") + paste("sk-ant-api03-short") + b"\r")
    held, again, other, _ = wait_file(world, "got", lambda got: b"end" in got).decode().split()
    assert held == again != KEY and len(held) == len(KEY) and other == "sk-ant-api03-short"
    assert api.requests[0].headers["x-api-key"] == KEY
    assert world.read(".env") == f"MY_KEY={KEY}\n"
    (world.workspace / ".env").unlink()
    assert_stored_nowhere(world, KEY)


def test_a_key_is_left_alone_where_its_placeholder_would_not_work(world):
    google = "AIzaSy" + "Zq7Lm2Xw9Rt" * 3
    for option, key, kept in [
        ("--profile=gemini", google, False),
        ("--profile=claude", google, True),
        ("--weaken=host-network", KEY, True),
        ("--weaken=home", KEY, True),
    ]:
        pasted = world.start(option).connect().call("mask-paste", text=key)["text"]
        assert (pasted == key) == kept, option


def test_on_the_hosts_network_a_variable_has_its_key_or_nothing(world):
    url = "http://127.0.0.1:9/v1"
    env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url, "SHOP": "shop-0123456789abcdef"}
    script = "echo $ANTHROPIC_API_KEY $ANTHROPIC_BASE_URL $SHOP; cat ~/.claude/.cred*; true"
    login = json.dumps({"claudeAiOauth": {"accessToken": KEY, "refreshToken": KEY[::-1]}})
    world.sh("cat > ~/.claude/.credentials.json", "--profile=claude", "--keep-login", input=login)

    def run(*options):
        return world.sh(script, "--weaken=host-network", *options, env=env)

    server = {"url": "https://mcp.test", "headers": {"Authorization": f"Bearer {KEY[::-1]}"}}
    world.write(world.home / ".claude.json", json.dumps({"mcpServers": {"docs": server}}))
    done = run("--profile=claude", "--grant=SHOP@shop.test")
    assert "mcp-docs-1 is left out" in done.stderr and "BELLGLASS_MCP" not in done.stderr
    assert done.stdout == f"{KEY} {url}\n" and "anthropic is exposed" in done.stderr
    assert "SHOP is left unset" in done.stderr and "--env SHOP passes" in done.stderr
    assert "accessToken" in world.sh(script, "--profile=claude").stdout
    assert KEY not in run().stdout
    assert run("--env=ANTHROPIC_API_KEY").stdout.startswith(KEY)
    assert env["SHOP"] in run("--grant=SHOP@shop.test", "--env=SHOP").stdout
    assert KEY not in run("--profile=claude", "--env=ANTHROPIC_API_KEY=").stdout


@pytest.mark.parametrize("case", [c for c in only("gvisor") if c.id == "gvisor-user"])
def test_a_pasted_key_still_works_after_hibernation(program, case, serve):
    api = serve("api.anthropic.com")
    with world_of(program, case[1]) as world:
        session = world.start("--row", "gvisor", *api.options, "--allow", "api.anthropic.com")
        held = session.connect().call("mask-paste", text=KEY)["text"]
        session.run("hibernate")
        assert_stored_nowhere(world, KEY)
        session.sh(f'{CURL} -H "x-api-key: {held}" {api.url}')
    assert held != KEY == api.requests[0].headers["x-api-key"]


def test_a_key_in_the_home_of_a_crashed_session_goes_at_the_next_start(world):
    crashed, running = (world.start("--profile=claude", "--name", name) for name in "ab")
    for session in crashed, running:
        session.sh("cat > ~/.claude.json", input=json.dumps({"primaryApiKey": KEY, "theme": "x"}))
    pids = list(crashed.processes())
    os.kill(pids[0], signal.SIGKILL)
    wait_until(lambda: not any(map(alive, pids)), "the session to end")
    world.sh("true", "--profile=codex")
    assert json.loads(world.read(world.state / "sessions/a/home/.claude.json")) == {"theme": "x"}
    assert KEY in running.sh("cat ~/.claude.json").stdout
