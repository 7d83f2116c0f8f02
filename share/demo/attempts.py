"""`bellglass demo --attempts`: three attempts at one task, of which one is kept.

usage: attempts.py PROGRAM [ROW]
"""

from __future__ import annotations

import json
import shlex
import subprocess
import textwrap
import time
from collections.abc import Callable
from typing import Any

from scene import Scene
from tour import PATIENCE, DemoError, play, staged

WELCOME = """\
Three scripted agents get one task in a made-up repository, each in a sandbox with files of its own.
The demo compares them, comments on one, applies it, takes that back, and applies another."""
NAMES = ("try-1", "try-2", "try-3")
CHECK = "grep -q 429 src/login.js"


def show(scene: Scene, *argv: str) -> None:
    print(f"    $ {shlex.join(argv)}")
    program = scene.program if argv[0] == "bellglass" else argv[0]
    done = subprocess.run(
        [program, *argv[1:]],
        env=scene.env,
        cwd=scene.workspace,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(textwrap.indent(done.stdout, "    | "), end="")
    if done.returncode != 0:
        raise DemoError(f"`{argv[0]} {argv[1]}` failed")


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise DemoError("the agents did not finish")
        time.sleep(0.1)


def checked(session: dict[str, Any]) -> bool:
    check = session["check"] or {}
    return check.get("result") in ("passed", "failed") and not check["stale"]


def try_three(scene: Scene, row: str) -> None:
    print("\n* Start three attempts, each with a check")
    options = ("-n", "3", "--name", "try", "--row", row, "--check", CHECK)
    show(scene, "bellglass", "run", *options, ".demo/attempt", "limit the rate of logins")
    wait_until(lambda: all(map(checked, json.loads(scene.bellglass("ls", "--json")))))
    show(scene, "bellglass", "ls")

    print("\n* Compare the two that pass")
    show(scene, "bellglass", "diff", "try-2", "--against", "try-3")

    print("\n* Comment on one")
    show(scene, "bellglass", "comment", "try-2", "src/login.js:2", "Say when to try again.")
    show(scene, "bellglass", "comment", "try-2", "--send")
    log = ("exec", "try-2", "--", "git", "log", "--oneline")
    wait_until(lambda: "when to try again" in scene.bellglass(*log))
    show(scene, "bellglass", "diff", "try-2", "--", "src")

    print("\n* Apply it, with its commits")
    show(scene, "bellglass", "apply", "try-2", "--yes")
    show(scene, "git", "log", "--format=%s")

    print("\n* Take that back, and apply another")
    show(scene, "bellglass", "undo", "try-2", "--yes")
    show(scene, "bellglass", "apply", "try-3", "--yes")
    show(scene, "git", "log", "--format=%s")
    show(scene, "cat", "src/login.js")


def main(program: str, row: str = "confined", *_: str) -> int:
    print(WELCOME)
    with staged(program) as scene:
        try:
            try_three(scene, row)
        finally:
            for name in NAMES:
                subprocess.run([program, "stop", name], env=scene.env, capture_output=True)
    print("\nNow try it for real: bellglass run -n 3 claude 'TASK', and then bellglass board")
    return 0


if __name__ == "__main__":
    play(main)
