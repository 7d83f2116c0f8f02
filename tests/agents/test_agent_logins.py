"""Each real agent's own subscription login and refresh, against a local provider."""

import json
import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from agents import AGENTS, environment
from harness import wait_until
from test_logins import encode
from test_secrets import assert_stored_nowhere

CLAIMS = {
    "sub": "ann",
    "email": "ann@example.test",
    "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up"},
}


def claude_tokens(n):
    return {
        "access_token": f"sk-ant-oat01-MadeUpAccess{n}Zq7Lm2Xw9Rt4Vb8Nc3Kd6",
        "refresh_token": f"sk-ant-ort01-MadeUpRefresh{n}Zq7Lm2Xw9Rt4Vb8Nc3Kd6",
        "expires_in": 1 if n == 0 else 3600,
        "scope": "user:inference user:profile",
    }


def codex_tokens(n):
    claims = {**CLAIMS, "exp": int(time.time()) + (1 if n == 0 else 3600)}
    head = f"{encode({'alg': 'RS256'})}.{encode(claims)}"
    return {
        "access_token": f"{head}.MadeUpAccess{n}Zq7Lm2Xw9Rt4Vb8Nc3Kd6",
        "refresh_token": f"rt_MadeUpRefresh{n}Zq7Lm2Xw9Rt4Vb8Nc3Kd6",
        "id_token": f"{head}.MadeUpIdentityZq7Lm2Xw9Rt4Vb8Nc3Kd6",
    }


def printed_url(stream):
    url = next(found[0] for line in stream if (found := re.search(r"https://\S+\?\S+", line)))
    return {name: values[0] for name, values in parse_qs(urlsplit(url).query).items()}


def log_in_claude(session, options=""):
    login = session.spawn(f"claude auth login {options} 2>&1")
    login.stdin.write(f"code#{printed_url(login.stdout).get('state', 'state')}\n")
    login.stdin.flush()
    return login


def log_in_codex(session):
    login = session.spawn("codex login 2>&1")
    asked = printed_url(login.stdout)
    session.sh(f"curl -sSL '{asked['redirect_uri']}?code=code&state={asked['state']}'")
    return login


FLOWS = {
    "claude": ("platform.claude.com", "api.anthropic.com", claude_tokens, log_in_claude),
    "codex": ("auth.openai.com", "chatgpt.com", codex_tokens, log_in_codex),
}


@pytest.mark.parametrize("agent", [a for a in AGENTS if a.name in FLOWS], ids=lambda a: a.name)
def test_login_and_refresh_leave_no_token_inside(world, serve, agent):
    token_host, api_host, make_tokens, log_in = FLOWS[agent.name]
    issued = []

    def issue(handler, request):
        if b"authorization_code" in request.body or (
            issued and issued[-1]["refresh_token"].encode() in request.body
        ):
            issued.append(make_tokens(len(issued)))
            handler.reply(json.dumps(issued[-1]), headers={"Content-Type": "application/json"})
        else:
            handler.reply("{}", 400)

    def answer(handler, request):
        known = {"account": {"uuid": "ann"}, "organization": {"uuid": "made-up"}}
        handler.reply(json.dumps(known), headers={"Content-Type": "application/json"})

    def used_a_fresh_token():
        fresh = [f"Bearer {tokens['access_token']}" for tokens in issued[1:]]
        return any(request.headers["authorization"] in fresh for request in api.requests)

    world.git_init()
    auth, api = serve(token_host, respond=issue), serve(api_host, respond=answer)
    env = {**environment(world, agent), agent.variable: None}
    options = [*auth.options, *api.options, "--unanswered", "deny"]
    namesake = world.write(agent.name, "#!/bin/sh\nexec sleep infinity\n", 0o755)
    session = world.start(*options, command=[namesake], env=env)
    login = log_in(session)
    assert login.wait(timeout=60) == 0, login.stdout.read() + session.run("log").stdout

    session.spawn(f"{agent.name} {' '.join(agent.headless)} </dev/null")
    wait_until(used_a_fresh_token, lambda: session.run("log").stdout, timeout=60)
    session.run("stop")
    assert "not shared" not in session.run("log").stdout
    for tokens in issued:
        for name in ("access_token", "refresh_token"):
            assert_stored_nowhere(world, tokens[name].rpartition(".")[2])


