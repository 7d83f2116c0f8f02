"""Each round, one fault befalls a session while the agent writes, the user edits, and a checkpoint,
a rollback or an apply runs. Afterwards the files are compared with a model.
"""

import contextlib
import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faults
import pytest
from dice import SHORT, dice, long_only, needs_root, rounds
from harness import DEADLINE, alive, wait_until
from test_no_inotify import without_inotify

AGENT = Path(__file__).with_name("agent.py").read_text()
SECRET = "ghp_" + "Zx81Qw7Lm3Np5Rt9Vb2Kd4Hs6Jf0GcYaUeIo"
FAULTS = [faults.kill] * 4 + [faults.starve_of_descriptors] * 3
FAULTS += [faults.stop, faults.starve_of_time, faults.starve_of_memory, faults.fill, faults.fill]
FAULTS += [] if SHORT else [faults.hang]
LIMITS = (faults.starve_of_descriptors, faults.starve_of_memory)
BUSIEST = ("bellglass-worker", "bellglass-fileserver", "bellglass-filesync")


def after(seconds, function, *args):
    time.sleep(seconds)
    return function(*args)


def read_tree(top):
    files = (path for path in top.rglob("*") if path.is_file())
    return {str(path.relative_to(top)): path.read_text() for path in files}


def below(folder, tree):
    return {path: text for path, text in tree.items() if path.startswith(folder)}


def blob_id(text):
    return hashlib.sha1(f"blob {len(text)}\0{text}".encode()).hexdigest()


