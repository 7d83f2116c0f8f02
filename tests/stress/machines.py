"""Two machines whose power can be cut. Each runs shell scripts with HOME on a disk image."""

import fcntl
import os
import signal
import struct
import subprocess
from pathlib import Path

from harness import alive, descendants, wait_until

SHUTDOWN, WITHOUT_FLUSHING_THE_LOG = 0x8004587D, 2  # The same for ext4 and XFS.
IMAGE_SIZE = 2 << 30  # Each cut leaves a session of about 4 MB. The file is sparse.


class Machine:
    def __init__(self, world, filesystem, image, home):
        self.world, self.image, self.home = world, image, home
        self.filesystem = filesystem
        world.write(image, "")
        os.truncate(image, IMAGE_SIZE)
        world.call([f"mkfs.{filesystem}", "-q", image])

    def prepared(self, script):
        return (
            f"set -e; export HOME={self.home} PATH={self.world.program.parent}:$PATH\n"
            "unset XDG_RUNTIME_DIR XDG_STATE_HOME XDG_DATA_HOME XDG_CACHE_HOME XDG_CONFIG_HOME\n"
            f"mkdir -p ~/project; cd ~/project\n{script}"
        )


class Disk(Machine):
    """This machine, with a filesystem that is shut down as xfstests does. A cut takes no time."""

    def __init__(self, world, filesystem):
        super().__init__(world, filesystem, world.root / "disk.img", world.root / "disk")
        self.home.mkdir()

    def boot(self):
        subprocess.run(["mount", "-o", "loop", self.image, self.home], check=True)
        # A synced copy learns of a crash from the boot's id, which here stays the same.
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
        for journal in self.home.glob(".local/state/bellglass/sessions/*/copies/*/journal"):
            journal.write_bytes(journal.read_bytes().replace(boot, boot[::-1]))

    def sh(self, script):
        return self.world.host(self.prepared(script))

    def cut(self, supervisors):
        top = os.open(self.home, os.O_RDONLY)
        try:
            fcntl.ioctl(top, SHUTDOWN, struct.pack("I", WITHOUT_FLUSHING_THE_LOG))
        finally:
            os.close(top)
        # What is still running can no longer write, and only keeps the filesystem busy.
        for pid in [pid for top in supervisors for pid in (top, *descendants(top))]:
            subprocess.run(["kill", "-9", str(pid)], capture_output=True, check=False)
        wait_until(lambda: os.system(f"umount {self.home} 2>/dev/null") == 0, "the disk to be free")
        wait_until(lambda: not self.world.host(f"losetup -j {self.image}"), "its device to go")

    def close(self):
        if self.home.is_mount():
            self.world.state = self.home / ".local/state/bellglass"
            self.world._end_sessions()
            os.system(f"umount -l {self.home}")


class Guest(Machine):
    """A QEMU guest. Its monitor is killed, and so all that its kernel had not written is lost."""

    def __init__(self, world, filesystem):
        super().__init__(world, filesystem, world.workspace / "disk.img", "/tmp/disk")
        self.session = None

    def boot(self):
        self.session = self.world.start(
            *("--row", "qemu-virtiofs", "--memory", "1G", "--network", "none"),
            *("--weaken", "workspace", "--skip", "disk.img", "--ro", self.world.program.parent),
            timeout=600,
        )
        self.session.sh(
            f"PATH=$PATH:/usr/sbin:/sbin; modprobe -a loop fuse {self.filesystem} &&"
            f"mkdir {self.home} && mount -o loop {self.image} {self.home}",
            timeout=600,
        )

    def sh(self, script):
        return self.session.sh(self.prepared(script), timeout=600).stdout

    def cut(self, supervisors):
        processes = self.session.processes()
        [monitor] = (pid for pid, name in processes.items() if "qemu-system" in name)
        os.kill(monitor, signal.SIGKILL)
        wait_until(lambda: not any(map(alive, processes)), "the guest's session to end")

    def close(self):
        pass
