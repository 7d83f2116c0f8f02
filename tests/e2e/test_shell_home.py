"""A session with no profile: its home, and the logins of the agents that are started in it."""

import json
import secrets
from urllib.parse import parse_qsl

import pytest
from rows import cases, world_of
from test_secrets import CURL, assert_stored_nowhere

PLANTED = ".bashrc .profile .claude/settings.json .codex/config.toml .config/fish/config.fish"
PLANTED += " .local/bin/tool .local/lib/usercustomize.py .cargo/bin/git"
LASTING = ".bash_history .cache/a .claude/projects/talk .codex/sessions/talk"
PI = "~/.pi/agent/auth.json"
KEY = "sk-ant-api03-Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"


def curl_as(name):
    """A login is brokered for the program that makes it."""
    return f'bash -c \'exec -a {name} "$0" "$@"\' {CURL}'


def append(paths, text):
    return f"cd; for f in {paths}; do mkdir -p $(dirname $f); echo {text} >> $f; done"


@pytest.mark.parametrize("case", cases(lambda row: row.name == "confined"))
def test_a_shell_starts_from_the_projects_home_and_cannot_change_it(program, case):
    with world_of(program, case[1]) as world:
        large = "mkdir -m 700 .sdk; cd .sdk; seq 600 | xargs touch"
        world.sh(f"{append(f'{PLANTED} {LASTING}', 'mine')}; {large}", "--keep-home")
        beside = world.start("--name", "beside")
        script = f"{append(f'{PLANTED} {LASTING}', 'agent')}; rm .profile; ! touch .sdk/new"
        world.sh(script, "--name", "agent")
        look = f"cd; cat {PLANTED} {LASTING}; ls .sdk/600"
        seen = "mine\n" * 8 + "mine\nagent\n" * 4 + ".sdk/600\n"
        assert (beside.sh(look).stdout, world.sh(look).stdout) == (seen, seen)
        look = "cd; ! test -e .profile && cat .bashrc .sdk/600"
        assert world.run("resume", "agent", "--", "sh", "-c", look).stdout == "mine\nagent\n"


def test_no_hook_comes_from_a_cache_and_a_staged_session_shares_none(world):
    loaded = ".npm/_npx/a .cache/pre-commit/a .cache/opencode/a"
    packages = ".npm/_cacache/a .cache/pip/a .cargo/registry/a"
    look = f"cd; cat {loaded} {packages}; true"
    world.sh(append(f"{loaded} {packages}", "plain"))
    staged = world.sh(f"{append(f'{loaded} {packages}', 'staged')}; {look}", "--staged")
    assert staged.stdout == "staged\n" * 6
    assert world.sh(look).stdout == "plain\n" * 3


def test_an_agent_that_is_started_from_a_shell_has_the_users_settings(world):
    server = {"url": "https://mock.test/mcp", "headers": {"Authorization": f"Bearer {KEY}"}}
    files = {
        ".claude/settings.json": json.dumps({"permissions": {"deny": ["WebFetch"]}}),
        ".claude/CLAUDE.md": "be brief\n",
        ".claude.json": json.dumps({"mcpServers": {"shop": server}, "userID": "private"}),
        ".codex/config.toml": f'model = "o9"\n[mcp_servers.docs]\nenv = {{ A_KEY = "{KEY}" }}\n',
    }
    for path, text in files.items():
        world.write(world.home / path, text)
    session = world.start()
    seen = {path: session.sh(f"cat ~/{path}").stdout for path in files}
    assert "WebFetch" in seen[".claude/settings.json"] and "brief" in seen[".claude/CLAUDE.md"]
    assert list(json.loads(seen[".claude.json"])["mcpServers"]) == ["shop"]
    assert '"o9"' in seen[".codex/config.toml"] and "docs" in seen[".codex/config.toml"]
    assert KEY not in str(seen) and "private" not in str(seen)
    session.sh("test ! -e ~/.gemini/settings.json")


def test_what_does_not_last_is_named(world):
    script = append(".bashrc .config/tool/a .local/bin/new .lesshst .cache/a", "x")
    terminal = world.tui("--", "sh", "-c", script, size=(200, 30))
    terminal.wait(
        "do not get the changes to ~/.bashrc, ~/.config/tool, ~/.local/bin/new; --keep-home"
    )


