"""Config files, trust and profiles."""

import json
from pathlib import Path

import pytest
from harness import SOURCE

FIXTURES = SOURCE / "tests/fixtures/config"


def values(world, key, *args, **options):
    return [s["value"] for s in world.json("config", *args, **options) if s["key"] == key]


def test_stronger_files_win(world):
    files = world.json("config", "--files")
    world.write(Path(files["profiles"]) / "sh", "[sandbox]\nenv = A=1\nenv = B=1\nenv = C=1")
    world.write(files["user"], "[sandbox]\nenv = B=2\nenv = C=2\nenv = D=2")
    world.write(files["project"], "[sandbox]\nenv = C=3\nenv = D=3\nenv = E=3")
    world.write(files["workspace"], "[sandbox]\nenv = D=4\nenv = E=4")
    world.run("trust")
    assert not files["project"].startswith(str(world.workspace))
    assert world.sh("echo $A$B$C$D$E", "--env", "E=5").stdout == "12345\n"


def test_a_bad_line_is_named_and_nothing_starts(world):
    path = world.write(world.config / "config", "# mine\n[sandbox]\n\thied = x\n")
    done = world.sh("touch ran", status=125)
    assert f"{path}:3: unknown key sandbox.hied; did you mean sandbox.hide?" in done.stderr
    assert not (world.workspace / "ran").exists()


def test_workspace_config_counts_only_as_it_was_trusted(world):
    world.write(".bellglass", "[sandbox]\nenv = A=1\n")
    done = world.sh("echo =$A")
    assert done.stdout == "=\n" and "bellglass trust" in done.stderr
    assert "A=1" in world.run("trust").stdout
    assert world.sh("echo =$A; echo 'env = B=2' >> .bellglass").stdout == "=1\n"
    done = world.sh("echo =$A$B")
    assert done.stdout == "=\n" and "has changed" in done.stderr
    world.run("trust")
    assert values(world, "sandbox.env") == ["A=1", "B=2"]
    world.run("trust", "--revoke")
    assert values(world, "sandbox.env") == []


def test_an_agent_cannot_shed_trusted_restrictions(world):
    world.write("keys", "canary")
    world.write(".bellglass", "[sandbox]\nhide = keys\n")
    world.run("trust")
    world.sh("rm .bellglass")
    assert world.sh("cat keys; true").stdout == ""
    world.run("trust", "--revoke")
    assert world.sh("cat keys").stdout == "canary"


def test_an_agent_cannot_shed_its_row_or_limits_and_keeps_no_opening(world):
    kept = {
        "sandbox.row": "gvisor",
        "sandbox.network": "none",
        "sandbox.ro": f"{world.workspace}/deploy",
        "limit.memory": "1G",
        "checkpoint.staged": "true",
        "egress.unanswered": "deny",
    }
    lost = {
        "sandbox.row": "process",
        "sandbox.ro": "../.ssh",
        "egress.unanswered": "allow",
        "egress.allow": "example.org",
    }
    for settings in kept, lost:
        lines = ["[{}]\n{} = {}\n".format(*key.split("."), v) for key, v in settings.items()]
        world.write(".bellglass", "".join(lines))
        world.run("trust")
        world.write(".bellglass", "")
        for key, value in settings.items():
            assert values(world, key) == ([value] if settings is kept else [])


def test_trust_is_for_one_folder_and_no_link_or_include(world):
    world.write(".bellglass", "[sandbox]\nenv = A=1\n")
    world.run("trust")
    world.host("mkdir copy link && cp .bellglass copy && ln -s ../.bellglass link/")
    assert values(world, "sandbox.env", "-C", "copy") == []
    world.run("trust", "link", status=1)
    world.write(".bellglass", "[include]\npath = copy/.bellglass\n")
    assert ".bellglass:2: includes" in world.run("trust", status=1).stderr


