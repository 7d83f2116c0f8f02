"""OAuth logins, against a provider whose refresh tokens are good for one use."""

import base64
import fcntl
import json
import secrets
import shutil
import threading
from urllib.parse import parse_qsl

import pytest
from harness import SOURCE, wait_until
from test_secrets import BEARER, CURL, VALUE, Vault, agent, assert_stored_nowhere

CONFIG = """
[login "demo"]
token-url = auth.test/oauth/token
host = api.test
[egress]
allow = auth.test
allow = api.test
"""


def encode(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


class Provider:
    def __init__(self, serve):
        self.auth = serve("auth.test", respond=self.issue)
        self.api = serve("api.test", respond=self.check)
        self.options = self.auth.options + self.api.options
        self.issued, self.access, self.refresh, self.account = [], None, None, None
        self.jwt = False
        self.may_answer = threading.Event()
        self.may_answer.set()

    def issue(self, handler, request):
        body = request.body.decode()
        asked = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        if "code" not in asked and asked.get("refresh_token") != self.refresh:
            handler.reply('{"error": "invalid_grant"}', 400)
            return
        self.account = asked.get("code", self.account)
        # Of one shape each time, as a placeholder follows its token's.
        self.access, self.refresh = f"at_{secrets.token_hex(20)}", f"rt_{secrets.token_hex(20)}"
        self.issued += [self.access, self.refresh]
        if self.jwt:
            claims = {"sub": self.account, "plan": "plus", "n": len(self.issued)}
            self.access = f"{encode({'alg': 'RS256'})}.{encode(claims)}.{self.access}"
        tokens = {"access_token": self.access, "refresh_token": self.refresh, "expires_in": 60}
        self.may_answer.wait(30)
        handler.reply(json.dumps({**tokens, "account": {"uuid": self.account}}))

    def check(self, handler, request):
        known = request.headers["authorization"] == f"Bearer {self.access}"
        handler.reply(f"welcome {self.account}" if known else "who?", 200 if known else 401)

    def post(self, **fields):
        kind = "-H 'Content-Type: application/json'"
        return f"{CURL} {kind} -d '{json.dumps(fields)}' {self.auth.url}/oauth/token"

    def call(self, tokens):
        return f"{CURL} -H 'Authorization: Bearer {tokens['access_token']}' {self.api.url}"


@pytest.fixture
def provider(world, serve):
    world.write(world.config / "config", CONFIG)
    return Provider(serve)


def log_in(world, provider, account="ann"):
    return json.loads(world.sh(provider.post(code=account), *provider.options).stdout)


@pytest.mark.parametrize(("jwt", "vault"), [(False, True), (True, True), (True, False)])
def test_two_sessions_stay_logged_in(world, provider, jwt, vault):
    env, provider.jwt = Vault(world).open if vault else {}, jwt
    tokens = log_in(world, provider)
    if jwt:
        assert tokens["access_token"].split(".")[1] == provider.access.split(".")[1]
    options = [*provider.options, "--grant", "demo-login"]
    one, two = (world.start(*options, env=env) for _ in range(2))
    assert one.sh(provider.call(tokens)).stdout == "welcome ann"

    provider.may_answer.clear()
    refresh = provider.post(refresh_token=tokens["refresh_token"])
    clients = [session.spawn(refresh) for session in (one, two)]

    def both_asked():
        uses = one.journal("secret") + two.journal("secret")
        return [use["secret"] for use in uses].count("demo-refresh") == 2

    wait_until(both_asked, "both refreshes")
    provider.may_answer.set()
    fresh = [json.loads(client.communicate(timeout=30)[0]) for client in clients]
    for session, held in zip((one, two), fresh, strict=True):
        assert held["refresh_token"] == tokens["refresh_token"]
        assert session.sh(provider.call(held)).stdout == "welcome ann"
    assert len(provider.issued) == 6
    for token in provider.issued:
        assert token not in json.dumps([tokens, fresh])
        assert_stored_nowhere(world, token)


def test_a_session_that_logged_in_needs_the_vault_only_after_another_refreshes(world, provider):
    vault = Vault(world)
    session = world.start(*provider.options)
    tokens = json.loads(session.sh(provider.post(code="ann")).stdout)
    form = f"{CURL} -d refresh_token={tokens['refresh_token']} {provider.auth.url}/oauth/token"
    assert "access_token" in session.sh(form).stdout
    assert session.sh(provider.call(tokens)).stdout == "welcome ann"

    assert "--grant demo-login" in world.sh(form, *provider.options).stderr
    assert "access_token" in world.sh(form, *provider.options, env=vault.open).stdout
    client = session.spawn(form)
    session.run("approve", session.wait_pending()[0]["id"], env=vault.open)
    assert "access_token" in client.communicate(timeout=30)[0]
    assert session.sh(provider.call(tokens)).stdout == "welcome ann"


def test_a_login_waits_for_a_busy_vault_and_the_session_does_not(world, provider):
    vault = Vault(world)
    session = world.start(*provider.options)
    with world.write(vault.path.with_name("vault.lock"), "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        tokens = json.loads(session.sh(provider.post(code="ann")).stdout)
        assert session.sh(provider.call(tokens)).stdout == "welcome ann"
        assert "demo-login" not in world.run("vault", "ls").stdout
    wait_until(lambda: "demo-login" in world.run("vault", "ls").stdout, "the login in the vault")
    options = [*provider.options, "--grant", "demo-login"]
    assert world.sh(provider.call(tokens), *options, env=vault.open).stdout == "welcome ann"


def test_a_stored_login_is_not_handed_out_as_a_secret(world, provider):
    vault = Vault(world)
    log_in(world, provider)
    name = next(e["name"] for e in world.json("vault", "ls") if e["kind"] == "login")
    world.write(world.config / "config", "")
    done = world.sh("env", "--reveal", name, "--grant", name, env=vault.open, status=125)
    assert "it is a login" in done.stderr


def test_a_running_session_learns_of_a_login_made_elsewhere(world, provider):
    vault = Vault(world)
    session = world.start(*provider.options)
    client = session.spawn(provider.call(log_in(world, provider)))
    session.run("approve", session.wait_pending()[0]["id"], env=vault.open)
    assert client.communicate(timeout=30)[0] == "welcome ann"


@pytest.mark.parametrize("vault", [True, False])
def test_replacing_a_stored_login_is_asked(world, provider, vault):
    if vault:
        Vault(world)
    tokens = log_in(world, provider)

    def account():
        return next(e["account"] for e in world.json("vault", "ls") if e["kind"] == "login")

    log_in(world, provider, "mallory")
    assert account() == "ann"
    session = world.start(*provider.options)
    again = json.loads(session.sh(provider.post(code="bob")).stdout)
    assert again["refresh_token"] == tokens["refresh_token"]
    assert (session.sh(provider.call(again)).stdout, account()) == ("welcome bob", "ann")
    session.run("approve", session.wait_pending()[0]["id"])
    assert account() == "bob"


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ("token: made-up", "no JSON object"),
        ('{"access_token": {"value": "made-up"}}', "can be brokered"),
        ('{"access_token": "made-up-0123456789"}' + " " * 200_000, "is over"),
        ('{"access_token": "made-up-0123456789"}' + " " * 2_000_000, "over 1 MB"),
    ],
    ids=["text", "nested", "large", "huge"],
)
def test_a_response_that_cannot_be_read_is_withheld(world, provider, response, words):
    Vault(world)
    provider.auth.respond = lambda handler, _: handler.reply(response)
    shown = world.sh(provider.post(code="ann"), *provider.options).stdout
    assert words in shown
    assert "made-up" not in shown