def test_a_login_from_a_shell_stays_outside_and_lasts(world, serve, ca):
    real = {kind: f"sk-ant-{secrets.token_hex(20)}" for kind in ("access_token", "refresh_token")}
    auth = serve("platform.claude.com", respond=lambda h, _: h.reply(json.dumps(real)))
    api = serve("api.anthropic.com")
    options = [*auth.options, *api.options, "--allow", "*.claude.com", "--allow", "*.anthropic.com"]
    session = world.start(*options)
    held = json.loads(session.sh(f"{curl_as('claude')} -d code=x {auth.url}/v1/oauth/token").stdout)
    login = json.dumps({"anthropic": {"access": held["access_token"]}})
    session.sh(f"echo '{login}' > {PI}")
    session.run("stop")

    call = f"-H 'Authorization: Bearer {held['access_token']}' {api.url}"
    done = world.sh(f"cat {PI}; {curl_as('claude')} {call}", *options)
    assert done.stdout.startswith(login) and "--grant claude-login" in done.stderr
    assert not api.requests
    world.sh(f"{CURL} {call}", *options, "--grant", "claude-login")
    assert api.requests[0].headers["authorization"] == f"Bearer {real['access_token']}"
    world.write("roots.pem", ca.path.read_text())
    world.sh(f"{CURL} --cacert roots.pem --capath /nowhere {call}", *options)
    assert api.requests[1].headers["authorization"] == f"Bearer {held['access_token']}"
    assert [entry["name"] for entry in world.json("vault", "ls")] == ["claude-login"]
    for token in real.values():
        assert_stored_nowhere(world, token)


def test_a_refresh_is_for_its_own_login_among_those_of_one_endpoint(world, serve):
    def issue(handler, _):
        tokens = {"access_token": secrets.token_hex(20), "refresh_token": secrets.token_hex(20)}
        handler.reply(json.dumps(tokens))

    auth = serve("platform.claude.com", respond=issue)
    options = [*auth.options, "--allow", "platform.claude.com"]
    post = f"{CURL} {auth.url}/v1/oauth/token -d "
    held = json.loads(world.sh(post + "code=x", "--profile=pi", *options).stdout)
    options += ["--secret", "pi-claude-login"]
    again = world.sh(f"{post}refresh_token={held['refresh_token']}", *options).stdout
    assert json.loads(again) == held
    assert [entry["name"] for entry in world.json("vault", "ls")] == ["pi-claude-login"]


class Copilot:
    """GitHub's device flow, and the short-lived token that its token is exchanged for."""

    def __init__(self, serve):
        self.token, self.keys = f"ghu_{secrets.token_hex(18)}", []
        self.site = serve("github.com", respond=self.log_in)
        self.exchange = serve("api.github.com", respond=self.issue)
        self.api = serve("api.business.githubcopilot.com")
        self.options = [*self.site.options, *self.exchange.options, *self.api.options]
        for host in ("github.com", "api.github.com", "*.githubcopilot.com"):
            self.options += ["--allow", host]

    def log_in(self, handler, request):
        if b"early" in request.body:
            handler.reply("error=authorization_pending&error_description=Not+yet.")
        elif "json" in request.headers["accept"]:
            handler.reply(json.dumps({"access_token": self.token, "scope": "read:user"}))
        else:
            handler.reply(f"access_token={self.token}&scope=read%3Auser")

    def issue(self, handler, _):
        claims = f"tid=1;exp={len(self.keys)};proxy-ep=proxy.business.githubcopilot.com;asn=AS1"
        self.keys.append(f"{claims}:{secrets.token_hex(32)}")
        handler.reply(json.dumps({"token": self.keys[-1], "expires_at": 1}))

    def poll(self, options):
        return f"{curl_as('pi')} {options} {self.site.url}/login/oauth/access_token"

    def renew(self, token, program="pi"):
        path = "copilot_internal/v2/token"
        return f"{curl_as(program)} -H 'Authorization: Bearer {token}' {self.exchange.url}/{path}"

    def call(self, key):
        return f"{curl_as('pi')} -H 'Authorization: Bearer {key}' {self.api.url}"


def test_copilots_tokens_stay_outside_and_only_its_own_login_renews_them(world, serve):
    hub = Copilot(serve)
    options = ["--profile=pi", *hub.options]
    session = world.start(*options, "--secret", "pi-github-login")
    poll = hub.poll("-d code=x -H 'Accept: application/json'")
    token = json.loads(session.sh(poll).stdout)["access_token"]
    key, renewed = (
        json.loads(session.sh(hub.renew(token, program)).stdout)["token"]
        for program in ("pi", "curl")
    )
    assert key == renewed and "proxy-ep=proxy.business.githubcopilot.com;" in key
    assert hub.exchange.requests[0].headers["authorization"] == f"Bearer {hub.token}"
    login = json.dumps({"github-copilot": {"type": "oauth", "refresh": token, "access": key}})
    session.sh(f"echo '{login}' > {PI}")
    session.run("stop")

    world.sh(hub.renew("ghu_someone_else"), *options)
    assert world.sh(f"cat {PI}; {hub.call(key)}", *options).stdout.startswith(login)
    assert hub.api.requests[0].headers["authorization"] == f"Bearer {hub.keys[1]}"
    for real in hub.token, *hub.keys:
        assert_stored_nowhere(world, real[-30:])


