"""Ten staged sessions beside one `git worktree add`, the usual way to give an agent a tree.

BELLGLASS_BENCH_FILES gives another size of tree.
"""

import os
import shutil

from bench_workspace import SIZES, TARGETED, plant
from figures import Figure, elapsed_ms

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
        for _ in range(SESSIONS):
            sessions.append(world.start("--staged", timeout=3600))

    def remove_all():
        while sessions:
            sessions[-1].run("stop")
            sessions.pop().run("rm", "--yes")

    plant(world.workspace, count)
    world.own(world.workspace)
    tree = megabytes(world, world.workspace)
    git = "git -c user.name=b -c user.email=b@example.test -c gc.auto=0 -c maintenance.auto=false"
    world.host(f"git init -q; git add -A; {git} commit -qm first; git gc -q", timeout=3600)
    os.sync()
    theirs = elapsed_ms(lambda: world.host("git worktree add -q ../side", timeout=3600))
    os.sync()

    ours = elapsed_ms(start_all)
    yield figure("Ten staged starts, with no store", ours, "ms", "git worktree add", theirs, 1)
    yield figure(
        "Their disk, with the store", megabytes(world, world.state), "MB", "tree", tree, 0.05
    )
    remove_all()

    # Any session's first checkpoint puts the workspace into the store.
    plain = world.start(timeout=3600)
    plain.run("checkpoint", timeout=3600)
    plain.run("stop")
    before = megabytes(world, world.state)
    os.sync()
    ours = elapsed_ms(start_all)
    yield figure("Ten staged starts, after any session", ours, "ms", "git worktree add", theirs, 1)
    added = megabytes(world, world.state) - before
    yield figure("The disk that they add", added, "MB", "tree", tree, 0.05)

    ours = elapsed_ms(lambda: sessions[0].sh("git status --short", timeout=3600))
    theirs = elapsed_ms(lambda: world.host("git status --short", timeout=3600))
    yield figure("The first git status inside", ours, "ms", "on the host", theirs)
    remove_all()
    for used in [*world.workspace.iterdir(), world.home / "side"]:
        shutil.rmtree(used)