def test_a_login_without_a_vault_is_listed_and_removed(world, provider):
    call = [provider.call(log_in(world, provider)), *provider.options, "--grant", "demo-login"]
    Vault(world)
    assert world.sh(*call).stdout == "welcome ann"
    assert "demo-login" in world.run("vault", "ls").stdout
    assert "it is a login" in world.sh(*call, "--reveal", "demo-login", status=125).stderr
    world.run("vault", "rm", "demo-login")
    assert "demo-login" not in world.run("vault", "ls").stdout


@pytest.mark.parametrize("host", ["api.test", "edited.test"])
def test_the_stored_form_of_a_login_opens_unless_it_was_edited(world, provider, host):
    fixtures = SOURCE / "tests/fixtures/tokens"
    stored = (fixtures / "1").read_text().replace("api.test", host)
    world.write(world.home / ".local/state/bellglass/tokens/demo-login", stored)
    world.write(
        world.home / ".local/share/bellglass/local-key.json", (fixtures / "key").read_text()
    )
    call = provider.call({"access_token": json.loads(stored)["placeholder"]})
    world.sh(call, *provider.options, "--grant", "demo-login")
    sent = provider.api.requests[0].headers["authorization"]
    assert (sent == "Bearer made-up-access-0123456789") == (host == "api.test")


