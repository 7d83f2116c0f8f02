"""A throw-away user's world for driving bellglass: its command line, its socket and its TUI."""

import contextlib
import json
import os
import pwd
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BELLGLASS_BUILD", SOURCE / "build"))
DEADLINE = int(os.environ.get("BELLGLASS_TEST_DEADLINE", "30"))
FINDING = re.compile(r"ERROR: \w+Sanitizer|runtime error: ")


def wait_until(condition, what="the condition", timeout=DEADLINE):
    """Return condition()'s first true result. `what` may be a function, called on failure."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


def ordinary_user():
    """The (uid, gid) that root tests as. Some rows need the subordinate ids of a real account."""
    try:
        account = pwd.getpwnam("bellglass-test")
    except KeyError:
        return 4242, 4242
    return account.pw_uid, account.pw_gid


def stage(folder):
    """Copy the build to where any user can run it, and return the program."""
    (folder / "source").mkdir(parents=True)
    for program in BUILD.glob("bellglass*"):
        shutil.copy2(program, folder)
    for shipped in ("share", "keymaps"):
        shutil.copytree(SOURCE / shipped, folder / "source" / shipped)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder / "bellglass"


def descendants(pid):
    """The ids of the live processes below pid."""
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, children.read_text().split()):
                found += [child, *descendants(child)]
    return found


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class World:
    """One user with an empty HOME and a workspace. close() ends all that was started in it."""

    def __init__(self, program, ids=None, root=None):
        assert os.environ.get("BELLGLASS_TEST_ISOLATED"), "run this through make"
        self.program = program
        self.uid, self.gid = ids or (os.getuid(), os.getgid())
        account = {"user": self.uid, "group": self.gid, "extra_groups": [self.gid]}
        self._as_user = account if ids else {}
        self.root = Path(root or tempfile.mkdtemp(prefix="bg-")).resolve()
        self.home = self.root / "home"
        self.workspace = self.home / "project"
        self.state = self.home / ".local/state/bellglass"
        self.config = self.home / ".config/bellglass"
        self.workspace.mkdir(parents=True)
        self.root.chmod(0o755)
        self.own(self.root)
        self.env = {
            "HOME": str(self.home),
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "SHELL": "/bin/sh",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        if helpers := os.environ.get("BELLGLASS_TEST_HELPERS"):
            self.env["PATH"] = f"{helpers}:{self.env['PATH']}"
        self._closers = contextlib.ExitStack()

    def own(self, path):
        """Give a tree that the test made to the world's user."""
        if self._as_user:
            subprocess.run(["chown", "-hR", f"{self.uid}:{self.gid}", path], check=True)

    def write(self, path, content, mode=None):
        """Write a file of the user's. A relative path is in the workspace."""
        path = self.workspace / path
        made = [parent for parent in path.parents if not parent.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        for each in [path, *made] if self._as_user else []:
            os.chown(each, self.uid, self.gid)
        if mode is not None:
            path.chmod(mode)
        return path

    def read(self, path):
        return (self.workspace / path).read_text()

    def _options(self, env, cwd):
        merged = {k: str(v) for k, v in {**self.env, **(env or {})}.items() if v is not None}
        return {"env": merged, "cwd": cwd or self.workspace, **self._as_user}

    def call(self, argv, *, status=0, input="", env=None, cwd=None, timeout=2 * DEADLINE):
        """Run a host program as the user. Bytes as input give bytes as output.

        The exit status must be `status`, unless that is None.
        """
        text = {"text": True, "errors": "surrogateescape"} if isinstance(input, str) else {}
        done = subprocess.run(
            [a if isinstance(a, bytes) else str(a) for a in argv],
            input=input,
            capture_output=True,
            timeout=timeout,
            start_new_session=True,
            **text,
            **self._options(env, cwd),
        )
        assert not FINDING.search(str(done.stderr)), done.stderr
        assert status in (None, done.returncode), (
            f"{argv} exited {done.returncode}, not {status}\n{done.stdout}\n{done.stderr}"
        )
        return done

    def host(self, script, **options):
        """Run a shell script on the host, in the workspace, and return its output."""
        return self.call(["sh", "-ec", script], **options).stdout

    def git_init(self):
        """Make the workspace a repository, and commit what is there."""
        self.write(self.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.test\n")
        self.host("git init -qb main && git add -A && git commit -qm first --allow-empty")

    def run(self, *args, **options):
        """Run bellglass."""
        return self.call([self.program, *args], **options)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def sh(self, script, *args, **options):
        """Run a shell script in a new headless session, whose options are args."""
        return self.run("--headless", *args, "--", "sh", "-c", script, **options)

    def spawn(self, argv, env=None, cwd=None, **options):
        """Start a host program in the background, with pipes. It is killed at the end."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"text": True, "start_new_session": True, **pipes, **options}
        process = subprocess.Popen([str(a) for a in argv], **options, **self._options(env, cwd))
        self._closers.enter_context(process)
        self._closers.callback(process.kill)
        return process

    def start(self, *args, command=("sleep", "infinity"), **options):
        """Start a detached session."""
        name = self.run("--detach", *args, "--", *command, **options).stdout.strip()
        return Session(self, name)

    def tui(self, *args, size=(120, 36), env=None):
        """Run bellglass with these arguments in a tmux of its own."""
        return self.terminal([self.program, *args], size, env)

    def terminal(self, argv, size=(120, 36), env=None):
        terminal = Terminal(self, argv, size, env)
        self._closers.callback(terminal.close)
        return terminal

    def sessions(self):
        return [Session(self, record["name"]) for record in self.json("ls")]

    def _end_sessions(self):
        for record in self.state.glob("sessions/*/session.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                pid = json.loads(record.read_text())["pid"]
                if str(record.parent) in os.readlink(f"/proc/{pid}/fd/2"):
                    os.kill(pid, signal.SIGTERM)
                    wait_until(lambda pid=pid: not alive(pid), "the supervisor to end")

    def close(self):
        try:
            self._end_sessions()
            logs = self.state.glob("sessions/*/*.log")
            logged = "".join(log.read_text(errors="replace") for log in logs)
            for journal in self.state.glob("sessions/*/journal.jsonl"):
                print(*re.findall(r'"error":"[^"]*"', journal.read_text(errors="replace")))
        finally:
            self._closers.close()
            subprocess.run(["chmod", "-Rf", "u+rwX", self.root], check=False)
            subprocess.run(["rm", "-rf", "--one-file-system", self.root], check=False)
        print(logged, end="")
        assert not FINDING.search(logged), logged


class Session:
    def __init__(self, world, name):
        self.world, self.name = world, name

    def run(self, subcommand, *args, **options):
        """Run a subcommand on this session."""
        return self.world.run(*subcommand.split(), self.name, *args, **options)

    def json(self, subcommand, *args):
        return json.loads(self.run(subcommand, *args, "--json").stdout)

    def sh(self, script, **options):
        """Run a shell script inside."""
        return self.run("exec", "--", "sh", "-c", script, **options)

    def spawn(self, script):
        """Start a shell script inside, in the background."""
        return self.world.spawn([self.world.program, "exec", self.name, "--", "sh", "-c", script])

    def record(self):
        return next(r for r in self.world.json("ls") if r["name"] == self.name)

    def journal(self, kind=None):
        entries = map(json.loads, self.run("log", "--json").stdout.splitlines())
        return [entry for entry in entries if kind in (None, entry["type"])]

    def wait_pending(self, count=1):
        def enough():
            pending = self.json("pending")
            return len(pending) >= count and pending

        return wait_until(enough, f"{count} pending requests")

    def processes(self):
        """{pid: name} of the supervisor and everything below it."""
        found = {}
        supervisor = self.record()["pid"]
        for pid in [supervisor, *descendants(supervisor)]:
            with contextlib.suppress(OSError):
                name = Path(f"/proc/{pid}/comm").read_text().strip()
                # The kernel keeps only the start of a long name.
                whole = Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0")[0]
                found[pid] = os.fsdecode(whole) if whole.startswith(os.fsencode(name)) else name
        return found

    def connect(self):
        control = Control(self.record()["socket"], self.world.uid)
        self.world._closers.callback(control.close)
        return control


class Control:
    """The control protocol, spoken as a script would."""

    def __init__(self, path, uid):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(DEADLINE)
        own = os.geteuid()
        os.seteuid(uid)
        try:
            self.socket.connect(path)
        finally:
            os.seteuid(own)
        self.lines = self.socket.makefile("rb")
        self.events = []

    def receive(self):
        return json.loads(self.lines.readline())

    def call(self, op, **args):
        self.socket.sendall(json.dumps({"call": 1, "op": op, **args}).encode() + b"\n")
        while "call" not in (message := self.receive()):
            self.events.append(message)
        return message

    def get(self, topic):
        return self.call("get", topic=topic)["data"]

    def wait_event(self, name, condition=lambda data: True):
        """The data of the next event of a watched topic that meets the condition."""
        while True:
            message = self.events.pop(0) if self.events else self.receive()
            if message.get("event") == name and condition(message["data"]):
                return message["data"]

    def close(self):
        self.lines.close()
        self.socket.close()


class Terminal:
    """A program in a private tmux. When it ends, the screen says `[exit N]`."""

    def __init__(self, world, argv, size, env):
        self.world = world
        self.socket = tempfile.mktemp(prefix="tmux-", dir=world.root)
        script = shlex.join(map(str, argv)) + '; echo "[exit $?]"; exec sleep infinity'
        config = world.write(
            world.root / "tmux.conf",
            "set -g status off\nset -g escape-time 0\nset -g default-terminal tmux-256color\n",
        )
        geometry = ["-x", size[0], "-y", size[1]]
        self.tmux("-f", config, "new-session", "-d", *geometry, "sh", "-c", script, env=env)

    def tmux(self, *args, **options):
        return self.world.call(["tmux", "-u", "-S", self.socket, *args], **options).stdout

    def keys(self, *keys):
        """Press keys by their tmux names: "Enter", "C-c", "y"."""
        self.tmux("send-keys", "--", *keys)

    def type(self, text):
        self.tmux("send-keys", "-H", *(f"{byte:02x}" for byte in text.encode()))

    def prefix(self, *keys):
        self.keys("C-]", *keys)

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self, styles=False):
        return self.tmux("capture-pane", "-p", *(["-e"] if styles else []))

    def wait_screen(self, condition, what, timeout=DEADLINE):
        def met():
            screen = self.screen()
            return condition(screen) and screen

        return wait_until(met, lambda: f"{what} on\n{self.screen()}", timeout)

    def wait(self, *texts, timeout=DEADLINE):
        """Return the screen once it shows all of these strings or compiled patterns."""

        def shows(screen):
            return all(t in screen if isinstance(t, str) else t.search(screen) for t in texts)

        return self.wait_screen(shows, texts, timeout)

    def wait_gone(self, text):
        return self.wait_screen(lambda screen: text not in screen, f"{text!r} to go")

    def close(self):
        self.tmux("kill-server", status=None)
