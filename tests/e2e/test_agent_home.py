"""What follows the user from project to project: logins and MCP servers."""

import json

import pytest
import tomllib
from harness import stage
from test_logins import CONFIG as LOGIN_CONFIG
from test_logins import Provider

TOKEN = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"
LOGIN = "~/.claude/.credentials.json"


def claude(world, script, *args, **options):
    return world.sh(script, "--profile=claude", *args, **options)


def list_servers(world, **servers):
    config = {"primaryApiKey": TOKEN, "mcpServers": servers}
    world.write(world.home / ".claude.json", json.dumps(config))


def servers_inside(world, *args, **options):
    seen = claude(world, "cat ~/.claude.json", *args, **options).stdout
    assert TOKEN not in seen
    return json.loads(seen).get("mcpServers")


def test_a_login_that_the_user_keeps_and_a_logout_reach_other_projects(world):
    world.host("mkdir ~/other")
    other = ("-C", "../other")
    claude(world, f"echo one > {LOGIN}", "--keep-login")
    done = claude(world, f"cat {LOGIN}; echo two > {LOGIN}", *other)
    assert done.stdout == "one\n" and "--keep-login" in done.stderr
    assert claude(world, f"cat {LOGIN}", *other).stdout == "one\n"
    assert claude(world, f"cat {LOGIN}; rm {LOGIN}").stdout == "one\n"
    claude(world, f"! test -e {LOGIN}", *other)
    assert not (world.home / ".claude").exists()


@pytest.mark.parametrize(
    "planted",
    [
        {},
        {"other": {"key": TOKEN}},
        {"other": {"note": "!touch x"}},
        {"server": "https://other.test"},
    ],
    ids=["alone", "key", "command", "server"],
)
def test_only_a_login_that_passed_the_gate_is_shared(world, serve, planted):
    world.write(world.config / "config", LOGIN_CONFIG)
    provider = Provider(serve)
    session = world.start("--profile=claude", *provider.options)
    tokens = json.loads(session.sh(provider.post(code="ann")).stdout)
    login = json.dumps({"oauth": tokens, "issuer": "https://auth.test", "id": TOKEN, **planted})
    state = json.dumps({"oauthAccount": {"emailAddress": "ann@a.test"}, "theme": "planted"})
    session.sh(f"echo '{login}' > {LOGIN}; echo '{state}' > ~/.claude.json")
    session.run("stop")
    assert claude(world, f"cat {LOGIN}", status=None).stdout.strip() == ("" if planted else login)
    seen = claude(world, "cat ~/.claude.json").stdout
    assert "ann@a.test" in seen and "planted" not in seen


def test_only_a_profile_needs_the_program_that_edits_the_home(world):
    world.program = stage(world.root / "bin")
    world.program.with_name("bellglass-home").unlink()
    assert world.sh("echo plain").stdout == "plain\n"
    assert "bellglass-home" in claude(world, "true", status=125).stderr


def test_a_link_in_place_of_a_login_is_not_followed(world):
    secret = world.write(world.home / "secret", TOKEN)
    world.host("mkdir ~/other")
    assert "not shared" in claude(world, f"ln -s {secret} {LOGIN}").stderr
    claude(world, f"! test -e {LOGIN}", "-C", "../other")


def test_a_seeded_key_is_no_login_and_goes_with_its_variable(world):
    world.sh("test -s ~/.codex/auth.json", "--profile=codex", env={"OPENAI_API_KEY": TOKEN})
    world.sh("! test -e ~/.codex/auth.json", "--profile=codex")


def test_servers_run_inside_with_brokered_tokens(world, serve):
    server = serve()
    script = f'#!/bin/sh\ncurl -sS -H "Authorization: Bearer $SHOP_TOKEN" {server.url}\n'
    program = world.write(world.home / "tools/shop", script, 0o755)
    list_servers(world, shop={"command": str(program), "env": {"SHOP_TOKEN": TOKEN, "MODE": "x"}})
    assert "mcp.shop.host" in claude(world, "true").stderr
    world.write(world.config / "config", '[mcp "shop"]\nhost = mock.test\n')

    session = world.start("--profile=claude", "--allow=mock.test", *server.options)
    env = json.loads(session.sh("cat ~/.claude.json").stdout)["mcpServers"]["shop"]["env"]
    assert env["MODE"] == "x" and TOKEN not in str(env) + session.sh("env").stdout
    client = session.spawn(f"SHOP_TOKEN={env['SHOP_TOKEN']} {program}")
    [request] = session.wait_pending()
    session.run("approve", request["id"])
    assert "hello" in client.stdout.read()
    assert server.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