def test_logging_out_does_not_revoke_the_real_token(world, provider):
    tokens = log_in(world, provider)
    revoke = provider.post(token=tokens["refresh_token"]) + "/revoke"
    assert "bellglass refused" in world.sh(revoke, *provider.options).stdout
    assert len(provider.auth.requests) == 1


def test_a_login_in_the_users_own_home_is_left_alone(world, provider):
    done = world.sh(provider.post(code="ann"), *provider.options, "--row", "process")
    assert json.loads(done.stdout)["access_token"] == provider.access


ACCESS, REFRESH, KEY = (
    f"sk-ant-{kind}-MadeUp0123456789abcdefghijklmnop" for kind in ("oat01", "ort01", "api03")
)


def as_claude(world, script, *options):
    return world.run("--headless", *options, agent(world, script))


def test_the_key_that_a_console_login_makes_stays_outside(world, serve):
    api = serve("api.anthropic.com", respond=lambda h, _: h.reply(json.dumps({"raw_key": KEY})))
    mint = f"{CURL} -X POST {api.url}/api/oauth/claude_cli/create_api_key"
    held = json.loads(as_claude(world, mint, *api.options).stdout)["raw_key"]
    assert held != KEY and held.startswith("sk-ant-api03-")
    as_claude(world, f"{CURL} -H 'x-api-key: {held}' {api.url}/v1/messages", *api.options)
    assert api.requests[-1].headers["x-api-key"] == KEY
    assert_stored_nowhere(world, KEY)


def test_tokens_in_an_agents_files_are_moved_out(world, serve):
    files = "~/.claude/.credentials.json ~/.claude.json"
    login = {"claudeAiOauth": {"accessToken": ACCESS, "refreshToken": REFRESH, "expiresAt": 7}}
    world.write("login", json.dumps(login))
    world.write("settings", json.dumps({"primaryApiKey": KEY}))
    plant = "cp login ~/.claude/.credentials.json; cp settings ~/.claude.json"
    as_claude(world, plant, "--keep-login")
    api = serve("mcp-proxy.anthropic.com")
    for _ in range(2):
        done = as_claude(world, f"cat {files}")
        assert "MadeUp" not in done.stdout and "primaryApiKey" in done.stdout
        assert "denied" not in done.stderr
    held = json.JSONDecoder().raw_decode(done.stdout)[0]["claudeAiOauth"]
    assert held["expiresAt"] == 7
    call = f"{CURL} -H 'Authorization: Bearer {held['accessToken']}' {api.url}"
    as_claude(world, call, *api.options, "--allow", "mcp-proxy.anthropic.com")
    assert api.requests[0].headers["authorization"] == f"Bearer {ACCESS}"
    state = world.home / ".local/state/bellglass"
    for path in (p for part in ("homes", "logins", "tokens") for p in (state / part).rglob("*")):
        assert not path.is_file() or b"MadeUp" not in path.read_bytes(), path


