"""What a hibernated session holds, and its waking beside the engine's own restore."""

import contextlib
import re
import shutil
from pathlib import Path

from bench_rows import NAMES, Engine, medians
from figures import Figure, elapsed_ms
from harness import wait_until

# It fills its memory with what no engine can leave out or compress.
HOLDER = "import os, sys; held = os.urandom({} << 20); print('ready'); sys.stdin.read()"


def held_by(processes):
    total = 0
    for pid in processes:
        with contextlib.suppress(OSError, TypeError):
            total += int(
                re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]
            )
    return total / 1000


def waking(world, megabytes):
    """Each is timed until a command has run in the restored sandbox."""
    script = f'sleep infinity | /usr/bin/python3 -uc "{HOLDER.format(megabytes)}"'
    bare, first = Engine(world, "gvisor", ["sh", "-c", script]), next(NAMES)
    bare.time("run", "--detach", first)
    wait_until(lambda: "ready" in (bare.folder / "log").read_text(), "the bare holder")
    bare.time("checkpoint", "--image-path", "image", first)
    bare.time("delete", "--force", first)
    session = world.start("--row", "gvisor", command=["sh", "-c", script])
    control = session.connect()
    wait_until(lambda: "ready" in control.call("screen-text")["lines"], "the holder")
    processes = session.processes()
    awake = held_by(processes)
    session.run("hibernate")
    what = f"A hibernated session that had {megabytes} MB"
    yield Figure(f"{what}: memory, of {awake:.0f} MB awake", held_by(processes), "MB", at_most=5)

    def turn():
        name = next(NAMES)
        ours = elapsed_ms(lambda: session.run("exec", "--", "true"))
        session.run("hibernate")
        theirs = bare.time("restore", "--detach", "--image-path", "image", name)
        answer = bare.time("exec", name, "true")
        bare.time("delete", "--force", name)
        return ours, theirs, theirs + answer

    ours, restored, answered = medians(turn)
    yield Figure(f"{what}: `exec true`", ours, "ms", "runsc restore", restored, at_most=1.3)
    yield Figure(
        f"{what}: `exec true`", ours, "ms", "runsc restore and exec", answered, at_most=1.3
    )


def measure(world):
    if all(shutil.which(name, path=world.env["PATH"]) for name in ("runc", "runsc")):
        for megabytes in (1, 200):
            yield from waking(world, megabytes)
