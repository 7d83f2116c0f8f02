"""An agent that forks, allocates, writes, connects and prints without end, inside small limits."""

import contextlib
import os
import re
import time

import pytest
from dice import long_only, needs_root, rounds
from harness import World, alive

# Each part ends by itself after a minute, and the session's limits hold it until then.
AGENT = """
import itertools, os, signal, socket, sys
def forks(n):
    if os.fork() == 0:
        signal.alarm(1)
def allocates(n):
    if os.fork() == 0:
        signal.alarm(5)
        held = [b"x" * 2**20 for _ in range(400)]
        os._exit(0)
    os.wait()
def writes(n):
    with open(f"file{n % 5000}", "ab") as file:
        file.write(os.urandom(30000))
def connects(n):
    held = socket.socket()
    held.settimeout(0.01)
    held.connect((f"n{n}.mock.test" if n % 2 else "mock.test", 80))
    held.send(b"GET / HTTP/1.1\\r\\nHost: mock.test\\r\\n\\r\\n")
def prints(n):
    print(f"\\033[3{n % 8}mline {n} " * 5)
for polite in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(polite, signal.SIG_IGN)
for part in (allocates, writes, connects, forks, prints):
    if part is prints or os.fork() == 0:
        signal.alarm(60)
        for n in itertools.count():
            try:
                part(n)
            except OSError:
                pass
"""
LIMITS = ("--pids", 40, "--memory", "300M", "--cpus", 1, "--timeout", "60s")
LINE = re.compile(r"line (\d+)")


@pytest.fixture
def world(program):
    """Root's, because the limits need cgroups."""
    with contextlib.closing(World(program)) as made:
        yield made


def seconds(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def waiting_per_core():
    """How many times longer than on an idle machine anything takes just now."""
    start, used = time.monotonic(), time.process_time()
    while time.process_time() - used < 0.1:
        pass
    return max((time.monotonic() - start) / 0.1, os.getloadavg()[0] / os.cpu_count())


@needs_root
@pytest.mark.parametrize("transport", ["served", pytest.param("synced", marks=long_only)])
def test_the_screen_stays_live_and_the_stop_key_works(small_home, serve, transport):
    world, server, second = small_home, serve(tls=False), waiting_per_core()
    options = [*LIMITS, *server.options, "--allow", "mock.test", "--transport", transport]
    terminal = world.tui(*options, "--", "python3", "-ISc", AGENT)
    terminal.wait(LINE)
    [session], times = world.sessions(), {"a new frame": [], "the help": [], "the stop": []}

    def new_frame():
        old = LINE.findall(terminal.wait(LINE))
        terminal.wait_screen(lambda screen: LINE.findall(screen) not in ([], old), "new output")

    for _ in range(rounds(3, 15)):
        times["a new frame"].append(seconds(new_frame))
        times["the help"].append(
            seconds(lambda: (terminal.prefix("?"), terminal.wait("Fill the window")))
        )
        terminal.keys("Escape")
        terminal.wait_gone("Fill the window")
        time.sleep(0.4)  # The agent's trouble builds up.
    processes = session.processes()
    agents = [pid for pid, name in processes.items() if name == "python3"]
    assert len(agents) > 4 and server.connections and any(world.workspace.iterdir())

    def stop():
        terminal.prefix("q", "y")
        terminal.wait_screen(lambda _: not any(map(alive, agents)), "the agent to end")

    times["the stop"].append(seconds(stop))
    terminal.wait("[exit ")
    worst = {what: round(max(taken), 2) for what, taken in times.items()}
    print(f"the longest waits in seconds, where {second:.1f} are allowed: {worst}")
    assert max(worst.values()) <= second
    assert session.record()["state"] == "ended"
