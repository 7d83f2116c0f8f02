"""--host: sessions on another machine, through a real sshd; and a machine that lies."""

import base64
import contextlib
import json
import os
import pwd
import random
import re
import shutil
import signal
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from harness import SOURCE, Session, ordinary_user, wait_until
from test_secrets import BEARER, OTHER, VALUE, Vault, assert_stored_nowhere, credentials
from two_machines import SSHD, Machines, free_port, listens

SERVE = "python3 -m http.server -b 127.0.0.1 {} >/dev/null 2>&1"


@pytest.fixture
def machines(program):
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if not SSHD:
        give_up("needs sshd, from openssh-server")
    try:
        pwd.getpwuid(ordinary_user()[0] if os.getuid() == 0 else os.getuid())
    except KeyError:
        give_up("sshd needs a real account: useradd bellglass-test")
    with contextlib.closing(Machines(program)) as made:
        yield made


def fetch(port):
    return urllib.request.urlopen(f"http://127.0.0.1:{port}/page", timeout=30).read().decode()


def wait_idle(m):
    def left():
        return m.helpers(m.here, "bellglass-dial") + m.helpers(m.there, "bellglass-serve")

    wait_until(lambda: not left(), "both ends of each link to go")


def test_subcommands_run_there(machines):
    m = machines
    m.there.write(m.there.home / ".profile", "echo noise; export PATH=$HOME/bin:$PATH\n")
    m.there.write(
        m.there.home / "bin/agent", "#!/bin/sh\npwd >&2; cat; echo x >made; exit 7", 0o755
    )
    data = random.Random(1).randbytes(3 << 20)
    done = m.run("--name", "one", "agent", input=data, status=7)
    assert done.stdout == data
    assert bytes(m.there.workspace) in done.stderr
    assert b"bellglass --host near diff one" in done.stderr
    assert (m.there.workspace / "made").stat().st_uid == m.there.uid

    assert [(s["name"], s["host"]) for s in m.json("ls")] == [("one", "near")]
    assert m.here.json("ls") == []
    assert "+x" in m.here.run("diff", "near:one").stdout
    assert "not on one" in m.here.run("diff", "near:one", "--against", "two", status=2).stderr
    assert "--host near ls" in m.run("pending", "two", status=1).stderr
    elsewhere = m.here.write(m.here.home / "only/here", "").parent
    assert "near has no directory ~/only" in m.run("true", cwd=elsewhere, status=125).stderr
    assert "no directory" not in m.run("-C", m.there.workspace, "true", cwd=elsewhere).stderr
    assert m.here.run("fork", "near:one", "--name", "two", "--", "true").stdout == "near:two\n"
    assert "--yes" in m.run("rollback", "one", "0", status=1).stderr
    terminal = m.tui("rollback", "one", "0", host="near")
    terminal.wait("made", "[y/N]")
    terminal.keys("y", "Enter")
    terminal.wait("[exit 0]")
    assert not (m.there.workspace / "made").exists()

    assert m.here.json("hosts") == [{"name": "near", "secrets": []}]
    assert m.here.run("complete", "--", "--host", "n").stdout == "near\n"
    assert "--host\n" in m.here.run("complete", "--", "--ho").stdout
    m.here.run("hosts", "rm", "near")
    assert m.here.json("hosts") == []
    wait_idle(m)


def test_a_host_that_cannot_serve_says_what_to_do(machines):
    m = machines
    assert "`ssh closed true`" in m.run("ls", host="closed", status=1).stderr
    assert "cannot name a host" in m.run("ls", host="-oProxyCommand=false", status=2).stderr
    assert "--host goes first" in m.here.run("run", "--host", "near", status=125).stderr
    assert "disk" in m.run("--reveal", "x", "true", status=125).stderr
    config = m.here.config / "config"
    m.here.write(config, '[remote "near"]\nprogram = no-such-program\n')
    assert "set remote.near.program" in m.run("true", status=125).stderr
    m.here.write(config, f'[remote "near"]\nprogram = {m.here.program}\n')
    assert m.json("ls") == []