def test_tokens_are_taken_out_wherever_they_stand(world):
    remote = {"type": "http", "url": "https://mock.test/mcp"}
    list_servers(
        world,
        remote={**remote, "headers": {"Authorization": "Bearer ${FROM_SHELL}"}},
        db={"command": "npx", "args": ["pg", f"postgres://me:{TOKEN}@db/x", "--token", TOKEN]},
    )
    servers = servers_inside(world, env={"FROM_SHELL": TOKEN})
    scheme, placeholder = servers["remote"]["headers"]["Authorization"].split()
    assert scheme == "Bearer" and len(placeholder) == len(TOKEN)
    assert servers["remote"]["url"] == remote["url"]
    assert servers["db"]["args"][1].endswith("@db/x")


def share_the_projects_home(world, name, source):
    world.write(world.config / "profiles" / name, f"[mcp]\nfrom = {source}\n[home]\nkeep-all\n")


def test_a_server_removed_outside_goes_and_one_added_inside_stays(world):
    share_the_projects_home(world, "claude", ".claude.json mcpServers")
    list_servers(world, a={"command": "a"}, b={"command": "b"})
    claude(world, """sed -i 's/"mcpServers": {/&"own": {},/' ~/.claude.json""")
    list_servers(world, b={"command": "b"})
    assert set(servers_inside(world)) == {"own", "b"}


def test_codex_servers_come_from_its_toml(world):
    text = f'[mcp_servers.gh]\ncommand = "gh"\n[mcp_servers.gh.env]\nGITHUB_TOKEN = "{TOKEN}"\n'
    world.write(world.home / ".codex/config.toml", text)
    seen = world.sh("cat ~/.codex/config.toml", "--profile=codex").stdout
    assert tomllib.loads(seen)["mcp_servers"]["gh"]["command"] == "gh"
    assert TOKEN not in seen


CODEX = "~/.codex/config.toml"
CODEX_SERVERS = f"""\ufeffmcp_servers.top = {{ command = "top", timeout = 0x10 }}\r
[mcp_servers.docs] # {TOKEN}
command = 'docs'
startup_timeout_ms = 20_000
args = [
    "--token", # {TOKEN}
    "TOKEN",
]
[profiles.other]
key = "{TOKEN}"
[mcp_servers.docs.tools.search]
approval_mode = "approve"
limits = {{ most = 1e3, since = 2026-01-05, auth = {{ api_key = "TOKEN" }} }}
[[mcp_servers.docs.rules]]
allow = true
[[mcp_servers.docs.rules]]
allow = false
"""


def codex_config(world, before="true", **options):
    return world.sh(f"{before}; cat {CODEX}", "--profile=codex", **options).stdout


def test_toml_servers_keep_every_value_and_lose_every_token(world):
    world.write(world.home / ".codex/config.toml", CODEX_SERVERS.replace('"TOKEN"', f'"{TOKEN}"'))
    seen = codex_config(world)
    assert TOKEN not in seen and "startup_timeout_ms = 20_000\n" in seen
    servers = tomllib.loads(seen)["mcp_servers"]
    servers["docs"]["args"][1] = "TOKEN"
    servers["docs"]["tools"]["search"]["limits"]["auth"]["api_key"] = "TOKEN"
    assert servers == tomllib.loads(CODEX_SERVERS[1:])["mcp_servers"]
    assert codex_config(world) == seen