def test_version_1_opens_and_a_newer_one_is_refused(world):
    text = (FIXTURES / "config-v1").read_text()
    world.write(world.config / "config", text)
    world.write(".bellglass", text)
    world.run("trust")
    [record] = (world.state / "trusted").iterdir()
    record.write_text((FIXTURES / "trust-v1.json").read_text())
    assert values(world, "sandbox.env") == ["RUST_LOG=debug"] * 2

    record.write_text('{"version": 2}')
    assert "newer" in world.run("trust", status=1).stderr
    assert record.read_text() == '{"version": 2}'
    world.write(world.config / "config", text.replace("version = 1", "version = 2"))
    assert "newer" in world.run("config", status=1).stderr


SHIPPED = sorted({p.name for p in (SOURCE / "share/profiles").iterdir()} - {"none"})


@pytest.mark.parametrize("profile", SHIPPED)
def test_shipped_profile_is_chosen_by_the_commands_name(world, profile):
    assert values(world, "agent.profile", f"/some/where/{profile}") == [profile]
    assert values(world, "secret.*.env", "other") == []


def test_an_unknown_profile_lists_the_others(world):
    assert "claude, codex" in world.sh("true", "--profile", "cluade", status=125).stderr


def test_claude_is_seeded_with_the_placeholder_and_has_the_users_theme(world):
    key = "sk-ant-api03-" + "Made0Up1" * 6
    options = {"env": {"ANTHROPIC_API_KEY": key}}
    mine = '{"theme": "light", "projects": {"/other": {}}}'
    world.write(world.home / ".claude.json", mine)
    done = world.sh("echo $ANTHROPIC_API_KEY; cat ~/.claude.json", "--profile=claude", **options)
    placeholder, text = done.stdout.split("\n", 1)
    assert key[-20:] not in done.stdout
    assert json.loads(text) == {
        "theme": "light",
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [placeholder[-20:]]},
        "projects": {str(world.workspace): {"hasTrustDialogAccepted": True}},
    }
    assert (world.home / ".claude.json").read_text() == mine


def test_claude_takes_a_token_for_a_proxy_on_the_loopback(world, serve):
    server = serve(tls=False)
    token = "Made0Up1Made0Up1"
    env = {"ANTHROPIC_AUTH_TOKEN": token, "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.port}"}
    script = 'curl -sS -H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN" $ANTHROPIC_BASE_URL; env'
    assert token not in world.sh(script, "--profile=claude", env=env).stdout
    assert server.requests[0].headers["Authorization"] == f"Bearer {token}"


def test_codex_follows_the_base_url_only_while_it_is_set(world):
    def start(script, **env):
        return world.sh(script, "--profile=codex", env=env).stdout

    assert "auth.json" not in start("ls ~/.codex")
    script = "cat ~/.codex/auth.json ~/.codex/config.toml; echo $OPENAI_API_KEY"
    seen = start(script, OPENAI_API_KEY="sk-Made0Up1Made0Up1", OPENAI_BASE_URL="https://a.test/v1")
    assert f'"OPENAI_API_KEY": "{seen.split()[-1]}"' in seen
    assert 'openai_base_url = "https://a.test/v1"' in seen
    assert "openai_base_url" not in start("cat ~/.codex/config.toml")
    world.write(world.home / ".codex/config.toml", 'openai_base_url = "by-hand"')
    seen = start("cat ~/.codex/config.toml", OPENAI_BASE_URL="https://a.test/v1")
    assert seen.count("openai_base_url") == 1 and "by-hand" in seen


def test_seeding_follows_no_link(world):
    seed = '[file ".codex/auth.json"]\nset = key ${PWD}\n'
    world.write(world.config / "profiles/codex", seed)
    outside = world.write(world.home / "outside/auth.json", "{}")
    world.sh(f"ln -s {outside.parent} ~/.codex")
    world.sh(f"test -s ~/.codex/auth.json && ln -sf {outside} ~/.codex/", "--profile=codex")
    world.sh("true", "--profile=codex")
    assert outside.read_text() == "{}"
    assert [p.name for p in outside.parent.iterdir()] == ["auth.json"]


def test_a_seed_cannot_leave_the_home(world):
    world.write(world.config / "config", '[file "../x"]\nline = a\n')
    assert "config:2: '../x' must be a path below" in world.sh("true", status=125).stderr