def test_an_earlier_releases_copies_are_cleaned_in_every_project(world, serve):
    homes = world.home / ".local/state/bellglass/homes"
    for project in "one", "two":
        login = {"claudeAiOauth": {"accessToken": ACCESS + project, "refreshToken": REFRESH}}
        world.write(homes / project / ".claude/.credentials.json", json.dumps(login))
    world.write(homes / "two/.claude.json", json.dumps({"primaryApiKey": KEY}))
    assert "denied" not in as_claude(world, "true").stderr
    for token in ACCESS, REFRESH, KEY:
        assert_stored_nowhere(world, token)
    stored = [entry["name"] for entry in world.json("vault", "ls")]
    assert stored == ["claude-console-login", "claude-login"]


def test_a_stored_login_gains_a_profiles_hosts_and_no_others(world, provider, serve):
    tokens = log_in(world, provider)
    late, other = serve("late.test"), serve("other.test")
    world.write(world.config / "profiles/claude", '[login "demo"]\nhost = late.test\n')
    world.write(world.config / "config", CONFIG + '[login "demo"]\nhost = other.test\n')
    call = f"{CURL} -H 'Authorization: Bearer {tokens['access_token']}' {late.url} {other.url}"
    options = [*late.options, *other.options, "--allow", "other.test", "--grant", "demo-login"]
    as_claude(world, call, *options)
    assert late.requests[0].headers["authorization"] == f"Bearer {provider.access}"
    assert other.requests[0].headers["authorization"] == f"Bearer {tokens['access_token']}"


def test_a_key_is_swapped_in_its_own_parameter_alone(world, serve):
    api = serve("generativelanguage.googleapis.com")
    script = f'#!/bin/sh\n{CURL} "{api.url}/?name=$GEMINI_API_KEY&key=$GEMINI_API_KEY"\n'
    aider = world.write("aider", script, 0o755)
    world.run("--headless", *api.options, aider, env={"GEMINI_API_KEY": VALUE})
    assert api.requests[0].path.endswith(f"&key={VALUE}")
    assert api.requests[0].path.count(VALUE) == 1


STAND_IN = """#!/bin/sh
case $1 in store) cat >~/item ;; lookup) cat ~/item ;; clear) rm ~/item ;; esac
"""


def start_keyring(world, kind):
    env = {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={world.home}/bus"}
    if kind == "stand-in":
        tool = world.write(world.home / "tools/secret-tool", STAND_IN, 0o755)
        return {**env, "PATH": f"{tool.parent}:{world.env['PATH']}"}
    if not all(map(shutil.which, ["gnome-keyring-daemon", "secret-tool", "dbus-daemon"])):
        pytest.skip("gnome-keyring, libsecret-tools or dbus is not installed")
    address = f"--address={env['DBUS_SESSION_BUS_ADDRESS']}"
    world.spawn(["dbus-daemon", "--session", "--print-address", address]).stdout.readline()
    daemon = world.spawn(["gnome-keyring-daemon", "-f", "--unlock", "-c", "secrets"], env=env)
    daemon.stdin.write("made-up")
    daemon.stdin.close()
    daemon.stdin = None
    names = "dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames"
    wait_until(lambda: "freedesktop.secrets" in world.host(names, env=env), "the keyring")
    return env


@pytest.mark.parametrize("kind", ["stand-in", pytest.param("gnome", marks=pytest.mark.slow)])
def test_the_desktops_keyring_unlocks_the_vault(world, serve, kind):
    vault, server, env = Vault(world), serve(), start_keyring(world, kind)
    use = [f"{BEARER} {server.url}", *server.options, "--grant", "example"]
    world.sh(*use, env=env, status=125)
    world.sh(*use, env={**env, **vault.open})
    world.sh(*use, env=env)
    session = world.start(*server.options, "--allow", "mock.test", "--secret", "example", env=env)
    client = session.spawn(use[0])
    session.run("approve", session.wait_pending()[0]["id"])
    assert client.wait(timeout=30) == 0
    assert [r.headers["authorization"] for r in server.requests] == [f"Bearer {VALUE}"] * 3

    world.run("vault", "lock", env=env)
    world.sh(*use, env=env, status=125)
    world.write(world.config / "config", "[vault]\ncache = 0s\n")
    world.sh(*use, env={**env, **vault.open})
    world.write(world.config / "config", "")
    world.sh(*use, env=env, status=125)
