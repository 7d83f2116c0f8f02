"""Forwarded ports: --publish, --host-port, their subcommands and their offers."""

import contextlib
import os
import socket
import subprocess

import pytest
from harness import wait_until
from rows import world_of
from slow_rows import contained_cases
from wire_servers import RawServer, python, read_all

SHOUT = """
import socket
family = socket.AF_INET6 if ":" in "{0}" else socket.AF_INET
server = socket.create_server(("{0}", 3000), family=family)
print("listening")
while True:
    with server.accept()[0] as peer:
        peer.sendall(peer.makefile("rb").read().upper())"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def shout_inside(session, address="127.0.0.1"):
    assert session.spawn(python(SHOUT.format(address))).stdout.readline() == "listening\n"


def call(port, words=b"hello", address="127.0.0.1"):
    with socket.create_connection((address, port), timeout=30) as peer:
        peer.sendall(words)
        peer.shutdown(socket.SHUT_WR)
        return read_all(peer)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_published_port_reaches_a_server_inside(each_world, address):
    port = free_port()
    session = each_world.start("--publish", f"{port}:3000")
    shout_inside(session, address)
    assert call(port, b"a" * 3_000_000, address) == b"A" * 3_000_000


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to be two users")
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_other_users_cannot_reach_a_published_port(world, address):
    def answer(uid):
        script = f"import socket; s = socket.create_connection(('{address}', {port}))"
        script += "; s.send(b'hi'); s.shutdown(1); print(s.recv(9))"
        argv = ["/usr/bin/python3", "-c", script]
        return subprocess.run(argv, user=uid, cwd="/", capture_output=True, check=False).stdout

    for allowed in (False, True):
        world.write(world.config / "config", f"[ports]\nother-users = {allowed}\n")
        port = free_port()
        session = world.start("--publish", f"{port}:3000")
        shout_inside(session)
        assert b"HI" in answer(world.uid)
        assert (b"HI" in answer(4243)) == allowed
        assert ("ports.other-users" in str(session.journal("notice"))) != allowed


def test_a_port_is_published_and_closed_mid_session(world):
    port, session = free_port(), world.start()
    shout_inside(session)
    assert session.json("ports") == [{"kind": "listening", "host_port": None, "port": 3000}]
    with pytest.raises(ConnectionRefusedError):
        call(port)
    session.run("publish", f"{port}:3000")
    assert session.json("ports") == [{"kind": "publish", "host_port": port, "port": 3000}]
    assert call(port) == b"HELLO"
    session.run("close-port", "3000")
    with pytest.raises(ConnectionRefusedError):
        call(port)
    assert [entry["state"] for entry in session.journal("port")] == ["open", "closed"]
    assert "not forwarded" in session.run("close-port", "3000", status=1).stderr


def test_a_host_port_is_out_of_reach_until_granted(each_world, serve):
    server = serve(tls=False)
    done = each_world.sh(f"curl -s localhost:{server.port}", status=7)
    assert f"--host-port {server.port}" in done.stderr and server.connections == 0
    done = each_world.sh("curl -s localhost:5432", "--host-port", f"{server.port}:5432")
    assert done.stdout == "hello from localhost:5432\n"


def test_closing_a_host_port_ends_its_connections(world):
    with RawServer(read_all, 1) as server:
        session = world.start("--host-port", f"{server.port}:5432")
        script = 'import socket; socket.create_connection(("::1", 5432)).recv(1)'
        client = session.spawn(python(script))
        wait_until(lambda: server.connections, "the connection")
        session.run("close-port", "5432")
        assert "ConnectionResetError" in client.communicate()[1]


def test_past_the_limit_a_forwarded_connection_is_closed_at_once(world):
    script = """