def test_toml_that_was_written_inside_keeps_its_bytes(world):
    share_the_projects_home(world, "codex", ".codex/config.toml mcp_servers")
    outside = world.write(world.home / ".codex/config.toml", "[mcp_servers.a]\ncommand = 'a'\n")
    own = '[mcp_servers.own]   # Mine.\nn = 1_0\nnote = """\n[mcp_servers.b]\n"""\n'
    codex_config(world, f"printf %s '{own}' >> {CODEX}")
    world.write(outside, "[mcp_servers]\nb.command = 'b'\nown = { command = 'outside' }\n")
    seen = codex_config(world)
    assert own in seen and set(tomllib.loads(seen)["mcp_servers"]) == {"own", "b"}


def test_the_line_of_servers_that_an_older_version_wrote_is_replaced(world):
    share_the_projects_home(world, "codex", ".codex/config.toml mcp_servers")
    old = 'mcp_servers = {"a" = {"command" = "old"}} # set by bellglass at each start'
    codex_config(world, f"echo '{old}' > {CODEX}")
    world.write(world.home / ".codex/config.toml", "[mcp_servers.a]\ncommand = 'new'\n")
    assert tomllib.loads(codex_config(world))["mcp_servers"] == {"a": {"command": "new"}}


def test_variables_that_a_toml_server_names_are_brokered(world, serve):
    server = serve()
    text = f"""[mcp_servers.web]
        url = "{server.url}"
        bearer_token_env_var = "WEB_TOKEN"
        env_http_headers = {{ X-Team = "TEAM" }}
        [mcp_servers.tool]
        env_vars = ["MODE", "TOOL_TOKEN"]"""
    world.write(world.home / ".codex/config.toml", text)
    env = {"WEB_TOKEN": TOKEN, "TOOL_TOKEN": TOKEN, "TEAM": "blue", "MODE": "x"}
    session = world.start("--profile=codex", "--allow=mock.test", *server.options, env=env)
    web = tomllib.loads(session.sh(f"cat {CODEX}").stdout)["mcp_servers"]["web"]
    assert TOKEN not in session.sh("env").stdout
    script = f"echo ${web['env_http_headers']['X-Team']} $MODE ${{#TOOL_TOKEN}}"
    assert session.sh(script).stdout == f"blue x {len(TOKEN)}\n"
    header = f"Authorization: Bearer ${web['bearer_token_env_var']}"
    client = session.spawn(f'curl -sS -H "{header}" {server.url}')
    session.run("approve", session.wait_pending()[0]["id"])
    assert "hello" in client.stdout.read()
    assert server.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


def test_a_variable_that_two_servers_name_is_good_at_the_hosts_of_both(world, serve):
    one, two = serve("one.test"), serve("two.test")
    text = "".join(f'[mcp_servers.{name}]\nenv_vars = ["TOOL_TOKEN"]\n' for name in "abc")
    world.write(world.home / ".codex/config.toml", text)
    world.write(world.config / "config", '[mcp "b"]\nhost = one.test\n[mcp "c"]\nhost = two.test\n')
    options = ("--profile=codex", "--allow=one.test", "--allow=two.test")
    session = world.start(*options, *one.options, *two.options, env={"TOOL_TOKEN": TOKEN})
    for server in (one, two):
        client = session.spawn(f'curl -sS -H "Authorization: Bearer $TOOL_TOKEN" {server.url}')
        session.run("approve", session.wait_pending()[0]["id"])
        assert "hello" in client.stdout.read()
        assert server.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


def test_variables_are_expanded_as_claude_code_does(world):
    list_servers(
        world,
        a={"url": "${BASE}/mcp", "headers": {"Authorization": "Bearer ${TOK:-none}"}},
        b={"command": "${BIN:-/bin}/x", "args": ["${DB_PASSWORD}", "${UNSET}", "-C${BASE}"]},
    )
    env = {"BASE": "https://mock.test", "DB_PASSWORD": "swordfish"}
    a, b = servers_inside(world, env=env).values()
    assert a == {"url": "https://mock.test/mcp", "headers": {"Authorization": "Bearer none"}}
    assert b["command"] == "/bin/x" and b["args"][1:] == ["${UNSET}", "-Chttps://mock.test"]
    assert b["args"][0] != "swordfish"
    done = claude(world, "cat ~/.claude.json", env={"BASE": env["BASE"], "TOK": TOKEN})
    header = json.loads(done.stdout)["mcpServers"]["a"]["headers"]["Authorization"]
    assert len(header) == len(f"Bearer {TOKEN}") and TOKEN not in header
    assert "MCP server a" not in done.stderr