@pytest.mark.parametrize("agent", [a for a in AGENTS if a.name == "claude"], ids=lambda a: a.name)
def test_a_console_login_leaves_no_key_inside(world, serve, agent):
    key = "sk-ant-api03-MadeUpKeyZq7Lm2Xw9Rt4Vb8Nc3Kd6"
    tokens = {**claude_tokens(1), "scope": "org:create_api_key user:profile"}
    known = {"account": {"uuid": "ann"}, "organization": {"uuid": "made-up"}}
    kind = {"Content-Type": "application/json"}

    def answer(handler, request):
        minted = request.path.endswith("/create_api_key")
        handler.reply(json.dumps({"raw_key": key} if minted else known), headers=kind)

    world.git_init()
    auth = serve(FLOWS["claude"][0], respond=lambda h, _: h.reply(json.dumps(tokens), headers=kind))
    api = serve(FLOWS["claude"][1], respond=answer)
    env = {**environment(world, agent), agent.variable: None}
    namesake = world.write(agent.name, "#!/bin/sh\nexec sleep infinity\n", 0o755)
    options = [*auth.options, *api.options, "--unanswered", "deny"]
    session = world.start(*options, command=[namesake], env=env)
    login = log_in_claude(session, "--console")
    assert login.wait(timeout=60) == 0, login.stdout.read() + session.run("log").stdout
    session.spawn(f"{agent.name} {' '.join(agent.headless)} </dev/null")
    wait_until(
        lambda: any(request.headers["x-api-key"] == key for request in api.requests),
        lambda: session.run("log").stdout,
        timeout=60,
    )
    session.run("stop")
    assert_stored_nowhere(world, key)
    assert "primaryApiKey" in world.sh("cat ~/.claude.json", "--profile=claude").stdout


def expired(provider):
    return {provider: {"type": "oauth", "access": OLD[0], "refresh": OLD[1], "expires": 1}}


OLD = ["MadeUpOldAccessZq7Lm2Xw9Rt4Vb8Nc3Kd6", "MadeUpOldRefreshZq7Lm2Xw9Rt4Vb8Nc3Kd6"]
LEFT = {
    "gemini": (
        ".gemini/oauth_creds.json",
        {"access_token": OLD[0], "refresh_token": OLD[1], "expiry_date": 1},
        ("oauth2.googleapis.com", "cloudcode-pa.googleapis.com", claude_tokens),
        "GOOGLE_GENAI_USE_GCA=true gemini -p hello",
    ),
    "pi": (
        ".pi/agent/auth.json",
        expired("anthropic"),
        FLOWS["claude"][:3],
        "pi --model anthropic/claude-sonnet-4-5 -p hello",
    ),
    "opencode": (
        ".local/share/opencode/auth.json",
        expired("openai"),
        FLOWS["codex"][:3],
        "opencode run -m $(opencode models openai | head -n1) hello",
    ),
}


@pytest.mark.parametrize("agent", [a for a in AGENTS if a.name in LEFT], ids=lambda a: a.name)
def test_a_login_that_was_left_inside_is_moved_out_and_refreshed(world, serve, agent):
    path, login, (token_host, api_host, make_tokens), command = LEFT[agent.name]
    fresh = make_tokens(1)

    def issue(handler, request):
        known = OLD[1].encode() in request.body
        kind = {"Content-Type": "application/json"}
        handler.reply(
            json.dumps(fresh if known else {"scope": "made-up", "expires_in": 60}), headers=kind
        )

    def used_the_fresh_token():
        sent = [request.headers["authorization"] for request in api.requests]
        return f"Bearer {fresh['access_token']}" in sent

    world.git_init()
    auth, api = serve(token_host, respond=issue), serve(api_host)
    env = {**environment(world, agent), agent.variable: None}
    namesake = world.write(agent.name, '#!/bin/sh\nexec sh -c "$1"\n', 0o755)
    world.run(
        "--headless", "--keep-login", namesake, f"cat >~/{path}", input=json.dumps(login), env=env
    )
    options = [*auth.options, *api.options, "--allow", token_host, "--allow", api_host]
    [stored] = world.json("vault", "ls")
    options += ["--unanswered", "deny", "--grant", stored["name"]]
    session = world.start(*options, command=[namesake, "sleep infinity"], env=env)
    session.spawn(f"{command} </dev/null")
    wait_until(used_the_fresh_token, lambda: session.run("log").stdout, timeout=90)
    held = session.sh(f"cat ~/{path}").stdout
    assert "MadeUp" not in held and "refresh" in held
    session.run("stop")
    assert "not shared" not in session.run("log").stdout
