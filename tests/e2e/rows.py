"""The rows as the tests know them: what each should measure, and who can run it."""

import contextlib
import functools
import glob
import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import DEADLINE, World, ordinary_user

ROOT = os.getuid() == 0
CELLS = ("filesystem", "via", "network", "kernel", "privilege")
KERNEL = "/boot/vmlinuz-*"
KVM = "/sys/module/kvm_[ai]*"  # AMD's or Intel's. Other kinds want a guest kernel of their own.


@dataclass(frozen=True)
class Row:
    name: str
    verdicts: str  # In the order of CELLS.
    needs: tuple = ()  # Programs on PATH, and device files.
    root_only: bool = False

    @property
    def expected(self):
        return dict(zip(CELLS, self.verdicts.split(), strict=True))

    @property
    def contains(self):
        return self.expected["filesystem"] == "own"

    @property
    def shares_kernel(self):
        return self.expected["kernel"] == "shared"

    def missing(self, who):
        path = os.environ["PATH"] + ":/usr/sbin:/sbin"
        absent = [n for n in self.needs if not (glob.glob(n) or shutil.which(n, path=path))]
        if not absent and "runsc" in self.needs and who == "user" and not runsc_takes_the_user():
            return ["newuidmap and a range in /etc/subuid"]
        return absent


@functools.cache
def runsc_takes_the_user():
    """Releases without directfs need a second id."""
    uid = ordinary_user()[0] if ROOT else os.getuid()
    names = {str(uid), *(user.pw_name for user in pwd.getpwall() if user.pw_uid == uid)}
    ranges = "".join(path.read_text() for path in Path("/etc").glob("subuid")).splitlines()
    if shutil.which("newuidmap") and any(line.partition(":")[0] in names for line in ranges):
        return True
    return "-directfs" in subprocess.getoutput("runsc flags")


ROWS = [
    Row("process", "caller direct caller shared caller"),
    Row("confined", "own bind own shared unprivileged"),
    Row("container", "own bind own shared host-root", ("runc",), root_only=True),
    Row("rootless", "own bind own shared unprivileged", ("runc",)),
    Row("gvisor", "own gofer own isolated unprivileged", ("runsc",)),
    Row("firecracker", "own disk own separate guest", ("firecracker", KERNEL, KVM, "/dev/net/tun")),
    Row(
        "kata", "own virtiofs own separate guest", ("containerd-shim-kata-v2", KVM), root_only=True
    ),
    Row("qemu-disk", "own disk own separate guest", ("qemu-system-x86_64", KERNEL)),
    Row("qemu-virtiofs", "own virtiofs own separate guest", ("qemu-system-x86_64", KERNEL)),
]


# For tests alone: `confined`, with every call to the guest or the engine 200 ms late.
SLOW = Row("test-slow", "own bind own shared unprivileged")


def cases(wanted=lambda row: True, rows=ROWS):
    """Parameters (row, "root" or "user"). A row whose engine is missing is skipped, saying so."""
    return [
        pytest.param(
            (row, who),
            id=f"{row.name}-{who}",
            marks=[
                pytest.mark.skipif(absent != [], reason=f"{row.name} needs {absent}"),
                pytest.mark.xdist_group(f"{row.name}-{who}"),
            ],
        )
        for row in rows
        for who in (["root", "user"] if ROOT else ["user"])
        if wanted(row) and (who == "root" or not row.root_only)
        for absent in [row.missing(who)]
    ]


def only(*names):
    return cases(lambda row: row.name in names)


def share_cache(world):
    """Boot files and disk images take seconds to make, so each user makes them once in a run."""
    cache = Path(os.environ.get("BELLGLASS_TEST_CACHE", world.program.parents[1])) / str(world.uid)
    if not cache.exists():
        cache.mkdir(exist_ok=True)
        world.own(cache)
    world.env["XDG_CACHE_HOME"] = str(cache)


@contextlib.contextmanager
def world_of(program, who):
    ids = ordinary_user() if ROOT and who == "user" else None
    with contextlib.closing(World(program, ids)) as world:
        share_cache(world)
        if DEADLINE > 60:
            world.write(world.config / "config", f"[vm]\nboot-timeout = {DEADLINE}s\n")
        yield world


def commands(session):
    """What runs in a sandbox, apart from bellglass's own processes."""
    listed = [p["command"] for p in session.connect().get("activity")["processes"]]
    return [command for command in listed if "bellglass-init" not in command]


def verdicts(measured):
    """The five words of a matrix row, or of the isolation topic."""
    found = {cell: measured[cell]["verdict"] for cell in CELLS if cell != "via"}
    return {**found, "via": measured["filesystem"]["via"]}
