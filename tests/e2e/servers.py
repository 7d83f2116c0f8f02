"""Loopback HTTP and HTTPS servers that record what they are sent, and a CA for their names."""

import contextlib
import ssl
import subprocess
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Authority:
    """A made-up CA. `path` is its certificate, for --upstream-ca."""

    def __init__(self, folder):
        self.folder = folder
        self.path, self.key = self._make("Test CA", "keyUsage=critical,keyCertSign")

    def _make(self, name, *extensions, issuer=()):
        cert, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        if not cert.exists():
            command = ["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-days", "2"]
            command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name[:60]}"]
            command += [word for extension in extensions for word in ("-addext", extension)]
            command += ["-out", cert, "-keyout", key, *issuer]
            subprocess.run(command, check=True, capture_output=True)
            key.chmod(0o644)
        return cert, key

    def issue(self, *names):
        """The (certificate, key) files of a server with these names."""
        return self._make(
            "_".join(names),
            "subjectAltName=" + ",".join(f"DNS:{name}" for name in names),
            "basicConstraints=CA:FALSE",
            issuer=("-CA", self.path, "-CAkey", self.key),
        )


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self):
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass
        return body

    def reply(self, body, status=200, headers=()):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in [*dict(headers).items(), ("Content-Length", len(body))]:
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def serve(self):
        request = Request(self.command, self.path, self.headers, self.read_body())
        self.server.requests.append(request)
        self.server.respond(self, request)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *args):
        pass


def say_hello(handler, request):
    handler.reply(f"hello from {request.headers['host']}\n")


class Listener:
    """A socketserver mix-in that stands for host:port, over TLS if given a CA.

    `options` are the bellglass options that lead there.
    """

    daemon_threads = True
    request_queue_size = 128

    def stand_for(self, host, port, ca, alpn=None):
        address, self.port = self.server_address[:2]
        shown = f"[{address}]" if ":" in address else address
        self.host, self.connections, self.tls = host, 0, None
        self.options = ["--connect-to", f"{host}:{port}:{shown}:{self.port}"]
        if ca:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(*ca.issue(host))
            if alpn:
                self.tls.set_alpn_protocols(alpn)
            self.options += ["--upstream-ca", str(ca.path)]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def admit(self, request):
        self.connections += 1
        return self.tls.wrap_socket(request, server_side=True) if self.tls else request

    def close(self):
        self.shutdown()
        self.server_close()


class Server(Listener, ThreadingHTTPServer):
    """Serves HTTP or HTTPS on the usual port. respond(handler, request) writes each response."""

    def __init__(self, host="mock.test", ca=None, respond=say_hello):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.requests = respond, []
        self.url = f"{'https' if ca else 'http'}://{host}"
        self.stand_for(host, 443 if ca else 80, ca)

    def finish_request(self, request, client_address):
        # Many tests cut connections short on purpose.
        with contextlib.suppress(OSError), self.admit(request) as peer:
            super().finish_request(peer, client_address)
