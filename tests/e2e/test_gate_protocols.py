"""What real clients speak on a terminated connection, with a secret swapped in and back."""

import base64
import gzip
import hashlib
import queue
import random
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from harness import DEADLINE, wait_until
from wire_servers import REAL, RawServer, granted, http2, python, read_head

CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'
CLIENT = """
import http.client, os
link = http.client.HTTPSConnection("mock.test")
key = {"Authorization": os.environ["TOKEN"]}
"""


def run(world, server, script, *more, **options):
    flags, env = granted(server)
    return world.sh(script, *flags, *more, env=env, **options)


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def test_all_but_the_credential_passes_unchanged_on_one_connection(world, serve):
    server = serve()
    script = f"""
        {CURL} -H "x-OdD:  a  b" -H "X-Note: $TOKEN" -d "$TOKEN" "{server.url}/a/../%7e?k=$TOKEN" \
            --path-as-is -o /dev/null --next -I -o /dev/null {server.url} \
            --next -u "x:$TOKEN" -o /dev/null {server.url} \
            --next -u "$TOKEN:" -o /dev/null {server.url}
        echo $TOKEN"""
    fake = run(world, server, script).stdout.strip()
    first, _, password, name = server.requests
    assert first.headers["authorization"] == f"Bearer {REAL}"
    assert ("x-OdD", "a  b") in first.headers.items() and first.headers["x-note"] == fake
    assert (first.path, first.body) == (f"/a/../%7e?k={fake}", fake.encode())
    assert base64.b64decode(password.headers["authorization"][6:]).decode() == f"x:{REAL}"
    assert base64.b64decode(name.headers["authorization"][6:]).decode() == f"{REAL}:"
    assert server.connections == 1


def test_an_echo_is_swapped_back_in_every_place(world, serve):
    def respond(handler, request):
        said = request.headers["authorization"].encode()
        if request.path == "/gzip":
            handler.reply(gzip.compress(said * 9000), headers={"Content-Encoding": "gzip"})
        elif request.path == "/cut":
            handler.wfile.write(b"HTTP/1.1 200 %s\r\nTransfer-Encoding: chunked\r\n\r\n" % said)
            for byte in said:
                handler.wfile.write(chunk(bytes([byte])))
            handler.wfile.write(b"0\r\nSaid: %s\r\n\r\n" % said)
        else:
            handler.reply(said, headers={"Said": said.decode()})

    server = serve(respond=respond)
    script = f"""
        echo $TOKEN; {CURL} -i {server.url}/ {server.url}/cut; {CURL} --compressed {server.url}/gzip
        echo; curl -sS -u "me:$TOKEN" {server.url}"""
    out = run(world, server, script).stdout
    fake = out.split()[0]
    assert REAL not in out and out.count(f"Bearer {fake}") == 9005
    assert base64.b64decode(out.split()[-1]).decode() == f"me:{fake}"
    assert server.requests[2].headers["accept-encoding"] == "gzip"


def test_a_placeholder_of_another_length_still_frames_the_response(world, serve):
    server = serve(respond=lambda h, r: h.reply(f"<{r.headers['authorization']}>"))
    script = f"echo $TOKEN; {CURL} {server.url} {server.url}; {CURL} -0 {server.url}"
    out = world.sh(script, *granted(server)[0], env={"TOKEN": "Qz7!x"}).stdout
    fake, rest = out.split("\n")
    assert rest == f"<Bearer {fake}>" * 3
    assert server.requests[0].headers["authorization"] == "Bearer Qz7!x"


@pytest.mark.parametrize("coding", ["gzip", "br"])
def test_a_stored_object_arrives_as_it_was_stored(world, serve, coding):
    stored = gzip.compress(b"an object " * 999, mtime=1234)

    def respond(handler, request):
        part = request.headers["range"]
        headers = {"Content-Encoding": coding, "x-amz-request-id": "1"}
        handler.reply(stored[9:30] if part else stored, 206 if part else 200, headers=headers)

    server = serve(respond=respond)
    run(world, server, f"{CURL} -o whole {server.url}; {CURL} -r 9-29 -o part {server.url}")
    assert (world.workspace / "whole").read_bytes() == stored
    assert (world.workspace / "part").read_bytes() == stored[9:30]


