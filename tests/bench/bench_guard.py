"""Everyday work through the guard, beside the same work in the bare directory.

Both sides are sessions of the default row, one with --weaken workspace. Work is timed inside.
"""

import hashlib
import io
import json
import os
import re
import statistics
import tarfile
from base64 import b64encode
from pathlib import Path

from bench_workspace import plant
from figures import Figure, elapsed_ms

ORDINARY_USER = True
ROUNDS = 5
UNSEEN = int(os.environ.get("BELLGLASS_BENCH_UNSEEN", "1000000"))
CHOSEN = os.environ.get("BELLGLASS_BENCH_WORK", "")

# What is timed, what comes before it untimed, and the target.
WORK = {
    "A C build": ("make -s -C c -j$(nproc)", "rm -f c/*.o", 1.15),
    "A Python test run": ("cd py; /usr/bin/python3 -m pytest -q", "", 1.15),
    "Warm `git status`": ("git status --short", "git status", 1.15),
    "`rg`": ("rg -c zebra tree || true", "", 1.5),
    "`npm ci` from a cache": ("cd js; npm ci --offline --no-audit --no-fund", "", 1.5),
    "Unpack and remove": ("mkdir out; tar -xf tree.tar -C out; rm -r out", "", 2.5),
}


def plant_c(top):
    body = "".join(
        f'int f{n}(char *s) {{ int t = 0; while (*s) t += printf("%d", *s++ * {n}); return t; }}\n'
        for n in range(60)
    )
    (top / "common.h").write_text("#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n")
    for number in range(24):
        (top / f"{number}.c").write_text(f'#include "common.h"\n{body}')
    (top / "Makefile").write_text("CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n")


def plant_python(top):
    for number in range(100):
        (top / f"module{number}.py").write_text("def twice(n):\n    return 2 * n\n")
        (top / f"test_{number}.py").write_text(
            f"import pytest\nfrom module{number} import twice\n"
            "@pytest.mark.parametrize('n', range(10))\n"
            "def test_twice(n):\n    assert twice(n) == n + n\n"
        )


def plant_npm(top):
    """100 packages of 30 files, as tarballs beside the lock file."""
    names = [f"package{number}" for number in range(100)]
    project = {"name": "bench", "dependencies": {name: f"file:{name}.tgz" for name in names}}
    locked = {"": project}
    for name in names:
        files = {f"lib/{n // 10}/{n}.js": f"exports.f{n} = () => {n};\n" * 100 for n in range(29)}
        files["package.json"] = json.dumps({"name": name, "version": "1.0.0"})
        with tarfile.open(top / f"{name}.tgz", "w:gz") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        digest = b64encode(hashlib.sha512((top / f"{name}.tgz").read_bytes()).digest()).decode()
        locked[f"node_modules/{name}"] = {
            "version": "1.0.0",
            "resolved": f"file:{name}.tgz",
            "integrity": f"sha512-{digest}",
        }
    (top / "package.json").write_text(json.dumps(project))
    (top / "package-lock.json").write_text(json.dumps({"lockfileVersion": 3, "packages": locked}))


def plant_sources(top):
    """5,000 files of 16 KB."""
    plant(top, 5000)
    for path in top.rglob("*.c"):
        path.write_text(path.read_text() * 16)


def start_in(world, name, *options):
    top = world.home / name
    for folder, fill in dict(c=plant_c, py=plant_python, js=plant_npm, tree=plant_sources).items():
        (top / folder).mkdir(parents=True)
        fill(top / folder)
    (top / ".gitignore").write_text("*.o\n*.tar\nnode_modules\n__pycache__\n.pytest_cache\n")
    world.own(top)
    world.host(
        "tar -cf tree.tar tree; git init -q; git add -A; "
        "git -c user.name=b -c user.email=b@example.test commit -qm first",
        cwd=top,
    )
    session = world.start("-C", top, *options)
    session.run("checkpoint")
    return session


def timed(session, work, before):
    script = f"({before or ':'}) >/dev/null; TIMEFORMAT=%3R; time ({work}) >/dev/null"
    return float(session.run("exec", "--", "bash", "-ec", script).stderr.split()[-1]) * 1000


def everyday(world):
    sessions = [
        start_in(world, "served", "--transport", "served"),
        start_in(world, "bare", "--weaken", "workspace"),
    ]
    os.sync()
    for what, (work, before, target) in WORK.items():
        if CHOSEN not in what:
            continue
        rounds = [[timed(each, work, before) for each in sessions] for _ in range(ROUNDS + 1)]
        ours, bare = (statistics.median(column) for column in zip(*rounds[1:], strict=True))
        yield Figure(what, ours, "ms", "bare directory", bare, at_most=target)
    for session in sessions:
        session.run("stop")


def plant_empty(world, name, count):
    top = world.home / name
    for number in range(count):
        folder = f"{top}/{number // 10_000}/{number // 100 % 100}"
        if number % 100 == 0:
            os.makedirs(folder)
        os.mknod(f"{folder}/{number % 100}.c", 0o644)
    world.own(top)
    os.sync()
    return top


def at_scale(world):
    session = world.start("-C", plant_empty(world, "large", 100_000))
    session.sh("find . -type f -exec cat {} +", timeout=600)
    server = next(p for p, name in session.processes().items() if name == "bellglass-fileserver")
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server}/status").read_text())[1])
    yield Figure("The file server's peak memory, 100,000 files", peak / 1024, "MB", at_most=100)
    session.run("stop", timeout=600)

    top = plant_empty(world, "unseen", UNSEEN)
    ours = elapsed_ms(lambda: world.start("-C", top))
    yield Figure(f"The agent starts in {UNSEEN:,} unseen files", ours, "ms", at_most=200)
    world.sessions()[-1].run("stop", timeout=600)


def measure(world):
    yield from everyday(world)
    if not CHOSEN:
        yield from at_scale(world)
