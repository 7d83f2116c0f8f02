"""What can befall a session. Each fault is a context, and is over when that is left."""

import contextlib
import os
import signal
import time


def send(process, number):
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(process.handle, number)


@contextlib.contextmanager
def kill(process, random):
    send(process, signal.SIGKILL)
    yield


@contextlib.contextmanager
def stop(process, random):
    send(process, signal.SIGSTOP)
    try:
        yield
    finally:
        send(process, signal.SIGCONT)


@contextlib.contextmanager
def hang(process, random):
    """Long enough for the supervisor to give a helper up."""
    with stop(process, random):
        time.sleep(7)
        yield


@contextlib.contextmanager
def starve_of_time(process, random):
    for _ in range(10):
        with stop(process, random):
            time.sleep(0.02)
        time.sleep(0.0005)
    yield


@contextlib.contextmanager
def limited(process, which, most):
    """The process's owner lowers a soft limit, and puts it back."""
    prlimit = ["prlimit", "--pid", process.pid]
    shown = process.world.call([*prlimit, which, "--noheadings", "-o", "SOFT"], status=None)
    process.world.call([*prlimit, f"{which}={most}:"], status=None)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(process.handle, 0)  # The id is still this process's.
            done = process.world.call([*prlimit, f"{which}={shown.stdout.strip()}:"], status=None)
            assert not done.returncode or "No such process" in done.stderr, done.stderr


def starve_of_descriptors(process, random):
    """It can open a few more, so that the failure comes at a different call each time."""
    try:
        used = set(map(int, os.listdir(f"/proc/{process.pid}/fd")))
    except OSError:
        used = set()
    free = [number for number in range(len(used) + 8) if number not in used]
    return limited(process, "--nofile", free[random.randrange(5)])


def starve_of_memory(process, random):
    return limited(process, "--data", 4096)


@contextlib.contextmanager
def fill(folder, random):
    """Leaves a few blocks, for the same reason. The folder is on the test's own small tmpfs."""
    filler, room = folder / "filler", os.statvfs(folder)
    assert room.f_blocks * room.f_frsize <= 256 << 20
    with open(filler, "wb") as file, contextlib.suppress(OSError):
        spared = random.choice([0, 0, 1, 3, 10])
        os.posix_fallocate(file.fileno(), 0, (room.f_bavail - spared) * room.f_frsize)
    try:
        yield
    finally:
        filler.unlink()


class Process:
    """A process of the test's own session, held so that its id cannot come to mean another."""

    def __init__(self, world, pid):
        self.world, self.pid, self.handle = world, pid, os.pidfd_open(pid)

    def close(self):
        os.close(self.handle)
