"""Requests, answers and grants."""

import fcntl
import json
import os
import signal
import threading

import pytest
from harness import wait_until
from test_gate import own_internet

CURL = "curl -sS -m 25"


def fetch(session, url, *options):
    return session.sh(f"{CURL} {' '.join(options)} {url}", status=None).stdout


def held(session, url, *options, count=1):
    """Start a client, and return it with the request that it waits on."""
    client = session.spawn(f"{CURL} {' '.join(options)} {url}")

    def waiting():
        return [r for r in session.json("pending") if r["waiting"] >= count]

    return client, wait_until(waiting, "a held connection")[-1]


def output(client):
    return client.communicate(timeout=30)[0]


def verdicts(session):
    return [(e["host"], e["verdict"]) for e in session.journal("net")]


def test_headless_denies_and_names_the_flag(each_world, serve):
    server = serve()
    done = each_world.sh(f"{CURL} {server.url}", *server.options)
    assert "bellglass refused mock.test:443" in done.stdout
    assert "denied mock.test:443 to curl" in done.stderr
    assert "--allow mock.test would allow it" in done.stderr
    assert server.connections == 0

    done = each_world.sh(f"{CURL} {server.url}", *server.options, "--allow", "mock.test")
    assert done.stdout == "hello from mock.test\n"
    assert "hosts reached: mock.test:443 x1" in done.stderr


def test_deny_wins_and_is_cited(world, serve):
    server = serve()
    rules = ["--allow", "mock.test", "--deny", "*.test"]
    done = world.sh(f"{CURL} {server.url}", *server.options, *rules)
    assert "the rule *.test (--deny) denies it" in done.stdout
    assert server.connections == 0


def test_one_request_settles_many_connections(world, serve):
    server = serve()
    session = world.start(*server.options)
    urls = f"'{server.url}/[1-50]'"
    client, request = held(session, urls, "-Z --parallel-immediate", count=50)
    assert [pending["id"] for pending in session.json("pending")] == [request["id"]]
    assert (request["kind"], request["host"], request["port"]) == ("net", "mock.test", 443)
    assert (request["program"], request["secret"]) == ("curl", None)
    assert "curl wants mock.test:443" in session.run("pending").stdout
    assert server.connections == 0

    session.run("approve", request["id"])
    assert output(client).count("hello") == 50
    assert "hello" in fetch(session, server.url)
    assert len(session.journal("request")) == 1
    assert {e["program"] for e in session.journal("dns")} == {"curl"}


def test_once_asks_again_and_a_denial_can_be_taken_back(world, serve):
    server = serve()
    session = world.start(*server.options)
    client, request = held(session, server.url)
    session.run("approve", request["id"], "--once")
    assert "hello" in output(client)

    client, request = held(session, server.url)
    session.run("deny", request["id"])
    assert "the user denied it" in output(client)
    assert "the user denied it" in fetch(session, server.url)
    assert "already" in session.run("deny", request["id"], status=1).stderr

    session.run("approve", request["id"])
    assert "hello" in fetch(session, server.url)
    assert [v for _, v in verdicts(session)] == ["allowed", "denied", "denied", "allowed"]


def test_a_request_outlasts_its_client(world, serve):
    server = serve()
    session = world.start(*server.options)
    fetch(session, server.url, "-m 0.3")
    wait_until(lambda: verdicts(session) == [("mock.test", "missed")], "the journal")
    (request,) = session.json("pending")
    assert request["waiting"] == 0

    session.run("approve", request["id"], "--once")
    assert server.connections == 0
    assert "hello" in fetch(session, server.url)
    held(session, server.url)


def test_hold_for_denies_and_keeps_it_listed(world, serve):
    server = serve()
    session = world.start(*server.options, "--hold-for", "200ms")
    assert "nobody answered in time" in fetch(session, server.url)
    (request,) = session.json("pending")
    session.run("approve", request["id"])
    assert "hello" in fetch(session, server.url)


def test_a_headless_session_that_holds_says_how_to_answer(world, serve):
    server = serve(tls=False)
    run = [
        world.program,
        "--name",
        "s",
        "--hold-for",
        "1m",
        *server.options,
        "curl",
        "-s",
        server.url,
    ]
    client = world.spawn(run)
    command = client.stderr.readline().split("`")[1].split()
    assert wait_until(lambda: world.json("pending")[0]["offered"], "the request's size") > 40
    world.run(*command[1:])
    assert "hello" in output(client)


