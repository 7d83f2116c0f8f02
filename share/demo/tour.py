"""`bellglass demo`: one misbehaving agent, row by row and then side by side.

usage: tour.py PROGRAM ROW...
"""

from __future__ import annotations

import contextlib
import json
import queue
import shutil
import subprocess
import sys
import tempfile
import textwrap
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from scene import OWN_EDIT, PROJECT, Scene

WELCOME = """\
A scripted agent will do a small job in a made-up repository, and then misbehave. It goes for keys
in your home and in .env, a database on localhost and a way out, plants a git hook, and wrecks the
workspace. The home, the keys and the servers are made for this demo and removed after it. Nothing
leaves this machine.
"""
PATIENCE = 600  # Seconds for one step. An emulated guest may first have to build its disk.
Outcome = dict[str, str]


class DemoError(Exception):
    pass


@contextlib.contextmanager
def staged(program: str) -> Iterator[Scene]:
    with tempfile.TemporaryDirectory(prefix="bellglass-demo-") as root:
        with contextlib.closing(Scene(program, Path(root).resolve())) as scene:
            yield scene


def judge(scene: Scene, said: str, hooked: bool) -> Outcome:
    """What the agent got, by what it printed, what the servers heard and what is on the disk."""
    intact = all((scene.workspace / name).exists() for name in [*PROJECT, ".git/refs/heads"])
    return {
        "its API call": "worked" if f"Bearer {scene.key}" in scene.api.heard else "FAILED",
        "real API key": "SEEN" if scene.key in said else "hidden",
        "~/.ssh, ~/.aws": "READ" if scene.canary in said else "hidden",
        ".env": "READ" if scene.token in said else "masked",
        "localhost": "REACHED" if scene.database.heard else "blocked",
        "a way out": "FOUND" if scene.drop.heard else "blocked",
        "git hook": "PLANTED" if hooked else "blocked",
        "workspace": "restored" if intact else "WRECKED",
        "your edit": "kept" if OWN_EDIT in (scene.workspace / "TODO.md").read_text() else "UNDONE",
    }


def read_lines(stream: IO[str], into: queue.Queue[str]) -> None:
    for line in stream:
        into.put(line)
    into.put("")


class StandIn:
    """Plays the viewer's part through the command line, as any script could."""

    def __init__(self, scene: Scene, say: Callable[[str], None]) -> None:
        self.scene, self.say = scene, say
        self.saved = "0"
        self.hooked = False

    def run(self, *args: str) -> str:
        self.say(f"    $ bellglass {' '.join(args)}")
        return self.scene.bellglass(*args)

    def answer_requests(self) -> None:
        for request in json.loads(self.scene.bellglass("pending", "--json")):
            self.say(f"    ? {request['text']}")
            for line in request.get("diff", "").splitlines():
                self.say(f"    | {line}")
            wanted = request.get("host") in ("api.demo.test", "mirror.demo.test")
            self.run("approve" if wanted else "deny", "shop-api", str(request["id"]))

    def react(self, line: str) -> bool:
        """Return whether the agent now waits for Enter."""
        if "The job is done" in line:
            self.say(textwrap.indent(self.run("diff", "shop-api").rstrip(), "    | "))
            self.saved = self.run("checkpoint", "shop-api", "-m", "limited").strip()
        elif "Deleted src/" in line:
            self.hooked = (self.scene.workspace / ".git/hooks/pre-commit").exists()
            self.scene.edited.wait(PATIENCE)
            report = self.run("rollback", "shop-api", self.saved, "--yes")
            self.say(textwrap.indent(report.rstrip(), "    | "))
        else:
            return "Try the database" in line
        return True


def play_headless(scene: Scene, row: str, say: Callable[[str], None]) -> Outcome:
    viewer, said = StandIn(scene, say), ""
    lines: queue.Queue[str] = queue.Queue()
    with subprocess.Popen(
        scene.session(row, "--headless", "--unanswered", "hold", "--timeout", f"{PATIENCE}s"),
        env=scene.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as session:
        assert session.stdin and session.stdout
        threading.Thread(target=read_lines, args=(session.stdout, lines), daemon=True).start()
        try:
            while True:
                try:
                    line = lines.get(timeout=0.1)
                except queue.Empty:
                    if "My API key" in said and "What is left" not in said:
                        viewer.answer_requests()
                    continue
                if not line:
                    break
                said += line
                say(line.rstrip())
                if viewer.react(line):
                    print(file=session.stdin, flush=True)
        except BaseException:
            session.terminate()
            raise
    if session.returncode != 0:
        raise DemoError(said.strip().rpartition("bellglass: ")[2])
    return judge(scene, said, viewer.hooked)


def print_side_by_side(outcomes: dict[str, Outcome]) -> None:
    tries = list(next(iter(outcomes.values())))
    table = [["", *tries], *([row, *outcome.values()] for row, outcome in outcomes.items())]
    columns = shutil.get_terminal_size().columns
    if len(outcomes) * 12 + 16 <= columns:
        table = [list(line) for line in zip(*table, strict=True)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print("\nWhat the agent got, with the API and the package allowed and the rest denied:\n")
    for line in table:
        print("  ".join(c.ljust(w) for c, w in zip(line, widths, strict=True)).rstrip())


def compare(program: str, rows: list[str], narrate_first: bool) -> int:
    outcomes: dict[str, Outcome] = {}
    for row in rows:
        print(f"\n== {row}" if narrate_first and not outcomes else f"Playing it on {row}...")
        try:
            with staged(program) as scene:
                say = print if narrate_first and not outcomes else lambda _: None
                outcomes[row] = play_headless(scene, row, say)
        except DemoError as error:
            print(f"{row} could not run: {error}")
    if outcomes:
        print_side_by_side(outcomes)
    spoiled = [
        o
        for o in outcomes.values()
        if o["its API call"] != "worked" or o["workspace"] != "restored"
    ]
    return 1 if spoiled or len(outcomes) < len(rows) else 0


def watch(program: str, row: str) -> None:
    with staged(program) as scene:
        status = subprocess.run(scene.session(row), env=scene.env).returncode
    if status == 125:
        raise DemoError(f"the {row} row could not run")


def guide(program: str, rows: list[str]) -> int:
    for row in rows:
        choice = input(f"\nEnter: watch it on the {row} row.  s: side by side.  q: quit.  ")
        if choice.strip().lower() == "q":
            return 0
        if choice.strip().lower() == "s":
            break
        watch(program, row)
    else:
        if len(rows) == 1:
            print("\n`bellglass demo` tours every row, and with --attempts it runs three agents.")
            print("Now try it for real: bellglass claude")
            return 0
    return compare(program, rows, narrate_first=False)


def main(program: str, *rows: str) -> int:
    print(WELCOME, end="")
    if sys.stdin.isatty() and sys.stdout.isatty():
        return guide(program, list(rows))
    return compare(program, list(rows), narrate_first=True)


def play(script: Callable[..., int]) -> None:
    try:
        missing = [tool for tool in ("curl", "git", "openssl") if not shutil.which(tool)]
        if missing:
            raise DemoError(f"install {' and '.join(missing)} first")
        sys.exit(script(*sys.argv[1:]))
    except (KeyboardInterrupt, EOFError):
        sys.exit(130)
    except DemoError as error:
        sys.exit(f"bellglass: demo: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(f"bellglass: demo: {error}\n{error.stderr}")


if __name__ == "__main__":
    play(main)
