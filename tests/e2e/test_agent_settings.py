"""An agent has the user's settings, masked, and cannot change those of another session."""

import json

import pytest
import tomllib
from rows import cases, world_of

TOKEN = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"
SETTINGS = "~/.claude/settings.json"
EVERYTHING = "env; grep -Rh '' ~ 2>/dev/null; true"


def run(world, script, *args, profile="claude", **options):
    return world.sh(script, f"--profile={profile}", *args, **options)


def give(world, path, content, mode=0o644):
    text = content if isinstance(content, str) else json.dumps(content)
    return world.write(world.home / path, text, mode)


def command(text):
    return {"type": "command", "command": text}


def test_settings_come_whole_with_the_programs_that_they_name(world):
    settings = {
        "model": "opus",
        "permissions": {"deny": ["Read(~/diary.md)", "Bash(export TOKEN=*)", "Bash(curl:*)"]},
        "hooks": {"Stop": [{"hooks": [command('sh "$HOME/.claude/my scripts/stop.sh"')]}]},
        "statusLine": command("~/tools/status | head -1"),
        "unheardOf": [1, {"nested": None}],
    }
    give(world, ".claude/settings.json", settings)
    give(world, ".claude/my scripts/stop.sh", '. "${0%/*}/library"')
    give(
        world,
        ".claude/my scripts/library",
        "if true; then\n  token=$(echo stopped)\nfi\necho $token",
    )
    give(world, "tools/status", "#!/bin/sh\necho status", 0o755)
    give(world, "diary.md", TOKEN)
    script = "sh ~/.claude/my*/stop.sh; ~/tools/status; ! test -e ~/diary.md -o -w ~/tools/status"
    done = run(world, f"{script} && cat {SETTINGS} && echo > {SETTINGS}")
    assert ".claude" not in done.stderr
    stopped, status, text = done.stdout.split("\n", 2)
    assert (stopped, status, json.loads(text)) == ("stopped", "status", settings)
    assert json.loads((world.home / ".claude/settings.json").read_text()) == settings


def test_no_secret_comes_with_them_and_each_loss_is_named(world):
    settings = {
        "env": {"DB_PASSWORD": "swordfish", "WEBHOOK": f"https://a.test/{TOKEN}"},
        "apiKeyHelper": "~/key.sh",
        "permissions": {"allow": [f"Bash(curl -H 'Authorization: Bearer {TOKEN}' a.test)"]},
        "statusLine": command("~/status.sh ~/pass ~/.ssh/id.sh"),
    }
    give(world, ".claude/settings.json", settings)
    give(world, "key.sh", "echo swordfish", 0o755)
    give(world, "status.sh", f"#!/bin/sh\nAPI_TOKEN={TOKEN}\necho ran", 0o755)
    give(world, "pass", "swordfish")
    give(world, ".ssh/id.sh", "swordfish")
    give(world, ".claude/skills/a/.env", "PASSWORD=swordfish\n")
    give(world, ".claude/skills/hidden/SKILL.md", "swordfish")
    world.host("cd ~/.claude/skills; ln -s ~/.ssh keys; ln -s ~/pass a/pass")
    done = run(world, f"~/status.sh; {EVERYTHING}", "--hide=~/.claude/skills/hidden")
    assert done.stdout.startswith("ran\n") and "\nPASSWORD=" in done.stdout
    assert TOKEN not in done.stdout and "swordfish" not in done.stdout
    listed = world.run("doctor").stdout
    for named in ("DB_PASSWORD", "apiKeyHelper", "/pass", "id.sh", "skills/keys", "a/.env"):
        assert named in done.stderr and named in listed
    assert "apiKeyHelper" not in run(world, "true").stderr


def test_a_hook_keeps_its_code_and_loses_its_secrets(world):
    secrets = {
        "curl https://hooks.slack.com/services/T01/B02/{}": TOKEN,
        "curl 'https://discord.com/api/webhooks/1/{}'": TOKEN,
        'API_KEY="{}"': "3f2b8c1e-9d4a-4b7e-a6c5-0e1f2a3b4c5d",
        "psql postgres://admin:{}@db.test": "hunter2",
        "export DB_PASSWORD={}": "swordfish",
    }
    code = f"""curl https://a.test/commit/{TOKEN[::-1]}
        PASSWORD=$(ask)
        DB_PASSWORD = settings.password
        key = DEFAULT_SORT_ORDER_SINCE_2024
        url = f"postgres://me:{{password1}}@db.test"
    """
    lines = "".join(f"{line.format(secret)}\n" for line, secret in secrets.items())
    give(world, ".claude/hooks/notify", f"#!/bin/sh\nif true; then\n{lines}{code}", 0o755)
    seen = run(world, "cat ~/.claude/hooks/notify").stdout
    assert [secret for secret in secrets.values() if secret in seen] == []
    assert seen.endswith(code)


