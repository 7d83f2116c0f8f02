"""The gate on the wire: capture, holding, and the checks that no client gets around."""

import hashlib
import json
import os
import random
import signal
import socket
import struct
from pathlib import Path

import pytest
from harness import wait_until
from wire_servers import REAL, RawServer, granted, python, read_all, read_head

RAW = """
import socket, ssl, sys
def exchange(peer, request):
    peer.sendall(request)
    return b"".join(iter(lambda: peer.recv(65536), b"")).decode()
def plain(request):
    return exchange(socket.create_connection(("mock.test", 80)), request)
def secure(request):
    peer, context = socket.create_connection(("mock.test", 443)), ssl.create_default_context()
    return exchange(context.wrap_socket(peer, server_hostname="mock.test"), request)
"""


def gate_pid(session):
    found = [pid for pid, name in session.processes().items() if name == "bellglass-gate"]
    return found[0] if found else None


def test_tls_without_a_secret_passes_untouched(each_world, serve, ca):
    server = serve()
    own = each_world.write("own.pem", ca.path.read_text())
    script = f"curl -sS --noproxy '*' --cacert {own} --capath /nonexistent {server.url}"
    done = each_world.sh(script, *server.options, "--allow", "mock.test")
    assert done.stdout == "hello from mock.test\n"


@pytest.mark.parametrize("tls", [False, True])
def test_a_denied_client_is_told_who_refused(world, serve, tls):
    server = serve(tls=tls)
    done = world.sh(f"curl -sS --fail-with-body {server.url}", *server.options, status=22)
    assert f"bellglass refused mock.test:{443 if tls else 80}: " in done.stdout
    assert server.connections == 0


def test_ssh_and_psql_are_told_in_their_own_words(world):
    script = """
import socket, struct
ssh = socket.create_connection(("git.test", 22)); ssh.sendall(b"SSH-2.0-test\\r\\n")
pg = socket.create_connection(("db.test", 5432)); pg.sendall(struct.pack("!II", 8, 80877103))
print(ssh.makefile("rb").read(), pg.recv(1))
pg.sendall(struct.pack("!IIB", 9, 196608, 0)); print(pg.makefile("rb").read())"""
    out = world.sh(python(script)).stdout
    assert "SSH-2.0-bellglass" in out and "bellglass refused git.test:22" in out
    assert "SFATAL" in out and "Mbellglass refused db.test:5432" in out


def test_a_held_connection_goes_on_and_one_that_gave_up_never_leaves(world, serve):
    server = serve(tls=False)
    session = world.start(*server.options)
    quitter = session.spawn(python(RAW + """
peer = socket.create_connection(("mock.test", 80))
peer.sendall(b"GET /gave-up HTTP/1.1\\r\\nHost: mock.test\\r\\n\\r\\n")
import os, time
while not os.path.exists("quit"): time.sleep(0.01)"""))  # fmt: skip
    wait_until(lambda: session.wait_pending()[0].get("path") == "/gave-up", "the path to show")
    world.write("quit", "")
    quitter.wait()
    wait_until(lambda: any(e["verdict"] == "missed" for e in session.journal("net")), "missed")
    patient = session.spawn(f"curl -sS {server.url}/waited")
    wait_until(lambda: session.wait_pending()[0]["waiting"] == 1, "the second client")
    assert server.connections == 0
    session.run("approve", str(session.wait_pending()[0]["id"]))
    assert patient.communicate()[0] == "hello from mock.test\n"
    assert [r.path for r in server.requests] == ["/waited"]


def test_a_server_may_speak_first_and_a_client_may_half_close(world):
    def talk(peer):
        peer.sendall(b"220 ready\n")
        peer.sendall(read_all(peer).upper())

    script = """
import socket
peer = socket.create_connection(("mock.test", 25))
print(peer.recv(99)); peer.sendall(b"last words"); peer.shutdown(socket.SHUT_WR)
print(peer.makefile().read())"""
    with RawServer(talk, 25) as server:
        done = world.sh(python(script), *server.options, "--allow", "mock.test:25")
    assert done.stdout == "b'220 ready\\n'\nLAST WORDS\n"


