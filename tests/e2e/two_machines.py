"""Two machines for --host: this user's world, and another's behind a real sshd on the loopback."""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import sys
from pathlib import Path

from harness import World, alive, ordinary_user, wait_until

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/bin:/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Machines:
    """`here` reaches `there` as the host `dev`, through the relay, and as `near`, directly."""

    def __init__(self, program):
        self.here = World(program)
        self.there = World(program, ordinary_user() if os.getuid() == 0 else None)
        self.relay = self.here.root / "relay"
        self.here.write(self.relay / "delay", "0")
        self.port = free_port()
        self._start_sshd(program)
        script = Path(__file__).with_name("ssh_relay.py")
        self.ssh_config = self.here.write(
            self.here.root / "ssh_config",
            f"Host dev\nProxyCommand {sys.executable} -IS {script} %p {self.relay}\n"
            f"Host closed\nPort {free_port()}\n"
            f"Host *\nHostName 127.0.0.1\nPort {self.port}\nBatchMode yes\n"
            f"User {pwd.getpwuid(self.there.uid).pw_name}\nIdentityFile {self.here.root}/key\n"
            f"UserKnownHostsFile {self.here.root}/known_hosts\nHostKeyAlias there\n"
            "KexAlgorithms curve25519-sha256\n",
        )
        self.here.env["BELLGLASS_SSH"] = f"ssh -F {self.ssh_config}"

    def _start_sshd(self, program):
        for world in self.here, self.there:
            world.call(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", world.root / "key"])
        public = (self.there.root / "key.pub").read_text()
        self.here.write(self.here.root / "known_hosts", f"there {public}")
        root = self.there.root
        self.there.write(root / "authorized", (self.here.root / "key.pub").read_text())
        env = {**self.there.env, "PATH": f"{program.parent}:{self.there.env['PATH']}"}
        del env["TERM"]
        config = self.there.write(
            root / "sshd_config",
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {root}/key\nPidFile none\n"
            f"AuthorizedKeysFile {root}/authorized\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
            "PasswordAuthentication no\nMaxStartups 100\n"
            f"SetEnv {' '.join(f'{name}={value}' for name, value in env.items())}\n",
        )
        sshd = [SSHD, "-D", "-E", root / "sshd.log", "-f", config]
        if os.getuid() == 0:
            # It gives each terminal to the group tty, where the kernel has not done so.
            ids = [f"--reuid={self.there.uid}", f"--regid={self.there.gid}", "--groups=tty"]
            self.here.spawn(["setpriv", *ids, *sshd], cwd=root)
        else:
            self.there.spawn(sshd)
        wait_until(lambda: listens(self.port), "sshd to listen")

    def run(self, *args, host="near", **options):
        return self.here.run("--host", host, *args, **options)

    def json(self, *args, host="near"):
        return self.here.json("--host", host, *args)

    def tui(self, *args, host="dev", **options):
        return self.here.tui("--host", host, *args, **options)

    def delay(self, round_trip):
        (self.relay / "delay").write_text(str(round_trip / 2))

    def cut(self):
        """Cut the connections through the relay, and return how many there were."""
        live = list(self.relay.glob("live-*"))
        for each in live:
            each.unlink(missing_ok=True)
        return len(live)

    @contextlib.contextmanager
    def switched(self, name):
        (self.relay / name).touch()
        try:
            yield
        finally:
            (self.relay / name).unlink()

    def helpers(self, world, name):
        """The ids of the processes of that name which were started in that world."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (folder / "comm").read_text().strip() == name and alive(folder.name):
                    if f"HOME={world.home}".encode() in (folder / "environ").read_bytes().split(
                        b"\0"
                    ):
                        found.append(int(folder.name))
        return found

    def close(self):
        try:
            for world, name in (self.here, "bellglass-dial"), (self.there, "bellglass-serve"):
                for pid in self.helpers(world, name):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGTERM)
        finally:
            with contextlib.closing(self.here):
                self.there.close()
