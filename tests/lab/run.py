"""Runs the tests of the rows that need KVM, with whichever engines are on PATH.

Where this machine has KVM they run directly. Otherwise they run in the lab: a qemu-virtiofs session
whose emulated processor offers AMD-V, and whose kernel so has a /dev/kvm. Arguments go to pytest.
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


def pytest_command(arguments: list[str]) -> list[str]:
    suite = ["tests/e2e/test_conformance.py", "tests/e2e/test_machines.py"]
    chosen = arguments or ["-k", "firecracker or kata", *suite]
    return [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-v", "-rs", *chosen]


def in_lab(world: World, engines: list[Path], arguments: list[str]) -> int:
    shown = {Path("/boot"), SOURCE, BUILD, *(engine.parent for engine in engines)}
    options = ["--row", "qemu-virtiofs", "--accel", "tcg", "--memory", "8G", "--network", "none"]
    options += [
        "--env",
        f"BELLGLASS_BUILD={BUILD}",
        "--env",
        f"ENGINES={' '.join(map(str, engines))}",
    ]
    if config := os.environ.get(KATA_CONFIG):
        shown.add(Path(config).parent)
        options += ["--env", f"{KATA_CONFIG}={config}"]
    options += [word for path in shown for word in ("--ro", str(path))]

    # Making a disk image is slow under emulation, so the lab is given this machine's.
    world.env["XDG_CACHE_HOME"] = str(world.root / "cache")
    world.sh("true", "--row", "qemu-disk", "--boot", "cold", timeout=600)
    for item in (world.root / "cache/bellglass/machines").glob("root-*"):
        item.rename(world.workspace / item.name)

    command = [SOURCE / "tests/lab/inside", *pytest_command(arguments)]
    argv = [world.program, "--headless", "--skip", "root-*", *options, "--", *command]
    return world.spawn(argv, stdin=subprocess.DEVNULL, stdout=None, stderr=None).wait()


def main() -> int:
    engines = [Path(found).resolve() for name in ENGINES if (found := shutil.which(name))]
    if not engines:
        print(
            f"None of {', '.join(ENGINES)} is on PATH; see docs/internals/testing.md.",
            file=sys.stderr,
        )
        return 1
    if glob.glob(KVM) and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return subprocess.run(pytest_command(sys.argv[1:]), check=False).returncode
    with tempfile.TemporaryDirectory(prefix="bg-lab-") as folder:
        program = stage(Path(folder) / "bin")
        with contextlib.closing(World(program)) as world:
            return in_lab(world, engines, sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
