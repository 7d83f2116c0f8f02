"""Keys while the changes pane loads and scrolls a huge diff, beside the same with a small one."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench_screen import ECHO, ours
from figures import Figure
from harness import World
from terminals import PREFIX, Pty

FILES = 10_000
LINES = 100_000
SMALL = 1000
KEYS = 400
KEYS_PER_EDIT = 40
FRAME_MS = 16
PAGE_DOWN = b"\x1b[6~"


def code(lines: int, version: int) -> str:
    return "".join(f"v{n} = f({version}, 'text')  # note\n" for n in range(lines))


Times = list[tuple[float, float]]


def timed(pty: Pty, keys: bytes, wanted: bytes) -> tuple[float, float]:
    """The ms that a key took, and the window's CPU ms meanwhile, which other load does not sway."""
    used = Path(f"/proc/{pty.process.pid}/schedstat")
    before = int(used.read_text().split()[0])
    return pty.time(keys, wanted), (int(used.read_text().split()[0]) - before) / 1e6


def echo_times(pty: Pty, edit: Callable[[int], object]) -> Times:
    """Each edit has the list and the hunks loaded again."""
    times = []
    for n in range(KEYS):
        if n % KEYS_PER_EDIT == 0:
            edit(n)
        time.sleep(0.01)
        key = "§¶"[n % 2].encode()
        times.append(timed(pty, key, key))
    return times


def scroll_times(pty: Pty) -> Times:
    """The prompt that is opened after each key shows when that key has been drawn."""
    pty.time(PREFIX + b"v", b"revert")
    times: Times = []
    for key in itertools.islice(itertools.cycle([PAGE_DOWN] * 8 + [b"G", b"g"]), KEYS // 4):
        time.sleep(0.02)
        mark = "§¶"[len(times) % 2].encode()
        times.append(timed(pty, key + b"/" + mark, mark))
        pty.send(b"\x03")
    return times


def run(world: World, files: int, lines: int) -> tuple[Times, Times]:
    world.host("rm -rf many big.py")
    for n in range(files - 1):
        world.write(world.root / f"many/d{n // 100}/f{n}.py", code(3, n))
    for n in range(0, KEYS, KEYS_PER_EDIT):
        world.write(world.root / f"version{n}", code(lines, n))

    def edit(n: int) -> None:
        if n == 0 and files > 1:
            (world.root / "many").rename(world.workspace / "many")
        (world.root / f"version{n}").rename(world.workspace / "big.py")

    with ours(world, ECHO) as pty:
        echoes = echo_times(pty, edit)
        pty.wait(b"big.py")
        return echoes, scroll_times(pty)


def measure(world: World) -> Iterator[Figure]:
    small = run(world, 1, SMALL)
    for name, files, lines in (f"{FILES:,} files", FILES, SMALL), (f"{LINES:,} lines", 1, LINES):
        huge = run(world, files, lines)
        for what, mine, peer in zip(("Echo while loading", "Scrolling"), huge, small, strict=True):
            ms, small_ms = (statistics.median(wall for wall, _ in each) for each in (mine, peer))
            yield Figure(f"{what} {name}", ms, "ms", "small diff", small_ms, at_most=2)
            worst = max(cpu for _, cpu in mine)
            yield Figure(f"{what} {name}, most CPU for a key", worst, "ms", at_most=FRAME_MS)