def test_a_busy_stream_is_whole_and_counted_past_a_slow_reader_and_urgent_data(world):
    data = random.Random(1).randbytes(24 << 20)

    def talk(peer):
        peer.sendall(data[: 12 << 20])
        peer.send(b"!", socket.MSG_OOB)
        peer.sendall(data[12 << 20 :])

    script = """
import hashlib, socket
peer, seen = socket.socket(), hashlib.sha256()
peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
peer.connect(("mock.test", 7))
for part in iter(lambda: peer.recv(1000), b""): seen.update(part)
print(seen.hexdigest())"""
    with RawServer(talk, 7) as server:
        session = world.start(*server.options, "--allow", "mock.test:7")
        assert session.sh(python(script)).stdout.strip() == hashlib.sha256(data).hexdigest()
        control = session.connect()
        wait_until(lambda: f'"received": {len(data)}' in json.dumps(control.get("egress")))


def test_a_few_letters_without_a_newline_get_their_reply(world):
    script = """
import socket
for word in b"ping", b"PING":
    peer = socket.create_connection(("mock.test", 7)); peer.sendall(word); print(peer.recv(9))"""
    with RawServer(lambda peer: peer.sendall(peer.recv(9)), 7) as server:
        done = world.sh(python(script), *server.options, "--allow", "mock.test:7")
    assert done.stdout == "b'ping'\nb'PING'\n"


def test_ipv6_works_on_both_sides(world):
    def talk(peer):
        read_head(peer)
        peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nsix")

    with RawServer(talk, 80, address="::1") as server:
        done = world.sh("curl -6 -sS http://mock.test", *server.options, "--allow", "mock.test")
    assert done.stdout == "six"


def test_dns_over_tcp_gives_the_same_address(world):
    script = """
import socket
query = b"ab\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0\\1x\\4test\\0\\0\\1\\0\\1"
peer = socket.create_connection(("203.0.113.53", 53))
peer.sendall((len(query).to_bytes(2, "big") + query) * 2); peer.shutdown(socket.SHUT_WR)
replies = peer.makefile("rb").read()
print(socket.inet_ntoa(replies[-4:]) == socket.gethostbyname("x.test"), replies.count(b"test"))"""
    assert world.sh(python(script)).stdout == "True 2\n"


def test_quic_fails_at_once_and_is_journalled(world):
    script = """
import socket
peer = socket.socket(type=socket.SOCK_DGRAM); peer.settimeout(20); peer.connect(("quic.test", 443))
try: peer.send(b"initial"); peer.recv(1)
except (ConnectionError, PermissionError): print("refused")"""
    assert world.sh(python(script)).stdout == "refused\n"
    assert [(e["host"], e["port"]) for e in world.sessions()[0].journal("udp")] == [
        ("quic.test", 443)
    ]


def test_another_name_in_the_sni_is_refused(world, serve):
    server = serve()
    script = "curl -sS --connect-to other.test:443:mock.test:443 https://other.test; true"
    done = world.sh(script, *server.options, "--allow", "mock.test")
    assert "names another host, other.test" in done.stdout
    assert server.requests == []


def test_a_hello_whose_name_cannot_be_read_never_reaches_the_server(world, serve):
    server = serve()
    script = f"""{RAW}
peer = socket.create_connection(("mock.test", 443))
peer.sendall(bytes.fromhex("16 0301 0008 01 000004 0303 ffff"))
peer.shutdown(socket.SHUT_WR)
peer.recv(1)"""
    done = world.sh(python(script), *server.options, "--allow", "mock.test")
    assert "ClientHello cannot be read" in done.stderr and server.connections == 0


