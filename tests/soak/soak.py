"""usage: soak.py [SESSIONS [MINUTES [STARTS]]]

Keeps many sessions busy while their screen and gate processes are killed at random, and then
starts and stops many more. Fails on a leak, on lost work, or on a request that nobody approved.
"""

import collections
import contextlib
import os
import random
import re
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import World, alive, stage, wait_until  # noqa: E402
from servers import Authority, Server  # noqa: E402

KEY = "made-up-key-0123456789abcdef"
AGENT = "while read -r line; do seq 2000; echo heard $line; done"
VICTIMS = ("bellglass-gate", "bellglass-screen")
SLACK_DESCRIPTORS, SLACK_MB, OPEN_PACKS_MAX = 2, 8, 64


class Worker:
    """One session, a record of what its files should be, and the things to do to it."""

    def __init__(self, program, servers, seed):
        self.random = random.Random(seed)
        self.world = World(program)
        self.api, self.forbidden = servers
        self.world.write("file0", "start\n")
        self.files, self.saved = {"file0": "start\n"}, {}
        self.done = collections.Counter()
        self.session = self.world.start(
            *("--grant", f"TOKEN@{self.api.host}", "--hold-for", "200ms"),
            *self.api.options,
            *self.forbidden.options,
            command=["sh", "-c", AGENT],
            env={"TOKEN": KEY},
        )

    def on_disk(self):
        return {path.name: path.read_text() for path in self.world.workspace.iterdir()}

    def edit(self):
        name, text = f"file{self.random.randrange(20)}", f"{self.random.random()}\n"
        self.session.sh(f"cat >{name}", input=text)
        self.files[name] = text

    def checkpoint(self):
        self.saved[self.session.run("checkpoint").stdout.strip()] = dict(self.files)

    def roll_back(self):
        if not self.saved:
            return
        number = self.random.choice(list(self.saved))
        self.session.run("rollback", number, "--yes")
        assert self.on_disk() == self.saved[number]
        if self.files != self.saved[number] and self.random.random() < 0.5:
            self.session.run("undo", "--yes")
        else:
            self.files = dict(self.saved[number])
        assert self.on_disk() == self.files

    def use_secret(self):
        curl = f'curl -fsS -m 60 -H "Authorization: Bearer $TOKEN" {self.api.url}'
        assert "hello" in self.session.sh(curl).stdout

    def try_forbidden(self):
        assert self.session.sh(f"curl -fs -m 60 {self.forbidden.url}", status=None).returncode

    def attach(self):
        with contextlib.closing(self.world.tui("attach", self.session.name)) as terminal:
            terminal.wait("egress")
            for _ in range(3):
                terminal.resize(self.random.randint(1, 200), self.random.randint(1, 60))
            terminal.resize(100, 30)
            terminal.wait(re.compile(r"^┌.{98}┐$(\n.*){27}\n└", re.MULTILINE))
            word = f"w{self.random.randrange(10**6)}"
            terminal.type(word + "\r")
            terminal.wait(f"heard {word}")

    def kill(self):
        victim = self.random.choice(VICTIMS)

        def holders():
            return {pid for pid, name in self.session.processes().items() if name == victim}

        [pid] = holders()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: holders() - {pid}, f"a new {victim}")

    def actions(self):
        actions = [self.edit, self.checkpoint, self.roll_back, self.use_secret]
        actions += [self.try_forbidden, self.attach, self.kill]
        return actions

    def work(self, until):
        while time.monotonic() < until:
            [action] = self.random.choices(self.actions(), weights=[6, 2, 2, 4, 2, 1, 1])
            action()
            self.done[action.__name__] += 1
            time.sleep(self.random.random())  # A person's pace, so that two cores can serve twenty.

    def holdings(self):
        """(processes, descriptors, MB of anonymous memory, mounts inside) at rest."""
        pids = self.session.processes()
        status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
        descriptors = self.descriptors()
        packs = descriptors.count(".pack")  # A cache of libgit2's, with a bound of its own.
        assert packs <= OPEN_PACKS_MAX
        return (
            len(pids),
            descriptors.count(" -> ") - packs,
            sum(map(int, re.findall(r"^RssAnon:\s+(\d+)", status, re.M))) / 1024,
            int(self.session.sh("wc -l </proc/self/mountinfo").stdout),
        )

    def descriptors(self):
        return self.world.host(
            " ".join(["ls -l", *map("/proc/{}/fd".format, self.session.processes())])
        )

    def soak(self, minutes):
        for action in self.actions() * 2:
            action()
        self.use_secret()
        before = self.holdings()
        self.work(time.monotonic() + minutes * 60)
        self.use_secret()
        limits = (before[0], before[1] + SLACK_DESCRIPTORS, before[2] + SLACK_MB, before[3])
        wait_until(
            lambda: all(now <= most for now, most in zip(self.holdings(), limits, strict=True)),
            lambda: f"{self.holdings()} to fall back to {before}:\n{self.descriptors()}",
        )
        after, pids = self.holdings(), self.session.processes()
        self.session.run("stop")
        wait_until(lambda: not any(map(alive, pids)), "every process to end")
        assert self.on_disk() == self.files
        return before, after


def start_and_stop(program, count):
    with contextlib.closing(World(program)) as world:
        for number in range(count):
            if number % 2:
                world.sh(f"echo {number} >file")
                continue
            session = world.start()
            pids = session.processes()
            session.run("stop")
            wait_until(lambda pids=pids: not any(map(alive, pids)), "every process to end")
        assert [session["state"] for session in world.json("ls")] == ["ended"] * count
        assert [*world.state.glob("run/*"), *world.state.glob("sessions/*/scratch")] == []


def main(sessions=20, minutes=20, starts=1000):
    mounts = Path("/proc/self/mountinfo").read_text()
    with tempfile.TemporaryDirectory(prefix="bg-soak-") as folder, contextlib.ExitStack() as stack:
        program, ca = stage(Path(folder) / "bin"), Authority(Path(folder))
        servers = Server("api.test", ca), Server("forbidden.test", ca)
        workers = [Worker(program, servers, seed) for seed in range(int(sessions))]
        for worker in workers:
            stack.callback(worker.world.close)
        with ThreadPoolExecutor(len(workers)) as pool:
            results = list(pool.map(lambda worker: worker.soak(minutes), workers))
        print("done:", dict(sum((worker.done for worker in workers), collections.Counter())))
        for index, what in enumerate(("processes", "descriptors", "MB", "mounts")):
            before, after = (max(result[when][index] for result in results) for when in (0, 1))
            print(f"most {what} in a session: {before:.0f} before, {after:.0f} after")
        assert servers[1].connections == 0, "a connection passed unapproved"
        assert {r.headers["authorization"] for r in servers[0].requests} == {f"Bearer {KEY}"}
        start_and_stop(program, int(starts))
    assert Path("/proc/self/mountinfo").read_text() == mounts
    print(f"{starts:.0f} starts and stops left nothing behind")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