@pytest.mark.parametrize(
    ("rest", "shown"),
    [
        ("Content-Length: 4\r\ncontent-length:4\r\n\r\nbody", "body"),
        ("Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n", "body"),
        ("Content-Length: 4\r\nContent-Length: 2\r\n\r\nbody", "malformed"),
    ],
    ids=["twice", "chunked", "conflict"],
)
def test_a_spare_length_in_a_response_is_dropped(world, ca, rest, shown):
    def talk(peer):
        read_head(peer)
        peer.sendall(f"HTTP/1.1 200 OK\r\n{rest}".encode())

    with RawServer(talk, 443, ca=ca) as server:
        head, _, body = run(world, server, f"{CURL} -i https://mock.test").stdout.partition("\n\n")
    assert shown in body and head.lower().count("\ncontent-length") == ("chunked" not in head)


def test_a_query_request_is_passed_on(world, ca):
    def talk(peer):
        line = read_head(peer).splitlines()[0].encode()
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(line), line))

    with RawServer(talk, 443, ca=ca) as server:
        done = run(world, server, f"{CURL} -X QUERY https://mock.test/find")
    assert done.stdout == "QUERY /find HTTP/1.1"


def test_a_response_that_could_hide_a_secret_is_refused(world, serve):
    server = serve(respond=lambda h, r: h.reply(REAL[::-1], headers={"Content-Encoding": "br"}))
    assert "could hide a secret" in run(world, server, f"{CURL} {server.url}").stdout


@pytest.mark.parametrize(
    "head",
    ["200 OK\r\nContent-Encoding: gzip\r\nConnection: close", "101 Go\r\nUpgrade: websocket"],
    ids=["false-gzip", "unasked-upgrade"],
)
def test_a_response_that_is_not_what_it_says_is_withheld(world, ca, head):
    def talk(peer):
        read_head(peer)
        peer.sendall(f"HTTP/1.1 {head}\r\n\r\n{REAL} and more".encode())

    with RawServer(talk, 443, ca=ca) as server:
        done = run(world, server, f"{CURL} -f https://mock.test", status=None)
    assert done.returncode not in (0, 125) and server.connections == 1 and done.stdout == ""


def test_a_value_with_a_line_break_makes_no_header(world, serve):
    server = serve()
    env = {"TOKEN": f"{REAL}\r\nX-Smuggled: yes"}
    done = world.sh(f"{CURL} {server.url}", *granted(server)[0], env=env, status=None)
    assert "control character" in done.stdout + done.stderr and server.requests == []


def test_a_response_that_is_cut_short_fails_in_the_client(world, ca):
    def talk(peer):
        read_head(peer)
        peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"half"))

    with RawServer(talk, 443, ca=ca) as server:
        assert run(world, server, f"{CURL} https://mock.test", status=None).returncode in (18, 56)


def test_each_event_arrives_before_the_next_is_sent(world, serve):
    heard = queue.Queue()

    def respond(handler, request):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        for number in range(3):
            handler.wfile.write(b"data: sk-test %d\n" % number)
            heard.get(timeout=DEADLINE)
        handler.close_connection = True

    server = serve(respond=respond)
    options, env = granted(server)
    client = world.start(*options, env=env).spawn(f"{CURL} -N {server.url}")
    for number in range(3):
        assert client.stdout.readline() == f"data: sk-test {number}\n"
        heard.put(True)
    assert client.wait() == 0


def test_the_server_decides_on_100_continue(world, ca):
    def talk(peer):
        if "/big" in read_head(peer):
            return peer.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        peer.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n" + peer.recv(4))

    post = f"{CURL} -H 'Expect: 100-continue' --expect100-timeout 99 -d body"
    post += " -w ' %{http_code} %{size_upload};'"
    with RawServer(talk, 443, ca=ca) as server:
        out = run(world, server, f"{post} https://mock.test/; {post} https://mock.test/big").stdout
    assert out == "body 200 4; 413 0;"


def test_a_server_that_closes_while_idle_is_dialled_again(world, ca):
    def talk(peer):
        read_head(peer)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        peer.unwrap()

    script = f"""{CLIENT}
import time
link.request("GET", "/", headers=key); print(link.getresponse().read())
while not os.path.exists("closed"): time.sleep(0.01)
link.request("GET", "/", headers=key); print(link.getresponse().read())"""
    with RawServer(talk, 443, ca=ca) as server:
        options, env = granted(server)
        client = world.start(*options, env=env).spawn(python(script))
        wait_until(lambda: server.results, "the first connection to end")
        world.write("closed", "")
        assert client.communicate()[0] == "b'ok'\nb'ok'\n"
    assert server.connections == 2


