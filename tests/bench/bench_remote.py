"""A session on another machine, beside tmux over the same ssh."""

import contextlib
import fcntl
import os
import select
import statistics
import struct
import termios
import time

from figures import Figure
from harness import DEADLINE
from two_machines import Machines

ROUND_TRIP, MARK = 0.1, "ready-to-type"


class Window:
    """A program on a terminal of which this is the other end."""

    def __init__(self, world, argv):
        self.fd, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 36, 120, 0, 0))
        self.process = world.spawn(argv, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)

    def ms_until(self, text, start):
        seen = b""
        while text.encode() not in seen:
            assert select.select([self.fd], [], [], DEADLINE)[0], seen
            try:
                seen += os.read(self.fd, 1 << 16)
            except OSError as error:
                raise AssertionError(f"{self.process.args} ended after {seen}") from error
        return (time.perf_counter() - start) * 1000

    def echo_ms(self, character):
        start = time.perf_counter()
        os.write(self.fd, character.encode())
        return self.ms_until(character, start)

    def close(self):
        self.process.terminate()
        os.close(self.fd)
        self.process.wait(DEADLINE)


def medians(rounds):
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def measure(world):
    with contextlib.closing(Machines(world.program)) as m:
        script = f"echo {MARK}; exec cat"
        tmux = f"tmux -u -S {m.there.root}/tmux"
        m.there.start("--name", "s", command=("sh", "-c", script))
        m.there.host(f"{tmux} -f /dev/null new-session -d '{script}' </dev/null >/dev/null 2>&1")

        def commands(host):
            ssh = ["ssh", "-F", m.ssh_config, "-t", host, f"{tmux} attach"]
            return [m.here.program, "--host", host, "attach", "s"], ssh

        def attach_ms(argv):
            start = time.perf_counter()
            with contextlib.closing(Window(m.here, argv)) as window:
                return window.ms_until(MARK, start)

        try:
            m.delay(ROUND_TRIP)
            for host, where, rounds in ("near", "on the loopback", 15), ("dev", "100 ms away", 5):
                ours, theirs = medians(
                    [list(map(attach_ms, commands(host))) for _ in range(rounds)]
                )
                what = f"Attach to a session {where}"
                yield Figure(what, ours, "ms", "ssh and tmux attach", theirs, at_most=1.5)
            with contextlib.ExitStack() as stack:
                windows = [Window(m.here, argv) for argv in commands("dev")]
                for window in windows:
                    stack.callback(window.close)
                    window.ms_until(MARK, 0)
                # No control sequence has these letters.
                letters = "αβγδεζηθικλμνξοπρστυφ"  # noqa: RUF001
                ours, theirs = medians([[w.echo_ms(c) for w in windows] for c in letters])
            yield Figure(
                "Echo of a key 100 ms away", ours, "ms", "ssh and tmux", theirs, at_most=1.25
            )
        finally:
            m.there.host(f"{tmux} kill-server")