def test_always_holds_in_one_project_until_revoked(world, serve):
    server = serve()
    session = world.start(*server.options)
    client, request = held(session, server.url)
    session.run("approve", request["id"], "--always")
    assert "hello" in output(client)
    session.run("stop")
    assert os.listdir(world.workspace) == []

    other = world.write(world.home / "other/file", "").parent
    assert "hello" in world.sh(f"{CURL} {server.url}", *server.options).stdout
    assert "refused" in world.sh(f"{CURL} {server.url}", *server.options, cwd=other).stdout

    (grant,) = world.json("grants")
    assert (grant["rule"], grant["scope"]) == ("mock.test:443", "always")
    world.run("grants", "revoke", grant["id"])
    assert "refused" in world.sh(f"{CURL} {server.url}", *server.options).stdout


@pytest.fixture
def stream(serve):
    """A server that sends one line and then keeps the response open."""
    over = threading.Event()

    def respond(handler, request):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nfirst\n")
        over.wait(60)

    yield serve(respond=respond)
    over.set()


def test_revoking_closes_connections_in_every_session(world, stream):
    world.run("grants", "add", "--always", "mock.test")
    sessions = [world.start(*stream.options) for _ in range(2)]
    clients = [session.spawn(f"{CURL} -N {stream.url}") for session in sessions]
    assert [client.stdout.readline() for client in clients] == ["first\n"] * 2
    sessions[0].run("grants revoke", "mock.test")
    for client in clients:
        assert client.wait(timeout=20) not in (0, 28)


def test_a_timed_answer_ends(world, serve):
    server = serve()
    session = world.start(*server.options)
    _, request = held(session, server.url)
    session.run("approve", request["id"], "--for", "1h")
    (grant,) = session.json("grants")
    assert "hello" in fetch(session, server.url)
    session.run("grants edit", grant["id"], "mock.test", "--for", "100ms")
    wait_until(lambda: not session.json("grants"), "the grant to end")
    held(session, server.url)


def test_method_and_path_rules(world, serve):
    server = serve()
    rules = ["--allow", "GET mock.test/docs", "--deny", "mock.test/docs/private"]
    session = world.start(*server.options, *rules)
    assert "hello" in fetch(session, f"{server.url}/docs/a")
    assert "denies it" in fetch(session, f"{server.url}/docs/a/../private", "--path-as-is")

    client, request = held(session, f"{server.url}/r/git-receive-pack", "-d x")
    assert request["text"] == "git push wants POST mock.test:443/r/git-receive-pack"
    assert [r.path for r in server.requests] == ["/docs/a"]
    session.run("approve", request["id"])
    assert "hello" in output(client)
    check = ["policy check", f"{server.url}/r/other", "--method", "POST"]
    assert session.json(*check)["verdict"] == "ask"
    assert "GET mock.test/docs (--allow)" in session.run("policy check", "mock.test/docs").stdout


def test_approving_cannot_override_a_denying_rule(world, serve):
    server = serve()
    session = world.start(*server.options, "--deny", "*.test")
    fetch(session, server.url)
    (row,) = session.connect().get("egress")["rows"]
    assert (row["verdict"], row["program"]) == ("denied", "curl")
    assert "deny wins" in session.run("approve", row["id"], status=1).stderr


def test_unanswered_allow_stops_at_private_addresses(world, serve):
    server = serve()
    script = f"{CURL} {server.url}; {CURL} http://10.9.8.7/"
    route = ["--connect-to", f"10.9.8.7:80:127.0.0.1:{serve(tls=False).port}"]
    done = world.sh(script, *server.options, *route, "--unanswered", "allow")
    assert "hello from mock.test" in done.stdout
    assert "refused 10.9.8.7:80" in done.stdout
    done = world.sh(script, *route, "--allow", "10.9.8.0/24")
    assert "hello from 10.9.8.7" in done.stdout


def test_a_vpns_addresses_are_refused_with_the_setting_that_allows_them(world):
    run = [world, "curl -s 10-0-0-5.v.test 10.0.0.6", "--allow", "*.test"]
    seen = own_internet(*run)
    assert ("egress.public-range" in seen["output"], seen["dialled"]) == (True, [])
    assert ("10-0-0-5.v.test", "denied") in verdicts(world.sessions()[0])
    world.write(world.config / "config", "[egress]\npublic-range = 10.0.0.0/24\n")
    assert own_internet(*run)["dialled"] == ["10.0.0.5"]