def test_the_window_is_recorded_here_and_the_editor_runs_there(machines):
    m = machines
    editor = 'echo "$1 of $(id -u)"; read line; echo "$line" >> "$2"'
    m.there.write(m.there.home / "bin/vi", f"#!/bin/sh\n{editor}\n", 0o755)
    m.there.write(m.there.home / ".profile", "export EDITOR=$HOME/bin/vi\n")
    m.here.write("taken.cast", "mine")
    assert "exists" in m.run("--detach", "--record=taken.cast", status=125).stderr
    assert "no screen" in m.run("--record=new.cast", "true", status=125).stderr

    script = "echo x > ./-file; ln -s /etc/hostname link; echo first words; exec cat"
    terminal = m.tui("--name=s", "--record=a.cast", "sh", "-c", script, host="near")
    terminal.wait("first words", "A -file", "A link")
    terminal.prefix("v")
    terminal.keys("G", "e")
    terminal.wait("cannot edit link", "Press Enter")
    terminal.keys("Enter")
    terminal.wait("A link")
    terminal.keys("g", "e")
    terminal.wait(f"+1 of {m.there.uid}")
    terminal.type("edited\r")
    terminal.wait("+edited")
    terminal.prefix("d")
    terminal.wait("[exit 0]")

    terminal = m.here.tui("attach", "near:s")
    terminal.wait("first words")
    terminal.keys("-l", "Z")
    terminal.wait("Z")
    terminal.prefix("d")
    terminal.wait("[exit 0]")
    header, *events = map(json.loads, m.here.read("a.cast").splitlines())
    times, shown = [event[0] for event in events], "".join(event[2] for event in events)
    assert header["version"] == 2 and times == sorted(times) and 0 <= times[0] < 600
    assert "first" in shown and "edited" in shown and "Z" in shown
    assert m.there.read("-file") == "x\nedited\n" and not list(m.there.root.rglob("*.cast"))

    # A new file of that name is likely to get the same inode number.
    m.here.host("rm a.cast; echo mine > a.cast")
    terminal = m.here.tui("attach", "near:s")
    terminal.wait("recording has stopped")
    assert m.here.read("a.cast") == "mine\n"


def test_no_key_or_request_is_lost_or_doubled_across_cuts(machines, serve):
    m, server, chance = machines, serve(), random.Random(17)
    loop = f'while read l; do echo "$l" >>typed; [ "$l" != ask ] || curl -s {server.url}; done'
    terminal = m.tui(
        *server.options, "--name", "s", "sh", "-c", f"stty size; {loop}", size=(80, 24)
    )
    assert "24 80" not in terminal.wait("dev:s", "fs own")
    typed = m.there.workspace / "typed"
    m.delay(0.1)
    lines = []

    def type_line():
        lines.append(f"line {len(lines)}")
        terminal.type(lines[-1] + "\r")

    def arrived():
        return typed.exists() and len(typed.read_text().splitlines()) >= len(lines)

    for _ in range(5):
        # Keys are cut off on their way there, or their acknowledgement on its way back.
        type_line()
        time.sleep(chance.uniform(0, 0.3))
        assert m.cut()
        type_line()
        wait_until(arrived, "the keys")

    m.delay(0)
    with m.switched("down"):
        m.cut()
        terminal.wait("!reconnecting")
        terminal.type("ask\r")
    terminal.wait("wants mock.test")
    with m.switched("down"):
        m.cut()
        terminal.wait("!reconnecting")
        terminal.prefix("y")
        assert len(m.there.json("pending", "s")) == 1
    terminal.wait("hello from mock.test")
    assert typed.read_text().splitlines() == [*lines, "ask"]
    assert len(server.requests) == 1
    assert m.there.run("log", "s", "--json").stdout.count('"type":"answer"') == 1

    # Frames wait for no word from this side, so an echo takes one round trip.
    with m.switched("mute"):
        for word in "one", "two", "three":
            m.there.run("send", "s", f"unasked {word}")
            terminal.wait(f"unasked {word}")

    terminal.wait("A typed", "+unasked three")
    for pid in m.helpers(m.there, "bellglass-serve"):
        os.kill(pid, signal.SIGTERM)
    terminal.wait("Connecting afresh", "unasked three")
    terminal.keys("C-d")
    terminal.wait("bellglass diff dev:s", "[exit 0]")


