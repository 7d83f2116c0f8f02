"""The request bar, the egress pane, grants and the passphrase prompt."""

import re

from harness import wait_until
from panes import bar, command, enter, start, wait_bar

FETCH = "curl -sS http://{}/"


def waiting(session):
    return [request["host"] for request in session.json("pending")]


def test_typing_and_pasting_never_answer_but_the_prefix_does(world, serve):
    server = serve(tls=False)
    terminal, session = start(world, *server.options)
    enter(terminal, "cat > typed")
    fetch = session.spawn(FETCH.format(server.host))
    wait_bar(
        terminal, "curl wants mock.test:80", "^] then  y this session  1 once  a always  n deny"
    )
    enter(terminal, "yay 1")
    terminal.type("\x1b[200~yay \x1dy\n\x1b[201~")
    wait_until(lambda: world.read("typed") == "yay 1\nyay \x1dy\n", "the keys to arrive")
    assert waiting(session) == ["mock.test"] and server.connections == 0
    terminal.prefix("y")
    assert fetch.stdout.read() == "hello from mock.test\n"
    terminal.wait("✓ mock.test:80", "1 allowed", "Allowed mock.test:80 for this session")


def test_one_request_settles_many_and_a_denied_row_is_allowed_later(world, serve):
    server = serve(tls=False)
    terminal, session = start(world, *server.options)
    fetch = session.spawn("curl -sS -Z --parallel-immediate 'http://mock.test/[1-50]'")
    assert " of " not in bar(terminal.wait("? mock.test:80", "×50"))
    terminal.prefix("n")
    terminal.wait("✗ mock.test:80")
    fetch.communicate()
    assert server.connections == 0
    terminal.prefix("e")
    terminal.keys("y")
    terminal.wait("✓ mock.test:80")
    assert session.sh(FETCH.format(server.host)).stdout == "hello from mock.test\n"


def test_a_long_name_keeps_its_domain_and_port_in_60_columns(world):
    terminal, session = start(world, size=(60, 24))
    host = "api.github.com." + "a" * 60 + "." + "b" * 60 + ".example.org"
    session.spawn(f"curl -s http://{host}:8443/")
    shown = wait_bar(terminal, "example.org:8443", "y this session", "n deny")
    assert "…bbb" in shown.splitlines()[1] and "github" not in shown.splitlines()[1]
    terminal.wait(re.compile(r"│ \? …b+\.example\.org:8443"))
    terminal.prefix("i")
    assert host in re.sub(r"[│\s]", "", terminal.wait("details"))


def test_an_answer_never_lands_on_a_request_that_took_anothers_place(world):
    terminal, session = start(world)
    for count, host in enumerate(["first.test", "second.test", "third.test"], 1):
        session.spawn(FETCH.format(host))
        first = session.wait_pending(count)[0]
    wait_bar(terminal, "wants first.test:80", "1 of 3")
    terminal.keys("C-]")
    wait_bar(terminal, ". next")
    session.run("deny", first["id"])
    wait_bar(terminal, "wants second.test:80")
    terminal.keys("y")
    wait_bar(terminal, "Not answered")
    assert waiting(session) == ["second.test", "third.test"]
    terminal.prefix(".")
    wait_bar(terminal, "wants third.test:80", "2 of 2")

    def denied():
        terminal.prefix("n")
        screen = terminal.wait(re.compile("Not answered|Denied third"))
        return "Denied third" in screen

    wait_until(denied, "the pause after a swap to pass")
    assert waiting(session) == ["second.test"]


def test_requests_in_a_background_window_ring_once(world):
    terminal, session = start(world)
    bells = world.write(world.root / "bells", "")
    terminal.tmux("pipe-pane", f"cat >> {bells}")
    for count in 1, 2, 3:
        session.spawn(FETCH.format(f"host{count}.test"))
    wait_bar(terminal, "1 of 3")
    wait_until(lambda: b"3" in bells.read_bytes().rpartition(b"wants")[2], "the output")
    without_titles = re.sub(rb"\x1b\][012];[^\a\x1b]*\a", b"", bells.read_bytes())
    assert without_titles.count(b"\a") == 1