@pytest.mark.parametrize("tls", [False, True])
def test_no_spelling_of_another_host_gets_through(world, serve, tls):
    server = serve(tls=tls)
    options, env = granted(server)
    script = f"""{RAW}
import os
send = {"secure" if tls else "plain"}
key = b"Authorization: " + os.environ["TOKEN"].encode() + b"\\r\\n\\r\\n"
ours = b" HTTP/1.1\\r\\nHost: mock.test\\r\\n"
for request in [
    b"GET /no HTTP/1.1\\r\\nHost: other.test\\r\\n",
    b"\\r\\nGET /no HTTP/1.1\\r\\nHost: mock.test@other.test\\r\\n",
    b"GET /no HTTP/1.1\\r\\n",
    b"GET /no" + ours + b"Host: other.test\\r\\n",
    b"GET http://other.test/no" + ours,
    b"CONNECT other.test:443" + ours,
    b"POST /no" + ours + b"Content-Length: 0\\r\\nContent-Length: 9\\r\\n",
    b"POST /no" + ours + b"Content-Length: 9\\r\\nTransfer-Encoding: chunked\\r\\n",
    b"GET /no" + ours + b"X: y\\r\\n" * 300,
    b"GET /yes" + ours + b"\\r\\nGET /no HTTP/1.1\\r\\nHost: other.test\\r\\n",
]:
    print(*(l[9:30].strip() for l in send(request + key).split("\\n") if l.startswith("HTTP/")))"""
    lines = world.sh(python(script), *options, "--allow", "mock.test", env=env).stdout.splitlines()
    assert [line[:3] for line in lines] == "403 403 400 400 403 403 400 400 431 200".split()
    assert all(line.endswith(" bellglass refused") for line in lines)
    assert [r.path for r in server.requests] == ["/yes"]


def test_a_request_line_that_is_dribbled_out_is_still_checked(world):
    script = """
import socket
peer = socket.create_connection(("mock.test", 8080)); peer.sendall(b"GET /"); peer.recv(1)
peer.sendall(b" HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n"); print(peer.recv(999))"""

    def talk(peer):
        heard.append(peer.recv(99))
        peer.sendall(b"!")
        heard.append(peer.recv(99))

    heard = []
    with RawServer(talk, 8080) as server:
        done = world.sh(python(script), *server.options, "--allow", "mock.test:8080")
        wait_until(lambda: server.results, "the server's connection to end")
    assert "403 bellglass refused" in done.stdout
    assert b"".join(heard) == b"GET /"


def test_an_upgrade_cannot_lead_out_of_sight(world, serve):
    server = serve(tls=False)
    world.sh(f"curl -fsS --http2 {server.url}", *server.options, "--allow", "mock.test")
    assert server.requests[0].headers["upgrade"] is None


@pytest.mark.parametrize("fault", ["unknown issuer", "wrong name"])
def test_a_server_with_a_bad_certificate_gets_no_secret(world, serve, ca, fault):
    server = serve("mock.test" if fault == "unknown issuer" else "other.test")
    options = ["--connect-to", f"mock.test:443:127.0.0.1:{server.port}"]
    options += ["--upstream-ca", ca.path] if fault == "wrong name" else []
    script = 'curl -sSk -H "Authorization: Bearer $TOKEN" https://mock.test'
    done = world.sh(script, *options, "--grant", "TOKEN@mock.test", env={"TOKEN": REAL})
    assert "certificate does not verify" in done.stdout and "--upstream-ca" in done.stdout
    assert server.requests == []


@pytest.mark.parametrize("kept", ["hashed", "in the bundle alone"])
def test_the_systems_roots_are_trusted(world, serve, ca, kept):
    server = serve()
    world.write(world.home / "certs/ca-certificates.crt", ca.path.read_text() * (kept != "hashed"))
    if kept == "hashed":
        name = world.host(f"openssl x509 -hash -noout -in '{ca.path}'").strip()
        world.write(world.home / f"certs/{name}.0", ca.path.read_text())
    script = f"""mount --bind ~/certs /etc/ssl/certs
        exec setpriv --inh-caps=-all --ambient-caps=-all {world.program} --row process \\
            {" ".join(server.options[:2])} --grant TOKEN@mock.test curl -sS {server.url}"""
    apart = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", script]
    assert world.call(apart, env={"TOKEN": REAL}).stdout == "hello from mock.test\n"


