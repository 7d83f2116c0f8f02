"""Each row's start beside its bare engine's, and a gVisor restore beside bare runsc's.

Only the container row, which needs root, is not run by an ordinary user.
"""

import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from bench_session import FILES, plant
from figures import Figure, elapsed_ms, race
from harness import World, ordinary_user, wait_until

ALLOWANCE_MS = 30
NAMES = (f"bench-{os.getpid()}-{n}." for n in itertools.count())
RUNSC = ["runsc", "--ignore-cgroups"]
# The bare runsc gets what the row has, netstack on a veth, in namespaces that are made beforehand.
NETSTACK = """mount -t tmpfs tmpfs /run; mkdir /run/proc; mount --rbind /proc /run/proc
mount -t tmpfs tmpfs /proc/sys/net/core; ip link add eth0 type veth peer name gate
ip link set eth0 up; ip link set gate up; sysctl -qw net.ipv6.conf.gate.disable_ipv6=1
echo $$; exec sleep infinity"""


def bundle(world: World, command: list[str], rootless: bool) -> Path:
    """The engine's own example, with the host's /usr as the root filesystem."""
    folder = world.root / next(NAMES)
    world.host(f"mkdir -p {folder}/rootfs/usr")
    world.call(["runc", "spec", *(["--rootless"] if rootless else [])], cwd=folder)
    world.host("ln -s usr/bin usr/lib usr/lib64 .", cwd=folder / "rootfs")
    spec = json.loads((folder / "config.json").read_text())
    spec["process"].update(terminal=False, args=command)
    spec["mounts"] = [m for m in spec["mounts"] if not m["destination"].startswith("/sys")]
    spec["mounts"].append(
        {"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind"]}
    )
    world.write(folder / "config.json", json.dumps(spec))
    return folder


class Engine:
    """Runs with no pipes, which a detached sandbox would keep open."""

    def __init__(self, world: World, row: str, command: list[str]) -> None:
        self.world, self.inside, self.words = world, [], ["runc"]
        self.folder = bundle(world, command, row == "rootless" and world.uid != 0)
        if row == "gvisor":
            user = [] if world.uid == 0 else ["--map-root-user", "--map-auto"]
            holder = world.spawn(["unshare", *user, "-mn", "sh", "-ec", NETSTACK])
            pid = holder.stdout.readline().strip()
            assert pid, holder.stderr.read()
            self.inside = ["nsenter", "-t", pid, "-m", "-n", *(["-U"] if user else [])]
            self.words = [*self.inside, "env", "-C", self.folder, *RUNSC]
            spec = json.loads((self.folder / "config.json").read_text())
            spec["linux"]["namespaces"][1] = {"type": "network", "path": f"/proc/{pid}/ns/net"}
            world.write(self.folder / "config.json", json.dumps(spec))

    def time(self, *args: str) -> float:
        log = self.folder / "log"
        argv = [*self.words, "--root", self.folder / "state", *args]
        if self.inside:
            self.world.call(
                [*self.inside, "ip", "address", "replace", "192.0.2.2/24", "dev", "eth0"]
            )

        def run() -> None:
            with log.open("w") as said:
                quiet = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said}
                assert self.world.spawn(argv, cwd=self.folder, **quiet).wait() == 0, log.read_text()

        return elapsed_ms(run)


def medians(turn: Callable[[], tuple[float, float]]) -> list[float]:
    return [statistics.median(times) for times in zip(*(turn() for _ in range(9)), strict=True)]


def start(world: World, row: str) -> Figure:
    bare = Engine(world, row, ["true"])

    def turn() -> tuple[float, float]:
        ours = elapsed_ms(lambda: world.run("--headless", "--row", row, "--", "true"))
        return ours, bare.time("run", next(NAMES))

    ours, theirs = medians(turn)
    peer = "runsc" if row == "gvisor" else "runc"
    limit = 1.3 if row == "gvisor" else 1.5 + ALLOWANCE_MS / theirs
    return Figure(f"`true` in the {row} row", ours, "ms", peer, theirs, at_most=limit)


def start_in_more_files(world: World) -> Figure:
    def start_in(count: int) -> Callable[[], object]:
        top = world.home / f"files{count}"
        plant(world, top, count)
        return lambda: world.run("--headless", "--row", "gvisor", "--", "true", cwd=top)

    small, large = race(start_in(FILES), start_in(10 * FILES), rounds=9)
    what = "`true` in the gvisor row, in ten times the files"
    return Figure(what, large, "ms", f"{FILES} files", small, at_most=10)


def restore(world: World, megabytes: int) -> Figure:
    """The program holds that much random text."""
    hold = f"held=$(head -c {megabytes * 750_000} /dev/urandom | base64 -w0); echo ready"
    command = ["sh", "-c", f"{hold}; while :; do sleep 1; done"]
    bare, first = Engine(world, "gvisor", command), next(NAMES)
    bare.time("run", "--detach", first)
    wait_until(lambda: "ready" in (bare.folder / "log").read_text(), "the bare program")
    bare.time("checkpoint", "--image-path", "image", first)
    bare.time("delete", "--force", first)
    session = world.start("--row", "gvisor", command=command)
    control = session.connect()
    wait_until(lambda: "ready" in control.call("screen-text")["lines"], "the program")
    number = session.run("checkpoint", "--memory").stdout.strip()

    def turn() -> tuple[float, float]:
        name = next(NAMES)
        ours = elapsed_ms(lambda: session.run("rollback", number, "--yes"))
        theirs = bare.time("restore", "--detach", "--image-path", "image", name)
        bare.time("delete", "--force", name)
        return ours, theirs

    ours, theirs = medians(turn)
    session.run("stop")
    what = f"Memory rollback on gvisor, {megabytes} MB"
    return Figure(what, ours, "ms", "runsc restore", theirs, at_most=1.2)


def measure(world: World) -> Iterator[Figure]:
    def installed(name: str) -> bool:
        return shutil.which(name, path=world.env["PATH"]) is not None

    if not installed("runc"):
        return
    if world.uid == 0:
        yield start(world, "container")
    ids = ordinary_user() if world.uid == 0 else None
    with contextlib.closing(World(world.program, ids)) as users:
        yield start(users, "rootless")
        if installed("runsc"):
            yield start(users, "gvisor")
            yield start_in_more_files(users)
            yield from (restore(users, megabytes) for megabytes in (2, 20))