@pytest.mark.parametrize("framing", ["", "-H 'Transfer-Encoding: chunked'", "--http2"])
def test_large_bodies_go_both_ways(world, serve, ca, framing):
    body = random.Random(1).randbytes(12 << 20)
    world.write("big", body)
    requests = []
    with RawServer(http2(requests, lambda h, b: (b, None)), 443, ca=ca, alpn=["h2"]) as second:
        server = second if "http2" in framing else serve(respond=lambda h, r: h.reply(r.body))
        out = run(world, server, f"{CURL} {framing} -T big https://mock.test/ | sha256sum").stdout
    assert out.split()[0] == hashlib.sha256(body).hexdigest()
    assert len(requests) == ("http2" in framing)


@pytest.mark.parametrize("terminated", [False, True])
def test_a_client_that_does_not_read_holds_the_server_back(world, ca, terminated):
    def talk(peer):
        read_head(peer)
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        peer.settimeout(0.5)
        for megabytes in range(200):
            try:
                peer.sendall(bytes(1 << 20))
            except TimeoutError:
                return megabytes

    script = f"""{CLIENT}
import time
link.request("GET", "/", headers=key); time.sleep(999)"""
    with RawServer(talk, 443, ca=ca) as server:
        options, env = (
            granted(server)
            if terminated
            else ([*server.options, "--allow", "mock.test", "--env", "TOKEN=x"], {})
        )
        world.start(*options, env=env).spawn(python(script))
        assert isinstance(wait_until(lambda: server.results, "the server to block")[0], int)


def test_a_websocket_frame_may_share_a_packet_with_the_101(world, ca):
    def talk(peer):
        head = read_head(peer)
        nonce = re.search(r"Key: (\S+)", head)[1] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(nonce.encode()).digest())
        said = re.search(r"Authorization: (\S+)", head)[1].encode() + b" sk"
        peer.sendall(
            b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            + b"Sec-WebSocket-Accept: %s\r\n\r\n\x81%c%s" % (accept, len(said), said)
        )
        frame = peer.recv(99)
        heard = bytes(byte ^ frame[2 + i % 4] for i, byte in enumerate(frame[6:]))
        peer.sendall(b"\x81%c%s\x88\0" % (len(heard), heard))
        peer.recv(99)
        return head

    script = """
import asyncio, os
from websockets.legacy.client import connect
async def main():
    key = {"Authorization": os.environ["TOKEN"]}
    async with connect("wss://mock.test", extra_headers=key, close_timeout=999) as link:
        print(await link.recv() == os.environ["TOKEN"] + " sk")
        await link.send("there and back"); print(await link.recv())
        await link.wait_closed()
asyncio.run(main())"""
    with RawServer(talk, 443, ca=ca) as server:
        assert run(world, server, python(script)).stdout == "True\nthere and back\n"
        head = wait_until(lambda: server.results, "the server")[0]
    assert f"Authorization: {REAL}" in head and "deflate" not in head


def test_http2_streams_are_swapped_and_checked_one_by_one(world, ca):
    requests = []

    def respond(headers, body):
        return headers["authorization"].encode() + b"\n", [("said", headers["authorization"])]

    script = f"""
        echo $TOKEN; {CURL} --no-progress-meter -Z 'https://mock.test/[1-40]'
        {CURL} -D - https://mock.test/ | grep -a said; {CURL} -H 'Host: other.test' https://mock.test/no"""
    with RawServer(http2(requests, respond), 443, ca=ca, alpn=["h2"]) as server:
        out = run(world, server, script).stdout
    assert REAL not in out and out.count(f"Bearer {out.split()[0]}") == 41
    assert "names another host, other.test" in out
    assert [r["authorization"] for r in requests] == [f"Bearer {REAL}"] * 41


def test_http2_headers_past_the_limit_are_refused(world, ca):
    requests = []
    script = (
        f"""for n in 300 200; do seq -f 'X-%g: y' $n | {CURL} -H @- https://mock.test/$n; done"""
    )
    with RawServer(http2(requests, lambda *_: (b"ok", None)), 443, ca=ca, alpn=["h2"]) as server:
        assert "256 fields" in run(world, server, script).stdout
    assert [request[":path"] for request in requests] == ["/200"]


H2_CLIENT = """
import h2.connection, h2.events, socket, ssl
context = ssl.create_default_context(); context.set_alpn_protocols(["h2"])
peer = socket.create_connection(("mock.test", 443))
peer = context.wrap_socket(peer, server_hostname="mock.test")
link = h2.connection.H2Connection(); link.initiate_connection()
def get(path):
    head = {":method": "GET", ":scheme": "https", ":authority": "mock.test", ":path": path}
    link.send_headers(link.get_next_available_stream_id(), head.items(), end_stream=True)
    peer.sendall(link.data_to_send())
def show_next():
    while True:
        for event in link.receive_data(peer.recv(65536)):
            if isinstance(event, h2.events.DataReceived) and event.data:
                return print(event.data.decode())
"""