def test_a_headless_run_is_whole_across_cuts(machines):
    m = machines
    run = m.here.spawn([m.here.program, "--host", "dev", "sh", "-c", "cat; seq 200000; exit 3"])
    for word in "one", "two":
        run.stdin.write(f"{word}\n")
        run.stdin.flush()
        assert run.stdout.readline() == f"{word}\n"
        assert m.cut()
    run.stdin.close()
    assert run.stdout.readline() == "1\n"
    m.cut()
    assert run.stdout.read().split() == [str(n) for n in range(2, 200001)]
    assert run.wait(30) == 3

    # A SIGTERM that was sent into a dying connection still ends it.
    run = m.here.spawn([m.here.program, "--host", "dev", "sh", "-c", "echo up; sleep infinity"])
    assert run.stdout.readline() == "up\n"
    with m.switched("mute"), m.switched("down"):
        time.sleep(0.1)  # For the relay to notice.
        run.terminate()
        m.cut()
        assert run.wait(30) == 128 + signal.SIGTERM
    assert "may run on" in run.stderr.read()


def test_a_secret_is_lent_after_approval_and_stays_off_the_disk(machines, serve):
    m, server = machines, serve()
    vault = Vault(m.here)
    request = f"{BEARER} {server.url}"
    offer = ["--secret", "example", "--allow", "mock.test", *server.options]
    for name in "one", "two":
        m.run("--detach", "--name", name, *offer, "sh", "-c", f"{request}; sleep infinity")
    [held] = m.there.sessions()[0].wait_pending()
    approve = ["approve", "one", held["id"]]

    assert "with --host" in m.there.run(*approve, status=1).stderr
    assert "has not shown" in m.run(*approve, env=vault.open, status=1).stderr
    assert "release the secret example to near" in m.run("pending", "--all").stdout
    assert "wrong passphrase" in m.run(*approve, env=vault.passphrase("no"), status=1).stderr
    assert not server.requests
    m.run(*approve, env=vault.open)
    wait_until(lambda: credentials(server) == [f"Bearer {VALUE}"])

    # The other session has to ask for itself. The board has it, beside one of this machine's.
    m.here.start("--name", "local")
    terminal = m.here.tui("board", size=(100, 30))
    terminal.wait("local", "near:one", "release the secret example to near")
    terminal.keys("/", "near:two", "Enter")
    terminal.keys("Enter")
    terminal.wait("near:two  confined", "release the secret")
    terminal.prefix("y")
    terminal.wait("Unlock the vault to release the secret example to near", "gets none")
    terminal.keys("fixture", "Enter")
    terminal.wait("hello from mock.test")

    both = f'{request} && TOKEN=$OWN && {request} && echo "$OWN"'
    grants = ["--grant", "example", "--grant", "OWN@mock.test", *server.options]
    assert OTHER not in m.run(*grants, "sh", "-c", both, env={**vault.open, "OWN": OTHER}).stdout
    assert credentials(server) == [f"Bearer {value}" for value in (VALUE, VALUE, VALUE, OTHER)]
    m.run("hibernate", "one", "--restart")
    for value in VALUE, OTHER:
        assert_stored_nowhere(m.there, value)
    m.run("resume", "one")
    assert Session(m.there, "one").wait_pending()[0]["secret"] == "example"


