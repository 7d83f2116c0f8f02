"""Ten staged sessions beside one `git worktree add`, the usual way to give an agent a tree.

BELLGLASS_BENCH_FILES gives another size of tree.
"""

import os
import shutil

from bench_workspace import SIZES, TARGETED, plant
from figures import Figure, elapsed_ms
from harness import Session

ORDINARY_USER = True
SESSIONS = 10


def megabytes(world, *paths):
    """What they take on the disk. A file that has several names counts once."""
    return int(world.call(["du", "-sck", *paths], status=None).stdout.split()[-2]) / 1024


def measure(world):
    count, sessions = SIZES[-1], []

    def figure(what, ours, unit, peer, theirs, at_most=None):
        target = at_most if count == TARGETED else None
        return Figure(f"{what}, {count:,} files", ours, unit, peer, theirs, at_most=target)

    def start_all():
        names = world.run("run", "-n", SESSIONS, "--", "sleep", "infinity", timeout=3600).stdout
        sessions.extend(Session(world, name) for name in names.split())

    def await_checkpoints():
        for session in sessions:
            session.run("diff", "--name-only", timeout=3600)

    def starts(when):
        before = megabytes(world, world.state)
        os.sync()
        ours = elapsed_ms(start_all)
        settled = ours + elapsed_ms(await_checkpoints)
        yield figure(f"Ten staged starts, {when}", ours, "ms", "git worktree add", theirs, 1)
        yield figure("Until each has answered a diff", settled, "ms", "git worktree add", theirs)
        added = megabytes(world, world.state) - before
        yield figure("The disk that they add", added, "MB", "tree", tree, 0.05)

    def stop_all():
        while sessions:
            sessions.pop().run("stop")

    plant(world.workspace, count)
    world.own(world.workspace)
    tree = megabytes(world, world.workspace)
    # The threshold sends the blobs straight into one pack, as a clone has them.
    world.host(
        "git init -q; git -c core.bigFileThreshold=1 add -A; git -c user.name=b -c gc.auto=0"
        " -c maintenance.auto=false -c user.email=b@example.test commit -qm first; git repack -dq",
        timeout=3600,
    )
    os.sync()
    theirs = elapsed_ms(lambda: world.host("git worktree add -q ../side", timeout=3600))
    yield from starts("with no store")
    stop_all()
    shutil.rmtree(world.state)

    # Any session's first checkpoint puts the workspace into the store.
    plain = world.start(timeout=3600)
    plain.run("checkpoint", timeout=3600)
    plain.run("stop")
    yield from starts("after any session")

    ours = elapsed_ms(lambda: sessions[0].sh("git status --short", timeout=3600))
    theirs = elapsed_ms(lambda: world.host("git status --short", timeout=3600))
    yield figure("The first git status inside", ours, "ms", "on the host", theirs)
    stop_all()