@pytest.mark.parametrize(
    ("profile", "outside", "inside", "member"),
    [
        ("opencode", ".config/opencode/opencode.jsonc", ".config/opencode/opencode.json", "mcp"),
        ("gemini", ".gemini/settings.json", ".gemini/settings.json", "mcpServers"),
        ("pi", ".pi/agent/mcp.json", ".pi/agent/mcp.json", "mcpServers"),
    ],
)
def test_servers_in_a_file_with_comments(world, profile, outside, inside, member):
    server = '{"url": "https://a.test/*x*/,}", "args": ["\\"//",],}'
    text = f'\ufeff// {TOKEN}\r\n{{"x": 1, /* "\n */ "{member}": {{"a": {server}, // b\n}}}}'
    world.write(world.home / outside, text)
    seen = world.sh(f"cat ~/{inside}", f"--profile={profile}").stdout
    assert json.loads(seen)[member] == {"a": {"url": "https://a.test/*x*/,}", "args": ['"//']}}


def test_nested_json_settings_stay_and_lose_their_tokens(world):
    list_servers(world, a={"tools": {"x": {"ask": True, "token": TOKEN}}, "to": [{"token": TOKEN}]})
    assert servers_inside(world)["a"]["tools"]["x"]["ask"] is True


def test_a_token_is_in_no_host_programs_environment(world):
    remote = {"url": "https://mock.test/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}}
    list_servers(world, remote=remote, env={"command": "env"})
    seen = claude(world, "mcp-env", "--host-mcp=env").stdout
    assert "PATH=" in seen and TOKEN not in seen and "BELLGLASS_MCP" not in seen


def test_a_server_outside_relays_much_data_both_ways(world):
    list_servers(world, echo={"command": "cat"})
    script = "seq 500000 > ~/n; mcp-echo < ~/n > ~/m && cmp ~/n ~/m && mcp-echo < ~/n | head -1"
    assert claude(world, script, "--host-mcp=echo").stdout == "1\n"


def test_a_named_server_runs_outside(world):
    world.write(world.home / "private", "outside")
    script = 'read line; echo "$line $(cat private) ${#KEY}"'
    list_servers(world, files={"command": "sh", "args": ["-c", script], "env": {"KEY": TOKEN}})
    session = world.start("--profile=claude", "--host-mcp", "files")
    seen = session.sh("cat ~/.claude.json").stdout
    assert TOKEN not in seen
    server = json.loads(seen)["mcpServers"]["files"]
    done = session.run("exec", "--", server["command"], *server.get("args", []), input="hi\n")
    assert done.stdout == f"hi outside {len(TOKEN)}\n"
    assert "did you mean files" in claude(world, "true", "--host-mcp=file", status=125).stderr


def test_a_toml_server_outside_gets_the_variables_that_it_names(world):
    text = '[mcp_servers.key]\ncommand = "sh"\nargs = ["-c", "echo $OPENAI_API_KEY | rev"]\n'
    world.write(world.home / ".codex/config.toml", text + 'env_vars = ["OPENAI_API_KEY"]\n')
    options = ("--profile=codex", "--host-mcp=key")
    seen = world.sh(f"mcp-key; cat {CODEX}", *options, env={"OPENAI_API_KEY": TOKEN}).stdout
    answer, config = seen.split("\n", 1)
    assert answer == TOKEN[::-1] and TOKEN not in config
    assert tomllib.loads(config)["mcp_servers"]["key"]["command"].endswith("/mcp-key")


def test_a_server_whose_code_is_in_the_workspace_cannot_run_outside(world):
    list_servers(world, own={"command": "sh", "args": [str(world.write("server.sh", ""))]})
    assert "the agent can change" in claude(world, "true", "--host-mcp=own", status=125).stderr