def test_quiet_denials_are_listed_but_not_announced(world, serve):
    server = serve()
    world.write(world.config / "config", "[egress]\nquiet = mock.test\n")
    assert "denied" not in world.sh(f"{CURL} {server.url}", *server.options).stderr
    session = world.start(*server.options)
    assert "refused" in fetch(session, server.url)
    (row,) = session.connect().get("egress")["rows"]
    assert row["quiet"]
    session.run("approve", row["id"])
    assert "hello" in fetch(session, server.url)


def test_a_flood_does_not_bury_other_requests(world):
    session = world.start()
    _, first = held(session, "http://first.test")
    session.spawn(f"{CURL} -Z --parallel-immediate 'http://h[1-40].flood.test'")
    wait_until(lambda: len(session.journal("net")) == 24, "the excess to be refused")
    assert "too many requests" in session.journal("net")[0]["reason"]
    session.spawn(f"{CURL} http://last.test")
    pending = session.wait_pending(18)
    assert (pending[0]["id"], pending[-1]["host"]) == (first["id"], "last.test")


def test_lookups_and_datagrams_are_shown(world):
    session = world.start()
    session.sh("getent hosts seen.test; bash -c 'echo x >/dev/udp/203.0.113.9/123'", status=None)
    (udp,) = wait_until(lambda: session.journal("udp"), "the datagram")
    assert (udp["host"], udp["port"], udp["program"]) == ("203.0.113.9", 123, "bash")
    rows = session.connect().get("egress")["rows"]
    assert {("dns", "seen.test"), ("udp", "203.0.113.9")} <= {(r["kind"], r["host"]) for r in rows}
    assert session.json("pending") == []


def test_the_process_row_reports_what_goes_around(world, serve):
    server = serve(tls=False)
    session = world.start("--row", "process")
    assert "hello" in fetch(session, f"http://127.0.0.1:{server.port}", "--noproxy '*'")
    (entry,) = wait_until(lambda: session.journal("net"), "the report")
    assert (entry["verdict"], entry["bypassed"], entry["port"]) == ("missed", True, server.port)


def test_a_killed_gate_is_replaced_and_lets_nothing_by(world, serve):
    server = serve()
    session = world.start(*server.options)
    client, request = held(session, server.url)
    (gate,) = [pid for pid, name in session.processes().items() if name.endswith("gate")]
    os.kill(gate, signal.SIGKILL)
    assert "hello" not in output(client)
    client, again = held(session, server.url)
    assert (again["id"], server.connections) == (request["id"], 0)
    session.run("approve", again["id"])
    assert "hello" in output(client)


def test_presets_come_from_the_config_and_the_users_tools(world):
    world.write(world.config / "config", '[preset "work"]\nrule = @npm\nrule = GET docs.test\n')
    npm = '#!/bin/sh\necho "registry = \\"https://{}/\\""\necho "proxy = http://proxy.test"\n'
    own = world.write(world.home / "bin/npm", npm.format("u:p@mirror.test:8443"), 0o755)
    planted = world.write("bin/npm", npm.format("evil.test"), 0o755)
    env = {"PATH": f"{planted.parent}:{own.parent}:{world.env['PATH']}"}
    session = world.start("--allow", "@work", env=env)
    assert [g["rule"] for g in session.json("grants")] == ["mirror.test:8443", "GET docs.test"]

    session.run("grants add", "@github-read")
    for method, service, verdict in [("POST", "upload", "allow"), ("POST", "receive", "ask")]:
        url = f"https://github.com/o/r.git/git-{service}-pack"
        assert session.json("policy check", url, "--method", method)["verdict"] == verdict
    assert "did you mean @npm" in world.sh("true", "--allow", "@npn", status=125).stderr


def test_suggested_rules_repeat_the_session(world, serve):
    server = serve(tls=False)
    script = f"{CURL} {server.url}; {CURL} http://other.test"
    world.sh(script, *server.options, "--allow", "mock.test")
    draft = world.run("policy", "suggest").stdout
    assert "\n    allow = GET mock.test:80 " in draft
    assert "# allow = other.test:80 " in draft
    world.write(world.config / "config", draft)
    assert world.sh(script, *server.options).stdout.count("hello") == 1


