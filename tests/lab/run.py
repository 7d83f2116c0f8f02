"""Runs tests in the lab, which is a qemu-virtiofs session: run.py kvm|guest [PYTEST'S ARGUMENTS].

guest: a machine with cgroup v2 only, and with the kernel that $KERNEL names, if it names one.
kvm: the rows that need KVM, with whichever engines are on PATH. Where this machine has KVM they run
directly. Otherwise the lab's emulated processor offers AMD-V, so that its kernel has a /dev/kvm.
"""

import contextlib
import glob
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import BUILD, SOURCE, World, stage
from rows import KVM

ENGINES = ("firecracker", "jailer", "containerd-shim-kata-v2")
KATA_CONFIG = "KATA_CONF_FILE"
SUITES = {
    "kvm": ("firecracker or kata", "conformance machines"),
    "guest": (
        "cgroup and not gvisor or old_kernel or "
        "conformance and (confined-user or rootless-user or container-root)",
        "cgroups old_kernel conformance rows",
    ),
}


def pytest_command(suite: str, arguments: list[str]) -> list[str]:
    rows, names = SUITES[suite]
    chosen = arguments or ["-k", rows, *(f"tests/e2e/test_{name}.py" for name in names.split())]
    return [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-v", "-rs", *chosen]


def lend_disks(world: World) -> None:
    """Making a disk image is slow under emulation, so the lab is given this machine's."""
    world.sh("true", "--row", "qemu-disk", "--boot", "cold", timeout=600)
    for item in (world.root / "cache/bellglass/machines").glob("root-*"):
        item.rename(world.workspace / item.name)


def in_lab(world: World, engines: list[Path], command: list[str]) -> int:
    shown = {Path("/boot"), SOURCE, BUILD, *(engine.parent for engine in engines)}
    options = ["--row", "qemu-virtiofs", "--memory", "8G", "--network", "none"]
    options += ["--boot-timeout", "10m", "--env", f"BELLGLASS_BUILD={BUILD}"]
    options += ["--env", f"ENGINES={' '.join(map(str, engines))}"]
    if engines:
        options += ["--accel", "tcg"]
    if kernel := os.environ.get("KERNEL"):
        options += ["--kernel", os.path.abspath(kernel)]
    if config := os.environ.get(KATA_CONFIG):
        shown.add(Path(config).parent)
        options += ["--env", f"{KATA_CONFIG}={config}"]
    options += [word for path in shown for word in ("--ro", str(path))]

    world.env["XDG_CACHE_HOME"] = str(world.root / "cache")
    if any(engine.name == "firecracker" for engine in engines):
        lend_disks(world)
    inside = SOURCE / "tests/lab/inside"
    argv = [world.program, "--headless", "--skip", "root-*", *options, "--", inside, *command]
    return world.spawn(argv, stdin=subprocess.DEVNULL, stdout=None, stderr=None).wait()


def main(suite: str, arguments: list[str]) -> int:
    command = pytest_command(suite, arguments)
    names = ENGINES if suite == "kvm" else ()
    engines = [Path(found).resolve() for name in names if (found := shutil.which(name))]
    if names and not engines:
        print(f"None of {', '.join(names)} is on PATH; see the manual's Testing.", file=sys.stderr)
        return 1
    if engines and glob.glob(KVM) and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return subprocess.run(command, check=False).returncode
    with tempfile.TemporaryDirectory(prefix="bg-lab-") as folder:
        program = stage(Path(folder) / "bin")
        with contextlib.closing(World(program)) as world:
            return in_lab(world, engines, command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
