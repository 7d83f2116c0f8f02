"""A guest's cold boot beside bare QEMU's, its start from a snapshot, and its live diff's delay."""

import glob
import re
import shutil
import statistics
import time
from pathlib import Path

from figures import Figure, race
from rows import KERNEL

QEMU = "qemu-system-x86_64"
EMULATED = ("--accel", "tcg")


def bare_qemu(world):
    """The installed kernel, up to its first program. That one is missing, so the machine ends."""
    machine = "-M microvm,acpi=on -accel tcg -cpu max -m 2048 -nodefaults -display none -no-reboot"
    # Without being told, an emulated kernel sometimes hangs in timing its clock.
    khz = round(float(re.search(r"cpu MHz\s*: (\S+)", Path("/proc/cpuinfo").read_text())[1]) * 1000)
    arguments = f"console=ttyS0 quiet panic=-1 reboot=t tsc_early_khz={khz} no_timer_check"
    kernel = max(glob.glob(KERNEL), key=lambda path: ("-cloud" in path, path))
    argv = [QEMU, *machine.split(), "-serial", "stdio", "-kernel", kernel, "-append", arguments]
    assert "Unable to mount root" in world.call(argv).stdout


def starts(world):
    def start(row, *options):
        return lambda: world.sh("true", "--row", row, *EMULATED, *options, timeout=600)

    shared, cold, warm, bare = race(
        start("qemu-virtiofs"),
        start("qemu-disk", "--boot", "cold"),
        start("qemu-disk"),
        lambda: bare_qemu(world),
        rounds=5,
    )
    yield Figure("`true` in qemu-virtiofs", shared, "ms", "bare QEMU", bare, at_most=1.5)
    yield Figure("`true` in qemu-disk, cold", cold, "ms", "bare QEMU", bare, at_most=1.5)
    yield Figure("`true` in qemu-disk, from its snapshot", warm, "ms", "cold", cold, at_most=1 / 3)


def edit_to_pane(world, row):
    (world.workspace / "f").unlink(missing_ok=True)
    """From the key that makes the guest write until tmux shows the line."""
    script = 'echo ready; while read -r n; do echo "edit $n." > f; done'
    terminal = world.tui("--row", row, *EMULATED, "sh", "-c", script)
    terminal.wait("ready")
    delays = []
    for number in range(10):
        time.sleep(0.25)  # Each edit should meet a session at rest.
        start = time.perf_counter()
        terminal.keys(str(number), "Enter")
        terminal.wait(f"+edit {number}.")
        delays.append((time.perf_counter() - start) * 1000)
    world.run("stop")
    delay = statistics.median(delays)
    return Figure(f"An edit in {row} reaches the pane", delay, "ms", at_most=500)


def measure(world):
    if shutil.which(QEMU, path=world.env["PATH"]) and glob.glob(KERNEL):
        yield from starts(world)
        for row in "qemu-virtiofs", "qemu-disk":
            yield edit_to_pane(world, row)