def test_a_held_stream_blocks_no_other_and_outlives_the_servers_connection(world, ca):
    def talk(peer):
        peers.append(peer)
        http2([], lambda headers, body: (headers[":path"].encode(), None))(peer)

    peers = []
    with RawServer(talk, 443, ca=ca, alpn=["h2"]) as server:
        session = world.start(*server.options, "--allow", "GET mock.test/open")
        client = session.spawn(
            python(H2_CLIENT + 'get("/held"); get("/open"); show_next(); show_next()')
        )
        assert client.stdout.readline() == "/open\n"
        peers[0].shutdown(socket.SHUT_RDWR)
        wait_until(lambda: server.results, "the first connection to end")
        session.run("approve", str(session.wait_pending()[0]["id"]))
        assert client.communicate()[0] == "/held\n"
    assert server.connections == 2


def test_http2_without_tls_is_checked_too(world):
    requests = []
    curl = "curl -sS --http2-prior-knowledge http://mock.test/"
    with RawServer(http2(requests, lambda headers, body: (b"plain;", None)), 80) as server:
        script = f"{curl}; {curl} -H 'Host: other.test'"
        out = world.sh(script, *server.options, "--allow", "mock.test").stdout
    assert out.startswith("plain;bellglass refused") and len(requests) == 1


def test_a_path_rule_admits_nothing_that_it_cannot_read(world, serve):
    server = serve()
    script = f"""
        for path in open/a open/../shut open/%2e%2e/shut open/..%2fshut; do
            curl -sS --path-as-is {server.url}/$path
        done
        curl -sS -H 'X-HTTP-Method-Override: DELETE' {server.url}/open/b
        echo raw | openssl s_client -quiet -alpn other -connect mock.test:443 2>&1 |
            grep -o 'access denied'"""
    out = world.sh(script, *server.options, "--allow", "GET mock.test/open").stdout
    assert out.count("bellglass refused") == 4 and "access denied" in out
    assert [request.path for request in server.requests] == ["/open/a"]


def test_grpc_streams_both_ways_with_trailers(world, ca):
    def chat(messages, context):
        keys.append(dict(context.invocation_metadata())["authorization"])
        for message in messages:
            yield keys[-1].encode() + message
        context.set_trailing_metadata([("farewell", "bye")])

    keys = []
    cert, key = (Path(p).read_bytes() for p in ca.issue("mock.test"))
    methods = {"Chat": grpc.stream_stream_rpc_method_handler(chat)}
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("t", methods)]
    )
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key, cert)]))
    server.start()
    options = ["--connect-to", f"mock.test:443:127.0.0.1:{port}", "--upstream-ca", ca.path]
    script = """
import grpc, os, queue
roots = grpc.ssl_channel_credentials(open(os.environ["SSL_CERT_FILE"], "rb").read())
link, token, outbox = grpc.secure_channel("mock.test", roots), os.environ["TOKEN"], queue.Queue()
call = link.stream_stream("/t/Chat")(iter(outbox.get, None), metadata=[("authorization", token)])
for word in b" sk", b"x" * 999999:
    outbox.put(word); print(next(call) == token.encode() + word)
outbox.put(None); print(call.code().name, dict(call.trailing_metadata())["farewell"])
for channel in link, grpc.secure_channel("no.test", roots):
    try: channel.unary_unary("/t/Missing")(b"")
    except grpc.RpcError as e: print(e.code().name, e.details()[:29])"""
    try:
        out = run(world, SimpleNamespace(host="mock.test", options=options), python(script)).stdout
    finally:
        server.stop(0)
    assert out.splitlines() == [
        "True", "True", "OK bye", "UNIMPLEMENTED Method not found!",
        "PERMISSION_DENIED bellglass refused no.test:443",
    ]  # fmt: skip
    assert keys == [REAL]


@pytest.mark.slow
def test_a_stream_outlives_five_silent_minutes(world, serve):
    def respond(handler, request):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\ndata: one\n\n")
        threading.Event().wait(305)
        handler.wfile.write(b"data: two\n\n")
        handler.close_connection = True

    server = serve(respond=respond)
    assert run(world, server, f"{CURL} {server.url}", timeout=400).stdout.endswith("two\n\n")