import socket
peers = [socket.create_connection(("127.0.0.1", 5432)) for _ in range(257)]
print(peers[-1].recv(1))"""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as server:
        done = world.sh(python(script), "--host-port", f"{server.getsockname()[1]}:5432")
    assert done.stdout == "b''\n" and "at most 256" in done.stderr


def test_a_host_port_that_is_tried_is_offered(world, serve):
    server, session = serve(tls=False), world.start()
    session.sh(f"curl -s localhost:{free_port()}; curl -s localhost:{server.port}", status=7)
    (request,) = session.wait_pending()
    assert (request["kind"], request["port"], request["program"]) == (
        "host-port",
        server.port,
        "curl",
    )
    session.run("approve", str(request["id"]))
    assert session.sh(f"curl -s localhost:{server.port}").stdout.startswith("hello")


def test_a_port_that_listens_inside_is_offered(world):
    session = world.start()
    session.sh(python('import socket; socket.create_server(("", 3001))'))
    shout_inside(session)
    (request,) = session.wait_pending()
    assert (request["kind"], request["port"]) == ("publish", 3000)
    session.run("approve", str(request["id"]))
    assert call(session.json("ports")[0]["host_port"]) == b"HELLO"


@pytest.mark.parametrize("case", [c for c in contained_cases() if not c.values[0][0].shares_kernel])
def test_a_port_is_offered_under_another_kernel_too(program, case):
    row, who = case
    with world_of(program, who) as world:
        session = world.start("--row", row.name)
        shout_inside(session)
        (request,) = session.wait_pending()
        assert (request["kind"], request["port"]) == ("publish", 3000)
        session.run("approve", str(request["id"]))
        assert call(session.json("ports")[0]["host_port"]) == b"HELLO"


def test_offers_go_on_however_many_were_answered(world):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(70)]
        session = world.start()
        control = session.connect()
        dial = "import socket, sys; H = '127.0.0.1'\n"
        dial += "for p in sys.stdin: socket.socket().connect_ex((H, int(p)))"
        dialler = session.spawn(f'exec python3 -c "{dial}"')
        for port in [server.getsockname()[1] for server in servers]:
            print(servers[0].getsockname()[1], port, sep="\n", file=dialler.stdin, flush=True)
            (request,) = wait_until(lambda: control.get("pending"), f"an offer of {port}")
            assert request["port"] == port
            assert "error" not in control.call("deny", id=request["id"])


@pytest.mark.parametrize("offered", [True, False])
def test_a_random_port_is_offered_unless_that_is_turned_off(world, offered):
    world.write(world.config / "config", f"[ports]\noffer-random = {offered}\n")
    session = world.start()
    script = 'import socket, time; s = socket.create_server(("", 40000)); print(); time.sleep(999)'
    session.spawn(python(script)).stdout.readline()
    shout_inside(session)
    ports = [request["port"] for request in session.wait_pending(1 + offered)]
    assert sorted(ports) == [3000, 40000][: 1 + offered]


def test_what_cannot_be_forwarded_is_refused_with_the_reason(world, serve):
    def refusal(*options):
        return world.sh("true", *options, status=125).stderr

    taken = serve(tls=False).port
    assert "[HOSTPORT:]PORT" in refusal("--publish", "80:0")
    assert f"HOSTPORT:{taken}" in refusal("--publish", taken)
    assert "--network none" in refusal("--network", "none", "--host-port", "5432")
    assert "shares the host's ports" in refusal("--row", "process", "--publish", "3000")
    port = free_port()
    assert "the other way" in refusal("--publish", port, "--host-port", port)
    world.write(world.config / "config", f"[ports]\npublish = {taken}\n")
    assert "Address already in use" in world.sh("true").stderr


def test_ports_and_the_gate_work_when_the_sandbox_answers_late(world, serve):
    server, port = serve(tls=False), free_port()
    session = world.start("--row", "test-slow", *server.options, "--allow", "mock.test")
    shout_inside(session)
    assert session.json("ports") == [{"kind": "listening", "host_port": None, "port": 3000}]
    assert "choose another" in session.run("host-port", f"{server.port}:3000", status=1).stderr
    session.run("publish", f"{port}:3000")
    assert call(port) == b"HELLO"
    session.run("host-port", f"{server.port}:5432")
    done = session.sh(f"curl -s localhost:5432 {server.url}")
    assert done.stdout == "hello from localhost:5432\nhello from mock.test\n"
    assert [entry["program"] for entry in session.journal("net")] == ["curl"]
