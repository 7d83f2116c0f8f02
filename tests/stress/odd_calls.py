"""Makes seeded system calls with arguments at and past their limits, in the current directory.

It prints whatever it reads. Usage: odd_calls.py SEED COUNT
"""

import contextlib
import ctypes
import fcntl
import os
import random
import signal
import struct
import sys

NAMES = [b"a", b"a", b"b", b"d", b"d", b".env", b".git", b"hooks", b"pre-commit", b"config"]
NAMES += [b".GIT", b".", b"\xff\n\x1b", b"x" * 255, b"y" * 256, b".bellglass-0", b"a-wal", b"HEAD"]
PLACES = [b".env", b".git/config", b".git/hooks/pre-commit", b"a", b"b", b"d"]
NUMBERS = [0, 1, 9, 4095, 4096, 2**20 + 1, 2**31 - 1, 2**32, 2**62, 2**63 - 1]
TEXTS = [b"", b"x", b"\0" * 5000, b"[core]\nfsmonitor = planted\n", b"TOKEN=\n", b"\xff" * 70000]
TEXTS += [b"SQLite format 3\0\x10\0\2\2" + bytes(100), b"ref: refs/heads/x\n", b"gitdir: d\n"]
FLAGS = [os.O_CREAT] * 4 + [os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_DIRECT, os.O_SYNC, 0, 0]
FLAGS += [os.O_NOFOLLOW, os.O_DIRECTORY, os.O_NOATIME, os.O_PATH, os.O_TMPFILE]
ATTRIBUTES = ["user.a", "user.", "user." + "n" * 250, "trusted.a", "system.posix_acl_access"]
libc = ctypes.CDLL(None)
dice = random.Random(int(sys.argv[1]))
pick, handles = dice.choice, []


def path():
    return pick([pick(PLACES), b"/".join(dice.choices(NAMES, k=pick([1, 1, 2, 3])))])


def handle():
    return pick(handles) if handles else -1


def wide():
    return ctypes.c_int64(pick(NUMBERS))


def open_file():
    handles.append(os.open(path(), pick([0, 1, 2, 2]) | pick(FLAGS) | pick(FLAGS) | os.O_NONBLOCK))
    if len(handles) > 8:
        os.close(handles.pop(dice.randrange(9)))


def lock():
    asked = struct.pack("hhqqi", dice.randrange(3), 0, pick(NUMBERS), pick(NUMBERS), 0)
    fcntl.fcntl(handle(), pick([fcntl.F_GETLK, fcntl.F_SETLK, fcntl.F_OFD_SETLK]), asked)


CALLS = [
    *[open_file] * 5,
    *[lambda: os.pwrite(handle(), pick(TEXTS), pick([0, 0, pick(NUMBERS)]))] * 3,
    *[lambda: os.write(1, os.pread(handle(), 200, pick([0, pick(NUMBERS)])))] * 2,
    lambda: os.ftruncate(handle(), pick(NUMBERS)),
    lambda: libc.fallocate(handle(), pick([0, 1, 3, 8, 16, 32]), wide(), wide()),
    lambda: os.lseek(handle(), pick(NUMBERS), dice.randrange(5)),
    lambda: os.copy_file_range(handle(), handle(), pick(NUMBERS[:6]), 0, pick(NUMBERS)),
    lambda: libc.renameat2(-100, path(), -100, path(), pick([0, 0, 1, 2, 4])),
    lambda: os.link(path(), path(), follow_symlinks=False),
    lambda: os.symlink(pick([path(), b"z" * 4095]), path()),
    lambda: os.mkdir(path(), dice.randrange(0o10000) | 0o700),
    lambda: os.mknod(path(), pick([0o10644, 0o140644, 0o100644, 0o106755])),
    lambda: os.unlink(path()),
    lambda: os.rmdir(path()),
    lambda: os.fchmod(handle(), dice.randrange(0o10000) | 0o700),
    lambda: os.fchown(handle(), pick([-1, 0, os.getuid()]), pick([-1, 0, os.getgid()])),
    lambda: os.utime(handle(), (pick(NUMBERS[:9]), -pick(NUMBERS[:9]))),
    lambda: os.setxattr(handle(), pick(ATTRIBUTES), pick(TEXTS), dice.randrange(3)),
    lambda: libc.fgetxattr(handle(), b"user.a", ctypes.create_string_buffer(9), dice.randrange(9)),
    lambda: libc.flistxattr(handle(), ctypes.create_string_buffer(9), dice.randrange(9)),
    lambda: os.removexattr(handle(), pick(ATTRIBUTES)),
    lambda: fcntl.flock(handle(), pick([1, 2, 8]) | fcntl.LOCK_NB),
    lambda: os.listdir(pick([handle(), "."])),
    lambda: os.fsync(handle()),
    lock,
]

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for _ in range(int(sys.argv[2])):
    with contextlib.suppress(OSError, ValueError):
        pick(CALLS)()
