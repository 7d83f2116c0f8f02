"""Applies seeded random operations to the current directory, and prints the result of each.

Two filesystems that behave alike print the same. Usage: random_operations.py SEED COUNT
"""

import errno
import hashlib
import mmap
import os
import random
import stat
import sys

NAMES = ["a", "b", "c", "d", "é \n", "x" * 255]
FLAGS = [os.O_CREAT, os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW]
choose = random.Random(int(sys.argv[1]))
handles = []


def path():
    return "/".join(choose.choices(NAMES, k=choose.choice([1, 1, 2, 2, 3])))


def size():
    return choose.choice([0, 1, 100, 4095, 4096, 4097, 70_000, 300_000]) + choose.randrange(3)


def handle():
    return choose.choice(handles) if handles else -1


def digest(data):
    return len(data), hashlib.sha1(data).hexdigest()


def describe(st):
    return oct(st.st_mode), st.st_nlink, None if stat.S_ISDIR(st.st_mode) else st.st_size


def open_file():
    flags = choose.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR])
    for flag in choose.sample(FLAGS, 2):
        flags |= flag
    handles.append(os.open(path(), flags, choose.choice([0o644, 0o755, 0o444])))
    if len(handles) > 8:
        os.close(handles.pop(0))


def write_mapped():
    fd, data = handle(), choose.randbytes(50)
    at = choose.randrange(os.fstat(fd).st_size + 1)
    with mmap.mmap(fd, 0) as mapped:
        mapped[at : at + 50] = data[: len(mapped) - at]


def set_time():
    name, when = path(), choose.randrange(10**18)
    os.utime(name, ns=(when, when), follow_symlinks=False)
    return os.lstat(name).st_mtime_ns == when


def read_whole():
    with open(path(), "rb") as file:
        return digest(file.read())


OPERATIONS = [
    *[open_file] * 4,
    *[lambda: os.mkdir(path())] * 2,
    *[lambda: os.pwrite(handle(), choose.randbytes(size()), size())] * 2,
    *[lambda: os.rename(path(), path())] * 2,
    lambda: os.write(handle(), choose.randbytes(size())),
    lambda: digest(os.pread(handle(), size(), size())),
    lambda: os.ftruncate(handle(), size()),
    lambda: os.truncate(path(), size()),
    lambda: os.posix_fallocate(handle(), size(), size() + 1),
    lambda: describe(os.fstat(handle())),
    lambda: describe(os.lstat(path())),
    lambda: sorted(os.listdir(choose.choice([".", path()]))),
    lambda: os.unlink(path()),
    lambda: os.rmdir(path()),
    lambda: os.link(path(), path(), follow_symlinks=False),
    lambda: os.symlink(path(), path()),
    lambda: os.readlink(path()),
    lambda: os.chmod(path(), choose.choice([0o755, 0o700, 0o750])),
    lambda: os.access(path(), choose.choice([os.R_OK, os.W_OK, os.X_OK])),
    lambda: os.setxattr(path(), "user.note", choose.randbytes(9)),
    lambda: os.getxattr(path(), "user.note"),
    lambda: os.listxattr(path()),
    write_mapped,
    set_time,
    read_whole,
]

os.umask(0o022)
for step in range(int(sys.argv[2])):
    which = choose.randrange(len(OPERATIONS))
    try:
        result = OPERATIONS[which]()
    except OSError as error:
        result = errno.errorcode[error.errno]
    except ValueError:
        result = "empty"
    print(step, which, result)
