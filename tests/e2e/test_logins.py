"""OAuth logins, against a provider whose refresh tokens are good for one use."""

import base64
import fcntl
import json
import secrets
import threading
from urllib.parse import parse_qsl

import pytest
from harness import wait_until
from test_secrets import CURL, Vault, assert_stored_nowhere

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


@pytest.mark.parametrize("jwt", [False, True])
def test_two_sessions_stay_logged_in(world, provider, jwt):
    vault, provider.jwt = Vault(world), jwt
    tokens = log_in(world, provider)
    if jwt:
        assert tokens["access_token"].split(".")[1] == provider.access.split(".")[1]
    options = [*provider.options, "--grant", "demo-login"]
    one, two = (world.start(*options, env=vault.open) for _ in range(2))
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


def test_replacing_a_stored_login_is_asked(world, provider):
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
        ("access_token=made-up", "no JSON object"),
        ('{"access_token": {"value": "made-up"}}', "can be brokered"),
        ('{"access_token": "made-up-0123456789"}' + " " * 200_000, "is over"),
        ('{"access_token": "made-up-0123456789"}' + " " * 2_000_000, "over 1 MB"),
    ],
    ids=["form", "nested", "large", "huge"],
)
def test_a_response_that_cannot_be_read_is_withheld(world, provider, response, words):
    Vault(world)
    provider.auth.respond = lambda handler, _: handler.reply(response)
    shown = world.sh(provider.post(code="ann"), *provider.options).stdout
    assert words in shown
    assert "made-up" not in shown


def test_without_a_vault_the_login_works_and_says_so(world, provider):
    done = world.sh(provider.post(code="ann"), *provider.options)
    assert json.loads(done.stdout)["access_token"] == provider.access
    assert "bellglass vault init" in done.stderr
