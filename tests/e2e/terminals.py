"""A bare pty that plays the user's terminal, for tests that care about every byte."""

import contextlib
import fcntl
import os
import re
import select
import struct
import termios
import threading
import time

from harness import DEADLINE, wait_until

PREFIX = b"\x1d"
ANSWERS = {b"\x1b[c": b"\x1b[?62c"}


class Pty:
    """Runs argv on a pty and keeps what it writes. `answers` maps queries to their replies."""

    def __init__(self, world, argv, size=(120, 36), env=None, answers=None):
        self.master, self.slave = os.openpty()
        os.fchown(self.slave, world.uid, -1)
        self.resize(*size)
        self.modes_before = self.modes()
        self.output = bytearray()
        self.answers = {**(answers or {}), **ANSWERS}
        self._grown = threading.Condition()
        self._stop = os.eventfd(0)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = world.spawn(
            ["setsid", "--ctty", *argv], env, start_new_session=False, **streams
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        world._closers.callback(self.hang_up)

    def _read(self):
        queries = re.compile(b"|".join(map(re.escape, self.answers)))
        while self._stop not in select.select([self.master, self._stop], [], [])[0]:
            chunk = os.read(self.master, 1 << 16)
            with self._grown:
                self.output += chunk
                self._grown.notify_all()
            for query in queries.findall(chunk):
                self.send(self.answers[query])

    def send(self, data):
        view = memoryview(data)
        while view:
            view = view[os.write(self.master, view) :]

    def resize(self, columns, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.slave)

    def wait(self, wanted, since=0):
        """Wait for these bytes, and return the offset just past them."""
        with self._grown:
            came = self._grown.wait_for(lambda: self.output.find(wanted, since) >= 0, DEADLINE)
        assert came, f"no {wanted!r} in {bytes(self.output[-1000:])!r}"
        return self.output.find(wanted, since) + len(wanted)

    def time(self, keys, wanted):
        """The ms from sending keys to seeing these bytes."""
        since, start = len(self.output), time.perf_counter()
        self.send(keys)
        self.wait(wanted, since)
        return (time.perf_counter() - start) * 1000

    def hang_up(self):
        if self._reader.is_alive():
            os.eventfd_write(self._stop, 1)
            self._reader.join()
            for fd in (self.master, self.slave, self._stop):
                os.close(fd)


def open_tui(world, script, *args, **options):
    """bellglass on a Pty, running a shell script."""
    return Pty(world, [world.program, *args, "--", "sh", "-c", script], **options)


def wait_file(world, name, condition=bool):
    """The bytes of a file in the workspace, once they meet the condition."""

    def content():
        with contextlib.suppress(FileNotFoundError):
            return (world.workspace / name).read_bytes()
        return b""

    wait_until(lambda: condition(content()), lambda: f"{name}, which has {content()[-500:]!r}")
    return content()


def screen_text(session, **args):
    """What the session's screen process has, as one string."""
    with contextlib.closing(session.connect()) as control:
        return "\n".join(control.call("screen-text", **args).get("lines", []))


def wait_text(session, wanted, **args):
    wait_until(
        lambda: wanted in screen_text(session, **args),
        lambda: f"{wanted!r} in\n{screen_text(session, **args)}",
    )