def test_a_redirect_carries_only_the_placeholder(world, serve):
    other = serve("other.test")
    server = serve(respond=lambda h, r: h.reply("", 302, {"Location": other.url}))
    options, env = granted(server)
    script = f'curl -fsS -L --location-trusted -H "Authorization: $TOKEN" {server.url}; echo $TOKEN'
    done = world.sh(script, *options, *other.options, "--allow", "other.test", env=env)
    assert server.requests[0].headers["authorization"] == REAL
    assert other.requests[0].headers["authorization"] == done.stdout.split()[-1] != REAL


def test_no_secret_goes_without_tls_or_without_an_sni(world, serve):
    secure, plain = serve(), serve(tls=False)
    options, env = granted(secure)
    script = f"""
        curl -fsS -H "Authorization: $TOKEN" {plain.url}
        address=$(getent ahostsv4 mock.test | cut -d' ' -f1 | head -n1)
        curl -fsSk -H "Authorization: $TOKEN" -H "Host: mock.test" https://$address"""
    world.sh(script, *options, *plain.options, "--allow", "mock.test", env=env)
    sent = [r.headers["authorization"] for r in plain.requests + secure.requests]
    assert len(sent) == 2 and REAL not in sent


def own_internet(world, script, *options):
    helper = world.write("internet.py", Path(__file__).with_name("own_internet.py").read_text())
    apart = ["unshare", "--map-current-user", "--keep-caps", "--net", "--mount"]
    command = [world.program, "--headless", *options, "--", "sh", "-c", script]
    return json.loads(world.call([*apart, "/usr/bin/python3", helper, *command]).stdout)


def test_the_address_that_was_checked_is_the_one_dialled(world):
    hosts = "rebind.test rebind.test mixed.test 10-0-0-5.v.test 198-51-100-1.v.test"
    script = f"getent hosts x.denied.example; for h in {hosts} denied.example; do curl -s $h; done"
    seen = own_internet(world, script, "--allow", "*.test", "--allow", "rebind.test")
    lines = seen["output"].splitlines()[1:]
    assert [line == "reached" for line in lines] == [True, False, True, False, False, False]
    assert seen["dialled"] == ["203.0.113.7"] * 2
    assert seen["queries"] == hosts.split()


SRV = """
import socket, sys
for name in sys.argv[1:]:
    labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
    query = b"ab\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0" + labels + b"\\0\\0\\41\\0\\1"
    peer = socket.socket(type=socket.SOCK_DGRAM); peer.settimeout(20)
    peer.sendto(query, ("203.0.113.53", 53)); reply = peer.recv(4096)
    if reply[2] & 2:
        peer = socket.create_connection(("203.0.113.53", 53), 20)
        peer.sendall(len(query).to_bytes(2, "big") + query); peer.shutdown(socket.SHUT_WR)
        reply = peer.makefile("rb").read()[2:]
    assert reply[:2] == b"ab" and labels in reply and reply[7] == reply.count(b"shard")
    print(reply[7])
"""


def test_an_srv_lookup_leaves_only_for_an_allowed_name(world):
    allowed = ["_mongodb._tcp.db.test", "_mongodb._tcp.many.test"]
    others = ["_mongodb._tcp.other.test", "_x._tcp.data.db.test", f"_{'x' * 20}._tcp.db.test"]
    others += ["_mongodb._tcp.denied.test"]
    script = f"python3 {world.write('srv.py', SRV)} {' '.join(allowed + others)}"
    rules = ["--allow", "db.test:27017", "--allow", "many.test"]
    seen = own_internet(world, script, *rules, "--allow", "denied.test", "--deny", "denied.test")
    assert seen["output"].split() == ["1", "40", "0", "0", "0", "0"]
    assert set(seen["queries"]) == set(allowed)