class Chaos:
    """The agent edits `src/`, or adds to `late/` while a rollback or an apply is under way. The
    user edits `mine/`."""

    def __init__(self, world, random, options, wrapper=()):
        self.world, self.random, self.wrapper = world, random, wrapper
        self.staged = "--staged" in options
        self.serial, self.saved, self.source, self.mine = 0, {}, {}, {}
        for number in range(12):
            self.source[f"src/{number % 3}/{number}"] = self.text()
            self.mine[f"mine/{number % 2}/{number}"] = self.text()
        for path, text in {**self.source, **self.mine, ".env": f"TOKEN={SECRET}\n"}.items():
            world.write(path, text)
        self.applied = dict(self.source)
        self.begin("run", "--detach", "--name", "s", *options, "--", "sleep", "infinity")
        [self.session] = world.sessions()
        self.saved["0"] = dict(self.source)

    def begin(self, *args):
        self.world.call([*self.wrapper, self.world.program, *args])

    def text(self):
        self.serial += 1
        return f"text {self.serial}\n" * self.random.choice([1, 1, 50, 2000])

    def tree(self):
        """The agent's files, as it sees them."""
        dump = "import json,pathlib as p;print(json.dumps({str(f):f.read_text()"
        dump += " for f in p.Path().rglob('*') if f.is_file()}))"
        tree = json.loads(self.session.run("exec", "--", "python3", "-ISc", dump).stdout)
        assert SECRET not in tree.pop(".env")
        return tree

    # What goes on at the same time.

    def plan_changes(self, late):
        changes, present = [], set(self.source)
        for _ in range(25):
            verb = self.random.choice(["write", "append", "append", "replace", "remove"])
            path = f"src/{self.random.randrange(4)}/{self.random.randrange(5)}"
            if late:
                verb, path = "write", f"late/{self.serial}"
            elif verb == "remove" and path not in present:
                verb = "write"
            (present.discard if verb == "remove" else present.add)(path)
            changes.append((verb, path, self.text()))
        return changes

    def start_agent(self):
        agent = self.world.spawn(
            [
                self.world.program,
                "exec",
                "s",
                "--",
                "python3",
                "-ISc",
                f"print(flush=True)\n{AGENT}",
            ]
        )
        assert agent.stdout.readline() == "\n", agent.stderr.read()
        return agent

    def act(self, agent, changes):
        """Returns the changes that succeeded, and the one after them if that is in doubt."""
        done = []
        with contextlib.suppress(BrokenPipeError), agent.stdin:
            for change in changes:
                print(json.dumps(change), file=agent.stdin, flush=True)
                answer = agent.stdout.readline()
                assert SECRET not in answer
                if not answer or json.loads(answer)["error"]:
                    print("  the agent:", answer.strip() or "ended")
                    break
                done.append(change)
        agent.wait()
        return done, changes[len(done) : len(done) + 1]

    def edit(self, edits):
        """As an editor saves, which keeps the old file if there is no room."""
        for path, text in edits:
            with contextlib.suppress(OSError):
                self.world.write(self.world.home / "draft", text).rename(
                    self.world.workspace / path
                )
                self.mine[path] = text
            time.sleep(0.003)

    def operate(self, control, op, args):
        """Returns the answer, of which there is never a second."""
        try:
            answer = control.call(op, **args)
            control.socket.sendall(b'{"call": 2, "op": "get", "topic": "pending"}\n')
            assert control.receive()["call"] == 2
        except (ConnectionError, ValueError):
            answer = {"error": "the connection closed"}
        control.close()
        print("  the answer:", answer.get("error", "done"))
        return answer

    def choose_fault(self):
        processes = self.session.processes()
        fault = self.random.choice(FAULTS)
        names = sorted(processes.values())
        name = self.random.choice(names + [name for name in names if name in BUSIEST] * 3)
        print(f"  {fault.__name__} {'the disk' if fault is faults.fill else name}")
        return fault, max(pid for pid in processes if processes[pid] == name), processes

    def storm(self, op, args):
        changes = self.plan_changes(late=op != "checkpoint")
        edits = [(self.random.choice(sorted(self.mine)), self.text()) for _ in range(8)]
        delay, own_dice = self.random.random() ** 2 / 25, dice(self.random.random())
        agent, control = self.start_agent(), self.session.connect()
        fault, pid, processes = self.choose_fault()
        victim = faults.Process(self.world, pid)
        with ThreadPoolExecutor() as pool, contextlib.closing(victim):
            # Setting a limit takes a while, so then the work is what waits.
            lead = own_dice.random() / 30 if fault in LIMITS else 0
            acted = pool.submit(after, lead, self.act, agent, changes)
            answer = pool.submit(after, lead, self.operate, control, op, args)
            edited = pool.submit(self.edit, edits)
            time.sleep(0 if lead else delay)
            with fault(self.world.home if fault is faults.fill else victim, own_dice):
                time.sleep(0.15)
            try:
                edited.result()
                outcome = acted.result(2 * DEADLINE), answer.result()
            finally:
                agent.kill()
        self.heal(processes)
        return outcome

    def heal(self, processes):
        """The session either goes on, or ends whole and can be resumed."""

        def works():
            if self.session.record()["state"] == "ended":
                print("  the session ended")
                wait_until(lambda: not any(map(alive, processes)), "its processes to end")
                self.begin("resume", "s", "--detach")
            said = self.session.run("checkpoint", status=None)
            self.complaint = said.stderr
            return not said.returncode and not self.session.sh("true", status=None).returncode

        wait_until(works, lambda: f"the session to work again: {self.complaint}")

    # What must hold afterwards.

    def check_changes(self, done, doubtful, found):
        for verb, path, text in done:
            old = self.source.pop(path, "")
            if verb != "remove":
                self.source[path] = old + text if verb == "append" else text
        for verb, path, text in doubtful:
            old, now = self.source.pop(path, None), found.get(path)
            new = (old or "") + text if verb == "append" else text
            assert now == old or (now is None if verb == "remove" else new.startswith(now))
            for name in (path, path + ".new"):
                self.source.pop(name, None)
                self.source.update({name: found[name]} if name in found else {})
        for _, path, _ in (change for change in done if change[0] == "replace"):
            if path + ".new" not in found:
                self.source.pop(path + ".new", None)
        assert below("src/", found) == self.source

    def check_kept(self, done, found):
        """What a rollback took of the agent's latest work is in the checkpoint before it."""
        [store] = self.world.state.glob("stores/*")
        gone = "".join(f"{blob_id(text)}\n" for _, path, text in done if found.get(path) != text)
        said = self.world.host(f"git -C {store} cat-file --batch-check", input=gone)
        assert said.count("missing") <= 1  # One file can be half written at that moment.

    def check_users_files(self):
        tree = read_tree(self.world.workspace)
        assert tree.pop(".env") == f"TOKEN={SECRET}\n"
        assert below("mine/", tree) == self.mine
        assert below("src/", tree) == (self.applied if self.staged else self.source)
        assert not [path for path in tree if not path.startswith(("mine/", "src/", "late/"))]
        assert not [path for path in tree if ".bellglass" in path]

    def checkpoint(self):
        (done, doubtful), answer = self.storm("checkpoint", {})
        self.check_changes(done, doubtful, self.tree())
        if "error" not in answer:
            self.session.run("diff", answer["id"], "--stat")

    def rollback(self):
        number = self.random.choice(sorted(self.saved))
        (done, _), answer = self.storm("rollback", {"id": int(number)})
        found = self.tree()
        self.check_kept(done, found)
        if "error" in answer or answer["failed"]:
            if below("src/", found) == self.source:
                return
            self.session.run("rollback", number, "--yes")
            found = self.tree()
        self.source = dict(self.saved[number])
        assert below("src/", found) == self.source

    def apply(self):
        (done, _), answer = self.storm("apply", {})
        found = self.tree()
        assert all(found.get(path) == text for _, path, text in done)
        assert below("src/", found) == self.source
        if "error" not in answer or below("src/", read_tree(self.world.workspace)) != self.applied:
            self.applied = dict(self.source)

    def check_covered(self):
        """Every change was logged as the agent's, so a rollback takes back just those."""
        present, number = self.tree(), self.random.choice(sorted(self.saved))
        self.session.run("rollback", number, "--yes")
        found = self.tree()
        assert below("src/", found) == self.saved[number]
        if found != present:
            self.session.run("undo", "--yes")
            assert self.tree() == present

    def round(self, number):
        other = self.apply if self.staged else self.rollback
        step = self.random.choice([self.checkpoint, other] if number else [self.checkpoint])
        print(f"round {number}: {step.__name__}")
        step()
        self.check_users_files()
        if not self.staged and number % 3 == 2:
            self.check_covered()
        self.saved[self.session.run("checkpoint").stdout.strip()] = dict(self.source)


@needs_root
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    "options, lacking",
    [
        pytest.param("", None, id="served"),
        pytest.param("--transport synced", None, id="synced"),
        pytest.param("--staged", None, id="staged"),
        pytest.param("", "instances", id="served-no-instances", marks=long_only),
        pytest.param("", "watches", id="served-no-watches", marks=long_only),
        pytest.param("--transport synced", "instances", id="synced-no-instances", marks=long_only),
        pytest.param("--transport synced", "watches", id="synced-no-watches", marks=long_only),
    ],
)
def test_nothing_is_lost(small_home, options, lacking):
    wrapper = without_inotify(small_home, lacking) if lacking else ()
    chaos = Chaos(small_home, dice("chaos", options, lacking), options.split(), wrapper)
    for number in range(rounds(4, 30 if lacking else 150)):
        chaos.round(number)
