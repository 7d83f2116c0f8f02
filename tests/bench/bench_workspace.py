"""Checkpoints beside a shadow git repository, which is how agents' own checkpoints work.

Every figure times a whole command. BELLGLASS_BENCH_FILES lists other tree sizes to try.
"""

import itertools
import os
import random
import re
import shutil
import statistics
import tempfile
from pathlib import Path

from figures import Figure, elapsed_ms, race

ORDINARY_USER = True
SIZES = [int(n) for n in os.environ.get("BELLGLASS_BENCH_FILES", "10000 100000").split()]
TARGETED = 100_000
SHADOW = "git add -A; git write-tree"


def path_of(number):
    return f"{number // 10_000}/{number // 100 % 100}/{number % 100}.c"


def plant(top, count):
    """Files of 1 KB, each different, that compress about as source code does."""
    choose = random.Random(count)
    words = [choose.randbytes(choose.randint(1, 4)).hex() for _ in range(400)]
    text = " ".join(choose.choices(words, k=100_000))
    for number in range(count):
        path = top / path_of(number)
        if number % 100 == 0:
            path.parent.mkdir(parents=True)
        start = choose.randrange(len(text) - 1024)
        path.write_text(f"{number:8}\n{text[start : start + 1015]}")
    os.sync()


def peak_mb(session):
    worker = next(p for p, name in session.processes().items() if name == "bellglass-worker")
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker}/status").read_text())[1]) / 1024


def flush_a_file(folder):
    """The least that outlasts a loss of power: a new file, and its name."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False, buffering=0) as file:
        file.write(bytes(1024))
        os.fsync(file.fileno())
    parent = os.open(folder, os.O_RDONLY)
    os.fsync(parent)
    os.close(parent)


def measure_tree(world, count):
    top, edits, sessions = world.workspace, itertools.count(), []
    shadow = {"GIT_DIR": world.home / "shadow", "GIT_WORK_TREE": top}

    def figure(what, ours, unit, peer="", theirs=0, at_most=None):
        target = at_most if count == TARGETED else None
        return Figure(f"{what}, {count:,} files", ours, unit, peer, theirs, at_most=target)

    def git(script):
        return world.host(script, env=shadow, timeout=3600)

    def start():
        sessions.append(world.start(timeout=3600))

    def after_edits(files, action):
        for number in range(files):
            (top / path_of(number * 997 % count)).write_text(f"edit {next(edits)}\n")
        return elapsed_ms(action)

    def paired(files, *actions):
        rounds = [[after_edits(files, action) for action in actions] for _ in range(9)]
        return [statistics.median(column) for column in zip(*rounds, strict=True)]

    plant(top, count)
    world.own(top)
    git("git init -q; git config gc.auto 0; git config maintenance.auto false")
    # The agent does not wait for the first checkpoint, but a second one does.
    ours = elapsed_ms(start) + elapsed_ms(lambda: sessions[0].run("checkpoint", timeout=3600))
    theirs = elapsed_ms(lambda: git(SHADOW))
    yield figure("First checkpoint", ours, "ms", "shadow git", theirs, at_most=0.5)

    git("git -c user.name=b -c user.email=b@example.test commit -qm first")
    os.sync()
    ours, theirs = paired(
        10, lambda: sessions[0].run("rollback", 0, "--yes"), lambda: git("git reset -q --hard")
    )
    yield figure("Rollback of 10 files", ours, "ms", "git reset --hard", theirs, at_most=1)

    control = sessions[0].connect()
    ours, theirs, called, flushed, nothing, flush = paired(
        1,
        lambda: sessions[0].run("checkpoint"),
        lambda: git(SHADOW),
        lambda: control.call("checkpoint")["id"],
        lambda: git(SHADOW.replace("git", "git -c core.fsync=all")),
        lambda: world.run("--version"),
        lambda: flush_a_file(world.root),
    )
    yield figure("Checkpoint after one edit", ours, "ms", "shadow git", theirs, at_most=0.02)
    yield figure("Checkpoint after one edit", ours, "ms", "shadow git that flushes", flushed)
    yield figure("The same by the control protocol", called, "ms", "shadow git", theirs)
    yield figure("`--version`, the least that a command takes", nothing, "ms", "shadow git", theirs)
    yield figure("Flushing one new file", flush, "ms", "shadow git", theirs)
    yield figure("Peak memory for checkpoints", peak_mb(sessions[0]), "MB", at_most=100)

    def stop():
        sessions.pop().run("stop")

    stop()
    ours, _, theirs = race(start, stop, lambda: git("git status --short"), rounds=7)
    yield figure("A second session's start", ours, "ms", "git status", theirs, at_most=1)


def measure(world):
    for count in SIZES:
        yield from measure_tree(world, count)
        for used in [*world.workspace.iterdir(), world.home / "shadow", world.state]:
            shutil.rmtree(used)
