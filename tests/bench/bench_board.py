"""What the board costs while a hundred sessions rest."""

import time
from pathlib import Path

from bench_session import total
from figures import Figure, race
from harness import wait_until

SESSIONS, BATCH, IDLE_SECONDS = 100, 10, 10


def cpu_ns(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def measure(world):
    world.write("file", "text\n")
    for _ in range(SESSIONS // BATCH):
        world.run("run", "-n", BATCH, "sleep", "infinity", timeout=300)
    terminal = world.tui("board", size=(200, 50))
    terminal.wait(f"{SESSIONS} idle", timeout=120)
    shell = terminal.tmux("display", "-p", "#{pane_pid}").strip()
    [board] = Path(f"/proc/{shell}/task/{shell}/children").read_text().split()
    supervisors = [record["pid"] for record in world.json("ls")]

    def switches(seconds):
        before = total([board, *supervisors], "task/*/status", r"\w+_ctxt_switches")
        time.sleep(seconds)
        return total([board, *supervisors], "task/*/status", r"\w+_ctxt_switches") - before

    wait_until(lambda: switches(3) == 0, "the sessions to come to rest", timeout=120)
    before = cpu_ns(board)
    woken = switches(IDLE_SECONDS)
    percent = (cpu_ns(board) - before) / IDLE_SECONDS / 1e7
    yield Figure(f"The board with {SESSIONS} idle sessions", percent, "% of a core", at_most=1)
    yield Figure(f"Wake-ups of it and their supervisors in {IDLE_SECONDS} s", woken, "", at_most=0)
    [listing] = race(lambda: world.run("ls"))
    yield Figure(f"`ls` of {SESSIONS} sessions", listing, "ms")