def test_other_programs_reach_a_logins_hosts_as_they_do_outside(world, serve, ca):
    token = '{"access_token": "for-the-app-under-test"}'
    hosts = "github.com", "api.anthropic.com", "oauth2.googleapis.com"
    servers = [serve(host, respond=lambda h, _: h.reply(token)) for host in hosts]
    options = [word for s in servers for word in (*s.options, "--allow", s.host)]
    world.write("roots.pem", ca.path.read_text())
    own_roots = f"{CURL} --cacert roots.pem --capath /nowhere -u me:mine -d code=x"
    paths = "login/oauth/access_token", "v1/messages", "token"
    urls = " ".join(f"{s.url}/{path}" for s, path in zip(servers, paths, strict=True))
    assert world.sh(f"{own_roots} {urls}", *options).stdout == token * 3
    done = world.sh(f"{own_roots} {servers[0].url}", "--profile=pi", *options)
    assert done.stdout == token


def test_no_key_in_an_earlier_releases_home_is_lost(world):
    world.host("mkdir ~/other")
    places = ["-C", "../other"], []
    for place in places:
        world.sh("true", *place)
    homes = sorted(world.state.glob("homes/*"))
    for mark in world.state.glob("logins/*_moved-*"):
        mark.unlink()
    for home, key in zip(homes, (KEY, KEY + "2"), strict=True):
        login = {"anthropic": {"type": "api_key", "key": key}, "other": {"key": "k-" + key[-9:]}}
        world.write(home / PI[2:], json.dumps(login))
    for place in places:
        world.sh(f"echo >> {PI}", "--keep-home", *place)
    first, second = (json.loads((home / PI[2:]).read_text()) for home in homes)
    assert first["anthropic"]["key"] != KEY and first["other"]["key"] == "k-" + KEY[-9:]
    assert second == login
    assert [entry["name"] for entry in world.json("vault", "ls")] == ["pi-anthropic-key-login"]


def test_a_token_in_a_form_stays_outside(world, serve):
    hub = Copilot(serve)
    script = f"{hub.poll('-d early')}; echo; {hub.poll('-d code=x')}"
    early, done = world.sh(script, *hub.options).stdout.split()
    assert early == "error=authorization_pending&error_description=Not+yet."
    held = dict(parse_qsl(done))
    assert held["scope"] == "read:user" and held["access_token"] != hub.token
    world.sh(hub.call(held["access_token"]), *hub.options, "--grant", "github-login")
    assert hub.api.requests[0].headers["authorization"] == f"Bearer {hub.token}"


@pytest.mark.parametrize(
    ("profile", "path", "login", "env"),
    [
        ("none", PI, {"other": {"type": "api_key", "key": KEY}}, {}),
        ("claude", "~/.claude.json", {"primaryApiKey": KEY}, {}),
        ("codex", "~/.codex/auth.json", {"OPENAI_API_KEY": KEY}, {"OPENAI_API_KEY": "sk-seeded"}),
    ],
    ids=["file", "member", "seeded"],
)
def test_a_pasted_key_ends_with_its_session(world, profile, path, login, env):
    done = world.sh(f"cat > {path}", "--profile", profile, input=json.dumps(login), env=env)
    assert "--keep-login" in done.stderr
    assert_stored_nowhere(world, KEY)


def test_a_pasted_key_that_the_user_keeps_is_brokered(world, serve):
    api = serve("api.anthropic.com")
    for key in KEY[::-1], KEY:
        login = {"anthropic": {"type": "api_key", "key": key}, "openai": {"key": "MY_VARIABLE"}}
        world.sh(f"cat > {PI}", "--profile=pi", "--keep-login", input=json.dumps(login))
        assert_stored_nowhere(world, key)
    held = json.loads(world.sh(f"cat {PI}", "--profile=pi").stdout)
    assert held["openai"] == login["openai"]
    call = f"{CURL} -H 'x-api-key: {held['anthropic']['key']}' {api.url}"
    world.sh(call, "--profile=pi", *api.options, "--allow", "api.anthropic.com")
    assert api.requests[0].headers["x-api-key"] == KEY