def test_settings_that_an_agent_edited_bring_in_only_their_own_folder(world):
    give(world, "private/notes.md", TOKEN)
    give(world, ".pi/agent/mine/a.md", "kept")
    world.write("settings", json.dumps({"skills": ["~/private", "~/private/notes.md", "mine"]}))
    world.sh("true")
    world.host("cd; mkdir other; ln -s ~/project/settings .pi/agent/settings.json")
    done = run(world, EVERYTHING, "-C", "../other", profile="pi")
    assert TOKEN not in done.stdout and "kept" in done.stdout
    assert f"--ro {world.home}/private" in done.stderr


def test_settings_that_cannot_be_read_are_named_with_the_line(world):
    give(world, ".claude/settings.json", '{\n"model": opus}')
    assert "settings.json do not apply inside: line 2" in run(world, "true").stderr
    give(world, ".codex/config.toml", 'model = "o3"\rsandbox_mode = "read-only"\r')
    assert "line 1 is not valid TOML" in run(world, "true", profile="codex").stderr


def test_a_gateway_and_its_token_in_the_settings_are_brokered(world, serve):
    server = serve()
    env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_AUTH_TOKEN": TOKEN}
    give(world, ".claude/settings.json", {"env": env})
    token = f'$(sed -n \'s/.*_TOKEN": "\\(.*\\)"/\\1/p\' {SETTINGS})'
    script = f'curl -sS -H "Authorization: Bearer {token}" {server.url}; {EVERYTHING}'
    assert TOKEN not in run(world, script, *server.options).stdout
    assert server.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


@pytest.mark.parametrize(
    ("profile", "path", "content", "variable"),
    [
        ("aider", ".aider.conf.yml", f"model: o3\nopenai-api-key: {TOKEN}\n", "OPENAI_API_KEY"),
        ("gemini", ".gemini/.env", f"GEMINI_API_KEY={TOKEN}\n", "GEMINI_API_KEY"),
        (
            "opencode",
            ".config/opencode/opencode.json",
            {"provider": {"openai": {"options": {"apiKey": TOKEN}}}},
            "OPENAI_API_KEY",
        ),
    ],
    ids=["aider", "gemini", "opencode"],
)
def test_a_key_in_the_settings_counts_as_exported(world, profile, path, content, variable):
    give(world, path, content)
    seen = run(world, f"echo ${variable}; cat ~/{path}", profile=profile).stdout
    placeholder, text = seen.split("\n", 1)
    assert len(placeholder) == len(TOKEN) and placeholder in text and TOKEN not in seen


def test_toml_settings_keep_every_value_and_win_over_the_profile(world, serve):
    server = serve()
    text = f"""model = "o3" # {TOKEN}
        sandbox_mode = "read-only"
        mcp_oauth_credentials_store = "file"
        [features]
        plugins = true
        [hooks.state.a]
        trusted_hash = "sha256:9f86d081884c7d659a2feaa0c55ad015"
        [[skills.config]]
        enabled = false
        [projects."/other"]
        trust_level = "untrusted"
        [model_providers.own]
        base_url = "{server.url}"
        env_key = "OWN_KEY"
    """
    give(world, ".codex/config.toml", text)
    options = ("--profile=codex", "--allow=mock.test", *server.options)
    session = world.start(*options, env={"OWN_KEY": TOKEN})
    assert TOKEN not in session.sh(EVERYTHING).stdout
    seen, mine = tomllib.loads(session.sh("cat ~/.codex/config.toml").stdout), tomllib.loads(text)
    assert seen["features"]["plugins"] and seen["features"]["daemon_auto_start"] is False
    assert set(seen["projects"]) == {"/other", str(world.workspace)}
    for key in mine.keys() - {"features", "projects", "model_providers"}:
        assert seen[key] == mine[key]
    variable = seen["model_providers"]["own"]["env_key"]
    client = session.spawn(f'curl -sS -H "Authorization: Bearer ${variable}" {server.url}')
    session.run("approve", session.wait_pending()[0]["id"])
    assert "hello" in client.stdout.read()
    assert server.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


def test_the_agents_key_is_asked_about_once_for_all_projects(world, serve):
    server = serve("api.anthropic.com")
    world.host("mkdir ~/other")
    call = f'curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" {server.url}; echo over; sleep infinity'
    options = ("--profile=claude", *server.options, "sh", "-c", call)
    env = {"ANTHROPIC_API_KEY": TOKEN}
    first = world.tui(*options, size=(160, 30), env=env)
    first.wait("a always")
    first.prefix("a")
    first.wait("hello")
    world.tui("-C", "../other", "--name=two", *options, size=(160, 30), env=env).wait("hello")
    assert [request.headers["x-api-key"] for request in server.requests] == [TOKEN] * 2

    [grant] = [g for g in world.json("grants", "two") if g["origin"] == "every project"]
    world.run("grants", "revoke", "two", grant["id"])
    world.tui("-C", "../other", *options, size=(160, 30), env=env).wait("a always")
    assert len(server.requests) == 2