def test_made_up_addresses_count_as_public(world):
    script = """
import ipaddress, socket
found = [ipaddress.ip_address(a[4][0]) for a in socket.getaddrinfo("mock.test", 443, flags=0)]
print({a.is_global and not a.is_reserved for a in found})"""
    assert world.sh(python(script), "--allow", "mock.test").stdout == "{True}\n"


def test_a_rule_that_names_a_private_address_allows_it(world):
    script = "curl -s 10.0.0.5 10-0-0-5.v.test 10.0.0.6"
    seen = own_internet(world, script, "--allow", "*.test", "--allow", "10.0.0.5")
    assert seen["dialled"] == ["10.0.0.5"] * 2


def test_the_gates_certificates_pass_strict_checks(world, serve):
    server = serve()
    options, env = granted(server)
    script = """
        openssl s_client -connect mock.test:443 </dev/null 2>/dev/null | openssl x509 >leaf.pem
        openssl verify -x509_strict -purpose sslserver -CAfile "$SSL_CERT_FILE" leaf.pem
        openssl x509 -in leaf.pem -noout -issuer"""
    out = world.sh(script, *options, env=env).stdout
    assert "leaf.pem: OK" in out and "bellglass session" in out


def test_a_new_gate_keeps_the_ca_and_the_addresses(each_world, serve):
    server = serve()
    options, env = granted(server)
    session = each_world.start(*options, env=env)
    script = (
        'cp "$SSL_CERT_FILE" old.pem; getent ahostsv4 a.test >/dev/null; getent ahostsv4 mock.test'
    )
    address = session.sh(script).stdout.split()[0]
    old = gate_pid(session)
    status = Path(f"/proc/{old}/status").read_text()
    assert "Seccomp:\t2" in status and "CapEff:\t0000000000000000" in status
    os.kill(old, signal.SIGKILL)
    wait_until(lambda: gate_pid(session) not in (None, old), "another gate")
    session.sh(
        f"curl -fsS --cacert old.pem --resolve mock.test:443:{address} "
        f'-H "Authorization: $TOKEN" {server.url}'
    )
    assert server.requests[0].headers["authorization"] == REAL


def test_a_gate_that_hangs_lets_nothing_by_and_is_replaced(world, serve):
    server = serve(tls=False)
    session = world.start(*server.options, "--allow", "mock.test")
    address = session.sh("getent ahostsv4 mock.test").stdout.split()[0]
    old = gate_pid(session)
    os.kill(old, signal.SIGSTOP)
    client = session.spawn(f"curl -fsS --resolve mock.test:80:{address} {server.url}")

    def replaced():
        reached = server.connections
        gone = gate_pid(session) not in (None, old)
        assert gone or not reached
        return gone

    wait_until(replaced, "another gate")
    assert client.communicate(timeout=30)[0] == "hello from mock.test\n"
    assert "the gate hung and was restarted" in session.run("log").stdout


def test_a_reset_by_the_server_reaches_the_client(world):
    def talk(peer):
        peer.recv(9)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    script = """
import socket
peer = socket.create_connection(("mock.test", 7)); peer.sendall(b"\\0")
try: peer.recv(9)
except ConnectionResetError: print("reset")"""
    with RawServer(talk, 7) as server:
        done = world.sh(python(script), *server.options, "--allow", "mock.test:7")
    assert done.stdout == "reset\n"


def test_past_the_limit_a_connection_is_refused_with_the_reason(world, serve):
    server = serve(tls=False)
    script = f"""{RAW}
idle = [socket.create_connection(("mock.test", 80)) for _ in range(60)]
print(plain(b"GET / HTTP/1.0\\r\\n\\r\\n"))"""
    command = [world.program, "--headless", *server.options, "--allow", "mock.test"]
    done = world.call(["prlimit", "--nofile=300", *command, "sh", "-c", python(script)])
    assert (
        "503 bellglass refused mock.test:80: this session has reached its limit of 54"
        in done.stdout
    )


