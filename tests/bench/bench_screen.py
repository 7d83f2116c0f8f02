"""The agent's pane, beside an attached tmux: output, echo, and keys during a flood."""

import contextlib
import random
import statistics
import string
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from figures import Figure, tenfold
from harness import World, wait_until
from terminals import PREFIX, Pty

ORDINARY_USER = True
Size = tuple[int, int]
SIZE, TENFOLD_SIZE = (200, 50), (500, 200)
COLOURED_BYTES = 30_000_000
# It echoes by itself, as agents do.
ECHO = "stty raw -echo; printf READY; exec cat"
# The most that the kernel's pseudo-terminal can carry.
DISCARD = """
import contextlib, os, pty, sys
pid, master = pty.fork()
if not pid:
    os.execlp("sh", "sh", "-c", sys.argv[1])
with contextlib.suppress(OSError):
    while os.read(master, 1 << 16):
        pass
"""


def coloured_lines() -> bytes:
    lines = (
        f"\x1b[32m{n:6} ok\x1b[0m src/module_{n % 97}.c: \x1b[1;3{n % 7 + 1}mwarning\x1b[0m "
        f"\x1b[38;5;{n % 256}mthe quick brown fox jumps over the lazy dog\x1b[0m\n"
        for n in range(10_000)
    )
    block = "".join(lines).encode()
    return block * (COLOURED_BYTES // len(block) + 1)


def worded_lines(count: int) -> bytes:
    """Each is a coloured number and nine random words."""
    rng = random.Random(1)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    lines = (
        f"\x1b[3{n % 7 + 1}m{n}\x1b[0m {' '.join(rng.choices(words, k=9))}\n" for n in range(count)
    )
    return "".join(lines).encode()


def inner_tmux(world: World) -> list:
    return ["tmux", "-u", "-f", "/dev/null", "-S", world.root / f"tmux-{time.monotonic_ns()}"]


@contextlib.contextmanager
def ours(world: World, script: str, size: Size = SIZE) -> Iterator[Pty]:
    pty = Pty(world, [world.program, "--", "sh", "-c", script], size)
    try:
        pty.wait(b"READY")
        yield pty
    finally:
        world.run("stop")
        pty.process.wait()
        pty.hang_up()


@contextlib.contextmanager
def theirs(world: World, script: str, size: Size = SIZE) -> Iterator[Pty]:
    tmux = inner_tmux(world)
    pty = Pty(world, [*tmux, "new-session", "sh", "-c", script], size)
    try:
        pty.wait(b"READY")
        yield pty
    finally:
        world.call([*tmux, "kill-server"], status=None)
        pty.hang_up()


def output_ms(pty: Pty) -> float:
    return pty.time(b"\r", b"FINISHED")


def echo_ms(pty: Pty) -> float:
    times = []
    for n in range(60):
        time.sleep(0.03)
        key = b"xz"[n % 2 : n % 2 + 1]
        times.append(pty.time(key, key))
    return statistics.median(times)


def resident_mb(world: World, pty: Pty) -> float:
    session = next(s for s in world.sessions() if s.record()["state"] == "running")
    pids = [pid for pid, name in session.processes().items() if name == "bellglass-screen"]
    statm = [Path(f"/proc/{pid}/statm").read_text() for pid in [*pids, pty.process.pid]]
    return sum(int(text.split()[1]) for text in statm) * 4096 / 1e6


def flood(world: World) -> Iterator[Figure]:
    script = (
        "trap 'printf \"\\033cHALTED\"; read x' INT; echo READY; read x; "
        "while :; do cat coloured; done"
    )
    interrupts, prefixes = [], []
    with ours(world, script) as pty:
        pty.send(b"\r")
        time.sleep(1)
        before = resident_mb(world, pty)
        for _ in range(7):
            time.sleep(0.4)
            prefixes.append(pty.time(PREFIX + b":QQQ", b"QQQ"))
            pty.send(b"\x1b")
            time.sleep(0.1)
            interrupts.append(pty.time(b"\x03", b"HALTED"))
            pty.send(b"\r")
        wait_until(lambda: b"warning" in pty.output[-20000:], "the flood")
        grown = resident_mb(world, pty) - before
    yield Figure("Ctrl-C during a flood", statistics.median(interrupts), "ms", at_most=50)
    yield Figure("The prefix during a flood", statistics.median(prefixes), "ms", at_most=50)
    yield Figure("Memory gained during a flood", max(grown, 0), "MB", at_most=1)


def nested(world: World, count: int) -> Iterator[Figure]:
    """Timed from inside, with each peer in a window of another tmux."""
    size = world.write("worded", worded_lines(count)).stat().st_size
    script = "a=$(date +%s%N); cat worded; echo $(($(date +%s%N) - a)) >took"

    def rate(*argv: object) -> float:
        took = world.write("took", "")
        window = world.terminal(argv, (160, 45))
        wait_until(took.read_text, "the flood", 300)
        window.wait("[exit")
        window.close()
        return size * 1000 / int(took.read_text())

    peers = [
        [world.program, "--", "sh", "-c", script],
        ["env", "-u", "TMUX", *inner_tmux(world), "new-session", script],
        ["/usr/bin/python3", "-c", DISCARD, script],
    ]
    rounds = [[rate(*argv) for argv in peers] for _ in range(3)]
    mine, tmux, ceiling = map(statistics.median, zip(*rounds, strict=True))
    what = f"{count:,} lines of words, in a tmux window"
    yield Figure(what, mine, "MB/s", "tmux", tmux, at_least=2.5)
    yield Figure(what, mine, "MB/s", "a terminal that discards them", ceiling)
    peers[0][-1] = script.replace("cat worded", "cat" + " worded" * 10)
    yield tenfold(
        f"{10 * count:,} such lines", size / 1e3 / rate(*peers[0]), size / 1e3 / mine, "ms"
    )


def measure(world: World) -> Iterator[Figure]:
    world.write("coloured", coloured_lines())
    script = "echo READY; read x; cat coloured; printf '\\033cFINISHED'; read x"

    def medians(
        script: str, action: Callable[[Pty], float], rounds: int, size: Size = SIZE
    ) -> list[float]:
        times: dict = {ours: [], theirs: []}
        for _ in range(rounds):
            for host, taken in times.items():
                with host(world, script, size) as pty:
                    taken.append(action(pty))
        return [statistics.median(taken) for taken in times.values()]

    mine, peer = (COLOURED_BYTES / 1e3 / ms for ms in medians(script, output_ms, 3))
    yield Figure("30 MB of coloured output", mine, "MB/s", "tmux", peer, at_least=2.5)
    yield from nested(world, 400_000)
    mine, peer = medians(ECHO, echo_ms, 3)
    yield Figure("Key to echo", mine, "ms", "tmux", peer, at_most=1.1)
    mine, peer = medians(ECHO, echo_ms, 1, TENFOLD_SIZE)
    yield Figure("Key to echo, on ten times the cells", mine, "ms", "tmux", peer)
    yield from flood(world)