def test_a_look_alike_name_is_shown_as_punycode_with_a_warning(world):
    terminal, session = start(world)
    session.spawn(FETCH.format("xn--pple-43d.com"))
    assert "├ ! " in wait_bar(terminal, "wants xn--pple-43d.com:80")


def test_grants_are_added_edited_and_revoked(world):
    terminal, session = start(world)
    session.spawn(FETCH.format("kept.test"))
    wait_bar(terminal, "wants kept.test:80")
    terminal.prefix("a")
    wait_bar(terminal, "always in this project")
    terminal.prefix("g")
    terminal.wait(re.compile(r"✓ allow +always +kept.test"))
    terminal.keys("e", "C-u")
    enter(terminal, "GET other.test/docs")
    terminal.wait(re.compile(r"✓ allow +always +GET other.test/docs"))
    terminal.keys("x", "y")
    terminal.wait("No rules yet")
    command(terminal, "block ads.test")
    terminal.wait(re.compile(r"✗ deny +session +ads.test"))
    assert [g["rule"] for g in session.connect().get("grants")] == ["ads.test"]


def test_the_passphrase_is_asked_with_the_agent_hidden_and_never_reaches_it(world, serve):
    server = serve()
    env = {"BELLGLASS_PASSPHRASE_FILE": world.write(world.root / "phrase", "open sésame\n")}
    world.run("vault", "init", env=env)
    add = ("vault", "add", "api", "--env", "TOKEN", "--host", server.host)
    world.run(*add, input="real-made-up-token-0123456789\n", env=env)
    terminal, session = start(world, *server.options, "--secret", "api", "--allow", server.host)
    enter(terminal, "echo visible$((1+1)); cat > typed")
    fetch = session.spawn(f'curl -sS -H "Authorization: Bearer $TOKEN" {server.url}')
    assert "Passphrase" not in terminal.wait("visible2", "y this session")
    terminal.type("\x1dytyped ahead\r")
    assert "visible2" not in terminal.wait("Passphrase:", "✗")
    terminal.keys("Escape")
    terminal.wait("visible2", "the request still waits")
    terminal.prefix("y")
    terminal.wait("Passphrase:")
    terminal.type("open sésamx\x7fe")
    assert "sésam" not in terminal.screen()
    terminal.keys("Enter")
    assert fetch.stdout.read() == "hello from mock.test\n"
    assert server.requests[0].headers["authorization"] == "Bearer real-made-up-token-0123456789"
    terminal.wait("visible2", "key api")
    enter(terminal, "after")
    wait_until(lambda: world.read("typed") == "after\n", "only the later line")


def test_a_port_that_listens_inside_is_offered_and_its_address_named(world):
    terminal, session = start(world)
    session.spawn("exec python3 -m http.server --bind 127.0.0.1 38417")
    wait_bar(terminal, "listens on port 38417; publish it on localhost? ", "y allow  n deny")
    terminal.prefix("y")
    wait_bar(terminal, "localhost:38417")
    assert "Directory listing" in world.host("curl -s localhost:38417")


def test_a_request_shows_its_command_method_and_path_and_can_be_allowed_for_just_those(
    world, serve
):
    server = serve(tls=False)
    terminal, session = start(world, *server.options)
    fetch = session.spawn("curl -sS http://mock.test/docs/a")
    wait_bar(terminal, "GET /docs/a", " B held", "curl -sS http://mock.test/docs/a")
    command(terminal, "allow 10m GET /docs/")
    assert fetch.stdout.read() == "hello from mock.test\n"
    session.spawn("curl -sS -d x http://mock.test/docs/a")
    wait_bar(terminal, "POST /docs/a")
    terminal.prefix("g")
    terminal.wait(re.compile(r"GET mock.test:80/docs +until "))