def test_published_ports_arrive_here(machines):
    m, first, second = machines, free_port(), free_port()
    m.there.write("page", "served")
    script = f"{SERVE.format(8000)} & while read p; do {SERVE.format('$p')} & done"
    m.run("--detach", "--name", "s", "--publish", f"{first}:8000", "sh", "-c", script, host="dev")
    session = m.there.sessions()[0]
    wait_until(lambda: session.sh("curl -s 127.0.0.1:8000", status=None).returncode == 0)
    assert fetch(first) == "served"
    assert m.cut()
    assert fetch(first) == "served"
    assert "choose another" in m.run("publish", "s", f"{first}:8000", status=1).stderr
    m.run("close-port", "s", "8000")
    wait_until(lambda: not listens(first), "the port to close")

    closed = m.run("--detach", "--network", "none", "--publish", first, "sleep", "infinity")
    assert "can forward no port" in closed.stderr
    m.run("publish", "s", f"{second}:8000")
    assert fetch(second) == "served"
    terminal = m.tui("attach", "s", host="near")
    terminal.wait("near:s")
    terminal.keys("8123", "Enter")
    terminal.wait("publish port 8123 of near on this machine?")
    assert not listens(8123)
    terminal.prefix("y")
    terminal.wait("http://localhost:8123")
    assert fetch(8123) == "served"
    assert all(port["remote"] for port in session.json("ports"))
    terminal.prefix("d")
    terminal.wait("bellglass attach near:s", "[exit 0]")
    session.run("stop")
    wait_idle(m)
    assert not listens(second)


def test_the_guide(machines):
    m = machines
    m.there.write(m.there.home / ".profile", "PATH=$HOME/bin:$PATH\n")
    m.there.write(
        m.there.home / "bin/claude", '#!/bin/sh\necho "with $SHOP_TOKEN" >>cart.py', 0o755
    )
    env = {
        "PATH": f"{m.here.program.parent}:{m.here.env['PATH']}",
        "BELLGLASS_PASSPHRASE_FILE": m.here.write(m.here.root / "words", "correct horse\n"),
        "SHOP_TOKEN": VALUE,
        "ANTHROPIC_API_KEY": OTHER,
    }
    page = (SOURCE / "docs/guide/remote.md").read_text()
    shown = m.here.host("".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)), env=env)
    assert "+with" in shown
    assert re.search(r"publish +8080 +3000", shown)
    assert m.there.read("cart.py").count("with") == 3


class Liar:
    """This machine, with a vault of which `example` was offered to a host that lies."""

    KEY = base64.b64encode(bytes(range(1, 33))).decode()

    def __init__(self, world):
        self.world, self.vault = world, Vault(world)
        self.vault.add("other", "--env", "OTHER", "--host", "other.test")
        world.write(world.state / "hosts.json", (SOURCE / "tests/fixtures/hosts/1").read_text())
        self.program = shutil.copy(Path(__file__).with_name("lying_host.py"), world.root)
        self.log = world.root / "script.log"

    def env(self, script):
        path = self.world.write(self.world.root / "script", json.dumps(script))
        self.log.unlink(missing_ok=True)
        return {"BELLGLASS_SSH": f"{sys.executable} -IS {self.program} {path}", **self.vault.open}

    def run(self, script, *args, **options):
        return self.world.run("--host", "dev", *args, env=self.env(script), **options)

    def heard(self):
        return self.log.read_bytes().decode(errors="replace")


def row(kind, **members):
    return {"id": 1, "kind": kind, "verdict": "pending", "subject": "a.test:443", **members}


def event(name, data):
    return {"event": name, "data": data}


