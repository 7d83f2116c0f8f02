"""Runs a command, as root, on this kernel made to answer as Linux 5.15 does."""

import ctypes
import errno
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)
CLONE_NEWNS, PR_SET_SECCOMP, MODE_FILTER = 0x20000, 22, 2
LAST_CALL, WAIT_KILLABLE = 448, 1 << 5
SECCOMP = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
LOAD, IF_ABOVE, IF_EQUAL, IF_SET, RETURN = 0x20, 0x25, 0x15, 0x45, 0x06
FAIL, ALLOW = 0x50000, 0x7FFF0000
FILTER = [
    (LOAD, 0, 0, 0),
    (IF_ABOVE, 0, 1, LAST_CALL),
    (RETURN, 0, 0, FAIL | errno.ENOSYS),
    (IF_EQUAL, 0, 3, SECCOMP),
    (LOAD, 0, 0, 24),  # Its flags.
    (IF_SET, 0, 1, WAIT_KILLABLE),
    (RETURN, 0, 0, FAIL | errno.EINVAL),
    (RETURN, 0, 0, ALLOW),
]


def check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def preload_everywhere() -> None:
    """bellglass gives no program LD_PRELOAD, so this takes a layer over /etc, in a namespace."""
    check(LIBC.unshare(CLONE_NEWNS))
    script = """mount --make-rprivate /; mount -t tmpfs -o mode=755 tmpfs "$1"
        cc -D_GNU_SOURCE -shared -fPIC -o "$1/old_answers.so" "$2"
        echo /etc/old_answers.so >"$1/ld.so.preload"
        mount -t overlay -o "lowerdir=$1:/etc" overlay /etc; umount "$1" """
    with tempfile.TemporaryDirectory() as layer:
        source = Path(__file__).with_name("old_answers.c")
        subprocess.run(["sh", "-ec", script, "sh", layer, source], check=True)


def refuse_newer_calls() -> None:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in FILTER))
    program = struct.pack("HP", len(FILTER), ctypes.addressof(code))
    check(LIBC.prctl(PR_SET_SECCOMP, MODE_FILTER, program))


if __name__ == "__main__":
    preload_everywhere()
    refuse_newer_calls()
    os.execvp(sys.argv[1], sys.argv[1:])
