"""The power is cut during and just after checkpoints, rollbacks and applies.

Whatever was reported as done is there afterwards, and whatever was not is whole or not at all.
"""

import contextlib
import json
import shutil

import pytest
from dice import SHORT, dice, long_only, needs_root, rounds
from harness import World
from machines import Disk, Guest
from rows import ROWS

FILES = 40
LIST = "find . -type f -exec cksum {} + | sort -k3"
# Removes some files, replaces others and makes new ones, each different for each $1.
WORK = f"""
mkdir -p old new$1; rm -rf new$(($1 - 1))
for n in $(seq {FILES // 2}); do seq $1$n 1 $1$n$n | head -9999 >old/$n; echo $1 $n >new$1/$n; done
"""
# Stops the worker once the condition holds. Another program's fsync then commits the journal,
# so that the names are on the disk without the contents.
AIM = """
worker=$(pgrep -P {supervisor} -f ^bellglass-worker)
rm -f /tmp/over$$; (bellglass {command} >/dev/null 2>&1 || :; : >/tmp/over$$) >/dev/null 2>&1 &
until {condition} || [ -e /tmp/over$$ ]; do :; done
kill -STOP $worker; [ -e /tmp/over$$ ] && echo late; rm -f /tmp/over$$
"""
BYSTANDER = "echo $$ >>~/bystander; sync ~/bystander"


class Outages:
    """One project on a machine, and what each of its checkpoints should hold."""

    def __init__(self, machine, random):
        self.machine, self.random, self.sh = machine, random, machine.sh
        self.reported, self.edits, self.name, self.starts = {}, 0, None, 0
        machine.boot()
        self.sh(f"set -- 0; {WORK} echo TOKEN=made-up-0123456789abcdef >.env; sync -f .")

    def start(self, *options):
        self.starts += 1
        self.name = f"s{self.starts}"
        records = json.loads(
            self.sh(
                f"bellglass --detach --name {self.name} --network none {' '.join(options)}"
                " sleep infinity >/dev/null; bellglass ls --json"
            )
        )
        [self.supervisor] = (r["pid"] for r in records if r["name"] == self.name)

    def work(self):
        self.edits += 1
        self.sh(f"bellglass exec {self.name} -- sh -ec '{WORK}' sh {self.edits}")

    def checkpoint(self):
        number, tree = self.sh(f"bellglass checkpoint {self.name}; {LIST}").split("\n", 1)
        self.reported[self.name, number] = tree
        return number, tree

    def aim(self, command, condition):
        script = AIM.format(supervisor=self.supervisor, command=command, condition=condition)
        print(command, "was cut", self.sh(script + BYSTANDER).strip() or "in time")

    def cut(self, bystander=True):
        """Returns the files, once a command has had its chance to clear up."""
        if bystander:
            self.sh(BYSTANDER)
        self.machine.cut([self.supervisor])
        self.machine.boot()
        return self.sh(f"bellglass checkpoints {self.name} >&2; {LIST}")

    def check_reported(self, count):
        """The newest checkpoint that was reported opens, and so do some of the others."""
        *older, newest = self.reported
        for name, number in [newest, *self.random.sample(older, min(len(older), count))]:
            tree = self.sh(f"bellglass rollback {name} {number} --everything --yes >&2; {LIST}")
            assert tree == self.reported[name, number], f"checkpoint {number} of {name}"
        self.sh("git -C ~/.local/state/bellglass/stores/* fsck --no-dangling; sync -f .")

    def cut_early(self, options, then):
        """The session may be lost, but neither the store nor the user's files."""
        before = self.sh(LIST)
        self.start(options)
        if options:  # The disk may get the records first, and the copy of the files later.
            self.sh(f"bellglass checkpoint {self.name}")
        if options and self.random.random() < 0.5:
            self.sh("find ~/.local -name journal | xargs -r sync")
        self.sh(BYSTANDER)
        self.machine.cut([self.supervisor])
        self.machine.boot()
        self.sh(f"bellglass {then.format(self.name)} || :; bellglass ls; bellglass gc")
        assert self.sh(LIST) == before

    def after_a_start(self):
        self.cut_early("", "resume {} --headless true")

    def after_a_synced_start(self):
        self.cut_early("--transport synced", "resume {} --headless true")

    def after_a_staged_start(self):
        self.cut_early("--staged", "apply {} --yes")

    def after_a_checkpoint(self):
        self.start()
        self.work()
        self.checkpoint()
        self.cut(bystander=self.random.random() < 0.5)

    def during_a_checkpoint(self):
        self.start()
        self.work()
        self.checkpoint()
        self.work()
        store = self.sh("echo ~/.local/state/bellglass/stores/*").strip()
        sign = self.random.choice(["new.pack", "new"])  # The objects, or then the ref.
        self.aim(f"checkpoint {self.name}", f"[ -e {store}/scratch/{sign} ]")
        self.cut()

    def ready_to_roll_back(self):
        self.start()
        self.work()
        number, tree = self.checkpoint()
        self.work()
        return f"rollback {self.name} {number} --yes", tree

    def after_a_rollback(self):
        command, tree = self.ready_to_roll_back()
        self.sh(f"bellglass {command}")
        assert self.cut(bystander=self.random.random() < 0.5) == tree

    def during_a_rollback(self):
        command, tree = self.ready_to_roll_back()
        self.aim(command, f"[ -e new{self.edits - 1}/{self.random.randint(1, FILES // 2)} ]")
        assert self.cut() == tree

    def ready_to_apply(self):
        self.start("--staged")
        self.work()
        self.checkpoint()
        del self.reported[next(reversed(self.reported))]
        return self.sh(LIST)

    def after_an_apply(self):
        before = self.ready_to_apply()
        after = self.sh(f"bellglass apply {self.name} --yes >&2; {LIST}")
        assert before != after == self.cut(bystander=self.random.random() < 0.5)

    def during_an_apply(self):
        before = self.ready_to_apply()
        sign = f"new{self.edits}/{self.random.randint(1, FILES // 2)}"
        self.aim(f"apply {self.name} --yes", f"[ -e {sign} ]")
        found = self.cut()
        assert found in (before, self.sh(f"bellglass apply {self.name} --yes >&2; {LIST}"))


MOMENTS = [
    f"{when}_{what}"
    for what in ("a_checkpoint", "a_rollback", "an_apply")
    for when in ("after", "during")
] + ["after_a_start", "after_a_synced_start", "after_a_staged_start"]
FEWEST = ["after_a_checkpoint", "during_a_rollback", "during_an_apply", "after_a_staged_start"]


def suffer(machine, moments):
    with contextlib.closing(machine):
        outages = Outages(machine, dice("power", machine.filesystem))
        for moment in moments:
            print("the power is cut", moment.replace("_", " "))
            getattr(outages, moment)()
            outages.check_reported(0 if SHORT else 1)


@needs_root
@pytest.mark.parametrize("filesystem", ["ext4", pytest.param("xfs", marks=long_only)])
def test_a_disk_loses_its_power(program, filesystem):
    if not shutil.which(f"mkfs.{filesystem}"):
        pytest.skip(f"it needs mkfs.{filesystem}")
    with contextlib.closing(World(program)) as world:
        suffer(Disk(world, filesystem), (FEWEST if SHORT else MOMENTS) * rounds(1, 10))


@long_only
@pytest.mark.timeout(3600)
def test_a_guest_loses_its_power(world):
    [row] = (row for row in ROWS if row.name == "qemu-virtiofs")
    if absent := row.missing("user"):
        pytest.skip(f"it needs {absent}")
    suffer(Guest(world, "ext4"), MOMENTS[:4])