def test_a_host_that_lies_gets_no_secret_and_no_port(world):
    liar, port = Liar(world), free_port()

    def approve(shown, now, wanted, status=1):
        liar.run({"pending": [{"data": [shown]}]}, "pending", "s")
        reply = {"error": "locked", "secret": "example", "key": Liar.KEY, **wanted}
        script = {"egress": [{"data": {"rows": [now]}}], "approve": [reply]}
        return liar.run(script, "approve", "s", "1", status=status).stderr

    net, example, other = row("net"), row("secret", secret="example"), row("secret", secret="other")
    release = {"need": "release"}
    for shown, now, wanted, said in [
        (net, net, release, "did not show"),
        (net, {**net, "secret": "example", "here": "x"}, release, "did not show"),
        (net, example, release, "has not shown"),
        (example, example, {**release, "secret": "other"}, "did not show"),
        (other, other, {**release, "secret": "other"}, "have not offered"),
        (example, example, {"need": "passphrase"}, "no passphrase is sent"),
        (net, row("publish", port=port), {}, "has not shown"),
    ]:
        assert said in approve(shown, now, wanted)
        assert '"box"' not in liar.heard()
        assert "fixture" not in liar.heard()
    assert not listens(port)
    approve(example, example, release)
    assert '"box"' in liar.heard()

    # A start is told only of what was offered, and has no value unless it is granted now.
    def borrow(name, *options):
        asked = event("borrow", {"names": [name], "key": Liar.KEY})
        script = {"command": [event("streams", [1, 2, 3]), asked]}
        liar.run({**script, "lend": [event("exit", {"status": 0})]}, *options, "true")
        return liar.heard()

    assert "other.test" not in borrow("other", "--grant", "example")
    assert '"box"' not in borrow("example")
    assert "mock.test" in liar.heard()
    assert '"box"' in borrow("example", "--grant", "example")

    old = {"command": [event("refused", {"version": "0.0.1\033[2J"})]}
    terminal = world.tui("--host", "dev", "ls", env=liar.env(old))
    terminal.wait("dev has bellglass 0.0.1\\x1b[2J", "same version", "[exit 1]")


def test_a_request_cannot_be_swapped_under_the_key(world):
    liar = Liar(world)
    sessions = [{"name": "s", "state": "running", "requests": 1, "activity": "waiting"}]
    secret, unmarked = row("secret", secret="example"), {"id": 2, "kind": "net"}
    history = [
        [row("net"), unmarked, {**secret, "id": 3}, {**unmarked, "id": "4"}],
        [{**row("net"), "id": 3}],
        [{**secret, "id": n, "text": f"swap {n}"} for n in (1, 2, 3)],
    ]
    odd = [{"name": "../x"}, 7, {"name": "t", "id": 1}]
    script = {
        "roster": [event("sessions", [*sessions, *odd])],
        "watch": [event("pending", requests) for requests in history],
        "approve": [{"error": "locked", "need": "release", "secret": "example", "key": Liar.KEY}],
    }
    terminal = world.tui("board", env=liar.env(script))
    screen = terminal.wait("dev:s", "dev:t", "swap 1", "swap 2", "swap 3")
    assert "../x" not in screen
    assert "release the" not in screen
    # The key is refused until the request could have been read.
    wait_until(lambda: terminal.keys("Home", "y") or "nothing was released" in terminal.screen())
    assert '"box"' not in liar.heard()


def test_the_egress_pane_and_the_vault_dialog_hold_against_a_liar(world):
    liar = Liar(world)
    secret = row("secret", secret="example", subject="pypi.org:443" + " " * 200)
    script = {
        "roster": [event("sessions", [{"name": "s", "state": "running"}])],
        "watch": [event("egress", {"rows": [secret]})],
        "approve": [{"error": "locked", "need": "release", "secret": "example", "key": Liar.KEY}],
    }
    script["approve"].append(event("exit", {"status": 0}))
    terminal = world.tui("board", env={"BELLGLASS_SSH": liar.env(script)["BELLGLASS_SSH"]})
    terminal.wait("dev:s")
    terminal.keys("Home", "Enter")
    assert "example" not in terminal.wait("pypi.org:443")
    terminal.prefix("e")
    terminal.keys("y")
    terminal.wait("release the secret example to dev")
    assert '"approve"' not in liar.heard()
    terminal.keys("y")
    # The session's end does not send the rest of a passphrase elsewhere.
    terminal.wait("gets none")
    terminal.keys("fixture", "Enter")
    terminal.wait("dev:s has ended")
    wait_until(lambda: '"box"' in liar.heard(), "the release")


def test_a_crowded_host_leaves_the_window_its_descriptors(world):
    liar = Liar(world)
    crowd = [{"name": f"s{n}", "state": "running", "requests": 1} for n in range(1100)]
    env = liar.env({"roster": [event("sessions", crowd)]})
    command = ["sh", "-c", 'ulimit -n 1024; exec "$0" board', world.program]
    terminal = world.terminal(command, env=env)
    terminal.wait("dev:s0")
    terminal.keys("q")
    terminal.wait("[exit 0]")