def test_the_process_row_is_served_as_a_proxy(world, serve):
    secure, plain = serve(), serve("plain.test", tls=False)
    options, env = granted(secure)
    script = f"""
        curl -sS -H "Authorization: $TOKEN" {secure.url} {plain.url} {plain.url} http://no.test
        curl -sSv https://no.test 2>&1 | grep -o '403 bellglass refused no.test:443' | head -n1
        curl -sS --noproxy '*' $HTTP_PROXY/not-a-proxy-request"""
    options += ["--row", "process", *plain.options, "--allow", "plain.test"]
    lines = world.sh(script, *options, env=env).stdout.splitlines()
    assert lines[:3] == ["hello from mock.test", *["hello from plain.test"] * 2]
    assert lines[3].startswith("bellglass refused no.test:80")
    assert lines[4] == "403 bellglass refused no.test:443"
    assert "this port is an HTTP proxy" in lines[5]
    assert secure.requests[0].headers["authorization"] == REAL
    assert plain.requests[0].path == "/"


def test_a_company_proxy_is_used_and_its_password_stays_outside(world, serve, ca):
    far, near = serve(), serve("near.test")

    def proxy(peer):
        heads.append(read_head(peer))
        if "mock.test" not in heads[-1]:
            return peer.sendall(b"HTTP/1.1 407 No\r\n\r\n")
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        far.finish_request(peer, ("", 0))

    heads = []
    with RawServer(proxy, 3128) as server:
        env = {"HTTPS_PROXY": f"http://me:hunter2@127.0.0.1:{server.port}", "TOKEN": REAL}
        script = """
            curl -sS -H "Authorization: $TOKEN" https://mock.test https://other.test
            curl -sS https://near.test; env"""
        options = ["--grant", "TOKEN@mock.test", "--allow", "*.test", *near.options]
        out = world.sh(script, *options, env=env).stdout
    assert "hello from mock.test" in out and "hello from near.test" in out and "(407)" in out
    assert "hunter2" not in out
    assert [head.split()[1] for head in heads] == ["mock.test:443", "other.test:443"]
    assert "Proxy-Authorization: Basic bWU6aHVudGVyMg==" in heads[0]
    assert far.requests[0].headers["authorization"] == REAL


@pytest.mark.parametrize(
    ("answer", "words"),
    [(b"HTTP/1.1 403 No\r\n\r\n", "status 403"), (b"SSH-2.0-x\r\n\r\n", "did not answer in HTTP")],
)
def test_a_company_proxy_that_declines_is_not_gone_around(world, answer, words):
    with RawServer(lambda peer: (read_head(peer), peer.sendall(answer)), 3128) as proxy:
        env = {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}"}
        assert words in world.sh("curl -s https://a.test", "--allow", "a.test", env=env).stdout


def test_bad_options_say_what_is_wrong(world):
    assert "HOST:PORT:ADDR:PORT2" in world.sh("true", "--connect-to", "a:1", status=125).stderr
    world.write("not.pem", "text")
    assert "no PEM certificate" in world.sh("true", "--upstream-ca", "not.pem", status=125).stderr


def test_a_ca_file_reads_the_same_as_people_save_it_and_its_key_stays_outside(world, serve, ca):
    server = serve()
    text = "\ufeff" + (ca.path.read_text() + ca.key.read_text()).replace("\n", " \r\n")
    path = world.write(world.home / "company.pem", text)
    options = [*server.options[:2], "--upstream-ca", path, "--grant", "TOKEN@mock.test"]
    script = f'curl -fsS {server.url} && ! grep PRIVATE "$SSL_CERT_FILE"'
    assert world.sh(script, *options, env={"TOKEN": REAL}).stdout == "hello from mock.test\n"
