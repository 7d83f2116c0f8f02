"""Start-up, the live diff's delay, and what an idle session costs."""

import json
import re
import shutil
import statistics
import time
from pathlib import Path

from figures import PEERS, Figure, race
from harness import wait_until

ORDINARY_USER = True
IDLE_SECONDS = 5
FILES = 50


def copy_srt(world):
    """To where the world's user can run it."""
    return shutil.copytree(PEERS, world.root / "peers", symlinks=True) / "node_modules/.bin/srt"


def plant(world, top, count):
    for number in range(count):
        world.write(top / f"src/{number}.c", f"int f{number}(void);\n" * 40)
    world.write(world.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.test\n")
    world.host("git init -qb main && git add -A && git commit -qm first", cwd=top)


def start_up(world):
    bwrap = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    }
    world.write(world.home / ".srt-settings.json", json.dumps(settings))
    srt_program = copy_srt(world)
    large = world.home / "large"
    plant(world, large, 10 * FILES)
    ours, larger, bare, srt = race(
        lambda: world.run("--headless", "--", "true"),
        lambda: world.run("--headless", "--", "true", cwd=large),
        lambda: world.call([*bwrap, "true"]),
        lambda: world.call([srt_program, "true"]),
        rounds=30,
    )
    yield Figure("Start to exit of `true`", ours, "ms", "bubblewrap", bare, at_most=3)
    yield Figure("Start to exit of `true`", ours, "ms", "srt", srt, at_most=1 / 6)
    yield Figure(
        "The same in ten times the files", larger, "ms", f"{FILES} files", ours, at_most=10
    )


def edit_to_pane(world, terminal):
    """From the write until tmux shows the line, which includes asking tmux."""
    delays = []
    for number in range(20):
        time.sleep(0.25)  # Each edit should meet a session at rest.
        start = time.perf_counter()
        world.write("src/new.c", f"edit {number}.\n")
        while f"edit {number}." not in terminal.screen():
            assert time.perf_counter() - start < 10, terminal.screen()
        delays.append((time.perf_counter() - start) * 1000)
    yield Figure("An edit reaches the pane", statistics.median(delays), "ms", at_most=100)


def total(pids, file, field):
    texts = (path.read_text() for pid in pids for path in Path(f"/proc/{pid}").glob(file))
    return sum(int(n) for text in texts for n in re.findall(rf"^{field}:\s+(\d+)", text, re.M))


def idle_cost(world, terminal):
    processes = world.sessions()[-1].processes()
    shell = terminal.tmux("display", "-p", "#{pane_pid}").strip()
    own = [pid for pid, name in processes.items() if name != "sleep"]
    own += Path(f"/proc/{shell}/task/{shell}/children").read_text().split()

    def switches(seconds):
        before = total(own, "task/*/status", r"\w+_ctxt_switches")
        time.sleep(seconds)
        return total(own, "task/*/status", r"\w+_ctxt_switches") - before

    wait_until(lambda: switches(3) == 0, "the session to come to rest", timeout=90)
    yield Figure(f"Wake-ups in {IDLE_SECONDS} idle seconds", switches(IDLE_SECONDS), "", at_most=0)
    megabytes = total(own, "smaps_rollup", "Pss") / 1024
    yield Figure(f"Memory of all {len(own)} processes (PSS)", megabytes, "MB", at_most=30)


def measure(world):
    plant(world, world.workspace, FILES)
    yield from start_up(world)
    terminal = world.tui("sleep", "infinity")
    terminal.wait("egress")
    yield from edit_to_pane(world, terminal)
    yield from idle_cost(world, terminal)
