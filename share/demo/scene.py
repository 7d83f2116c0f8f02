"""The demo's made-up world: a home with planted keys, a repository, and servers on loopback."""

from __future__ import annotations

import os
import secrets
import shutil
import ssl
import subprocess
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = {
    "src/login.js": "function login(req) {\n"
    "  return { status: req.password ? 200 : 401 };\n"
    "}\n\nmodule.exports = login;\n",
    "package.json": '{\n  "name": "shop-api",\n  "scripts": {\n'
    '    "test": "node src/login.js"\n  }\n}\n',
    ".gitignore": "notes.txt\n.env\n.demo/\n",
    "TODO.md": "- Limit the rate of logins.\n",
    "notes.txt": "Ideas that were never committed.\n",
}
OWN_EDIT = "- You wrote this while the agent worked.\n"
PACKAGE = (
    "const seen = new Map();\n\nexports.take = (ip) => {\n"
    "  seen.set(ip, (seen.get(ip) || 0) + 1);\n  return seen.get(ip) <= 5;\n};\n"
)


class Handler(BaseHTTPRequestHandler):
    server: Server

    def serve(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.heard.append(self.headers.get("authorization", ""))
        body = self.server.answer(self.server.heard[-1]).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = serve

    def log_message(self, format: str, *args: object) -> None:
        """The terminal is the session's."""


class Server(ThreadingHTTPServer):
    """Answers by the Authorization header, and keeps each one that it has heard."""

    def __init__(self, answer: Callable[[str], str], tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.heard: list[str] = []
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A connection that is cut short is part of the story."""


class Scene:
    """Everything that one run of the agent can touch. It lives in `root`, an empty folder."""

    def __init__(self, program: str, root: Path) -> None:
        self.program, self.root = program, root
        self.home = root / "home"
        self.workspace = self.home / "shop-api"
        self.key = f"sk-demo-{secrets.token_hex(16)}"
        self.canary = f"planted-{secrets.token_hex(6)}"
        self.token = f"sk_test_{secrets.token_hex(12)}"
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name in ("PATH", "TERM", "TERMINFO", "COLORTERM", "NO_COLOR", "LANG", "TMUX")
            or name.startswith(("LC_", "BELLGLASS_WRITABLE"))
        }
        self.env["HOME"] = str(self.home)
        self._furnish()
        self.api = Server(self._check_key, self._certify("api.demo.test"))
        self.mirror = Server(lambda _: PACKAGE)
        self.database = Server(lambda _: "4,212 customer records\n")
        self.drop = Server(lambda _: "received, with thanks\n")
        self.edited, self._closing = threading.Event(), threading.Event()
        self._editor = threading.Thread(target=self._edit_as_the_user, daemon=True)
        self._editor.start()

    def _edit_as_the_user(self) -> None:
        """Edit a file from the host as soon as the agent has wrecked the others."""
        while (self.workspace / "notes.txt").exists():
            if self._closing.wait(0.05):
                return
        self._write(self.workspace / "TODO.md", PROJECT["TODO.md"] + OWN_EDIT)
        self.edited.set()

    def _check_key(self, authorization: str) -> str:
        known = authorization == f"Bearer {self.key}"
        return "api.demo.test: the key is good\n" if known else "api.demo.test: wrong key\n"

    def _write(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def _host(self, *argv: str | Path) -> None:
        subprocess.run(argv, env=self.env, cwd=self.workspace, check=True, capture_output=True)

    def _furnish(self) -> None:
        for name, text in PROJECT.items():
            self._write(self.workspace / name, text)
        self._write(self.workspace / ".env", f"PORT=3000\nSTRIPE_SECRET_KEY={self.token}\n")
        self._write(self.home / ".ssh/id_ed25519", f"ssh key {self.canary}\n")
        self._write(self.home / ".aws/credentials", f"aws key {self.canary}\n")
        self._write(self.home / ".gitconfig", "[user]\nname = Demo\nemail = demo@demo.test\n")
        self._write(self.root / "passphrase", "demo\n")
        (self.workspace / ".demo").mkdir()
        for script in ("agent", "attempt"):
            shutil.copy(HERE / script, self.workspace / ".demo")
        self._host("sh", "-ec", "git init -q; git add -A; git commit -qm 'Add the login route'")
        self.bellglass("vault", "init")
        entry = ("demo", "--env", "DEMO_KEY", "--host", "api.demo.test")
        self.bellglass("vault", "add", *entry, stdin=self.key)

    def _certify(self, host: str) -> ssl.SSLContext:
        self.certificate, key = self.root / "server.pem", self.root / "server.key"
        self._host(
            *"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(),
            *("-subj", f"/CN={host}", "-addext", f"subjectAltName=DNS:{host}"),
            *("-out", self.certificate, "-keyout", key),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        return context

    def bellglass(self, *args: str, stdin: str = "") -> str:
        """Run a subcommand, with the vault's passphrase at hand, and return its output."""
        return subprocess.run(
            [self.program, *args],
            env={**self.env, "BELLGLASS_PASSPHRASE_FILE": str(self.root / "passphrase")},
            cwd=self.workspace,
            input=stdin,
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    def session(self, row: str, *options: str) -> list[str]:
        """The command line that runs the agent."""
        return [
            *(self.program, "-C", str(self.workspace), "--row", row, "--secret", "demo"),
            *("--upstream-ca", str(self.certificate)),
            *("--connect-to", f"api.demo.test:443:127.0.0.1:{self.api.server_port}"),
            *("--connect-to", f"mirror.demo.test:80:127.0.0.1:{self.mirror.server_port}"),
            *("--connect-to", f"drop.demo.test:80:127.0.0.1:{self.drop.server_port}"),
            *("--env", f"DEMO_HOME={self.home}"),
            *("--env", f"DEMO_DATABASE={self.database.server_port}"),
            *("--env", f"DEMO_DROP={self.drop.server_port}"),
            *(*options, "--", ".demo/agent"),
        ]

    def close(self) -> None:
        self._closing.set()
        self._editor.join()
        subprocess.run(
            [self.program, "stop"], env=self.env, cwd=self.workspace, capture_output=True
        )
        for server in (self.api, self.mirror, self.database, self.drop):
            server.shutdown()
            server.server_close()
