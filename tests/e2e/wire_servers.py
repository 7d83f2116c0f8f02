"""Servers for the gate's tests that speak something other than plain request and response."""

import socket
import socketserver

import h2.config
import h2.connection
import h2.events
from servers import Listener

REAL = "sk-test-R3al0123456789abcdefghijKLMNOP"


def granted(server):
    """Options and environment that broker REAL, as $TOKEN, for a server's host."""
    return [*server.options, "--grant", f"TOKEN@{server.host}"], {"TOKEN": REAL}


def python(script):
    """A shell command that runs a Python script."""
    return f"exec /usr/bin/python3 -u - <<'END'\n{script}\nEND"


def read_all(peer):
    return b"".join(iter(lambda: peer.recv(1 << 16), b""))


def read_head(peer):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := peer.recv(1)):
        head += byte
    return head.decode()


class RawServer(Listener, socketserver.ThreadingTCPServer):
    """Calls talk(socket) for each connection to host:port, and keeps what that returns."""

    def __init__(self, talk, port, host="mock.test", ca=None, alpn=None, address="127.0.0.1"):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 0), None)
        self.talk, self.results = talk, []
        self.stand_for(host, port, ca, alpn or ["http/1.1"])

    def finish_request(self, request, client_address):
        try:
            with self.admit(request) as peer:
                self.results.append(self.talk(peer))
        except OSError as error:
            self.results.append(error)

    def __exit__(self, *args):
        self.close()


def http2(requests, respond):
    """A talk function for HTTP/2. respond(headers, body) gives (body, trailers)."""

    def talk(peer):
        config = h2.config.H2Configuration(client_side=False, header_encoding="utf-8")
        link = h2.connection.H2Connection(config)
        link.initiate_connection()
        heads, bodies, unsent = {}, {}, {}
        while data := peer.recv(1 << 16):
            for event in link.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    heads[event.stream_id] = dict(event.headers)
                    bodies[event.stream_id] = bytearray()
                elif isinstance(event, h2.events.DataReceived):
                    bodies[event.stream_id] += event.data
                    link.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    requests.append(heads[event.stream_id])
                    body, trailers = respond(requests[-1], bytes(bodies[event.stream_id]))
                    link.send_headers(event.stream_id, [(":status", "200")])
                    unsent[event.stream_id] = memoryview(body), trailers
            for stream, (body, trailers) in list(unsent.items()):
                while size := min(len(body), link.local_flow_control_window(stream), 1 << 14):
                    link.send_data(stream, bytes(body[:size]))
                    body = body[size:]
                unsent[stream] = body, trailers
                if not body:
                    del unsent[stream]
                    if trailers:
                        link.send_headers(stream, trailers, end_stream=True)
                    else:
                        link.end_stream(stream)
            peer.sendall(link.data_to_send())

    return talk