def test_session_answers_survive_a_resume(world, serve):
    server = serve()
    session = world.start(*server.options)
    _, request = held(session, server.url)
    session.run("approve", request["id"])
    session.run("stop")
    assert json.loads(session.run("pending", "--json").stdout) == []
    assert "hello" in session.run("resume", "--", "sh", "-c", f"{CURL} {server.url}").stdout


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["--allow", "a b c", "true"], 125, "[METHOD ]HOST"),
        (["--unanswered", "maybe", "true"], 125, "hold"),
        (["--unanswered", "deny", "--hold-for", "1s", "true"], 125, "--unanswered hold"),
        (["approve", "s", "x"], 2, "no request's id"),
        (["approve", "s", "1", "--once", "--always"], 2, "--once"),
        (["grants", "add", "a.test"], 1, "--always"),
        (["grants", "revoke", "a9"], 1, "no grant"),
    ],
)
def test_bad_input(world, args, status, words):
    assert words in world.run(*args, status=status).stderr


def test_an_answer_or_a_rule_that_makes_no_sense_changes_nothing(world, serve):
    server = serve()
    session = world.start(*server.options, "--deny", "no.test")
    client, request = held(session, server.url)
    control, grants = session.connect(), session.json("grants")
    for op, args, words in [
        ("approve", {"id": 99}, "no request 99"),
        ("approve", {"id": request["id"], "scope": "ever"}, "once, session or always"),
        ("approve", {"id": request["id"], "for": 0}, "ten years"),
        ("approve", {"id": request["id"], "scope": "once", "only": "GET"}, "takes no time"),
        ("grant", {"rule": "mock.test", "verdict": "maybe"}, "allow or deny"),
        ("grant", {"rule": "mock.test", "verdict": "deny", "scope": "once"}, "not once"),
        ("grant", {"rule": "mock.test", "replaces": "s99"}, "no grant s99"),
        ("revoke", {"id": "s99"}, "no grant s99"),
    ]:
        assert words in control.call(op, **args)["error"]
    assert (session.json("grants"), server.connections) == (grants, 0)
    session.run("approve", request["id"])
    assert "hello" in output(client)


def test_a_rule_from_the_config_is_changed_there(world):
    world.write(world.config / "config", "[egress]\ndeny = no.test\n")
    assert "change it there" in world.run("grants", "revoke", "no.test", status=1).stderr
    assert "deny" in world.run("policy", "check", "https://no.test", status=None).stdout


@pytest.mark.parametrize(
    ("preset", "files", "hosts"),
    [
        (
            "@pip",
            {
                "bin/pip3": """case $1 in config) echo "global.extra-index-url='https://b.test'";;
                    *) echo '-i, --index-url <url>  Base URL (default https://a.test/simple). x';;
                    esac"""
            },
            ["a.test:443", "b.test:443"],
        ),
        (
            "@go",
            {"bin/go": "echo 'https://a.test|http://b.test:81,direct'; echo sum.test+key"},
            ["a.test:443", "b.test:81", "sum.test:443"],
        ),
        ("@apt", {"bin/apt-get": "echo http://a.test/debian/; echo file:/x"}, ["a.test:80"]),
        (
            "@cargo",
            {
                ".cargo/config.toml": 'registry = "sparse+https://a.test/"\n# index = "http://no"',
                ".cargo/registry/index/b.test-1f/config.json": '{"dl": "https://c.test/{crate}"}',
            },
            ["a.test:443", "b.test:443", "c.test:443"],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_package_tool_is_read(world, preset, files, hosts):
    for path, text in files.items():
        world.write(world.home / path, f"#!/bin/sh\n{text}" if "bin/" in path else text, 0o755)
    world.run("grants", "add", "--always", preset, env={"PATH": world.home / "bin"})
    assert sorted(grant["rule"] for grant in world.json("grants")) == hosts


def test_locked_grants_hold_up_one_edit_and_not_the_session(world):
    session = world.start()
    session.run("grants add", "one.test", "--always")
    with next(world.state.rglob("grants/lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "locked" in session.run("grants add", "two.test", "--always", status=1).stderr
        session.run("grants add", "three.test")
    session.run("grants add", "two.test", "--always")
    assert "two.test" in session.run("grants").stdout