PLANTED = ".claude/settings.json .claude/hooks/a .claude/CLAUDE.md .claude.json .bashrc .env"
LASTING = ".claude/projects/talk .claude/history.jsonl .cache/a .npm/a"


def write_all(paths, text):
    return f"cd; mkdir -p .claude/hooks .claude/projects .cache .npm; echo {text} | tee -a {paths}"


@pytest.mark.parametrize("case", cases(lambda row: row.name in ("confined", "gvisor")))
def test_conversations_and_caches_last_and_settings_do_not(program, case):
    row, who = case
    with world_of(program, who) as world:
        give(world, ".claude/CLAUDE.md", "mine\n")
        world.sh(write_all(f"{PLANTED} {LASTING}", "earlier"), "--keep-home")
        script = f"cd; ! grep -s earlier {PLANTED} && {write_all(f'{PLANTED} {LASTING}', 'agent')}"
        run(world, script, "--row", row.name)
        for profile in ("claude", "none"):
            script = f"cd; grep -s agent {PLANTED}; cat {LASTING}"
            assert run(world, script, profile=profile).stdout == "earlier\nagent\n" * 4


def test_a_session_that_runs_beside_it_is_not_reached(world):
    give(world, ".claude/CLAUDE.md", "mine\n")
    session = world.start("--profile=claude")
    run(world, write_all(f"{PLANTED} {LASTING}", "agent"))
    script = f"cd; grep -s agent {PLANTED}; cat .claude/CLAUDE.md {LASTING}"
    assert session.sh(script).stdout == "mine\n" + "agent\n" * 4


def test_a_link_in_place_of_what_is_kept_is_not_followed(world):
    outside = give(world, "outside/file", TOKEN)
    links = f"ln -s {outside.parent} projects; ln -s {outside} history.jsonl"
    plant = f"mkdir ~/.claude; cd ~/.claude; {links}; ln -s {outside.parent} ~/.bellglass-kept"
    world.sh(f"{plant}; ln -s {outside.parent} ~/.config; ln -s {outside} ~/file", "--keep-home")
    for profile in ("claude", "none"):
        assert TOKEN not in run(world, EVERYTHING, profile=profile).stdout
    assert list(outside.parent.iterdir()) == [outside]


def test_settings_come_from_where_a_variable_has_moved_them(world):
    give(world, ".claude/CLAUDE.md", "usual\n")
    give(world, "work/CLAUDE.md", "moved\n")
    give(world, "work/plugins/a/README.md", "plugin\n")
    give(world, "work/skills/a/SKILL.md", "skill\n")
    give(world, "work/.credentials.json", TOKEN)
    give(world, "work/settings.json", {"permissions": {"deny": ["WebFetch"]}})
    give(world, "work/.claude.json", {"theme": "light", "mcpServers": {"mine": {"command": "a"}}})
    env = {"CLAUDE_CONFIG_DIR": f"{world.home}/work/", "CODEX_HOME": "~/work"}
    script = "cd ~/.claude; cat CLAUDE.md plugins/a/* ~/work/plugins/a/* skills/a/*"
    seen = run(world, f"{script}; {EVERYTHING}", env=env).stdout
    assert seen.startswith("moved\nplugin\nplugin\nskill\n") and TOKEN not in seen
    assert all(word in seen for word in ("WebFetch", '"light"', '"mine"'))

    give(world, "work/config.toml", 'model_instructions_file = "notes.md"\n')
    give(world, "work/notes.md", "notes\n")
    assert run(world, "cat ~/.codex/notes.md", profile="codex", env=env).stdout == "notes\n"


def test_a_folder_that_is_shown_is_masked(world):
    script = f"#!/bin/sh\nAPI_TOKEN={TOKEN}\necho ran\n"
    shared = world.write(world.root / "shared/run.sh", script, 0o755)
    give(world, ".pi/agent/settings.json", {"extensions": [str(shared.parent)]})
    give(world, ".pi/agent/git/a/.env", f"API_TOKEN={TOKEN}\nPORT=1\n")
    give(world, ".pi/agent/git/a/.git/config", f'[remote "o"]\nurl = https://u:{TOKEN}@a.test/r\n')
    hook = give(world, "hooks/pre-commit", script, 0o755)
    give(world, ".gitconfig", "[core]\nhooksPath = ~/hooks\n")
    look = f"{shared}; {hook}; cat {shared} {hook}; {EVERYTHING}"
    done = run(world, look, profile="pi")
    assert done.stdout.startswith("ran\nran\n") and "PORT=1" in done.stdout
    assert TOKEN not in done.stdout and "pre-commit has placeholders" in done.stderr
    assert TOKEN in run(world, f"cat {hook}", "--ro", hook).stdout
